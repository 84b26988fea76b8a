// Simulated time, and the queue of events that wait for an executor.
//
// The process has one thread. Wherever a real node would block (in spin, a sleep, or a wait for a
// future), this one hands control to the simulator, and goes on when simulated time has caught up.
#pragma once

#include <chrono>
#include <functional>
#include <limits>
#include <memory>

#include "stand_in/wire.hpp"

// The pointer types and factories that every class of rclcpp has.
#define RCLCPP_SMART_PTR_ALIASES_ONLY(...)                   \
  using SharedPtr = std::shared_ptr<__VA_ARGS__>;            \
  using ConstSharedPtr = std::shared_ptr<const __VA_ARGS__>; \
  using WeakPtr = std::weak_ptr<__VA_ARGS__>;                \
  using ConstWeakPtr = std::weak_ptr<const __VA_ARGS__>;     \
  using UniquePtr = std::unique_ptr<__VA_ARGS__>;
#define RCLCPP_SMART_PTR_DEFINITIONS(...)                                        \
  RCLCPP_SMART_PTR_ALIASES_ONLY(__VA_ARGS__)                                     \
  template <class... Arguments>                                                  \
  static SharedPtr make_shared(Arguments&&... arguments) {                       \
    return std::make_shared<__VA_ARGS__>(std::forward<Arguments>(arguments)...); \
  }                                                                              \
  template <class... Arguments>                                                  \
  static UniquePtr make_unique(Arguments&&... arguments) {                       \
    return std::make_unique<__VA_ARGS__>(std::forward<Arguments>(arguments)...); \
  }
#define RCLCPP_SMART_PTR_DEFINITIONS_NOT_COPYABLE RCLCPP_SMART_PTR_DEFINITIONS
#define RCLCPP_DISABLE_COPY(...)            \
  __VA_ARGS__(const __VA_ARGS__&) = delete; \
  __VA_ARGS__& operator=(const __VA_ARGS__&) = delete;

namespace rosidl_runtime_cpp {
enum class MessageInitialization { ALL, SKIP, ZERO, DEFAULTS_ONLY };  // here each means ALL
}

namespace rclcpp {

enum class CallbackGroupType { MutuallyExclusive, Reentrant };

class CallbackGroup {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(CallbackGroup)
  explicit CallbackGroup(CallbackGroupType type) : type_(type) {}
  const CallbackGroupType& type() const { return type_; }

  bool is_busy = false;  // whether one of its callbacks has begun and not returned

 private:
  CallbackGroupType type_;
};

}  // namespace rclcpp

namespace stand_in {

using Nanoseconds = int64_t;
constexpr Nanoseconds kSecond = 1'000'000'000;
constexpr Nanoseconds kNever = std::numeric_limits<Nanoseconds>::max();

// The simulated time. Each look adds a microsecond, so that a loop which watches the clock ends.
Nanoseconds now();

// The time at which a timeout ends. As in rclcpp, a negative timeout never does.
template <class Rep, class Period>
Nanoseconds deadline_after(std::chrono::duration<Rep, Period> timeout) {
  const double seconds = std::chrono::duration<double>(timeout).count();
  if (seconds < 0 || seconds > 1e9) return kNever;
  return now() + std::chrono::duration_cast<std::chrono::nanoseconds>(timeout).count();
}

// Lets the simulation run until `is_done()` or the deadline. Returns whether it is done.
bool wait_until(Nanoseconds deadline, const std::function<bool()>& is_done = nullptr);

// Like `wait_until`, for a condition that no event announces. It is tested every 10 ms.
bool poll_until(Nanoseconds deadline, const std::function<bool()>& is_done);

// While the program is being set up, a sleep is skipped, as it is for a node in Python.
void sleep_for(Nanoseconds duration);

// Says that main has reached its loop, so that the nodes have all their topics and can be checked.
void finish_setup();

// Something with a counterpart in the graph, which is removed when this is destroyed.
class Entity {
 public:
  Entity() = default;
  RCLCPP_DISABLE_COPY(Entity)
  virtual ~Entity();

  const Id id = new_id();
};

// An entity to which the graph sends events: a subscription, a timer, a service or a client.
class Receiver : public Entity {
 public:
  // Called as an event arrives. Returns whether to queue the event for `execute`.
  virtual bool accept(Reader&) { return true; }
  // Called by an executor, to run the user's callback.
  virtual void execute(Reader&) {}

  rclcpp::CallbackGroup::SharedPtr group;
  bool is_running = false;
  size_t depth = 1;  // with more events than this in the queue, the oldest is dropped
};

using Groups = std::vector<rclcpp::CallbackGroup::SharedPtr>;

// Sends a receiver its events from now on, for as long as the user keeps a pointer to it.
void listen(const std::shared_ptr<Receiver>& receiver);
void drop_events(Id receiver);

// The receivers in these groups that have an event and are free to run, oldest event first.
std::vector<Id> ready_in(const Groups& groups);

// Runs a receiver's oldest event. If its callback blocks, those of `meanwhile` run, as they would
// on the other threads of a MultiThreadedExecutor.
void execute_next(Id receiver, const Groups& meanwhile);

}  // namespace stand_in
