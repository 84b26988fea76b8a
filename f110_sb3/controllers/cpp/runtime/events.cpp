// The connection to the simulator, the clock, and the queue of events.
//
// Every message passes through here, so this file alone is compiled with optimization.
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <map>
#include <optional>

#include "runtime.hpp"

namespace stand_in {
namespace {

enum class Packet : uint8_t { kAnswer, kError, kEvent, kWake };  // as in process.py

constexpr Nanoseconds kLookTime = 1'000;
constexpr Nanoseconds kMostAhead = 1'000'000;
constexpr Nanoseconds kPollTime = 10'000'000;
constexpr int kMostSetupSleeps = 20;  // a main that sleeps more often is in its loop

struct Event {
  Id receiver;
  Reader content;
};

struct Process {
  int input = atoi(getenv("F110_SB3_INPUT"));
  int output = atoi(getenv("F110_SB3_OUTPUT"));
  Nanoseconds now = atoll(getenv("F110_SB3_NOW"));
  Nanoseconds graph_time = now;  // as far as the graph knows, it is this time
  Nanoseconds alarm = kNever;
  Bytes requests;
  Id last_id = 0;
  std::map<Id, std::weak_ptr<Receiver>> receivers;
  std::deque<Event> events;
  int setup_sleeps = 0;
  bool is_set_up = false;
  bool is_answering = false;          // whether the graph is waiting for `accept` to return
  const Groups* meanwhile = nullptr;  // set while a callback runs
};

// Made on first use and never destroyed, since the user's global objects may use it at any time.
Process& process() {
  static Process* process = new Process;
  return *process;
}

[[gnu::constructor(101)]] void start() {
  process();
  report_crashes();
}

// What a program logs or publishes just before it exits still arrives.
[[gnu::destructor(101)]] void finish() { send_requests(false); }

void read_exactly(void* target, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(process().input, static_cast<char*>(target) + done, size - done);
    if (count <= 0) _exit(0);  // the simulator has gone
    done += count;
  }
}

std::shared_ptr<Receiver> find_receiver(Id id) {
  const auto found = process().receivers.find(id);
  return found == process().receivers.end() ? nullptr : found->second.lock();
}

auto is_for(Id receiver) {
  return [receiver](const Event& event) { return event.receiver == receiver; };
}

void take_event(Reader& packet) {
  const auto receiver = find_receiver(packet.next<Id>());
  if (!receiver) return;
  const bool was_answering = std::exchange(process().is_answering, true);
  const bool is_queued = receiver->accept(packet);
  process().is_answering = was_answering;
  if (!is_queued) return;

  auto& events = process().events;
  const size_t waiting = std::count_if(events.begin(), events.end(), is_for(receiver->id));
  if (waiting >= std::max<size_t>(receiver->depth, 1)) {
    events.erase(std::find_if(events.begin(), events.end(), is_for(receiver->id)));
  }
  events.push_back({receiver->id, std::move(packet)});
}

// Hands control to the simulator until it sends a packet. Returns the packet if it is an answer.
std::optional<Reader> exchange(bool ends_turn) {
  std::cout.flush();
  fflush(stdout);
  send_requests(ends_turn);

  uint32_t size;
  read_exactly(&size, sizeof size);
  Bytes bytes(size, '\0');
  read_exactly(bytes.data(), size);
  Reader packet(std::move(bytes));
  const auto kind = Packet(packet.next<uint8_t>());
  process().graph_time = packet.next<Nanoseconds>();
  process().now = std::max(process().now, process().graph_time);

  if (kind == Packet::kAnswer) return packet;
  if (kind == Packet::kWake) process().alarm = kNever;
  if (kind == Packet::kEvent) take_event(packet);
  if (kind == Packet::kError) {
    const auto name = packet.next<std::string>();
    throw_error(name, packet.next<std::string>());
  }
  return std::nullopt;
}

// Moves the clock on without handing control over. The graph takes the process to be busy until
// then, and holds back what it publishes.
void skip_time(Nanoseconds duration) {
  Process& self = process();
  self.now += duration;
  if (self.is_set_up && self.now - self.graph_time > kMostAhead) {
    tell("skip_time", self.now - std::exchange(self.graph_time, self.now));
  }
}

}  // namespace

