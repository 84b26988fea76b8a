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
from f110_sb3.config.schema.lidar import Lidar
from f110_sb3.sim import lanes
from f110_sb3.sim.atlas import Atlas, aligned
from f110_sb3.sim.cells import CELL
from f110_sb3.sim.jit import kernel, vector_kernel
from f110_sb3.sim.lanes import BATCH, LANES, lowest_bit, paint, project, smallest
from f110_sb3.sim.trigonometry import sine_and_cosine

_BODY = lanes.RESULTS
_NEARNESS = _BODY + lanes.BLOCK

Sensor = tuple[f32, f32, f32, f32]
"""x, y, and the cosine and sine of the heading, in the image's frame."""


class Scanner(NamedTuple):
    """A lidar as the kernels need it."""

    beams: int
    fov: float
    reach: float
    offset: float
    noise: float
    """Negative where the world's own applies."""
    blind: float
    """The cotangent of the half-angle of a wedge, behind the sensor, that holds no beam."""
    cos: NDArray
    sin: NDArray
    normal: NDArray
    """A table of normal deviates. A scan's noise is a window of it, at a random place."""
    signs: NDArray
    """A table of 1 and -1, or else empty for the `correlated` noise. See ``finish_scan``."""


@functools.cache
def _normal_table() -> NDArray:
    """Whole periods of one shuffled set of quantiles, so that a window may start anywhere."""
    quantiles = ndtri((np.arange(limits.BEAMS) + 0.5) / limits.BEAMS)
    return np.tile(np.random.RandomState(0).permutation(quantiles), 2).astype(f32)


@functools.cache
def _sign_table() -> NDArray:
    signs = np.resize([1.0, -1.0], limits.BEAMS)
    return np.tile(np.random.RandomState(1).permutation(signs), 2).astype(f32)


def beam_angles(beams: int, fov: float) -> NDArray:
    return np.linspace(-fov / 2, fov / 2, beams)


def make_scanner(lidar: Lidar, noise_model: str = "independent") -> Scanner:
    angles = np.pad(beam_angles(lidar.beams, lidar.fov), (0, -lidar.beams % LANES))
    return Scanner(
        beams=lidar.beams,
        fov=float(lidar.fov),
        reach=float(lidar.range),
        offset=float(lidar.offset),
        noise=-1.0 if lidar.noise is None else float(lidar.noise),
        blind=1.0 / math.tan(min(max(math.pi - lidar.fov / 2 - 1e-3, 1e-12), math.pi / 2)),
        cos=aligned(np.cos(angles)),
        sin=aligned(np.sin(angles)),
        normal=_normal_table(),
        signs=_sign_table() if noise_model == "independent" else np.empty(0, f32),
    )


def make_scratch(lidar: Scanner) -> NDArray:
    """One thread's memory: a projection, a block for a car's sides, and one over each range."""
    return aligned(np.zeros(_NEARNESS + len(lidar.cos)))


@vector_kernel
def _project(lidar: Scanner, out: NDArray, block: NDArray, sensor: Sensor) -> int:
    x, y, cos, sin = sensor
    per_radian = (lidar.beams - 1) / lidar.fov
    return project(block, out, x, y, cos, sin, lidar.fov / 2, per_radian, lidar.blind, lidar.reach)


@vector_kernel
def _paint(lidar: Scanner, work: NDArray, hits: int) -> None:
    """Paint the projected segments whose bits are set."""
    top, nearness = lidar.beams - 1, work[_NEARNESS:]
    while hits:
        at = work[lowest_bit(hits) :]
        hits &= hits - 1
        first, last = at[lanes.FIRST], at[lanes.LAST]
        along, across, cap = at[lanes.ALONG], at[lanes.ACROSS], at[lanes.CAP]
        if first > last:  # it passes behind the sensor, so it covers both ends of the scan
            for start in range(0, min(int(last), top) + 1, LANES):
                paint(nearness, lidar.cos, lidar.sin, start, 0, last, along, across, cap)
            last = f32(top)
        start, end = max(int(first), 0) & -LANES, min(int(last), top)
        while start <= end:
            paint(nearness, lidar.cos, lidar.sin, start, first, last, along, across, cap)
            start += LANES


