"""What a study maximises: a learner's wins or its speed to them, or a defender's survival."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import optuna

from f110_sb3.callbacks.evaluation import EvaluationCallback, History, best_rate
from f110_sb3.callbacks.pruning import STEPS_PER_SEED, BehindPruner, HopelessPruner, TrialCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import learners, load_scenario
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import Matchup, open_matchup
from f110_sb3.evaluation.rows import Row
from f110_sb3.evaluation.solo import alone_figures
from f110_sb3.models.params import check_params
from f110_sb3.seeds import CONFIRMATION, SELECTION
from f110_sb3.task.roles import roles_of
from f110_sb3.training.train import train_or_continue
from f110_sb3.tuning.grid import ONE_THREAD
from f110_sb3.tuning.scratch import trial_folder

FRESH_SEEDS = range(CONFIRMATION, CONFIRMATION + 500)
PACE_FLOOR = 0.9
TARGET = 0.95
"""The rate that a time objective waits for, unless ``training.stop_at_success`` gives another."""
_FINAL_SEEDS = 2
_STARTUP_TRIALS = 4
_WARMUP_EVALUATIONS = 4
_LEAST_RATE = 0.05
_QUIET = {"rendering": {"enabled": False, "record_video": False}, "wandb.enabled": False}

Overrides = dict[str, Any]
Progress = Callable[[History, float], None]
"""Called during training, with the evaluations and the CPU seconds so far."""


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
        """Greater is better. Speed nudges a rate by less than any difference between two rates."""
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
    """A run that misses the target is charged twice its time, over the rate that it reached."""
    if rate >= target:
        return used
    return 2 * used / max(rate, _LEAST_RATE)


@dataclass(frozen=True)
class LearnerObjective:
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
        """Where a trial stops. Nothing after a perfect evaluation could change its wins."""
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

    def _rates(self, evaluation: EvaluationCallback) -> History:
        return evaluation.history if self.measure is Measure.SUCCESS else evaluation.scores

    def _train(
        self, overrides: Overrides, seed: int, folder: Path, progress: Progress | None = None
    ) -> Score:
        settings = {
            "training.stop_at_success": self.target,
            "experiment.seed": (self.scenario.experiment.seed + seed) % 2**32,
        }
        watchers: list[tuple[EvaluationCallback, TrialCallback]] = []

        def watch(evaluation: EvaluationCallback) -> TrialCallback:
            def evaluated(seconds: float) -> None:
                if progress is not None:
                    progress(self._rates(evaluation), seconds)

            watchers.append((evaluation, TrialCallback(evaluation, evaluated)))
            return watchers[0][1]

        scenario = self.apply(overrides | ONE_THREAD | _QUIET | settings)
        train_or_continue(scenario, folder, extra=watch)
        evaluation, clock = watchers[0]
        return self._judge(self._rates(evaluation), clock.cpu_seconds)

    def _judge(self, rates: History, seconds: float) -> Score:
        best = best_rate(rates)
        steps = next(timesteps for timesteps, rate in rates if rate == best)
        scale = self.scenario.experiment.timesteps or 1_000_000
        speed = scale / (scale + steps)
        if self.measure is Measure.TIME:
            return Score(best, speed, charged_seconds(seconds, best, self.target))
        return Score(best, speed)

    def score(self, overrides: Overrides, trial: optuna.Trial) -> Score:
        outlook = _Outlook(self, trial)
        for seed in range(self.seeds):
            with trial_folder() as folder:
                outlook.end_seed(self._train(overrides, seed, folder, outlook.report_or_prune))
        return mean_score(outlook.done)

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


class _Outlook:
    """Tells a trial, evaluation by evaluation, what its value over all seeds looks like being."""

    def __init__(self, objective: LearnerObjective, trial: optuna.Trial) -> None:
        self.done: list[Score] = []
        self._objective = objective
        self._trial = trial
        self._reports = 0

    def _report(self, rate: float, seconds: float) -> None:
        if self._objective.measure is Measure.TIME:
            value = (sum(one.value for one in self.done) - seconds) / self._objective.seeds
        else:
            value = statistics.fmean([*(one.success_rate for one in self.done), rate])
        self._reports += 1
        if self._reports < STEPS_PER_SEED:
            self._trial.report(value, len(self.done) * STEPS_PER_SEED + self._reports)

    def report_or_prune(self, rates: History, seconds: float) -> None:
        self._report(best_rate(rates), seconds)
        if self._trial.should_prune():
            raise optuna.TrialPruned

    def end_seed(self, result: Score) -> None:
        self._report(result.success_rate, result.cpu_seconds or 0.0)
        self.done.append(result)
        self._reports = 0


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


Objective = LearnerObjective | DefenderObjective
