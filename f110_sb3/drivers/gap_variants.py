"""The common variations on following the gap. Most differ only in their defaults."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Positive, Share
from f110_sb3.drivers.reactive import (
    FollowTheGap,
    Reactive,
    View,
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
Preference = Annotated[float, Field(ge=-100, le=100, allow_inf_nan=False)]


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
def _best_gap(ranges: NDArray, spacing: float, short: float, p: np.record) -> tuple[int, int]:
    """The range of beams of the gap that scores best: its width, plus the preferences in ``p``."""
    nearest = np.argmin(ranges)
    bubble = int((math.atan2(p.safety_radius, ranges[nearest]) + p.safety_angle) / spacing)
    best = -math.inf
    right = left = opened = 0
    total = 0.0
    for k in range(len(ranges) + 1):
        if k < len(ranges) and ranges[k] >= short and abs(k - nearest) > bubble:
            total += ranges[k]
            continue
        beams = k - opened
        if beams > 0:
            bearing = (opened + k - len(ranges)) / 2 * spacing
            score = beams * spacing + p.prefer_deep * total / beams / p.horizon
            score += p.prefer_left * bearing - p.prefer_ahead * abs(bearing)
            if score > best:
                best = score
                right = opened
                left = k
        opened = k + 1
        total = 0.0
    return right, left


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
    if p.prefer_deep or p.prefer_ahead or p.prefer_left:
        right, left = _best_gap(ranges, spacing, short, p)
    else:  # the same choice, several times faster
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
    prefer_deep: Preference = 0.0
    prefer_ahead: Preference = 0.0
    prefer_left: Preference = 0.0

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


@kernel
def _steer_to_mean(i: int, scans: NDArray, angles: NDArray, table: NDArray, out: NDArray) -> None:
    p = table[i]
    first, end = in_view(angles, p.fov)
    moment = total = 0.0
    for k in range(first, end):
        weight = min(scans[i, k], p.horizon)
        moment += weight * weight * angles[k]
        total += weight * weight
    steer_with(i, p.steering_gain * moment / total if total else 0.0, table, out)


@dataclass
class WeightedGap(Reactive):
    """Chooses no gap. It aims at the mean direction of its beams, weighted by squared range."""

    steering_gain: Positive = 1.0
    fov: View = 2.8
    horizon: Positive = 4.0

    def stage(self, state: State, out: NDArray) -> Stage:
        return Stage(_steer_to_mean, state.due, (state.scan, state.angles, self.table, out))
