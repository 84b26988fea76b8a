"""Taking out of a recorded drive what is not the track: stray points, standing still, more laps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from f110_sb3.sim.maps.centerline import SPACING, Centerline, distances_along, step_lengths
from f110_sb3.sim.maps.track import Track

_JITTER = 0.15
"""m. A car that stands still seems to move by less than this."""
_SAME_LINE = 0.3
"""m between two passes that count as one line, whatever lies between them."""
_SAME_TRACK = 2.0
"""m between two passes along the same part of the track."""
_LEAD_IN = 30.0
"""m that a recording may take to join the lap."""
_REVERSAL = math.cos(math.radians(120))
_CORNER = math.cos(math.radians(30))


def _unit(vectors: NDArray) -> NDArray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def headings(points: NDArray) -> NDArray:
    """The direction at each of some evenly spaced points, over a metre so as to ignore noise."""
    index = np.arange(len(points))
    return _unit(points[np.minimum(index + 2, index[-1])] - points[np.maximum(index - 2, 0)])


def free_share(track: Track, start: NDArray, end: NDArray) -> float:
    return float(track.is_free(np.linspace(start, end, 200)).mean())


def without_jitter(points: NDArray) -> NDArray:
    """The same points, unless much of their length is the noise of a slow or standing car."""
    kept = [points[0].tolist()]
    for point in points.tolist():
        if math.dist(point, kept[-1]) >= _JITTER:
            kept.append(point)
    thinned = np.array(kept)
    length = step_lengths(thinned).sum()
    return thinned if step_lengths(points).sum() > 1.005 * length + 0.5 else points


def _is_stray_end(points: NDArray, track: Track) -> bool:
    """Whether the first point, which is far from the second, is off the way to it."""
    onward = points[min(4, len(points) - 1)] - points[1]
    turn = _unit(points[1] - points[0]) @ _unit(onward)
    free = free_share(track, points[0], points[1])
    return bool(turn < _REVERSAL or free < 0.5 or (free < 1 and turn < _CORNER))


def without_strays(points: NDArray, track: Track) -> NDArray:
    """Drop single points far from the rest, as localisation gives before it settles."""
    steps = step_lengths(points)
    if len(steps) < 20:
        return points
    usual = np.percentile(steps, 90)
    jumps = steps > max(8 * usual, 1.0)
    stray = np.zeros(len(points), bool)
    skipping = np.hypot(*(points[2:] - points[:-2]).T)
    stray[1:-1] = jumps[:-1] & jumps[1:] & (skipping <= 3 * usual)
    stray[0] = jumps[0] and _is_stray_end(points, track)
    stray[-1] = jumps[-1] and _is_stray_end(points[::-1], track)
    return points[~stray]


@dataclass(frozen=True)
class _Return:
    """The recording passes the same place twice, going the same way."""

    first: float
    second: float
    """m along the recording."""
    offset: NDArray
    """From the second pass to the first."""

    @property
    def apart(self) -> float:
        return float(np.hypot(*self.offset))


def _retraces(even: NDArray, heading: NDArray, start: int, end: int) -> bool:
    """Whether what follows ``end`` goes over the stretch from ``start`` again."""
    apart, nearest = KDTree(even[start : end + 1]).query(even[end:])
    same_way = (heading[end:] * heading[start + nearest]).sum(axis=1) > 0
    return bool(((apart <= _SAME_TRACK) & same_way).mean() >= 0.8)


def _returns(points: NDArray, track: Track) -> Iterator[_Return]:
    """The first return to each metre of the recording's beginning."""
    even = Centerline.through(points, closed=False).points
    spacing = step_lengths(points).sum() / (len(even) - 1)
    heading = headings(even)
    for start in range(0, min(round(_LEAD_IN / SPACING), len(even)), 4):
        ahead = (even - even[start]) @ heading[start]
        passes = (ahead[:-1] < 0) & (ahead[1:] >= 0) & (heading[1:] @ heading[start] > 0.5)
        passes[: start + 8] = False
        for before in np.flatnonzero(passes).tolist():
            share = ahead[before] / (ahead[before] - ahead[before + 1])
            place = even[before] + share * (even[before + 1] - even[before])
            found = _Return(start * spacing, (before + share) * spacing, even[start] - place)
            in_sight = found.apart <= _SAME_TRACK and free_share(track, place, even[start]) == 1
            is_near = in_sight or found.apart < _SAME_LINE
            if is_near and _retraces(even, heading, start, before + 1):
                yield found
                break


def one_lap(points: NDArray, track: Track) -> NDArray | None:
    """One lap of a recording that goes on past its start. None if it does not."""
    found = min(_returns(points, track), key=lambda r: max(r.apart, _SAME_LINE), default=None)
    along = distances_along(points)
    if found is None or along[-1] - (found.second - found.first) < 0.05:
        return None
    first = [np.interp(found.first, along, axis) for axis in points.T]
    inside = (along > found.first) & (along < found.second - 0.01)
    # The end of the lap slides over to meet its start.
    blend = np.interp(along[inside], [found.second - 4 * found.apart - 1e-6, found.second], [0, 1])
    lap = np.vstack([first, points[inside] + blend[:, None] * found.offset])
    return np.roll(lap, -np.hypot(*(lap - points[0]).T).argmin(), axis=0)
