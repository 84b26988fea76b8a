"""The atlas: all of a batch's tracks as a few flat arrays that kernels can read.

A grid is laid over each map. Every cell lists the wall segments that cross it, for contact, and the
ones that can be seen from it, for the lidar.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import BLOCK, LANES
from f110_sb3.sim.maps.track import Track, cached_arrays

CELL = 0.5
"""Side of a grid cell, m."""
_HALF_DIAGONAL = CELL * math.sqrt(0.5)

_FACING = 4.0
"""m. In grouping segments, facing opposite ways counts as being twice this far apart."""


@kernel
def cell_span(low: float, high: float, cells: int) -> tuple[int, int]:
    """The range of cells that an interval touches, held inside the grid."""
    return int(min(max(low / CELL, 0.0), cells)), int(min(max(high / CELL + 1.0, 0.0), cells))


class _Walls(NamedTuple):
    segments: NDArray
    regions: NDArray
    """The connected region of free space that each one faces, or 0 where that is unclear.

    A wall that closes one region cannot be seen from another, such as from a track's infield.
    """


@kernel
def _span_regions(labels: NDArray, cell_pixels: float, regions: NDArray) -> None:
    """Note the lowest and the highest region among the free pixels that touch each cell."""
    for y in range(labels.shape[0]):
        rows = range(int(y / cell_pixels - 1e-3), int((y + 1) / cell_pixels + 1e-3) + 1)
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label == 0:
                continue
            for row in rows:
                for column in range(
                    int(x / cell_pixels - 1e-3), int((x + 1) / cell_pixels + 1e-3) + 1
                ):
                    if row < regions.shape[0] and column < regions.shape[1]:
                        span = regions[row, column]
                        span[0] = min(span[0], label) if span[0] else label
                        span[1] = max(span[1], label)


@kernel
def _bin(
    walls: _Walls, regions: NDArray, reach: float, latest: NDArray, cursor: NDArray, out: NDArray
) -> None:
    """Advance each cell's cursor once for every entry of its list, writing it to ``out`` if any.

    With ``reach`` 0 the entries are the segments that cross the cell; otherwise the blocks that it
    may see. ``latest`` is each cell's last entry, and ``regions`` the range of those in it.
    """
    segments = walls.segments
    rows, columns, _ = regions.shape
    for i in range(len(segments)):
        x0, y0, x1, y1 = segments[i, 0], segments[i, 1], segments[i, 2], segments[i, 3]
        ex, ey = x1 - x0, y1 - y0
        entry = i // LANES if reach else i
        region = walls.regions[i]
        slack = (abs(ex) + abs(ey)) * CELL * 0.501
        row_from, row_to = cell_span(min(y0, y1) - reach, max(y0, y1) + reach, rows)
        column_from, column_to = cell_span(min(x0, x1) - reach, max(x0, x1) + reach, columns)
        for row in range(row_from, row_to):
            for column in range(column_from, column_to):
                cell = row * columns + column
                lowest, highest = regions[row, column]
                shut_out = highest == 0 or (region != 0 and not lowest <= region <= highest)
                if latest[cell] == entry or (reach > 0.0 and shut_out):
                    continue
                px, py = (column + 0.5) * CELL - x0, (row + 0.5) * CELL - y0
                t = min(max((px * ex + py * ey) / (ex * ex + ey * ey), 0.0), 1.0)
                if (px - t * ex) ** 2 + (py - t * ey) ** 2 > (reach + _HALF_DIAGONAL + 1e-3) ** 2:
                    continue
                if reach == 0.0 or ex * py - ey * px > -slack:
                    if len(out):
                        out[cursor[cell]] = entry
                    cursor[cell], latest[cell] = cursor[cell] + 1, entry


def _faced_regions(track: Track, labels: NDArray) -> NDArray:
    """The region just left of each segment, where several points along it agree on one."""
    starts = track.segments[:, :2] / track.resolution
    runs = track.segments[:, 2:] / track.resolution - starts
    left = runs[:, ::-1] * (-1, 1) / np.hypot(*runs.T)[:, None]
    points = np.array([starts + share * runs + left for share in (0.25, 0.5, 0.75)])
    x, y = np.moveaxis(points.clip(0, np.array(track.shape[::-1]) - 1).astype(int), 2, 0)
    found = labels[y, x]
    return np.where((found == found[0]).all(axis=0), found[0], 0)


def _grouped(segments: NDArray, regions: NDArray) -> NDArray:
    """An order, padded so that each ``LANES`` segments lie close together and face one way."""
    direction = segments[:, 2:] - segments[:, :2]
    direction *= _FACING / np.hypot(*direction.T)[:, None]
    points = np.hstack([(segments[:, :2] + segments[:, 2:]) / 2, direction])
    labels, counts = np.unique(regions, return_counts=True)
    kinds = np.where(np.isin(regions, labels[counts >= 4 * LANES]), regions, 0)
    pending = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]  # large regions apart
    order = []
    while pending:  # a k-d tree whose leaves are whole blocks
        group = pending.pop()
        if len(group) <= LANES:
            order.append(np.resize(group, LANES))  # a repeated segment changes nothing
            continue
        group = group[points[group, np.ptp(points[group], axis=0).argmax()].argsort(kind="stable")]
        pending += np.split(group, [math.ceil(len(group) / 2 / LANES) * LANES])
    return np.concatenate(order)


def index_walls(track: Track, reach: float) -> dict[str, NDArray]:
    shape = tuple(math.floor(n * track.resolution / CELL) + 1 for n in track.shape)
    labels, _ = ndimage.label(track.free)
    regions = np.zeros((*shape, 2), np.int32)
    _span_regions(labels, CELL / track.resolution, regions)
    faced = _faced_regions(track, labels)
    order = _grouped(track.segments, faced)
    walls = _Walls(track.segments[order], faced[order].astype(np.int32))
    arrays = {"shape": np.array(shape), "segments": walls.segments}
    for name, distance in (("seen", float(reach)), ("near", 0.0)):
        counts = np.zeros(math.prod(shape), np.int64)
        latest = np.full(math.prod(shape), -1)
        _bin(walls, regions, distance, latest.copy(), counts, np.empty(0, np.int32))
        arrays[name] = np.empty(counts.sum(), np.int32)
        arrays[f"{name}_counts"] = counts
        _bin(walls, regions, distance, latest, np.cumsum(counts) - counts, arrays[name])
    return arrays


_FLOATS = ("x", "y", "cos", "sin", "yaw", "resolution", "length", "fx0", "fy0", "fx1", "fy1")
_INTS = ("rows", "columns", "bits", "cell_rows", "cell_columns", "cells", "line", "nodes")
MAP = np.dtype(
    [(name, "f8") for name in _FLOATS] + [(name, "i8") for name in (*_INTS, "closed", "has_finish")]
)
"""One track: its origin, finish line and sizes, and where its part of each flat array starts."""
NODE = np.dtype([(name, "f8") for name in ("x", "y", "dx", "dy", "yaw", "s", "length")])
"""One piece of a centerline: its start, unit direction, distance along the line and length."""


class Atlas(NamedTuple):
    maps: NDArray
    bits: NDArray
    segments: NDArray
    blocks: NDArray
    """The same segments in the lidar's layout, ``LANES`` to a row."""
    seen_from: NDArray
    """For each cell, where its list in ``seen`` starts."""
    seen: NDArray
    """The blocks with a segment that is in range of a cell and faces some point of it."""
    near_from: NDArray
    near: NDArray
    """The segments that cross a cell."""
    nodes: NDArray


