"""Tracing the edge of free space into line segments."""

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

TOLERANCE = 0.45
"""Pixels that a segment may stray from the smoothed edge."""
EXACT_RUN = 32
"""A level or upright edge of this many pixels is kept exactly."""
_SMOOTHING, _MOST_SHIFT, _SHORTEST_SMOOTHED = 2.0, 0.35, 12
_INSET = 0.15
"""Pixels. A simplified outline errs into the wall, more than into a car's way."""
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
    straight = (edge == 0).any(axis=1) & (np.abs(edge).max(axis=1) >= 3)
    keep = exact | np.roll(exact, 1) | (straight & np.roll(straight, 1))  # and right angles
    if not keep.any():  # the extremes stop a small obstacle from collapsing
        keep[[*ring.argmin(axis=0), *ring.argmax(axis=0)]] = True
    marks = np.flatnonzero(keep)
    twice = np.concatenate([ring, ring])
    ends = [*marks[1:], marks[0] + len(ring)]
    return [twice[start : end + 1] for start, end in zip(marks, ends, strict=True)]


def _smoothed(piece: NDArray) -> NDArray:
    """Take the pixel steps out of a slanted or curved edge. Its ends stay where they are."""
    if len(piece) < 4 or np.abs(np.diff(piece, axis=0)).sum() < _SHORTEST_SMOOTHED:
        return piece
    points = shapely.get_coordinates(shapely.segmentize(shapely.LineString(piece), 1.0))
    margin = round(4 * _SMOOTHING)
    padded = np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    smooth = gaussian_filter1d(padded, _SMOOTHING, axis=0)[margin:-margin]
    tangent = np.gradient(smooth, axis=0)
    into_wall = tangent[:, ::-1] * (1, -1) / np.maximum(np.hypot(*tangent.T), 1e-9)[:, None]
    points[1:-1] += (np.clip(smooth - points, -_MOST_SHIFT, _MOST_SHIFT) + _INSET * into_wall)[1:-1]
    return points


def trace_walls(free: NDArray, resolution: float) -> NDArray:
    """(segments, 4): x0, y0, x1, y1 in metres in the image's frame, free side on the left."""
    rings = (_square_corners(_turning_points(ring)) for ring in _rings(free))
    pieces = [_smoothed(piece) for ring in rings for piece in _pieces(ring)]
    owners = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    lines = shapely.linestrings(np.concatenate(pieces), indices=owners)
    simple = shapely.simplify(lines, TOLERANCE, preserve_topology=False)
    points, owners = shapely.get_coordinates(simple, return_index=True)
    segments = np.hstack([points[:-1], points[1:]])[owners[:-1] == owners[1:]]
    return (segments[(segments[:, :2] != segments[:, 2:]).any(axis=1)] * resolution).astype("f4")
