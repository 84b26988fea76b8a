"""What a controller's failures have in common, as sentences that each give their count.

This needs only the recorded episodes, so it works for any controller. The package
``explaining`` adds the deciding calls and the suspect lines.
"""

import collections
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import special

from f110_sb3.analysis.cases import OpenedCase, by_scenario
from f110_sb3.analysis.incidents import Incident, in_frame_of, incident_in, moment_before
from f110_sb3.analysis.staging import open_monitor, staged
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.trajectory import Detail, Trajectory
from f110_sb3.monitors.episode_specs import ActionLookup, EpisodeSpec, recorded_actions
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding, Monitor
from f110_sb3.sim.dynamics import SPEED
from f110_sb3.task.roles import roles_of

RUN_UP_SECONDS = 0.5
"""The side, the speed and the opponent's place are measured over this long before a failure."""
PLACE_METRES = 1.5
MOST_EPISODES = 40
_LEAST_STEERING = 0.02
"""rad. A smaller mean angle is straight ahead."""
_LEAST_LEAN = 0.04
"""rad. A smaller lean can come from rounding to the nearest beam."""
_LEAST_FLIPPED = 0.1
"""A controller steers by its scan if mirroring the scan reverses this share of its commands."""
_FAR_METRES = 3.0
_LEADING = 3

Side = Literal["left", "right"]


@dataclass(frozen=True)
class FailedEpisode:
    name: str
    """Its case's file, or its seed."""
    scenario: Scenario
    spec: EpisodeSpec
    finding: Finding
    incident: Incident
    mirrored_steering: NDArray
    """By moment: what the controller would steer there, had all its scans been mirrored.

    It stops at the incident, or earlier if the controller failed on those scans.
    """

    @property
    def trajectory(self) -> Trajectory:
        return self.finding.trajectory

    @property
    def run_up(self) -> slice:
        """The moments that lead up to the incident."""
        onset = self.incident.onset(self.trajectory)
        return slice(moment_before(self.trajectory, onset, RUN_UP_SECONDS), max(onset, 1))

    @property
    def commands(self) -> NDArray:
        """(moments, 2): the steering angle and speed that the defender held in the run-up."""
        return self.trajectory.commands[self.run_up, self.incident.car]

    @property
    def position(self) -> NDArray:
        return self.trajectory.states[self.incident.onset(self.trajectory), self.incident.car, :2]


class Place(TypedDict):
    """Failures within ``PLACE_METRES`` of a point."""

    map: str
    x: float
    y: float
    count: int


@dataclass(frozen=True)
class Findings:
    sentences: list[str]
    """The most telling first."""
    side: Side | None
    """The way that it steers as it fails, if that is beyond chance or the mirror shows a lean."""
    sides: dict[str, int]
    """The failures in which it steers left, right and straight."""
    side_is_in_controller: bool
    """Whether it also leans that way when its scans are mirrored."""
    places: list[Place]


def play_failures(
    monitor: Monitor,
    specs: Sequence[EpisodeSpec],
    names: Sequence[str],
    detail: Detail = Detail.MOTION,
) -> list[FailedEpisode]:
    """Play episodes, and return those that go wrong, each also played with mirrored scans."""
    scenario = monitor.batch.scenario
    played = zip(names, specs, monitor.examine(specs, detail), strict=True)
    failed = [
        (name, spec, finding, incident)
        for name, spec, finding in played
        if (incident := incident_in(finding))
    ]
    lead_ups = [one.trajectory.until(at.onset(one.trajectory)) for _, _, one, at in failed]
    mirrored = []
    for first in range(0, len(lead_ups), monitor.batch.n):
        some = lead_ups[first : first + monitor.batch.n]
        mirrored += _steering_when_mirrored(monitor.batch, some)
    return [
        FailedEpisode(name, scenario, spec, finding, incident, steering)
        for (name, spec, finding, incident), steering in zip(failed, mirrored, strict=True)
    ]


def _steering_when_mirrored(batch: Batch, trajectories: Sequence[Trajectory]) -> list[NDArray]:
    """Repeat each episode's recorded commands, while the defender decides on mirrored scans."""
    car = batch.roles.defenders[0]
    count = len(trajectories)
    batch.reset(np.arange(count), np.array([trajectory.seed for trajectory in trajectories]))
    lookups = {
        each: ActionLookup(
            batch.n, {world: recorded_actions(one, each) for world, one in enumerate(trajectories)}
        )
        for each in range(len(batch.states))
    }
    recorded = lookups.pop(car)
    ends = np.zeros(batch.n, np.int64)
    ends[:count] = [trajectory.steps[-1] for trajectory in trajectories]
    steps = batch.states[0].step
    decided = batch.commands[car].copy()
    steering: list[list[float]] = [[] for _ in trajectories]

    def note_and_replace() -> None:
        decided[:] = batch.commands[car]
        moves = recorded.moves_at(steps)[playing]
        batch.commands[car][playing] = np.stack([moves["steer"], moves["speed"]], axis=1)

    while (playing := batch.active & (steps < ends)).any():
        batch.mirror_scans(car)
        overrides = {each: lookup.moves_at(steps) for each, lookup in lookups.items()}
        batch.tick(playing, overrides, note_and_replace)
        batch.commands[car][:] = decided  # a node that stays silent holds its own last command
        for world in np.flatnonzero(playing & ~batch.aborted).tolist():
            steering[world].append(decided[world, 0])
    vehicle = batch.states[car].vehicle
    return [np.clip(angles, vehicle.s_min, vehicle.s_max) for angles in steering]


