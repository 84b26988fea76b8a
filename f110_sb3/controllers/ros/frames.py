"""``tf2_ros`` and ``tf2_geometry_msgs``, over the simulator's frames and the nodes' own."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from f110_sb3.controllers.ros import rotations
from f110_sb3.controllers.ros.bridge import car_named
from f110_sb3.controllers.ros.graph import Graph
from f110_sb3.controllers.ros.messages import make, received
from f110_sb3.controllers.ros.refusal import NotCovered, refusing
from f110_sb3.controllers.ros.times import Clock
from f110_sb3.controllers.spec import Car
from f110_sb3.controllers.state.introspection import Capturable

_FIXED = ("odom", "world")
"""These coincide with the map, unless a node says otherwise."""
_BODY = ("base_link", "base_footprint", "chassis")
_LIDAR = ("laser", "laser_model", "laser_frame", "laser_link", "lidar", "lidar_link", "base_laser")
_SAME_PLACE = 0.02
"""m."""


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


def _matrix(position: Any, rotation: Any) -> np.ndarray:
    matrix = rotations.quaternion_matrix([*_xyz(rotation), rotation.w])
    matrix[:3, 3] = _xyz(position)
    return matrix


def _write(matrix: np.ndarray, position: Any, rotation: Any) -> None:
    position.x, position.y, position.z = matrix[:3, 3].tolist()
    rotation.x, rotation.y, rotation.z, rotation.w = rotations.quaternion_from_matrix(matrix)


def _transform_matrix(stamped: Any) -> np.ndarray:
    return _matrix(stamped.transform.translation, stamped.transform.rotation)


def _placement(graph: Graph, frame: str, seen: tuple[str, ...] = ()) -> np.ndarray:
    """A frame's pose on the map. What nodes broadcast comes before what the simulator knows."""
    frame = frame.lstrip("/")
    prefix, _, name = frame.rpartition("/")
    if name == "map":
        return np.eye(4)
    seen = (*seen, frame)
    stamped = graph.frames.get(frame)
    if stamped is not None and stamped.header.frame_id not in seen:
        with contextlib.suppress(LookupException):
            return _placement(graph, stamped.header.frame_id, seen) @ _transform_matrix(stamped)
    assert graph.bridge is not None
    cars = graph.bridge.reading.cars if graph.bridge.reading else []
    if name in _BODY + _LIDAR and (number := car_named(prefix, graph)) < len(cars):
        if name in _LIDAR:
            mount = rotations.translation_matrix([graph.bridge.spec.sensors.offset, 0.0, 0.0])
            return _placement(graph, f"{prefix}/base_link", seen) @ mount
        car = Car(*cars[number])
        turn = rotations.euler_matrix(0.0, 0.0, car.yaw)
        return rotations.translation_matrix([car.x, car.y, 0.0]) @ turn
    for child, stamped in graph.frames.items():
        if stamped.header.frame_id == frame and child not in seen:
            with contextlib.suppress(LookupException):
                return _placement(graph, child, seen) @ np.linalg.inv(_transform_matrix(stamped))
    if name in _FIXED:
        return np.eye(4)
    raise LookupException(f'the frame "{frame}" does not exist')


def do_transform_pose(pose: Any, transform: Any) -> Any:
    """Of a ``Pose`` or a ``PoseStamped``."""
    result = received(pose)
    inner = getattr(result, "pose", result)
    moved = _transform_matrix(transform) @ _matrix(inner.position, inner.orientation)
    _write(moved, inner.position, inner.orientation)
    if inner is not result:
        result.header = received(transform.header)
    return result


def do_transform_point(point: Any, transform: Any) -> Any:
    result = make("geometry_msgs/msg/PointStamped", header=received(transform.header))
    moved = _transform_matrix(transform) @ [*_xyz(point.point), 1.0]
    result.point.x, result.point.y, result.point.z = moved[:3].tolist()
    return result


def do_transform_vector3(vector3: Any, transform: Any) -> Any:
    result = make("geometry_msgs/msg/Vector3Stamped", header=received(transform.header))
    turned = _transform_matrix(transform)[:3, :3] @ _xyz(vector3.vector)
    result.vector.x, result.vector.y, result.vector.z = turned.tolist()
    return result


