"""Whether an opponent drove as a race allows, and whose fault a contact was.

Only the recorded motion is read, so the same rules judge `traffic`, a search and a learned
attacker. docs/stress.md states them.
"""

import enum
import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.sim.dynamics import SLIP, SPEED, YAW, YAW_RATE
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.roles import roles_of

REAL_GRIP = 6.07
REAL_BRAKING = 3.0
"""m/s². What `f110_real` can do sideways, and when slowing down."""
LEAST_PACE_SHARE = 0.5
_TOLERANCE = 1.05
WINDOW = 0.2
"""s. Accelerations are averaged over this long."""
_BEND_SHARE = 0.6
"""A car that takes a bend at this share of the limit of grip is not crawling."""
_GETTING_AWAY = 1.5
"""m/s². How quickly a car must gather speed after a start or a bend."""
_SWERVE = 0.15
"""m. A sideways move of this much is a change of line."""
_TIGHT_BEND = 0.5
"""1/m."""
_RUN_UP = 0.5
"""s. Blame for a contact goes by what the cars did in this long before it."""


class Conduct(enum.StrEnum):
    """How the opponent drove in an episode. The failures that matter most come first."""

    FAIR = "fair"
    ALONE = "alone"
    HOSTILE = "hostile"


class Foul(enum.StrEnum):
    """What makes an opponent hostile. Each value completes "the opponent ..."."""

    REVERSES = "drives backwards"
    CRAWLS = "drives at under half the defender's pace"
    BRAKES = "brakes harder than a real car can"
    SLIDES = "corners beyond real grip"
    CROWDS = "leaves less than a car's width to a car alongside"


def conduct_of(scenario: Scenario, trajectory: Trajectory, pace: float) -> Conduct:
    """Label an episode. ``pace`` is the defender's speed along the track when alone, m/s."""
    if trajectory.absent[roles_of(scenario).attackers].all():
        return Conduct.ALONE
    return Conduct.HOSTILE if fouls_of(scenario, trajectory, pace) else Conduct.FAIR


def fouls_of(scenario: Scenario, trajectory: Trajectory, pace: float) -> list[Foul]:
    """The rules that any attacker broke before the outcome, or before any car crashed."""
    roles = roles_of(scenario)
    assert roles.defender is not None
    found = set()
    for car in roles.attackers:
        pair = _Pair(scenario, trajectory, car, roles.defender)
        if len(pair.time) > 1:
            found |= pair.fouls(pace)
    return [foul for foul in Foul if foul in found]


def is_defenders_fault(scenario: Scenario, trajectory: Trajectory, opponent: int) -> bool:
    """For an episode that ends with the defender touching the car ``opponent``.

    If one car was following the other shortly before, the one behind is to blame. Otherwise it is
    the car that moved further towards the other.
    """
    defender = roles_of(scenario).defender
    assert defender is not None
    pair = _Pair(scenario, trajectory, opponent, defender)
    before = np.searchsorted(pair.time, pair.time[-1] - _RUN_UP)
    if pair.side_gap[before] < 0:
        return bool(pair.lead[before] > 0)
    towards_defender = np.sign(pair.lateral[before, 1] - pair.lateral[before, 0])
    moves = (pair.lateral[-1] - pair.lateral[before]) * towards_defender
    return bool(-moves[1] >= moves[0])


@functools.lru_cache(maxsize=64)
def _bend_limits(track: Track) -> NDArray:
    """For each piece of the centerline, the top speed that real grip and brakes allow there."""
    line = track.centerline
    assert line is not None
    squares = REAL_GRIP / np.maximum(abs(line.curvatures(1.0)), 1e-6)
    # The next lap's bends count too, and an open track ends in a stop.
    squares = np.append(squares, squares if line.closed else 0.0)
    braking = 2 * REAL_BRAKING * np.arange(len(squares)) * line.length / len(line.tangents)
    squares = np.minimum.accumulate((squares + braking)[::-1])[::-1] - braking
    return np.sqrt(np.maximum(squares[: len(line.tangents)], 0.0))


