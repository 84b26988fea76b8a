// The exceptions of tf2.
#pragma once

#include "rclcpp/exceptions.hpp"

namespace tf2 {
STAND_IN_EXCEPTION(TransformException, std::runtime_error);
STAND_IN_EXCEPTION(ConnectivityException, TransformException);
STAND_IN_EXCEPTION(ExtrapolationException, TransformException);
STAND_IN_EXCEPTION(InvalidArgumentException, TransformException);
STAND_IN_EXCEPTION(LookupException, TransformException);
STAND_IN_EXCEPTION(TimeoutException, TransformException);
}  // namespace tf2
