#include <rclcpp_components/register_node_macro.hpp>

#include "probe_msgs/srv/double.hpp"

namespace probe {

using probe_msgs::srv::Double;

struct Doubler : rclcpp::Node {
  explicit Doubler(const rclcpp::NodeOptions& options) : Node("doubler", options) {
    declare_parameter("factor", 2.0);
    service =
        create_service<Double>("double", [this](auto request, Double::Response::SharedPtr out) {
          out->value = request->value * get_parameter("factor").as_double();
        });
  }

  rclcpp::Service<Double>::SharedPtr service;
};

}  // namespace probe

RCLCPP_COMPONENTS_REGISTER_NODE(probe::Doubler)
