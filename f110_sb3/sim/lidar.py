"""Lidar by projection: each wall segment is painted onto the beams that it covers.

Along a straight segment, one over the range is linear in a beam's direction. That inverse is called
nearness here. Painting is a multiply, an add and a maximum for each beam, and a scan divides only
once, at the end. ``scan``, at the bottom, is the whole procedure.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray
from scipy.special import ndtri

from f110_sb3 import limits
from f110_sb3.config.schema.environment import Lidar
from f110_sb3.sim import lanes
from f110_sb3.sim.atlas import CELL, Atlas, aligned, is_free, to_image
from f110_sb3.sim.dynamics import YAW, X, Y
from f110_sb3.sim.jit import kernel, vector_kernel
from f110_sb3.sim.lanes import BATCH, LANES, lowest_bit, paint, project, smallest
from f110_sb3.sim.stepping import Worlds, box_body, car_body
from f110_sb3.sim.streams import bits, stream, uniform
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


_NOISE = stream("lidar noise")
_DROPOUT = stream("lidar dropout")


@kernel
def drop_beams(out: NDArray, share: float, draw: int, reading: float) -> None:
    """Make a random ``share`` of the beams read ``reading``. ``draw`` decides which."""
    lost = -1.0
    while share > 0.0 and lost < len(out):  # jump from one lost beam to the next
        chance = uniform(draw, _DROPOUT, int(lost) + 1)
        lost += 1.0 + np.floor(math.log1p(-chance) / math.log1p(-share))
        if lost < len(out):
            out[int(lost)] = reading


@kernel
def scan(
    i: int, c: int, carried: int, w: Worlds, atlas: Atlas, lidar: Scanner, work: NDArray
) -> None:
    """Scan from car ``c``, if ``lidar`` is the one that it carries in this episode."""
    world = w.world[i]
    car = w.car[i, c]
    if car.lidar != carried:
        return
    out = w.scans[i, c, : lidar.beams]
    m = atlas.maps[world.map]
    sin, cos = sine_and_cosine(w.state[i, c, YAW] - m.yaw)
    x, y = to_image(m, w.state[i, c, X], w.state[i, c, Y])
    x += lidar.offset * cos
    y += lidar.offset * sin
    if car.absent or not is_free(m, atlas.bits, x, y):
        for k in range(len(out)):
            out[k] = 0.0
        car.clearance = 0.0
        return
    sensor = f32(x), f32(y), f32(cos), f32(sin)
    car.clearance = see_walls(lidar, work, atlas, m, sensor)
    cars = w.car.shape[1]
    for other in range(cars + w.boxes.shape[1]):
        if other >= cars:
            body = box_body(w, i, other - cars)
            if body[3] == 0.0:  # this episode has fewer boxes
                continue
        elif other == c or w.car[i, other].absent:
            continue
        else:
            body = car_body(w, i, other)
        body_x, body_y = to_image(m, body[0], body[1])
        see_body(lidar, work, (body_x, body_y, body[2] - m.yaw, body[3], body[4]), sensor)
    draw = bits(world.noise_seed, _NOISE + c, world.step)
    noise = world.lidar_noise if lidar.noise < 0.0 else lidar.noise
    finish_scan(lidar, work, noise, draw, out)
    drop_beams(out, world.lidar_dropout, draw, lidar.reach)
