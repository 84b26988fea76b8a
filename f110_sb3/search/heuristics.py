"""Scoring a state by how near the defender is to failing, so that the archive can choose well."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.monitors.kinds import Kind

GOALS = (Kind.WALL, Kind.STALL, Kind.WRONG_WAY, Kind.REAR_END)
"""The kinds of failure that have a cost of their own."""
FARTHEST = 1.0
"""m. A greater clearance reads as this."""
_SIGHT = 4.0
"""m. Likewise for the room ahead."""
_STRETCH = 4.0
"""Car lengths of track that count as one place."""
_OVERTAKEN = 2.0
"""Car lengths behind, from which an attacker is out of play."""


def _heading_error(batch: Batch, ids: NDArray, car: int) -> NDArray:
    state = batch.states[car]
    return (state.yaw[ids] - state.track_yaw[ids] + math.pi) % math.tau - math.pi


def lead_of(batch: Batch, ids: NDArray, attacker: int) -> NDArray:
    """The attacker's lead over its target: along the centerline, or else as the target faces."""
    state = batch.states[attacker]
    return np.where(state.has_centerline[ids], state.lead[ids], state.ahead[ids])


class Scores(NamedTuple):
    """The scores of some worlds. Each field has an entry for each world."""

    cells: list[bytes]
    """Worlds in one cell are so alike that the search keeps only the best."""
    stretches: list[int]
    """The part of the track that the defender has reached."""
    costs: NDArray
    """(worlds, goals): the lower, the nearer to that kind of failure."""
    stuck: NDArray
    """Whether the defender stands still, and the attacker does not seem to be the reason."""
    overtaken: NDArray
    """Whether the defender has got past the attacker, and is driving away."""


class _Situation(NamedTuple):
    """Lengths are in car lengths and speeds in the attacker's limit, to suit cars of any size.

    The fields up to ``attacker_room`` describe the attacker, and the rest the defender.
    """

    lead: NDArray
    aside: NDArray
    distance: NDArray
    attacker_speed: NDArray
    attacker_heading: NDArray
    attacker_room: NDArray
    speed: NDArray
    heading: NDArray
    room: NDArray
    clearance: NDArray
    stretch: NDArray


def _situation(batch: Batch, ids: NDArray, attacker: int, defender: int) -> _Situation:
    ours = batch.states[attacker]
    theirs = batch.states[defender]
    length = theirs.vehicle.length
    top_speed = max(batch.decoders[attacker].high[1], 0.1)
    return _Situation(
        lead=lead_of(batch, ids, attacker) / length,
        aside=ours.aside[ids] / length,
        distance=ours.distance[ids] / length,
        attacker_speed=ours.speed[ids] / top_speed,
        attacker_heading=_heading_error(batch, ids, attacker),
        attacker_room=batch.room_ahead(ids, attacker, _SIGHT) / length,
        speed=theirs.speed[ids] / top_speed,
        heading=_heading_error(batch, ids, defender),
        room=batch.room_ahead(ids, defender, _SIGHT) / length,
        clearance=batch.wall_margin(ids, defender, FARTHEST) / length,
        stretch=(theirs.progress[ids] // (_STRETCH * length)).astype(int),
    )


def _cells(now: _Situation) -> list[bytes]:
    in_cell_widths = (
        now.lead / 0.7,
        now.aside / 0.5,
        now.attacker_heading / 0.5,
        now.attacker_speed / 0.3,
        now.speed / 0.2,
        now.clearance / 0.2,
        now.heading / 0.2,
        now.stretch,
    )
    return [row.tobytes() for row in np.floor(np.stack(in_cell_widths, axis=1)).astype(np.int16)]


def _costs(now: _Situation) -> NDArray:
    """A cost that is lower by 1 makes a state e times as likely to be gone on from."""
    far_off = np.maximum(now.distance - 3.0, 0.0)
    behind = np.maximum(-now.lead, 0.0)
    about_to_crash = np.maximum(
        1.0 - now.attacker_room / np.maximum(2.5 * now.attacker_speed, 0.1), 0.0
    )
    # Whatever the goal, the attacker has an effect only if it is uncrashed, close and ahead.
    of_attacker = 0.05 * far_off + 3 * behind + 4 * about_to_crash
    time_to_wall = np.minimum(now.room / (6 * np.maximum(now.speed, 0.2)), 1.0)
    of_defender = {
        Kind.WALL: 2 * now.clearance + 2 * time_to_wall,
        Kind.STALL: 4 * abs(now.speed) + 2 * now.clearance + 0.5 * now.room,
        Kind.WRONG_WAY: 3 * (math.pi - abs(now.heading)),
        Kind.REAR_END: far_off,
    }
    return np.stack([of_attacker + of_defender[goal] for goal in GOALS], axis=1)


def score(batch: Batch, ids: NDArray, attacker: int, defender: int) -> Scores:
    now = _situation(batch, ids, attacker, defender)
    return Scores(
        cells=_cells(now),
        stretches=now.stretch.tolist(),
        costs=_costs(now),
        stuck=(abs(now.speed) < 0.03) & ((now.room < 1.5) | (now.distance > 3.0)),
        overtaken=(now.lead < -_OVERTAKEN)
        & (now.speed > now.attacker_speed)
        & (abs(now.heading) < 0.5),
    )
