"""The common variations on following the gap. They share one rule and differ in their defaults."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Positive, Share
from f110_sb3.drivers.reactive import (
    FollowTheGap,
    beam_spacing,
    deepest_run,
    in_view,
    steer_with,
    widest_gap,
)
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import PerThread, Stage
from f110_sb3.task.state import State

Arc = Annotated[NonNegative, Field(le=3.1416)]


@kernel
def _accumulate(ranges: NDArray, horizon: float, sums: NDArray) -> None:
    """``sums[k]`` becomes the total of the first ``k`` ranges, each cut off at the horizon.

    Totals of float32 values are exact in float64, so windows of equal ranges tie exactly.
    """
    total = sums[0] = 0.0
    cap = np.float32(horizon)
    for k in range(len(ranges)):
        total += np.float64(min(ranges[k], cap))
        sums[k + 1] = total


@kernel
def _smooth(scan: NDArray, horizon: float, half: int, sums: NDArray, out: NDArray) -> None:
    """The mean range over ``half`` beams to each side."""
    _accumulate(scan, horizon, sums)
    for k in range(len(scan)):
        low = max(k - half, 0)
        high = min(k + half + 1, len(scan))
        out[k] = (sums[high] - sums[low]) / (high - low)


@kernel
def _farthest(gap: NDArray, horizon: float, half: int, sums: NDArray) -> tuple[int, int]:
    """The run of a gap's beams with most depth over ``half`` beams to each side. It spoils ``gap``.

    Beams outside the gap count as no depth, which keeps the choice away from its edges.
    """
    _accumulate(gap, horizon, sums)
    for k in range(len(gap)):
        gap[k] = sums[min(k + half + 1, len(gap))] - sums[max(k - half, 0)]
    return deepest_run(gap, 0, len(gap))


@kernel
def _seek_gap(
    i: int,
    scans: NDArray,
    angles: NDArray,
    table: NDArray,
    gaps: NDArray,
    smoothed: NDArray,
    sums: NDArray,
    out: NDArray,
) -> None:
    p = table[i]
    first, end = in_view(angles, p.fov)
    spacing = beam_spacing(angles)
    ranges = smoothed[: end - first]
    _smooth(scans[i, first:end], p.horizon, round(p.smoothing / 2 / spacing), sums, ranges)
    short = min(p.min_range, p.horizon)
    right, left = widest_gap(ranges, spacing, p.safety_radius, p.safety_angle, short)
    gaps[i, 0] = gaps[i, 1] = 0.0
    if left > right:
        gaps[i, 0] = angles[first + right]
        gaps[i, 1] = angles[first + left - 1]
    aim = (gaps[i, 0] + gaps[i, 1]) / 2
    if left > right and p.depth_weight > 0.0:
        half = round(p.aim_window / 2 / spacing)
        low, high = _farthest(ranges[right:left], p.horizon, half, sums)
        place = low + p.tie_break * (high - low)
        aim += p.depth_weight * (gaps[i, 0] + place * spacing - aim)
    steer_with(i, p.steering_gain * aim, table, out)
    if p.headway > 0.0:
        ahead = (scans[i, (len(angles) - 1) // 2] + scans[i, len(angles) // 2]) / 2
        out[i, 1] = min(out[i, 1], max(ahead / p.headway, p.min_speed))


@dataclass
class _GapVariant(FollowTheGap):
    horizon: Positive = 4.0
    smoothing: Arc = 0.0
    safety_angle: Arc = 0.0
    depth_weight: Share = 0.0
    aim_window: Arc = 0.5
    tie_break: Share = 0.5
    headway: NonNegative = 0.0
    min_speed: NonNegative = 1.0

    def stage(self, state: State, out: NDArray) -> Stage:
        beams = len(state.angles)
        smoothed = PerThread(lambda: np.empty(beams, np.float32))
        sums = PerThread(lambda: np.empty(beams + 1))
        arguments = (state.scan, state.angles, self.table, self.gap, smoothed, sums, out)
        return Stage(_seek_gap, state.due, arguments)


@dataclass
class FarthestPoint(_GapVariant):
    """`ftg` that aims at the deepest `aim_window` of its gap, and not at the middle."""

    min_range: NonNegative = 1.0
    depth_weight: Share = 1.0


@dataclass
class SmoothedGap(_GapVariant):
    """`ftg` on ranges that are cut off at `horizon` and averaged over `smoothing` radians."""

    smoothing: Arc = 0.15


@dataclass
class RangedGap(_GapVariant):
    """`ftg` that slows down so as to stay `headway` seconds from what is straight ahead."""

    speed: NonNegative = 5.0
    corner_factor: Share = 1.0
    headway: NonNegative = 1.0
