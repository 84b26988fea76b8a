"""The kernels that find where each car is relative to its target, and end episodes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.dynamics import SPEED, STEER, YAW, YAW_RATE, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.stepping import Worlds
from f110_sb3.sim.trigonometry import sine_and_cosine
from f110_sb3.task.roles import EGO, OPPONENT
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
_LEAD = RELATIVE.index("lead")

EPISODE = np.dtype(
    [(name, "i8") for name in ("outcome", "ended", "deadline", "periods", "seen_step", "aborted")]
    + [("dt", "f8")],
)
"""One world's episode. ``periods`` counts ticks, and ``ended`` and ``dt`` describe the latest.

``deadline`` is the physics step at which the world stops moving, and ``seen_step`` the one at which
it was last judged. ``aborted`` is set when a controller fails, and ends the episode at once.
"""

# Plain integers, for Numba.
_EGO_CRASHED = Event.EGO_CRASHED.value
_OPPONENT_CRASHED = Event.OPPONENT_CRASHED.value
_EGOS_FINISHED = Event.EGOS_FINISHED.value
_OPPONENT_FINISHED = Event.OPPONENT_FINISHED.value
_EGOS_IDLE = Event.EGOS_IDLE.value
_OUT_OF_TIME = Event.OUT_OF_TIME.value
_OPPONENT_AHEAD = Event.OPPONENT_AHEAD.value


class Rules(NamedTuple):
    sides: NDArray
    """(C,): EGO, OPPONENT or BYSTANDER."""
    targets: NDArray
    """(C,): each car's target, or itself if it has none."""
    table: NDArray
    timestep: float
    max_steps: int
    patience: int
    survive_steps: int
    timeout: int
    """The outcome of an aborted episode."""


@kernel
def relate(i: int, w: Worlds, maps: NDArray, targets: NDArray, out: NDArray) -> None:
    m = maps[w.world[i].map]
    for c in range(len(targets)):
        me = w.state[i, c]
        other = w.state[i, targets[c]]
        dx = other[X] - me[X]
        dy = other[Y] - me[Y]
        if w.car[i, targets[c]].absent:  # put it too far away for any reward or observation
            dx = -1e3
            dy = 0.0
        sin, cos = sine_and_cosine(me[YAW])
        turn_sin, turn_cos = sine_and_cosine(other[YAW] - me[YAW])
        x = cos * dx + sin * dy
        y = cos * dy - sin * dx
        # From the gap at the start and the progress since, so that it does not wrap on a loop.
        mine = w.car[i, c]
        theirs = w.car[i, targets[c]]
        at_start = (mine.s - mine.progress) - (theirs.s - theirs.progress)
        if m.closed:
            at_start -= m.length * math.floor(at_start / m.length + 0.5)
        columns = (
            x,
            y,
            -(turn_cos * x + turn_sin * y),
            turn_sin * x - turn_cos * y,
            turn_sin,
            turn_cos,
            other[SPEED],
            other[STEER],
            other[YAW_RATE],
            math.sqrt(dx * dx + dy * dy),
            at_start + mine.progress - theirs.progress,
        )
        for k, value in enumerate(columns):
            out[i, c, k] = value


@kernel
def begin(
    i: int, w: Worlds, maps: NDArray, rules: Rules, episodes: NDArray, relative: NDArray
) -> None:
    episode = episodes[i]
    episode.outcome = RUNNING
    episode.deadline = rules.max_steps
    episode.dt = 0.0
    episode.ended = episode.periods = episode.seen_step = episode.aborted = 0
    relate(i, w, maps, rules.targets, relative)


@kernel
def _events(i: int, w: Worlds, rules: Rules, episodes: NDArray, relative: NDArray) -> int:
    """The ``Event`` flags of a world. An opponent's crash starts the wait of `survive_time`."""
    episode = episodes[i]
    events = 0
    egos = finished = idle = 0
    for c in range(len(rules.sides)):
        car = w.car[i, c]
        if rules.sides[c] == EGO and not car.absent:
            egos += 1
            finished += car.finished
            idle += car.slow_steps >= rules.patience
            events |= _EGO_CRASHED * (car.contact != 0)
            events |= _OPPONENT_AHEAD * (relative[i, c, _LEAD] < 0.0)
        elif rules.sides[c] == OPPONENT:
            events |= _OPPONENT_FINISHED * car.finished
            if car.contact:
                end = car.crash_step + rules.survive_steps
                episode.deadline = min(end, episode.deadline) if events & _OPPONENT_CRASHED else end
                events |= _OPPONENT_CRASHED
    if egos:
        events |= _EGOS_FINISHED * (finished == egos)
        events |= _EGOS_IDLE * (idle == egos)
    return events | _OUT_OF_TIME * (w.world[i].step >= episode.deadline)


@kernel
def judge(
    i: int,
    w: Worlds,
    maps: NDArray,
    rules: Rules,
    episodes: NDArray,
    relative: NDArray,
    scanned: NDArray,
) -> None:
    """Update a world after a tick. An outcome, once given, stands."""
    episode = episodes[i]
    step = w.world[i].step
    elapsed = step - episode.seen_step
    episode.seen_step = step
    episode.periods += elapsed > 0
    relate(i, w, maps, rules.targets, relative)
    if episode.outcome != RUNNING:
        return
    episode.dt = elapsed * rules.timestep
    if episode.aborted:
        episode.outcome = rules.timeout
    else:
        episode.outcome = rules.table[_events(i, w, rules, episodes, relative)]
    if episode.outcome != RUNNING:
        episode.ended = 1
        episode.deadline = step
        for c in range(len(rules.sides)):  # for the last observations
            scanned[i, c] = True
