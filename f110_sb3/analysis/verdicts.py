"""The verdict on a failure: its shrunk form, its last escape, and how often it recurs.

Each question is a ``Query``: a generator that yields episodes to play and is sent their findings.
``run_queries`` advances many queries together, so that their episodes fill one batch.
"""

import dataclasses
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from f110_sb3.analysis.incidents import Incident, IncidentKind, incident_in
from f110_sb3.deadline import NEVER, Deadline
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.episode_specs import (
    OWN,
    ActionSequence,
    EpisodeSpec,
    action_sequence,
    recorded_actions,
)
from f110_sb3.monitors.kinds import SEQUEL_SECONDS, Kind
from f110_sb3.monitors.monitor import Finding, Monitor, crash_moment

_Answer = TypeVar("_Answer")
Query = Generator[list[EpisodeSpec], list[Finding], _Answer]
StillFails = Callable[[Finding], bool]
"""Whether a changed episode shows the failure that is being judged."""

NOISE_TRIALS = 20
_MOST_SHRINKING_CALLS = 20_000
_CALLS_AT_ONCE = 2_000
_MANOEUVRES = {
    "brake": (True, 0),
    "steer left": (False, 1),
    "steer right": (False, -1),
    "brake and steer left": (True, 1),
    "brake and steer right": (True, -1),
}
"""Whether each brakes, and which way it steers."""
_BRIEF_SECONDS = 0.5
"""How long a manoeuvre lasts, where the controller has to drive on from it."""
_MOMENTS_AT_ONCE = 4


@dataclass(frozen=True)
class Escape:
    """A simple manoeuvre with which the defender would have got through."""

    manoeuvre: str
    car: int
    actions: ActionSequence
    """What the defender does in place of its controller's commands."""
    seconds_before: float
    """From the start of the manoeuvre to the failure."""


@dataclass(frozen=True)
class Verdict:
    spec: EpisodeSpec
    """The shrunk episode."""
    finding: Finding
    escape: Escape | None
    recurrences: int
    """How many of ``NOISE_TRIALS`` plays with other noise failed in the same way."""


def run_queries(
    monitor: Monitor, queries: Sequence[Query[_Answer]], deadline: Deadline = NEVER
) -> Iterator[tuple[int, _Answer]]:
    """Yield each query's index and answer as it comes, until the deadline."""
    replies: dict[int, list[Finding] | None] = dict.fromkeys(range(len(queries)))
    while replies and not deadline.passed:
        asked = {}
        for index, findings in replies.items():
            query = queries[index]
            try:
                asked[index] = next(query) if findings is None else query.send(findings)
            except StopIteration as end:
                yield index, end.value
        examined = iter(monitor.examine([spec for specs in asked.values() for spec in specs]))
        replies = {index: [next(examined) for _ in specs] for index, specs in asked.items()}


def verdict_on(
    batch: Batch,
    spec: EpisodeSpec,
    kind: IncidentKind,
    shrink_until: Deadline = NEVER,
    also: StillFails = lambda _: True,
) -> Query[Verdict | None]:
    """Judge an episode. The answer is None if it does not end in an incident of this kind.

    Args:
        batch: That of the monitor which will run the query.
        spec: The episode.
        kind: How it is expected to fail.
        shrink_until: After this, the episode is kept as it is by then.
        also: What else a shrunk episode must keep, such as a fair opponent.
    """
    (finding,) = yield [spec]
    is_blamed = finding.failure is not None

    def is_same_kind(other: Finding) -> bool:
        incident = incident_in(other)
        return bool(incident and incident.kind == kind and (other.failure or not is_blamed))

    if not is_same_kind(finding):
        return None
    spec, finding = yield from _shrink(
        batch, spec, finding, lambda other: is_same_kind(other) and also(other), shrink_until
    )
    spec = ending_after_crash(batch, spec, finding)
    escape = yield from last_escape(batch, spec, finding)
    noisy = yield [dataclasses.replace(spec, noise=1 + trial) for trial in range(NOISE_TRIALS)]
    return Verdict(spec, finding, escape, sum(map(is_same_kind, noisy)))


def ending_after_crash(batch: Batch, spec: EpisodeSpec, finding: Finding) -> EpisodeSpec:
    """The episode, cut off a little after its crash, so that a fix has to get past that place."""
    incident = incident_in(finding)
    if incident is None or not incident.is_crash:
        return spec
    crash = int(finding.trajectory.steps[incident.moment])
    return dataclasses.replace(spec, until=crash + batch.steps_in(SEQUEL_SECONDS))


