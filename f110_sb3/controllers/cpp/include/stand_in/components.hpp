// rclcpp_components. A component runs in a process of its own, from runtime/component_main.cpp.
#pragma once

#include "rclcpp/rclcpp.hpp"

namespace stand_in {

// Makes the component, and gives its node. The pointer keeps the whole component alive.
using ComponentFactory = rclcpp::Node::SharedPtr (*)();

inline std::map<std::string, ComponentFactory>& components() {
  static std::map<std::string, ComponentFactory> by_class_name;
  return by_class_name;
}

template <class Component>
struct ComponentRegistration {
  explicit ComponentRegistration(const char* class_name) {
    components()[class_name] = [] {
      auto component = std::make_shared<Component>(rclcpp::NodeOptions());
      return rclcpp::Node::SharedPtr(component, component->get_node_base_interface().get());
    };
  }
};

}  // namespace stand_in

#define STAND_IN_JOIN_(first, second) first##second
#define STAND_IN_JOIN(first, second) STAND_IN_JOIN_(first, second)
#define RCLCPP_COMPONENTS_REGISTER_NODE(Component)                              \
  static ::stand_in::ComponentRegistration<Component> STAND_IN_JOIN(component_, \
                                                                    __LINE__)(#Component);
