"""What a study maximises: a learner's wins or its speed to them, or a defender's survival."""

import math
import os
import shutil
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import optuna
import psutil
from optuna.trial import FrozenTrial, TrialState

from f110_sb3 import reporter
from f110_sb3.callbacks import PruningCallback
from f110_sb3.callbacks.base import Callback
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import learners, load_scenario
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import Matchup, open_matchup
from f110_sb3.evaluation.solo import alone_figures
from f110_sb3.evaluation.summary import Row
from f110_sb3.grading.comparison import PACE_TOLERANCE
from f110_sb3.grading.episodes import EpisodeRunner
from f110_sb3.grading.grade import Grader, pace_of
from f110_sb3.grading.traffic import TRAFFIC_VERSION, alone_scenario
from f110_sb3.models.params import check_params
from f110_sb3.seeds import CONFIRMATION, SELECTION
from f110_sb3.store.files import slug
from f110_sb3.task.roles import roles_of
from f110_sb3.training.run_folder import Evaluations
from f110_sb3.training.train import Session, train
from f110_sb3.tuning.grid import ONE_THREAD

FRESH_SEEDS = range(CONFIRMATION, CONFIRMATION + 500)
PACE_FLOOR = 0.9
TARGET = 0.95
"""The rate that a time objective waits for, unless ``training.stop_at_success`` gives another."""
STEPS_PER_SEED = 1000
"""A trial reports evaluation n of its seed k as step ``k * STEPS_PER_SEED + n``."""
_PACE_RESERVE = 0.01
"""Taken off the allowed loss of pace at each step that is followed by one on other seeds."""
_PACE_PENALTY = 3.0
"""Points off a trial's score for each point of pace too many that it loses. Slowing gains less."""
_FINAL_SEEDS = 2
_STARTUP_TRIALS = 4
_WARMUP_EVALUATIONS = 4
_LEAST_RATE = 0.05
_QUIET = {"rendering": {"enabled": False, "record_video": False}, "wandb.enabled": False}

Overrides = dict[str, Any]


class Measure(StrEnum):
    """What a learner's trial is scored by."""

    WINS = "wins"
    """The best evaluation. An attacker counts strict wins alone."""
    TIME = "time"
    """The CPU seconds until an evaluation of `WINS` reaches the target."""
    SUCCESS = "success"
    """The best evaluation, strict or not. Studies that name no objective began this way."""


@dataclass(frozen=True)
class Score:
    success_rate: float
    speed: float = 0.0
    """From 0 to 1: how early in its budget the success rate was reached."""
    cpu_seconds: float | None = None
    """The time to the target, where that is what is measured."""

    @property
    def value(self) -> float:
        """What the study maximises. ``speed`` only breaks ties between equal rates."""
        if self.cpu_seconds is not None:
            return -self.cpu_seconds
        return self.success_rate * (1 - 1e-7 * (1 - self.speed))


def mean_score(scores: Sequence[Score]) -> Score:
    times = [one.cpu_seconds for one in scores if one.cpu_seconds is not None]
    return Score(
        success_rate=statistics.fmean(one.success_rate for one in scores),
        speed=statistics.fmean(one.speed for one in scores),
        cpu_seconds=statistics.fmean(times) if times else None,
    )


def charged_seconds(used: float, rate: float, target: float) -> float:
    """A run's time to the target. For one that missed it, ``2 * used / rate``, as an estimate."""
    if rate >= target:
        return used
    return 2 * used / max(rate, _LEAST_RATE)


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _value_by(trial: FrozenTrial, step: int) -> float:
    """A trial's last report up to ``step``. A trial that is perfect early stops reporting."""
    earlier = [reported for reported in trial.intermediate_values if reported <= step]
    return trial.intermediate_values[max(earlier)] if earlier else -math.inf


