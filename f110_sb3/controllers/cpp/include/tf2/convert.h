// tf2_geometry_msgs and tf2/utils.h: converting between messages and tf2's types, and
// transforming messages.
#pragma once

#include "geometry_msgs/msg/point32.hpp"
#include "geometry_msgs/msg/point_stamped.hpp"
#include "geometry_msgs/msg/pose_stamped.hpp"
#include "geometry_msgs/msg/pose_with_covariance_stamped.hpp"
#include "geometry_msgs/msg/quaternion_stamped.hpp"
#include "geometry_msgs/msg/transform_stamped.hpp"
#include "geometry_msgs/msg/twist_stamped.hpp"
#include "geometry_msgs/msg/vector3_stamped.hpp"
#include "tf2/LinearMath/Transform.h"
#include "tf2/exceptions.h"
#include "tf2/time.h"

namespace stand_in {

namespace geometry = geometry_msgs::msg;

template <class Message>
Message xyz_message(double x, double y, double z) {
  return Message().set__x(x).set__y(y).set__z(z);
}

// A stamped message without its header.
template <class Message>
auto unstamped(Message& m) -> decltype((m.point)) {
  return m.point;
}
template <class Message>
auto unstamped(Message& m) -> decltype((m.pose)) {
  return m.pose;
}
template <class Message>
auto unstamped(Message& m) -> decltype((m.vector)) {
  return m.vector;
}
template <class Message>
auto unstamped(Message& m) -> decltype((m.transform)) {
  return m.transform;
}
template <class Message>
auto unstamped(Message& m) -> decltype((m.quaternion)) {
  return m.quaternion;
}

}  // namespace stand_in

namespace tf2 {

template <class T>
class Stamped : public T {
 public:
  Stamped() = default;
  Stamped(const T& data, const TimePoint& stamp, const std::string& frame_id)
      : T(data), stamp_(stamp), frame_id_(frame_id) {}
  void setData(const T& data) { static_cast<T&>(*this) = data; }

  TimePoint stamp_;
  std::string frame_id_;
};

// From messages.

template <class Xyz, class = decltype(Xyz::z)>
void fromMsg(const Xyz& in, Vector3& out) {
  out = {in.x, in.y, in.z};
}
inline void fromMsg(const stand_in::geometry::Quaternion& in, Quaternion& out) {
  out = {in.x, in.y, in.z, in.w};
}
inline void fromMsg(const stand_in::geometry::Pose& in, Transform& out) {
  const auto& q = in.orientation;
  out.setRotation({q.x, q.y, q.z, q.w});
  fromMsg(in.position, out.getOrigin());
}
inline void fromMsg(const stand_in::geometry::Transform& in, Transform& out) {
  const auto& q = in.rotation;
  out.setRotation({q.x, q.y, q.z, q.w});
  fromMsg(in.translation, out.getOrigin());
}
inline void fromMsg(const stand_in::geometry::PoseWithCovariance& in, Transform& out) {
  fromMsg(in.pose, out);
}
template <class Message, class T, class = decltype(Message::header)>
void fromMsg(const Message& in, Stamped<T>& out) {
  fromMsg(stand_in::unstamped(in), static_cast<T&>(out));
  out.stamp_ = tf2_ros::fromMsg(in.header.stamp);
  out.frame_id_ = in.header.frame_id;
}

// To messages.

inline stand_in::geometry::Vector3 toMsg(const Vector3& in) {
  return stand_in::xyz_message<stand_in::geometry::Vector3>(in.x(), in.y(), in.z());
}
template <class Xyz, class = decltype(Xyz::z)>
Xyz& toMsg(const Vector3& in, Xyz& out) {
  return out = stand_in::xyz_message<Xyz>(in.x(), in.y(), in.z());
}
inline stand_in::geometry::Quaternion toMsg(const Quaternion& in) {
  return stand_in::xyz_message<stand_in::geometry::Quaternion>(in.x(), in.y(), in.z())
      .set__w(in.w());
}
inline stand_in::geometry::Quaternion& toMsg(const Quaternion& in,
                                             stand_in::geometry::Quaternion& out) {
  return out = toMsg(in);
}
inline stand_in::geometry::Pose& toMsg(const Transform& in, stand_in::geometry::Pose& out) {
  toMsg(in.getOrigin(), out.position);
  return out.set__orientation(toMsg(in.getRotation()));
}
inline stand_in::geometry::Transform& toMsg(const Transform& in,
                                            stand_in::geometry::Transform& out) {
  return out.set__translation(toMsg(in.getOrigin())).set__rotation(toMsg(in.getRotation()));
}
inline stand_in::geometry::Transform toMsg(const Transform& in) {
  stand_in::geometry::Transform out;
  return toMsg(in, out);
}
template <class T, class Message, class = decltype(Message::header)>
Message& toMsg(const Stamped<T>& in, Message& out) {
  toMsg(static_cast<const T&>(in), stand_in::unstamped(out));
  out.header.stamp = tf2_ros::toMsg(in.stamp_);
  out.header.frame_id = in.frame_id_;
  return out;
}
inline stand_in::geometry::TransformStamped toMsg(const Stamped<Transform>& in) {
  stand_in::geometry::TransformStamped out;
  return toMsg(in, out);
}

}  // namespace tf2

