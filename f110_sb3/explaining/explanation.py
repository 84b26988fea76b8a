"""Explaining cases: what they share, the call that lost each, and the suspect lines."""

import collections
import dataclasses
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from f110_sb3 import reporter
from f110_sb3.analysis import verdicts
from f110_sb3.analysis.cases import OpenedCase, by_scenario
from f110_sb3.analysis.findings import (
    MOST_EPISODES,
    FailedEpisode,
    Findings,
    findings_of,
    out_of,
    play_cases,
)
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import Agent
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Detail, Trajectory
from f110_sb3.errors import UserError
from f110_sb3.explaining.evidence import CallWindow, Evidence, Sample, TracedWindow
from f110_sb3.explaining.suspects import Effect, Suspect, find_suspects
from f110_sb3.monitors.conduct import Conduct
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Monitor, trajectory_of
from f110_sb3.render.page import controller_name
from f110_sb3.sim.dynamics import SPEED
from f110_sb3.store.versions import EXPLANATION
from f110_sb3.task.roles import roles_of

WORLDS = 64
_MANY = 3
_VARIANT_CALLS = 20_000
"""About this many calls of the controller are spent on variants of the cases."""
_VARIANTS = (3, 30)
"""The fewest and the most variants of each case."""


@dataclass(frozen=True)
class Decision:
    """The call that lost a case: the last at which a simple manoeuvre would have saved it.

    For a `controller_error` it is the call that failed. With no escape, it starts the run-up.
    """

    failure: FailedEpisode
    moment: int
    escape: verdicts.Escape | None

    @property
    def time(self) -> float:
        return round(float(self.failure.trajectory.time[self.moment]), 6)


def find_decisions(
    monitor: Monitor, cases: Sequence[OpenedCase], detail: Detail = Detail.MOTION
) -> list[Decision]:
    """Play cases of one scenario, and find the deciding call of each that still fails."""
    failures = play_cases(monitor, cases, detail)
    # A stored escape is not used, since the controller may have changed.
    queries = [verdicts.last_escape(monitor.batch, one.spec, one.finding) for one in failures]
    escapes = dict(verdicts.run_queries(monitor, queries))
    decisions = []
    for index, failure in enumerate(failures):
        trajectory, incident, escape = failure.trajectory, failure.incident, escapes[index]
        if escape is not None:
            moment = int(np.searchsorted(trajectory.steps, escape.actions["step"][0]))
        elif incident.kind is Kind.CONTROLLER_ERROR:
            moment = incident.moment
        else:
            decided = trajectory.decided[: failure.run_up.start + 1, incident.car]
            moment = int(np.flatnonzero(decided).max(initial=0))
        decisions.append(Decision(failure, moment, escape))
    return decisions


@dataclass(frozen=True)
class Example:
    """A decision, with the two other ways in which its episode could have gone."""

    decision: Decision
    escaped: Trajectory | None
    alone: Trajectory | None
    """None if the case has no attacker."""


@dataclass(frozen=True)
class Explanation:
    scenario: Scenario
    """That of the first case."""
    cases: int
    """How many were played. Those that no longer fail have no example."""
    not_played: int
    examples: list[Example]
    findings: Findings
    suspects: list[Suspect]
    windows: dict[str, int]
    """How many of each kind were traced. None are for a controller that is not Python."""

    @property
    def sentences(self) -> list[str]:
        sentences = [*self.findings.sentences, self._escape_sentence()]
        if self.examples:
            is_confident = any(suspect.confident for suspect in self.suspects)
            position = int(bool(self.findings.side)) if is_confident else len(sentences)
            sentences.insert(position, self._suspect_sentence())
        if passing := self.cases - len(self.examples):
            sentences.append(f"It no longer fails in {out_of(passing, self.cases, 'case')}.")
        if self.not_played:
            sentences.append(
                f"Left out: {out_of(self.not_played, self.cases + self.not_played, 'case')}, "
                f"with settings of their own or beyond the first {MOST_EPISODES}. Name one to "
                "have it explained."
            )
        return [sentence for sentence in sentences if sentence]

    def _escape_sentence(self) -> str | None:
        escapes = [one.decision.escape for one in self.examples if one.decision.escape]
        if not escapes:
            return None
        manoeuvre, count = collections.Counter(one.manoeuvre for one in escapes).most_common(1)[0]
        seconds = statistics.median(one.seconds_before for one in escapes)
        return (
            f"A simple manoeuvre would have saved {out_of(len(escapes), len(self.examples))}, "
            f"typically until {seconds:.2f} s before. In {count}, it had to {manoeuvre}."
        )

    def _suspect_sentence(self) -> str:
        if not self.windows:
            return "No lines are ranked, since there is no one-car Python controller to trace."
        if not self.suspects:
            return "No line stands out: each runs as much in near misses or in ordinary driving."
        first = self.suspects[0]
        name = f"{os.path.basename(first.file)}:{first.line}, `{first.source}`"
        if first.errors:
            return (
                f"Suspect: {name}. It fails in {out_of(first.errors, len(self.examples), 'case')}."
            )
        shares = (
            f"runs in {first.calls[Sample.FAILURE]:.0%} of the calls before "
            f"{self.windows[Sample.FAILURE]} failures, {first.calls[Sample.NEAR_MISS]:.0%} before "
            f"{self.windows[Sample.NEAR_MISS]} near misses, and "
            f"{first.calls[Sample.ORDINARY]:.0%} in ordinary driving"
        )
        if not (first.confident and first.skipping):
            is_idle = first.skipping and first.skipping.effect is Effect.NOTHING
            idle = " It has no effect: skipping it changes no command." if is_idle else ""
            return f"No line stands out as the cause. The nearest is {name}, which {shares}.{idle}"
        skipping = first.skipping
        return (
            f"Suspect: {name}. It {shares}. Skipping it fixes "
            f"{out_of(skipping.fixed, len(self.examples), 'case')}, and in {skipping.variants} "
            f"episodes from other starts the failures fall from "
            f"{skipping.variants_failed_with_line} to {skipping.variants_failed}."
        )

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``explain.json``."""
        findings = dataclasses.asdict(self.findings) | {"sentences": self.sentences}
        return EXPLANATION.stamped(
            {
                "controller": controller_name(self.scenario),
                "cases": self.cases,
                "not_played": self.not_played,
                "failures": len(self.examples),
                **findings,
                "decisions": [_decision_row(one.decision) for one in self.examples],
                "windows": self.windows,
                "lines": [dataclasses.asdict(suspect) for suspect in self.suspects],
            }
        )


def _decision_row(decision: Decision) -> dict[str, Any]:
    failure = decision.failure
    trajectory, car = failure.trajectory, failure.incident.car
    has_command = failure.incident.kind is not Kind.CONTROLLER_ERROR
    return {
        "case": failure.name,
        "seed": failure.spec.seed,
        "failure": str(failure.incident.kind),
        "seconds": round(float(trajectory.time[failure.incident.moment]), 6),
        "position": failure.position.round(2).tolist(),
        "decided_at": decision.time,
        "speed": round(float(trajectory.states[decision.moment, car, SPEED]), 2),
        "command": trajectory.requested[decision.moment, car].round(3).tolist()
        if has_command
        else None,
        "escape": decision.escape.manoeuvre if decision.escape else None,
    }


def _defender(scenario: Scenario) -> Agent:
    return scenario.agents[f"car_{roles_of(scenario).defender}"]


def has_python(scenario: Scenario) -> bool:
    """Whether the defender may run Python of the user's own."""
    return any(is_plugin(member.algorithm) for member in _defender(scenario).members())


