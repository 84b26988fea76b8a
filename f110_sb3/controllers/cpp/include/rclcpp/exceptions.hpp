// The exceptions of rclcpp.
#pragma once

#include <stdexcept>

#define STAND_IN_EXCEPTION(Name, Base)                     \
  struct Name : Base {                                     \
    explicit Name(const std::string& text) : Base(text) {} \
  }

namespace rclcpp {

STAND_IN_EXCEPTION(ParameterTypeException, std::runtime_error);

namespace exceptions {
STAND_IN_EXCEPTION(RCLError, std::runtime_error);
STAND_IN_EXCEPTION(NameValidationError, std::invalid_argument);
STAND_IN_EXCEPTION(InvalidNodeNameError, NameValidationError);
STAND_IN_EXCEPTION(InvalidNamespaceError, NameValidationError);
STAND_IN_EXCEPTION(InvalidTopicNameError, NameValidationError);
STAND_IN_EXCEPTION(InvalidServiceNameError, NameValidationError);
STAND_IN_EXCEPTION(InvalidParametersException, std::runtime_error);
STAND_IN_EXCEPTION(InvalidParameterTypeException, std::runtime_error);
STAND_IN_EXCEPTION(InvalidParameterValueException, std::runtime_error);
STAND_IN_EXCEPTION(ParameterAlreadyDeclaredException, std::runtime_error);
STAND_IN_EXCEPTION(ParameterImmutableException, std::runtime_error);
STAND_IN_EXCEPTION(ParameterNotDeclaredException, std::runtime_error);
STAND_IN_EXCEPTION(ParameterUninitializedException, std::runtime_error);
STAND_IN_EXCEPTION(UninitializedStaticallyTypedParameterException, std::runtime_error);
}  // namespace exceptions

}  // namespace rclcpp
