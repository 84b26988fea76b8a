"""Searching the attacker's moves for a defender's failures, from many starts in one batch.

Each start has its own tree, budget and random numbers, so its result depends on its seed alone.
"""

import collections
import enum
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from f110_sb3.analysis.cases import Moves
from f110_sb3.analysis.staging import attacker_names, seated, staged
from f110_sb3.config import algorithms
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.make_driver import most_worlds, users_drivers
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.errors import warn
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import GRAVEST_FIRST, STALL_SECONDS, Kind
from f110_sb3.monitors.monitor import Finding, Monitor
from f110_sb3.search import DEFAULT_BUDGET, heuristics
from f110_sb3.search.archive import CAPACITY, Archive, tapes_of
from f110_sb3.search.rollouts import ALL_MOVES, Candidate, Rollout, Rollouts
from f110_sb3.search.samplers import NORMAL_DRIVER, FreeMover, Mover, Nudger
from f110_sb3.sim import streams
from f110_sb3.task.rules import AFTERMATH

LANES = 8
"""Worlds for each start."""
_MOST_WORLDS = 512
_MOVES_IN_A_ROLLOUT = 6
_FALSE_ALARM_SHARE = 0.2
"""The most of a start's calls that may go on suspects of one kind that prove false."""
_MOST_IDLE_ROUNDS = 50
"""In a row without a call, as where the defender is absent."""
_MOST_STRAY = 0.4
_SAME_PLACE = 1e-3
"""m."""
_FINAL = {Kind.WALL, Kind.CONTROLLER_ERROR}
"""After these there is nothing graver to look for."""


class Method(enum.StrEnum):
    TREE = "tree"
    RANDOM = "random"


@dataclass(frozen=True)
class Settings:
    budget: int = DEFAULT_BUDGET
    """Calls of the defender's controller for each start, all told."""
    kinds: tuple[Kind, ...] = GRAVEST_FIRST
    method: Method = Method.TREE
    moves: Moves = Moves.FREE
    any_will_do: bool = False
    """Whether a start is done at its first failure, even if a graver one may be there."""

    def is_met_by(self, found: Collection[str]) -> bool:
        if any(kind in found for kind in _FINAL) or (self.any_will_do and found):
            return True
        return all(kind in found for kind in self.kinds)


@dataclass(frozen=True)
class Found:
    script: EpisodeSpec
    finding: Finding
    calls: int
    """Those that the start had cost by then."""


@dataclass
class Start:
    seed: int
    calls: int = 0
    found: dict[Kind, Found] = field(default_factory=dict)
    fails_alone: Kind | None = None
    nearest_wall: float = heuristics.FARTHEST
    """The defender's least clearance in any state that it came through whole."""
    finished: bool = False


@dataclass
class _Job:
    start: Start
    shelf: int
    guides: Sequence[EpisodeSpec]
    tree: Archive = field(default_factory=Archive)
    pace: float = 0.0
    rollouts: int = 0
    idle_rounds: int = 0
    wasted: collections.Counter[Kind] = field(default_factory=collections.Counter)


