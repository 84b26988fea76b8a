// With events.cpp, this is what every node links. As one translation unit, it compiles fastest.
#include "rclcpp/rclcpp.hpp"

#include "executors.cpp"
#include "failures.cpp"
#include "node.cpp"
#include "parameters.cpp"
#include "system.cpp"
