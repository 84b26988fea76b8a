"""Checking the shortcuts against a fresh process, before a controller drives its first episode.

The controller is given a short series of inputs, in which another car weaves ever closer. A fresh
process answers them once. Then a runner answers them as it would in use: in a world that has held
another episode, beside a running one, and again from a snapshot. The first way of running that
gives the same answers is the one that is used.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from f110_sb3.controllers.spec import (
    Car,
    Command,
    ControllerSpec,
    EpisodeState,
    Observations,
    Runner,
    SensorSpec,
)

_CALLS = 30
_SNAPSHOT_AFTER = 12
_WARM_UP_CALLS = 6
_SEEDS = (2**31 - 2, 2**31 - 3)
_DISTANCES = (2.5, 0.35)
"""m. From the lidar to the other car, at the first call and at the last."""
_WIDEST_BEARING = 1.2
_CALLS_IN_A_WEAVE = 8
_HALF_WIDTH = 0.2
_TOP_SPEED = 2.5
_X, _Y, _SPEED, _YAW = (Car._fields.index(name) for name in ("x", "y", "speed", "yaw"))
WHY_IT_DIFFERS = (
    "it depends on something outside its episode, such as a file that it writes, a thread, "
    "os.urandom or SystemRandom"
)

Answer = Command | str | None
"""A command, the message of an error, or None where the controller was silent."""


@dataclass(frozen=True)
class RunMode:
    """One way to run a controller."""

    make_runner: Callable[[ControllerSpec], Runner]
    copies: bool
    notice: str = ""
    """What to tell the user if the modes before it had to be given up."""

    def runner(self, spec: ControllerSpec) -> Runner:
        return self.make_runner(replace(spec, copies=self.copies))


class Verification(NamedTuple):
    mode: int
    """The index of the first mode that behaves as a fresh process does."""
    repeats: bool
    """Whether two fresh processes agree with each other."""


class _Trial(NamedTuple):
    state: EpisodeState
    inputs: Observations


def _inputs_near_a_car(start: Observations, sensors: SensorSpec, side: int) -> Observations:
    """Made-up inputs that follow one real row. The other car first passes on ``side``, 1 or -1."""
    call = np.arange(_CALLS)
    rows = start.rows(np.zeros(_CALLS, int))
    bearing = side * _WIDEST_BEARING * np.sin(2 * np.pi * (call + 1) / _CALLS_IN_A_WEAVE)
    distance = np.linspace(*_DISTANCES, _CALLS)
    angles = np.linspace(-sensors.fov / 2, sensors.fov / 2, sensors.beams)
    sway = 1 + 0.2 * side * np.sin(call / 3)[:, None] * np.sin(angles)
    walls = np.minimum(rows.scans[0] * sway, sensors.range)
    is_hidden = np.abs(angles - bearing[:, None]) < np.arctan(_HALF_WIDTH / distance)[:, None]
    rows.scans[0][:] = np.where(is_hidden, np.minimum(walls, distance[:, None]), walls)

    own = rows.cars[:, 0]
    own[:, _SPEED] = np.linspace(0, min(_TOP_SPEED, sensors.high[1]), _CALLS)
    travelled = np.cumsum(own[:, _SPEED]) * sensors.period
    own[:, _X] += travelled * np.cos(own[:, _YAW])
    own[:, _Y] += travelled * np.sin(own[:, _YAW])
    if rows.cars.shape[1] > 1:
        other = rows.cars[:, 1]
        other[:] = own
        other[:, _X] += distance * np.cos(own[:, _YAW] + bearing)
        other[:, _Y] += distance * np.sin(own[:, _YAW] + bearing)
    rows.times[:] = call * sensors.period
    return rows


def _trial(
    states: Sequence[EpisodeState], starts: Observations, row: int, sensors: SensorSpec, number: int
) -> _Trial:
    """Trial 0 or 1, from one real episode's start."""
    state = EpisodeState(seed=_SEEDS[number], map=states[row]["map"], drawn=states[row]["drawn"])
    start = starts.rows(slice(row, row + 1))
    return _Trial(state, _inputs_near_a_car(start, sensors, side=1 - 2 * number))


def _answers(
    runner: Runner, world: int, state: EpisodeState | None, inputs: Observations
) -> Iterator[Answer]:
    """The controller's answer to each row, up to its first error."""
    for row in range(len(inputs)):
        one = replace(inputs.rows(slice(row, row + 1)), worlds=np.array([world]))
        replies = runner.act({world: state} if state and row == 0 else {}, one)
        if replies.errors or replies.interrupted:
            yield replies.errors[world].message if replies.errors else "interrupted"
            return
        yield replies.commands.get(world)


def _agrees(
    runner: Runner, trial: _Trial, other: _Trial, truth: list[Answer], copies: bool
) -> bool:
    """Whether the runner's shortcuts give the true answers. Worlds 0 and 1 share a process."""
    early = slice(min(_SNAPSHOT_AFTER, len(truth) // 2))
    late = slice(early.stop, len(truth))
    list(_answers(runner, 0, other.state, other.inputs.rows(slice(_WARM_UP_CALLS))))
    neighbour = _answers(runner, 1, other.state, other.inputs)
    answers = []
    for answer in _answers(runner, 0, trial.state, trial.inputs.rows(early)):
        answers.append(answer)
        next(neighbour, None)
    if answers != truth[early]:
        return False
    snapshot = runner.capture([0]).get(0) if copies and answers else None
    start = None if answers else trial.state
    if list(_answers(runner, 0, start, trial.inputs.rows(late))) != truth[late]:
        return False
    if snapshot is None or "memory" not in snapshot:
        return True
    # World 1 holds another episode, and world 2 has held none.
    forks = (list(_answers(runner, world, snapshot, trial.inputs.rows(late))) for world in (1, 2))
    return all(fork == truth[late] for fork in forks)


def verify(
    spec: ControllerSpec,
    modes: Sequence[RunMode],
    states: Sequence[EpisodeState],
    starts: Observations,
) -> Verification | None:
    """Find the first of ``modes`` that behaves as the last does, which takes no shortcut.

    Args:
        spec: The controller.
        modes: The ways to run it, the fastest first.
        states: The starts of some real episodes. Their maps and parameters are used.
        starts: The first inputs of those episodes, a row for each.

    Returns:
        None if the controller fails its first call, so that nothing can be compared.
    """
    spec = replace(spec, log=os.devnull, observer=None)
    # The dry run was on map 0, so the trial takes another map if it can.
    rows = sorted(range(len(states)), key=lambda row: states[row]["map"])
    trial = _trial(states, starts, rows[-1], spec.sensors, 0)
    other = _trial(states, starts, rows[0], spec.sensors, 1)

    def fresh_answers(calls: int) -> list[Answer]:
        with contextlib.closing(modes[-1].runner(spec)) as runner:
            return list(_answers(runner, 0, trial.state, trial.inputs.rows(slice(calls))))

    # An error is left out, as a hang would cost its time limit again in each comparison.
    truth: list[Answer] = [
        answer for answer in fresh_answers(_CALLS) if not isinstance(answer, str)
    ]
    if not truth:
        return None
    other = other._replace(inputs=other.inputs.rows(slice(len(truth))))
    for index, mode in enumerate(modes[:-1]):
        with contextlib.closing(mode.runner(spec)) as runner:
            if _agrees(runner, trial, other, truth, mode.copies):
                return Verification(index, repeats=True)
        if index == 0 and fresh_answers(len(truth)) != truth:
            return Verification(
                next(n for n, one in enumerate(modes) if not one.copies), repeats=False
            )
    return Verification(len(modes) - 1, repeats=True)
