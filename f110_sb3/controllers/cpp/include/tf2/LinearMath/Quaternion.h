// tf2's quaternion.
#pragma once

#include "tf2/LinearMath/Vector3.h"

namespace tf2 {

class Quaternion : public stand_in::Coordinates {
 public:
  Quaternion() = default;
  Quaternion(double x, double y, double z, double w) { setValue(x, y, z, w); }
  Quaternion(const Vector3& axis, double angle) { setRotation(axis, angle); }
  static Quaternion getIdentity() { return {0, 0, 0, 1}; }

  void setRotation(const Vector3& axis, double angle) {
    const Vector3 part = axis.normalized() * sin(angle / 2);
    setValue(part.x(), part.y(), part.z(), cos(angle / 2));
  }
  // About the fixed axes x, y and z, in that order.
  void setRPY(double roll, double pitch, double yaw) {
    *this = Quaternion({0, 0, 1}, yaw) * Quaternion({0, 1, 0}, pitch) * Quaternion({1, 0, 0}, roll);
  }
  void setEulerZYX(double yaw, double pitch, double roll) { setRPY(roll, pitch, yaw); }
  // In this one, yaw is about y, pitch about x, and roll about z.
  void setEuler(double yaw, double pitch, double roll) {
    *this = Quaternion({0, 1, 0}, yaw) * Quaternion({1, 0, 0}, pitch) * Quaternion({0, 0, 1}, roll);
  }

  Quaternion operator-() const { return *this * -1.0; }
  Quaternion operator+(const Quaternion& q) const {
    return {x() + q.x(), y() + q.y(), z() + q.z(), w() + q.w()};
  }
  Quaternion operator-(const Quaternion& q) const { return *this + -q; }
  Quaternion operator*(double s) const { return {x() * s, y() * s, z() * s, w() * s}; }
  Quaternion operator/(double divisor) const { return *this * (1 / divisor); }
  Quaternion operator*(const Quaternion& q) const {
    const Vector3 part = q.vector() * w() + vector() * q.w() + vector().cross(q.vector());
    return {part.x(), part.y(), part.z(), w() * q.w() - vector().dot(q.vector())};
  }
  Quaternion operator*(const Vector3& v) const {
    return *this * Quaternion(v.x(), v.y(), v.z(), 0);
  }
  Quaternion& operator+=(const Quaternion& q) { return *this = *this + q; }
  Quaternion& operator-=(const Quaternion& q) { return *this = *this - q; }
  Quaternion& operator*=(const Quaternion& q) { return *this = *this * q; }
  Quaternion& operator*=(double scale) { return *this = *this * scale; }
  Quaternion& operator/=(double divisor) { return *this = *this / divisor; }

  double dot(const Quaternion& q) const { return vector().dot(q.vector()) + w() * q.w(); }
  double length2() const { return dot(*this); }
  double length() const { return sqrt(length2()); }
  Quaternion normalized() const { return *this / length(); }
  Quaternion& normalize() { return *this = normalized(); }
  Quaternion inverse() const { return {-x(), -y(), -z(), w()}; }
  Quaternion nearest(const Quaternion& q) const { return dot(q) > 0 ? q : -q; }

  double getAngle() const { return 2 * tf2Acos(w()); }
  double getAngleShortestPath() const { return 2 * tf2Acos(fabs(w())); }
  Vector3 getAxis() const { return vector().isZero() ? Vector3(1, 0, 0) : vector().normalized(); }
  // Half of the rotation between the two.
  double angle(const Quaternion& q) const { return tf2Acos(dot(q) / (length() * q.length())); }
  double angleShortestPath(const Quaternion& q) const { return 2 * angle(nearest(q)); }

  Quaternion slerp(const Quaternion& q, double share) const {
    const double half = angle(nearest(q));
    if (half == 0) return *this;
    return (*this * sin((1 - share) * half) + nearest(q) * sin(share * half)) / sin(half);
  }

  Vector3 vector() const { return {x(), y(), z()}; }
};

inline Vector3 quatRotate(const Quaternion& q, const Vector3& v) {
  return (q * v * q.inverse()).vector();
}
inline double dot(const Quaternion& a, const Quaternion& b) { return a.dot(b); }
inline double length(const Quaternion& q) { return q.length(); }
inline double angle(const Quaternion& a, const Quaternion& b) { return a.angle(b); }
inline double angleShortestPath(const Quaternion& a, const Quaternion& b) {
  return a.angleShortestPath(b);
}
inline Quaternion inverse(const Quaternion& q) { return q.inverse(); }
inline Quaternion slerp(const Quaternion& a, const Quaternion& b, double share) {
  return a.slerp(b, share);
}

}  // namespace tf2
