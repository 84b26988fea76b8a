// Quality of service. The graph decides from it who is connected, and what a late joiner gets.
#pragma once

#include "rclcpp/time.hpp"

enum rmw_qos_history_policy_t {
  RMW_QOS_POLICY_HISTORY_SYSTEM_DEFAULT,
  RMW_QOS_POLICY_HISTORY_KEEP_LAST,
  RMW_QOS_POLICY_HISTORY_KEEP_ALL,
};
enum rmw_qos_reliability_policy_t {
  RMW_QOS_POLICY_RELIABILITY_SYSTEM_DEFAULT,
  RMW_QOS_POLICY_RELIABILITY_RELIABLE,
  RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT,
};
enum rmw_qos_durability_policy_t {
  RMW_QOS_POLICY_DURABILITY_SYSTEM_DEFAULT,
  RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL,
  RMW_QOS_POLICY_DURABILITY_VOLATILE,
};
enum rmw_qos_liveliness_policy_t {
  RMW_QOS_POLICY_LIVELINESS_SYSTEM_DEFAULT,
  RMW_QOS_POLICY_LIVELINESS_AUTOMATIC,
  RMW_QOS_POLICY_LIVELINESS_MANUAL_BY_TOPIC = 3,
};

struct rmw_time_t {
  uint64_t sec;
  uint64_t nsec;
};

struct rmw_qos_profile_t {
  rmw_qos_history_policy_t history = RMW_QOS_POLICY_HISTORY_KEEP_LAST;
  size_t depth = 10;
  rmw_qos_reliability_policy_t reliability = RMW_QOS_POLICY_RELIABILITY_RELIABLE;
  rmw_qos_durability_policy_t durability = RMW_QOS_POLICY_DURABILITY_VOLATILE;
  // The rest matter only on a real network.
  rmw_time_t deadline = {};
  rmw_time_t lifespan = {};
  rmw_qos_liveliness_policy_t liveliness = RMW_QOS_POLICY_LIVELINESS_SYSTEM_DEFAULT;
  rmw_time_t liveliness_lease_duration = {};
  bool avoid_ros_namespace_conventions = false;
};

constexpr rmw_qos_profile_t rmw_qos_profile_default;
constexpr rmw_qos_profile_t rmw_qos_profile_system_default;
constexpr rmw_qos_profile_t rmw_qos_profile_services_default;
constexpr rmw_qos_profile_t rmw_qos_profile_parameters{RMW_QOS_POLICY_HISTORY_KEEP_LAST, 1000};
constexpr rmw_qos_profile_t rmw_qos_profile_sensor_data{RMW_QOS_POLICY_HISTORY_KEEP_LAST, 5,
                                                        RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT};

namespace rclcpp {

// These have the values of the rmw policies above.
enum class HistoryPolicy { SystemDefault, KeepLast, KeepAll };
enum class ReliabilityPolicy { SystemDefault, Reliable, BestEffort };
enum class DurabilityPolicy { SystemDefault, TransientLocal, Volatile };
enum class LivelinessPolicy { SystemDefault, Automatic, ManualByTopic = 3 };

struct QoSInitialization {
  QoSInitialization(rmw_qos_history_policy_t history, size_t depth)
      : history_policy(history), depth(depth) {}
  static QoSInitialization from_rmw(const rmw_qos_profile_t& profile) {
    return {profile.history, profile.depth};
  }

  rmw_qos_history_policy_t history_policy;
  size_t depth;
};

struct KeepLast : QoSInitialization {
  explicit KeepLast(size_t depth) : QoSInitialization(RMW_QOS_POLICY_HISTORY_KEEP_LAST, depth) {}
};

struct KeepAll : QoSInitialization {
  KeepAll() : QoSInitialization(RMW_QOS_POLICY_HISTORY_KEEP_ALL, 0) {}
};

class QoS {
 public:
  QoS(size_t depth) : QoS(KeepLast(depth)) {}
  explicit QoS(const QoSInitialization& initial, const rmw_qos_profile_t& profile = {})
      : profile_(profile) {
    profile_.history = initial.history_policy;
    profile_.depth = initial.depth;
  }

  rmw_qos_profile_t& get_rmw_qos_profile() { return profile_; }
  const rmw_qos_profile_t& get_rmw_qos_profile() const { return profile_; }
  size_t depth() const { return profile_.depth; }
  HistoryPolicy history() const { return HistoryPolicy(profile_.history); }
  ReliabilityPolicy reliability() const { return ReliabilityPolicy(profile_.reliability); }
  DurabilityPolicy durability() const { return DurabilityPolicy(profile_.durability); }

  // Each takes either spelling of its policy.
  template <class Policy>
  QoS& history(Policy policy) {
    return set(profile_.history, policy);
  }
  template <class Policy>
  QoS& reliability(Policy to) {
    return set(profile_.reliability, to);
  }
  template <class Policy>
  QoS& durability(Policy to) {
    return set(profile_.durability, to);
  }
  template <class Policy>
  QoS& liveliness(Policy to) {
    return set(profile_.liveliness, to);
  }

  QoS& keep_last(size_t depth) {
    return history(HistoryPolicy::KeepLast).set(profile_.depth, depth);
  }
  QoS& keep_all() { return history(HistoryPolicy::KeepAll); }
  QoS& reliable() { return reliability(ReliabilityPolicy::Reliable); }
  QoS& best_effort() { return reliability(ReliabilityPolicy::BestEffort); }
  QoS& transient_local() { return durability(DurabilityPolicy::TransientLocal); }
  QoS& durability_volatile() { return durability(DurabilityPolicy::Volatile); }

  // No message is late or lost here, so these change nothing.
  QoS& deadline(const Duration&) { return *this; }
  QoS& lifespan(const Duration&) { return *this; }
  QoS& liveliness_lease_duration(const Duration&) { return *this; }
  QoS& avoid_ros_namespace_conventions(bool) { return *this; }

 private:
  template <class Field, class Value>
  QoS& set(Field& field, Value value) {
    field = static_cast<Field>(value);
    return *this;
  }

  rmw_qos_profile_t profile_;
};

}  // namespace rclcpp

#define STAND_IN_QOS_PRESET(Name, profile)                                                 \
  struct Name : QoS {                                                                      \
    explicit Name(const QoSInitialization& initial = QoSInitialization::from_rmw(profile)) \
        : QoS(initial, profile) {}                                                         \
  }

namespace rclcpp {
STAND_IN_QOS_PRESET(SensorDataQoS, rmw_qos_profile_sensor_data);
STAND_IN_QOS_PRESET(SystemDefaultsQoS, rmw_qos_profile_system_default);
STAND_IN_QOS_PRESET(ServicesQoS, rmw_qos_profile_services_default);
STAND_IN_QOS_PRESET(ParametersQoS, rmw_qos_profile_parameters);
STAND_IN_QOS_PRESET(ParameterEventsQoS, rmw_qos_profile_parameters);
}  // namespace rclcpp
