"""Drivers that steer by the lidar alone. Parameters are in metres and radians, never beams.

Each rule is a kernel of one world ``i``, which reads its parameters from that row of a table.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Positive, Share
from f110_sb3.errors import UserError
from f110_sb3.sim.dynamics import clip
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import LANES, below, equal, lowest_bit, smallest
from f110_sb3.sim.pipeline import PerThread, Stage
from f110_sb3.task.state import State

View = Annotated[Positive, Field(le=6.2832)]


@kernel
def beam_spacing(angles: NDArray) -> float:
    return (angles[-1] - angles[0]) / (len(angles) - 1)


@kernel
def in_view(angles: NDArray, fov: float) -> tuple[int, int]:
    """The range of beams that a field of view takes in."""
    hidden = math.ceil((-fov / 2 - angles[0]) / beam_spacing(angles) - 1e-9)
    first = min(max(hidden, 0), (len(angles) - 1) // 2)
    return first, len(angles) - first


@kernel
def _widest_run(scan: NDArray, short: float) -> tuple[int, int]:
    """The length and the end of the first longest run of ranges that are not below ``short``."""
    widest = widest_end = opened = 0
    carry = 1
    for start in range(0, len(scan) + 1, LANES):
        blocked = below(scan, start, short) | -(1 << min(len(scan) - start, LANES))
        edges = (blocked ^ (blocked << 1 | carry)) & ((1 << LANES) - 1)
        carry = blocked >> (LANES - 1) & 1
        while edges:
            lane = lowest_bit(edges)
            edges &= edges - 1
            if not blocked >> lane & 1:
                opened = start + lane
            elif start + lane - opened > widest:
                widest_end = start + lane
                widest = widest_end - opened
    return widest, widest_end


@kernel
def widest_gap(
    scan: NDArray, spacing: float, radius: float, margin: float, short: float
) -> tuple[int, int]:
    """The widest range of beams that are not below ``short``, and are outside the bubble.

    The bubble has a ``radius`` in metres around the nearest return, and a ``margin`` in radians.
    """
    least = smallest(scan)
    nearest = 0
    while nearest < len(scan) and not equal(scan, nearest, least):
        nearest += LANES
    nearest += lowest_bit(equal(scan, nearest, least))
    bubble = int((math.atan2(radius, least) + margin) / spacing)
    right_width, right_end = _widest_run(scan[: max(nearest - bubble, 0)], short)
    past = nearest + bubble + 1
    left_width, left_end = _widest_run(scan[past:], short)
    if left_width > right_width:
        return past + left_end - left_width, past + left_end
    return right_end - right_width, right_end


@kernel
def steer_with(i: int, steer: float, table: NDArray, out: NDArray) -> None:
    """Command a steering angle, and the speed that goes with it."""
    p = table[i]
    out[i, 0] = steer
    out[i, 1] = p.speed * (p.corner_factor if abs(steer) >= p.corner_steer else 1.0)


@kernel
def _follow_gap(
    i: int, scans: NDArray, angles: NDArray, table: NDArray, gaps: NDArray, out: NDArray
) -> None:
    p = table[i]
    first, end = in_view(angles, p.fov)
    scan = scans[i, first:end]
    right, left = widest_gap(scan, beam_spacing(angles), p.safety_radius, 0.0, p.min_range)
    gaps[i, 0] = gaps[i, 1] = 0.0
    if left > right:
        gaps[i, 0] = angles[first + right]
        gaps[i, 1] = angles[first + left - 1]
    steer_with(i, p.steering_gain * (gaps[i, 0] + gaps[i, 1]) / 2, table, out)


@kernel
def _follow_gap_and_brake(
    i: int,
    scans: NDArray,
    angles: NDArray,
    table: NDArray,
    gaps: NDArray,
    cos: NDArray,
    sin: NDArray,
    bumper: float,
    out: NDArray,
) -> None:
    _follow_gap(i, scans, angles, table, gaps, out)
    p = table[i]
    free = math.inf
    for k in range(len(angles)):
        if cos[k] > 0.0 and abs(scans[i, k] * sin[k]) <= p.lane_width / 2:
            free = min(free, scans[i, k] * cos[k] - bumper)
    out[i, 1] = min(out[i, 1], math.sqrt(2 * p.deceleration * max(free - p.margin, 0.0)))


@kernel
def deepest_run(ranges: NDArray, first: int, end: int) -> tuple[int, int]:
    """The first and the last beam of the first run of deepest ranges."""
    deepest = -1.0
    low = high = first
    for k in range(first, end):
        if ranges[k] > deepest:
            deepest = ranges[k]
            low = high = k
        elif ranges[k] == deepest and high == k - 1:
            high = k
    return low, high


@kernel
def _extend_disparities(
    i: int, scans: NDArray, angles: NDArray, table: NDArray, safe: NDArray, out: NDArray
) -> None:
    p = table[i]
    scan = scans[i]
    first, end = in_view(angles, p.fov)
    for k in range(len(scan)):
        safe[k] = min(scan[k], p.horizon)
    for k in range(max(first - 1, 0), min(end, len(scan) - 1)):
        if abs(scan[k + 1] - scan[k]) > p.disparity:
            near = min(scan[k], scan[k + 1])
            count = math.ceil(math.atan2(p.safety_radius, near) / beam_spacing(angles))
            start = k + 1 if scan[k] == near else k + 1 - count
            for j in range(max(start, 0), min(start + count, len(scan))):
                safe[j] = min(safe[j], near)
    low, high = deepest_run(safe, first, end)
    steer_with(i, p.steering_gain * (angles[low] + angles[high]) / 2, table, out)


@dataclass
class Reactive:
    speed: NonNegative = 3.0
    corner_factor: Share = 0.6
    corner_steer: NonNegative = 0.17

    def setup(self, state: State) -> None:
        """Give each world its own parameters. Every number becomes a column of one table."""
        values = dataclasses.asdict(self)
        names = [name for name, value in values.items() if not isinstance(value, str)]
        self.table = np.zeros(state.n, [(name, "f8") for name in names])
        for name in names:
            self.table[name] = values[name]
            setattr(self, name, self.table[name])


@dataclass
class _Aiming(Reactive):
    steering_gain: Positive = 0.5
    safety_radius: NonNegative = 0.4
    fov: View = math.pi


@dataclass
class FollowTheGap(_Aiming):
    """Blanks a bubble around the nearest return and all short beams, and aims at the middle of
    the widest gap left."""

    min_range: NonNegative = 1.5

    def setup(self, state: State) -> None:
        super().setup(state)
        self.gap = np.zeros((state.n, 2))
        """The angles of the chosen gap's right and left edges."""

    def state_arrays(self) -> dict[str, NDArray]:
        return {"gap": self.gap}

    def stage(self, state: State, out: NDArray) -> Stage:
        return Stage(_follow_gap, state.due, (state.scan, state.angles, self.table, self.gap, out))


