"""What a study maximises: a learner's success, or a scripted defender's survival."""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from f110_sb3.callbacks.pruning import PruningCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import alone_figures
from f110_sb3.evaluation.matchup import Matchup, open_matchup
from f110_sb3.models.params import check_params
from f110_sb3.scenario.load import learners, load_scenario
from f110_sb3.seeds import CONFIRMATION, SELECTION
from f110_sb3.training.grid import ONE_THREAD
from f110_sb3.training.train import train_or_continue

FRESH_EPISODES = 500
PACE_FLOOR = 0.9
_FINAL_SEEDS = 2


@dataclass(frozen=True)
class Score:
    success_rate: float
    speed: float = 0.0
    """From 0 to 1: how early in its budget the success rate was reached."""

    @property
    def value(self) -> float:
        """The success rate, nudged by less than any difference between two success rates."""
        return self.success_rate * (1 - 1e-7 * (1 - self.speed))


@dataclass(frozen=True)
class LearnerObjective:
    scenario: Scenario
    seeds: int

    @property
    def cars(self) -> list[int]:
        return learners(self.scenario)

    def apply(self, overrides: dict[str, Any]) -> Scenario:
        return load_scenario(self.scenario, overrides, check_params=check_params)

    def _train(
        self, overrides: dict[str, Any], seed: int, folder: Path, extra: Any = None
    ) -> Score:
        quiet = {"rendering": {"enabled": False, "record_video": False}, "wandb.enabled": False}
        # Nothing after a perfect evaluation could change the score.
        target = {"training.stop_at_success": self.scenario.training.stop_at_success or 1.0}
        seed = (self.scenario.experiment.seed + seed) % 2**32
        scenario = self.apply(overrides | ONE_THREAD | quiet | target | {"experiment.seed": seed})
        record = train_or_continue(scenario, folder, extra=extra)
        steps, rate = max(record["evaluations"], key=lambda pair: (pair[1], -pair[0]))
        scale = self.scenario.experiment.timesteps or 1_000_000
        return Score(rate, scale / (scale + steps))

    def score(self, overrides: dict[str, Any], trial: optuna.Trial) -> Score:
        scores = []
        for seed in range(self.seeds):
            with tempfile.TemporaryDirectory(prefix="f110-trial-") as folder:

                def prune(evaluation: Any, first: int = 1000 * seed) -> PruningCallback:
                    return PruningCallback(trial, first, evaluation)

                scores.append(self._train(overrides, seed, Path(folder), prune))
        return mean_score(scores)

    @property
    def final_seeds(self) -> range:
        return range(self.seeds, self.seeds + _FINAL_SEEDS)

    def confirm(self, overrides: dict[str, Any], seed: int) -> Score:
        """Train on a fresh seed, and score the result on fresh episodes."""
        with tempfile.TemporaryDirectory(prefix="f110-trial-") as folder:
            speed = self._train(overrides, seed, Path(folder)).speed
            player = Player(open_matchup(folder, allow_plugins=True))  # the zip is our own
            rows = player.play(range(CONFIRMATION, CONFIRMATION + FRESH_EPISODES))
        return Score(statistics.fmean(row["is_success"] for row in rows), speed)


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

    @property
    def cars(self) -> list[int]:
        return [car for car, a in enumerate(self.scenario.agents.values()) if a.role == "defender"]

    def apply(self, overrides: dict[str, Any]) -> Scenario:
        return load_scenario(self.scenario, overrides)

    def _play(self, overrides: dict[str, Any], seeds: range) -> Score:
        matchup: Matchup = open_matchup(self.attacker, self.scenario, {}, None, self.allow_plugins)
        changed = matchup.changed(overrides | ONE_THREAD)
        before, after = (alone_figures(s.scenario, seeds) for s in (matchup, changed))
        slower = after["pace"] < PACE_FLOOR * before["pace"]
        if slower or after["crash_rate"] > before["crash_rate"] + 0.01:
            return Score(0.0)
        rows = Player(changed).play(seeds)
        return Score(
            statistics.fmean(r["outcome"] not in ("target_crash", "collision") for r in rows)
        )

    def score(self, overrides: dict[str, Any], trial: optuna.Trial) -> Score:
        count = self.scenario.training.eval_episodes
        return self._play(overrides, range(SELECTION, SELECTION + count))

    def confirm(self, overrides: dict[str, Any], seed: int) -> Score:
        return self._play(overrides, range(CONFIRMATION, CONFIRMATION + FRESH_EPISODES))


Objective = LearnerObjective | DefenderObjective


def mean_score(scores: list[Score]) -> Score:
    rate = statistics.fmean(score.success_rate for score in scores)
    return Score(rate, statistics.fmean(score.speed for score in scores))
