"""Refusing a learner that cannot fit in memory, before any of it is allocated."""

import itertools
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from f110_sb3.host import require_memory
from f110_sb3.models.params import default_of, heads

_FLOAT = 4
_COPIES_IN_TRAINING = 7
"""Of each weight: itself, its gradient, Adam's two moments and a temporary, a target, a save."""
_COPIES_IN_USE = 3
_COPIES_OF_ACTIVATIONS = 3
"""Before and after the activation, and the gradient."""


def _networks(cls: type[BaseAlgorithm], kwargs: Mapping[str, Any]) -> list[list[int]]:
    """The hidden layers of each network. The stock defaults are too small to count."""
    layers = kwargs.get("net_arch") or []
    networks = []
    for head in heads(cls) or ("q",):
        own = layers.get(head, []) if isinstance(layers, dict) else layers
        networks += [own] * (kwargs.get("n_critics", 2) if head == "qf" else 1)
    return networks


def check_memory(
    cls: type[BaseAlgorithm], arguments: Mapping[str, Any], env: VecEnv, training: bool
) -> None:
    """``arguments`` are those of the class's constructor."""
    size = spaces.flatdim(env.observation_space)
    kwargs = arguments.get("policy_kwargs") or {}
    quantiles = kwargs.get("n_quantiles", 1)
    outputs = quantiles * spaces.flatdim(env.action_space)
    recurrent = [kwargs.get("lstm_hidden_size", 0)] * kwargs.get("n_lstm_layers", 1)
    networks = [[size, *hidden, outputs] for hidden in _networks(cls, kwargs)]
    weights = sum(a * b for layers in networks for a, b in itertools.pairwise(layers))
    weights += len(networks) * sum(8 * units**2 for units in recurrent)
    total = weights * _FLOAT * (_COPIES_IN_TRAINING if training else _COPIES_IN_USE)
    require_memory(total, f"a network of {weights:,} weights", "Lower params.hidden_dims.")
    if not training:
        return

    batch = arguments.get("batch_size", default_of(cls, "batch_size")) or 1
    values = sum(map(sum, networks)) + 8 * sum(recurrent) + 2 * quantiles**2
    total += batch * values * _FLOAT * _COPIES_OF_ACTIVATIONS
    require_memory(total, f"an update on a batch of {batch:,}", "Lower params.batch_size.")

    row = 2 * size * _FLOAT + 32
    if issubclass(cls, OffPolicyAlgorithm):
        rows = arguments.get("buffer_size", 1_000_000)
        what = f"a replay buffer of {rows:,} transitions with {size:,} values an observation"
        fix = "Lower params.buffer_size or the observation."
    else:
        rows = arguments.get("n_steps", default_of(cls, "n_steps") or 1) * env.num_envs
        row += 4 * sum(recurrent) * _FLOAT
        what = f"a rollout of {rows:,} steps"
        fix = "Lower params.n_steps or training.n_envs."
    require_memory(total + rows * row, what, fix)
