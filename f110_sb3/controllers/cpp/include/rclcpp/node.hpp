// rclcpp::Node. Each has a Python node in the graph, which does the work for it.
#pragma once

#include <map>

#include "rcl_interfaces/msg/list_parameters_result.hpp"
#include "rcl_interfaces/msg/parameter_descriptor.hpp"
#include "rcl_interfaces/msg/parameter_event.hpp"
#include "rcl_interfaces/msg/set_parameters_result.hpp"
#include "rclcpp/logging.hpp"
#include "rclcpp/parameter.hpp"
#include "rclcpp/services.hpp"
#include "rclcpp/topics.hpp"

// A getter, and a setter that can be chained.
#define STAND_IN_OPTION(Type, name)            \
  const Type& name() const { return name##_; } \
  Type& name() { return name##_; }             \
  NodeOptions& name(const Type& value) {       \
    name##_ = value;                           \
    return *this;                              \
  }                                            \
  Type name##_ {}

namespace rclcpp {

struct NodeOptions {
  STAND_IN_OPTION(std::vector<std::string>, arguments);
  STAND_IN_OPTION(std::vector<Parameter>, parameter_overrides);
  STAND_IN_OPTION(bool, allow_undeclared_parameters);
  STAND_IN_OPTION(bool, automatically_declare_parameters_from_overrides);
  // These change how messages travel, and not what arrives.
  STAND_IN_OPTION(bool, use_intra_process_comms);
  STAND_IN_OPTION(bool, enable_rosout);
  STAND_IN_OPTION(bool, enable_topic_statistics);
  STAND_IN_OPTION(bool, start_parameter_services);
  STAND_IN_OPTION(bool, start_parameter_event_publisher);
  STAND_IN_OPTION(bool, use_clock_thread);

  template <class T>
  NodeOptions& append_parameter_override(const std::string& name, const T& value) {
    parameter_overrides_.emplace_back(name, value);
    return *this;
  }
};

// rclcpp splits a node into interfaces. Here each of them is the node.
namespace node_interfaces {

using NodeBaseInterface = Node;
using NodeClockInterface = Node;
using NodeGraphInterface = Node;
using NodeLoggingInterface = Node;
using NodeParametersInterface = Node;
using NodeServicesInterface = Node;
using NodeTimersInterface = Node;
using NodeTopicsInterface = Node;

struct OnSetParametersCallbackHandle {
  RCLCPP_SMART_PTR_DEFINITIONS(OnSetParametersCallbackHandle)
  using OnParametersSetCallbackType =
      std::function<rcl_interfaces::msg::SetParametersResult(const std::vector<Parameter>&)>;

  OnParametersSetCallbackType callback;
};

}  // namespace node_interfaces

class Node : public std::enable_shared_from_this<Node> {
  using Descriptor = rcl_interfaces::msg::ParameterDescriptor;
  using SetResult = rcl_interfaces::msg::SetParametersResult;
  using NamesAndTypes = std::map<std::string, std::vector<std::string>>;

 public:
  RCLCPP_SMART_PTR_DEFINITIONS(Node)
  using OnSetParametersCallbackHandle = node_interfaces::OnSetParametersCallbackHandle;
  using OnParametersSetCallbackType = OnSetParametersCallbackHandle::OnParametersSetCallbackType;
  using OnSetParametersCallbackType = OnParametersSetCallbackType;

  explicit Node(const std::string& name, const NodeOptions& options = NodeOptions());
  explicit Node(const std::string& name, const std::string& name_space,
                const NodeOptions& options = NodeOptions());
  RCLCPP_DISABLE_COPY(Node)
  virtual ~Node();

  const char* get_name() const;
  const char* get_namespace() const;
  std::string get_effective_namespace() const { return get_namespace(); }
  const char* get_fully_qualified_name() const;
  const NodeOptions& get_node_options() const;
  Logger get_logger() const;
  Clock::SharedPtr get_clock() const;
  Time now() const { return get_clock()->now(); }

  // The pointer does not own the node, so these work in a constructor too.
  SharedPtr get_node_base_interface() { return SharedPtr(SharedPtr(), this); }
  SharedPtr get_node_clock_interface() { return get_node_base_interface(); }
  SharedPtr get_node_graph_interface() { return get_node_base_interface(); }
  SharedPtr get_node_logging_interface() { return get_node_base_interface(); }
  SharedPtr get_node_parameters_interface() { return get_node_base_interface(); }
  SharedPtr get_node_services_interface() { return get_node_base_interface(); }
  SharedPtr get_node_timers_interface() { return get_node_base_interface(); }
  SharedPtr get_node_topics_interface() { return get_node_base_interface(); }

  // Topics, timers and services. Each lasts only as long as the user keeps the pointer to it.

  CallbackGroup::SharedPtr create_callback_group(CallbackGroupType type,
                                                 bool add_to_executor_with_node = true);

  template <class Message>
  std::shared_ptr<Publisher<Message>> create_publisher(const std::string& topic, const QoS& qos,
                                                       const PublisherOptions& = {}) {
    auto publisher = std::make_shared<Publisher<Message>>();
    join_graph(*publisher, Message::stand_in_type, topic, qos);
    return publisher;
  }

  template <class Message, class Callback>
  std::shared_ptr<Subscription<Message>> create_subscription(
      const std::string& topic, const QoS& qos, Callback callback,
      const SubscriptionOptions& options = {}) {
    auto subscription = std::make_shared<Subscription<Message>>(callback);
    join_graph(subscription, Message::stand_in_type, topic, qos, options.callback_group);
    return subscription;
  }

  template <class Callback>
  TimerBase::SharedPtr create_wall_timer(const Duration& period, Callback callback,
                                         CallbackGroup::SharedPtr group = nullptr,
                                         bool autostart = true) {
    auto timer = std::make_shared<TimerBase>(callback);
    join_graph(timer, period, group);
    if (!autostart) timer->cancel();
    return timer;
  }

  template <class Callback>
  TimerBase::SharedPtr create_timer(const Duration& period, Callback callback,
                                    CallbackGroup::SharedPtr group = nullptr) {
    return create_wall_timer(period, callback, group);
  }

  template <class Type, class Callback, class Profile = rmw_qos_profile_t>
  std::shared_ptr<Service<Type>> create_service(const std::string& name, Callback callback,
                                                const Profile& = {},
                                                CallbackGroup::SharedPtr = nullptr) {
    auto service = std::make_shared<Service<Type>>(callback);
    join_graph(service, Type::stand_in_type, name);
    return service;
  }

  template <class Type, class Profile = rmw_qos_profile_t>
  std::shared_ptr<Client<Type>> create_client(const std::string& name, const Profile& = {},
                                              CallbackGroup::SharedPtr group = nullptr) {
    auto client = std::make_shared<Client<Type>>();
    join_graph(client, Type::stand_in_type, name, group);
    return client;
  }

  size_t count_publishers(const std::string& topic) const;
  size_t count_subscribers(const std::string& topic) const;
  std::vector<std::string> get_node_names() const;
  NamesAndTypes get_topic_names_and_types() const;
  NamesAndTypes get_service_names_and_types() const;

  // Parameters.

  const ParameterValue& declare_parameter(const std::string& name);  // until Galactic
  const ParameterValue& declare_parameter(const std::string& name, const ParameterValue& value,
                                          const Descriptor& descriptor = Descriptor(),
                                          bool ignore_override = false);
  const ParameterValue& declare_parameter(const std::string& name, ParameterType type,
                                          const Descriptor& descriptor = Descriptor(),
                                          bool ignore_override = false);

  template <class T>
  auto declare_parameter(const std::string& name, const T& value,
                         const Descriptor& descriptor = Descriptor(),
                         bool ignore_override = false) {
    const ParameterValue initial(value);
    return declare_parameter(name, initial, descriptor, ignore_override).template get<T>();
  }

  template <class T>
  auto declare_parameter(const std::string& name, const Descriptor& descriptor = Descriptor(),
                         bool ignore_override = false) {
    const auto type = stand_in::parameter_type<T>();
    const ParameterValue& value = declare_parameter(name, type, descriptor, ignore_override);
    if (value.get_type() == PARAMETER_NOT_SET) {
      throw exceptions::UninitializedStaticallyTypedParameterException(
          "the parameter '" + name + "' has no default, and was given no value");
    }
    return value.get<T>();
  }

  template <class T>
  std::vector<T> declare_parameters(const std::string& prefix,
                                    const std::map<std::string, T>& values) {
    std::vector<T> declared;
    for (const auto& [name, value] : values) {
      declared.push_back(declare_parameter(prefix.empty() ? name : prefix + "." + name, value));
    }
    return declared;
  }

  void undeclare_parameter(const std::string& name);
  bool has_parameter(const std::string& name) const;
  Parameter get_parameter(const std::string& name) const;
  bool get_parameter(const std::string& name, Parameter& parameter) const;
  std::vector<Parameter> get_parameters(const std::vector<std::string>& names) const;

  // Leaves `value` alone, and returns false, if the parameter is not declared or not set.
  template <class T>
  bool get_parameter(const std::string& name, T& value) const {
    Parameter parameter;
    if (!get_parameter(name, parameter)) return false;
    value = static_cast<T>(parameter.get_value<T>());
    return true;
  }

  template <class T>
  bool get_parameter_or(const std::string& name, T& value, const T& otherwise) const {
    if (get_parameter(name, value)) return true;
    value = otherwise;
    return false;
  }

  template <class T>
  T get_parameter_or(const std::string& name, const T& otherwise) const {
    T value = otherwise;
    get_parameter(name, value);
    return value;
  }

  template <class T>
  bool get_parameters(const std::string& prefix, std::map<std::string, T>& values) const {
    const std::string start = prefix.empty() ? "" : prefix + ".";
    bool is_found = false;
    for (const std::string& name : list_parameters({}, 0).names) {
      if (name.rfind(start, 0) != 0) continue;
      is_found |= get_parameter(name, values[name.substr(start.size())]);
    }
    return is_found;
  }

  SetResult set_parameter(const Parameter& parameter);
  std::vector<SetResult> set_parameters(const std::vector<Parameter>& parameters);
  SetResult set_parameters_atomically(const std::vector<Parameter>& parameters);
  Descriptor describe_parameter(const std::string& name) const;
  std::vector<Descriptor> describe_parameters(const std::vector<std::string>& names) const;
  std::vector<uint8_t> get_parameter_types(const std::vector<std::string>& names) const;
  rcl_interfaces::msg::ListParametersResult list_parameters(
      const std::vector<std::string>& prefixes, uint64_t depth) const;

  OnSetParametersCallbackHandle::SharedPtr add_on_set_parameters_callback(
      OnParametersSetCallbackType callback);
  void remove_on_set_parameters_callback(const OnSetParametersCallbackHandle* handle);

  // For the rest of the stand-in.

  stand_in::Id stand_in_id() const;
  const stand_in::Groups& stand_in_groups() const;

 private:
  void join_graph(PublisherBase&, const char* type, const std::string& topic, const QoS&);
  void join_graph(SubscriptionBase::SharedPtr, const char* type, const std::string& topic,
                  const QoS&, CallbackGroup::SharedPtr);
  void join_graph(TimerBase::SharedPtr, const Duration& period, CallbackGroup::SharedPtr);
  void join_graph(ServiceBase::SharedPtr, const char* type, const std::string& name);
  void join_graph(ClientBase::SharedPtr, const char* type, const std::string& name,
                  CallbackGroup::SharedPtr);

  // Kept out of this class, so that no name in it clashes with one in the user's node.
  struct StandInState;
  std::shared_ptr<StandInState> stand_in_state_;
};

}  // namespace rclcpp

namespace stand_in {

// Many functions take a node by reference, by pointer or by smart pointer.
template <class NodeLike>
rclcpp::Node& node_of(NodeLike&& node) {
  if constexpr (std::is_base_of_v<rclcpp::Node, std::decay_t<NodeLike>>) return node;
  else return *node;
}

}  // namespace stand_in

namespace rclcpp {

template <class NodeLike, class Callback>
TimerBase::SharedPtr create_timer(NodeLike&& node, Clock::SharedPtr, const Duration& period,
                                  Callback callback, CallbackGroup::SharedPtr group = nullptr) {
  return stand_in::node_of(node).create_timer(period, callback, group);
}

template <class Message, class NodeLike, class... Arguments>
auto create_publisher(NodeLike&& node, const Arguments&... arguments) {
  return stand_in::node_of(node).template create_publisher<Message>(arguments...);
}

template <class Message, class NodeLike, class... Arguments>
auto create_subscription(NodeLike&& node, const Arguments&... arguments) {
  return stand_in::node_of(node).template create_subscription<Message>(arguments...);
}

// Calls back when one of the node's own parameters has been set.
struct ParameterCallbackHandle {
  RCLCPP_SMART_PTR_DEFINITIONS(ParameterCallbackHandle)
  Node::OnSetParametersCallbackHandle::SharedPtr on_set;
  TimerBase::SharedPtr soon;  // runs the callback once the new value is in place
};

class ParameterEventHandler {
 public:
  template <class NodeLike>
  explicit ParameterEventHandler(NodeLike&& node) : node_(stand_in::node_of(node)) {}

  ParameterCallbackHandle::SharedPtr add_parameter_callback(
      const std::string& name, std::function<void(const Parameter&)> callback,
      const std::string& node_name = "");
  void remove_parameter_callback(ParameterCallbackHandle::SharedPtr handle) { *handle = {}; }

 private:
  Node& node_;
};

}  // namespace rclcpp
