"""Turning the points of a user's file into a centerline that fits the map.

The file may be a recorded drive, so stray points, standing still and further laps are taken out
first. The free space then decides whether the rest is a loop. ``fit`` is the whole procedure.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from f110_sb3 import limits
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.centerline import SPACING, Centerline, distances_along, step_lengths
from f110_sb3.sim.maps.derive import CLEARANCE, ClearanceGrid, Links, cheapest, smoothed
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


_OBSTACLE = 3.0
"""m. An obstacle is no longer than this, and the way round it strays no farther."""
_SHORT_GAP = 3.0
"""m. A gap up to this long is closed with a straight line."""
_LEAST_FREE = 0.75
_LEAST_OFF_WALLS = 0.98


@dataclass(frozen=True)
class _Blockage:
    """A stretch of a line that is not in free space."""

    nodes: NDArray
    is_obstacle: bool
    """Whether there is a short way round it. Otherwise it is a wall."""


def fit(points: NDArray, track: Track, path: Path) -> tuple[Centerline, list[str]]:
    """The centerline that ``points`` stand for, and what was done to them."""
    misfit = UserError(
        f"{path}: the centerline does not lie in the map's free space. Check its columns and "
        "units and the map's origin, or set environment.map_options.centerline=derive."
    )
    notes: list[str] = []
    points = _cleaned(points, track, notes)
    if len(points) < 2 or step_lengths(points).max() > limits.MAP_METRES:
        raise misfit
    if track.is_free(points).mean() < _LEAST_FREE:
        raise misfit
    line = _loop(points, track, notes)
    if line is None:
        whole = Centerline.through(points, closed=False)
        line = _between_walls(whole, track)
        if len(line.points) < max(_LEAST_FREE * len(whole.points), 4):
            raise misfit
        if (trimmed := whole.length - line.length) >= 1.0:
            notes.append(f"has {trimmed:.1f} m in or behind walls at its ends, which is left out")
        line = _completed(line, track, notes)
    blockages = _blockages(line, track)
    in_walls = sum(len(one.nodes) for one in blockages if not one.is_obstacle)
    if 1 - in_walls / len(line.points) < _LEAST_OFF_WALLS:
        raise misfit
    if track.is_free(line.points).mean() < _LEAST_FREE:
        raise misfit
    if blockages:
        notes.append(_describe(blockages, line))
    return line, [f"the centerline {note}" for note in notes]


def _cleaned(points: NDArray, track: Track, notes: list[str]) -> NDArray:
    points = points[np.concatenate([[True], step_lengths(points) > 1e-6])]
    kept = without_strays(points, track)
    if len(kept) < len(points):
        notes.append(f"has stray points far from the rest: {len(points) - len(kept)} left out")
    thinned = without_jitter(kept)
    if len(thinned) < len(kept):
        notes.append("jitters where the car was slow or stood still, and is thinned there")
    return thinned


def _loop(points: NDArray, track: Track, notes: list[str]) -> Centerline | None:
    """The loop, if the points go round to their start or past it."""
    length = step_lengths(points).sum()
    if (lap := one_lap(points, track)) is not None:
        line = Centerline.through(lap, closed=True)
        notes.append(
            f"goes on for {length - line.length:.1f} m more than a lap. One lap of "
            f"{line.length:.1f} m is used."
        )
        return line
    gap = math.dist(points[0], points[-1])
    if len(points) <= 3 or gap >= 0.3 * length:
        return None
    line = Centerline.through(points[:-1] if gap < 1e-6 else points, closed=True)
    ends_meet = gap <= max(2 * step_lengths(points).max(), 1.0)
    if ends_meet and free_share(track, points[-1], points[0]) == 1:
        return line
    if gap > _SHORT_GAP or not _leads_on(points, gap):
        return None
    if not _has_way_round(*_free_ends(points, track), track):
        return None
    if not ends_meet:
        notes.append(_closed_note(gap, line))
    return line


def _closed_note(gap: float, line: Centerline) -> str:
    return f"stops {gap:.1f} m short of its start, and is closed to a loop of {line.length:.1f} m"


def _leads_on(points: NDArray, gap: float) -> bool:
    """Whether the line's end heads for its start, and the start carries on the same way."""
    heading = headings(Centerline.through(points, closed=False).points)
    if gap < 1.0:
        return bool(heading[0] @ heading[-1] > 0)
    across = (points[0] - points[-1]) / gap
    return bool(min(heading[0] @ across, heading[-1] @ across) > 0.5)


def _free_ends(points: NDArray, track: Track) -> tuple[NDArray, NDArray]:
    free = points[track.is_free(points)]
    return free[-1], free[0]


def _has_way_round(start: NDArray, end: NDArray, track: Track) -> bool:
    """Whether free space near two free points joins them."""
    if math.dist(start, end) > _SHORT_GAP + _OBSTACLE:
        return False
    pixels = (track.to_image(np.array([start, end])) / track.resolution).astype(int)
    margin = round(_OBSTACLE / track.resolution)
    left, bottom = np.maximum(pixels.min(axis=0) - margin, 0)
    right, top = pixels.max(axis=0) + margin
    rows = np.unpackbits(track.bits[bottom:top], axis=1, count=track.shape[1])
    labels, _ = ndimage.label(rows[:, left:right])
    first, second = labels[pixels[:, 1] - bottom, pixels[:, 0] - left]
    return bool(first == second)


