# The commands of ament and rosidl, and the CMake commands that must act differently without ROS.
# A command that is redefined here stays available with a leading underscore.

# Adds a package of the workspace to the build, once. Only the targets that are needed get built.
function(stand_in_add_package folder)
  get_property(added GLOBAL PROPERTY STAND_IN_ADDED)
  if(NOT folder IN_LIST added)
    set_property(GLOBAL APPEND PROPERTY STAND_IN_ADDED "${folder}")
    string(MD5 build_folder "${folder}")
    set(CMAKE_SOURCE_DIR "${folder}")
    # It inherits the settings of the package that first needs it, and should have none.
    foreach(setting CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD)
      unset(${setting})
    endforeach()
    add_subdirectory("${folder}" "${CMAKE_BINARY_DIR}/${build_folder}")
  endif()
endfunction()

# Makes a target, workspace::NAME, that gives a package's headers and libraries.
function(stand_in_use_package name)
  set(folder "${STAND_IN_FOLDER_${name}}")
  if(TARGET workspace::${name} OR NOT EXISTS "${folder}/CMakeLists.txt")
    return()
  endif()
  _add_library(workspace::${name} INTERFACE IMPORTED GLOBAL)
  if(IS_DIRECTORY "${folder}/include")
    target_include_directories(workspace::${name} INTERFACE "${folder}/include")
  endif()
  file(READ "${folder}/CMakeLists.txt" commands)
  if(commands MATCHES "add_library")
    stand_in_add_package("${folder}")
    get_property(libraries GLOBAL PROPERTY STAND_IN_LIBRARIES_${name})
    target_link_libraries(workspace::${name} INTERFACE ${libraries})
  endif()
endfunction()

# A missing package is noted and is not an error, since the node that is wanted may not need it.
macro(find_package name)
  if(DEFINED STAND_IN_FOLDER_${name} AND NOT "${name}" IN_LIST STAND_IN_PACKAGES)
    stand_in_use_package(${name})
    set(${name}_FOUND TRUE)
    if(TARGET workspace::${name})
      set(${name}_LIBRARIES workspace::${name})
      set(${name}_TARGETS workspace::${name})
    endif()
  elseif("${name}" IN_LIST STAND_IN_PACKAGES
         OR "${name}" MATCHES "^(ament|rosidl)_|_(vendor|cmake_module)$")
    set(${name}_FOUND TRUE)
  else()
    string(REPLACE "REQUIRED" "COMPONENTS" stand_in_arguments "${ARGN}")
    _find_package(${name} QUIET ${stand_in_arguments})
    string(TOUPPER "${name}" stand_in_capitals)
    if(NOT ${name}_FOUND AND NOT ${stand_in_capitals}_FOUND AND "${ARGN}" MATCHES "REQUIRED")
      message(STATUS "Missing package: ${name}")
    endif()
  endif()
endmacro()

# Libraries are static, so that a node is one file, which a later build cannot change under a run.
function(add_library name)
  list(TRANSFORM ARGN REPLACE "^(SHARED|MODULE)$" "STATIC")
  if("IMPORTED" IN_LIST ARGN)
    _add_library(${ARGV})
  else()
    _add_library(${name} ${ARGN})
  endif()
  if(NOT "ALIAS" IN_LIST ARGN AND NOT "IMPORTED" IN_LIST ARGN)
    set_property(GLOBAL APPEND PROPERTY STAND_IN_LIBRARIES_${PROJECT_NAME} ${name})
  endif()
endfunction()

# It sets properties, since target_link_libraries may be used in only one style on each target.
function(ament_target_dependencies target)
  get_target_property(type ${target} TYPE)
  foreach(name IN LISTS ARGN)
    set(libraries ${${name}_LIBRARIES} ${${name}_TARGETS})
    set(folders ${${name}_INCLUDE_DIRS})
    list(FILTER folders EXCLUDE REGEX "NOTFOUND$")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${folders})
    if(NOT type STREQUAL "INTERFACE_LIBRARY")
      set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${libraries})
      set_property(TARGET ${target} APPEND PROPERTY INCLUDE_DIRECTORIES ${folders})
    endif()
  endforeach()
endfunction()

# ament_cmake_auto takes the dependencies from package.xml.
macro(ament_auto_find_build_dependencies)
  file(READ "${CMAKE_CURRENT_SOURCE_DIR}/package.xml" stand_in_manifest)
  string(REGEX MATCHALL "<(build_)?depend>[^<]+" STAND_IN_AUTO_PACKAGES "${stand_in_manifest}")
  list(TRANSFORM STAND_IN_AUTO_PACKAGES REPLACE "^<[a-z_]+>" "")
  list(TRANSFORM STAND_IN_AUTO_PACKAGES STRIP)
  foreach(stand_in_name IN LISTS STAND_IN_AUTO_PACKAGES)
    find_package(${stand_in_name})
  endforeach()
