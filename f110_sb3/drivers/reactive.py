"""Drivers that steer by the lidar alone. Parameters are in metres and radians, never beams."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Positive, Share
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import LANES, below, equal, lowest_bit, prefetch, smallest
from f110_sb3.task.state import State

View = Annotated[Positive, Field(le=6.2832)]


@kernel
def _in_view(angles: NDArray, fov: float) -> tuple[int, int, float]:
    """The beams within ``fov`` of straight ahead, as a range, and the angle between beams."""
    spacing = (angles[-1] - angles[0]) / (len(angles) - 1)
    first = min(max(math.ceil((-fov / 2 - angles[0]) / spacing - 1e-9), 0), (len(angles) - 1) // 2)
    return first, len(angles) - first, spacing


@kernel
def _widest_gap(scan: NDArray, short: float) -> tuple[int, int]:
    """The length and the end of the first longest run of ranges that are not below ``short``."""
    widest, widest_end, opened, carry = 0, 0, 0, 1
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
                widest, widest_end = start + lane - opened, start + lane
    return widest, widest_end


@kernel
def _follow_gap(
    scans: NDArray, car: int, angles: NDArray, p: NDArray, out: NDArray, gaps: NDArray
) -> None:
    for i in range(len(out)):
        first, end, spacing = _in_view(angles, p[i].fov)
        scan = scans[i, car, first:end]
        prefetch(scans[min(i + 1, len(out) - 1), car, first:end])
        least, nearest = smallest(scan), 0
        while nearest < len(scan) and not equal(scan, nearest, least):
            nearest += LANES
        nearest += lowest_bit(equal(scan, nearest, least))
        bubble = int(math.atan2(p[i].safety_radius, least) / spacing)
        short = p[i].min_range
        widest, last = _widest_gap(scan[: max(nearest - bubble, 0)], short)
        width, end = _widest_gap(scan[nearest + bubble + 1 :], short)
        if width > widest:
            widest, last = width, nearest + bubble + 1 + end
        last += first - 1
        gaps[i, 0] = angles[last - widest + 1] if widest else 0.0
        gaps[i, 1] = angles[last] if widest else 0.0
        out[i, 0] = p[i].steering_gain * (gaps[i, 0] + gaps[i, 1]) / 2
        out[i, 1] = p[i].speed * (
            p[i].corner_factor if abs(out[i, 0]) >= p[i].corner_steer else 1.0
        )


@kernel
def _brake(
    scans: NDArray, car: int, cos: NDArray, sin: NDArray, bumper: float, p: NDArray, out: NDArray
) -> None:
    for i in range(len(out)):
        scan, free = scans[i, car], math.inf
        for k in range(len(scan)):
            if cos[k] > 0.0 and abs(scan[k] * sin[k]) <= p[i].lane_width / 2:
                free = min(free, scan[k] * cos[k] - bumper)
        out[i, 1] = min(out[i, 1], math.sqrt(2 * p[i].deceleration * max(free - p[i].margin, 0.0)))


@kernel
def _extend(
    scans: NDArray, car: int, angles: NDArray, p: NDArray, safe: NDArray, out: NDArray
) -> None:
    for i in range(len(out)):
        first, end, spacing = _in_view(angles, p[i].fov)
        scan = scans[i, car]
        for k in range(len(scan)):
            safe[k] = min(scan[k], p[i].horizon)
        for k in range(max(first - 1, 0), min(end, len(scan) - 1)):
            if abs(scan[k + 1] - scan[k]) > p[i].disparity:
                near = min(scan[k], scan[k + 1])
                count = math.ceil(math.atan2(p[i].safety_radius, near) / spacing)
                low, high = (k + 1, k + 1 + count) if scan[k] == near else (k + 1 - count, k + 1)
                for j in range(max(low, 0), min(high, len(scan))):
                    safe[j] = min(safe[j], near)
        deepest, low, high = -1.0, first, first
        for k in range(first, end):  # the middle of the first run of deepest beams
            if safe[k] > deepest:
                deepest, low, high = safe[k], k, k
            elif safe[k] == deepest and high == k - 1:
                high = k
        out[i, 0] = p[i].steering_gain * (angles[low] + angles[high]) / 2
        out[i, 1] = p[i].speed * (
            p[i].corner_factor if abs(out[i, 0]) >= p[i].corner_steer else 1.0
        )


@dataclass
class _Reactive:
    speed: NonNegative = 3.0
    corner_factor: Share = 0.6
    corner_steer: NonNegative = 0.17
    steering_gain: Positive = 0.5
    safety_radius: NonNegative = 0.4
    fov: View = math.pi

    def setup(self, state: State) -> None:
        """Give each world its own parameters. Every field becomes a column of one table."""
        names = [field.name for field in dataclasses.fields(self)]
        self.table: Any = np.zeros(state.n, [(name, "f8") for name in names])
        for name in names:
            self.table[name] = getattr(self, name)
            setattr(self, name, self.table[name])


@dataclass
class FollowTheGap(_Reactive):
    """Blanks a bubble around the nearest return and all short beams, and aims at the middle of
    the widest gap left."""

    min_range: NonNegative = 1.5

    def setup(self, state: State) -> None:
        super().setup(state)
        self.gap = np.zeros((state.n, 2))
        """The angles of the chosen gap's right and left edges."""

    def act(self, state: State) -> NDArray:
        out = np.empty((state.n, 2))
        _follow_gap(state.scans, state.car, state.angles, self.table, out, self.gap)
        return out


@dataclass
class BrakingFollowTheGap(FollowTheGap):
    """`ftg`, never faster than lets it stop `margin` short of what is in the lane ahead."""

    deceleration: Positive = 4.0
    margin: NonNegative = 0.35
    lane_width: NonNegative = 0.5

    def setup(self, state: State) -> None:
        super().setup(state)
        self.cos, self.sin = np.cos(state.angles), np.sin(state.angles)
        self.bumper = state.vehicle.length / 2 - state.environment.lidar_offset

    def act(self, state: State) -> NDArray:
        out = super().act(state)
        _brake(state.scans, state.car, self.cos, self.sin, self.bumper, self.table, out)
        return out


@dataclass
class DisparityExtender(_Reactive):
    """Widens each obstacle's edge by `safety_radius`, and aims at the deepest range left."""

    disparity: Positive = 0.3
    horizon: Positive = 4.0

    def setup(self, state: State) -> None:
        super().setup(state)
        self.safe = np.empty(len(state.angles))

    def act(self, state: State) -> NDArray:
        out = np.empty((state.n, 2))
        _extend(state.scans, state.car, state.angles, self.table, self.safe, out)
        return out