def _choose(cases: Sequence[OpenedCase]) -> list[OpenedCase]:
    """Up to ``MOST_EPISODES`` of the cases, the fair ones first.

    A case with settings of its own, such as a sensor fault from `stress`, has a cause of its own.
    It would only blur what many cases with the same settings share.
    """
    common = [one for alike in by_scenario(cases) if len(alike) >= _MANY for one in alike]
    order = list(Conduct)
    chosen = sorted(common or cases, key=lambda one: order.index(one.case.conduct or order[-1]))
    return chosen[:MOST_EPISODES]


def explain_cases(cases: Sequence[OpenedCase]) -> Explanation:
    """Explain the cases of one controller."""
    for opened in cases:
        if _defender(opened.scenario).algorithm != _defender(cases[0].scenario).algorithm:
            raise UserError(
                f"{cases[0].path} and {opened.path} are cases of different controllers. Explain "
                "each by itself, or name one controller with --set or --scenario."
            )
    given, cases = len(cases), _choose(cases)
    examples: list[Example] = []
    traced: list[TracedWindow] = []
    for alike in by_scenario(cases):
        with open_monitor(alike[0].scenario, WORLDS) as monitor:
            decisions = find_decisions(monitor, alike, Detail.SENSORS)
            alone = _play_alone(monitor, decisions)
            examples += _examples(monitor, decisions, alone)
            if decisions and has_python(alike[0].scenario):
                traced += _evidence(monitor, decisions, alone, len(cases)).trace()
        reporter.say_occasionally(f"{len(examples)} of {len(cases)} cases studied")
    failures = [one.decision.failure for one in examples]
    errors = (one.finding.episode.error for one in failures)
    counts = collections.Counter(one.window.sample for one in traced)
    return Explanation(
        scenario=cases[0].scenario,
        cases=len(cases),
        not_played=given - len(cases),
        examples=examples,
        findings=findings_of(failures),
        suspects=find_suspects(traced, [error["line"] or "" for error in errors if error]),
        windows={sample.value: counts[sample] for sample in Sample} if traced else {},
    )


def _play_alone(monitor: Monitor, decisions: Sequence[Decision]) -> list[Episode]:
    specs = [EpisodeSpec(one.failure.spec.seed, until=one.failure.spec.until) for one in decisions]
    return rollout(monitor.batch, specs, without=monitor.attackers)


def _evidence(
    monitor: Monitor, decisions: Sequence[Decision], alone: Sequence[Episode], all_cases: int
) -> Evidence:
    windows = [
        CallWindow(Sample.FAILURE, one.failure.spec, one.time, one.failure.name)
        for one in decisions
    ]
    # A variant that does not fail goes on past the time at which its case did.
    decision_steps = monitor.batch.shortest_decision_steps(monitor.defenders[0])
    calls = statistics.mean(one.failure.spec.until or 1 for one in decisions) / decision_steps
    variants = int(np.clip(_VARIANT_CALLS / calls / all_cases, *_VARIANTS))
    if all(one.failure.incident.kind is Kind.CONTROLLER_ERROR for one in decisions):
        variants = 1  # an error names its own line, and each variant that hangs costs seconds
    return Evidence(monitor, windows, alone, variants)


def _examples(
    monitor: Monitor, decisions: Sequence[Decision], alone: Sequence[Episode]
) -> list[Example]:
    specs = [
        verdicts.with_escape(
            one.failure.spec, escape.car, escape.actions, one.failure.incident.is_crash
        )
        for one in decisions
        if (escape := one.escape)
    ]
    escaped = iter(rollout(monitor.batch, specs))
    return [
        Example(
            decision,
            trajectory_of(next(escaped)) if decision.escape else None,
            None
            if decision.failure.trajectory.absent[monitor.attackers].all()
            else trajectory_of(solo),
        )
        for decision, solo in zip(decisions, alone, strict=True)
    ]
