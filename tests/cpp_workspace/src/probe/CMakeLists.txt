cmake_minimum_required(VERSION 3.5)
project(probe)
set(CMAKE_CXX_STANDARD 14)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
set(EXECUTABLE_OUTPUT_PATH ${CMAKE_SOURCE_DIR}/bin)

foreach(name ament_cmake rclcpp rclcpp_components tf2_ros probe_msgs geometry camera_driver)
  find_package(${name} REQUIRED)
endforeach()

add_executable(probe src/probe.cpp)
ament_target_dependencies(probe rclcpp probe_msgs geometry)
target_link_libraries(probe tf2_ros::tf2_ros)

add_executable(camera src/camera.cpp)
target_link_libraries(camera camera_driver::camera_driver)

add_library(doubler SHARED src/doubler.cpp)
rclcpp_components_register_nodes(doubler "probe::Doubler")

install(TARGETS probe camera DESTINATION lib/${PROJECT_NAME})
ament_package()
