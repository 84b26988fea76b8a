#pragma once
#include <vector>

// The quaternion of these angles, its angles again, and where it and a shift of (1, 2, 3) take
// the point (4, 5, 6).
std::vector<double> turn(double roll, double pitch, double yaw);
