"""Evaluating during training, and keeping the model with the best success rate."""

from pathlib import Path
from typing import Any

import torch

from f110_sb3.callbacks.base import Callback
from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import summarise
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.record import film, write_video
from f110_sb3.models.manifest import Selection, ZipWriter
from f110_sb3.models.policy import Policy
from f110_sb3.scenario.load import learners
from f110_sb3.seeds import SELECTION
from f110_sb3.tracking.stream import Stream


class Diverged(UserError):
    """The network's weights are no longer finite."""


def check_finite(network: torch.nn.Module) -> None:
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise Diverged(
            "training diverged: the weights are NaN. Lower the learning rate or rewards."
        )


class EvaluationCallback(Callback):
    """Always on the final task and the same seeds. Equal success rates are ranked by return."""

    def __init__(self, scenario: Scenario, stream: Stream, writer: ZipWriter, folder: Path) -> None:
        super().__init__(best=None, history=[])
        self._scenario, self._stream, self._writer, self._folder = scenario, stream, writer, folder
        self._player: Player | None = None

    @property
    def history(self) -> list[list[float]]:
        """[timesteps, success rate] of each evaluation so far."""
        return self.state["history"]

    def _on_rollout_start(self) -> None:
        if self.is_due(self._scenario.training.eval_every):
            self._evaluate()

    def finish(self) -> None:
        if not self.history or self.history[-1][0] < self.model.num_timesteps:
            self._evaluate()

    def _current_player(self) -> Player:
        policy = Policy.of(self.model)
        if self._player is None or policy.normalization:  # its statistics move
            self._player = Player(
                Matchup("model", self._scenario, learners(self._scenario), policy)
            )
        return self._player

    def _evaluate(self) -> None:
        check_finite(self.model.policy)
        player, steps = self._current_player(), self.model.num_timesteps
        seeds = range(SELECTION, SELECTION + self._scenario.training.eval_episodes)
        report = summarise(self._scenario, player.play(seeds))
        self.history.append([steps, report["success_rate"]])
        self._keep_if_best(report)
        for name in ("success_rate", "mean_return", "mean_steps"):
            self.logger.record(f"eval/{name}", report[name])
        for name, count in report["outcomes"].items():
            self.logger.record(f"eval/outcomes/{name}", count / report["episodes"])
        self.logger.record("eval/best_success_rate", max(rate for _, rate in self.history))
        if self._scenario.rendering.record_video:
            path = self._folder / "videos" / f"step_{steps}.mp4"
            try:
                write_video(path, *film(player, SELECTION)[1:])
                self._stream.video(path, steps)
            except OSError as error:
                warn(f"training goes on without {path}: {error}")

    def _keep_if_best(self, report: dict[str, Any]) -> None:
        result = [report["success_rate"], report["mean_return"]]
        if self.state["best"] is None or result > self.state["best"]:
            selection = Selection.model_validate(report | {"first_seed": SELECTION})
            try:
                self._writer.save(self.model, self._folder / "best_model.zip", selection)
                self.state["best"] = result
            except OSError as error:
                warn(f"training goes on, but best_model.zip could not be replaced: {error}")
