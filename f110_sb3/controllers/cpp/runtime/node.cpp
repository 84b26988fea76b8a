// Nodes, their topics, timers and services, and logging.
#include <cstdarg>

#include "node_state.hpp"

namespace rclcpp {
namespace {

using stand_in::ask;
using stand_in::tell;
using Strings = std::vector<std::string>;

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

std::vector<int64_t> policies_of(const QoS& qos) {
  const rmw_qos_profile_t& profile = qos.get_rmw_qos_profile();
  return {profile.history, int64_t(profile.depth), profile.reliability, profile.durability};
}

struct NameAndTypes {
  template <class Visit>
  static void for_each_field(NameAndTypes& self, Visit visit) {
    visit(self.name);
    visit(self.types);
  }

  std::string name;
  Strings types;
};

std::map<std::string, Strings> ask_types(stand_in::Id node, const char* method) {
  std::map<std::string, Strings> types;
  for (const auto& entry : ask<std::vector<NameAndTypes>>("call", node, method)) {
    types[entry.name] = entry.types;
  }
  return types;
}

std::map<std::string, Logger::Level>& logger_levels() {
  static std::map<std::string, Logger::Level> levels;
  return levels;
}

}  // namespace

Node::Node(const std::string& name, const NodeOptions& options) : Node(name, "", options) {}

Node::Node(const std::string& name, const std::string& name_space, const NodeOptions& options)
    : stand_in_state_(std::make_shared<StandInState>()) {
  if (!ok()) throw exceptions::RCLError("a node was made before rclcpp::init");
  StandInState& state = *stand_in_state_;
  state.options = options;
  create_callback_group(CallbackGroupType::MutuallyExclusive);
  stand_in::listen(stand_in_state_);
  const auto names = ask<Strings>("create_node", state.id, name, name_space, options.arguments(),
                                  messages_of(options.parameter_overrides()),
                                  options.allow_undeclared_parameters(),
                                  options.automatically_declare_parameters_from_overrides());
  state.name = names[0];
  state.name_space = names[1];
  state.full_name = names[2];
  state.logger_name = names[3];
}

Node::~Node() = default;

const char* Node::get_name() const { return stand_in_state_->name.c_str(); }
const char* Node::get_namespace() const { return stand_in_state_->name_space.c_str(); }
const char* Node::get_fully_qualified_name() const { return stand_in_state_->full_name.c_str(); }
const NodeOptions& Node::get_node_options() const { return stand_in_state_->options; }
Logger Node::get_logger() const { return Logger(stand_in_state_->logger_name); }
Clock::SharedPtr Node::get_clock() const { return stand_in_state_->clock; }
stand_in::Id Node::stand_in_id() const { return stand_in_state_->id; }
const stand_in::Groups& Node::stand_in_groups() const { return stand_in_state_->groups; }

CallbackGroup::SharedPtr Node::create_callback_group(CallbackGroupType type, bool with_node) {
  auto group = std::make_shared<CallbackGroup>(type);
  if (with_node) stand_in_state_->groups.push_back(group);
  return group;
}

void Node::join_graph(PublisherBase& publisher, const char* type, const std::string& topic,
                      const QoS& qos) {
  publisher.qos_ = qos;
  publisher.topic_ = ask<std::string>("create_publisher", stand_in_id(), publisher.id, type, topic,
                                      policies_of(qos));
}

void Node::join_graph(SubscriptionBase::SharedPtr subscription, const char* type,
                      const std::string& topic, const QoS& qos, CallbackGroup::SharedPtr group) {
  subscription->qos_ = qos;
  subscription->depth = qos.history() == HistoryPolicy::KeepAll ? kUnlimited : qos.depth();
  stand_in_state_->adopt(subscription, group);
  subscription->topic_ = ask<std::string>("create_subscription", stand_in_id(), subscription->id,
                                          type, topic, policies_of(qos));
}

void Node::join_graph(TimerBase::SharedPtr timer, const Duration& period,
                      CallbackGroup::SharedPtr group) {
  if (period.nanoseconds() < 0) throw std::invalid_argument("a timer's period cannot be negative");
  stand_in_state_->adopt(timer, group);
  tell("create_timer", stand_in_id(), timer->id, period.nanoseconds());
}

void Node::join_graph(ServiceBase::SharedPtr service, const char* type, const std::string& name) {
  stand_in::listen(service);
  service->name_ = ask<std::string>("create_service", stand_in_id(), service->id, type, name);
}

void Node::join_graph(ClientBase::SharedPtr client, const char* type, const std::string& name,
                      CallbackGroup::SharedPtr group) {
  client->depth = kUnlimited;
  stand_in_state_->adopt(client, group);
  client->name_ = ask<std::string>("create_client", stand_in_id(), client->id, type, name);
}

size_t Node::count_publishers(const std::string& topic) const {
  return ask<int64_t>("call", stand_in_id(), "count_publishers", topic);
}

size_t Node::count_subscribers(const std::string& topic) const {
  return ask<int64_t>("call", stand_in_id(), "count_subscribers", topic);
}

Strings Node::get_node_names() const { return ask<Strings>("node_names", stand_in_id()); }

Node::NamesAndTypes Node::get_topic_names_and_types() const {
  return ask_types(stand_in_id(), "get_topic_names_and_types");
}

Node::NamesAndTypes Node::get_service_names_and_types() const {
  return ask_types(stand_in_id(), "get_service_names_and_types");
}

size_t PublisherBase::get_subscription_count() const {
  return ask<int64_t>("call", id, "get_subscription_count");
}

size_t SubscriptionBase::get_publisher_count() const {
  return ask<int64_t>("call", id, "get_publisher_count");
}

bool ClientBase::service_is_ready() const { return ask<bool>("call", id, "service_is_ready"); }

void TimerBase::cancel() {
  is_canceled_ = true;
  stand_in::drop_events(id);
  tell("call", id, "cancel");
}

void TimerBase::reset() {
  is_canceled_ = false;
  stand_in::drop_events(id);
  tell("call", id, "reset");
}

std::chrono::nanoseconds TimerBase::time_until_trigger() const {
  if (is_canceled_) return std::chrono::nanoseconds::max();
  return std::chrono::nanoseconds(ask<int64_t>("call", id, "time_until_next_call"));
}

void Logger::set_level(Level level) { logger_levels()[name_] = level; }

Logger::Level Logger::get_effective_level() const {
  const auto own = logger_levels().find(name_);
  if (own != logger_levels().end() && own->second != Level::Unset) return own->second;
  const size_t dot = name_.rfind('.');
  return dot == std::string::npos ? Level::Info
                                  : Logger(name_.substr(0, dot)).get_effective_level();
}

}  // namespace rclcpp

namespace stand_in {

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text = nullptr;
  const int length = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (length < 0) return pattern;
  const std::string result(text, length);
  free(text);
  return result;
}

void log(const rclcpp::Logger& logger, rclcpp::Logger::Level level, const std::string& text) {
  tell("log", logger.get_name(), level, text);
}

}  // namespace stand_in
