"""Stopping once an evaluation reaches a target: of strict wins, for an attacker.

A defender that crashes by itself can put the target out of reach. Winning all the rest then counts.
"""

from f110_sb3.callbacks.base import Callback, Stop
from f110_sb3.callbacks.evaluation import EvaluationCallback


class EarlyStopCallback(Callback):
    def __init__(self, target: float, evaluation: EvaluationCallback) -> None:
        super().__init__(stopped_at=0)
        self._target = target
        self._evaluation = evaluation

    def _on_rollout_start(self) -> None:
        for timesteps, rate in self._evaluation.scores[-1:]:
            reached = rate >= self._target or self._evaluation.won_all_it_could
            if reached and timesteps > self.state["stopped_at"]:
                self.state["stopped_at"] = timesteps
                raise Stop("stopped_early")
