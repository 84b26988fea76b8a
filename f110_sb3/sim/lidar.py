"""Lidar by projection: each wall segment is painted onto the beams that it covers.

Along a straight segment, one over the range is linear in a beam's direction. So painting is a
multiply, an add and a maximum for each beam, and a scan divides only once, at the end.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray
from scipy.special import ndtri

from f110_sb3 import limits
from f110_sb3.sim.atlas import CELL, Atlas
from f110_sb3.sim.jit import kernel, vector_kernel
from f110_sb3.sim.lanes import LANES, paint_block

CHUNK = 256
"""Segments projected at a time. Their working values lie in rows of this length."""
AX, AY, BX, BY, FIRST, LAST, ALONG, ACROSS, CAP, _ROWS = (CHUNK * row for row in range(10))
_OVERLAP = 1e-5
"""rad. More than the error of ``_angle``, so that no beam slips between two segments."""


class Lidar(NamedTuple):
    beams: int
    fov: float
    reach: float
    offset: float
    cos: NDArray
    sin: NDArray
    normal: NDArray
    """A table of normal deviates. A scan's noise is the sum of two windows of it."""


@functools.cache
def _normal_table() -> NDArray:
    """Whole periods of one shuffled set of quantiles, so that a window may start anywhere."""
    quantiles = ndtri((np.arange(limits.BEAMS) + 0.5) / limits.BEAMS)
    return np.tile(np.random.RandomState(0).permutation(quantiles), 2).astype(f32)


def beam_angles(beams: int, fov: float) -> NDArray:
    return np.linspace(-fov / 2, fov / 2, beams)


def make_lidar(beams: int, fov: float, reach: float, offset: float) -> Lidar:
    angles = np.pad(beam_angles(beams, fov), (0, -beams % LANES))
    cos, sin = np.cos(angles).astype(f32), np.sin(angles).astype(f32)
    return Lidar(beams, fov, reach, offset, cos, sin, _normal_table())


def make_scratch(lidar: Lidar) -> NDArray:
    """Working memory for one thread: the rows above, then one over each beam's range."""
    return np.zeros(_ROWS + len(lidar.cos), f32)


