// Starting, spinning and stopping.
#include "runtime.hpp"

namespace rclcpp {
namespace {

constexpr size_t kEverything = std::numeric_limits<size_t>::max();

bool is_initialized = false;

std::vector<std::function<void()>>& shutdown_callbacks() {
  static std::vector<std::function<void()>> callbacks;
  return callbacks;
}

// A loop that polls with no sleep would never let simulated time pass. So after this many polls
// in a row that found nothing, while the clock all but stood still, a poll sleeps.
constexpr int kMostIdlePolls = 3;
constexpr stand_in::Nanoseconds kIdleSleep = 1'000'000;

void note_poll(bool found_work) {
  static int idle_polls = 0;
  static stand_in::Nanoseconds last_poll = 0;
  const bool is_idle = !found_work && stand_in::now() - last_poll < kIdleSleep;
  idle_polls = is_idle ? idle_polls + 1 : 0;
  if (idle_polls >= kMostIdlePolls) stand_in::wait_until(stand_in::now() + kIdleSleep);
  last_poll = stand_in::now();
}

}  // namespace

void init(int, const char* const*, const InitOptions&, SignalHandlerOptions) {
  is_initialized = true;
}

// The graph applies the launch's remappings and parameters itself, so none are in argv.
std::vector<std::string> remove_ros_arguments(int argc, const char* const* argv) {
  return {argv, argv + argc};
}

std::vector<std::string> init_and_remove_ros_arguments(int argc, const char* const* argv) {
  init(argc, argv);
  return remove_ros_arguments(argc, argv);
}

bool ok() { return is_initialized; }

bool shutdown(std::nullptr_t, const std::string&) {
  if (!std::exchange(is_initialized, false)) return false;
  for (const auto& callback : shutdown_callbacks()) callback();
  return true;
}

void on_shutdown(std::function<void()> callback) { shutdown_callbacks().push_back(callback); }

void Executor::add_node(Node::SharedPtr node, bool) { nodes_.push_back(node); }

void Executor::remove_node(Node::SharedPtr node, bool) {
  nodes_.erase(std::remove(nodes_.begin(), nodes_.end(), node), nodes_.end());
}

void Executor::add_callback_group(CallbackGroup::SharedPtr group, Node::SharedPtr, bool) {
  groups_.push_back(group);
}

stand_in::Groups Executor::groups() const {
  stand_in::Groups groups = groups_;
  for (const auto& node : nodes_) {
    for (const auto& group : node->stand_in_groups()) groups.push_back(group);
  }
  return groups;
}

// Waits until the deadline for work, and then runs one event each of the first `most` receivers
// that are ready. Returns whether any was.
bool Executor::execute_ready(size_t most, stand_in::Nanoseconds deadline) {
  const stand_in::Groups own = groups();
  const stand_in::Groups none;
  std::vector<stand_in::Id> ready;
  stand_in::wait_until(deadline, [&] {
    ready = stand_in::ready_in(own);
    return !ready.empty() || !ok();
  });
  for (size_t index = 0; index < std::min(ready.size(), most); ++index) {
    stand_in::execute_next(ready[index], is_multi_threaded_ ? own : none);
  }
  return !ready.empty();
}

void Executor::spin() {
  stand_in::finish_setup();
  spin_until(stand_in::kNever, [] { return false; });
}

FutureReturnCode Executor::spin_until(stand_in::Nanoseconds deadline,
                                      const std::function<bool()>& is_done) {
  is_spinning_ = true;
  bool is_in_time = true;
  while (ok() && is_spinning_ && is_in_time && !is_done()) {
    is_in_time = execute_ready(1, deadline) || !ok();
  }
  is_spinning_ = false;
  if (is_done()) return FutureReturnCode::SUCCESS;
  return is_in_time ? FutureReturnCode::INTERRUPTED : FutureReturnCode::TIMEOUT;
}

void Executor::spin_once(std::chrono::nanoseconds timeout) {
  stand_in::finish_setup();
  note_poll(execute_ready(1, stand_in::deadline_after(timeout)));
}

void Executor::spin_some(std::chrono::nanoseconds) {
  stand_in::finish_setup();
  note_poll(execute_ready(kEverything));
}

void Executor::spin_all(std::chrono::nanoseconds) {
  spin_some();
  while (execute_ready(kEverything)) {
  }
}

void Executor::spin_node_once(Node::SharedPtr node, std::chrono::nanoseconds timeout) {
  add_node(node);
  spin_once(timeout);
  remove_node(node);
}

void Executor::spin_node_some(Node::SharedPtr node) {
  add_node(node);
  spin_some();
  remove_node(node);
}

void spin(Node::SharedPtr node) {
  Executor executor;
  executor.add_node(node);
  executor.spin();
}

void spin_some(Node::SharedPtr node) { Executor().spin_node_some(node); }

}  // namespace rclcpp
