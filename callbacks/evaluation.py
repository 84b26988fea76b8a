"""Evaluating during training, and keeping the best model.

An attacker goes by its strict wins, and any other learner by its success rate.
"""

from pathlib import Path

import torch

from f110_sb3.callbacks.base import Callback
from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import NEVER
from f110_sb3.engine.scenario.load import learners
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.evaluate import Scorer
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.record import film, write_video
from f110_sb3.evaluation.summary import Evaluation, summarise
from f110_sb3.models.manifest import Selection, ZipWriter
from f110_sb3.models.policy import Policy
from f110_sb3.seeds import SELECTION
from f110_sb3.tracking.stream import Stream

History = list[list[float]]
"""[timesteps, rate] of each evaluation so far."""
_PROMISING = 0.75
"""Below this share of the target, a rough rate serves as well as an exact one."""


class Diverged(UserError):
    """The network's weights are no longer finite."""


def check_finite(network: torch.nn.Module) -> None:
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise Diverged(
            "training diverged: the weights are NaN. Lower the learning rate or rewards."
        )


def best_rate(history: History) -> float:
    return max((rate for _, rate in history), default=0.0)


def _share_of_winnable(report: Evaluation) -> float:
    """The rate of wins, leaving out the episodes that the defender is known to lose by itself."""
    rows = [row for row in report.rows if not row.get("crashes_alone")]
    wins: int = sum(row.get("strict", row["is_success"]) for row in rows)
    return wins / len(rows) if rows else 0.0


class EvaluationCallback(Callback):
    """Always on the final task and the same seeds. Equal scores are ranked by return."""

    def __init__(self, scenario: Scenario, stream: Stream, writer: ZipWriter, folder: Path) -> None:
        super().__init__(best=None, history=[])
        self._scenario = scenario
        self._stream = stream
        self._writer = writer
        self._folder = folder
        self._scorer: Scorer | None = None
        self.deadline = NEVER
        """An evaluation plays fewer episodes rather than end after this."""
        self.won_all_it_could = False
        """Whether the evaluation just made missed only episodes that the defender loses alone."""

    @property
    def history(self) -> History:
        """The success rates."""
        return self.state["history"]

    @property
    def strict_history(self) -> History:
        """The rates of strict wins. Empty unless every evaluation has one.

        A run that began before these were measured thus goes on choosing by its success rate.
        """
        strict = self.state.get("strict", [])
        return strict if len(strict) == len(self.history) else []

    @property
    def scores(self) -> History:
        """The rates that choose the best model and stop training."""
        return self.strict_history or self.history

    def _on_rollout_start(self) -> None:
        if self.is_due(self._scenario.training.eval_every):
            self._evaluate()

    def finish(self) -> None:
        if not self.history or self.history[-1][0] < self.model.num_timesteps:
            self._evaluate()

    def close(self) -> None:
        """Release what plays the episodes, a slow controller's workers included."""
        if self._scorer is not None:
            self._scorer.close()

    def _current_scorer(self) -> Scorer:
        policy = Policy.of(self.model)
        if self._scorer is None:
            cars = learners(self._scenario)
            self._scorer = Scorer(Matchup("model", self._scenario, cars, policy))
        self._scorer.use(policy)  # the statistics that normalise its observations move
        return self._scorer

    def _play(self) -> Evaluation:
        training = self._scenario.training
        scorer = self._current_scorer()
        seeds = range(SELECTION, SELECTION + training.eval_episodes)
        first = scorer.score(seeds[: training.eval_screen], self.deadline)
        rest = seeds[first.episodes :]
        if not rest or self.deadline.passed or not self._is_promising(first):
            return first
        return summarise(self._scenario, first.rows + scorer.score(rest, self.deadline).rows)

    def _is_promising(self, report: Evaluation) -> bool:
        target = self._scenario.training.stop_at_success or 1.0
        return _share_of_winnable(report) >= max(best_rate(self.scores), _PROMISING * target)

    def _evaluate(self) -> None:
        check_finite(self.model.policy)
        report = self._play()
        self.won_all_it_could = _share_of_winnable(report) == 1
        self._remember(report)
        self._keep_if_best(report)
        self._log(report)
        if self._scenario.rendering.record_video:
            self._record_video()

    def _remember(self, report: Evaluation) -> None:
        steps = self.model.num_timesteps
        strict = report.strict_success_rate
        if strict is not None and len(self.strict_history) == len(self.history):
            self.state["strict"] = [*self.strict_history, [steps, strict]]
        self.history.append([steps, report.success_rate])

    def _keep_if_best(self, report: Evaluation) -> None:
        result = [self.scores[-1][1], report.mean_return]
        if self.state["best"] is not None and result <= self.state["best"]:
            return
        selection = Selection.model_validate(vars(report) | {"first_seed": SELECTION})
        try:
            self._writer.save(self.model, self._folder / "best_model.zip", selection)
            self.state["best"] = result
        except OSError as error:
            warn(f"training goes on, but best_model.zip could not be replaced: {error}")

    def _log(self, report: Evaluation) -> None:
        for name in ("success_rate", "strict_success_rate", "mean_return", "mean_steps"):
            if (value := getattr(report, name)) is not None:
                self.logger.record(f"eval/{name}", value)
        for name, count in report.outcomes.items():
            self.logger.record(f"eval/outcomes/{name}", count / report.episodes)
        self.logger.record("eval/best_success_rate", best_rate(self.history))
        if self.strict_history:
            self.logger.record("eval/best_strict_success_rate", best_rate(self.strict_history))

    def _record_video(self) -> None:
        steps = self.model.num_timesteps
        path = self._folder / "videos" / f"step_{steps}.mp4"
        try:
            write_video(path, *film(self._current_scorer(), SELECTION)[1:])
            self._stream.video(path, steps)
        except OSError as error:
            warn(f"training goes on without {path}: {error}")
