"""Watching a batch: where each car is relative to its target, and whether the episode is over."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.dynamics import SPEED, STEER, YAW, YAW_RATE, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.stepping import Worlds
from f110_sb3.task.rules import RUNNING, Event

RELATIVE = (
    "target_x",
    "target_y",
    "ahead",
    "aside",
    "heading_sin",
    "heading_cos",
    "target_speed",
    "target_steer",
    "target_yaw_rate",
    "distance",
    "lead",
)
"""The columns that ``relate`` writes. ``State`` explains them."""
PRINCIPAL, RIVAL = 1, 2

EPISODE = np.dtype(
    [(name, "i8") for name in ("outcome", "ended", "deadline", "periods", "seen_step")]
    + [("dt", "f8")],
)
"""One world's episode. ``ended`` and ``dt`` describe the latest control period."""

# Plain integers, for Numba.
_PRINCIPAL_CRASHED, _RIVAL_CRASHED = Event.PRINCIPAL_CRASHED.value, Event.RIVAL_CRASHED.value
_PRINCIPALS_FINISHED, _RIVAL_FINISHED = Event.PRINCIPALS_FINISHED.value, Event.RIVAL_FINISHED.value
_PRINCIPALS_IDLE, _OUT_OF_TIME = Event.PRINCIPALS_IDLE.value, Event.OUT_OF_TIME.value
_RIVAL_AHEAD = Event.RIVAL_AHEAD.value


class Rules(NamedTuple):
    sides: NDArray
    """(C,): PRINCIPAL, RIVAL or 0."""
    targets: NDArray
    """(C,): each car's target, or itself if it has none."""
    table: NDArray
    timestep: float
    patience: int
    survive_steps: int


@kernel
def _relate(w: Worlds, maps: NDArray, targets: NDArray, i: int, out: NDArray) -> None:
    m = maps[w.world[i].map]
    for c in range(len(targets)):
        me, other, row = w.state[i, c], w.state[i, targets[c]], out[i, c]
        dx, dy = other[X] - me[X], other[Y] - me[Y]
        if w.car[i, targets[c]].absent:
            dx, dy = -1e3, 0.0  # out of every term's reach
        cos, sin = math.cos(me[YAW]), math.sin(me[YAW])
        turn_sin, turn_cos = math.sin(other[YAW] - me[YAW]), math.cos(other[YAW] - me[YAW])
        x, y = cos * dx + sin * dy, cos * dy - sin * dx
        row[0], row[1] = x, y
        row[2], row[3] = -(turn_cos * x + turn_sin * y), turn_sin * x - turn_cos * y
        row[4], row[5] = turn_sin, turn_cos
        row[6], row[7], row[8] = other[SPEED], other[STEER], other[YAW_RATE]
        row[9] = math.sqrt(dx * dx + dy * dy)
        # From the gap at the start and the progress since, so that it does not wrap on a loop.
        mine, theirs = w.car[i, c], w.car[i, targets[c]]
        at_start = (mine.s - mine.progress) - (theirs.s - theirs.progress)
        if m.closed:
            at_start -= m.length * math.floor(at_start / m.length + 0.5)
        row[10] = at_start + mine.progress - theirs.progress


@kernel
def begin(
    w: Worlds,
    maps: NDArray,
    rules: Rules,
    episodes: NDArray,
    out: NDArray,
    ids: NDArray,
    steps: int,
) -> None:
    """Start episodes of at most ``steps`` physics steps in the worlds ``ids``."""
    for i in ids:
        episode = episodes[i]
        episode.outcome, episode.deadline, episode.dt = RUNNING, steps, 0.0
        episode.ended = episode.periods = episode.seen_step = 0
        _relate(w, maps, rules.targets, i, out)


@kernel
def judge(w: Worlds, maps: NDArray, rules: Rules, episodes: NDArray, out: NDArray) -> None:
    """Update every world that has moved. An outcome, once given, stands."""
    for i in range(len(episodes)):
        episode, step = episodes[i], w.world[i].step
        elapsed, episode.seen_step = step - episode.seen_step, step
        episode.ended, episode.dt = 0, 0.0
        if elapsed == 0:
            continue
        episode.periods += 1
        _relate(w, maps, rules.targets, i, out)
        if episode.outcome != RUNNING:
            continue
        episode.dt = elapsed * rules.timestep
        events, leads, finished, idle = 0, 0, 0, 0
        for c in range(len(rules.sides)):
            car = w.car[i, c]
            if rules.sides[c] == PRINCIPAL and not car.absent:
                leads += 1
                finished += car.finished
                idle += car.slow_steps >= rules.patience
                events |= _PRINCIPAL_CRASHED * (car.contact != 0) | _RIVAL_AHEAD * (
                    out[i, c, 10] < 0.0
                )
            elif rules.sides[c] == RIVAL:
                events |= _RIVAL_FINISHED * car.finished
                if car.contact:
                    end = car.crash_step + rules.survive_steps
                    episode.deadline = (
                        min(end, episode.deadline) if events & _RIVAL_CRASHED else end
                    )
                    events |= _RIVAL_CRASHED
        if leads:
            events |= _PRINCIPALS_FINISHED * (finished == leads) | _PRINCIPALS_IDLE * (
                idle == leads
            )
        episode.outcome = rules.table[events | _OUT_OF_TIME * (step >= episode.deadline)]
        if episode.outcome != RUNNING:
            episode.ended, episode.deadline = 1, step