@vector_kernel
def see_walls(lidar: Scanner, work: NDArray, atlas: Atlas, m: Any, sensor: Sensor) -> float:
    """Start a scan from a free point. Returns the distance to the nearest wall."""
    nearness = work[_NEARNESS:]
    for k in range(len(nearness)):
        nearness[k] = f32(1.0 / lidar.reach)
    for k in range(BATCH * LANES):
        work[lanes.NEAREST + k] = f32(lidar.reach**2)
    row = min(int(sensor[1] / CELL), m.cell_rows - 1)
    cell = m.cells + row * m.cell_columns + min(int(sensor[0] / CELL), m.cell_columns - 1)
    seen = atlas.seen[atlas.seen_from[cell] : atlas.seen_from[cell + 1]]
    for first in range(0, len(seen), BATCH):
        hits = 0
        for k in range(min(BATCH, len(seen) - first)):
            block = atlas.blocks[seen[first + k]]
            hits |= _project(lidar, work[k * LANES :], block, sensor) << k * LANES
        _paint(lidar, work, hits)
    return math.sqrt(smallest(work[lanes.NEAREST : lanes.RESULTS]))


@kernel
def see_body(lidar: Scanner, work: NDArray, body: tuple[float, ...], sensor: Sensor) -> None:
    """Add a rectangle to the scan."""
    x, y, yaw, half_length, half_width = body
    sin, cos = sine_and_cosine(yaw)
    block = work[_BODY:]
    ux, uy, vx, vy = cos * half_length, sin * half_length, -sin * half_width, cos * half_width
    for k in range(4):  # clockwise, so that the outside is on the left. Other lanes stay empty.
        block[lanes.AX + k], block[lanes.AY + k] = x + ux + vx, y + uy + vy
        block[lanes.BX + k], block[lanes.BY + k] = x + ux - vx, y + uy - vy
        block[lanes.PER_SQUARE + k] = 0.25 / (vx * vx + vy * vy)
        ux, uy, vx, vy = -vx, -vy, ux, uy
    _paint(lidar, work, _project(lidar, work, block, sensor))


@vector_kernel
def _reading(lidar: Scanner, nearness: f32, reading: f32) -> f32:
    """A beam that hit nothing reads the full range, with no noise."""
    reach = f32(lidar.reach)
    return min(max(reading, f32(0.0)), reach) if nearness > f32(1.0 / lidar.reach) else reach


@vector_kernel
def finish_scan(lidar: Scanner, work: NDArray, noise: float, draw: int, out: NDArray) -> None:
    """Write the ranges, with noise. ``draw`` is a random integer.

    Any fixed table is slightly correlated with itself, by chance. A second random window, of
    signs, cancels that. The `correlated` model added a second window of the same table instead.
    """
    nearness = work[_NEARNESS:]
    start = draw % limits.BEAMS
    one = lidar.normal[start:]
    if len(lidar.signs):
        signs = lidar.signs[(draw >> 20) % limits.BEAMS :]
        for k in range(len(out)):
            noisy = f32(1.0) / nearness[k] + f32(noise) * (one[k] * signs[k])
            out[k] = _reading(lidar, nearness[k], noisy)
    else:
        shift = 1 + (draw >> 20) % (limits.BEAMS - 1)  # never the same window twice
        two, scale = lidar.normal[(start + shift) % limits.BEAMS :], f32(noise * math.sqrt(0.5))
        for k in range(len(out)):
            noisy = f32(1.0) / nearness[k] + scale * (one[k] + two[k])
            out[k] = _reading(lidar, nearness[k], noisy)
