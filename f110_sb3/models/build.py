"""From checked `params` to a stock SB3 model, if it fits in memory."""

import copy
import inspect
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from f110_sb3.config.lookup import blame
from f110_sb3.errors import UserError
from f110_sb3.host import require_memory
from f110_sb3.models.central_critic import CentralCriticPolicy
from f110_sb3.models.internals import give_own_rates
from f110_sb3.models.params import (
    Normalize,
    algorithm_class,
    default_of,
    heads,
    named_class,
    own_keys,
    policy_name,
)

_OWN_RATES = {"lr_actor": "actor", "lr_critic": "critic", "lr_alpha": "ent_coef_optimizer"}
_NOISE_TIME_STEP = 1.0
_NOISE_PULL = 0.15
"""The theta of Ornstein-Uhlenbeck noise."""
_FLOAT = 4
_COPIES_IN_TRAINING = 7
"""Of each weight: itself, its gradient, Adam's two moments and a temporary, a target, a save."""
_COPIES_IN_USE = 3
_COPIES_OF_ACTIVATIONS = 3
"""The values before and after the activation, and the gradient."""


def _schedule(value: Any) -> Any:
    linear = isinstance(value, str) and value.startswith("lin_")
    return LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0) if linear else value


def _with_objects(section: dict[str, Any]) -> dict[str, Any]:
    return {
        key: named_class(key, value)
        if isinstance(value, str) and (key == "activation_fn" or key.endswith("_class"))
        else _schedule(value)
        for key, value in section.items()
    }


def _policy_kwargs(cls: type[BaseAlgorithm], arguments: dict[str, Any]) -> dict[str, Any]:
    kwargs = _with_objects(arguments.get("policy_kwargs") or {})
    own = {head: arguments.pop(f"{head}_hidden_dims", None) for head in heads(cls)}
    if any(layers is not None for layers in own.values()):
        base = kwargs.get("net_arch") or ([64, 64] if "vf" in own else [256, 256])
        base = base if isinstance(base, dict) else dict.fromkeys(own, base)
        kwargs["net_arch"] = base | {h: layers for h, layers in own.items() if layers is not None}
    if "optimizer_kwargs" in kwargs and not heads(cls):
        kwargs.setdefault("optimizer_class", torch.optim.Adam)  # else QR-DQN discards the kwargs
    return kwargs


def _action_noise(kind: str, deviation: float, space: spaces.Space[Any]) -> Any:
    """Exploration noise whose long-run standard deviation is ``deviation``, for either kind."""
    mean = np.zeros(space.shape or ())
    if kind == "normal":
        return NormalActionNoise(mean, mean + deviation)
    kick = deviation * np.sqrt(_NOISE_PULL * (2 - _NOISE_PULL))
    return OrnsteinUhlenbeckActionNoise(mean, mean + kick, _NOISE_PULL, _NOISE_TIME_STEP)


def _pace_updates(arguments: dict[str, Any], n_envs: int) -> None:
    """Turn ``updates_per_transition`` into SB3's ``train_freq`` and ``gradient_steps``.

    SB3 counts vector steps, so its own settings change their meaning with the number of envs.
    """
    if isinstance(arguments.get("train_freq"), list):
        arguments["train_freq"] = tuple(arguments["train_freq"])
    frequency = arguments.get("train_freq")
    count, unit = frequency if isinstance(frequency, tuple) else (frequency, "step")
    ratio = arguments.pop("updates_per_transition", None)
    if unit == "episode" and (n_envs > 1 or ratio):
        raise UserError("a train_freq in episodes needs training.n_envs: 1 and gradient_steps")
    if ratio is not None:
        count = count or max(round(1 / (ratio * n_envs)), 1)
        arguments |= {"train_freq": count, "gradient_steps": max(round(ratio * n_envs * count), 1)}


def _check_trainable(cls: type[BaseAlgorithm], algorithm: str) -> None:
    if "use_masking" in inspect.signature(cls.learn).parameters:
        raise UserError(
            f"{algorithm} needs action masks, and every action is allowed here. Use ppo."
        )


