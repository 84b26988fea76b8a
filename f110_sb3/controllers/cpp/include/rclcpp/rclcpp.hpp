// A stand-in for rclcpp, the C++ client library of ROS 2, that runs on simulated time.
//
// It follows the documented API of Humble, and accepts what Foxy spelled differently. It was not
// checked against a real ROS 2. docs/cpp.md says what it covers.
#pragma once

// Nodes rely on these, since rclcpp brings them in. <stdlib.h> also decides whether a plain `abs`
// of a double keeps its fraction.
#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <iomanip>
#include <iostream>
#include <list>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <shared_mutex>
#include <thread>
#include <tuple>
#include <typeindex>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "rclcpp/executors.hpp"
#include "rclcpp/parameter_client.hpp"
