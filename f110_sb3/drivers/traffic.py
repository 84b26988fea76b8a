"""`traffic`: an opponent that races fairly.

It follows a lane beside the centerline, changes lane, defends, overtakes and brakes for bends, all
within what a real car's tyres and brakes can do. It never closes in on a car that is alongside.

Grades are comparable only while this driver behaves the same. After any change to its behaviour,
raise ``TRAFFIC_VERSION`` in ``grading/traffic.py``.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import Positive, Share
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.errors import UserError
from f110_sb3.sim.dynamics import SLIP, SPEED, YAW, YAW_RATE, X, Y, clip
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.maps.centerline import SPACING
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.pipeline import Stage, read_only
from f110_sb3.sim.streams import stream, uniform
from f110_sb3.task.state import State

_LEADING_SHARE = (0.55, 0.9)
_CHASING_SHARE = (1.05, 1.3)
"""Its speed as a share of `pace`, drawn for each leg. A car that starts behind chases until it
has passed."""
_CORNERING = 3.8
_MOST_CORNERING = 5.2
_BRAKING = 2.6
_PLANNED_BRAKING = 2.0
_THROTTLE = 4.0
"""m/s². `f110_real` corners at 6.1 and brakes at 3, so each of these leaves a reserve."""
_LEG = 4.0
"""m. In each leg of this length it chooses a speed and a lane, and may defend once."""
_LANE_SLOPE = 0.3
"""Metres sideways for each metre forwards, in a change of lane."""
_LANE_LIMITS = {"": (0.15, 0.8, 0.6), "easy_": (0.3, 1.4, 0.15)}
"""For all lanes and for the easy ones: the gap to a wall in metres, the least radius as a multiple
of the car's own, and the steepest slope at which the lanes narrow."""
_WIDEST_LANE = 0.9
_RACING_LANES = 0.5
"""m. It leaves this band around the centerline only to pass or to give room."""
_ELBOW_ROOM = 0.2
"""m. It draws level with a car only with this much between their sides."""
_WATCH = 2.5
"""m. It pulls out to pass from this far behind."""
_SHARES = stream("traffic shares")
_LANES = stream("traffic lanes")
_DEFENCES = stream("traffic defences")

_NODE = np.dtype(
    [(name, "f8") for name in ("x", "y", "dx", "dy", "curvature")]
    + [(name, "f8") for name in ("right", "left", "easy_right", "easy_left")]
)
"""A piece of centerline. A lane is an offset to its left. The lanes from ``right`` to ``left`` can
be driven, and the easy ones among them lead gently into the next bend."""
_LINE = np.dtype([("first", "i8"), ("count", "i8"), ("closed", "i8"), ("spacing", "f8")])
_MEMORY = np.dtype([(name, "f8") for name in ("lane", "goal", "leg", "defending", "chasing")])
"""``lane`` is the offset that it steers for now, and moves gradually towards ``goal``."""


class _Car(NamedTuple):
    state: NDArray
    s: NDArray
    lateral: NDArray
    progress: NDArray
    absent: NDArray
    length: float
    width: float


class _Race(NamedTuple):
    own: _Car
    other: _Car
    has_other: int
    seed: NDArray
    step: NDArray
    map: NDArray
    command: NDArray
    pace: NDArray
    defending: NDArray
    lines: NDArray
    nodes: NDArray
    wheelbase: float
    throttle_gain: float
    period: float
    delay: float
    """s, from a steering command to its effect."""


@kernel
def _node_at(race: _Race, line: Any, s: float) -> Any:
    index = math.floor(s / line.spacing)
    index = index % line.count if line.closed else min(max(index, 0), line.count - 1)
    return race.nodes[line.first + index]


@kernel
def _lead(i: int, race: _Race, line: Any) -> float:
    """How far the car is ahead of the other one. Infinite if there is none."""
    if not race.has_other or race.other.absent[i]:
        return math.inf
    lead = race.own.s[i] - race.other.s[i]
    if line.closed:
        lap = line.count * line.spacing
        lead -= lap * math.floor(lead / lap + 0.5)
    if abs(lead) > _WATCH:
        return lead
    # On the inside of a bend, the cars are nearer than their places on the centerline.
    own, other = race.own.state[i], race.other.state[i]
    return math.copysign(min(abs(lead), math.hypot(own[X] - other[X], own[Y] - other[Y])), lead)


@kernel
def _begin_leg(i: int, race: _Race, memory: Any) -> None:
    leg = math.floor(race.own.progress[i] / _LEG + uniform(race.seed[i], _LANES, 0))
    if leg > memory.leg:
        memory.leg = leg
        memory.goal = _RACING_LANES * (2 * uniform(race.seed[i], _LANES, leg + 1) - 1)
        memory.defending = uniform(race.seed[i], _DEFENCES, leg) < race.defending[i]


