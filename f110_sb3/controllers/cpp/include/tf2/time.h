// tf2's times, which are std::chrono's, and their conversions.
#pragma once

#include "rclcpp/time.hpp"

namespace tf2 {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::time_point<std::chrono::system_clock, Duration>;

constexpr TimePoint TimePointZero;  // in a lookup, the latest
constexpr Duration BUFFER_CORE_DEFAULT_CACHE_TIME = std::chrono::seconds(10);

inline TimePoint get_now() { return TimePoint(Duration(stand_in::now())); }
inline Duration durationFromSec(double seconds) { return Duration(std::llround(seconds * 1e9)); }
inline TimePoint timeFromSec(double seconds) { return TimePoint(durationFromSec(seconds)); }
inline double durationToSec(const Duration& duration) { return duration.count() / 1e9; }
inline double timeToSec(const TimePoint& time) { return durationToSec(time.time_since_epoch()); }

}  // namespace tf2

namespace tf2_ros {

inline tf2::Duration fromRclcpp(const rclcpp::Duration& duration) {
  return tf2::Duration(duration.nanoseconds());
}
inline tf2::TimePoint fromRclcpp(const rclcpp::Time& time) {
  return tf2::TimePoint(tf2::Duration(time.nanoseconds()));
}
inline rclcpp::Duration toRclcpp(const tf2::Duration& duration) { return duration; }
inline rclcpp::Time toRclcpp(const tf2::TimePoint& time) {
  return rclcpp::Time(time.time_since_epoch().count());
}
inline builtin_interfaces::msg::Time toMsg(const tf2::TimePoint& time) { return toRclcpp(time); }
inline tf2::TimePoint fromMsg(const builtin_interfaces::msg::Time& time) {
  return fromRclcpp(rclcpp::Time(time));
}
inline double timeToSec(const builtin_interfaces::msg::Time& time) {
  return rclcpp::Time(time).seconds();
}

}  // namespace tf2_ros
