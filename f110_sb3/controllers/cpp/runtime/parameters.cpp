// Parameters, and a node's requests about them.
#include "node_state.hpp"
#include "rcl_interfaces/srv/list_parameters.hpp"

namespace rclcpp {
namespace {

using stand_in::ask;
namespace msg = rcl_interfaces::msg;

std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(uint8_t value) { return stand_in::format("0x%x", value); }
std::string text_of(int64_t value) { return std::to_string(value); }
std::string text_of(double value) { return std::to_string(value); }
std::string text_of(const std::string& value) { return value; }

template <class Item>
std::string text_of(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + text_of(item);
  return "[" + text + "]";
}

}  // namespace

std::string to_string(ParameterType type) {
  const char* names[] = {"not set",      "bool",        "integer",    "double",
                         "string",       "byte_array",  "bool_array", "integer_array",
                         "double_array", "string_array"};
  return names[type];
}

std::string to_string(const ParameterValue& value) {
  switch (value.get_type()) {
    case PARAMETER_BOOL: return text_of(value.get<PARAMETER_BOOL>());
    case PARAMETER_INTEGER: return text_of(value.get<PARAMETER_INTEGER>());
    case PARAMETER_DOUBLE: return text_of(value.get<PARAMETER_DOUBLE>());
    case PARAMETER_STRING: return text_of(value.get<PARAMETER_STRING>());
    case PARAMETER_BYTE_ARRAY: return text_of(value.get<PARAMETER_BYTE_ARRAY>());
    case PARAMETER_BOOL_ARRAY: return text_of(value.get<PARAMETER_BOOL_ARRAY>());
    case PARAMETER_INTEGER_ARRAY: return text_of(value.get<PARAMETER_INTEGER_ARRAY>());
    case PARAMETER_DOUBLE_ARRAY: return text_of(value.get<PARAMETER_DOUBLE_ARRAY>());
    case PARAMETER_STRING_ARRAY: return text_of(value.get<PARAMETER_STRING_ARRAY>());
    default: return "not set";
  }
}

std::ostream& operator<<(std::ostream& out, ParameterType type) { return out << to_string(type); }

std::ostream& operator<<(std::ostream& out, const Parameter& parameter) {
  return out << parameter.get_name() << ": " << parameter.value_to_string();
}

void ParameterValue::expect(ParameterType type) const {
  if (get_type() == type) return;
  throw ParameterTypeException("expected [" + to_string(type) + "] got [" + to_string(get_type()) +
                               "]");
}

Parameter Parameter::from_parameter_msg(const msg::Parameter& message) {
  return Parameter(message.name, message.value);
}

msg::Parameter Parameter::to_parameter_msg() const {
  return msg::Parameter().set__name(name_).set__value(get_value_message());
}

bool Parameter::operator==(const Parameter& other) const {
  return name_ == other.name_ && value_ == other.value_;
}

std::vector<msg::Parameter> messages_of(const std::vector<Parameter>& parameters) {
  std::vector<msg::Parameter> messages;
  for (const Parameter& parameter : parameters) messages.push_back(parameter.to_parameter_msg());
  return messages;
}

bool Node::StandInState::accept(stand_in::Reader& event) {
  std::vector<Parameter> parameters;
  for (const auto& message : event.next<std::vector<msg::Parameter>>()) {
    parameters.push_back(Parameter::from_parameter_msg(message));
  }
  auto result = SetResult().set__successful(true);
  for (const auto& weak_handle : std::list(on_set_callbacks)) {
    const auto handle = weak_handle.lock();
    if (handle && result.successful) result = handle->callback(parameters);
  }
  cache.clear();  // only now, since a callback may have read the old values
  stand_in::tell("respond", result);
  return false;
}

const ParameterValue& Node::declare_parameter(const std::string& name) {
  return declare_parameter(name, ParameterValue(), Descriptor().set__dynamic_typing(true));
}

const ParameterValue& Node::declare_parameter(const std::string& name, const ParameterValue& value,
                                              const Descriptor& descriptor, bool ignore_override) {
  const auto declared = ask<msg::ParameterValue>("declare_parameter", stand_in_id(), name,
                                                 value.to_value_msg(), descriptor, ignore_override);
  return stand_in_state_->declared[name] = ParameterValue(declared);
}

const ParameterValue& Node::declare_parameter(const std::string& name, ParameterType type,
                                              const Descriptor& descriptor, bool ignore_override) {
  const auto declared = ask<msg::ParameterValue>("declare_parameter", stand_in_id(), name, type,
                                                 descriptor, ignore_override);
  return stand_in_state_->declared[name] = ParameterValue(declared);
}

void Node::undeclare_parameter(const std::string& name) {
  stand_in_state_->cache.erase(name);
  ask("call", stand_in_id(), "undeclare_parameter", name);
}

bool Node::has_parameter(const std::string& name) const {
  return ask<bool>("call", stand_in_id(), "has_parameter", name);
}

Parameter Node::get_parameter(const std::string& name) const {
  auto& cache = stand_in_state_->cache;
  const auto known = cache.find(name);
  if (known != cache.end()) return known->second;
  const Parameter parameter(name, ask<msg::ParameterValue>("get_parameter", stand_in_id(), name));
  return cache[name] = parameter;
}

bool Node::get_parameter(const std::string& name, Parameter& parameter) const {
  try {
    const Parameter found = get_parameter(name);
    if (found.get_type() == PARAMETER_NOT_SET) return false;
    parameter = found;
    return true;
  } catch (const exceptions::ParameterNotDeclaredException&) {
    return false;
  } catch (const exceptions::ParameterUninitializedException&) {
    return false;
  }
}

std::vector<Parameter> Node::get_parameters(const std::vector<std::string>& names) const {
  std::vector<Parameter> parameters;
  for (const std::string& name : names) parameters.push_back(get_parameter(name));
  return parameters;
}

Node::SetResult Node::set_parameter(const Parameter& parameter) {
  return set_parameters_atomically({parameter});
}

std::vector<Node::SetResult> Node::set_parameters(const std::vector<Parameter>& parameters) {
  std::vector<SetResult> results;
  for (const Parameter& parameter : parameters) results.push_back(set_parameter(parameter));
  return results;
}

Node::SetResult Node::set_parameters_atomically(const std::vector<Parameter>& parameters) {
  return ask<SetResult>("set_parameters", stand_in_id(), messages_of(parameters));
}

Node::Descriptor Node::describe_parameter(const std::string& name) const {
  return ask<Descriptor>("call", stand_in_id(), "describe_parameter", name);
}

std::vector<Node::Descriptor> Node::describe_parameters(
    const std::vector<std::string>& names) const {
  return ask<std::vector<Descriptor>>("call", stand_in_id(), "describe_parameters", names);
}

std::vector<uint8_t> Node::get_parameter_types(const std::vector<std::string>& names) const {
  std::vector<uint8_t> types;
  for (const Parameter& parameter : get_parameters(names)) types.push_back(parameter.get_type());
  return types;
}

msg::ListParametersResult Node::list_parameters(const std::vector<std::string>& prefixes,
                                                uint64_t depth) const {
  const auto request =
      rcl_interfaces::srv::ListParameters::Request().set__prefixes(prefixes).set__depth(depth);
  return ask<msg::ListParametersResult>("list_parameters", stand_in_id(), request);
}

Node::OnSetParametersCallbackHandle::SharedPtr Node::add_on_set_parameters_callback(
    OnParametersSetCallbackType callback) {
  auto handle = std::make_shared<OnSetParametersCallbackHandle>();
  handle->callback = callback;
  stand_in_state_->on_set_callbacks.push_front(handle);
  return handle;
}

void Node::remove_on_set_parameters_callback(const OnSetParametersCallbackHandle* handle) {
  stand_in_state_->on_set_callbacks.remove_if(
      [&](const auto& other) { return other.lock().get() == handle; });
}

ParameterCallbackHandle::SharedPtr ParameterEventHandler::add_parameter_callback(
    const std::string& name, std::function<void(const Parameter&)> callback,
    const std::string& node_name) {
  if (!node_name.empty()) stand_in::refuse("a ParameterEventHandler for another node's parameters");
  auto handle = std::make_shared<ParameterCallbackHandle>();
  const auto report = [&node = node_, name, callback](TimerBase& timer) {
    timer.cancel();
    callback(node.get_parameter(name));
  };
  handle->soon = node_.create_wall_timer(Duration(0, 0), report, nullptr, false);
  handle->on_set = node_.add_on_set_parameters_callback([soon = handle->soon, name](auto& set) {
    for (const Parameter& parameter : set) {
      if (parameter.get_name() == name) soon->reset();
    }
    return msg::SetParametersResult().set__successful(true);
  });
  return handle;
}

}  // namespace rclcpp
