"""Fitting a file's points to the map. The free space decides whether they are a loop."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from f110_sb3 import limits
from f110_sb3.errors import UserError
from f110_sb3.sim.maps import recording
from f110_sb3.sim.maps.centerline import SPACING, Centerline, step_lengths
from f110_sb3.sim.maps.derive import smoothed
from f110_sb3.sim.maps.grid import CLEARANCE, Grid, Links, cheapest
from f110_sb3.sim.maps.track import Track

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
    kept = recording.without_strays(points, track)
    if len(kept) < len(points):
        notes.append(f"has stray points far from the rest: {len(points) - len(kept)} left out")
    thinned = recording.without_jitter(kept)
    if len(thinned) < len(kept):
        notes.append("jitters where the car was slow or stood still, and is thinned there")
    return thinned


def _loop(points: NDArray, track: Track, notes: list[str]) -> Centerline | None:
    """The loop, if the points go round to their start or past it."""
    length = step_lengths(points).sum()
    if (lap := recording.one_lap(points, track)) is not None:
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
    if ends_meet and recording.free_share(track, points[-1], points[0]) == 1:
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
    heading = recording.headings(Centerline.through(points, closed=False).points)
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
    grid = Grid.over(_free_of_obstacles_at(line.points[[0, -1]], track), track.resolution)
    points = track.to_image(line.points)
    on_line = tuple(grid.cells(points).T)
    labels, _ = ndimage.label(grid.room >= CLEARANCE)
    visited = np.bincount(labels[on_line], minlength=2)
    region = labels == visited[1:].argmax() + 1
    heading = recording.headings(points)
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


def _bar(region: NDArray, grid: Grid, point: NDArray, heading: NDArray) -> None:
    """Take a strip from wall to wall out of ``region``."""
    reach = np.arange(0, max(region.shape) * grid.size * 1.5, grid.size / 2)
    for side in (1, -1):
        cells = grid.cells(point + np.outer(reach, (-heading[1], heading[0])) * side)
        rows, columns = cells[: (grid.room[tuple(cells.T)] == 0).argmax()].T
        for row_step, column_step in ((0, 0), (0, 1), (1, 0), (1, 1)):
            region[rows + row_step, columns + column_step] = False
