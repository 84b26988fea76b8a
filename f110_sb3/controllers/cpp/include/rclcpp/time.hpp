// Durations, times, clocks and rates. Every kind of clock shows the simulated time.
#pragma once

#include <cmath>
#include <stdexcept>

#include "builtin_interfaces/msg/duration.hpp"
#include "builtin_interfaces/msg/time.hpp"
#include "stand_in/events.hpp"

enum rcl_clock_type_t { RCL_CLOCK_UNINITIALIZED, RCL_ROS_TIME, RCL_SYSTEM_TIME, RCL_STEADY_TIME };
using rcl_time_point_value_t = int64_t;
using rcl_duration_value_t = int64_t;

#define RCL_S_TO_NS(seconds) ((seconds)*1000000000LL)
#define RCL_MS_TO_NS(milliseconds) ((milliseconds)*1000000LL)
#define RCL_US_TO_NS(microseconds) ((microseconds)*1000LL)
#define RCL_NS_TO_S(nanoseconds) ((nanoseconds) / 1000000000LL)
#define RCL_NS_TO_MS(nanoseconds) ((nanoseconds) / 1000000LL)
#define RCL_NS_TO_US(nanoseconds) ((nanoseconds) / 1000LL)

namespace stand_in {

// A Time or Duration message. Its nanosec is never negative, so its sec is rounded down.
template <class Message>
Message time_message(Nanoseconds nanoseconds) {
  const Nanoseconds rest = (nanoseconds % kSecond + kSecond) % kSecond;
  Message message;
  message.sec = static_cast<int32_t>((nanoseconds - rest) / kSecond);
  message.nanosec = static_cast<uint32_t>(rest);
  return message;
}

}  // namespace stand_in

namespace rclcpp {

class Duration {
 public:
  Duration(int32_t seconds, uint32_t nanoseconds) : count_(RCL_S_TO_NS(seconds) + nanoseconds) {}
  explicit Duration(rcl_duration_value_t nanoseconds) : count_(nanoseconds) {}  // until Galactic
  Duration(const builtin_interfaces::msg::Duration& message)
      : Duration(message.sec, message.nanosec) {}
  template <class Rep, class Period>
  Duration(const std::chrono::duration<Rep, Period>& duration)
      : count_(std::chrono::duration_cast<std::chrono::nanoseconds>(duration).count()) {}

  static Duration from_seconds(double seconds) { return Duration(int64_t(seconds * 1e9)); }
  static Duration from_nanoseconds(int64_t nanoseconds) { return Duration(nanoseconds); }
  static Duration max() { return Duration(std::numeric_limits<int32_t>::max(), 999'999'999); }

  int64_t nanoseconds() const { return count_; }
  double seconds() const { return count_ / 1e9; }
  template <class ChronoDuration>
  ChronoDuration to_chrono() const {
    return std::chrono::duration_cast<ChronoDuration>(std::chrono::nanoseconds(count_));
  }
  operator builtin_interfaces::msg::Duration() const {
    return stand_in::time_message<builtin_interfaces::msg::Duration>(count_);
  }

  bool operator==(const Duration& other) const { return count_ == other.count_; }
  bool operator!=(const Duration& other) const { return count_ != other.count_; }
  bool operator<(const Duration& other) const { return count_ < other.count_; }
  bool operator<=(const Duration& other) const { return count_ <= other.count_; }
  bool operator>(const Duration& other) const { return count_ > other.count_; }
  bool operator>=(const Duration& other) const { return count_ >= other.count_; }
  Duration operator+(const Duration& other) const { return Duration(count_ + other.count_); }
  Duration operator-(const Duration& other) const { return Duration(count_ - other.count_); }
  Duration operator*(double scale) const { return Duration(int64_t(count_ * scale)); }
  Duration& operator+=(const Duration& other) { return *this = *this + other; }
  Duration& operator-=(const Duration& other) { return *this = *this - other; }
  Duration& operator*=(double scale) { return *this = *this * scale; }