namespace stand_in {

template <class T, class = void>
constexpr bool is_message = false;
template <class T>
constexpr bool is_message<T, std::void_t<decltype(T::stand_in_type)>> = true;

// Applies a transform to a message in place.
template <class Point, class = decltype(Point::z)>
void apply(const tf2::Transform& transform, Point& point) {
  tf2::toMsg(transform * tf2::Vector3(point.x, point.y, point.z), point);
}
inline void apply(const tf2::Transform& transform, geometry::Vector3& vector) {
  vector = tf2::toMsg(transform.getBasis() * tf2::Vector3(vector.x, vector.y, vector.z));
}
inline void apply(const tf2::Transform& transform, geometry::Quaternion& q) {
  q = tf2::toMsg(transform * tf2::Quaternion(q.x, q.y, q.z, q.w));
}
inline void apply(const tf2::Transform& transform, geometry::Pose& pose) {
  apply(transform, pose.position);
  apply(transform, pose.orientation);
}
inline void apply(const tf2::Transform& transform, geometry::Transform& inner) {
  tf2::Transform before;
  tf2::fromMsg(inner, before);
  inner = tf2::toMsg(transform * before);
}
// The covariance is four 3 x 3 blocks, and each block C becomes R C R'.
inline void apply(const tf2::Transform& transform, geometry::PoseWithCovariance& pose) {
  apply(transform, pose.pose);
  for (int corner : {0, 3, 18, 21}) {
    const auto cell = [&](int n) -> double& { return pose.covariance[corner + n / 3 * 6 + n % 3]; };
    tf2::Matrix3x3 block;
    for (int n = 0; n < 9; ++n) block[n / 3][n % 3] = cell(n);
    block = transform.getBasis() * block * transform.getBasis().transpose();
    for (int n = 0; n < 9; ++n) cell(n) = block[n / 3][n % 3];
  }
}

template <class T, class = void>
constexpr bool is_stamped = false;
template <class T>
constexpr bool is_stamped<T, std::void_t<decltype(T::header)>> = true;

// How a type of another library converts. tf2_eigen adds to this.
template <class T, class = void>
struct Conversion {
  template <class Message>
  static void from(const Message& in, T& out) {
    tf2::fromMsg(in, out);
  }
  template <class Message>
  static void to(const T& in, Message& out) {
    tf2::toMsg(in, out);
  }
};

}  // namespace stand_in

namespace tf2 {

template <class In, class Out>
void convert(const In& in, Out& out) {
  if constexpr (std::is_same_v<In, Out>) out = in;
  else if constexpr (stand_in::is_message<In>) stand_in::Conversion<Out>::from(in, out);
  else stand_in::Conversion<In>::to(in, out);
}

template <class Message, class = std::enable_if_t<stand_in::is_message<Message>>>
void doTransform(const Message& in, Message& out, const stand_in::geometry::TransformStamped& by) {
  Transform transform;
  fromMsg(by.transform, transform);
  out = in;
  if constexpr (stand_in::is_stamped<Message>) {
    stand_in::apply(transform, stand_in::unstamped(out));
    out.header = by.header;
  } else {
    stand_in::apply(transform, out);
  }
}

// Of a quaternion, as a message or as tf2's.
template <class Rotation>
void getEulerYPR(const Rotation& rotation, double& yaw, double& pitch, double& roll) {
  Quaternion q;
  if constexpr (stand_in::is_stamped<Rotation>) convert(rotation.quaternion, q);
  else convert(rotation, q);
  Matrix3x3(q).getRPY(roll, pitch, yaw);
}

template <class Rotation>
double getYaw(const Rotation& rotation) {
  double yaw, pitch, roll;
  getEulerYPR(rotation, yaw, pitch, roll);
  return yaw;
}

namespace impl {
using tf2::getYaw;
inline Quaternion toQuaternion(const stand_in::geometry::Quaternion& q) {
  return {q.x, q.y, q.z, q.w};
}
}  // namespace impl

}  // namespace tf2
