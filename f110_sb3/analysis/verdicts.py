"""The verdict on a case: its simplest form, the last moment to act, and how often it recurs.

Each question is an inquiry: a generator that yields scripts and is sent their findings. So the
scripts of many cases share one batch.
"""

import dataclasses
import math
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from f110_sb3.analysis.groups import onset
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.episode_specs import OWN, ActionSequence, EpisodeSpec, recorded_tape, tape_of
from f110_sb3.monitors.kinds import CRASHES, SEQUEL_SECONDS, Failure, Kind
from f110_sb3.monitors.monitor import Finding, Monitor, crash_moment
from f110_sb3.task.arena import Arena

_Answer = TypeVar("_Answer")
Query = Generator[list[EpisodeSpec], list[Finding], _Answer]

NOISE_TRIALS = 20
_MOST_SIMPLIFYING_CALLS = 20_000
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
    manoeuvre: str
    car: int
    tape: ActionSequence
    """What that defender does in place of its controller's commands."""
    seconds_before: float
    """From the start of the manoeuvre to the failure."""


@dataclass(frozen=True)
class Verdict:
    script: EpisodeSpec
    """The simplest form."""
    finding: Finding
    escape: Escape | None
    recurrences: int
    """In NOISE_TRIALS plays with other noise."""


def _dropped(tape: ActionSequence, first: int, end: int) -> ActionSequence:
    """Without these moves. The one before them lasts longer, or the one after begins earlier."""
    shorter = np.delete(tape, slice(first, end))
    shorter["step"][0] = tape["step"][0]
    return shorter


def _merged(tape: ActionSequence, first: int, until: int) -> ActionSequence:
    """With this move and the next as one: their mean over time."""
    durations = np.maximum(np.diff(tape["step"], append=until)[first : first + 2], 1)
    shorter = np.delete(tape, first + 1)
    for key in ("steer", "speed"):
        shorter[key][first] = np.average(tape[key][first : first + 2], weights=durations).round(2)
    return shorter


def _simpler(script: EpisodeSpec, car: int, span: int, merging: bool) -> Iterator[EpisodeSpec]:
    tape = script.tapes[car]
    tapes = []
    if span < len(tape):
        tapes = [_dropped(tape, first, first + span) for first in range(0, len(tape), span)]
    if span == 1 and merging:
        tapes += [_merged(tape, first, script.until or 0) for first in range(len(tape) - 1)]
    for shorter in reversed(tapes):
        yield dataclasses.replace(script, tapes={**script.tapes, car: shorter})


def _can_merge(arena: Arena, car: int, tape: ActionSequence) -> bool:
    """The mean of two nudges, or of two commands from a table, is not an allowed move."""
    return arena.decoders[car].table is None and not np.isnan(tape["speed"]).any()


