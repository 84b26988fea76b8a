#pragma once

#include "runtime.hpp"

namespace rclcpp {

// A node's members. The graph sends it an event whenever its parameters are about to be set.
struct Node::StandInState : stand_in::Receiver {
  bool accept(stand_in::Reader& event) override;

  void adopt(const std::shared_ptr<stand_in::Receiver>& receiver, CallbackGroup::SharedPtr group) {
    receiver->group = group ? group : groups.front();
    stand_in::listen(receiver);
  }

  std::string name;
  std::string name_space;
  std::string full_name;
  std::string logger_name;
  NodeOptions options;
  Clock::SharedPtr clock = std::make_shared<Clock>(RCL_ROS_TIME);
  stand_in::Groups groups;                                             // the default one first
  std::list<OnSetParametersCallbackHandle::WeakPtr> on_set_callbacks;  // the newest first
  std::map<std::string, ParameterValue> declared;  // what declare_parameter returns references to
  std::map<std::string, Parameter> cache;  // spares a request to nodes that read in every callback
};

std::vector<rcl_interfaces::msg::Parameter> messages_of(const std::vector<Parameter>& parameters);

}  // namespace rclcpp
