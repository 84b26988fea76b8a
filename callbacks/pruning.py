"""Watching a trial's training: how far it has got, and whether it is worth going on with."""

import math
import statistics
import time
from collections.abc import Callable

import optuna
from optuna.trial import FrozenTrial, TrialState

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.evaluation import EvaluationCallback

STEPS_PER_SEED = 1000
"""A trial reports evaluation n of its seed k as step ``k * STEPS_PER_SEED + n``."""


class TrialCallback(Callback):
    """Calls ``evaluated`` after each evaluation but the last, with the CPU seconds used so far."""

    def __init__(self, evaluation: EvaluationCallback, evaluated: Callable[[float], None]) -> None:
        super().__init__(reported=0)
        self._evaluation = evaluation
        self._evaluated = evaluated
        self._began = time.process_time()

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() - self._began

    def _on_rollout_start(self) -> None:
        count = len(self._evaluation.history)
        if count > self.state["reported"]:
            self.state["reported"] = count
            self._evaluated(self.cpu_seconds)


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _value_by(trial: FrozenTrial, step: int) -> float:
    """What a trial had reported last by then. One that was perfect early reports no more."""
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
