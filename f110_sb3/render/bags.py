"""An episode as a ROS 2 bag, with the topics and frames of f1tenth_gym_ros."""

import functools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from f110_sb3.config.schema import Scenario
from f110_sb3.controllers.ros.messages import definitions, with_shapes
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.render.painter import COLOURS, WALL
from f110_sb3.render.scene import focus_of
from f110_sb3.sim.dynamics import SPEED, YAW, YAW_RATE, X, Y
from f110_sb3.store.files import atomic
from f110_sb3.task.roles import roles_of

_LATCHED_TOPICS = ("/map", "/tf_static")
_LATCHED = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=interfaces.QosTime(0, 0),
    lifespan=interfaces.QosTime(0, 0),
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=interfaces.QosTime(0, 0),
    avoid_ros_namespace_conventions=False,
)
_OCCUPIED = 100
_HEIGHT = 0.15
"""m. Of the boxes that stand for cars and obstacles."""
_CUBE = 1
_DELETE = 2


class _Names(NamedTuple):
    namespace: str
    scan: str
    drive: str


@functools.cache
def _typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    missing = definitions().keys() - store.types.keys()
    store.register(
        {name: with_shapes(definitions()[name], interfaces.Nodetype) for name in missing}
    )
    return store


def _make(kind: str, **fields: Any) -> Any:
    """A message whose other fields are zero or empty. ``kind`` is ``package/Name``."""
    name = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    for key, (node, detail) in _typestore().fielddefs[name][1]:
        if key not in fields:
            fields[key] = _blank(node, detail)
    return _typestore().types[name](**fields)


def _blank(node: interfaces.Nodetype, detail: Any) -> object:
    if node is interfaces.Nodetype.NAME:
        return _make(detail)
    if node is interfaces.Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    (inner, item), length = detail
    if inner is interfaces.Nodetype.NAME:
        return []
    return np.zeros(length if node is interfaces.Nodetype.ARRAY else 0, item[0])


