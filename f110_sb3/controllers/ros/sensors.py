"""One step of a graph: the car's sensors are published, and its command is read back."""

import array
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.ros.graph import Graph, plain_topic
from f110_sb3.controllers.ros.messages import Message, received, standard
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.spec import Car, Command, Reading, SensorSpec
from f110_sb3.errors import UserError, suggest

_BODY_FRAME = "ego_racecar/base_link"
_LIDAR_FRAME = "ego_racecar/laser"


@dataclass(frozen=True)
class Grid:
    """A map's pixels, as ``Track`` holds them."""

    resolution: float
    origin: tuple[float, float, float]
    shape: tuple[int, int]
    bits: NDArray


def _make(name: str, **fields: Any) -> Any:
    message = object.__new__(standard(name))
    message.__dict__ = fields
    return message


def _header(stamp: int, frame: str) -> Any:
    time = _make("builtin_interfaces/msg/Time", sec=stamp // SECOND, nanosec=stamp % SECOND)
    return _make("std_msgs/msg/Header", stamp=time, frame_id=frame)


def _vector(x: float, y: float, z: float) -> Any:
    return _make("geometry_msgs/msg/Vector3", x=x, y=y, z=z)


def _pose(x: float, y: float, yaw: float) -> Any:
    turn = _make("geometry_msgs/msg/Quaternion", z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    position = _make("geometry_msgs/msg/Point", x=x, y=y)
    return _make("geometry_msgs/msg/Pose", position=position, orientation=turn)


def _uncertain_pose(car: Car) -> Any:
    return _make("geometry_msgs/msg/PoseWithCovariance", pose=_pose(car.x, car.y, car.yaw))


def _odometry(car: Car, stamp: int) -> Any:
    linear = _vector(car.speed, 0.0, 0.0)
    twist = _make("geometry_msgs/msg/Twist", linear=linear, angular=_vector(0.0, 0.0, car.yaw_rate))
    return _make(
        "nav_msgs/msg/Odometry",
        header=_header(stamp, "map"),
        child_frame_id=_BODY_FRAME,
        pose=_uncertain_pose(car),
        twist=_make("geometry_msgs/msg/TwistWithCovariance", twist=twist),
    )


def _pose_stamped(car: Car, stamp: int) -> Any:
    pose = _pose(car.x, car.y, car.yaw)
    return _make("geometry_msgs/msg/PoseStamped", header=_header(stamp, "map"), pose=pose)


def _estimate(car: Car, stamp: int) -> Any:
    name = "geometry_msgs/msg/PoseWithCovarianceStamped"
    return _make(name, header=_header(stamp, "map"), pose=_uncertain_pose(car))


def _imu(car: Car, stamp: int) -> Any:
    return _make(
        "sensor_msgs/msg/Imu",
        header=_header(stamp, _BODY_FRAME),
        orientation=_pose(0.0, 0.0, car.yaw).orientation,
        angular_velocity=_vector(0.0, 0.0, car.yaw_rate),
        linear_acceleration=_vector(0.0, car.speed * car.yaw_rate, 9.81),
    )


def _occupancy(grid: Grid, stamp: int) -> Any:
    height, width = grid.shape
    free = np.unpackbits(grid.bits, axis=1, count=width)
    cells = array.array("b", (100 - 100 * free).tobytes())
    info = _make(
        "nav_msgs/msg/MapMetaData",
        resolution=grid.resolution,
        width=width,
        height=height,
        origin=_pose(*grid.origin),
    )
    return _make("nav_msgs/msg/OccupancyGrid", header=_header(stamp, "map"), info=info, data=cells)


_ABOUT_A_CAR: dict[str, Callable[[Car, int], Any]] = {
    "Odometry": _odometry,
    "PoseStamped": _pose_stamped,
    "PoseWithCovarianceStamped": _estimate,
    "Imu": _imu,
}


def fill(message: Any, fields: Mapping[str, Any]) -> Any:
    for name, value in fields.items():
        if name not in message.FIELDS:
            advice = suggest(name, message.FIELDS)
            raise UserError(f"controller.messages: {message.TYPE} has no field '{name}'. {advice}")
        if isinstance(getattr(message, name), Message) and isinstance(value, dict):
            fill(getattr(message, name), value)
        else:
            setattr(message, name, value)
    return message


class Sensors:
    def __init__(self, rig: SensorSpec, constant: Mapping[str, Mapping[str, Any]]) -> None:
        """``constant`` is `controller.messages`."""
        self._rig = rig
        self._constant = {plain_topic(topic): fields for topic, fields in constant.items()}

    def _scan(self, ranges: NDArray, stamp: int) -> Any:
        rig = self._rig
        return _make(
            "sensor_msgs/msg/LaserScan",
            header=_header(stamp, _LIDAR_FRAME),
            angle_min=-rig.fov / 2,
            angle_max=rig.fov / 2,
            angle_increment=rig.fov / (rig.beams - 1),
            scan_time=rig.period,
            range_max=rig.range,
            ranges=array.array("f", ranges.astype(np.float32, copy=False).tobytes()),
        )

    def step(self, graph: Graph, reading: Reading, grid: Grid | None) -> Command | None:
        """Poses come before the scan, and timers after it. A later node overrides an earlier."""
        stamp = START + round(reading.time * SECOND)
        own = Car(*reading.cars[0])
        CURRENT.graph = graph
        try:
            graph.pose = (own.x, own.y, own.yaw)
            graph.commands = {}
            graph.connect()
            if not graph.is_running:
                self._start(graph, grid, stamp)
            for subscription in list(graph.subscriptions):
                source = subscription.source or ""
                if subscription.topic_name in self._constant:
                    message = fill(subscription.msg_type(), self._constant[subscription.topic_name])
                    subscription.callback(received(message))
                elif source in _ABOUT_A_CAR:
                    subscription.callback(_ABOUT_A_CAR[source](own, stamp))
                elif source.startswith("other ") and len(reading.cars) > 1:
                    make = _ABOUT_A_CAR[source.removeprefix("other ")]
                    subscription.callback(make(Car(*reading.cars[1]), stamp))
            graph.deliver()
            for subscription in list(graph.subscriptions):
                if subscription.source == "LaserScan":
                    subscription.callback(self._scan(reading.scans[0], stamp))
                    graph.deliver()
            if graph.timers:
                graph.run_timers(stamp + round(self._rig.period * SECOND))
        finally:
            CURRENT.graph = None
        return graph.commands[max(graph.commands)] if graph.commands else None

    def _start(self, graph: Graph, grid: Grid | None, stamp: int) -> None:
        graph.start()
        for subscription in list(graph.subscriptions):
            if subscription.source == "OccupancyGrid" and grid is not None:
                subscription.callback(_occupancy(grid, stamp))