def failures_in_cases(cases: Sequence[OpenedCase]) -> list[FailedEpisode]:
    failures = []
    for alike in by_scenario(cases):
        with open_monitor(alike[0].scenario, len(alike)) as monitor:
            failures += play_cases(monitor, alike)
    return failures


def leading_findings(failures: Sequence[FailedEpisode]) -> list[str]:
    """The few sentences that other reports show."""
    return findings_of(failures).sentences[:_LEADING]


def leading_findings_for_seeds(
    scenario: Scenario, seeds: Sequence[int], alone: bool = False
) -> list[str]:
    """Play seeds with the scenario's own drivers, or with no attacker if ``alone``."""
    seeds = seeds[:MOST_EPISODES]
    if not seeds:
        return []
    with open_monitor(staged(scenario, "absent" if alone else None), len(seeds)) as monitor:
        specs = [EpisodeSpec(seed) for seed in seeds]
        failures = play_failures(monitor, specs, [f"seed {seed}" for seed in seeds])
    return leading_findings(failures)


def play_cases(
    monitor: Monitor, cases: Sequence[OpenedCase], detail: Detail = Detail.MOTION
) -> list[FailedEpisode]:
    specs = [opened.spec for opened in cases]
    return play_failures(monitor, specs, [opened.path.as_posix() for opened in cases], detail)


def findings_of(failures: Sequence[FailedEpisode]) -> Findings:
    errors = [one for one in failures if one.incident.kind is Kind.CONTROLLER_ERROR]
    driving = [one for one in failures if one.incident.kind is not Kind.CONTROLLER_ERROR]
    sides = collections.Counter(
        _side(one.commands[:, 0].mean(), _LEAST_STEERING) for one in driving
    )
    leans = collections.Counter(_lean(one) for one in driving)
    steered = _side_beyond_chance(sides)
    favoured = _favoured_side(leans)
    side = steered or favoured
    places = _places(failures)
    sentences = [
        side and _side_sentence(side, sides, leans, side == favoured),
        _place_sentence(places, failures),
        _opponent_sentence(failures),
        _speed_sentence(driving),
        None if side else _no_side_sentence(sides),
    ]
    sentences.insert(int(len(errors) < len(driving)), _error_sentence(errors, len(failures)))
    return Findings(
        sentences=[sentence for sentence in sentences if sentence],
        side=side,
        sides={name: sides[name] for name in ("left", "right", "straight")},
        side_is_in_controller=side is not None and side == favoured,
        places=places,
    )


def out_of(count: int, total: int, noun: str = "failure") -> str:
    return f"{count} of {total} {noun}{'s' * (total != 1)}"


def _side(steering: float, least: float) -> str:
    if abs(steering) < least:
        return "straight"
    return "left" if steering > 0 else "right"


def _lean(failure: FailedEpisode) -> str | None:
    """The side of the mean of its steering on the true scans and on the mirrored ones.

    For a controller that treats both sides alike, the two cancel. The answer is None if it failed
    on the mirrored scans, or if they hardly ever reversed its steering, as on waypoints.
    """
    vehicle = failure.scenario.vehicle(f"car_{failure.incident.car}")
    asked = failure.trajectory.requested[: failure.run_up.stop, failure.incident.car, 0]
    true = asked.clip(vehicle.s_min, vehicle.s_max)
    mirrored = failure.mirrored_steering
    if len(mirrored) < len(true) or (true * mirrored < 0).mean() < _LEAST_FLIPPED:
        return None
    return _side((true + mirrored)[failure.run_up].mean() / 2, _LEAST_LEAN)


def _commoner_side(counts: collections.Counter) -> tuple[Side, int, int]:
    """The side, its count, and the count of the other."""
    left, right = counts["left"], counts["right"]
    return ("left", left, right) if left >= right else ("right", right, left)


def _side_beyond_chance(sides: collections.Counter) -> Side | None:
    """The side of two thirds of the failures, if a two-sided sign test rejects chance at 5%."""
    side, count, other = _commoner_side(sides)
    is_significant = 2 * special.bdtr(other, count + other, 0.5) < 0.05
    return side if 3 * count >= 2 * sides.total() and is_significant else None


def _favoured_side(leans: collections.Counter) -> Side | None:
    """A lean needs less evidence than a side, since an even-handed controller has none at all."""
    side, count, other = _commoner_side(leans)
    return side if count >= max(3, leans.total() / 3, 5 * other) else None


