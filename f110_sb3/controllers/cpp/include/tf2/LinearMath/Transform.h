// tf2's rigid transform: a rotation, and then a translation.
#pragma once

#include "tf2/LinearMath/Matrix3x3.h"

namespace tf2 {

class Transform {
 public:
  Transform() = default;
  explicit Transform(const Matrix3x3& basis, const Vector3& origin = {})
      : basis_(basis), origin_(origin) {}
  explicit Transform(const Quaternion& rotation, const Vector3& origin = {})
      : basis_(rotation), origin_(origin) {}
  static Transform getIdentity() { return Transform(Matrix3x3::getIdentity()); }

  Matrix3x3& getBasis() { return basis_; }
  const Matrix3x3& getBasis() const { return basis_; }
  Vector3& getOrigin() { return origin_; }
  const Vector3& getOrigin() const { return origin_; }
  Quaternion getRotation() const {
    Quaternion rotation;
    basis_.getRotation(rotation);
    return rotation;
  }
  void setBasis(const Matrix3x3& basis) { basis_ = basis; }
  void setOrigin(const Vector3& origin) { origin_ = origin; }
  void setRotation(const Quaternion& rotation) { basis_.setRotation(rotation); }
  void setIdentity() { *this = getIdentity(); }

  Vector3 operator()(const Vector3& point) const { return basis_ * point + origin_; }
  Vector3 operator*(const Vector3& point) const { return (*this)(point); }
  Quaternion operator*(const Quaternion& rotation) const { return getRotation() * rotation; }
  Transform operator*(const Transform& t) const {
    return Transform(basis_ * t.basis_, *this * t.origin_);
  }
  Transform& operator*=(const Transform& t) { return *this = *this * t; }
  void mult(const Transform& a, const Transform& b) { *this = a * b; }
  bool operator==(const Transform& t) const { return basis_ == t.basis_ && origin_ == t.origin_; }

  Transform inverse() const { return Transform(basis_.transpose(), -origin_ * basis_); }
  Transform inverseTimes(const Transform& t) const { return inverse() * t; }
  Vector3 invXform(const Vector3& point) const { return inverse() * point; }

 private:
  Matrix3x3 basis_;
  Vector3 origin_;
};

}  // namespace tf2