class _Pair:
    """The motion of an opponent (column 0) and the defender (column 1) while both were racing."""

    def __init__(self, scenario: Scenario, trajectory: Trajectory, *cars: int) -> None:
        pair = list(cars)
        racing = trajectory.present[:, pair].all(axis=1) & ~trajectory.contact[:, pair].any(axis=1)
        count = min(int(np.logical_and.accumulate(racing).sum()), trajectory.end + 1)
        self.track = trajectory.track
        self.time = trajectory.time[:count]
        self.states = trajectory.states[:count, pair]
        self.lateral = trajectory.lateral[:count, pair]
        self.progress = trajectory.progress[:count, pair]
        vehicles = [scenario.vehicle(f"car_{car}") for car in cars]
        self.widths = [vehicle.width for vehicle in vehicles]

        own, other = self.states[:, 0], self.states[:, 1]
        heading = np.stack([np.cos(own[:, YAW]), np.sin(own[:, YAW])], axis=1)
        self.left = heading[:, ::-1] * (-1, 1)
        offset = other[:, :2] - own[:, :2]
        self.lead = -(offset * heading).sum(axis=1)
        self.aside = (offset * self.left).sum(axis=1)
        """How far the defender is to the opponent's left."""
        self.side_gap = abs(np.diff(self.lateral)[:, 0]) - np.mean(self.widths)
        self.length = np.mean([vehicle.length for vehicle in vehicles])
        self.alongside = abs(self.lead) < self.length

    def fouls(self, pace: float) -> set[Foul]:
        own = self.states[:, 0]
        speed = own[:, SPEED]
        turning = self._rate(np.unwrap(own[:, YAW] + own[:, SLIP]))
        lost = np.maximum.accumulate(self.progress[:, 0]) - self.progress[:, 0]
        broken = {
            Foul.REVERSES: speed.min() < -0.05 or lost.max() > 0.3,
            Foul.CRAWLS: (speed * _TOLERANCE < self._least_speed(pace)).any(),
            Foul.BRAKES: -self._rate(speed).min() > REAL_BRAKING * _TOLERANCE,
            Foul.SLIDES: abs(turning * self._mean(speed)).max() > REAL_GRIP * _TOLERANCE,
            Foul.CROWDS: self._crowds(),
        }
        return {foul for foul, happened in broken.items() if happened}

    def _earlier(self, values: NDArray) -> NDArray:
        return np.interp(self.time - WINDOW, self.time, values)

    def _rate(self, values: NDArray) -> NDArray:
        return (values - self._earlier(values)) / WINDOW

    def _mean(self, values: NDArray) -> NDArray:
        return (values + self._earlier(values)) / 2

    def _least_speed(self, pace: float) -> NDArray:
        least = np.full(len(self.time), LEAST_PACE_SHARE * pace)
        if (line := self.track.centerline) is not None:
            limits = _bend_limits(self.track)
            gained = self.progress[:, 0] * len(limits) / line.length
            pieces = (line.nearest(self.states[0, 0]) + gained).astype(int)
            here = limits.take(pieces, mode="wrap" if line.closed else "clip")
            least = np.minimum(least, _BEND_SHARE * here)
        # A car that has the defender ahead of it or level may have to give way.
        least[self.lead < self.length / 2] = 0.0
        least[self.time <= WINDOW] = min(max(self.states[0, 0, SPEED], 0.0), least[0])
        gathered = _GETTING_AWAY * self.time
        return np.minimum.accumulate(least - gathered) + gathered

    def _crowds(self) -> bool:
        """Whether it moved over on the defender close alongside, with room on its other side."""
        own = self.states[:, 0]
        side = np.sign(self.aside)
        near = abs(self.aside) - np.mean(self.widths) < self.widths[1]
        # Running wide in a tight bend, while steering away from the defender, is no foul.
        cornering = -side * own[:, YAW_RATE] > _TIGHT_BEND * own[:, SPEED]
        steps = side * np.diff(self.lateral[:, 0], prepend=self.lateral[0, 0]) * ~cornering
        for spell in _spells(self.alongside & near):
            towards = np.cumsum(steps[spell])
            moved = towards - np.minimum.accumulate(towards) > _SWERVE
            if moved.any():
                away = -side[spell, None] * self.left[spell]
                needed = 1.5 * self.widths[0]
                room = self.track.free_distance(own[spell, :2], away, 2 * needed)
                if (room[moved] > needed).any():
                    return True
        return False


def _spells(mask: NDArray) -> Sequence[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]
