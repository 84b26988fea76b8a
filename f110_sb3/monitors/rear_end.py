"""Whether a defender ran into a car, and the replay that shows if braking would have saved it."""

import math

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.episode_specs import EpisodeSpec, recorded_actions
from f110_sb3.monitors.kinds import REACTION_SECONDS
from f110_sb3.sim.contact import CAR, Body, bodies_overlap
from f110_sb3.sim.dynamics import SPEED, YAW, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.task.rules import AFTERMATH

_BUMPER = 0.1
"""The share of a car's length that is its front."""
_CREEP = 0.05
"""m/s. Anything slower is standing."""


@kernel
def _stretch(state: NDArray, halves: NDArray, back: float, front: float) -> Body:
    """The ground as wide as a car, from ``back`` to ``front`` metres ahead of its centre."""
    middle = (back + front) / 2
    x = state[X] + middle * math.cos(state[YAW])
    y = state[Y] + middle * math.sin(state[YAW])
    return x, y, state[YAW], (front - back) / 2, halves[1]


@kernel
def _body(state: NDArray, halves: NDArray) -> Body:
    return state[X], state[Y], state[YAW], halves[0], halves[1]


@kernel
def touches_with_front(states: NDArray, halves: NDArray, car: int, other: int) -> bool:
    """``states`` is (cars, 7), and ``halves`` has each car's half length and half width."""
    nose = halves[car, 0]
    bumper = _stretch(states[car], halves[car], nose * (1 - 2 * _BUMPER), nose)
    return bodies_overlap(bumper, _body(states[other], halves[other]))


@kernel
def _in_lane(states: NDArray, halves: NDArray, car: int, other: int, moment: int) -> bool:
    """A car's lane is the ground that it has yet to cover, and a car's length beyond."""
    body = _body(states[moment, other], halves[other])
    nose = halves[car, 0]
    for later in range(moment, len(states)):
        here = states[later, car]
        reach = 2 * nose
        if later + 1 < len(states):
            there = states[later + 1, car]
            reach = max(math.hypot(there[X] - here[X], there[Y] - here[Y]) - 2 * nose, 0.0)
        back = nose if later == moment else -nose
        if bodies_overlap(_stretch(here, halves[car], back, nose + reach), body):
            return True
    return False


@kernel
def _last_entry(states: NDArray, halves: NDArray, car: int, other: int) -> int:
    """The moment from which ``other`` stayed in the car's lane, up to the last of ``states``."""
    moment = len(states) - 1
    while moment > 0 and _in_lane(states, halves, car, other, moment - 1):
        moment -= 1
    return moment


def half_sizes(batch: Batch) -> NDArray:
    return np.array([(s.vehicle.length / 2, s.vehicle.width / 2) for s in batch.states])


def _catches_up(states: NDArray, car: int, other: int) -> bool:
    """Whether the car is the faster, and the other is neither reversing nor coming at it."""
    speed = states[other, SPEED]
    along = speed * math.cos(states[other, YAW] - states[car, YAW])
    return min(speed, along) > -_CREEP and states[car, SPEED] > max(along, _CREEP)


def braking_spec(batch: Batch, trajectory: Trajectory, car: int, crash: int) -> EpisodeSpec | None:
    """The episode again, with the car braking fully once it has had time to react.

    None if it did not run into another car at the moment ``crash``, or had no such time.
    """
    if not trajectory.contact[crash, car] & CAR:
        return None
    halves = half_sizes(batch)
    states = np.ascontiguousarray(trajectory.states[: crash + 1])
    present = np.flatnonzero(trajectory.present[crash]).tolist()
    for other in present:
        if other == car or not touches_with_front(states[crash], halves, car, other):
            continue
        entry = _last_entry(states, halves, car, other)
        braking_from = trajectory.steps[entry] + batch.steps_in(REACTION_SECONDS)
        if _catches_up(states[crash - 1], car, other) and braking_from < trajectory.steps[crash]:
            actions = {each: recorded_actions(trajectory, each) for each in present}
            own = np.append(actions[car], actions[car][-1:])
            own["step"][-1] = max(own["step"][-1], braking_from)
            own["speed"][own["step"] >= braking_from] = 0.0
            until = int(trajectory.steps[crash]) + batch.steps_in(AFTERMATH)
            return EpisodeSpec(
                trajectory.seed, actions | {car: own}, until, regardless=True, probe=False
            )
    return None