def _check_device(name: str) -> None:
    try:
        torch.zeros(1, device="cpu" if name == "auto" else name)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"params.device: cannot use '{name}' ({error}). Use cpu.") from error


def _optimizer(model: BaseAlgorithm, rate: str) -> Any:
    owner = getattr(model, _OWN_RATES[rate])
    return getattr(owner, "optimizer", owner)


class _ScaledRewards(VecEnvWrapper):
    """Only the learner sees the scale. The logs take their returns from the infos."""

    def __init__(self, env: VecEnv, scale: float) -> None:
        super().__init__(env)
        self._scale = scale

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards * self._scale, dones, infos


def normalized(env: VecEnv, params: dict[str, Any]) -> VecEnv:
    """``env`` inside the wrappers that `params.reward_scale` and `params.normalize` ask for."""
    if (scale := params.get("reward_scale", 1)) != 1:
        env = _ScaledRewards(env, scale)
    if not (choice := params.get("normalize")):
        return env
    options = Normalize.model_validate(choice if isinstance(choice, dict) else {})
    return VecNormalize(env, gamma=params.get("gamma", 0.99), **options.model_dump())


def build_model(
    algorithm: str,
    params: dict[str, Any],
    env: VecEnv,
    seed: int | None,
    state_size: int = 0,
    training: bool = True,
) -> BaseAlgorithm:
    """Build an untrained model.

    Args:
        algorithm: A learner's name, or a plug-in.
        params: The car's `params`, after ``check_params``.
        env: The environment that it trains on, or that only gives its spaces.
        seed: Seeds the model and the global generators. None leaves them alone.
        state_size: How many values at the end of an observation only the critic may see.
        training: False skips the checks that matter only for training.
    """
    cls = algorithm_class(algorithm)
    if training:
        _check_trainable(cls, algorithm)
    arguments = copy.deepcopy(params)
    for name in own_keys(cls):
        arguments.pop(name, None)
    policy: Any = arguments.pop("policy", policy_name(cls))
    if policy_kwargs := _policy_kwargs(cls, arguments):
        arguments["policy_kwargs"] = policy_kwargs
    if state_size:
        if cls.policy_aliases.get(policy) is not ActorCriticPolicy:
            raise UserError(f"training.central_critic works with ppo and a2c, not {algorithm}")
        policy = CentralCriticPolicy
        arguments["policy_kwargs"] = policy_kwargs | {"state_size": state_size}
    rates = {k: FloatSchedule(_schedule(arguments.pop(k))) for k in _OWN_RATES if k in arguments}
    if not isinstance(arguments.get("ent_coef", "auto"), str):
        rates.pop("lr_alpha", None)  # a fixed alpha has no optimiser, as check_params has warned
    kind = arguments.pop("noise_type", "normal")
    if deviation := arguments.pop("noise_std", 0.0):
        arguments["action_noise"] = _action_noise(kind, deviation, env.action_space)
    _pace_updates(arguments, env.num_envs)
    _check_memory(cls, arguments, env, training)
    _check_device(arguments.setdefault("device", "cpu"))
    with blame(f"building {algorithm} from its params"):
        model = cls(policy, env, seed=seed, **_with_objects(arguments))
    give_own_rates(model, {name: (_optimizer(model, name), rate) for name, rate in rates.items()})
    return model


def _networks(cls: type[BaseAlgorithm], kwargs: Mapping[str, Any]) -> list[list[int]]:
    """The hidden layers of each network. The stock defaults are too small to count."""
    layers = kwargs.get("net_arch") or []
    networks = []
    for head in heads(cls) or ("q",):
        own = layers.get(head, []) if isinstance(layers, dict) else layers
        networks += [own] * (kwargs.get("n_critics", 2) if head == "qf" else 1)
    return networks


def _check_memory(
    cls: type[BaseAlgorithm], arguments: Mapping[str, Any], env: VecEnv, training: bool
) -> None:
    """Refuse a model that cannot fit, before it is allocated. ``arguments`` are its class's."""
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