def _header(stamp: int, frame: str) -> Any:
    time = _make("builtin_interfaces/Time", sec=stamp // SECOND, nanosec=stamp % SECOND)
    return _make("std_msgs/Header", stamp=time, frame_id=frame)


def _vector(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Any:
    return _make("geometry_msgs/Vector3", x=x, y=y, z=z)


def _turn(yaw: float) -> Any:
    return _make("geometry_msgs/Quaternion", z=math.sin(yaw / 2), w=math.cos(yaw / 2))


def _pose(x: float, y: float, yaw: float) -> Any:
    position = _make("geometry_msgs/Point", x=x, y=y)
    return _make("geometry_msgs/Pose", position=position, orientation=_turn(yaw))


def _transform(stamp: int, parent: str, child: str, x: float, y: float, yaw: float) -> Any:
    return _make(
        "geometry_msgs/TransformStamped",
        header=_header(stamp, parent),
        child_frame_id=child,
        transform=_make("geometry_msgs/Transform", translation=_vector(x, y), rotation=_turn(yaw)),
    )


def _box(stamp: int, number: int, body: NDArray, colour: tuple[int, ...], shown: bool) -> Any:
    x, y, yaw, half_length, half_width = body.tolist()
    red, green, blue = (part / 255 for part in colour)
    return _make(
        "visualization_msgs/Marker",
        header=_header(stamp, "map"),
        id=number,
        type=_CUBE,
        action=0 if shown else _DELETE,
        pose=_pose(x, y, yaw),
        scale=_vector(2 * half_length, 2 * half_width, _HEIGHT),
        color=_make("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=1.0),
    )


class _Episode:
    def __init__(self, scenario: Scenario, trajectory: Trajectory) -> None:
        self._scenario = scenario
        self._trajectory = trajectory
        ego = focus_of(scenario)
        others = [car for car in np.flatnonzero(~trajectory.absent).tolist() if car != ego]
        self._names = {ego: _Names("ego_racecar", "/scan", "/drive")}
        for car in others[:1]:
            self._names[car] = _Names("opp_racecar", "/opp_scan", "/opp_drive")
        for car in others[1:]:
            self._names[car] = _Names(f"car_{car}", f"/car_{car}/scan", f"/car_{car}/drive")

    def messages(self) -> Iterator[tuple[str, int, Any]]:
        """Each topic, time and message. A car's own come whenever it decides."""
        yield "/map", START, self._map()
        yield "/tf_static", START, self._lidar_mounts()
        trajectory = self._trajectory
        for moment, time in enumerate(trajectory.time.tolist()):
            stamp = START + round(time * SECOND)
            yield "/tf", stamp, self._transforms(moment, stamp)
            yield "/bodies", stamp, self._bodies(moment, stamp)
            for car, names in self._names.items():
                if trajectory.decided[moment, car]:
                    yield f"/{names.namespace}/odom", stamp, self._odometry(moment, car, stamp)
                    yield names.scan, stamp, self._scan(moment, car, stamp)
                    yield names.drive, stamp, self._drive(moment, car, stamp)

    def _frame(self, car: int, part: str = "base_link") -> str:
        return f"{self._names[car].namespace}/{part}"

    def _map(self) -> Any:
        track = self._trajectory.track
        info = _make(
            "nav_msgs/MapMetaData",
            resolution=track.resolution,
            width=track.shape[1],
            height=track.shape[0],
            origin=_pose(*track.origin),
        )
        cells = (~track.free).ravel() * np.int8(_OCCUPIED)
        return _make("nav_msgs/OccupancyGrid", header=_header(START, "map"), info=info, data=cells)

    def _lidar_mounts(self) -> Any:
        lidars = self._trajectory.lidars
        mounts = [
            _transform(START, self._frame(car), self._frame(car, "laser"), lidars[car].offset, 0, 0)
            for car in self._names
        ]
        return _make("tf2_msgs/TFMessage", transforms=mounts)

    def _transforms(self, moment: int, stamp: int) -> Any:
        poses = self._trajectory.states[moment][:, [X, Y, YAW]].tolist()
        present = [car for car in self._names if self._trajectory.present[moment, car]]
        transforms = [_transform(stamp, "map", self._frame(car), *poses[car]) for car in present]
        return _make("tf2_msgs/TFMessage", transforms=transforms)

    def _bodies(self, moment: int, stamp: int) -> Any:
        trajectory = self._trajectory
        markers = []
        for car, side in enumerate(roles_of(self._scenario).sides):
            vehicle = self._scenario.vehicle(f"car_{car}")
            pose = trajectory.states[moment, car, [X, Y, YAW]]
            body = np.append(pose, [vehicle.length / 2, vehicle.width / 2])
            markers.append(_box(stamp, car, body, COLOURS[side], trajectory.present[moment, car]))
        for body in trajectory.boxes:
            markers.append(_box(stamp, len(markers), body, WALL, True))
        return _make("visualization_msgs/MarkerArray", markers=markers)

    def _odometry(self, moment: int, car: int, stamp: int) -> Any:
        state = self._trajectory.states[moment, car].tolist()
        twist = _make(
            "geometry_msgs/Twist", linear=_vector(state[SPEED]), angular=_vector(z=state[YAW_RATE])
        )
        pose = _pose(state[X], state[Y], state[YAW])
        return _make(
            "nav_msgs/Odometry",
            header=_header(stamp, "map"),
            child_frame_id=self._frame(car),
            pose=_make("geometry_msgs/PoseWithCovariance", pose=pose),
            twist=_make("geometry_msgs/TwistWithCovariance", twist=twist),
        )

    def _scan(self, moment: int, car: int, stamp: int) -> Any:
        assert self._trajectory.scans is not None
        lidar = self._trajectory.lidars[car]
        rate = self._scenario.agents[f"car_{car}"].action.rate(self._scenario.environment)
        return _make(
            "sensor_msgs/LaserScan",
            header=_header(stamp, self._frame(car, "laser")),
            angle_min=-lidar.fov / 2,
            angle_max=lidar.fov / 2,
            angle_increment=lidar.fov / (lidar.beams - 1),
            scan_time=1 / rate,
            range_max=lidar.range,
            ranges=np.ascontiguousarray(self._trajectory.scans[car][moment]),
        )

    def _drive(self, moment: int, car: int, stamp: int) -> Any:
        steer, speed = self._trajectory.requested[moment, car].astype(np.float32).tolist()
        return _make(
            "ackermann_msgs/AckermannDriveStamped",
            header=_header(stamp, self._frame(car)),
            drive=_make("ackermann_msgs/AckermannDrive", steering_angle=steer, speed=speed),
        )


def write_bag(path: Path, scenario: Scenario, trajectory: Trajectory) -> None:
    """One .mcap file, in which the defender is the ego car. The trajectory needs its scans."""
    store = _typestore()
    with atomic(path) as scratch, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        bag = Path(folder, "bag")
        # Version 8 is the newest that ROS 2 Humble reads.
        with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = {}
            for topic, stamp, message in _Episode(scenario, trajectory).messages():
                kind = message.__msgtype__
                if topic not in connections:
                    offered = [_LATCHED] if topic in _LATCHED_TOPICS else []
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=store, offered_qos_profiles=offered
                    )
                writer.write(connections[topic], stamp, store.serialize_cdr(message, kind))
        next(bag.glob("*.mcap")).replace(scratch)
