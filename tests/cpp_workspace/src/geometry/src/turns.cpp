#include "geometry/turns.hpp"

#include <tf2/utils.h>
#include <tf2_geometry_msgs/tf2_geometry_msgs.hpp>

std::vector<double> turn(double roll, double pitch, double yaw) {
  tf2::Quaternion q;
  q.setRPY(roll, pitch, yaw);
  const tf2::Transform transform(q, {1, 2, 3});
  geometry_msgs::msg::TransformStamped stamped;
  tf2::convert(transform.inverse().inverse(), stamped.transform);
  geometry_msgs::msg::PoseStamped pose;
  pose.pose.position.set__x(4).set__y(5).set__z(6);
  tf2::doTransform(pose, pose, stamped);
  tf2::Matrix3x3(q).getRPY(roll, pitch, yaw);
  const auto& [x, y, z] = pose.pose.position;
  return {q.x(), q.y(), q.z(), q.w(), roll, pitch, tf2::getYaw(pose.pose.orientation), x, y, z};
}
