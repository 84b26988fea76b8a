"""How near a defender is to failing, which guides the search."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.failures.kinds import Kind
from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.contact import bodies_overlap, hits_wall
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.stepping import Worlds, box_body, car_body
from f110_sb3.task.arena import Arena

AIMS = (Kind.WALL, Kind.STALL, Kind.WRONG_WAY, Kind.REAR_END)
"""The kinds that have a cost of their own."""
FARTHEST = 1.0
"""m. A greater clearance reads as this."""
_SIGHT = 4.0
"""m. Likewise for the room ahead."""
_HALVINGS = 10


@kernel
def _fits(w: Worlds, atlas: Atlas, i: int, car: int, around: float, ahead: float) -> bool:
    """Whether the car, grown by these margins, is clear of walls and obstacles."""
    x, y, yaw, half_length, half_width = car_body(w, i, car)
    x += ahead / 2 * math.cos(yaw)
    y += ahead / 2 * math.sin(yaw)
    body = x, y, yaw, half_length + around + ahead / 2, half_width + around
    for box in range(w.boxes.shape[1]):
        if w.boxes[i, box, 3] > 0.0 and bodies_overlap(body, box_body(w, i, box)):
            return False
    return not hits_wall(atlas, atlas.maps[w.world[i].map], body)


@kernel
def _shrink_to_fit(
    w: Worlds, atlas: Atlas, ids: NDArray, car: int, forward: float, margins: NDArray
) -> None:
    """Lower each margin until it fits: all round the car, or with ``forward`` 1 just ahead."""
    for n in range(len(ids)):
        low = 0.0
        high = margins[n]
        tried = high
        for _ in range(_HALVINGS):
            if _fits(w, atlas, ids[n], car, tried * (1.0 - forward), tried * forward):
                low = tried
            else:
                high = tried
            if low == high:
                break
            tried = (low + high) / 2
        margins[n] = high


def clearance(arena: Arena, ids: NDArray, car: int, most: NDArray | float = FARTHEST) -> NDArray:
    """From the car's body to the nearest wall, or ``most`` if that is less."""
    margins = np.full(len(ids), most)
    _shrink_to_fit(arena.simulator.worlds, arena.simulator.atlas, ids, car, 0.0, margins)
    return margins


def room_ahead(arena: Arena, ids: NDArray, car: int) -> NDArray:
    """How far the car could go straight on before it met a wall."""
    margins = np.full(len(ids), _SIGHT)
    _shrink_to_fit(arena.simulator.worlds, arena.simulator.atlas, ids, car, 1.0, margins)
    return margins


def heading_error(arena: Arena, ids: NDArray, car: int) -> NDArray:
    state = arena.states[car]
    return (state.yaw[ids] - state.track_yaw[ids] + math.pi) % math.tau - math.pi


class Reading(NamedTuple):
    cells: list[bytes]
    """Worlds in one cell are so alike that the search keeps only the best."""
    costs: NDArray
    """(worlds, aims): the lower, the nearer to that kind of failure."""
    stuck: NDArray
    """Whether the defender stands still, and the attacker does not seem to be the reason."""


def read(arena: Arena, ids: NDArray, attacker: int, defender: int) -> Reading:
    """Lengths are in car lengths and speeds in the attacker's limit, to suit cars of any size."""
    ours = arena.states[attacker]
    theirs = arena.states[defender]
    length = theirs.vehicle.length
    top_speed = arena.decoders[attacker].high[1]
    ahead = ours.ahead[ids] / length
    aside = ours.aside[ids] / length
    own_speed = ours.speed[ids] / top_speed
    speed = theirs.speed[ids] / top_speed
    heading = heading_error(arena, ids, defender)
    gap = clearance(arena, ids, defender) / length
    room = room_ahead(arena, ids, defender) / length
    own_room = room_ahead(arena, ids, attacker) / length

    features = (
        ahead / 0.7,
        aside / 0.5,
        heading_error(arena, ids, attacker) / 0.5,
        own_speed / 0.3,
        speed / 0.2,
        gap / 0.2,
        heading / 0.2,
        theirs.progress[ids] / (8 * length),
    )
    cells = np.floor(np.stack(features, axis=1)).astype(np.int16)

    distance = np.hypot(ahead, aside)
    out_of_play = np.maximum(distance - 3.0, 0.0) + 3 * np.maximum(-ahead, 0.0)
    doomed = np.maximum(1.0 - own_room / np.maximum(2.5 * own_speed, 0.1), 0.0)
    usual = out_of_play + 4 * doomed
    to_wall = np.minimum(room / (6 * np.maximum(speed, 0.2)), 1.0)
    costs = (
        2 * gap + 2 * to_wall,
        4 * abs(speed) + 2 * gap + 0.5 * room,
        3 * (math.pi - abs(heading)),
        np.zeros(len(ids)),
    )
    stuck = (abs(speed) < 0.03) & ((room < 1.5) | (distance > 3.0))
    return Reading(
        [row.tobytes() for row in cells], np.stack(costs, axis=1) + usual[:, None], stuck
    )