@kernel
def _choose_lane(i: int, race: _Race, memory: Any, node: Any, lead: float) -> float:
    """The lane to move towards now: the leg's own, or one that defends, passes or leaves room."""
    lateral = race.own.lateral[i]
    theirs = race.other.lateral[i]
    overlap = (race.own.length + race.other.length) / 2
    berth = (race.own.width + race.other.width) / 2 + _ELBOW_ROOM + 0.1
    closing = (race.other.state[i, SPEED] - race.own.state[i, SPEED]) * math.copysign(1.0, lead)
    close_quarters = overlap + 0.3 + 0.5 * max(closing, 0.0)
    side = math.copysign(1.0, lateral - theirs)

    if memory.defending and close_quarters < lead < close_quarters + 1.0:
        memory.goal = theirs  # One move, made in good time, is what race rules allow.
        memory.defending = False
    following = -_WATCH < lead < -overlap - 0.4
    if following and (closing > 0.0 or memory.chasing):
        if not node.right <= theirs + side * berth <= node.left:
            side = math.copysign(1.0, node.left + node.right - 2 * theirs)
        memory.goal = theirs + side * berth
    if not -overlap - 0.4 < lead < close_quarters:
        return clip(memory.goal, node.easy_right, node.easy_left)

    # At close quarters it holds its line, or moves away from the other car: to leave that car a
    # way through beside the wall, or to pass it. These offsets grow away from the other car.
    away = max(side * memory.lane, side * lateral)
    memory.lane = side * away
    if lead < overlap:
        away = max(away, side * (node.right if side > 0 else node.left) + berth - 0.1)
    if lead < 0.0:
        away = max(away, side * theirs + berth)
    return clip(side * away, node.right, node.left)


@kernel
def _bend_speed(i: int, race: _Race, line: Any, lane: float, speed: float) -> float:
    """The speed from which it can still slow down for every bend ahead, and for a dead end."""
    s = race.own.s[i]
    reaction = speed * (race.period + race.delay)
    square = math.inf
    for k in range(int((speed**2 / (2 * _PLANNED_BRAKING) + reaction) / line.spacing) + 3):
        node = _node_at(race, line, s + k * line.spacing)
        stretch = 1.0 - node.curvature * clip(lane, node.right, node.left)
        braking = 2 * _PLANNED_BRAKING * max(k * line.spacing - reaction - 0.5, 0.0)
        square = min(square, _CORNERING * max(stretch, 0.3) / abs(node.curvature) + braking)
    if not line.closed:
        left = line.count * line.spacing - s - reaction - 2 * race.own.length
        square = min(square, 2 * _PLANNED_BRAKING * max(left, 0.0))
    return math.sqrt(square)


@kernel
def _following_speed(i: int, race: _Race, lead: float) -> float:
    """The speed from which it can stay behind a car in its way, which may brake harder."""
    apart = abs(race.own.lateral[i] - race.other.lateral[i])
    if lead >= 0.0 or apart > (race.own.width + race.other.width) / 2 + _ELBOW_ROOM:
        return math.inf
    gap = -lead - (race.own.length + race.other.length) / 2 - 0.3
    theirs = 0.85 * max(race.other.state[i, SPEED], 0.0)
    return math.sqrt(max(theirs**2 + 2 * _PLANNED_BRAKING * gap, 0.0))


@kernel
def _steer(i: int, race: _Race, line: Any, lane: float) -> float:
    """Pure pursuit of the lane, from where the car will be once the command takes effect."""
    state = race.own.state[i]
    speed = state[SPEED]
    turned = state[YAW_RATE] * race.delay
    course = state[YAW] + state[SLIP]
    x = state[X] + speed * race.delay * math.cos(course + turned / 2)
    y = state[Y] + speed * race.delay * math.sin(course + turned / 2)

    s = race.own.s[i] + race.own.length + speed * (0.15 + 1.5 * race.delay)
    node = _node_at(race, line, s)
    along = s % line.spacing
    lane = clip(lane, node.right, node.left)
    dx = node.x + along * node.dx - lane * node.dy - x
    dy = node.y + along * node.dy + lane * node.dx - y
    left = math.cos(course + turned) * dy - math.sin(course + turned) * dx
    sharpest = _MOST_CORNERING / max(speed**2, 1e-6)
    return math.atan(race.wheelbase * clip(2 * left / (dx**2 + dy**2), -sharpest, sharpest))


