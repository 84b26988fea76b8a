// Reading and setting another node's parameters, and waiting for one message.
#pragma once

#include "rcl_interfaces/srv/get_parameters.hpp"
#include "rcl_interfaces/srv/set_parameters.hpp"
#include "rclcpp/executors.hpp"

namespace stand_in {

// These are templates only so that a node which does not use them does not pay to compile them.

template <class Get, class Set>
class AsyncParameters {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(AsyncParameters)
  using Parameters = std::vector<rclcpp::Parameter>;
  using Results = typename Set::Response::_results_type;
  template <class T>
  using Callback = std::function<void(std::shared_future<T>)>;

  template <class NodeLike>
  explicit AsyncParameters(NodeLike&& node, const std::string& remote = "")
      : node_(node_of(node)),
        remote_(remote.empty() ? node_.get_fully_qualified_name() : remote),
        get_(node_.template create_client<Get>(remote_ + "/get_parameters")),
        set_(node_.template create_client<Set>(remote_ + "/set_parameters")) {}

  bool service_is_ready() const { return get_->service_is_ready(); }
  template <class... Timeout>
  bool wait_for_service(Timeout... timeout) {
    return get_->wait_for_service(timeout...);
  }

  auto get_parameters(const std::vector<std::string>& names, Callback<Parameters> done = nullptr) {
    auto request = std::make_shared<typename Get::Request>();
    request->names = names;
    return send(*get_, request, done, [names](const auto& response) {
      Parameters found;
      for (const auto& value : response.values) found.emplace_back(names[found.size()], value);
      return found;
    });
  }

  auto set_parameters(const Parameters& parameters, Callback<Results> done = nullptr) {
    auto request = std::make_shared<typename Set::Request>();
    for (const auto& one : parameters) request->parameters.push_back(one.to_parameter_msg());
    return send(*set_, request, done, [](const auto& response) { return response.results; });
  }

 protected:
  rclcpp::Node& node_;

 private:
  template <class Client, class Request, class T, class Convert>
  std::shared_future<T> send(Client& client, Request request, Callback<T> done, Convert convert) {
    auto promise = std::make_shared<std::promise<T>>();
    std::shared_future<T> future = promise->get_future();
    client.async_send_request(request, [=](auto response) {
      promise->set_value(convert(*response.get()));
      if (done) done(future);
    });
    return future;
  }

  std::string remote_;
  typename rclcpp::Client<Get>::SharedPtr get_;
  typename rclcpp::Client<Set>::SharedPtr set_;
};

template <class Async>
class SyncParameters : public Async {
 public:
  RCLCPP_SMART_PTR_DEFINITIONS(SyncParameters)
  using Async::Async;

  auto get_parameters(const std::vector<std::string>& names) {
    return await(Async::get_parameters(names));
  }
  auto set_parameters(const std::vector<rclcpp::Parameter>& parameters) {
    return await(Async::set_parameters(parameters));
  }
  bool has_parameter(const std::string& name) { return !get_parameters({name}).empty(); }

  template <class T>
  T get_parameter(const std::string& name, const std::optional<T>& otherwise = std::nullopt) {
    const auto found = get_parameters({name});
    if (!found.empty()) return static_cast<T>(found[0].template get_value<T>());
    if (!otherwise) throw std::runtime_error("the parameter '" + name + "' is not set");
    return *otherwise;
  }
  template <class T>
  T get_parameter(const std::string& name, const T& otherwise) {
    return get_parameter(name, std::optional(otherwise));
  }

 private:
  template <class Future>
  auto await(const Future& future) {
    rclcpp::spin_until_future_complete(this->node_.get_node_base_interface(), future);
    return future.get();
  }
};

}  // namespace stand_in

namespace rclcpp {

using AsyncParametersClient = stand_in::AsyncParameters<rcl_interfaces::srv::GetParameters,
                                                        rcl_interfaces::srv::SetParameters>;
using SyncParametersClient = stand_in::SyncParameters<AsyncParametersClient>;

template <class Message, class Timeout = std::chrono::seconds>
bool wait_for_message(Message& out, Node::SharedPtr node, const std::string& topic,
                      Timeout timeout = Timeout(-1)) {
  std::promise<void> arrival;
  SubscriptionOptions options;
  options.callback_group = node->create_callback_group(CallbackGroupType::Reentrant, false);
  const auto keep = [&](const Message& message) {
    out = message;
    arrival.set_value();
  };
  const auto subscription = node->create_subscription<Message>(topic, 1, keep, options);
  Executor executor;
  executor.add_callback_group(options.callback_group, node);
  const auto result = executor.spin_until_future_complete(arrival.get_future(), timeout);
  return result == FutureReturnCode::SUCCESS;
}

}  // namespace rclcpp