def _shrink(
    batch: Batch, spec: EpisodeSpec, finding: Finding, still_fails: StillFails, deadline: Deadline
) -> Query[tuple[EpisodeSpec, Finding]]:
    """Drop ever shorter runs of moves, and then merge neighbours, for as long as it still fails."""
    calls = 0
    at_once = max(_CALLS_AT_ONCE // max(finding.calls, 1), 2)
    for car in spec.actions:
        # The mean of two nudges, or of two commands from a table, is not an allowed move.
        merging = (
            batch.decoders[car].table is None and not np.isnan(spec.actions[car]["speed"]).any()
        )
        span = max(len(spec.actions[car]) // 2, 1)
        untried = _shorter_specs(spec, car, span, merging)
        while span and calls < _MOST_SHRINKING_CALLS and not deadline.passed:
            tried = untried[:at_once]
            del untried[:at_once]
            findings = yield tried
            calls += sum(each.calls for each in findings)
            failing = [pair for pair in zip(tried, findings, strict=True) if still_fails(pair[1])]
            if failing:
                spec, finding = failing[0]
            elif untried:
                continue
            else:
                span //= 2
            untried = _shorter_specs(spec, car, max(span, 1), merging)
    return spec, finding


def _shorter_specs(spec: EpisodeSpec, car: int, span: int, merging: bool) -> list[EpisodeSpec]:
    """Each way to drop ``span`` of a car's moves, or to merge two. The latest moves go first."""
    moves = spec.actions[car]
    shorter = []
    if span < len(moves):
        shorter = [_dropped(moves, first, first + span) for first in range(0, len(moves), span)]
    if span == 1 and merging:
        shorter += [_merged(moves, first, spec.until or 0) for first in range(len(moves) - 1)]
    return [
        dataclasses.replace(spec, actions={**spec.actions, car: one}) for one in reversed(shorter)
    ]


def _dropped(moves: ActionSequence, first: int, end: int) -> ActionSequence:
    """Without these moves. The one before them lasts longer, or the one after begins earlier."""
    shorter = np.delete(moves, slice(first, end))
    shorter["step"][0] = moves["step"][0]
    return shorter


def _merged(moves: ActionSequence, first: int, until: int) -> ActionSequence:
    """With this move and the next replaced by their mean over time."""
    durations = np.maximum(np.diff(moves["step"], append=until)[first : first + 2], 1)
    shorter = np.delete(moves, first + 1)
    for key in ("steer", "speed"):
        shorter[key][first] = np.average(moves[key][first : first + 2], weights=durations).round(2)
    return shorter


def last_escape(batch: Batch, spec: EpisodeSpec, finding: Finding) -> Query[Escape | None]:
    """Go back from the incident, and try each manoeuvre, until one gets the defender through."""
    incident = incident_in(finding)
    if incident is None or incident.kind is Kind.CONTROLLER_ERROR:
        return None
    trajectory = finding.trajectory
    moments = _moments_to_try(trajectory, incident)
    for first in range(0, len(moments), _MOMENTS_AT_ONCE):
        escapes = [
            _manoeuvre(batch, trajectory, incident, moment, name)
            for moment in moments[first : first + _MOMENTS_AT_ONCE]
            for name in _MANOEUVRES
        ]
        findings = yield [_trial(spec, trajectory, incident, escape) for escape in escapes]
        for escape, result in zip(escapes, findings, strict=True):
            whole = crash_moment(result.trajectory, incident.car) is None
            if whole and result.failure is None and result.fails_alone is None:
                return escape
    return None


def with_escape(spec: EpisodeSpec, car: int, actions: ActionSequence, crash: bool) -> EpisodeSpec:
    """An episode with a defender's escape added. The attacker's moves stay as they were."""
    # An escape from a crash ends with the car stopped, which must not count as a stall.
    return dataclasses.replace(
        spec, actions={**spec.actions, car: actions}, regardless=True, probe=not crash
    )


def _moments_to_try(trajectory: Trajectory, incident: Incident) -> list[int]:
    """The defender's decisions, latest first: each at first, and sparser from a second back."""
    last = incident.onset(trajectory) if incident.kind is Kind.STALL else incident.moment - 1
    chosen: list[int] = []
    for moment in np.flatnonzero(trajectory.decided[: last + 1, incident.car])[::-1].tolist():
        back = trajectory.time[last] - trajectory.time[moment]
        if not chosen or trajectory.time[chosen[-1]] - trajectory.time[moment] >= back / 10 - 1e-9:
            chosen.append(moment)
    return chosen


def _manoeuvre(
    batch: Batch, trajectory: Trajectory, incident: Incident, moment: int, name: str
) -> Escape:
    """Before a crash it is held until the time of the crash, and then the car stops."""
    vehicle = batch.states[incident.car].vehicle
    braking, side = _MANOEUVRES[name]
    own_steer, own_speed = trajectory.commands[moment, incident.car].tolist()
    steer = {1: vehicle.s_max, -1: vehicle.s_min, 0: own_steer}[side]
    step = int(trajectory.steps[moment])
    moves = [(step, steer, 0.0 if braking else own_speed, 1.0)]
    if incident.is_crash:
        moves.append((int(trajectory.steps[incident.moment]), steer, 0.0, 1.0))
    else:
        moves.append((step + batch.steps_in(_BRIEF_SECONDS), OWN, OWN, 1.0))
    before = trajectory.time[incident.moment] - trajectory.time[moment]
    return Escape(name, incident.car, action_sequence(moves), round(float(before), 3))


def _trial(
    spec: EpisodeSpec, trajectory: Trajectory, incident: Incident, escape: Escape
) -> EpisodeSpec:
    """Before a crash the defender repeats its recorded commands, which saves calling it."""
    actions = escape.actions
    if incident.is_crash:
        recorded = recorded_actions(trajectory, escape.car)
        actions = np.concatenate([recorded[recorded["step"] < actions["step"][0]], actions])
    return with_escape(spec, escape.car, actions, incident.is_crash)