 private:
  int64_t count_;
};

class Time {
 public:
  explicit Time(int64_t nanoseconds = 0, rcl_clock_type_t type = RCL_SYSTEM_TIME)
      : count_(nanoseconds), type_(type) {}
  Time(int32_t seconds, uint32_t nanoseconds, rcl_clock_type_t type = RCL_SYSTEM_TIME)
      : Time(RCL_S_TO_NS(seconds) + nanoseconds, type) {
    if (seconds < 0) throw std::runtime_error("an rclcpp::Time cannot be negative");
  }
  Time(const builtin_interfaces::msg::Time& message, rcl_clock_type_t type = RCL_ROS_TIME)
      : Time(message.sec, message.nanosec, type) {}

  static Time max() { return Time(std::numeric_limits<int32_t>::max(), 999'999'999); }

  int64_t nanoseconds() const { return count_; }
  double seconds() const { return count_ / 1e9; }
  rcl_clock_type_t get_clock_type() const { return type_; }
  operator builtin_interfaces::msg::Time() const {
    return stand_in::time_message<builtin_interfaces::msg::Time>(count_);
  }

  bool operator==(const Time& other) const { return since(other) == 0; }
  bool operator!=(const Time& other) const { return since(other) != 0; }
  bool operator<(const Time& other) const { return since(other) < 0; }
  bool operator<=(const Time& other) const { return since(other) <= 0; }
  bool operator>(const Time& other) const { return since(other) > 0; }
  bool operator>=(const Time& other) const { return since(other) >= 0; }
  Duration operator-(const Time& other) const { return Duration(since(other)); }
  Time operator+(const Duration& span) const { return Time(count_ + span.nanoseconds(), type_); }
  Time operator-(const Duration& span) const { return Time(count_ - span.nanoseconds(), type_); }
  Time& operator+=(const Duration& span) { return *this = *this + span; }
  Time& operator-=(const Duration& span) { return *this = *this - span; }

 private:
  // rclcpp throws here too. The usual cause is a member Time that was never set from a clock.
  int64_t since(const Time& other) const {
    if (type_ != other.type_) throw std::runtime_error("the times have different time sources");
    return count_ - other.count_;
  }

  int64_t count_;
  rcl_clock_type_t type_;
};

inline Time operator+(const Duration& span, const Time& time) { return time + span; }

class Clock {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(Clock)
  explicit Clock(rcl_clock_type_t type = RCL_SYSTEM_TIME) : type_(type) {}

  Time now() const { return Time(stand_in::now(), type_); }
  rcl_clock_type_t get_clock_type() const { return type_; }
  bool ros_time_is_active() const { return type_ == RCL_ROS_TIME; }
  bool started() const { return true; }
  bool wait_until_started() const { return true; }
  bool sleep_until(const Time& end) { return sleep_for(end - now()); }
  bool sleep_for(const Duration& span) {
    stand_in::sleep_for(span.nanoseconds());
    return true;
  }

 private:
  rcl_clock_type_t type_;
};

class Rate {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(Rate)
  explicit Rate(double hertz) : Rate(Duration::from_seconds(1 / hertz)) {}
  explicit Rate(const Duration& period) : period_(period.nanoseconds()) {}

  // Sleeps for the rest of the period. Returns false if the period was already over.
  bool sleep() {
    stand_in::finish_setup();
    const int64_t now = stand_in::now();
    last_ += period_;
    if (now < last_) {
      stand_in::wait_until(last_);
      return true;
    }
    if (now > last_ + period_) last_ = now + period_;  // it does not hurry to make up lost periods
    return false;
  }
  void reset() { last_ = stand_in::now(); }
  std::chrono::nanoseconds period() const { return std::chrono::nanoseconds(period_); }

 private:
  int64_t period_;
  int64_t last_ = stand_in::now();
};

using WallRate = Rate;

inline bool sleep_for(const std::chrono::nanoseconds& span) { return Clock().sleep_for(span); }

}  // namespace rclcpp
