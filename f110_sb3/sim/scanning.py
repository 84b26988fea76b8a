"""The kernel that takes one car's scan."""

import math

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from f110_sb3.sim.atlas import Atlas, is_free, to_image
from f110_sb3.sim.dynamics import YAW, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lidar import Scanner, finish_scan, see_body, see_walls
from f110_sb3.sim.stepping import Worlds, box_body, car_body
from f110_sb3.sim.streams import bits, stream, uniform
from f110_sb3.sim.trigonometry import sine_and_cosine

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
