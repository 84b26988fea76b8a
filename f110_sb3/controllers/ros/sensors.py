"""The messages that the simulator publishes, to nodes and into bags."""

from __future__ import annotations

import array
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from f110_sb3.controllers.ros.messages import make
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.spec import Car


class Grid(NamedTuple):
    """A map's pixels, as ``Track`` holds them."""

    resolution: float
    origin: tuple[float, float, float]
    shape: tuple[int, int]
    bits: np.ndarray


def header(stamp: int, frame: str) -> Any:
    time = make("builtin_interfaces/msg/Time", sec=stamp // SECOND, nanosec=stamp % SECOND)
    return make("std_msgs/msg/Header", stamp=time, frame_id=frame)


def vector(x: float, y: float, z: float) -> Any:
    return make("geometry_msgs/msg/Vector3", x=x, y=y, z=z)


def pose(x: float, y: float, yaw: float) -> Any:
    turn = make("geometry_msgs/msg/Quaternion", z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    position = make("geometry_msgs/msg/Point", x=x, y=y)
    return make("geometry_msgs/msg/Pose", position=position, orientation=turn)


def _uncertain_pose(car: Car) -> Any:
    return make("geometry_msgs/msg/PoseWithCovariance", pose=pose(car.x, car.y, car.yaw))


def odometry(car: Car, stamp: int, frame: str) -> Any:
    linear = vector(car.speed, 0.0, 0.0)
    twist = make("geometry_msgs/msg/Twist", linear=linear, angular=vector(0.0, 0.0, car.yaw_rate))
    return make(
        "nav_msgs/msg/Odometry",
        header=header(stamp, "map"),
        child_frame_id=f"{frame}/base_link",
        pose=_uncertain_pose(car),
        twist=make("geometry_msgs/msg/TwistWithCovariance", twist=twist),
    )


def _pose_stamped(car: Car, stamp: int, frame: str) -> Any:
    place = pose(car.x, car.y, car.yaw)
    return make("geometry_msgs/msg/PoseStamped", header=header(stamp, "map"), pose=place)


def _estimate(car: Car, stamp: int, frame: str) -> Any:
    name = "geometry_msgs/msg/PoseWithCovarianceStamped"
    return make(name, header=header(stamp, "map"), pose=_uncertain_pose(car))


def _imu(car: Car, stamp: int, frame: str) -> Any:
    return make(
        "sensor_msgs/msg/Imu",
        header=header(stamp, f"{frame}/base_link"),
        orientation=pose(0.0, 0.0, car.yaw).orientation,
        angular_velocity=vector(0.0, 0.0, car.yaw_rate),
        linear_acceleration=vector(0.0, car.speed * car.yaw_rate, 9.81),
    )


ABOUT_A_CAR: dict[str, Callable[[Car, int, str], Any]] = {
    "Odometry": odometry,
    "PoseStamped": _pose_stamped,
    "PoseWithCovarianceStamped": _estimate,
    "Imu": _imu,
}
"""By type: what makes that message from a car's state, a stamp and the car's namespace."""


def namespace_of(car: int) -> str:
    """As f1tenth_gym_ros names cars. ``car`` is 0 for the ego car, then counts the others."""
    return {0: "ego_racecar", 1: "opp_racecar"}.get(car) or f"opp_racecar{car}"


@functools.lru_cache(maxsize=None)
def _scan_angles(fov: float, beams: int, layout: str) -> tuple[float, float]:
    """Half the field of view, and the angle between two beams."""
    if layout == "f1tenth_gym_ros":
        # How many angles np.arange gives depends on the rounding to the message's float32.
        return float(np.float32(fov / 2)), float(np.float32(fov / beams))
    return fov / 2, fov / (beams - 1)


def laser_scan(
    ranges: np.ndarray, lidar: Any, period: float, layout: str, stamp: int, frame: str
) -> Any:
    """``lidar`` has its ``fov`` and ``range``, and ``layout`` is `controller.lidar_layout`."""
    half, increment = _scan_angles(lidar.fov, len(ranges), layout)
    return make(
        "sensor_msgs/msg/LaserScan",
        header=header(stamp, f"{frame}/laser"),
        angle_min=-half,
        angle_max=half,
        angle_increment=increment,
        scan_time=period,
        range_max=lidar.range,
        ranges=array.array("f", ranges.astype(np.float32, copy=False).tobytes()),
    )


def occupancy_grid(grid: Grid, stamp: int) -> Any:
    height, width = grid.shape
    free = np.unpackbits(grid.bits, axis=1, count=width)
    info = make(
        "nav_msgs/msg/MapMetaData",
        resolution=grid.resolution,
        width=width,
        height=height,
        origin=pose(*grid.origin),
    )
    cells = array.array("b", (100 - 100 * free).tobytes())
    return make("nav_msgs/msg/OccupancyGrid", header=header(stamp, "map"), info=info, data=cells)


def path(points: np.ndarray, stamp: int) -> Any:
    """``points`` has the columns x, y and perhaps z."""
    headings = np.arctan2(np.gradient(points[:, 1]), np.gradient(points[:, 0]))
    poses = []
    for (x, y, *z), heading in zip(points.tolist(), headings.tolist()):
        place = pose(x, y, heading)
        place.position.z = z[0] if z else 0.0
        poses.append(make("geometry_msgs/msg/PoseStamped", header=header(stamp, "map"), pose=place))
    return make("nav_msgs/msg/Path", header=header(stamp, "map"), poses=poses)
