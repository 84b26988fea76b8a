// tf2's rotation matrix.
#pragma once

#include "tf2/LinearMath/Quaternion.h"

namespace tf2 {

class Matrix3x3 {
 public:
  Matrix3x3() = default;
  explicit Matrix3x3(const Quaternion& q) { setRotation(q); }
  Matrix3x3(double xx, double xy, double xz, double yx, double yy, double yz, double zx, double zy,
            double zz)
      : rows_{{xx, xy, xz}, {yx, yy, yz}, {zx, zy, zz}} {}
  static Matrix3x3 getIdentity() { return {1, 0, 0, 0, 1, 0, 0, 0, 1}; }

  template <class... Nine>
  void setValue(Nine... values) {
    *this = Matrix3x3(values...);
  }
  void setIdentity() { *this = getIdentity(); }
  void setRotation(const Quaternion& q) {
    const Quaternion unit = q.normalized();
    *this = from_columns(quatRotate(unit, {1, 0, 0}), quatRotate(unit, {0, 1, 0}),
                         quatRotate(unit, {0, 0, 1}));
  }
  void setRPY(double roll, double pitch, double yaw) {
    Quaternion q;
    q.setRPY(roll, pitch, yaw);
    setRotation(q);
  }
  void setEulerYPR(double yaw, double pitch, double roll) { setRPY(roll, pitch, yaw); }

  Vector3& operator[](int row) { return rows_[row]; }
  const Vector3& operator[](int row) const { return rows_[row]; }
  const Vector3& getRow(int row) const { return rows_[row]; }
  Vector3 getColumn(int column) const { return {at(0, column), at(1, column), at(2, column)}; }

  // Starts from the largest of the quaternion's four parts, so that it never divides by near 0.
  void getRotation(Quaternion& q) const {
    const double trace = at(0, 0) + at(1, 1) + at(2, 2);
    if (trace > 0) {
      q = {at(2, 1) - at(1, 2), at(0, 2) - at(2, 0), at(1, 0) - at(0, 1), 1 + trace};
    } else {
      int i = at(1, 1) > at(0, 0) ? 1 : 0;
      if (at(2, 2) > at(i, i)) i = 2;
      const int j = (i + 1) % 3;
      const int k = (i + 2) % 3;
      q[i] = 1 + at(i, i) - at(j, j) - at(k, k);
      q[j] = at(j, i) + at(i, j);
      q[k] = at(k, i) + at(i, k);
      q[3] = at(k, j) - at(j, k);
    }
    q.normalize();
  }

  // Two sets of angles give each rotation. Solution 1 has its pitch within a quarter turn.
  void getRPY(double& roll, double& pitch, double& yaw, unsigned solution = 1) const {
    pitch = -tf2Asin(at(2, 0));
    if (fabs(at(2, 0)) >= 1 - 1e-12) {  // pointing straight up or down, where yaw is also roll
      yaw = 0;
      roll = atan2(-at(1, 2), at(1, 1));
      return;
    }
    const double sign = solution == 1 ? 1 : -1;
    if (solution != 1) pitch = M_PI - pitch;
    roll = atan2(sign * at(2, 1), sign * at(2, 2));
    yaw = atan2(sign * at(1, 0), sign * at(0, 0));
  }
  void getEulerYPR(double& yaw, double& pitch, double& roll, unsigned solution = 1) const {
    getRPY(roll, pitch, yaw, solution);
  }
  void getEulerZYX(double& yaw, double& pitch, double& roll, unsigned solution = 1) const {
    getRPY(roll, pitch, yaw, solution);
  }

  Vector3 operator*(const Vector3& v) const {
    return {rows_[0].dot(v), rows_[1].dot(v), rows_[2].dot(v)};
  }
  Matrix3x3 operator*(const Matrix3x3& m) const {
    return from_columns(*this * m.getColumn(0), *this * m.getColumn(1), *this * m.getColumn(2));
  }
  friend Vector3 operator*(const Vector3& v, const Matrix3x3& m) { return m.transpose() * v; }
  Matrix3x3& operator*=(const Matrix3x3& m) { return *this = *this * m; }
  bool operator==(const Matrix3x3& m) const { return std::equal(rows_, rows_ + 3, m.rows_); }

  Matrix3x3 transpose() const { return from_columns(rows_[0], rows_[1], rows_[2]); }
  double determinant() const { return rows_[0].triple(rows_[1], rows_[2]); }
  Matrix3x3 inverse() const {
    const double divisor = determinant();
    return from_columns(rows_[1].cross(rows_[2]) / divisor, rows_[2].cross(rows_[0]) / divisor,
                        rows_[0].cross(rows_[1]) / divisor);
  }

 private:
  static Matrix3x3 from_columns(const Vector3& a, const Vector3& b, const Vector3& c) {
    return {a.x(), b.x(), c.x(), a.y(), b.y(), c.y(), a.z(), b.z(), c.z()};
  }
  double at(int row, int column) const { return rows_[row][column]; }

  Vector3 rows_[3];
};

}  // namespace tf2
