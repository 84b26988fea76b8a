"""Evaluating during training by strict wins, and keeping the best model."""

import os
from collections.abc import Callable
from pathlib import Path

import gymnasium
from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3.callbacks.base import Callback
from f110_sb3.deadline import NEVER
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.evaluate import Scorer
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Evaluation, summarise
from f110_sb3.models.internals import check_finite
from f110_sb3.models.manifest import save_model
from f110_sb3.models.policy import Policy, live_policy
from f110_sb3.models.zips import ModelZip
from f110_sb3.seeds import SELECTION

Curve = list[list[float]]
"""[timesteps, rate] of each evaluation so far."""
Save = Callable[[BaseAlgorithm, Path, Evaluation], None]

_LOGGED = ("episodes", "success_rate", "strict_success_rate", "mean_return", "mean_steps")
_PROMISING = 0.75
"""Below this share of the target, a rough rate serves as well as an exact one."""


def highest(curve: Curve) -> float:
    return max((rate for _, rate in curve), default=0.0)


def share_of_winnable(result: Evaluation) -> float:
    """The rate of wins, leaving out the episodes in which the defender crashes by itself."""
    rows = [row for row in result.rows if not row.get("crashes_alone")]
    wins: int = sum(row.get("strict", row["is_success"]) for row in rows)
    return wins / len(rows) if rows else 0.0


def _save_stock_zip(model: BaseAlgorithm, path: Path, result: Evaluation) -> None:
    save_model(model, path)


