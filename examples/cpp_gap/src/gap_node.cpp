// An ordinary ROS 2 node. It steers towards the open space ahead, and slows as that runs out.
//
//   f110-sb3 check examples/cpp_gap/src/gap_node.cpp
#include <algorithm>
#include <cmath>

#include "ackermann_msgs/msg/ackermann_drive_stamped.hpp"
#include "rclcpp/rclcpp.hpp"
#include "sensor_msgs/msg/laser_scan.hpp"

using ackermann_msgs::msg::AckermannDriveStamped;
using sensor_msgs::msg::LaserScan;

class GapNode : public rclcpp::Node {
 public:
  GapNode() : Node("gap_node") {
    top_speed_ = declare_parameter("top_speed", 2.0);
    horizon_ = declare_parameter("horizon", 3.0);
    drive_ = create_publisher<AckermannDriveStamped>("drive", 10);
    scans_ = create_subscription<LaserScan>("scan", rclcpp::SensorDataQoS(),
                                            [this](const LaserScan& scan) { steer(scan); });
  }

 private:
  void steer(const LaserScan& scan) {
    double weights = 1e-9;
    double weighted_angles = 0;
    double ahead = horizon_;
    for (size_t beam = 0; beam < scan.ranges.size(); ++beam) {
      const double angle = scan.angle_min + beam * scan.angle_increment;
      const double range = std::fmin(scan.ranges[beam], horizon_);
      if (std::abs(angle) > M_PI / 2) continue;
      if (std::abs(angle) < 0.1) ahead = std::min(ahead, range);
      weights += range * range;
      weighted_angles += range * range * angle;
    }

    AckermannDriveStamped command;
    command.header.stamp = now();
    command.drive.steering_angle = std::clamp(weighted_angles / weights, -0.4, 0.4);
    command.drive.speed = top_speed_ * ahead / horizon_;
    drive_->publish(command);
  }

  double top_speed_;  // m/s
  double horizon_;    // m. Anything further counts as this far.
  rclcpp::Publisher<AckermannDriveStamped>::SharedPtr drive_;
  rclcpp::Subscription<LaserScan>::SharedPtr scans_;
};

int main(int argc, char** argv) {
  rclcpp::init(argc, argv);
  rclcpp::spin(std::make_shared<GapNode>());
  rclcpp::shutdown();
}
