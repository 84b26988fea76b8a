// Converting between messages and Eigen's types.
#pragma once

#include <Eigen/Geometry>

#include "tf2/convert.h"

namespace tf2 {

template <class Xyz, class = decltype(Xyz::z)>
void fromMsg(const Xyz& in, Eigen::Vector3d& out) {
  out = {in.x, in.y, in.z};
}
inline void fromMsg(const stand_in::geometry::Quaternion& in, Eigen::Quaterniond& out) {
  out = {in.w, in.x, in.y, in.z};
}
template <int Mode>
void fromMsg(const stand_in::geometry::Pose& in, Eigen::Transform<double, 3, Mode>& out) {
  const auto& p = in.position;
  const auto& q = in.orientation;
  out = Eigen::Translation3d(p.x, p.y, p.z) * Eigen::Quaterniond(q.w, q.x, q.y, q.z);
}

inline stand_in::geometry::Point toMsg(const Eigen::Vector3d& in) {
  return stand_in::xyz_message<stand_in::geometry::Point>(in.x(), in.y(), in.z());
}
inline stand_in::geometry::Vector3 toMsg2(const Eigen::Vector3d& in) {
  return stand_in::xyz_message<stand_in::geometry::Vector3>(in.x(), in.y(), in.z());
}
inline stand_in::geometry::Vector3& toMsg(const Eigen::Vector3d& in,
                                          stand_in::geometry::Vector3& out) {
  return out = toMsg2(in);
}
inline stand_in::geometry::Quaternion toMsg(const Eigen::Quaterniond& in) {
  return toMsg(Quaternion(in.x(), in.y(), in.z(), in.w()));
}
template <int Mode>
stand_in::geometry::Pose toMsg(const Eigen::Transform<double, 3, Mode>& in) {
  stand_in::geometry::Pose pose;
  pose.position = toMsg(Eigen::Vector3d(in.translation()));
  pose.orientation = toMsg(Eigen::Quaterniond(in.linear()));
  return pose;
}

inline Eigen::Isometry3d transformToEigen(const stand_in::geometry::Transform& in) {
  const auto& t = in.translation;
  const auto& q = in.rotation;
  return Eigen::Translation3d(t.x, t.y, t.z) * Eigen::Quaterniond(q.w, q.x, q.y, q.z);
}
inline Eigen::Isometry3d transformToEigen(const stand_in::geometry::TransformStamped& in) {
  return transformToEigen(in.transform);
}
template <int Mode>
stand_in::geometry::TransformStamped eigenToTransform(const Eigen::Transform<double, 3, Mode>& in) {
  stand_in::geometry::TransformStamped out;
  out.transform.translation = toMsg2(in.translation());
  out.transform.rotation = toMsg(Eigen::Quaterniond(in.linear()));
  return out;
}

inline void doTransform(const Eigen::Vector3d& in, Eigen::Vector3d& out,
                        const stand_in::geometry::TransformStamped& by) {
  out = transformToEigen(by) * in;
}
template <int Mode>
void doTransform(const Eigen::Transform<double, 3, Mode>& in,
                 Eigen::Transform<double, 3, Mode>& out,
                 const stand_in::geometry::TransformStamped& by) {
  out = transformToEigen(by) * in;
}

}  // namespace tf2

template <class T>
struct stand_in::Conversion<T, std::void_t<typename T::Scalar>> {
  template <class Message>
  static void from(const Message& in, T& out) {
    tf2::fromMsg(in, out);
  }
  template <class Message>
  static void to(const T& in, Message& out) {
    out = tf2::toMsg(in);
  }
};
