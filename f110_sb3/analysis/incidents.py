"""What went wrong in an episode, whoever is to blame, and sorting that into a few groups."""

import enum
import math
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.kinds import Failure, Kind
from f110_sb3.monitors.monitor import Finding
from f110_sb3.sim.contact import CAR
from f110_sb3.sim.dynamics import SPEED, YAW
from f110_sb3.sim.maps.centerline import SPACING
from f110_sb3.task.roles import roles_of

CONTACT: Final = "contact"
"""The cars touch, and it is no `rear_end`. A search ignores this, and `stress` counts it."""
IncidentKind = Kind | Literal["contact"]

_LEAD_UP_SECONDS = 0.7
_NEAR = 5.0
"""Car lengths, as is every distance here."""
_BEND = 0.35
"""rad. A track that turns this much within ``_NEAR`` of a place bends there."""


@dataclass(frozen=True)
class Incident:
    """A failure of a defender, or a crash for which the monitor does not blame it."""

    kind: IncidentKind
    car: int
    moment: int
    """An index into the episode's trajectory."""

    @classmethod
    def of(cls, failure: Failure, trajectory: Trajectory) -> "Incident":
        touches = (
            failure.kind is Kind.WALL and trajectory.contact[failure.moment, failure.car] & CAR
        )
        return cls(CONTACT if touches else failure.kind, failure.car, failure.moment)

    @property
    def is_crash(self) -> bool:
        return self.kind in (Kind.WALL, Kind.REAR_END, CONTACT)

    def onset(self, trajectory: Trajectory) -> int:
        """The moment of a crash, of turning round, or the last at speed before a stall."""
        if self.kind is Kind.WRONG_WAY:
            return int(trajectory.progress[: self.moment + 1, self.car].argmax())
        if self.kind is Kind.STALL:
            speeds = abs(trajectory.states[: self.moment + 1, self.car, SPEED])
            return int(np.flatnonzero(speeds >= speeds.max() / 4)[-1])
        return self.moment


def incident_in(finding: Finding) -> Incident | None:
    """The failure that the monitor found, or else the first thing that went wrong regardless."""
    failure = finding.failure or finding.first_failure
    if failure is None:
        return None
    incident = Incident.of(failure, finding.trajectory)
    # After its outcome an episode is played on only to judge that outcome.
    is_too_late = incident.is_crash and incident.moment > finding.trajectory.end
    return None if is_too_late and not finding.failure else incident


class Motion(enum.Enum):
    SLOWS_AHEAD = "when a car slows or stands ahead of it"
    RUNS_AHEAD = "when a car drives just ahead of it"
    ALONGSIDE = "when a car is alongside or on its tail"
    FAR = "after a car has disturbed it and gone"
    ALONE = "with no attacker on the track"


class TrackFeature(enum.Enum):
    STRAIGHT = "on a straight"
    BEND = "in a bend"
    OBSTACLE = "near an obstacle"
    UNCHARTED = "somewhere"


_WHAT_HAPPENS: dict[IncidentKind, str] = {
    Kind.WALL: "Crashes",
    Kind.REAR_END: "Runs into the other car",
    CONTACT: "Touches the other car",
    Kind.STALL: "Gets stuck",
    Kind.WRONG_WAY: "Turns round and drives the wrong way",
    Kind.CONTROLLER_ERROR: "Its code fails",
}


@dataclass(frozen=True)
class Group:
    """Incidents of one kind, with the attacker doing the same, at the same sort of place."""

    kind: IncidentKind
    motion: Motion
    place: TrackFeature

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.motion.name}/{self.place.name}".lower()

    @property
    def description(self) -> str:
        return f"{_WHAT_HAPPENS[self.kind]} {self.place.value} {self.motion.value}"


def in_frame_of(own: NDArray, others: NDArray) -> NDArray:
    """(..., 2): how far ahead of the states ``own``, and how far to their left, ``others`` are."""
    offset = others[..., :2] - own[..., :2]
    cos = np.cos(own[..., YAW])
    sin = np.sin(own[..., YAW])
    ahead = cos * offset[..., 0] + sin * offset[..., 1]
    left = cos * offset[..., 1] - sin * offset[..., 0]
    return np.stack([ahead, left], axis=-1)


def moment_before(trajectory: Trajectory, moment: int, seconds: float) -> int:
    """The first moment that is at most ``seconds`` before ``moment``."""
    return int(np.searchsorted(trajectory.time, trajectory.time[moment] - seconds - 1e-9))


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


def _place(trajectory: Trajectory, position: NDArray, length: float) -> TrackFeature:
    if (np.linalg.norm(trajectory.boxes[:, :2] - position, axis=1) < _NEAR * length / 2).any():
        return TrackFeature.OBSTACLE
    line = trajectory.track.centerline
    if line is None:
        return TrackFeature.UNCHARTED
    reach = math.ceil(_NEAR * length / 2 / SPACING)
    around = line.nearest(position) + np.arange(-reach, reach + 1)
    tangents = line.tangents.take(around, axis=0, mode="wrap" if line.closed else "clip")
    headings = np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0]))
    return TrackFeature.BEND if np.ptp(headings) > _BEND else TrackFeature.STRAIGHT


def group_of(scenario: Scenario, trajectory: Trajectory, incident: Incident) -> Group:
    length = scenario.vehicle(f"car_{incident.car}").length
    onset = incident.onset(trajectory)
    place = _place(trajectory, trajectory.states[onset, incident.car, :2], length)
    attackers = roles_of(scenario).attackers
    if trajectory.absent[attackers].all():
        return Group(incident.kind, Motion.ALONE, place)
    before = moment_before(trajectory, onset, _LEAD_UP_SECONDS)
    own = trajectory.states[before, incident.car].copy()
    if line := trajectory.track.centerline:  # a swerve does not change who is ahead
        along = line.tangents[line.nearest(own)]
        own[YAW] = math.atan2(along[1], along[0])
    present = [car for car in attackers if trajectory.present[before, car]]
    return Group(incident.kind, _motion(own, trajectory.states[before, present], length), place)
