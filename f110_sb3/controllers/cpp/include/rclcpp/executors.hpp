// Starting, spinning and stopping. Every executor runs on the one thread.
#pragma once

#include "rclcpp/node.hpp"

namespace rclcpp {

enum class FutureReturnCode { SUCCESS, INTERRUPTED, TIMEOUT };
enum class SignalHandlerOptions { All, SigInt, SigTerm, None };

struct InitOptions {
  bool shutdown_on_signal = true;
};
struct ExecutorOptions {};

void init(int argc, const char* const* argv, const InitOptions& = {},
          SignalHandlerOptions = SignalHandlerOptions::All);
std::vector<std::string> remove_ros_arguments(int argc, const char* const* argv);
std::vector<std::string> init_and_remove_ros_arguments(int argc, const char* const* argv);
bool ok();
bool shutdown(std::nullptr_t context = nullptr, const std::string& reason = "");
void on_shutdown(std::function<void()> callback);

class Executor {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(Executor)
  explicit Executor(const ExecutorOptions& = {}) {}
  virtual ~Executor() = default;

  void add_node(Node::SharedPtr node, bool notify = true);
  void remove_node(Node::SharedPtr node, bool notify = true);
  void add_callback_group(CallbackGroup::SharedPtr group, Node::SharedPtr, bool notify = true);

  void spin();
  void spin_once(std::chrono::nanoseconds timeout = std::chrono::nanoseconds(-1));
  void spin_some(std::chrono::nanoseconds limit = {});
  void spin_all(std::chrono::nanoseconds limit);
  void spin_node_once(Node::SharedPtr node,
                      std::chrono::nanoseconds timeout = std::chrono::nanoseconds(-1));
  void spin_node_some(Node::SharedPtr node);
  void cancel() { is_spinning_ = false; }
  bool is_spinning() const { return is_spinning_; }

  template <class Future, class Timeout = std::chrono::seconds>
  FutureReturnCode spin_until_future_complete(const Future& future, Timeout timeout = Timeout(-1)) {
    return spin_until(stand_in::deadline_after(timeout), [&] {
      return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  }

 protected:
  bool is_multi_threaded_ = false;

 private:
  FutureReturnCode spin_until(stand_in::Nanoseconds deadline, const std::function<bool()>& is_done);
  stand_in::Groups groups() const;
  bool execute_ready(size_t most, stand_in::Nanoseconds deadline = 0);

  std::vector<Node::SharedPtr> nodes_;
  stand_in::Groups groups_;
  bool is_spinning_ = false;
};

namespace executors {

struct SingleThreadedExecutor : Executor {
  RCLCPP_SMART_PTR_DEFINITIONS(SingleThreadedExecutor)
  using Executor::Executor;
};
using StaticSingleThreadedExecutor = SingleThreadedExecutor;

// Callbacks run one at a time, which is one of the orders that real threads could take. While one
// sleeps or waits, those of other groups run.
struct MultiThreadedExecutor : Executor {
  RCLCPP_SMART_PTR_DEFINITIONS(MultiThreadedExecutor)
  explicit MultiThreadedExecutor(const ExecutorOptions& = {}, size_t threads = 0,
                                 bool /*yield_before_execute*/ = false)
      : threads_(threads > 0 ? threads : 2) {
    is_multi_threaded_ = threads_ > 1;
  }
  size_t get_number_of_threads() const { return threads_; }

 private:
  size_t threads_;
};

}  // namespace executors

void spin(Node::SharedPtr node);
void spin_some(Node::SharedPtr node);

template <class Future, class Timeout = std::chrono::seconds>
FutureReturnCode spin_until_future_complete(Node::SharedPtr node, const Future& future,
                                            Timeout timeout = Timeout(-1)) {
  Executor executor;
  executor.add_node(node);
  return executor.spin_until_future_complete(future, timeout);
}

namespace executor {
using rclcpp::FutureReturnCode;  // its place until Foxy
}

}  // namespace rclcpp