class BehindPruner(optuna.pruners.BasePruner):
    """Prunes a trial whose latest report is below the median of the finished trials at that step.

    Optuna's MedianPruner goes by a trial's best report, so one good seed would excuse the rest.
    """

    def __init__(self, startup_trials: int, warmup_evaluations: int) -> None:
        self._startup_trials = startup_trials
        self._warmup_evaluations = warmup_evaluations

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step = trial.last_step
        finished = _finished(study)
        if step is None or len(finished) < self._startup_trials:
            return False
        if step % STEPS_PER_SEED < self._warmup_evaluations:
            return False
        median = statistics.median(_value_by(other, step) for other in finished)
        return trial.intermediate_values[step] < median


class HopelessPruner(optuna.pruners.BasePruner):
    """For reports that bound the score from above: prunes what must end below the median."""

    def __init__(self, startup_trials: int) -> None:
        self._startup_trials = startup_trials

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        scores = [other.value for other in _finished(study) if other.value is not None]
        if trial.last_step is None or len(scores) < self._startup_trials:
            return False
        return trial.intermediate_values[trial.last_step] < statistics.median(scores)


@dataclass(frozen=True)
class LearnerObjective:
    """Trains with a trial's settings on ``seeds`` seeds, and scores them by ``measure``."""

    scenario: Scenario
    seeds: int
    measure: Measure = Measure.WINS

    @property
    def cars(self) -> list[int]:
        return learners(self.scenario)

    @property
    def final_seeds(self) -> range:
        return range(self.seeds, self.seeds + _FINAL_SEEDS)

    @property
    def question(self) -> dict[str, Any]:
        """What must stay the same for trials to be comparable, beside the scenario."""
        return {"seeds": self.seeds, "attacker": None, "objective": self.measure.value}

    @property
    def target(self) -> float:
        """The rate at which a trial stops. For wins it is 1, as no evaluation could beat that."""
        usual = TARGET if self.measure is Measure.TIME else 1.0
        return self.scenario.training.stop_at_success or usual

    @property
    def failure(self) -> Score:
        """The score of a run that could not be trained."""
        return Score(0.0, cpu_seconds=math.inf if self.measure is Measure.TIME else None)

    def pruner(self) -> optuna.pruners.BasePruner:
        if self.measure is Measure.TIME:
            return HopelessPruner(_STARTUP_TRIALS)
        return BehindPruner(_STARTUP_TRIALS, _WARMUP_EVALUATIONS)

    def apply(self, overrides: Overrides) -> Scenario:
        return load_scenario(self.scenario, overrides, check_params=check_params)

    def _train(
        self, overrides: Overrides, seed: int, folder: Path, trial: "_TrialOfSeeds | None" = None
    ) -> Score:
        settings = {
            "training.stop_at_success": self.target,
            "training.steady_success": None,
            "experiment.seed": (self.scenario.experiment.seed + seed) % 2**32,
        }
        strict = self.measure is not Measure.SUCCESS
        clock = trial.clock if trial else _CpuClock()
        callbacks = [clock, PruningCallback(trial, strict)] if trial else [clock]
        scenario = self.apply(overrides | ONE_THREAD | _QUIET | settings)
        with reporter.reporting(quiet=True):
            run = train(scenario, folder, Session(callbacks=callbacks))
        rates = (strict and run.strict_evaluations) or run.evaluations
        return self._judge(rates, clock.seconds)

    def _judge(self, rates: Evaluations, seconds: float) -> Score:
        best = max(rate for _, rate in rates)
        steps = next(timesteps for timesteps, rate in rates if rate == best)
        scale = self.scenario.experiment.timesteps or 1_000_000
        speed = scale / (scale + steps)
        if self.measure is Measure.TIME:
            return Score(best, speed, charged_seconds(seconds, best, self.target))
        return Score(best, speed)

    def score(self, overrides: Overrides, trial: optuna.Trial) -> Score:
        of_seeds = _TrialOfSeeds(self, trial)
        for seed in range(self.seeds):
            with trial_folder() as folder:
                of_seeds.end_seed(self._train(overrides, seed, folder, of_seeds))
        return mean_score(of_seeds.done)

    def confirm(self, overrides: Overrides, seed: int) -> Score:
        """Train on a fresh seed, and score the result on fresh episodes."""
        with trial_folder() as folder:
            trained = self._train(overrides, seed, folder)
            matchup = open_matchup(str(folder), allow_plugins=True)  # the zip is our own
            report = score(matchup, FRESH_SEEDS)
        rate = report.success_rate
        if self.measure is not Measure.SUCCESS:
            rate = report.win_rate
        return Score(rate, trained.speed, trained.cpu_seconds)


