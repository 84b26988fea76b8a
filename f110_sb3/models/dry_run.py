"""Trying a learner's first steps and first update, so that ``check`` finds what training would."""

import warnings

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from f110_sb3.config.lookup import blame
from f110_sb3.models.internals import shorten_rollouts

_STEPS = 4


def rehearse(model: BaseAlgorithm, algorithm: str) -> None:
    """Collect a few steps and learn from them once. The model is of no use afterwards."""
    steps = _STEPS
    if isinstance(model, OffPolicyAlgorithm):
        steps += model.n_steps
        model.learning_starts = 0
        model.train_freq = TrainFreq(steps, TrainFrequencyUnit.STEP)  # type: ignore[assignment]
        model.gradient_steps = 1
    elif isinstance(model, OnPolicyAlgorithm):
        shorten_rollouts(model, steps)
    else:
        return  # how little it can be asked to do is not known
    model.set_logger(Logger(None, []))
    with blame(f"training {algorithm} with its params"), warnings.catch_warnings(action="ignore"):
        model.learn(steps * model.n_envs)
