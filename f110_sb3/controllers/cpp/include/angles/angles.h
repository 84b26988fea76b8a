// The angles package.
#pragma once

#include <cmath>

namespace angles {

inline double from_degrees(double degrees) { return degrees * M_PI / 180; }
inline double to_degrees(double radians) { return radians * 180 / M_PI; }

// From 0 to 2 pi.
inline double normalize_angle_positive(double angle) {
  return angle - 2 * M_PI * std::floor(angle / (2 * M_PI));
}

// From -pi to pi.
inline double normalize_angle(double angle) {
  return M_PI - normalize_angle_positive(M_PI - angle);
}

inline double shortest_angular_distance(double from, double to) {
  return normalize_angle(to - from);
}

}  // namespace angles