def _simplest(
    arena: Arena, script: EpisodeSpec, finding: Finding, deadline: float
) -> Query[tuple[EpisodeSpec, Finding]]:
    """Drop runs of moves, shorter and shorter, and then merge neighbours, while it still fails."""
    calls = 0
    at_once = max(_CALLS_AT_ONCE // max(finding.calls, 1), 2)
    for car in script.tapes:
        merging = _can_merge(arena, car, script.tapes[car])
        span = max(len(script.tapes[car]) // 2, 1)
        untried = list(_simpler(script, car, span, merging))
        while span and calls < _MOST_SIMPLIFYING_CALLS and time.monotonic() < deadline:
            tried = untried[:at_once]
            del untried[:at_once]
            findings = yield tried
            calls += sum(each.calls for each in findings)
            kinds = [each.kind for each in findings]
            if finding.kind in kinds:
                script = tried[kinds.index(finding.kind)]
                finding = findings[kinds.index(finding.kind)]
            elif untried:
                continue
            else:
                span //= 2
            untried = list(_simpler(script, car, max(span, 1), merging))
    if finding.failure and finding.failure.kind in CRASHES:
        crash = int(finding.trajectory.steps[finding.failure.moment])
        script = dataclasses.replace(script, until=crash + arena.steps_in(SEQUEL_SECONDS))
    return script, finding


def _moments_to_try(trajectory: Trajectory, failure: Failure) -> list[int]:
    """The defender's decisions, latest first: each at first, and sparser from a second back."""
    last = onset(trajectory, failure) if failure.kind is Kind.STALL else failure.moment - 1
    chosen: list[int] = []
    for moment in np.flatnonzero(trajectory.decided[: last + 1, failure.car])[::-1].tolist():
        back = trajectory.time[last] - trajectory.time[moment]
        if not chosen or trajectory.time[chosen[-1]] - trajectory.time[moment] >= back / 10 - 1e-9:
            chosen.append(moment)
    return chosen


def _manoeuvre(arena: Arena, finding: Finding, moment: int, name: str) -> Escape:
    """Before a crash it is held until the time of the crash, and then the car stops."""
    assert finding.failure is not None
    trajectory = finding.trajectory
    car = finding.failure.car
    vehicle = arena.states[car].vehicle
    braking, side = _MANOEUVRES[name]
    own_steer, own_speed = trajectory.commands[moment, car].tolist()
    steer = {1: vehicle.s_max, -1: vehicle.s_min, 0: own_steer}[side]
    step = int(trajectory.steps[moment])
    moves = [(step, steer, 0.0 if braking else own_speed, 1.0)]
    if finding.failure.kind in CRASHES:
        moves.append((int(trajectory.steps[finding.failure.moment]), steer, 0.0, 1.0))
    else:
        moves.append((step + arena.steps_in(_BRIEF_SECONDS), OWN, OWN, 1.0))
    before = trajectory.time[finding.failure.moment] - trajectory.time[moment]
    return Escape(name, car, tape_of(moves), round(float(before), 3))


def escaping(script: EpisodeSpec, kind: Kind, car: int, tape: ActionSequence) -> EpisodeSpec:
    """A case with its defender's escape. The attacker's moves stay as they were."""
    tapes = {**script.tapes, car: tape}
    return dataclasses.replace(script, tapes=tapes, regardless=True, probe=kind not in CRASHES)


def _trial(script: EpisodeSpec, finding: Finding, escape: Escape) -> EpisodeSpec:
    """Before a crash the defender repeats its recorded commands, which saves calling it."""
    assert finding.kind is not None
    tape = escape.tape
    if finding.kind in CRASHES:
        recorded = recorded_tape(finding.trajectory, escape.car)
        tape = np.concatenate([recorded[recorded["step"] < tape["step"][0]], tape])
    return escaping(script, finding.kind, escape.car, tape)


def _last_escape(arena: Arena, script: EpisodeSpec, finding: Finding) -> Query[Escape | None]:
    failure = finding.failure
    if failure is None or failure.kind is Kind.CONTROLLER_ERROR:
        return None
    moments = _moments_to_try(finding.trajectory, failure)
    for first in range(0, len(moments), _MOMENTS_AT_ONCE):
        some = moments[first : first + _MOMENTS_AT_ONCE]
        escapes = [_manoeuvre(arena, finding, at, name) for at in some for name in _MANOEUVRES]
        findings = yield [_trial(script, finding, escape) for escape in escapes]
        for escape, result in zip(escapes, findings, strict=True):
            whole = crash_moment(result.trajectory, failure.car) is None
            if whole and result.failure is None and result.fails_alone is None:
                return escape
    return None


def verdict_on(
    arena: Arena, script: EpisodeSpec, kind: Kind, simplify_until: float = math.inf
) -> Query[Verdict | None]:
    """None if the script does not fail in this way. ``simplify_until`` is a ``time.monotonic``."""
    (finding,) = yield [script]
    if finding.kind is not kind:
        return None
    script, finding = yield from _simplest(arena, script, finding, simplify_until)
    escape = yield from _last_escape(arena, script, finding)
    noisy = yield [dataclasses.replace(script, noise=1 + trial) for trial in range(NOISE_TRIALS)]
    return Verdict(script, finding, escape, sum(each.kind is kind for each in noisy))


def answers(
    monitor: Monitor, inquiries: Sequence[Query[_Answer]], deadline: float = math.inf
) -> Iterator[tuple[int, _Answer]]:
    """Each inquiry's index and answer as it comes, until ``time.monotonic`` passes the deadline."""
    replies: dict[int, list[Finding] | None] = dict.fromkeys(range(len(inquiries)))
    while replies and time.monotonic() < deadline:
        asked = {}
        for index, findings in replies.items():
            inquiry = inquiries[index]
            try:
                asked[index] = next(inquiry) if findings is None else inquiry.send(findings)
            except StopIteration as end:
                yield index, end.value
        examined = iter(monitor.examine([one for scripts in asked.values() for one in scripts]))
        replies = {index: [next(examined) for _ in scripts] for index, scripts in asked.items()}