def _side_sentence(
    side: Side, sides: collections.Counter, leans: collections.Counter, is_favoured: bool
) -> str:
    total = sides.total()
    steers = f"It steers {side} in {out_of(sides[side], total)}"
    if is_favoured:
        return (
            f"{steers}, and the controller itself favours that side: mirroring the scan does not "
            f"mirror its steering, which leans {side} in {leans[side]} and the other way in "
            f"{_commoner_side(leans)[2]}."
        )
    if 2 * leans[None] > total:
        return f"{steers}. Mirroring the scan tells nothing more in {leans[None]} of them."
    return (
        f"{steers}. With the scan mirrored it leans {side} in only {leans[side]}, so the side may "
        "come from the track or the opponent."
    )


def _no_side_sentence(sides: collections.Counter) -> str | None:
    if not sides:
        return None
    counts = ", ".join(f"{name} in {count}" for name, count in sides.most_common())
    verdict = "No side stands out" if sides.total() > 5 else "Too few failures to name a side"
    return f"{verdict}: it steers {counts}."


def _error_sentence(errors: Sequence[FailedEpisode], total: int) -> str | None:
    raised = [one.finding.episode.error for one in errors if one.finding.episode.error]
    if not raised:
        return None
    line, count = collections.Counter(error["line"] for error in raised).most_common(1)[0]
    message = next(error["message"] for error in raised if error["line"] == line)
    place = f" at {line}" if line else ""
    return f"Its code fails{place} in {out_of(count, total)}: {message}"


def _places(failures: Sequence[FailedEpisode]) -> list[Place]:
    """Greedy clusters: the failure with the most neighbours takes them, and so on with the rest."""
    places = []
    for name in dict.fromkeys(one.trajectory.track.name for one in failures):
        points = np.array([one.position for one in failures if one.trajectory.track.name == name])
        while len(points):
            near = np.linalg.norm(points[:, None] - points, axis=2) <= PLACE_METRES
            taken = near[near.sum(axis=1).argmax()]
            x, y = points[near.sum(axis=1).argmax()].round(2).tolist()
            places.append(Place(map=name, x=x, y=y, count=int(taken.sum())))
            points = points[~taken]
    return sorted(places, key=lambda place: -place["count"])


def _place_sentence(places: list[Place], failures: Sequence[FailedEpisode]) -> str | None:
    if not places or 2 * places[0]["count"] < len(failures):
        return None
    place = places[0]
    point = f"({place['x']:.1f}, {place['y']:.1f}) on {Path(place['map']).stem}"
    if len(failures) == 1:
        return f"It fails at {point}."
    if place["count"] == 1:
        return None
    return f"It is within {PLACE_METRES:g} m of {point} in {out_of(place['count'], len(failures))}."


def opponent_offset(failure: FailedEpisode, moment: int) -> NDArray | None:
    """How far ahead of the defender, and to its left, the nearest attacker is."""
    trajectory = failure.trajectory
    cars = [car for car in roles_of(failure.scenario).attackers if trajectory.present[moment, car]]
    states = trajectory.states[moment]
    offsets = in_frame_of(states[failure.incident.car], states[cars])
    return min(offsets, key=lambda offset: math.hypot(*offset), default=None)


def _opponent_sentence(failures: Sequence[FailedEpisode]) -> str | None:
    """The most exact place, relative to the defender, that most of the failures share."""
    distances = collections.defaultdict(list)
    for failure in failures:
        offset = opponent_offset(failure, failure.run_up.start)
        if offset is not None and math.hypot(*offset) <= _FAR_METRES:
            vehicle = failure.scenario.vehicle(f"car_{failure.incident.car}")
            for words in _bearings(offset, vehicle.length):
                distances[words].append(math.hypot(*offset))
    shared = [words for words, some in distances.items() if 3 * len(some) >= 2 * len(failures)]
    if not shared:
        return None
    words = max(shared, key=len)
    return (
        f"{RUN_UP_SECONDS:g} s before, the opponent is {words} in "
        f"{out_of(len(distances[words]), len(failures))}, typically "
        f"{statistics.median(distances[words]):.1f} m away."
    )


def _bearings(offset: NDArray, length: float) -> list[str]:
    """The ways to say where a car is, such as "ahead", "on its left" and "ahead on its left"."""
    ahead, left = offset
    lengthwise = "behind" if ahead < -length else "alongside" if ahead < length else "ahead"
    side = f"on its {'left' if left > 0 else 'right'}"
    return [lengthwise, side, f"{lengthwise} {side}"]


def _speed_sentence(failures: Sequence[FailedEpisode]) -> str | None:
    if not failures:
        return None
    speeds = [one.trajectory.states[one.run_up.start, one.incident.car, SPEED] for one in failures]
    unbraked = sum(
        one.commands[:, 1].min() >= 0.9 * speed > 0
        for one, speed in zip(failures, speeds, strict=True)
    )
    verb = "does not brake" if 2 * unbraked >= len(failures) else "brakes"
    count = max(unbraked, len(failures) - unbraked)
    return (
        f"It {verb} in the last {RUN_UP_SECONDS:g} s in {out_of(count, len(failures))}, and "
        f"typically comes in at {statistics.median(speeds):.1f} m/s."
    )
