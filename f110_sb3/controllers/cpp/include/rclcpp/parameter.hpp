// Parameters as values. The graph keeps each node's parameters, and applies the rules for them.
#pragma once

#include <ostream>

#include "rcl_interfaces/msg/parameter.hpp"
#include "rcl_interfaces/msg/parameter_type.hpp"
#include "rclcpp/exceptions.hpp"
#include "stand_in/wire.hpp"

namespace rclcpp {

enum ParameterType : uint8_t {
  PARAMETER_NOT_SET,
  PARAMETER_BOOL,
  PARAMETER_INTEGER,
  PARAMETER_DOUBLE,
  PARAMETER_STRING,
  PARAMETER_BYTE_ARRAY,
  PARAMETER_BOOL_ARRAY,
  PARAMETER_INTEGER_ARRAY,
  PARAMETER_DOUBLE_ARRAY,
  PARAMETER_STRING_ARRAY,
};

std::string to_string(ParameterType type);
std::ostream& operator<<(std::ostream& out, ParameterType type);

}  // namespace rclcpp

namespace stand_in {

// The type of parameter that holds a T, or PARAMETER_NOT_SET if none does.
template <class T>
constexpr rclcpp::ParameterType parameter_type() {
  using namespace rclcpp;
  if constexpr (std::is_same_v<T, bool>) return PARAMETER_BOOL;
  else if constexpr (std::is_integral_v<T>) return PARAMETER_INTEGER;
  else if constexpr (std::is_floating_point_v<T>) return PARAMETER_DOUBLE;
  else if constexpr (std::is_convertible_v<T, std::string>) return PARAMETER_STRING;
  else if constexpr (std::is_same_v<T, std::vector<uint8_t>>) return PARAMETER_BYTE_ARRAY;
  else if constexpr (!is_vector<T>) return PARAMETER_NOT_SET;
  else {
    constexpr int to_array = PARAMETER_BOOL_ARRAY - PARAMETER_BOOL;
    return ParameterType(parameter_type<typename T::value_type>() + to_array);
  }
}

// The field of a ParameterValue message that holds this type.
template <rclcpp::ParameterType type, class Message>
auto& parameter_field(Message& message) {
  using namespace rclcpp;
  if constexpr (type == PARAMETER_BOOL) return message.bool_value;
  else if constexpr (type == PARAMETER_INTEGER) return message.integer_value;
  else if constexpr (type == PARAMETER_DOUBLE) return message.double_value;
  else if constexpr (type == PARAMETER_STRING) return message.string_value;
  else if constexpr (type == PARAMETER_BYTE_ARRAY) return message.byte_array_value;
  else if constexpr (type == PARAMETER_BOOL_ARRAY) return message.bool_array_value;
  else if constexpr (type == PARAMETER_INTEGER_ARRAY) return message.integer_array_value;
  else if constexpr (type == PARAMETER_DOUBLE_ARRAY) return message.double_array_value;
  else {
    static_assert(type == PARAMETER_STRING_ARRAY, "a parameter cannot have this type");
    return message.string_array_value;
  }
}

}  // namespace stand_in

namespace rclcpp {

class ParameterValue {
 public:
  ParameterValue() = default;
  explicit ParameterValue(const rcl_interfaces::msg::ParameterValue& message) : message_(message) {}
  template <class T, ParameterType type = stand_in::parameter_type<T>(),
            class = std::enable_if_t<type != PARAMETER_NOT_SET>>
  explicit ParameterValue(const T& value) {
    message_.type = type;
    auto& field = stand_in::parameter_field<type>(message_);
    if constexpr (stand_in::is_vector<T>) field.assign(value.begin(), value.end());
    else field = value;
  }

  ParameterType get_type() const { return ParameterType(message_.type); }
  rcl_interfaces::msg::ParameterValue to_value_msg() const { return message_; }
  bool operator==(const ParameterValue& other) const { return message_ == other.message_; }
  bool operator!=(const ParameterValue& other) const { return message_ != other.message_; }

  // Throws unless the value has this very type: an integer is not a double.
  template <ParameterType type>
  const auto& get() const {
    expect(type);
    return stand_in::parameter_field<type>(message_);
  }
  template <class T>
  const auto& get() const {
    if constexpr (std::is_same_v<T, ParameterValue>) return *this;
    else return get<stand_in::parameter_type<T>()>();
  }

 private:
  void expect(ParameterType type) const;

  rcl_interfaces::msg::ParameterValue message_;
};

std::string to_string(const ParameterValue& value);

class Parameter {
 public:
  Parameter() = default;
  explicit Parameter(const std::string& name) : name_(name) {}
  template <class T>
  Parameter(const std::string& name, const T& value) : name_(name), value_(value) {}

  static Parameter from_parameter_msg(const rcl_interfaces::msg::Parameter& message);
  rcl_interfaces::msg::Parameter to_parameter_msg() const;

  const std::string& get_name() const { return name_; }
  ParameterType get_type() const { return value_.get_type(); }
  std::string get_type_name() const { return to_string(get_type()); }
  const ParameterValue& get_parameter_value() const { return value_; }
  rcl_interfaces::msg::ParameterValue get_value_message() const { return value_.to_value_msg(); }
  std::string value_to_string() const { return to_string(value_); }
  bool operator==(const Parameter& other) const;
  bool operator!=(const Parameter& other) const { return !(*this == other); }

  template <ParameterType type>
  const auto& get_value() const {
    return value_.get<type>();
  }
  template <class T>
  const auto& get_value() const {
    if constexpr (std::is_same_v<T, Parameter>) return *this;
    else return value_.get<T>();
  }

  bool as_bool() const { return get_value<PARAMETER_BOOL>(); }
  int64_t as_int() const { return get_value<PARAMETER_INTEGER>(); }
  double as_double() const { return get_value<PARAMETER_DOUBLE>(); }
  const std::string& as_string() const { return get_value<PARAMETER_STRING>(); }
  const auto& as_byte_array() const { return get_value<PARAMETER_BYTE_ARRAY>(); }
  const auto& as_bool_array() const { return get_value<PARAMETER_BOOL_ARRAY>(); }
  const auto& as_integer_array() const { return get_value<PARAMETER_INTEGER_ARRAY>(); }
  const auto& as_double_array() const { return get_value<PARAMETER_DOUBLE_ARRAY>(); }
  const auto& as_string_array() const { return get_value<PARAMETER_STRING_ARRAY>(); }

 private:
  std::string name_;
  ParameterValue value_;
};

std::ostream& operator<<(std::ostream& out, const Parameter& parameter);

}  // namespace rclcpp
