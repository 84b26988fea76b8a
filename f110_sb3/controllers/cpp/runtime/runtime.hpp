// What the parts of the runtime share.
#pragma once

#include "rclcpp/rclcpp.hpp"

namespace stand_in {

// Ends the run, as a failure of the node. `what` reads on from "the controller ...".
[[noreturn]] void fail(const char* what);

// Sends the requests that are queued. It allocates nothing, so a signal handler can call it.
void send_requests();
void send_packet(const char* data, uint32_t size);
void report_crashes();

// Throws the exception of rclcpp or tf2 that has the same meaning as Python's `name`.
[[noreturn]] void throw_error(const std::string& name, const std::string& text);

// Whether a callback is running, and no other can run until it returns.
bool is_blocking_everything();

}  // namespace stand_in
