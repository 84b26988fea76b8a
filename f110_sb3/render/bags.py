"""An episode as a ROS 2 bag, with the topics and frames of f1tenth_gym_ros."""

import array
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
from f110_sb3.controllers.ros import sensors
from f110_sb3.controllers.ros.messages import definitions, make, with_shapes
from f110_sb3.controllers.ros.report import Publication, plain_fields
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.spec import Car
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.render.painter import COLOURS, WALL
from f110_sb3.render.scene import focus_of
from f110_sb3.sim.dynamics import YAW, X, Y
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
_HEIGHT = 0.15
"""m. Of the boxes that stand for cars and obstacles."""
_CUBE = 1
_DELETE = 2


class _Names(NamedTuple):
    namespace: str
    scan: str
    drive: str


def _transform(stamp: int, parent: str, child: str, x: float, y: float, yaw: float) -> Any:
    turn = sensors.pose(x, y, yaw).orientation
    return make(
        "geometry_msgs/msg/TransformStamped",
        header=sensors.header(stamp, parent),
        child_frame_id=child,
        transform=make(
            "geometry_msgs/msg/Transform", translation=sensors.vector(x, y, 0.0), rotation=turn
        ),
    )


def _box(stamp: int, number: int, body: NDArray, colour: tuple[int, ...], shown: bool) -> Any:
    x, y, yaw, half_length, half_width = body.tolist()
    red, green, blue = (part / 255 for part in colour)
    return make(
        "visualization_msgs/msg/Marker",
        header=sensors.header(stamp, "map"),
        id=number,
        type=_CUBE,
        action=0 if shown else _DELETE,
        pose=sensors.pose(x, y, yaw),
        scale=sensors.vector(2 * half_length, 2 * half_width, _HEIGHT),
        color=make("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=1.0),
    )


class _Messages:
    """Turns a trajectory into messages."""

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

    def publications(self) -> list[Publication]:
        """The simulator's messages and those of the ego car's nodes, in order of time."""
        found = [
            Publication(topic, stamp, topic in _LATCHED_TOPICS, one.TYPE, plain_fields(one), {})
            for topic, stamp, one in self._messages()
        ]
        taken = {publication.topic for publication in found} - {"/tf"}
        ego = f"car_{focus_of(self._scenario)}"
        end = START + round(self._trajectory.time[-1] * SECOND)
        for call in self._trajectory.notes:
            if call.car == ego and START + round(call.time * SECOND) <= end:
                found += [
                    publication for publication in call.note if publication.topic not in taken
                ]
        return sorted(found, key=lambda publication: publication.stamp)

    def _messages(self) -> Iterator[tuple[str, int, Any]]:
        """Each topic, time and message. A car's own come whenever it decides."""
        trajectory = self._trajectory
        track = trajectory.track
        grid = sensors.Grid(track.resolution, track.origin, track.shape, track.bits)
        yield "/map", START, sensors.occupancy_grid(grid, START)
        yield "/tf_static", START, self._lidar_mounts()
        for moment, time in enumerate(trajectory.time.tolist()):
            stamp = START + round(time * SECOND)
            yield "/tf", stamp, self._transforms(moment, stamp)
            yield "/bodies", stamp, self._bodies(moment, stamp)
            for car, names in self._names.items():
                has_decided = trajectory.decided[moment, car]
                if has_decided or trajectory.failed_call == (moment, car):
                    state = Car(*trajectory.states[moment, car].tolist())
                    odometry = sensors.odometry(state, stamp, names.namespace)
                    yield f"/{names.namespace}/odom", stamp, odometry
                    yield names.scan, stamp, self._scan(moment, car, stamp)
                if has_decided:
                    yield names.drive, stamp, self._drive(moment, car, stamp)

    def _frame(self, car: int, part: str = "base_link") -> str:
        return f"{self._names[car].namespace}/{part}"

    def _lidar_mounts(self) -> Any:
        lidars = self._trajectory.lidars
        mounts = [
            _transform(START, self._frame(car), self._frame(car, "laser"), lidars[car].offset, 0, 0)
            for car in self._names
        ]
        return make("tf2_msgs/msg/TFMessage", transforms=mounts)

    def _transforms(self, moment: int, stamp: int) -> Any:
        poses = self._trajectory.states[moment][:, [X, Y, YAW]].tolist()
        present = [car for car in self._names if self._trajectory.present[moment, car]]
        transforms = [_transform(stamp, "map", self._frame(car), *poses[car]) for car in present]
        return make("tf2_msgs/msg/TFMessage", transforms=transforms)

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
        return make("visualization_msgs/msg/MarkerArray", markers=markers)

    def _scan(self, moment: int, car: int, stamp: int) -> Any:
        assert self._trajectory.scans is not None
        agent = self._scenario.agents[f"car_{car}"]
        return sensors.laser_scan(
            self._trajectory.scans[car][moment],
            self._trajectory.lidars[car],
            1 / agent.action.rate(self._scenario.environment),
            agent.controller.lidar_layout,
            stamp,
            self._names[car].namespace,
        )

    def _drive(self, moment: int, car: int, stamp: int) -> Any:
        steer, speed = self._trajectory.requested[moment, car].astype(np.float32).tolist()
        return make(
            "ackermann_msgs/msg/AckermannDriveStamped",
            header=sensors.header(stamp, self._frame(car)),
            drive=make("ackermann_msgs/msg/AckermannDrive", steering_angle=steer, speed=speed),
        )


def _typestore(publications: list[Publication]) -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    known = dict(definitions())
    for publication in publications:
        known |= publication.definitions
    missing = known.keys() - store.types.keys()
    store.register({name: with_shapes(known[name], interfaces.Nodetype) for name in missing})
    return store


def _stored(store: Typestore, kind: str, fields: dict[str, Any]) -> Any:
    """A message in the classes of ``rosbags``. Fields that are not given are zero or empty."""
    values = {
        name: _field(store, shape, detail, fields.get(name))
        for name, (shape, detail) in store.fielddefs[kind][1]
    }
    return store.types[kind](**values)


def _field(store: Typestore, shape: interfaces.Nodetype, detail: Any, value: Any) -> Any:
    """Values are converted, since the stand-in lets a node put an int in a float field."""
    if shape is interfaces.Nodetype.NAME:
        return _stored(store, detail, value or {})
    if shape is interfaces.Nodetype.BASE:
        if detail[0] == "string":
            return str(value or "")
        number = value[0] if isinstance(value, bytes) else value or 0
        return float(number) if detail[0].startswith("float") else int(number)
    (inner, element), length = detail
    blanks = [None] * length if shape is interfaces.Nodetype.ARRAY else []
    items = blanks if value is None else value
    if inner is interfaces.Nodetype.NAME or element[0] == "string":
        return [_field(store, inner, element, item) for item in items]
    if not isinstance(items, array.array | np.ndarray):
        items = [_field(store, inner, element, item) for item in items]
    return np.array(items).astype("uint8" if element[0] in ("byte", "char") else element[0])


def write_bag(path: Path, scenario: Scenario, trajectory: Trajectory) -> None:
    """One .mcap file, in which the defender is the ego car. The trajectory needs its scans."""
    publications = _Messages(scenario, trajectory).publications()
    store = _typestore(publications)
    with atomic(path) as scratch, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        bag = Path(folder, "bag")
        # Version 8 is the newest that ROS 2 Humble reads.
        with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = {}
            for topic, stamp, is_latched, kind, fields, _ in publications:
                if (topic, kind) not in connections:
                    offered = [_LATCHED] if is_latched else []
                    connections[topic, kind] = writer.add_connection(
                        topic, kind, typestore=store, offered_qos_profiles=offered
                    )
                data = store.serialize_cdr(_stored(store, kind, fields), kind)
                writer.write(connections[topic, kind], stamp, data)
        next(bag.glob("*.mcap")).replace(scratch)
