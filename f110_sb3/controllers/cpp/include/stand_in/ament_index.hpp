// ament_index_cpp, over the packages of the workspace.
#pragma once

#include "rclcpp/exceptions.hpp"
#include "stand_in/wire.hpp"

namespace ament_index_cpp {

STAND_IN_EXCEPTION(PackageNotFoundError, std::out_of_range);

// The package's source folder, which holds what installing would have copied.
inline std::string get_package_share_directory(const std::string& package) {
  return stand_in::ask<std::string>("share_directory", package);
}

}  // namespace ament_index_cpp