def aligned(values: NDArray) -> NDArray:
    """A float32 copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(values.size + LANES, np.float32)
    copy = room[-room.ctypes.data // 4 % LANES :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


@kernel
def to_image(m: Any, x: float, y: float) -> tuple[float, float]:
    dx, dy = x - m.x, y - m.y
    return m.cos * dx + m.sin * dy, m.cos * dy - m.sin * dx


@kernel
def is_free(m: Any, bits: NDArray, x: float, y: float) -> bool:
    """Whether a point in the image's frame is on a free pixel. False outside the image."""
    column, row = x / m.resolution, y / m.resolution
    if not (0.0 <= column < m.columns and 0.0 <= row < m.rows):
        return False
    byte = bits[m.bits + int(row) * ((m.columns + 7) // 8) + int(column) // 8]
    return bool((byte >> (7 - int(column) % 8)) & 1)


def _blocks(segments: NDArray) -> NDArray:
    per_square = 1 / ((segments[:, 2:] - segments[:, :2]) ** 2).sum(axis=1, keepdims=True)
    rows = np.hstack([segments, per_square]).reshape(-1, LANES, BLOCK // LANES)
    return aligned(rows.transpose(0, 2, 1).reshape(-1, BLOCK))


def _nodes(track: Track) -> NDArray:
    line = track.centerline
    if line is None:
        return np.empty(0, NODE)
    nodes = np.empty(len(line.points) - 1, NODE)
    nodes["x"], nodes["y"] = line.points[:-1].T
    nodes["dx"], nodes["dy"] = line.tangents.T
    nodes["yaw"] = np.arctan2(nodes["dy"], nodes["dx"])
    nodes["s"], nodes["length"] = line.distances[:-1], np.diff(line.distances)
    return nodes


def _offsets(sizes: list[int] | NDArray) -> NDArray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def build_atlas(tracks: list[Track], reach: float) -> Atlas:
    """``reach`` is the lidar's range."""
    indices = [
        cached_arrays(f"{track.digest}-{reach}", functools.partial(index_walls, track, reach))
        for track in tracks
    ]
    nodes = [_nodes(track) for track in tracks]
    maps = np.zeros(len(tracks), MAP)
    for m, track, index in zip(maps, tracks, indices, strict=True):
        m["x"], m["y"], m["yaw"] = track.origin
        m["resolution"] = track.resolution
        m["rows"], m["columns"] = track.shape
        m["cell_rows"], m["cell_columns"] = index["shape"]
        if track.centerline is not None:
            m["length"], m["closed"] = track.centerline.length, track.centerline.closed
        if track.finish is not None:
            m["fx0"], m["fy0"], m["fx1"], m["fy1"] = track.finish.ravel()
            m["has_finish"] = True
    maps["cos"], maps["sin"] = np.cos(maps["yaw"]), np.sin(maps["yaw"])
    maps["bits"] = _offsets([track.bits.size for track in tracks])[:-1]
    maps["cells"] = _offsets(maps["cell_rows"] * maps["cell_columns"])[:-1]
    maps["nodes"] = [len(part) for part in nodes]
    maps["line"] = _offsets(maps["nodes"])[:-1]
    firsts = _offsets([len(index["segments"]) for index in indices])[:-1]

    def joined(name: str, starts: NDArray) -> tuple[NDArray, NDArray]:
        lists = [index[name] + start for index, start in zip(indices, starts, strict=True)]
        counts = np.concatenate([index[f"{name}_counts"] for index in indices])
        return _offsets(counts), np.concatenate(lists).astype(np.uint32)

    bits = np.concatenate([track.bits.ravel() for track in tracks])
    segments = np.concatenate([index["segments"] for index in indices])
    seen, near = joined("seen", firsts // LANES), joined("near", firsts)
    return Atlas(maps, bits, segments, _blocks(segments), *seen, *near, np.concatenate(nodes))
