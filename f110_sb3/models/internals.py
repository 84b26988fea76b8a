"""Everything that training needs from Stable-Baselines3 beyond its public interface.

``tests/test_sb3_contract.py`` checks each of these against the installed release. Models are typed
``Any`` here because their private fields differ from one algorithm to the next.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import update_learning_rate

from f110_sb3.config.lookup import blame
from f110_sb3.errors import UserError

PROGRESS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "_current_progress_remaining",
    "exploration_rate",
    "_last_obs",
    "_last_original_obs",
    "_last_episode_starts",
)
"""How far a model has got. Each algorithm has some of these."""
PATCHED = ("_update_learning_rate", "_update_current_progress_remaining", "_excluded_save_params")
"""Methods that may be replaced on one model."""
_DRY_RUN_STEPS = 4
_EXPLORATION = ("exploration_mat", "exploration_matrices")


class Diverged(UserError):
    """The network's weights are no longer finite."""


def check_finite(model: BaseAlgorithm) -> None:
    if not all(parameter.isfinite().all() for parameter in model.policy.parameters()):
        raise Diverged(
            "training diverged: the weights are NaN. Lower the learning rate or rewards."
        )


def _patch(model: Any, name: str, function: Callable[..., None]) -> None:
    """Replace a method on one model, and keep the replacement out of the model's zips."""
    setattr(model, name, function)
    model._excluded_save_params = lambda: [*type(model)._excluded_save_params(model), *PATCHED]


def progress(model: Any) -> dict[str, Any]:
    return {name: vars(model)[name] for name in PROGRESS if name in vars(model)}


def set_progress(model: Any, saved: Mapping[str, Any]) -> None:
    vars(model).update(saved)


def lstm_states(model: Any) -> list[list[NDArray]] | None:
    """The actor's and the critic's h and c, if the model is recurrent."""
    pairs = getattr(model, "_last_lstm_states", None)
    if pairs is None:
        return None
    return [[tensor.cpu().numpy() for tensor in pair] for pair in pairs]


def set_lstm_states(model: Any, saved: list[list[NDArray]]) -> None:
    pairs = [tuple(torch.tensor(array, device=model.device) for array in pair) for pair in saved]
    model._last_lstm_states = type(model._last_lstm_states)(*pairs)


def remembering_noises(model: Any) -> list[Any]:
    """The action noises whose next value depends on ``noise_prev``."""
    noises = getattr(model.action_noise, "noises", [model.action_noise])
    return [noise for noise in noises if hasattr(noise, "noise_prev")]


def _sde(model: Any) -> StateDependentNoiseDistribution | None:
    explorer = getattr(model.policy, "actor", model.policy)
    distribution = getattr(explorer, "action_dist", None)
    return distribution if isinstance(distribution, StateDependentNoiseDistribution) else None


def exploration_matrices(model: Any) -> dict[str, NDArray]:
    """The noise of ``use_sde``. SB3 draws it just before it calls ``on_rollout_start``."""
    if (distribution := _sde(model)) is None:
        return {}
    return {name: getattr(distribution, name).detach().cpu().numpy() for name in _EXPLORATION}


def set_exploration_matrices(model: Any, saved: Mapping[str, NDArray]) -> None:
    for name, matrix in saved.items():
        setattr(_sde(model), name, torch.tensor(matrix, device=model.device))


def seed_episodes(model: Any) -> None:
    """Give a seeded model's envs a seed of their own for this point in training."""
    if model.seed is not None:
        sequence = np.random.SeedSequence([model.seed, model.num_timesteps])
        drawn = sequence.generate_state(1, np.uint64)[0]
        model.env.seed(int(drawn >> np.uint64(2)) | 1 << 61)  # far above every other range


def restart_episodes(model: Any) -> None:
    """Reset the model's envs between two rollouts, as if every episode had been truncated."""
    seed_episodes(model)
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, bool)
    if (normalizer := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normalizer.get_original_obs()
    if (buffer := getattr(model, "replay_buffer", None)) is not None and buffer.size():
        last = buffer.pos - 1  # so that no n-step return runs across the join
        buffer.timeouts[last][buffer.dones[last] == 0] = 1
        buffer.dones[last] = 1


def abandon_rollout(model: Any, step: Mapping[str, Any]) -> None:
    """Let an on-policy model's next rollout begin after the step whose locals are ``step``."""
    model._last_obs = step["new_obs"]
    model._last_episode_starts = step["dones"]


def shorten_rollouts(model: Any, steps: int) -> None:
    """Make an untrained on-policy model update once, after every ``steps`` steps of its env."""
    model.n_steps = steps
    model.n_epochs = 1
    model._setup_model()  # for a rollout buffer of that length


def drive_schedules(model: Any, share_done: Callable[[], float]) -> None:
    """Make the model's schedules follow ``share_done``, and not its timesteps."""

    def update(num_timesteps: int, total_timesteps: int) -> None:
        model._current_progress_remaining = 1.0 - share_done()

    _patch(model, "_update_current_progress_remaining", update)


def give_own_rates(
    model: Any, rates: Mapping[str, tuple[torch.optim.Optimizer, Callable[[float], float]]]
) -> None:
    """Give some optimisers their own schedules, each logged as ``train/<name>``.

    SB3 sets every optimiser to the one learning rate before each update, so this follows it up.
    """

    def update(optimizers: object) -> None:
        type(model)._update_learning_rate(model, optimizers)
        for name, (optimizer, schedule) in rates.items():
            rate = schedule(model._current_progress_remaining)
            update_learning_rate(optimizer, rate)
            model.logger.record(f"train/{name}", rate)

    for optimizer, schedule in rates.values():
        update_learning_rate(optimizer, schedule(1.0))
    if rates:
        _patch(model, "_update_learning_rate", update)


def dry_run(model: BaseAlgorithm, algorithm: str) -> None:
    """Collect a few steps and learn from them once. The model is of no use afterwards."""
    steps = _DRY_RUN_STEPS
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