def _blockages(line: Centerline, track: Track) -> list[_Blockage]:
    points = line.points[:-1] if line.closed else line.points
    free = track.is_free(points)
    count = len(points)
    order = np.roll(np.arange(count), -free.argmax() if line.closed else 0)
    blocked = np.flatnonzero(~free[order])
    blockages = []
    for stretch in np.split(blocked, np.flatnonzero(np.diff(blocked) > 1) + 1):
        if not len(stretch):
            continue
        nodes = order[stretch]
        before = nodes[0] - 1
        after = nodes[-1] + 1
        is_obstacle = (
            (line.closed or (before >= 0 and after < count))
            and len(nodes) * SPACING <= _OBSTACLE
            and _has_way_round(points[before], points[after % count], track)
        )
        blockages.append(_Blockage(nodes, is_obstacle))
    return blockages


def _between_walls(line: Centerline, track: Track) -> Centerline:
    """The longest stretch of an open line with no wall in it."""
    clear = np.ones(len(line.points), bool)
    for blockage in _blockages(line, track):
        clear[blockage.nodes] = blockage.is_obstacle
    inside = np.flatnonzero(clear)
    stretches = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1)
    return Centerline(line.points[max(stretches, key=len)], closed=False)


def _describe(blockages: list[_Blockage], line: Centerline) -> str:
    places = [line.points[one.nodes[len(one.nodes) // 2]] for one in blockages]
    shown = ", ".join(f"({x:.1f}, {y:.1f})" for x, y in places[:5])
    if len(places) > 5:
        shown += f" and {len(places) - 5} more"
    what = "obstacles" if all(one.is_obstacle for one in blockages) else "walls"
    return f"passes through {what} at {shown}. A driver that only follows it will hit them."


def _completed(line: Centerline, track: Track, notes: list[str]) -> Centerline:
    """The loop that an open line is most of, or the line itself."""
    rest = _way_back(line, track)
    if rest is None:
        return line
    missing = step_lengths(rest).sum()
    if missing > line.length:
        notes.append(
            "covers less than half of a loop, and is used as an open track. For the whole loop, "
            "set environment.map_options.centerline=derive"
        )
        return line
    loop = Centerline.through(np.vstack([line.points, rest[1:-1]]), closed=True)
    notes.append(_closed_note(missing, loop))
    return loop


def _way_back(line: Centerline, track: Track) -> NDArray | None:
    """From the line's end on to its start, if track like its own leads there round an infield."""
    grid = ClearanceGrid.over(_free_of_obstacles_at(line.points[[0, -1]], track), track.resolution)
    points = track.to_image(line.points)
    on_line = tuple(grid.cells(points).T)
    labels, _ = ndimage.label(grid.room >= CLEARANCE)
    visited = np.bincount(labels[on_line], minlength=2)
    region = labels == visited[1:].argmax() + 1
    heading = headings(points)
    for quarter in (1, 2, 3):  # so that the way back cannot be the way that the line came
        node = quarter * len(points) // 4
        _bar(region, grid, points[node], heading[node])
    if not region.any():
        return None
    links = Links.within(region)
    places = grid.points(links.cells)
    end, start = (int(np.hypot(*(places - points[i]).T).argmin()) for i in (-1, 0))
    clearance = grid.room[region]
    nodes = cheapest(links.graph(links.costs(clearance)), end, start)
    if len(nodes) < 2 or clearance[nodes].max() > 2 * grid.room[on_line].max() + 0.5:
        return None
    way = smoothed(np.vstack([points[-1], places[nodes], points[0]]), closed=False)
    outline = shapely.Polygon(np.vstack([points, way]))
    if not shapely.contains_xy(outline, *track.segments[:, :2].T).any():
        return None
    return np.vstack([line.points[-1], track.to_world(way[1:-1]), line.points[0]])


def _free_of_obstacles_at(points: NDArray, track: Track) -> NDArray:
    """The free pixels, without the small islands near ``points``, which the line runs through."""
    free = track.free
    margin = round(_OBSTACLE / 2 / track.resolution)
    for pixel in (track.to_image(points) / track.resolution).astype(int):
        left, bottom = np.maximum(pixel - margin, 0)
        right, top = pixel + margin
        free[bottom:top, left:right] = ndimage.binary_fill_holes(free[bottom:top, left:right])
    return free


def _bar(region: NDArray, grid: ClearanceGrid, point: NDArray, heading: NDArray) -> None:
    """Take a strip from wall to wall out of ``region``."""
    reach = np.arange(0, max(region.shape) * grid.size * 1.5, grid.size / 2)
    for side in (1, -1):
        cells = grid.cells(point + np.outer(reach, (-heading[1], heading[0])) * side)
        rows, columns = cells[: (grid.room[tuple(cells.T)] == 0).argmax()].T
        for row_step, column_step in ((0, 0), (0, 1), (1, 0), (1, 1)):
            region[rows + row_step, columns + column_step] = False
