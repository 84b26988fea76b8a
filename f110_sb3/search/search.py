"""The search's main loop, for many starts in one batch.

Each start has its own archive, budget and random numbers, so its result depends on its seed alone.
"""

import collections
import contextlib
import enum
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from f110_sb3.analysis.cases import Moves, conduct_in
from f110_sb3.analysis.staging import attacker_names, open_monitor, staged, world_limit
from f110_sb3.config import algorithms
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.make_driver import users_drivers
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.errors import warn
from f110_sb3.monitors.conduct import Conduct
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import MOST_SEVERE_FIRST, STALL_SECONDS, Kind
from f110_sb3.monitors.monitor import Finding
from f110_sb3.search import DEFAULT_BUDGET, heuristics
from f110_sb3.search.archive import CAPACITY, Archive, actions_of
from f110_sb3.search.rollouts import ALL_MOVES, Candidate, Rollout, Rollouts
from f110_sb3.search.samplers import NORMAL_DRIVER, FairSampler, FreeSampler, NudgeSampler, Sampler
from f110_sb3.sim import streams
from f110_sb3.task.rules import AFTERMATH

_ROLLOUTS = 8
"""The rollouts of each start in each round."""
_MOVES_IN_A_ROLLOUT = 6
_FALSE_ALARM_SHARE = 0.2
"""The most of a start's calls that may go on candidates of one kind that prove false."""
_MOST_IDLE_ROUNDS = 50
"""A start ends after this many rounds in a row with no call, as where the defender is absent."""
_MOST_MUTATION = 0.4
_SAME_POSITION = 1e-3
"""m."""
_FINAL = {Kind.WALL, Kind.CONTROLLER_ERROR}
"""After these there is nothing more severe to look for."""

SeedCases = Mapping[int, Sequence[EpisodeSpec]]
"""Stored cases to look near first, by seed."""


class Method(enum.StrEnum):
    TREE = "tree"
    """Go on from the states in an archive."""
    RANDOM = "random"
    """Play whole episodes of random moves, as a baseline."""


@dataclass(frozen=True)
class SearchSettings:
    budget: int = DEFAULT_BUDGET
    """Calls of the defender's controller for each start, all told."""
    kinds: tuple[Kind, ...] = MOST_SEVERE_FIRST
    method: Method = Method.TREE
    moves: Moves = Moves.FREE
    any_will_do: bool = False
    """Whether a start is done at its first failure, even if a more severe one may be there."""

    def is_met_by(self, found: Collection[str]) -> bool:
        if any(kind in found for kind in _FINAL) or (self.any_will_do and found):
            return True
        return all(kind in found for kind in self.kinds)


@dataclass(frozen=True)
class Counterexample:
    """A failure that the monitor has confirmed."""

    spec: EpisodeSpec
    finding: Finding
    calls: int
    """What the start had cost by then."""


@dataclass
class Start:
    """The result so far from one seed."""

    seed: int
    calls: int = 0
    found: dict[Kind, Counterexample] = field(default_factory=dict)
    fails_alone: Kind | None = None
    """How the defender fails with no attacker. Such a start is not searched."""
    nearest_wall: float = heuristics.FARTHEST
    """The defender's least clearance in any state that it survived."""
    finished: bool = False


@dataclass
class _ActiveStart:
    """A start that is being searched, with what the search needs only until it is finished."""

    result: Start
    snapshot_offset: int
    seed_cases: Sequence[EpisodeSpec]
    archive: Archive = field(default_factory=Archive)
    pace: float = 0.0
    rollouts: int = 0
    idle_rounds: int = 0
    false_alarm_calls: collections.Counter[Kind] = field(default_factory=collections.Counter)


