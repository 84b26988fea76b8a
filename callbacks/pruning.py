"""Reporting evaluations to an Optuna trial, which may prune it."""

import optuna

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.evaluation import EvaluationCallback


class PruningCallback(Callback):
    def __init__(
        self, trial: optuna.Trial, first_step: int, evaluation: EvaluationCallback
    ) -> None:
        """``first_step`` keeps the reports of a trial's several seeds apart."""
        super().__init__(reported=0)
        self._trial, self._first_step, self._evaluation = trial, first_step, evaluation

    def _on_rollout_start(self) -> None:
        history = self._evaluation.history
        if len(history) > self.state["reported"]:
            self.state["reported"] = len(history)
            self._trial.report(max(rate for _, rate in history), self._first_step + len(history))
            if self._trial.should_prune():
                raise optuna.TrialPruned
