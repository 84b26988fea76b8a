"""Any number of tracks as a few flat arrays, with the walls indexed by grid cell."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.cells import index_walls
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import BLOCK, LANES
from f110_sb3.sim.maps.track import Track, cached_arrays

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
