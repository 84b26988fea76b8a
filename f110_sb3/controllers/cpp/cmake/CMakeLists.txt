# Builds a user's package in place of colcon. build.py sets:
#   STAND_IN_SOURCE       the package's folder, or a source file that is in no package
#   STAND_IN_SDK          the folder of generated headers, with the compiled runtime
#   STAND_IN_FLAGS        the flags for every C++ file
#   STAND_IN_PACKAGES     the names of the packages that the stand-in provides
#   STAND_IN_FOLDER_name  the folder of each package of the workspace
cmake_minimum_required(VERSION 3.20)
project(stand_in CXX)

set(STAND_IN_ROOT "${CMAKE_CURRENT_LIST_DIR}/..")
set(BUILD_TESTING OFF CACHE BOOL "")
# A real ROS on the PATH must not be found, since its libraries need the real rclcpp.
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)

# Every target gets the stand-in, whichever packages it names.
add_library(stand_in INTERFACE)
target_compile_features(stand_in INTERFACE cxx_std_17)
target_compile_options(stand_in INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${STAND_IN_FLAGS}>")
target_include_directories(stand_in SYSTEM INTERFACE
  "${CMAKE_BINARY_DIR}/include" "${STAND_IN_SDK}/include" "${STAND_IN_ROOT}/include")
target_link_libraries(stand_in INTERFACE
  "${STAND_IN_SDK}/events.o" "${STAND_IN_SDK}/runtime.o" ${CMAKE_DL_LIBS})
# At a fixed address, a crash's addresses are those that addr2line knows.
target_link_options(stand_in INTERFACE -no-pie -pthread)

# Packages use Eigen without asking for it, since tf2 and others bring it in.
find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  target_link_libraries(stand_in INTERFACE Eigen3::Eigen)
endif()

include(ament.cmake)
link_libraries(stand_in)

if(IS_DIRECTORY "${STAND_IN_SOURCE}")
  stand_in_add_package("${STAND_IN_SOURCE}")
else()
  get_filename_component(name "${STAND_IN_SOURCE}" NAME_WE)
  string(MAKE_C_IDENTIFIER "${name}_node" name)
  add_executable(${name} "${STAND_IN_SOURCE}")
endif()
stand_in_finish("${CMAKE_CURRENT_SOURCE_DIR}")
