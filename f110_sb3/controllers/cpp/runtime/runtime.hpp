// What the parts of the runtime share.
#pragma once

#include "stand_in/events.hpp"

namespace stand_in {

// Ends the run, as a failure of the node. `what` reads on from "the controller ...".
[[noreturn]] void fail(const char* what);

// These allocate nothing, so a signal handler can call them. With `ends_turn`, the simulation goes
// on until it has an event for this process.
void send_requests(bool ends_turn);
void send_packet(const char* data, uint32_t size, bool ends_turn);

void report_crashes();

// Throws the exception of rclcpp or tf2 that has the same meaning as Python's `name`.
[[noreturn]] void throw_error(const std::string& name, const std::string& text);

// Whether a callback is running, and no other can run until it returns.
bool is_blocking_everything();

}  // namespace stand_in
