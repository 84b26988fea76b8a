"""Stopping once an evaluation reaches a target: of strict wins, for an attacker."""

from f110_sb3.callbacks.base import Callback, Stop
from f110_sb3.callbacks.evaluation import EvaluationCallback


class EarlyStopCallback(Callback):
    def __init__(self, target: float, evaluation: EvaluationCallback) -> None:
        super().__init__(stopped_at=0)
        self._target = target
        self._evaluation = evaluation

    def _on_rollout_start(self) -> None:
        for timesteps, rate in self._evaluation.scores[-1:]:
            if rate >= self._target and timesteps > self.state["stopped_at"]:
                self.state["stopped_at"] = timesteps
                raise Stop("stopped_early")