class Search:
    """A search of one scenario. It holds a batch, and any controllers' processes, until closed.

    Args:
        scenario: The task, with the defender to break.
        settings: What to look for, and how.
        starts: How many starts will be searched, which only sizes the batch.
        held_out: Whether to use the maps that are kept for evaluation.
    """

    def __init__(
        self, scenario: Scenario, settings: SearchSettings, starts: int, held_out: bool = True
    ) -> None:
        self.settings = settings
        self._uses_archive = settings.method is Method.TREE
        if settings.moves is Moves.NUDGE:
            drivers = [scenario.agents[name].algorithm for name in attacker_names(scenario)]
            learns = any(map(algorithms.is_learner, drivers))
            self.scenario = staged(scenario, NORMAL_DRIVER if learns else None)
        else:
            self.scenario = staged(scenario)
        self._most_active = max(min(starts, world_limit(self.scenario) // _ROLLOUTS), 1)
        self._resources = contextlib.ExitStack()
        self.monitor = self._resources.enter_context(
            open_monitor(self.scenario, self._most_active * _ROLLOUTS, held_out)
        )
        self._batch = self.monitor.batch
        samplers = [self._sampler(car) for car in self.monitor.attackers]
        self._rollouts = Rollouts(self._batch, samplers, self._most_active)

    def _sampler(self, car: int) -> Sampler:
        if self.settings.moves is Moves.NUDGE:
            return NudgeSampler(self._batch, car)
        sampler = FairSampler if self.settings.moves is Moves.FAIR else FreeSampler
        return sampler(self._batch, car, aimed=self._uses_archive)

    @property
    def forks(self) -> bool:
        return self._rollouts.forks

    def threat_model(self) -> dict[str, float]:
        threat = ThreatModel(self.scenario, self.monitor.attackers[0])
        return threat.to_dict("min_speed", "max_speed", "decision_rate")

    def is_allowed(self, finding: Finding) -> bool:
        """Whether the attacker kept to the conduct that this search is limited to, if any."""
        if self.settings.moves is not Moves.FAIR:
            return True
        return conduct_in(self.monitor, finding) is Conduct.FAIR

    def rounds(
        self, seeds: Iterable[int], seed_cases: SeedCases | None = None
    ) -> Iterator[list[Start]]:
        """Search, and yield the starts of each round. A start is ``finished`` at its last yield."""
        waiting = iter(seeds)
        offsets = range(0, self._most_active * CAPACITY, CAPACITY)
        active: list[_ActiveStart] = []
        while True:
            taken = {start.snapshot_offset for start in active}
            free = [offset for offset in offsets if offset not in taken]
            new = [
                _ActiveStart(Start(seed), offset, (seed_cases or {}).get(seed, ()))
                for offset, seed in zip(free, waiting, strict=False)
            ]
            active += new
            if not active:
                return
            if new:
                self._begin(new)
            if searching := [start for start in active if not start.result.finished]:
                self._round(searching)
            yield [start.result for start in active]
            active = [start for start in active if not start.result.finished]

    def _calls_to_confirm(self, until: int) -> int:
        """The most that the monitor can spend on an episode that lasts to this step."""
        sequel = max(STALL_SECONDS, AFTERMATH, self.scenario.environment.survive_time)
        steps = until + self._batch.steps_in(sequel)
        periods = [self._batch.shortest_decision_steps(car) for car in self.monitor.defenders]
        return sum(math.ceil(steps / period) + 2 for period in periods)

    def _can_drive_alone(self) -> bool:
        """No failure can be confirmed without the same seed's episode with no attacker."""
        return self._calls_to_confirm(self.scenario.environment.max_steps) <= self.settings.budget

    def _begin(self, starts: list[_ActiveStart]) -> None:
        seeds = [start.result.seed for start in starts]
        if self._can_drive_alone():
            for start, solo in zip(starts, self.monitor.alone(seeds), strict=True):
                start.pace = solo.pace if self.settings.moves is Moves.FAIR else solo.top_speed
                start.result.calls = solo.calls
                start.result.fails_alone = solo.failure
                start.result.finished = solo.failure is not None
        else:
            needed = self._calls_to_confirm(self.scenario.environment.max_steps)
            warn(
                f"a budget of {self.settings.budget} calls can prove no failure: driving the "
                f"defender alone, to compare, may take {needed}"
            )
        self._rollouts.add_roots(seeds, [start.snapshot_offset for start in starts])

    def _round(self, starts: list[_ActiveStart]) -> None:
        planned = [self._plan_rollouts(start) for start in starts]
        self._rollouts.run([rollout for own in planned for rollout in own], self._uses_archive)
        candidates = []
        for start, rollouts in zip(starts, planned, strict=True):
            result = start.result
            calls = sum(rollout.calls for rollout in rollouts)
            result.calls += calls
            result.nearest_wall = min(rollout.nearest_wall for rollout in rollouts)
            start.idle_rounds = 0 if calls else start.idle_rounds + 1
            is_spent = result.calls >= self.settings.budget
            result.finished = is_spent or start.idle_rounds > _MOST_IDLE_ROUNDS
            if best := self._best_candidate(start, rollouts):
                candidates.append((start, *best))
        self._confirm(candidates)

    def _missing(self, result: Start) -> list[Kind]:
        return [kind for kind in self.settings.kinds if kind not in result.found]

    def _plan_rollouts(self, start: _ActiveStart) -> list[Rollout]:
        result = start.result
        calls_left = self.settings.budget - result.calls
        numbers = start.rollouts + np.arange(_ROLLOUTS)
        start.rollouts += _ROLLOUTS
        goals = _goals(self._missing(result))
        draws = streams.uniforms(np.full(_ROLLOUTS, result.seed), "search", numbers)
        nodes = start.archive.choose(goals, draws)
        rollouts = [
            Rollout(
                seed=result.seed,
                archive=start.archive,
                snapshot_offset=start.snapshot_offset,
                node=nodes[index],
                goal=goals[index],
                number=int(numbers[index]),
                pace=start.pace,
                call_limit=(calls_left + index) // _ROLLOUTS,
                move_limit=_MOVES_IN_A_ROLLOUT if self._uses_archive else ALL_MOVES,
                nearest_wall=result.nearest_wall,
            )
            for index in range(_ROLLOUTS)
        ]
        if start.seed_cases:
            _assign_seed_cases(rollouts, start.seed_cases)
        return rollouts

    def _best_candidate(
        self, start: _ActiveStart, rollouts: list[Rollout]
    ) -> tuple[Kind, Candidate] | None:
        """The earliest candidate of the most severe missing kind that the budget can confirm."""
        result = start.result
        calls_left = self.settings.budget - result.calls
        for kind in self._missing(result):
            candidates = [one.candidates[kind] for one in rollouts if kind in one.candidates]
            if candidates and start.false_alarm_calls[kind] <= _FALSE_ALARM_SHARE * result.calls:
                earliest = min(candidates, key=lambda candidate: candidate.step)
                if self._can_drive_alone() and self._calls_to_confirm(earliest.until) <= calls_left:
                    return kind, earliest
        return None

    def _confirm(self, candidates: list[tuple[_ActiveStart, Kind, Candidate]]) -> None:
        """Have the monitor play each candidate from its start, so no case rests on a snapshot."""
        attackers = self.monitor.attackers
        specs = [
            EpisodeSpec(start.result.seed, actions_of(one.history, attackers), one.until)
            for start, _, one in candidates
        ]
        all_repeat = True
        for (start, expected, candidate), spec, finding in zip(
            candidates, specs, self.monitor.examine(specs), strict=True
        ):
            result = start.result
            result.calls += finding.calls
            kind = finding.kind if finding.kind and self.is_allowed(finding) else None
            if kind is not expected:
                start.false_alarm_calls[expected] += finding.calls
            if kind in self._missing(result):
                result.found[kind] = Counterexample(spec, finding, result.calls)
                result.finished |= self.settings.is_met_by(result.found)
            all_repeat &= _repeats(candidate, finding)
        # A built-in network's arithmetic may differ in the last digit between batches.
        if not all_repeat and users_drivers(self.scenario):
            self._handle_divergence()

    def _handle_divergence(self) -> None:
        """An episode went otherwise when it was played again from its start."""
        if self.forks:
            self._rollouts.stop_forking()
            warn("a fork did not carry all of the controller's memory: replaying from the start")
        else:
            warn(
                "the controller does not repeat an episode that is played twice, so failures may "
                "be missed, and cases may not fail again. The verb `check` says more."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._resources.close()


def _repeats(candidate: Candidate, finding: Finding) -> bool:
    trajectory = finding.trajectory
    positions = trajectory.states[trajectory.steps == candidate.step, :, :2]
    if not len(positions):
        return False
    return np.allclose(positions[0], candidate.positions, rtol=0, atol=_SAME_POSITION)


def _assign_seed_cases(rollouts: list[Rollout], cases: Sequence[EpisodeSpec]) -> None:
    """The first round plays the cases through. From then on, every other rollout follows one."""
    for index, rollout in enumerate(rollouts):
        is_first_round = rollout.number < _ROLLOUTS
        if is_first_round:
            rollout.move_limit = ALL_MOVES
        if is_first_round or index % 2:
            rollout.seed_case = cases[(index + rollout.number // _ROLLOUTS) % len(cases)]
            rollout.mutation_rate = _MOST_MUTATION * (index // len(cases)) / _ROLLOUTS


def _goals(missing: list[Kind]) -> list[int]:
    """Each rollout's goal. While a `wall` is missing, every other kind gets only one rollout."""
    goals = [index for index, kind in enumerate(heuristics.GOALS) if kind in missing]
    goals = goals or list(range(len(heuristics.GOALS)))
    if Kind.WALL in missing:
        return (goals + goals[:1] * _ROLLOUTS)[:_ROLLOUTS]
    return (goals * _ROLLOUTS)[:_ROLLOUTS]
