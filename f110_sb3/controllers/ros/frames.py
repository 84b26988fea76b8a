"""``tf2_ros`` and ``tf2_geometry_msgs``, over the map, the car and its lidar."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.ros import rotations
from f110_sb3.controllers.ros.graph import Graph
from f110_sb3.controllers.ros.messages import received, standard
from f110_sb3.controllers.ros.runtime import Inert
from f110_sb3.controllers.ros.times import Clock

_FIXED = ("map", "odom", "world")
_BODY = ("base_link", "base_footprint", "chassis")
_LIDAR = ("laser", "laser_model", "laser_frame", "laser_link", "lidar", "lidar_link", "base_laser")


class TransformException(Exception):
    pass


class LookupException(TransformException):
    pass


class ConnectivityException(TransformException):
    pass


class ExtrapolationException(TransformException):
    pass


def _xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def _matrix(position: Any, rotation: Any) -> NDArray:
    matrix = rotations.quaternion_matrix([*_xyz(rotation), rotation.w])
    matrix[:3, 3] = _xyz(position)
    return matrix


def _write(matrix: NDArray, position: Any, rotation: Any) -> None:
    position.x, position.y, position.z = matrix[:3, 3].tolist()
    rotation.x, rotation.y, rotation.z, rotation.w = rotations.quaternion_from_matrix(matrix)


def _placement(graph: Graph, frame: str) -> NDArray:
    """The frame's pose on the map."""
    frame = frame.lstrip("/")
    name = frame.rpartition("/")[2]
    if name in _FIXED:
        return np.eye(4)
    if name in _BODY + _LIDAR and not frame.startswith("opp"):
        x, y, yaw = graph.pose
        body = rotations.translation_matrix([x, y, 0.0]) @ rotations.euler_matrix(0.0, 0.0, yaw)
        ahead = graph.lidar_offset if name in _LIDAR else 0.0
        return body @ rotations.translation_matrix([ahead, 0.0, 0.0])
    if frame not in graph.frames:
        raise LookupException(f'the frame "{frame}" does not exist')
    stamped = graph.frames[frame]
    own = _matrix(stamped.transform.translation, stamped.transform.rotation)
    return _placement(graph, stamped.header.frame_id) @ own


def do_transform_pose(pose: Any, transform: Any) -> Any:
    """Of a ``Pose`` or a ``PoseStamped``."""
    result = received(pose)
    inner = getattr(result, "pose", result)
    change = _matrix(transform.transform.translation, transform.transform.rotation)
    _write(change @ _matrix(inner.position, inner.orientation), inner.position, inner.orientation)
    if inner is not result:
        result.header = received(transform.header)
    return result


def do_transform_point(point: Any, transform: Any) -> Any:
    result = standard("geometry_msgs/msg/PointStamped")(header=received(transform.header))
    change = _matrix(transform.transform.translation, transform.transform.rotation)
    moved = change @ [*_xyz(point.point), 1.0]
    result.point.x, result.point.y, result.point.z = moved[:3].tolist()
    return result


class Buffer(Inert):
    """Always holds the present, whatever time is asked for."""

    def lookup_transform(
        self, target_frame: str, source_frame: str, *given: object, **named: object
    ) -> Any:
        graph = Graph.running()
        if not graph.is_running:
            raise LookupException("no transform has arrived yet")
        matrix = np.linalg.inv(_placement(graph, target_frame)) @ _placement(graph, source_frame)
        stamped = standard("geometry_msgs/msg/TransformStamped")(child_frame_id=source_frame)
        stamped.header.frame_id = target_frame
        stamped.header.stamp = Clock().now().to_msg()
        _write(matrix, stamped.transform.translation, stamped.transform.rotation)
        return stamped

    def can_transform(
        self, target_frame: str, source_frame: str, *given: object, **named: object
    ) -> bool:
        try:
            self.lookup_transform(target_frame, source_frame)
        except LookupException:
            return False
        return True

    def transform(
        self, object_stamped: Any, target_frame: str, *given: object, **named: object
    ) -> Any:
        change = self.lookup_transform(target_frame, object_stamped.header.frame_id)
        if hasattr(object_stamped, "point"):
            return do_transform_point(object_stamped, change)
        return do_transform_pose(object_stamped, change)


class TransformBroadcaster(Inert):
    def sendTransform(self, transform: Any) -> None:
        for stamped in transform if isinstance(transform, list) else [transform]:
            Graph.running().frames[stamped.child_frame_id.lstrip("/")] = received(stamped)
