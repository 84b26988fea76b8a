"""Tracing the edge of free space into line segments."""

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray

TOLERANCE = 0.75
"""Pixels that a segment may stray from the traced edge."""
EXACT_RUN = 24
"""A level or upright edge of this many pixels is kept exactly."""
_TILE = 512


def _rings(free: NDArray) -> list[NDArray]:
    """Closed loops through the midpoints of wall edges, with free space on their left."""
    padded = np.pad(free, 1)  # outside the image is wall
    pieces = []
    for row in range(0, padded.shape[0] - 1, _TILE):  # in tiles, to bound memory
        for column in range(0, padded.shape[1] - 1, _TILE):
            tile = padded[row : row + _TILE + 1, column : column + _TILE + 1]
            if tile.any() and not tile.all():
                # Just above one half, so that walls which touch at a corner stay joined.
                for line in contourpy.contour_generator(z=tile.astype(float)).lines(0.5001):
                    points = np.round(np.asarray(line) * 2) / 2 + (column - 0.5, row - 0.5)
                    pieces.append(shapely.LineString(points))
    merged = shapely.line_merge(shapely.MultiLineString(pieces), directed=True)
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_parts(merged)]


def _turning_points(ring: NDArray) -> NDArray:
    ahead, behind = np.roll(ring, -1, axis=0) - ring, ring - np.roll(ring, 1, axis=0)
    return ring[behind[:, 0] * ahead[:, 1] != behind[:, 1] * ahead[:, 0]]


def _square_corners(ring: NDArray) -> NDArray:
    """Marching squares cuts half a pixel off each right angle. Put it back."""
    edge = np.roll(ring, -1, axis=0) - ring
    before, after = np.roll(edge, 1, axis=0), np.roll(edge, -1, axis=0)
    cut = (np.abs(edge) == 0.5).all(axis=1) & (before == 0).any(axis=1)
    cut &= (after == 0).any(axis=1) & ((before * after).sum(axis=1) == 0)
    moved = np.where(cut[:, None], ring + 0.5 * np.sign(before), ring)
    return moved[~np.roll(cut, 1)]


def _pieces(ring: NDArray) -> list[NDArray]:
    """Split a ring at the points that simplifying must keep."""
    edge = np.roll(ring, -1, axis=0) - ring
    exact = (edge == 0).any(axis=1) & (np.abs(edge).max(axis=1) >= EXACT_RUN)
    keep = exact | np.roll(exact, 1)
    if not keep.any():  # the extremes stop a small obstacle from collapsing
        keep[[*ring.argmin(axis=0), *ring.argmax(axis=0)]] = True
    marks = np.flatnonzero(keep)
    twice = np.concatenate([ring, ring])
    ends = [*marks[1:], marks[0] + len(ring)]
    return [twice[start : end + 1] for start, end in zip(marks, ends, strict=True)]


def trace_walls(free: NDArray, resolution: float) -> NDArray:
    """(segments, 4): x0, y0, x1, y1 in metres from the image's lower left, free side on the left."""
    pieces = [p for ring in _rings(free) for p in _pieces(_square_corners(_turning_points(ring)))]
    owners = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    lines = shapely.linestrings(np.concatenate(pieces), indices=owners)
    simple = shapely.simplify(lines, TOLERANCE, preserve_topology=False)
    points, owners = shapely.get_coordinates(simple, return_index=True)
    segments = np.hstack([points[:-1], points[1:]])[owners[:-1] == owners[1:]]
    return (segments[(segments[:, :2] != segments[:, 2:]).any(axis=1)] * resolution).astype("f4")