@dataclass
class BrakingFollowTheGap(FollowTheGap):
    """`ftg`, never faster than lets it stop `margin` short of what is in the lane ahead."""

    deceleration: Positive = 4.0
    margin: NonNegative = 0.35
    lane_width: NonNegative = 0.5

    def stage(self, state: State, out: NDArray) -> Stage:
        bumper = float(state.vehicle.length / 2 - state.lidar.offset)
        lane = (np.cos(state.angles), np.sin(state.angles), bumper)
        arguments = (state.scan, state.angles, self.table, self.gap, *lane, out)
        return Stage(_follow_gap_and_brake, state.due, arguments)


@dataclass
class DisparityExtender(_Aiming):
    """Widens each obstacle's edge by `safety_radius`, and aims at the deepest range left."""

    disparity: Positive = 0.3
    horizon: Positive = 4.0

    def stage(self, state: State, out: NDArray) -> Stage:
        safe = PerThread(lambda: np.empty(len(state.angles)))
        arguments = (state.scan, state.angles, self.table, safe, out)
        return Stage(_extend_disparities, state.due, arguments)


_ERROR, _INTEGRAL, _STARTED = range(3)
_MOST_INTEGRAL = 1.0
"""m s. The integral is held within this, so that one long bend does not wind it up."""


@kernel
def _return_at(scan: NDArray, angles: NDArray, angle: float, side: float) -> tuple[float, float]:
    """Where the beam nearest to ``angle`` on one side ends: ahead, and out to that side."""
    beam = round((side * angle - angles[0]) / beam_spacing(angles))
    beam = min(max(beam, 0), len(angles) - 1)
    return scan[beam] * math.cos(angles[beam]), side * scan[beam] * math.sin(angles[beam])


@kernel
def _follow_wall(
    i: int,
    scans: NDArray,
    angles: NDArray,
    table: NDArray,
    side: float,
    period: float,
    memory: NDArray,
    out: NDArray,
) -> None:
    p = table[i]
    abeam_x, abeam_y = _return_at(scans[i], angles, math.pi / 2, side)
    ahead_x, ahead_y = _return_at(scans[i], angles, math.pi / 2 - p.spread, side)
    opening = math.atan2(ahead_y - abeam_y, ahead_x - abeam_x)
    distance = abeam_y * math.cos(opening) + (p.lookahead - abeam_x) * math.sin(opening)
    error = distance - p.distance

    change = (error - memory[i, _ERROR]) / period * memory[i, _STARTED]
    integral = clip(memory[i, _INTEGRAL] + error * period, -_MOST_INTEGRAL, _MOST_INTEGRAL)
    memory[i, _ERROR] = error
    memory[i, _INTEGRAL] = integral
    memory[i, _STARTED] = 1.0
    steer_with(i, side * (p.kp * error + p.ki * integral + p.kd * change), table, out)


@dataclass
class WallFollower(Reactive):
    """Steers by PID so that it will be `distance` from the wall on one `side`, `lookahead` on."""

    speed: NonNegative = 2.0
    side: Literal["left", "right"] = "left"
    distance: Positive = 0.8
    lookahead: NonNegative = 1.0
    spread: Annotated[Positive, Field(ge=0.1, le=1.5)] = 0.8
    kp: NonNegative = 0.7
    ki: NonNegative = 0.02
    kd: NonNegative = 0.02

    def setup(self, state: State) -> None:
        if state.lidar.fov < math.pi - 0.01:
            raise UserError(
                f"{state.name}'s wall_follower looks straight sideways, and its lidar's field of "
                f"view is {state.lidar.fov:g} rad. Raise that to at least 3.14."
            )
        super().setup(state)
        self.memory = np.zeros((state.n, 3))

    def reset(self, ids: NDArray) -> None:
        self.memory[ids] = 0.0

    def state_arrays(self) -> dict[str, NDArray]:
        return {"memory": self.memory}

    def stage(self, state: State, out: NDArray) -> Stage:
        side = 1.0 if self.side == "left" else -1.0
        loop = (side, state.decision_period, self.memory)
        return Stage(_follow_wall, state.due, (state.scan, state.angles, self.table, *loop, out))