@vector_kernel
def _angle(x: f32, y: f32) -> f32:
    """atan2(y, x) without branches (Abramowitz and Stegun, 4.4.49)."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), f32(1e-20))
    square = ratio * ratio
    series = f32(0.0028662257) * square - f32(0.0161657367)
    series = series * square + f32(0.0429096138)
    series = series * square - f32(0.0752896400)
    series = series * square + f32(0.1065626393)
    series = series * square - f32(0.1420889944)
    series = series * square + f32(0.1999355085)
    series = series * square - f32(0.3333314528)
    angle = ratio + ratio * square * series
    angle = f32(math.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = f32(math.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@vector_kernel
def _project(work: NDArray, count: int, cos: f32, sin: f32, half_fov: f32, per_radian: f32) -> None:
    """Fill the rows from FIRST on for the segments in rows AX to BY."""
    # Whole vectors only: stale values past ``count`` are cheaper than a scalar tail.
    for k in range(min((count + 2 * LANES - 1) // (2 * LANES) * 2 * LANES, CHUNK)):
        ax, ay = cos * work[AX + k] + sin * work[AY + k], cos * work[AY + k] - sin * work[AX + k]
        bx, by = cos * work[BX + k] + sin * work[BY + k], cos * work[BY + k] - sin * work[BX + k]
        ex, ey = bx - ax, by - ay
        per_area = f32(1.0) / max(ax * ey - ay * ex, f32(1e-12))
        work[FIRST + k] = np.ceil((_angle(ax, ay) + half_fov - f32(_OVERLAP)) * per_radian)
        work[LAST + k] = np.floor((_angle(bx, by) + half_fov + f32(_OVERLAP)) * per_radian)
        work[ALONG + k], work[ACROSS + k] = ey * per_area, -ex * per_area
        # No beam may read nearer than the segment's nearest point, however it grazes.
        t = -(ax * ex + ay * ey) / max(ex * ex + ey * ey, f32(1e-12))
        t = min(max(t, f32(0.0)), f32(1.0))
        nx, ny = ax + t * ex, ay + t * ey
        work[CAP + k] = f32(1.0) / np.sqrt(max(nx * nx + ny * ny, f32(1e-12)))


@vector_kernel
def _paint(lidar: Lidar, work: NDArray, count: int, cos: f32, sin: f32) -> f32:
    """Paint ``count`` gathered segments. Returns one over the distance to the nearest."""
    per_radian = (lidar.beams - 1) / lidar.fov
    _project(work, count, cos, sin, f32(lidar.fov / 2), f32(per_radian))
    nearness, top, nearest = work[_ROWS:], lidar.beams - 1, f32(0.0)
    for k in range(count):
        first, last = int(work[FIRST + k]), int(work[LAST + k])
        a, b, cap = work[ALONG + k], work[ACROSS + k], work[CAP + k]
        nearest = max(nearest, cap)
        if first - last > 1:  # it passes behind the sensor, so it covers both ends of the scan
            for block in range(0, min(last, top) + 1, LANES):
                paint_block(nearness, lidar.cos, lidar.sin, block, 0, last, a, b, cap)
            last = top
        first, last = max(first, 0), min(last, top)
        block = first & -LANES
        while block <= last:
            paint_block(nearness, lidar.cos, lidar.sin, block, first, last, a, b, cap)
            block += LANES
    return nearest


@vector_kernel
def _gather(work: NDArray, count: int, ax: f32, ay: f32, bx: f32, by: f32) -> int:
    """Keep a segment, given from the sensor, if its free side faces it. Returns the new count."""
    at = np.uint32(count)
    work[AX + at], work[AY + at], work[BX + at], work[BY + at] = ax, ay, bx, by
    return count + (ax * by - ay * bx > 0)  # type: ignore[no-any-return]


@vector_kernel
def see_walls(
    lidar: Lidar, work: NDArray, atlas: Atlas, m: Any, x: float, y: float, cos: f32, sin: f32
) -> float:
    """Start a scan from a free point of the image's frame. Returns the nearest wall's distance."""
    nearness = work[_ROWS:]
    for k in range(len(nearness)):
        nearness[k] = f32(1.0 / lidar.reach)
    cell = m.cells + int(y / CELL) * m.cell_columns + int(x / CELL)
    px, py, count, nearest = f32(x), f32(y), 0, f32(1.0 / lidar.reach)
    for index in atlas.seen[atlas.seen_from[cell] : atlas.seen_from[cell + 1]]:
        s = atlas.segments[index]
        count = _gather(work, count, s[0] - px, s[1] - py, s[2] - px, s[3] - py)
        if count == CHUNK:
            count, nearest = 0, max(nearest, _paint(lidar, work, count, cos, sin))
    return float(1.0 / max(nearest, _paint(lidar, work, count, cos, sin)))


@kernel
def gather_body(work: NDArray, count: int, body: tuple[float, ...]) -> int:
    """Keep the facing sides of a rectangle whose centre is given from the sensor."""
    x, y, yaw, half_length, half_width = body
    cos, sin = math.cos(yaw), math.sin(yaw)
    ux, uy, vx, vy = cos * half_length, sin * half_length, -sin * half_width, cos * half_width
    for _ in range(4):  # clockwise, so that the outside is on the left
        ax, ay, bx, by = x + ux + vx, y + uy + vy, x + ux - vx, y + uy - vy
        count = _gather(work, count, f32(ax), f32(ay), f32(bx), f32(by))
        ux, uy, vx, vy = -vx, -vy, ux, uy
    return count


@vector_kernel
def finish_scan(
    lidar: Lidar,
    work: NDArray,
    count: int,
    cos: f32,
    sin: f32,
    noise: float,
    draw: int,
    out: NDArray,
) -> None:
    """Paint the gathered cars and write ranges with noise. ``draw`` is a random integer."""
    if count:
        _paint(lidar, work, count, cos, sin)
    nearness, reach, scale = work[_ROWS:], f32(lidar.reach), f32(noise * math.sqrt(0.5))
    start = draw % limits.BEAMS
    shift = 1 + (draw >> 20) % (limits.BEAMS - 1)  # never the same window twice
    one, two = lidar.normal[start:], lidar.normal[(start + shift) % limits.BEAMS :]
    nothing = f32(1.0 / lidar.reach)
    for k in range(len(out)):
        reading = min(max(f32(1.0) / nearness[k] + scale * (one[k] + two[k]), f32(0.0)), reach)
        out[k] = reading if nearness[k] > nothing else reach
