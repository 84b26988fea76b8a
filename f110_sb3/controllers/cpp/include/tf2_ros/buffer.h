// tf2_ros: looking transforms up and broadcasting them. The graph holds the tree of frames.
#pragma once

#include "rclcpp/rclcpp.hpp"
#include "tf2/convert.h"

namespace stand_in {

// A lookup takes its time as rclcpp's, tf2's or a message's.
struct AnyTime {
  AnyTime(const rclcpp::Time&) {}
  AnyTime(const builtin_interfaces::msg::Time&) {}
  AnyTime(const tf2::TimePoint&) {}
};

}  // namespace stand_in

namespace tf2_ros {

// No lookup here waits on a timer, so this does nothing.
struct CreateTimerROS {
  RCLCPP_SMART_PTR_DEFINITIONS(CreateTimerROS)
  CreateTimerROS(rclcpp::Node::SharedPtr, rclcpp::Node::SharedPtr,
                 rclcpp::CallbackGroup::SharedPtr = nullptr) {}
};
using CreateTimerInterface = CreateTimerROS;

// It always holds the present, whatever time is asked for.
class Buffer {
  using AnyTime = stand_in::AnyTime;
  using Duration = rclcpp::Duration;
  using TransformStamped = geometry_msgs::msg::TransformStamped;

 public:
  RCLCPP_SMART_PTR_DEFINITIONS(Buffer)
  explicit Buffer(tf2::Duration = {}) {}
  Buffer(rclcpp::Clock::SharedPtr, tf2::Duration = {}, rclcpp::Node::SharedPtr = nullptr) {}

  TransformStamped lookupTransform(const std::string& target, const std::string& source,
                                   AnyTime time, Duration timeout = Duration(0, 0)) const {
    // Most lookups succeed at once, and those need only one request.
    try {
      return look_up(target, source);
    } catch (const tf2::TransformException&) {
      if (timeout.nanoseconds() > 0) canTransform(target, source, time, timeout);
    }
    return look_up(target, source);
  }

  // From the source at one time to the target at another, through a frame that stays still.
  TransformStamped lookupTransform(const std::string& target, AnyTime target_time,
                                   const std::string& source, AnyTime source_time,
                                   const std::string& fixed,
                                   Duration timeout = Duration(0, 0)) const {
    TransformStamped result = lookupTransform(fixed, source, source_time, timeout);
    tf2::doTransform(result, result, lookupTransform(target, fixed, target_time, timeout));
    return result;
  }

  bool canTransform(const std::string& target, const std::string& source, AnyTime,
                    Duration timeout = Duration(0, 0), std::string* error = nullptr) const {
    return stand_in::poll_until(stand_in::now() + timeout.nanoseconds(), [&] {
      try {
        look_up(target, source);
        return true;
      } catch (const tf2::TransformException& exception) {
        if (error) *error = exception.what();
        return false;
      }
    });
  }

  bool canTransform(const std::string& target, const std::string& source, AnyTime time,
                    std::string* error) const {
    return canTransform(target, source, time, Duration(0, 0), error);
  }

  template <class Stamped>
  Stamped& transform(const Stamped& in, Stamped& out, const std::string& target,
                     Duration timeout = Duration(0, 0)) const {
    tf2::doTransform(in, out,
                     lookupTransform(target, in.header.frame_id, in.header.stamp, timeout));
    return out;
  }

  template <class Stamped>
  Stamped transform(const Stamped& in, const std::string& target,
                    Duration timeout = Duration(0, 0)) const {
    Stamped out;
    return transform(in, out, target, timeout);
  }

  bool setTransform(const TransformStamped&, const std::string&, bool = false) {
    stand_in::refuse("Buffer::setTransform");
  }

  bool _frameExists(const std::string& frame) const {
    return canTransform(frame, frame, tf2::TimePointZero);
  }
  void setCreateTimerInterface(CreateTimerInterface::SharedPtr) {}
  void setUsingDedicatedThread(bool) {}

 private:
  TransformStamped look_up(const std::string& target, const std::string& source) const {
    return stand_in::ask<TransformStamped>("lookup_transform", target, source);
  }
};

// A buffer needs no listener here.
struct TransformListener {
  RCLCPP_SMART_PTR_DEFINITIONS(TransformListener)
  template <class... Ignored>
  explicit TransformListener(Buffer&, Ignored&&...) {}
};

template <bool is_static>
class Broadcaster {
 public:
  template <class NodeLike>
  Broadcaster(NodeLike&&, const rclcpp::QoS& = 100) {}

  void sendTransform(const geometry_msgs::msg::TransformStamped& transform) {
    sendTransform(std::vector{transform});
  }
  void sendTransform(const std::vector<geometry_msgs::msg::TransformStamped>& transforms) {
    stand_in::tell("send_transforms", transforms, is_static);
  }
};

struct TransformBroadcaster : Broadcaster<false> {
  using Broadcaster::Broadcaster;
};
struct StaticTransformBroadcaster : Broadcaster<true> {
  using Broadcaster::Broadcaster;
};

}  // namespace tf2_ros

namespace tf2 {
using BufferCore = tf2_ros::Buffer;
}
