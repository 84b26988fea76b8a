// message_filters: subscribers, and synchronizers that match their messages by stamp.
#pragma once

#include <deque>

#include "rclcpp/rclcpp.hpp"

namespace message_filters {

// Passes sets of messages on to its callbacks.
template <class... Messages>
class Signal {
 public:
  template <class Callback>
  void registerCallback(Callback callback) {
    callbacks_.push_back([callback](const std::shared_ptr<Messages>&... messages) mutable {
      if constexpr (std::is_invocable_v<Callback&, const std::shared_ptr<Messages>&...>) {
        callback(messages...);
      } else {
        callback(*messages...);
      }
    });
  }
  template <class Object, class... Parameters>
  void registerCallback(void (Object::*method)(Parameters...), Object* object) {
    registerCallback([=](Parameters... messages) { (object->*method)(messages...); });
  }

 protected:
  void signal(const std::shared_ptr<Messages>&... messages) {
    for (auto& callback : callbacks_) callback(messages...);
  }

 private:
  std::vector<std::function<void(const std::shared_ptr<Messages>&...)>> callbacks_;
};

template <class Message, class NodeType = rclcpp::Node>
class Subscriber : public Signal<Message> {
 public:
  Subscriber() = default;
  template <class NodeLike, class... Rest>
  Subscriber(NodeLike&& node, const std::string& topic, const Rest&... rest) {
    subscribe(node, topic, rest...);
  }

  template <class NodeLike>
  void subscribe(NodeLike&& node, const std::string& topic, const rmw_qos_profile_t& profile = {},
                 const rclcpp::SubscriptionOptions& options = {}) {
    const rclcpp::QoS qos(rclcpp::QoSInitialization::from_rmw(profile), profile);
    const auto forward = [this](std::shared_ptr<Message> message) { this->signal(message); };
    subscription_ = rclcpp::create_subscription<Message>(node, topic, qos, forward, options);
  }
  void unsubscribe() { subscription_.reset(); }
  std::string getTopic() const { return subscription_->get_topic_name(); }
  auto getSubscriber() const { return subscription_; }

 private:
  typename rclcpp::Subscription<Message>::SharedPtr subscription_;
};

// As soon as every input has a message near enough in time to the one that has just arrived, it
// passes on the nearest of each, and drops those before them.
template <class... Messages>
class Matcher : public Signal<Messages...> {
 public:
  Matcher(size_t queue_size, int64_t most_apart)
      : queue_size_(queue_size), most_apart_(most_apart) {}

  void setMaxIntervalDuration(rclcpp::Duration interval) { most_apart_ = interval.nanoseconds(); }
  void setAgePenalty(double) {}

  void connectInput(Signal<Messages>&... inputs) {
    std::apply([&](auto&... queues) { (connect(inputs, queues), ...); }, queues_);
  }

 private:
  template <class Message>
  using Queue = std::deque<std::shared_ptr<Message>>;

  template <class Message>
  void connect(Signal<Message>& input, Queue<Message>& queue) {
    input.registerCallback([this, &queue](const std::shared_ptr<Message>& message) {
      queue.push_back(message);
      if (queue.size() > queue_size_) queue.pop_front();
      std::apply([&](auto&... queues) { match(message->header.stamp, queues...); }, queues_);
    });
  }

  void match(const rclcpp::Time& stamp, Queue<Messages>&... queues) {
    if (!(has_near(queues, stamp) && ...)) return;
    this->signal(take_nearest(queues, stamp)...);
  }

  template <class Pointer>
  static int64_t apart(const Pointer& message, const rclcpp::Time& stamp) {
    return std::abs((stamp - rclcpp::Time(message->header.stamp)).nanoseconds());
  }

  template <class Message>
  bool has_near(const Queue<Message>& queue, const rclcpp::Time& stamp) const {
    const auto is_near = [&](const auto& message) { return apart(message, stamp) <= most_apart_; };
    return std::any_of(queue.begin(), queue.end(), is_near);
  }

  template <class Message>
  static std::shared_ptr<Message> take_nearest(Queue<Message>& queue, const rclcpp::Time& stamp) {
    while (queue.size() > 1 && apart(queue[1], stamp) <= apart(queue[0], stamp)) queue.pop_front();
    const auto nearest = queue.front();
    queue.pop_front();
    return nearest;
  }

  std::tuple<Queue<Messages>...> queues_;
  size_t queue_size_;
  int64_t most_apart_;
};

namespace sync_policies {

template <class... Messages>
struct ExactTime : Matcher<Messages...> {
  ExactTime(size_t queue_size) : Matcher<Messages...>(queue_size, 0) {}
};

template <class... Messages>
struct ApproximateTime : Matcher<Messages...> {
  ApproximateTime(size_t queue_size) : Matcher<Messages...>(queue_size, stand_in::kNever) {}
};

}  // namespace sync_policies

template <class Policy>
struct Synchronizer : Policy {
  template <class... Inputs>
  Synchronizer(const Policy& policy, Inputs&... inputs) : Policy(policy) {
    if constexpr (sizeof...(inputs) > 0) this->connectInput(inputs...);
  }
  Policy* getPolicy() { return this; }
};

template <class... Messages>
struct TimeSynchronizer : sync_policies::ExactTime<Messages...> {
  using sync_policies::ExactTime<Messages...>::ExactTime;
  TimeSynchronizer(Signal<Messages>&... inputs, size_t queue_size) : TimeSynchronizer(queue_size) {
    this->connectInput(inputs...);
  }
};

}  // namespace message_filters