@kernel
def _race(i: int, race: _Race, memories: NDArray, out: NDArray) -> None:
    memory = memories[i]
    line = race.lines[race.map[i]]
    speed = race.own.state[i, SPEED]
    node = _node_at(race, line, race.own.s[i] + 1.0)
    lead = _lead(i, race, line)
    if race.step[i] == 0:
        memory.lane = race.own.lateral[i]
        memory.leg = -1.0
        memory.chasing = lead < 0.0
    if lead > 2.5 * race.own.length:
        memory.chasing = False

    _begin_leg(i, race, memory)
    goal = _choose_lane(i, race, memory, node, lead)
    most = _LANE_SLOPE * min(speed, 3.0) * race.period
    memory.lane += clip(goal - memory.lane, -most, most)

    low, high = _CHASING_SHARE if memory.chasing else _LEADING_SHARE
    wanted = race.pace[i] * (low + (high - low) * uniform(race.seed[i], _SHARES, int(memory.leg)))
    wanted = min(wanted, _bend_speed(i, race, line, memory.lane, speed))
    wanted = min(wanted, _following_speed(i, race, lead))
    out[i, 0] = _steer(i, race, line, memory.lane)
    if wanted < speed:  # The car follows a falling command, so that sets how hard it brakes.
        out[i, 1] = max(wanted, min(race.command[i, 1], speed) - _BRAKING * race.period)
    else:
        out[i, 1] = speed + min(4.0 * (wanted - speed), _THROTTLE) / race.throttle_gain


def _smoothly_below(limits: NDArray, closed: bool, slope: float) -> NDArray:
    """The greatest offsets within ``limits`` that a car can follow without a sudden move."""
    reach = 12
    padded = np.pad(limits, reach, "wrap" if closed else "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)
    away = np.maximum(abs(np.arange(-reach, reach + 1)) * SPACING - 0.5, 0.0)
    return (windows + slope * away).min(axis=1)


def _lanes(track: Track, vehicle: Vehicle) -> NDArray:
    """A track's nodes, with the lanes that clear the walls and are no tighter than a car turns."""
    line = track.centerline
    assert line is not None
    nodes = np.zeros(len(line.tangents), _NODE)
    nodes["x"], nodes["y"] = line.points[:-1].T
    nodes["dx"], nodes["dy"] = line.tangents.T
    nodes["curvature"] = curvature = line.curvatures(1.0)
    tightest = (vehicle.lf + vehicle.lr) / math.tan(vehicle.s_max)
    for prefix, (gap, turn, slope) in _LANE_LIMITS.items():
        margin = vehicle.width / 2 + gap
        walls = {}
        bends = {}
        for side in (1, -1):
            normals = side * line.tangents[:, ::-1] * (-1, 1)
            room = track.free_distance(line.points[:-1], normals, _WIDEST_LANE + margin)
            walls[side] = _smoothly_below(room - margin, line.closed, slope)
            radius = 1 / np.maximum(side * curvature, 1e-6)
            bends[side] = _smoothly_below(radius - turn * tightest, line.closed, slope)
        middle = (walls[1] - walls[-1]) / 2
        rightmost = np.minimum(-walls[-1], middle)
        leftmost = np.maximum(walls[1], middle)
        nodes[prefix + "left"] = left = np.clip(bends[1], rightmost, leftmost)
        nodes[prefix + "right"] = np.clip(-bends[-1], rightmost, left)
    return nodes


def _car(state: State) -> _Car:
    views = (state.car_states[:, state.car], state.s, state.lateral, state.progress, state.absent)
    return _Car(*views, float(state.vehicle.length), float(state.vehicle.width))


@dataclass
class Traffic:
    """Races its target fairly, at a share of the target's `pace`. It defends its place in a
    share `defending` of the chances that it has."""

    pace: Annotated[Positive, Field(le=30)] = 2.8
    defending: Share = 0.5

    def setup(self, state: State) -> None:
        lines = [track.centerline for track in state.tracks if track.centerline is not None]
        if len(lines) < len(state.tracks):
            raise UserError(f"{state.name}'s driver `traffic` needs a map with a centerline")
        self._nodes = np.concatenate([_lanes(track, state.vehicle) for track in state.tracks])
        self._lines = np.zeros(len(lines), _LINE)
        self._lines["count"] = counts = np.array([len(line.points) - 1 for line in lines])
        self._lines["first"] = np.cumsum(counts) - counts
        self._lines["closed"] = [line.closed for line in lines]
        self._lines["spacing"] = [line.length for line in lines] / counts
        self._memories = np.zeros(state.n, _MEMORY)

    def state_arrays(self) -> dict[str, NDArray]:
        return {"memory": self._memories}

    def stage(self, state: State, out: NDArray) -> Stage:
        vehicle = state.vehicle
        race = _Race(
            own=_car(state),
            other=_car(state.target),
            has_other=int(state.target.car != state.car),
            seed=state.seed,
            step=state.step,
            map=state.map,
            command=state.command,
            pace=np.broadcast_to(np.asarray(self.pace, float), state.n),
            defending=np.broadcast_to(np.asarray(self.defending, float), state.n),
            lines=read_only(self._lines),
            nodes=read_only(self._nodes),
            wheelbase=float(vehicle.lf + vehicle.lr),
            throttle_gain=float(10 * vehicle.a_max / vehicle.v_max),
            period=float(state.decision_period),
            delay=float(state.environment.latency + vehicle.steering_delay + vehicle.steering_lag),
        )
        return Stage(_race, state.due, (race, self._memories, out))