_TRANSFORMS = {
    "PointStamped": do_transform_point,
    "PoseStamped": do_transform_pose,
    "Vector3Stamped": do_transform_vector3,
}


@refusing(
    "lookup_transform_full can_transform_full transform_full lookup_transform_async "
    "lookup_transform_full_async wait_for_transform_async wait_for_transform_full_async "
    "lookup_transform_core can_transform_core lookup_transform_full_core can_transform_full_core "
    "all_frames_as_yaml all_frames_as_string set_transform set_transform_static clear "
    "get_latest_common_time registration lookup_velocity_core _getFrameStrings _frameExists"
)
class Buffer(Capturable):
    """Always holds the present, whatever time is asked for."""

    def __init__(self, cache_time: object = None, node: object = None) -> None:
        """It keeps nothing itself: the graph has the frames."""

    def lookup_transform(
        self, target_frame: str, source_frame: str, time: object = None, timeout: object = None
    ) -> Any:
        graph = Graph.running()
        graph.connect()
        matrix = np.linalg.inv(_placement(graph, target_frame)) @ _placement(graph, source_frame)
        stamped = make("geometry_msgs/msg/TransformStamped", child_frame_id=source_frame)
        stamped.header.frame_id = target_frame
        stamped.header.stamp = Clock().now().to_msg()
        _write(matrix, stamped.transform.translation, stamped.transform.rotation)
        return stamped

    def can_transform(
        self,
        target_frame: str,
        source_frame: str,
        time: object = None,
        timeout: object = None,
        return_debug_tuple: bool = False,
    ) -> bool | tuple[bool, str]:
        try:
            self.lookup_transform(target_frame, source_frame)
        except LookupException as error:
            return (False, str(error)) if return_debug_tuple else False
        return (True, "") if return_debug_tuple else True

    def transform(
        self, object_stamped: Any, target_frame: str, timeout: object = None, new_type: Any = None
    ) -> Any:
        kind = type(object_stamped).__name__
        if kind not in _TRANSFORMS:
            raise NotCovered(f"Buffer.transform of a {kind}")
        change = self.lookup_transform(target_frame, object_stamped.header.frame_id)
        return _TRANSFORMS[kind](object_stamped, change)


@refusing("buffer node tf_sub tf_static_sub group")
class TransformListener(Capturable):
    def __init__(self, buffer: Buffer, node: object = None, **options: object) -> None:
        """A buffer needs no listener here."""

    def unregister(self) -> None:
        """There is nothing to undo."""


@refusing("pub_tf")
class TransformBroadcaster(Capturable):
    def __init__(self, node: object = None, qos: object = None) -> None:
        """Transforms go straight to the graph."""

    def sendTransform(self, transform: Any) -> None:
        graph = Graph.running()
        for stamped in map(received, transform if isinstance(transform, list) else [transform]):
            stamped.header.frame_id = stamped.header.frame_id.lstrip("/")
            if self._accepts(graph, stamped):
                graph.frames[stamped.child_frame_id.lstrip("/")] = stamped

    def _accepts(self, graph: Graph, stamped: Any) -> bool:
        return True


class StaticTransformBroadcaster(TransformBroadcaster):
    def _accepts(self, graph: Graph, stamped: Any) -> bool:
        """A transform that would pin the car to the map stands in for odometry, which we have."""
        parent = stamped.header.frame_id.rpartition("/")[2]
        child = stamped.child_frame_id.rpartition("/")[2]
        assert graph.bridge is not None
        ahead = stamped.transform.translation.x
        offset = graph.bridge.spec.sensors.offset
        if parent in _BODY and child in _LIDAR and abs(ahead - offset) > _SAME_PLACE:
            graph.warn(
                f"a static transform puts the lidar {ahead:g} m ahead of {parent}, and the car's "
                f"is {offset:g} m ahead. To match them, set the car's lidar.offset: {ahead:g}"
            )
        return not (parent in ("map", *_FIXED) and child in _BODY + _LIDAR)
