// Publishers, subscriptions and timers.
#pragma once

#include "rclcpp/qos.hpp"

namespace rclcpp {

class Node;

enum class IntraProcessSetting { Enable, Disable, NodeDefault };
enum class QosPolicyKind { Depth, Durability, History, Reliability };

struct QosOverridingOptions {
  QosOverridingOptions() = default;
  QosOverridingOptions(std::initializer_list<QosPolicyKind>) {}
  static QosOverridingOptions with_default_policies() { return {}; }
};

// Only the callback group has an effect.
struct PublisherOptions {
  CallbackGroup::SharedPtr callback_group;
  IntraProcessSetting use_intra_process_comm = IntraProcessSetting::NodeDefault;
  QosOverridingOptions qos_overriding_options;
};
struct SubscriptionOptions : PublisherOptions {};
template <class Allocator>
using PublisherOptionsWithAllocator = PublisherOptions;
template <class Allocator>
using SubscriptionOptionsWithAllocator = SubscriptionOptions;

struct MessageInfo {};

class PublisherBase : public stand_in::Entity {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(PublisherBase)
  const char* get_topic_name() const { return topic_.c_str(); }
  QoS get_actual_qos() const { return qos_; }
  size_t get_queue_size() const { return qos_.depth(); }
  size_t get_subscription_count() const;
  size_t get_intra_process_subscription_count() const { return 0; }
  bool can_loan_messages() const { return false; }

 private:
  friend Node;
  std::string topic_;
  QoS qos_ = 0;
};

template <class Message, class Allocator = std::allocator<void>>
class Publisher : public PublisherBase {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(Publisher)
  void publish(const Message& message) {
    stand_in::tell("publish", id, stand_in::Encoded(message));
  }
  void publish(std::unique_ptr<Message> message) { publish(*message); }
};

class SubscriptionBase : public stand_in::Receiver {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(SubscriptionBase)
  const char* get_topic_name() const { return topic_.c_str(); }
  QoS get_actual_qos() const { return qos_; }
  size_t get_publisher_count() const;

 private:
  friend Node;
  std::string topic_;
  QoS qos_ = 0;
};

template <class Message, class Allocator = std::allocator<void>>
class Subscription : public SubscriptionBase {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(Subscription)

  // The callback takes the message by reference or by any smart pointer, and perhaps a MessageInfo.
  template <class Callback>
  explicit Subscription(Callback callback) {
    callback_ = [callback](stand_in::Reader& event) mutable {
      if constexpr (takes<Callback, std::shared_ptr<Message>&>) {
        auto message = std::make_shared<Message>();
        event.read(*message);
        call(callback, message);
      } else if constexpr (takes<Callback, Message&>) {
        auto message = event.next<Message>();
        call(callback, message);
      } else {
        call(callback, std::make_unique<Message>(event.next<Message>()));
      }
    };
  }

  void execute(stand_in::Reader& event) override { callback_(event); }

 private:
  template <class Callback, class Argument>
  static constexpr bool takes = std::is_invocable_v<Callback&, Argument> ||
                                std::is_invocable_v<Callback&, Argument, MessageInfo>;

  template <class Callback, class Argument>
  static void call(Callback& callback, Argument&& message) {
    if constexpr (std::is_invocable_v<Callback&, Argument, MessageInfo>) {
      callback(std::forward<Argument>(message), MessageInfo());
    } else {
      callback(std::forward<Argument>(message));
    }
  }

  std::function<void(stand_in::Reader&)> callback_;
};

class TimerBase : public stand_in::Receiver {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(TimerBase)

  // The callback takes nothing, or the timer.
  template <class Callback>
  explicit TimerBase(Callback callback) {
    callback_ = [this, callback]() mutable {
      if constexpr (std::is_invocable_v<Callback&>) callback();
      else callback(*this);
    };
  }

  void cancel();
  void reset();
  bool is_canceled() const { return is_canceled_; }
  bool is_ready() const { return time_until_trigger().count() <= 0; }
  std::chrono::nanoseconds time_until_trigger() const;
  void execute_callback() { callback_(); }
  void execute(stand_in::Reader&) override { callback_(); }

 private:
  std::function<void()> callback_;
  bool is_canceled_ = false;
};

using VoidCallbackType = std::function<void()>;
template <class Callback>
using GenericTimer = TimerBase;
template <class Callback>
using WallTimer = TimerBase;

}  // namespace rclcpp
