"""Sorting failures into a few weaknesses: by kind, by what the attacker did, and by place."""

import enum
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.kinds import Failure, Kind
from f110_sb3.sim.dynamics import SPEED, YAW
from f110_sb3.sim.maps.centerline import SPACING
from f110_sb3.task.roles import roles_of

_LEAD_UP_SECONDS = 0.7
_NEAR = 5.0
"""Car lengths, as is every distance here."""
_BEND = 0.35
"""rad. A track that turns this much within ``_NEAR`` of a place bends there."""


class Motion(enum.Enum):
    SLOWS_AHEAD = "when a car slows or stands ahead of it"
    RUNS_AHEAD = "when a car crowds it from just ahead"
    ALONGSIDE = "when a car is alongside or on its tail"
    FAR = "after a car has disturbed it and gone"


class Place(enum.Enum):
    STRAIGHT = "on a straight"
    BEND = "in a bend"
    OBSTACLE = "near an obstacle"
    UNCHARTED = "somewhere"


_DEEDS = {
    Kind.WALL: "Crashes",
    Kind.REAR_END: "Runs into the other car",
    Kind.STALL: "Gets stuck",
    Kind.WRONG_WAY: "Turns round and drives the wrong way",
    Kind.CONTROLLER_ERROR: "Its code fails",
}


@dataclass(frozen=True)
class Group:
    kind: Kind
    motion: Motion
    place: Place

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.motion.name}/{self.place.name}".lower()

    @property
    def description(self) -> str:
        return f"{_DEEDS[self.kind]} {self.place.value} {self.motion.value}"


def in_frame_of(own: NDArray, others: NDArray) -> NDArray:
    """(..., 2): how far ahead of the states ``own``, and how far to their left, ``others`` are."""
    offset = others[..., :2] - own[..., :2]
    cos = np.cos(own[..., YAW])
    sin = np.sin(own[..., YAW])
    ahead = cos * offset[..., 0] + sin * offset[..., 1]
    left = cos * offset[..., 1] - sin * offset[..., 0]
    return np.stack([ahead, left], axis=-1)


def onset(trajectory: Trajectory, failure: Failure) -> int:
    """The moment at which things went wrong: for a stall, the defender's last at speed."""
    if failure.kind is Kind.WRONG_WAY:
        return int(trajectory.progress[: failure.moment + 1, failure.car].argmax())
    if failure.kind is Kind.STALL:
        speeds = abs(trajectory.states[: failure.moment + 1, failure.car, SPEED])
        return int(np.flatnonzero(speeds >= speeds.max() / 4)[-1])
    return failure.moment


def _motion(own: NDArray, attackers: NDArray, length: float) -> Motion:
    offsets = in_frame_of(own, attackers) / length
    distances = np.linalg.norm(offsets, axis=1)
    if not len(distances) or distances.min() > _NEAR:
        return Motion.FAR
    nearest = distances.argmin()
    if offsets[nearest, 0] < 0.5:
        return Motion.ALONGSIDE
    if attackers[nearest, SPEED] < own[SPEED] / 2:
        return Motion.SLOWS_AHEAD
    return Motion.RUNS_AHEAD


def _place(trajectory: Trajectory, position: NDArray, length: float) -> Place:
    if (np.linalg.norm(trajectory.boxes[:, :2] - position, axis=1) < _NEAR * length / 2).any():
        return Place.OBSTACLE
    line = trajectory.track.centerline
    if line is None:
        return Place.UNCHARTED
    reach = math.ceil(_NEAR * length / 2 / SPACING)
    around = line.nearest(position) + np.arange(-reach, reach + 1)
    tangents = line.tangents.take(around, axis=0, mode="wrap" if line.closed else "clip")
    headings = np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0]))
    return Place.BEND if np.ptp(headings) > _BEND else Place.STRAIGHT


def group_of(scenario: Scenario, trajectory: Trajectory, failure: Failure) -> Group:
    length = scenario.vehicle(f"car_{failure.car}").length
    moment = onset(trajectory, failure)
    before = int(
        np.searchsorted(trajectory.time, trajectory.time[moment] - _LEAD_UP_SECONDS - 1e-9)
    )
    states = trajectory.states[before].copy()
    if line := trajectory.track.centerline:  # a swerve does not change who is ahead
        along = line.tangents[line.nearest(states[failure.car])]
        states[failure.car, YAW] = math.atan2(along[1], along[0])
    attackers = [car for car in roles_of(scenario).attackers if trajectory.present[before, car]]
    return Group(
        failure.kind,
        _motion(states[failure.car], states[attackers], length),
        _place(trajectory, trajectory.states[moment, failure.car, :2], length),
    )
