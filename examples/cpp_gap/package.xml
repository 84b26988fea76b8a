<?xml version="1.0"?>
<package format="3">
  <name>cpp_gap</name>
  <version>0.1.0</version>
  <description>An example of a ROS 2 node in C++, for f110-sb3.</description>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>rclcpp</depend>
  <depend>ackermann_msgs</depend>
  <depend>sensor_msgs</depend>
  <export><build_type>ament_cmake</build_type></export>
</package>