class Search:
    """Holds a batch, and any controllers' processes, until it is closed."""

    def __init__(self, scenario: Scenario, settings: Settings, starts: int) -> None:
        """``starts`` is how many will be searched, which only sizes the batch."""
        self.settings = settings
        self._grows_trees = settings.method is Method.TREE
        drivers = [scenario.agents[name].algorithm for name in attacker_names(scenario)]
        unscripted = any(map(algorithms.is_learner, drivers))
        if settings.moves is Moves.FREE:
            self.scenario = staged(scenario)
        else:
            self.scenario = staged(scenario, NORMAL_DRIVER if unscripted else None)
        most = (most_worlds(self.scenario) or _MOST_WORLDS) // LANES
        self._slots = max(min(starts, most), 1)
        self._batch = seated(self.scenario, self._slots * LANES)
        self.monitor = Monitor(self._batch)
        movers = [self._mover(car) for car in self._batch.arena.roles.attackers]
        self._rollouts = Rollouts(self._batch, movers, self._slots)

    def _mover(self, car: int) -> Mover:
        if self.settings.moves is Moves.NUDGE:
            return Nudger(self._batch.arena, car)
        return FreeMover(self._batch.arena, car, aimed=self._grows_trees)

    @property
    def forks(self) -> bool:
        return self._rollouts.forks

    def threat_model(self) -> dict[str, float]:
        threat = ThreatModel(self._batch.arena.scenario, self.monitor.attackers[0])
        return threat.to_dict("min_speed", "max_speed", "decision_rate")

    def rounds(
        self, seeds: Sequence[int], guides: Mapping[int, Sequence[EpisodeSpec]] | None = None
    ) -> Iterator[list[Start]]:
        """After each round, the starts that took part. Each is last seen ``finished``.

        ``guides`` are stored cases, by seed, near which to look first.
        """
        guides = guides or {}
        waiting = collections.deque(seeds)
        jobs: list[_Job] = []
        while waiting or jobs:
            shelves = {slot * CAPACITY for slot in range(self._slots)} - {j.shelf for j in jobs}
            new = []
            for shelf in sorted(shelves)[: len(waiting)]:
                seed = waiting.popleft()
                new.append(_Job(Start(seed), shelf, guides.get(seed, ())))
            self._begin(new)
            jobs += new
            self._round([job for job in jobs if not job.start.finished])
            yield [job.start for job in jobs]
            jobs = [job for job in jobs if not job.start.finished]

    def _most_calls(self, until: int) -> int:
        """What judging an episode that lasts to this step can cost."""
        arena = self._batch.arena
        sequel = max(STALL_SECONDS, AFTERMATH, self.scenario.environment.survive_time)
        steps = until + arena.steps_in(sequel)
        periods = [self._batch.pools[car].decision_steps.min() for car in arena.roles.defenders]
        return sum(math.ceil(steps / period) + 2 for period in periods)

    def _begin(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        seeds = [job.start.seed for job in jobs]
        if self._can_judge():
            for job, solo in zip(jobs, self.monitor.alone(seeds), strict=True):
                job.pace = solo.top_speed
                job.start.calls = solo.calls
                job.start.fails_alone = solo.failure
                job.start.finished = solo.failure is not None
        else:
            needed = self._most_calls(self.scenario.environment.max_steps)
            warn(
                f"a budget of {self.settings.budget} calls can prove no failure: driving the "
                f"defender alone, to compare, may take {needed}"
            )
        self._rollouts.plant(seeds, [job.shelf for job in jobs])

    def _can_judge(self) -> bool:
        return self._most_calls(self.scenario.environment.max_steps) <= self.settings.budget

    def _missing(self, start: Start) -> list[Kind]:
        return [kind for kind in self.settings.kinds if kind not in start.found]

    def _lanes(self, job: _Job) -> list[Rollout]:
        start = job.start
        left = self.settings.budget - start.calls
        numbers = job.rollouts + np.arange(LANES)
        job.rollouts += LANES
        aims = _aims(self._missing(start))
        draws = streams.uniforms(np.full(LANES, start.seed), "search", numbers)
        places = job.tree.choose(aims, draws)
        lanes = [
            Rollout(
                seed=start.seed,
                tree=job.tree,
                shelf=job.shelf,
                place=places[lane],
                aim=aims[lane],
                number=int(numbers[lane]),
                pace=job.pace,
                allowance=(left + lane) // LANES,
                moves=_MOVES_IN_A_ROLLOUT if self._grows_trees else ALL_MOVES,
                nearest=start.nearest_wall,
            )
            for lane in range(LANES)
        ]
        if job.guides:
            _guide(lanes, job.guides)
        return lanes

    def _round(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        lanes = [self._lanes(job) for job in jobs]
        self._rollouts.run([lane for own in lanes for lane in own], self._grows_trees)
        trials = []
        for job, own in zip(jobs, lanes, strict=True):
            calls = sum(lane.calls for lane in own)
            job.start.calls += calls
            job.start.nearest_wall = min(lane.nearest for lane in own)
            job.idle_rounds = 0 if calls else job.idle_rounds + 1
            spent = job.start.calls >= self.settings.budget
            job.start.finished = spent or job.idle_rounds > _MOST_IDLE_ROUNDS
            if trial := self._worth_judging(job, own):
                trials.append((job, *trial))
        self._judge(trials)

    def _judge(self, trials: list[tuple[_Job, Kind, Candidate]]) -> None:
        """Play each suspect from its start, so that no case rests on a fork."""
        scripts = [
            EpisodeSpec(
                job.start.seed, tapes_of(suspect.path, self.monitor.attackers), suspect.until
            )
            for job, _, suspect in trials
        ]
        findings = self.monitor.examine(scripts)
        all_repeat = True
        for (job, suspected, suspect), script, finding in zip(
            trials, scripts, findings, strict=True
        ):
            self._note(job, suspected, script, finding)
            all_repeat &= _repeats(suspect, finding)
        if not all_repeat:
            self._distrust()

    def _worth_judging(self, job: _Job, lanes: list[Rollout]) -> tuple[Kind, Candidate] | None:
        left = self.settings.budget - job.start.calls
        for kind in self._missing(job.start):
            suspects = [lane.suspects[kind] for lane in lanes if kind in lane.suspects]
            if suspects and job.wasted[kind] <= _FALSE_ALARM_SHARE * job.start.calls:
                suspect = min(suspects, key=lambda each: each.step)
                if self._can_judge() and self._most_calls(suspect.until) <= left:
                    return kind, suspect
        return None

    def _distrust(self) -> None:
        """An episode went otherwise when it was played again from its start."""
        if not users_drivers(self.scenario):
            return  # a network's arithmetic may differ in the last digit between batches
        if self.forks:
            self._rollouts.stop_forking()
            warn("a fork did not carry all of the controller's memory: replaying from the start")
        else:
            warn(
                "the controller does not repeat an episode that is played twice, so failures may "
                "be missed, and cases may not fail again. `f110-sb3 check` says more."
            )

    def _note(self, job: _Job, suspected: Kind, script: EpisodeSpec, finding: Finding) -> None:
        start = job.start
        start.calls += finding.calls
        if finding.kind is not suspected:
            job.wasted[suspected] += finding.calls
        if finding.kind in self._missing(start):
            start.found[finding.kind] = Found(script, finding, start.calls)
            start.finished |= self.settings.is_met_by(start.found)

    def close(self) -> None:
        self._batch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def _repeats(suspect: Candidate, finding: Finding) -> bool:
    trajectory = finding.trajectory
    places = trajectory.states[trajectory.steps == suspect.step, :, :2]
    return len(places) > 0 and np.allclose(places[0], suspect.places, rtol=0, atol=_SAME_PLACE)


def _guide(lanes: list[Rollout], guides: Sequence[EpisodeSpec]) -> None:
    """The first round plays the guides through. From then on, every other lane follows one."""
    for index, lane in enumerate(lanes):
        is_first_round = lane.number < LANES
        if is_first_round:
            lane.moves = ALL_MOVES
        if is_first_round or index % 2:
            lane.guide = guides[(index + lane.number // LANES) % len(guides)]
            lane.stray = _MOST_STRAY * (index // len(guides)) / LANES


def _aims(missing: list[Kind]) -> list[int]:
    """Each lane's aim. Where a `wall` is wanted, it gets all the lanes but one for each other."""
    aims = [heuristics.AIMS.index(kind) for kind in heuristics.AIMS if kind in missing]
    aims = aims or list(range(len(heuristics.AIMS)))
    if Kind.WALL in missing:
        return (aims + aims[:1] * LANES)[:LANES]
    return (aims * LANES)[:LANES]