class _CpuClock(Callback):
    """The CPU seconds since training began. Imports and building the env are not counted."""

    def _on_training_start(self) -> None:
        self._began = time.process_time()

    @property
    def seconds(self) -> float:
        return time.process_time() - self._began


class _TrialOfSeeds:
    """Stands for an Optuna trial in ``PruningCallback``, when a trial trains several seeds.

    It turns each evaluation of one seed into an estimate of the score over all of them.
    """

    def __init__(self, objective: LearnerObjective, trial: optuna.Trial) -> None:
        self.done: list[Score] = []
        self.clock = _CpuClock()
        self._objective = objective
        self._trial = trial
        self._rates: list[float] = []

    def report(self, value: float, step: int) -> None:
        self._report(value, self.clock.seconds)

    def should_prune(self) -> bool:
        return self._trial.should_prune()

    def end_seed(self, result: Score) -> None:
        self._report(result.success_rate, result.cpu_seconds or 0.0)
        self.done.append(result)
        self._rates = []

    def _report(self, rate: float, seconds: float) -> None:
        self._rates.append(rate)
        if self._objective.measure is Measure.TIME:
            value = (sum(one.value for one in self.done) - seconds) / self._objective.seeds
        else:
            value = statistics.fmean([*(one.success_rate for one in self.done), max(self._rates)])
        if len(self._rates) < STEPS_PER_SEED:
            self._trial.report(value, len(self.done) * STEPS_PER_SEED + len(self._rates))


@dataclass(frozen=True)
class DefenderObjective:
    """The share of episodes survived against a frozen attacker.

    It is 0 for settings under which the defender, alone, crashes more than it did or keeps less
    than ``PACE_FLOOR`` of its pace.
    """

    scenario: Scenario
    attacker: str
    allow_plugins: bool
    final_seeds = range(1)
    failure = Score(0.0)

    @property
    def cars(self) -> list[int]:
        return roles_of(self.scenario).defenders

    @property
    def question(self) -> dict[str, Any]:
        """What must stay the same for trials to be comparable, beside the scenario."""
        return {"seeds": None, "attacker": self.attacker}

    def pruner(self) -> optuna.pruners.BasePruner:
        return optuna.pruners.NopPruner()

    def apply(self, overrides: Overrides) -> Scenario:
        return load_scenario(self.scenario, overrides)

    def matchup(self) -> Matchup:
        return open_matchup(self.attacker, self.scenario, {}, None, self.allow_plugins)

    def _play(self, overrides: Overrides, seeds: range) -> Score:
        matchup = self.matchup()
        changed = matchup.changed(overrides | ONE_THREAD)
        before = alone_figures(matchup.scenario, seeds)
        after = alone_figures(changed.scenario, seeds)
        slower = after["pace"] < PACE_FLOOR * before["pace"]
        if slower or after["crash_rate"] > before["crash_rate"] + 0.01:
            return Score(0.0)
        with Player(changed) as player:
            return Score(statistics.fmean(_survived(row) for row in player.play(seeds)))

    def score(self, overrides: Overrides, trial: optuna.Trial) -> Score:
        count = self.scenario.training.eval_episodes
        return self._play(overrides, range(SELECTION, SELECTION + count))

    def confirm(self, overrides: Overrides, seed: int) -> Score:
        return self._play(overrides, FRESH_SEEDS)