endmacro()

function(stand_in_add_automatically command target)
  cmake_parse_arguments(GIVEN "NO_TARGET_LINK_LIBRARIES" "DIRECTORY" "" ${ARGN})
  if(GIVEN_DIRECTORY)
    file(GLOB_RECURSE sources
      "${GIVEN_DIRECTORY}/*.c" "${GIVEN_DIRECTORY}/*.cc" "${GIVEN_DIRECTORY}/*.cpp")
  endif()
  get_property(earlier GLOBAL PROPERTY STAND_IN_LIBRARIES_${PROJECT_NAME})
  cmake_language(CALL ${command} ${target} ${GIVEN_UNPARSED_ARGUMENTS} ${sources})
  if(IS_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/include")
    target_include_directories(${target} PUBLIC include)
  endif()
  if(NOT GIVEN_NO_TARGET_LINK_LIBRARIES)
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${earlier})
  endif()
  ament_target_dependencies(${target} ${STAND_IN_AUTO_PACKAGES})
endfunction()

function(ament_auto_add_executable)
  stand_in_add_automatically(add_executable ${ARGN})
endfunction()

function(ament_auto_add_library)
  stand_in_add_automatically(add_library ${ARGN})
endfunction()

# Each component gets an executable, named after its class if the package gives it no name.
function(rclcpp_components_register_node library)
  cmake_parse_arguments(GIVEN "" "PLUGIN;EXECUTABLE" "" ${ARGN})
  string(MAKE_C_IDENTIFIER "${GIVEN_PLUGIN}" by_class)
  foreach(name ${GIVEN_EXECUTABLE} component_${by_class})
    if(NOT TARGET ${name})
      add_executable(${name} "${STAND_IN_ROOT}/runtime/component_main.cpp")
      target_compile_definitions(${name} PRIVATE COMPONENT_CLASS="${GIVEN_PLUGIN}")
      # Nothing refers to the component's registration, so the linker must be told to keep it.
      target_link_libraries(${name} -Wl,--whole-archive ${library} -Wl,--no-whole-archive)
    endif()
  endforeach()
endfunction()

function(rclcpp_components_register_nodes library)
  foreach(class IN LISTS ARGN)
    rclcpp_components_register_node(${library} PLUGIN ${class})
  endforeach()
endfunction()

# The headers of every message in the workspace are generated beforehand.
function(rosidl_generate_interfaces name)
  add_custom_target(${name})
endfunction()

macro(rosidl_get_typesupport_target variable)
  set(${variable} stand_in)
endmacro()

# Installing, exporting and testing play no part in running a node.
foreach(command
    install export rosidl_target_interfaces pluginlib_export_plugin_description_file
    ament_package ament_auto_package ament_environment_hooks ament_index_register_resource
    ament_export_definitions ament_export_dependencies ament_export_include_directories
    ament_export_interfaces ament_export_libraries ament_export_link_flags ament_export_targets
    ament_python_install_module ament_python_install_package
    ament_add_gmock ament_add_gtest ament_add_pytest_test ament_auto_add_gtest
    ament_auto_find_test_dependencies ament_lint_auto_find_test_dependencies)
  function(${command})
  endfunction()
endforeach()

# Runs after all the packages, on the targets in `folder` and below.
function(stand_in_finish folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    # A package may write its programs into its source folder.
    set_target_properties(${target} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/programs/${target}"
      ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/libraries")
    # Define the imported targets that do not exist, such as rclcpp::rclcpp or a missing package's.
    foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
      get_property(libraries TARGET ${target} PROPERTY ${property})
      foreach(library IN LISTS libraries)
        string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" library "${library}")
        if(library MATCHES "^([A-Za-z0-9_-]+)::[A-Za-z0-9_:-]+$" AND NOT TARGET ${library})
          stand_in_define_missing(${library} ${CMAKE_MATCH_1})
        endif()
      endforeach()
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    stand_in_finish("${child}")
  endforeach()
endfunction()

# A target that a package imported in its own folder hides this one there.
function(stand_in_define_missing library package)
  _add_library(${library} INTERFACE IMPORTED GLOBAL)
  if(TARGET workspace::${package})
    target_link_libraries(${library} INTERFACE workspace::${package})
  endif()
endfunction()
