// tf2's scalar and its vector.
#pragma once

#include <math.h>

#include <algorithm>

using tf2Scalar = double;

#define TF2SIMD_PI M_PI
#define TF2SIMD_2_PI (2 * M_PI)
#define TF2SIMD_HALF_PI (M_PI / 2)

inline double tf2Radians(double degrees) { return degrees * M_PI / 180; }
inline double tf2Degrees(double radians) { return radians * 180 / M_PI; }
inline double tf2Acos(double value) { return acos(std::clamp(value, -1.0, 1.0)); }
inline double tf2Asin(double value) { return asin(std::clamp(value, -1.0, 1.0)); }
inline double tf2NormalizeAngle(double radians) { return remainder(radians, 2 * M_PI); }

namespace stand_in {

// The four numbers of a vector or a quaternion.
class Coordinates {
 public:
  const double& x() const { return m_floats[0]; }
  const double& y() const { return m_floats[1]; }
  const double& z() const { return m_floats[2]; }
  const double& w() const { return m_floats[3]; }
  const double& getX() const { return x(); }
  const double& getY() const { return y(); }
  const double& getZ() const { return z(); }
  const double& getW() const { return w(); }
  void setX(double x) { m_floats[0] = x; }
  void setY(double y) { m_floats[1] = y; }
  void setZ(double z) { m_floats[2] = z; }
  void setW(double w) { m_floats[3] = w; }
  void setValue(double x, double y, double z, double w = 0) {
    setX(x);
    setY(y);
    setZ(z);
    setW(w);
  }

  operator double*() { return m_floats; }  // for indexing
  operator const double*() const { return m_floats; }
  bool operator==(const Coordinates& other) const {
    return std::equal(m_floats, m_floats + 4, other.m_floats);
  }
  bool operator!=(const Coordinates& other) const { return !(*this == other); }

  double m_floats[4] = {};
};

}  // namespace stand_in

namespace tf2 {

class Vector3 : public stand_in::Coordinates {
 public:
  Vector3() = default;
  Vector3(double x, double y, double z) { setValue(x, y, z); }

  Vector3 operator-() const { return *this * -1.0; }
  Vector3 operator+(const Vector3& v) const { return {x() + v.x(), y() + v.y(), z() + v.z()}; }
  Vector3 operator-(const Vector3& v) const { return *this + -v; }
  Vector3 operator*(const Vector3& v) const { return {x() * v.x(), y() * v.y(), z() * v.z()}; }
  Vector3 operator/(const Vector3& v) const { return {x() / v.x(), y() / v.y(), z() / v.z()}; }
  Vector3 operator*(double scale) const { return {x() * scale, y() * scale, z() * scale}; }
  Vector3 operator/(double divisor) const { return *this * (1 / divisor); }
  friend Vector3 operator*(double scale, const Vector3& v) { return v * scale; }
  Vector3& operator+=(const Vector3& v) { return *this = *this + v; }
  Vector3& operator-=(const Vector3& v) { return *this = *this - v; }
  Vector3& operator*=(const Vector3& v) { return *this = *this * v; }
  Vector3& operator*=(double scale) { return *this = *this * scale; }
  Vector3& operator/=(double divisor) { return *this = *this / divisor; }

  double dot(const Vector3& v) const { return x() * v.x() + y() * v.y() + z() * v.z(); }
  Vector3 cross(const Vector3& v) const {
    return {y() * v.z() - z() * v.y(), z() * v.x() - x() * v.z(), x() * v.y() - y() * v.x()};
  }
  double triple(const Vector3& a, const Vector3& b) const { return dot(a.cross(b)); }
  double length2() const { return dot(*this); }
  double length() const { return sqrt(length2()); }
  double distance2(const Vector3& v) const { return (v - *this).length2(); }
  double distance(const Vector3& v) const { return (v - *this).length(); }
  double angle(const Vector3& v) const { return tf2Acos(dot(v) / (length() * v.length())); }
  Vector3 normalized() const { return *this / length(); }
  Vector3& normalize() { return *this = normalized(); }
  Vector3 absolute() const { return {fabs(x()), fabs(y()), fabs(z())}; }
  Vector3 lerp(const Vector3& v, double share) const { return *this + (v - *this) * share; }
  bool isZero() const { return length2() == 0; }
  void setZero() { *this = {}; }

  // About an axis of unit length.
  Vector3 rotate(const Vector3& axis, double angle) const {
    const Vector3 along = axis * axis.dot(*this);
    return along + (*this - along) * cos(angle) + axis.cross(*this) * sin(angle);
  }
};

inline double tf2Dot(const Vector3& a, const Vector3& b) { return a.dot(b); }
inline Vector3 tf2Cross(const Vector3& a, const Vector3& b) { return a.cross(b); }
inline double tf2Distance(const Vector3& a, const Vector3& b) { return a.distance(b); }
inline double tf2Distance2(const Vector3& a, const Vector3& b) { return a.distance2(b); }
inline double tf2Angle(const Vector3& a, const Vector3& b) { return a.angle(b); }
inline Vector3 lerp(const Vector3& a, const Vector3& b, double share) { return a.lerp(b, share); }

}  // namespace tf2
