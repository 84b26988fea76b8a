cmake_minimum_required(VERSION 3.8)
project(cpp_gap)

find_package(ament_cmake REQUIRED)
find_package(rclcpp REQUIRED)
find_package(ackermann_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)

add_executable(gap_node src/gap_node.cpp)
ament_target_dependencies(gap_node rclcpp ackermann_msgs sensor_msgs)

install(TARGETS gap_node DESTINATION lib/${PROJECT_NAME})
ament_package()