class EvaluationCallback(Callback):
    """Plays the policy without exploration at intervals and at the end, and logs ``eval/...``.

    An attacker is judged by its strict wins, and any other learner by its success rate. Ties go to
    the higher return. The episodes are always the same ones, in the training environment's
    scenario and against its opponents, whatever stage a curriculum is at. ``evaluate`` uses others.

    Args:
        every: Timesteps between evaluations. By default, the scenario's `training.eval_every`.
        episodes: Episodes in each. By default, the scenario's `training.eval_episodes`.
        best_model: The zip to save the best model in. Under ``VecNormalize``, its statistics are
            saved beside it.
        save: Writes that zip, in place of the model's own ``save``.
    """

    def __init__(
        self,
        every: int | None = None,
        episodes: int | None = None,
        best_model: str | os.PathLike[str] | None = None,
        *,
        save: Save = _save_stock_zip,
    ) -> None:
        super().__init__(best=None, history=[], strict=[])
        if (every is not None and every < 0) or (episodes is not None and episodes < 1):
            raise UserError("EvaluationCallback: every must be 0 or more, and episodes 1 or more")
        self._every = every
        self._episodes = episodes
        self._best_model = None if best_model is None else Path(best_model)
        self._save = save
        self._scorer: Scorer | None = None
        self.last: Evaluation | None = None
        """The latest evaluation, as ``f110_sb3.evaluate`` returns one."""
        self.deadline = NEVER
        """An evaluation plays fewer episodes rather than end after this."""
        self.stale_best: ModelZip | None = None
        """The best model so far, if it must be scored again under other rules or opponents."""

    @property
    def success_rates(self) -> Curve:
        """[timesteps, success rate] of each evaluation."""
        return self.state["history"]

    @property
    def strict_rates(self) -> Curve:
        """The same for strict wins. Empty unless every evaluation has that rate.

        A run that began before strict wins were measured thus goes on by its success rate.
        """
        strict = self.state["strict"]
        return strict if len(strict) == len(self.success_rates) else []

    @property
    def win_rates(self) -> Curve:
        """The rates that choose the best model: the strict ones, if there are any."""
        return self.strict_rates or self.success_rates

    @property
    def best_rate(self) -> float:
        """The best model's rate of wins."""
        return highest(self.win_rates) if self.state["best"] is None else self.state["best"][0]

    def _on_training_start(self) -> None:
        self._scenario = self.env_scenario()
        self._spaces = policy_spaces(self._scenario)
        for kind in (gymnasium.ObservationWrapper, gymnasium.ActionWrapper):
            if any(self.training_env.env_is_wrapped(kind)):
                raise UserError(
                    f"EvaluationCallback cannot apply your {kind.__name__}, so its figures would "
                    "be wrong. Name it in the scenario's training.wrappers, and use f110_sb3.train."
                )
        live_policy(self.model, *self._spaces)  # a model that does not fit fails before it trains
        if self.stale_best is not None:
            scorer = self.scorer(self.stale_best.policy(*self._spaces))
            self.state["best"] = self._rank(scorer.score(self._seeds, self.deadline))

    def _on_rollout_start(self) -> None:
        if self.is_due(self._scenario.training.eval_every if self._every is None else self._every):
            self._evaluate()

    def _on_training_end(self) -> None:
        if not self.success_rates or self.success_rates[-1][0] < self.model.num_timesteps:
            self._evaluate()
        self.close()

    def close(self) -> None:
        if self._scorer is not None:
            self._scorer.close()  # ends a slow controller's workers

    def scorer(self, policy: Policy | None = None) -> Scorer:
        """What plays the episodes, set to ``policy`` or to the model as it is now."""
        policy = policy or live_policy(self.model, *self._spaces)
        if self._scorer is None:
            cars = policy_cars(self._scenario)
            opponents = self.env_attribute("opponents", {})
            self._scorer = Scorer(Matchup("model", self._scenario, cars, policy, None, opponents))
        self._scorer.use(policy)
        return self._scorer

    @property
    def _seeds(self) -> range:
        episodes = self._episodes or self._scenario.training.eval_episodes
        return range(SELECTION, SELECTION + episodes)

    def _play(self) -> Evaluation:
        """Play `training.eval_screen` episodes, and the rest only if those are promising."""
        scorer = self.scorer()
        first = scorer.score(self._seeds[: self._scenario.training.eval_screen], self.deadline)
        rest = self._seeds[first.episodes :]
        target = self._scenario.training.stop_at_success or 1.0
        needed = max(self.best_rate, _PROMISING * target)
        if not rest or self.deadline.passed or share_of_winnable(first) < needed:
            return first
        return summarise(self._scenario, first.rows + scorer.score(rest, self.deadline).rows)

    def _evaluate(self) -> None:
        check_finite(self.model)
        result = self.last = self._play()
        steps = self.model.num_timesteps
        all_were_strict = len(self.strict_rates) == len(self.success_rates)
        if result.strict_success_rate is not None and all_were_strict:
            self.state["strict"].append([steps, result.strict_success_rate])
        self.success_rates.append([steps, result.success_rate])
        self._keep_if_best(result)
        self._log(result)

    def _rank(self, result: Evaluation) -> list[float]:
        return [result.win_rate if self.strict_rates else result.success_rate, result.mean_return]

    def _keep_if_best(self, result: Evaluation) -> None:
        rank = self._rank(result)
        screened = len(self._seeds[: self._scenario.training.eval_screen])
        if result.episodes not in (screened, len(self._seeds)):  # the deadline cut it short
            # A few lucky episodes must not displace a model that played them all.
            rank[0] = result.interval(round(rank[0] * result.episodes))[0]
        if self.state["best"] is not None and rank <= self.state["best"]:
            return
        try:
            if self._best_model is not None:
                self._save(self.model, self._best_model, result)
            self.state["best"] = self._rank(result)
        except OSError as error:
            warn(f"training goes on, but {self._best_model} could not be replaced: {error}")

    def _log(self, result: Evaluation) -> None:
        for name in _LOGGED:
            if (value := getattr(result, name)) is not None:
                self.logger.record(f"eval/{name}", value)
        for name, count in result.outcomes.items():
            self.logger.record(f"eval/outcomes/{name}", count / result.episodes)
        self.logger.record("eval/best_success_rate", highest(self.success_rates))
        if self.strict_rates:
            self.logger.record("eval/best_strict_success_rate", self.best_rate)
        self.logger.dump(self.model.num_timesteps)
