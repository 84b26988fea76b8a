"""When each car decides, and taking its command when it does.

A world moves in ticks. A tick ends at the next control period or at any car's next decision,
whichever comes first. A decision falls on the first physics step at or after its exact time, so a
rate such as 40 Hz is kept on average at any timestep.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.jit import kernel
from f110_sb3.sim.streams import normal_pair

PER_CAR = np.dtype([("decision_steps", "f8"), ("decisions", "i8")])
"""One car's physics steps between decisions, and the decisions that it has made."""


class Schedule(NamedTuple):
    action_repeat: int
    clock: NDArray
    """(N,): the planned physics steps so far. It ignores ticks that an event cut short."""
    per_car: NDArray
    """(N, C) of PER_CAR."""
    due: NDArray
    """(N, C): whether the car decides now."""
    moved: NDArray
    """(N,): whether the world took part in the latest tick or reset."""
    scanned: NDArray
    """(N, C): whether the car scanned in it."""


class Controls(NamedTuple):
    requested: NDArray
    """(C, N, 2): what each driver last asked for."""
    commands: NDArray
    """(N, C, 2): what each car holds."""
    limits: NDArray
    """(C, 2, 2): the lowest and the highest command."""
    noise: NDArray
    """(C, 2): the standard deviation added to a command."""
    streams: NDArray
    """(C,): the random stream of that noise."""


def new_schedule(worlds: int, decision_steps: list[float], action_repeat: int) -> Schedule:
    shape = (worlds, len(decision_steps))
    per_car = np.zeros(shape, PER_CAR)
    per_car["decision_steps"] = decision_steps
    return Schedule(
        action_repeat=action_repeat,
        clock=np.zeros(worlds, np.int64),
        per_car=per_car,
        due=np.zeros(shape, bool),
        moved=np.zeros(worlds, bool),
        scanned=np.zeros(shape, bool),
    )


@kernel
def _next_decision(cars: NDArray, c: int) -> int:
    return math.ceil(cars[c].decisions * cars[c].decision_steps - 1e-6)


@kernel
def _take_command(i: int, c: int, controls: Controls, seed: int, tick: int) -> None:
    steer = controls.requested[c, i, 0]
    speed = controls.requested[c, i, 1]
    if controls.noise[c, 0] > 0.0:
        for_steer, for_speed = normal_pair(seed, controls.streams[c], tick)
        steer += for_steer * controls.noise[c, 0]
        speed += for_speed * controls.noise[c, 1]
    limits = controls.limits[c]
    controls.commands[i, c, 0] = min(max(steer, limits[0, 0]), limits[1, 0])
    controls.commands[i, c, 1] = min(max(speed, limits[0, 1]), limits[1, 1])


@kernel
def start_episode(i: int, schedule: Schedule) -> None:
    """In a world that has been reset, every car scans and decides."""
    for c in range(schedule.due.shape[1]):
        schedule.scanned[i, c] = schedule.moved[i]
        if schedule.moved[i]:
            schedule.clock[i] = 0
            schedule.per_car[i, c].decisions = 0
            schedule.due[i, c] = True


@kernel
def start_tick(
    i: int,
    schedule: Schedule,
    controls: Controls,
    step_mask: NDArray,
    world: NDArray,
    episodes: NDArray,
    until: NDArray,
) -> None:
    """Take the commands that are due, and set the physics step at which the tick ends."""
    episode = episodes[i]
    cars = schedule.per_car[i]
    episode.ended = 0
    episode.dt = 0.0
    for c in range(len(cars)):
        schedule.scanned[i, c] = False
    schedule.moved[i] = step_mask[i] and world[i].step < episode.deadline
    until[i] = world[i].step
    if not schedule.moved[i] or episode.aborted:
        return
    period_end = (schedule.clock[i] // schedule.action_repeat + 1) * schedule.action_repeat
    end = period_end
    for c in range(len(cars)):
        if schedule.due[i, c]:
            _take_command(i, c, controls, world[i].noise_seed, episode.periods)
            cars[c].decisions += 1
        end = min(end, _next_decision(cars, c))
    for c in range(len(cars)):
        schedule.due[i, c] = _next_decision(cars, c) == end
        schedule.scanned[i, c] = schedule.due[i, c] or end == period_end
    until[i] = min(world[i].step + end - schedule.clock[i], episode.deadline)
    schedule.clock[i] = end


@kernel
def hold_first_commands(i: int, controls: Controls) -> None:
    """Until its driver first answers, a car goes straight on at its starting speed."""
    for c in range(len(controls.requested)):
        for k in range(2):
            controls.requested[c, i, k] = controls.commands[i, c, k]