Id new_id() { return ++process().last_id; }

void queue_request(const Bytes& request) { process().requests += request; }

void send_packet(const char* data, uint32_t size, bool ends_turn) {
  iovec parts[] = {{&size, sizeof size}, {&ends_turn, 1}, {const_cast<char*>(data), size}};
  if (writev(process().output, parts, 3) < 0) _exit(0);
}

void send_requests(bool ends_turn) {
  Bytes& requests = process().requests;
  send_packet(requests.data(), requests.size(), ends_turn);
  requests.clear();
}

Reader await_answer() {
  std::optional<Reader> answer = exchange(false);
  // The request may first cause events of its own, as setting a parameter does.
  while (!answer) answer = exchange(true);
  return std::move(*answer);
}

Nanoseconds now() {
  skip_time(kLookTime);
  return process().now;
}

bool is_blocking_everything() { return process().meanwhile && process().meanwhile->empty(); }

bool wait_until(Nanoseconds deadline, const std::function<bool()>& is_done) {
  Process& self = process();
  while (!(is_done && is_done())) {
    if (self.now >= deadline) return false;
    const auto others = self.meanwhile ? ready_in(*self.meanwhile) : std::vector<Id>();
    if (self.is_answering) {
      if (deadline == kNever) refuse("a wait with no timeout in a service or parameter callback");
      skip_time(deadline - self.now);
    } else if (!others.empty()) {
      execute_next(others.front(), *self.meanwhile);
    } else {
      if (std::exchange(self.alarm, deadline) != deadline) tell("set_alarm", deadline);
      exchange(true);
    }
  }
  return true;
}

bool poll_until(Nanoseconds deadline, const std::function<bool()>& is_done) {
  while (!is_done()) {
    if (process().now >= deadline) return false;
    wait_until(std::min(deadline, process().now + kPollTime));
  }
  return true;
}

void sleep_for(Nanoseconds duration) {
  Process& self = process();
  if (duration <= 0) return;
  if (self.is_set_up) {
    wait_until(self.now + std::min(duration, kNever - self.now));
  } else {
    ask("sleep_in_setup", duration);
    if (++self.setup_sleeps == kMostSetupSleeps) finish_setup();
  }
}

void finish_setup() {
  if (!std::exchange(process().is_set_up, true)) tell("finish_setup");
}

Entity::~Entity() {
  process().receivers.erase(id);
  drop_events(id);
  tell("destroy", id);
}

void listen(const std::shared_ptr<Receiver>& receiver) {
  process().receivers[receiver->id] = receiver;
}

void drop_events(Id receiver) {
  auto& events = process().events;
  events.erase(std::remove_if(events.begin(), events.end(), is_for(receiver)), events.end());
}

std::vector<Id> ready_in(const Groups& groups) {
  std::vector<Id> ready;
  for (const Event& event : process().events) {
    const auto receiver = find_receiver(event.receiver);
    if (!receiver || receiver->is_running || receiver->group->is_busy) continue;
    const bool is_in_groups = std::count(groups.begin(), groups.end(), receiver->group);
    const bool is_listed = std::count(ready.begin(), ready.end(), event.receiver);
    if (is_in_groups && !is_listed) ready.push_back(event.receiver);
  }
  return ready;
}

void execute_next(Id id, const Groups& meanwhile) {
  auto& events = process().events;
  const auto event = std::find_if(events.begin(), events.end(), is_for(id));
  if (event == events.end()) return;  // an earlier callback cancelled it
  Reader content = std::move(event->content);
  events.erase(event);

  // The callback may throw, to a handler around the user's call of spin.
  struct Running {
    std::shared_ptr<Receiver> receiver;
    const Groups* outer;
    ~Running() {
      receiver->is_running = receiver->group->is_busy = false;
      process().meanwhile = outer;
    }
  } running{find_receiver(id), std::exchange(process().meanwhile, &meanwhile)};
  rclcpp::CallbackGroup& group = *running.receiver->group;
  group.is_busy = group.type() == rclcpp::CallbackGroupType::MutuallyExclusive;
  running.receiver->is_running = true;
  running.receiver->execute(content);
}

}  // namespace stand_in
