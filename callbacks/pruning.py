"""Reporting a run's evaluations to an Optuna trial."""

from typing import Protocol

from f110_sb3.callbacks.base import DependentCallback
from f110_sb3.callbacks.evaluation import EvaluationCallback


class Trial(Protocol):
    """The part of ``optuna.Trial`` that pruning needs."""

    def report(self, value: float, step: int) -> None: ...

    def should_prune(self) -> bool: ...


class PruningCallback(DependentCallback):
    """Reports each evaluation to a trial, and raises ``optuna.TrialPruned`` if its pruner says so.

    The value is the rate of wins, so the study must maximise. The step is the model's timesteps.
    The evaluations are those of the ``EvaluationCallback`` beside it, or else of a default one. The
    evaluation at the end of training is not reported, as there is nothing left to prune.

    Args:
        trial: The ``optuna.Trial`` that this training belongs to.
        strict: Whether an attacker counts only its strict wins.
    """

    def __init__(self, trial: Trial, strict: bool = True) -> None:
        super().__init__(reported=0)
        self._trial = trial
        self._strict = strict

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.evaluation = self.require(EvaluationCallback)

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        rates = self.evaluation.win_rates if self._strict else self.evaluation.success_rates
        if len(rates) == self.state["reported"]:
            return
        self.state["reported"] = len(rates)
        timesteps, rate = rates[-1]
        self._trial.report(rate, int(timesteps))
        if self._trial.should_prune():
            import optuna  # slow to import, and most runs have no trial

            self.evaluation.close()
            raise optuna.TrialPruned(f"{rate:.1%} after {timesteps:,} steps")
