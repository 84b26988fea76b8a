// Runs the component whose class is COMPONENT_CLASS.
#include "stand_in/components.hpp"

int main(int argc, char** argv) {
  rclcpp::init(argc, argv);
  for (const auto& [class_name, make] : stand_in::components()) {
    if (class_name == COMPONENT_CLASS || class_name == "::" COMPONENT_CLASS) {
      rclcpp::spin(make());
      return 0;
    }
  }
  throw std::runtime_error("RCLCPP_COMPONENTS_REGISTER_NODE(" COMPONENT_CLASS ") is missing");
}