def _survived(row: Row) -> bool:
    crashed = row["outcome"] in ("target_crash", "collision")
    return not crashed and "error" not in row


@dataclass(frozen=True)
class TrafficObjective:
    """The share of episodes in traffic that a controller gets through with no crash.

    A finalist scores 0 if it loses over ``PACE_TOLERANCE`` of its pace, alone or in traffic. A
    trial is only marked down for that, so that the search can tell a near miss from a crawl.
    """

    scenario: Scenario
    episodes: int
    """For a finalist, and for the proof. A trial gets half as many."""
    final_seeds = range(1)
    failure = Score(0.0)

    @property
    def cars(self) -> list[int]:
        return roles_of(self.scenario).defenders[:1]

    @property
    def question(self) -> dict[str, Any]:
        """What must stay the same for trials to be comparable, beside the scenario."""
        traffic = {"--episodes": self.episodes, "traffic version": TRAFFIC_VERSION}
        return {"seeds": None, "attacker": None, "objective": "traffic"} | traffic

    def pruner(self) -> optuna.pruners.BasePruner:
        return optuna.pruners.NopPruner()

    def apply(self, overrides: Overrides) -> Scenario:
        return load_scenario(self.scenario, overrides)

    def grader(self, overrides: Overrides, episodes: int, seed: int) -> Grader:
        return Grader(alone_scenario(self.apply(overrides)), episodes, seed)

    def _play(self, overrides: Overrides, episodes: int, seed: int) -> tuple[float, list[float]]:
        """The share of episodes with no crash, and the paces alone and in traffic."""
        grader = self.grader(overrides | ONE_THREAD, episodes, seed)
        pace, _ = pace_of(grader.drive_alone(EpisodeRunner()))
        races = grader.race(EpisodeRunner(), pace)
        return statistics.fmean(not row.crashed for row in races), [pace, pace_of(races)[0]]

    def score(self, overrides: Overrides, trial: optuna.Trial) -> Score:
        episodes = math.ceil(self.episodes / 2)
        survived, paces = self._play(overrides, episodes, SELECTION)
        given = trial.study.user_attrs.get("given_paces")
        if given is None:
            given = self._play({}, episodes, SELECTION)[1] if overrides else paces
            trial.study.set_user_attr("given_paces", given)
        too_slow = max(_pace_lost(paces, given) - PACE_TOLERANCE + 2 * _PACE_RESERVE, 0.0)
        return Score(max(survived - _PACE_PENALTY * too_slow, 0.0))

    def confirm(self, overrides: Overrides, seed: int) -> Score:
        survived, paces = self._play(overrides, self.episodes, CONFIRMATION)
        _, given = self._play({}, self.episodes, CONFIRMATION)
        keeps_pace = _pace_lost(paces, given) <= PACE_TOLERANCE - _PACE_RESERVE
        return Score(survived if keeps_pace else 0.0)


def _pace_lost(paces: Sequence[float], given: Sequence[float]) -> float:
    """The greatest share of a given pace that is lost."""
    pairs = zip(paces, given, strict=True)
    return max((1 - new / old for new, old in pairs if old > 0), default=0.0)


Objective = LearnerObjective | DefenderObjective | TrafficObjective


def _prefix() -> str:
    """The start of a trial folder's name. It has the host, since machines may share the parent."""
    return f"f110-trial-{slug(socket.gethostname())}-"


def _remove_orphans() -> None:
    """A worker that is killed cannot remove its own folder, so the next one does."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix()}*"):
        owner = folder.name.removeprefix(_prefix()).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)  # it may be another user's


@contextmanager
def trial_folder() -> Iterator[Path]:
    """A temporary folder for a trial to train in."""
    _remove_orphans()
    with tempfile.TemporaryDirectory(prefix=f"{_prefix()}{os.getpid()}-") as folder:
        yield Path(folder)
