"""A trained network, run deterministically."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper

from f110_sb3.errors import UserError

ATTRIBUTE = "f110_sb3"
"""A zip's manifest is this attribute of its model, so it survives a stock load and save."""
BLOCK = 256
"""Rows always go through the network this many at a time. A matrix product rounds differently at
different sizes, and an episode would otherwise depend on how many were played beside it."""


def describe_spaces(observation: spaces.Space[Any], action: spaces.Space[Any]) -> str:
    kind = "discrete" if isinstance(action, spaces.Discrete) else "continuous"
    return f"{spaces.flatdim(observation)} observations and {spaces.flatdim(action)} {kind} actions"


def normalization_of(model: BaseAlgorithm) -> dict[str, Any] | None:
    """How a model's observations are normalised, as plain data."""
    env: Any = model.get_vec_normalize_env()
    if env is None or not env.norm_obs:
        return None
    moments = {"mean": env.obs_rms.mean.tolist(), "var": env.obs_rms.var.tolist()}
    return moments | {"count": env.obs_rms.count, "epsilon": env.epsilon, "clip": env.clip_obs}


@dataclass(frozen=True)
class Policy:
    """A network that takes raw observations. The caller keeps any memory between calls."""

    network: BasePolicy
    normalization: dict[str, Any] | None = None

    @property
    def state_size(self) -> int:
        """Inputs that only a central critic reads. They are given as zeros."""
        return getattr(self.network, "state_size", 0)

    def new_memory(self, rows: int) -> NDArray:
        """(2, layers, rows, units): the LSTM's h and c, empty for other networks."""
        layers, _, units = getattr(self.network, "lstm_hidden_state_shape", (0, 0, 0))
        return np.zeros((2, layers, rows, units), np.float32)

    def _inputs(self, observations: NDArray) -> NDArray:
        if self.state_size:
            observations = np.pad(observations, ((0, 0), (0, self.state_size)))
        if stats := self.normalization:
            deviation = np.sqrt(np.add(stats["var"], stats["epsilon"]))
            scaled = (observations - stats["mean"]) / deviation
            return scaled.clip(-stats["clip"], stats["clip"]).astype(np.float32)
        return observations

    def act(
        self, observations: NDArray, memory: NDArray, deterministic: bool = True
    ) -> tuple[NDArray, NDArray]:
        """The actions, and the memory to pass next time."""
        inputs = self._inputs(observations)
        actions = []
        after = memory.copy()
        for first in range(0, len(inputs), BLOCK):
            count = min(BLOCK, len(inputs) - first)
            size = BLOCK if inputs.ndim == 2 else count  # images are too dear to pad
            rows = first + np.arange(size) % count
            state = tuple(memory[:, :, rows]) if memory.size else None
            chosen, state = self.network.predict(inputs[rows], state, deterministic=deterministic)
            actions.append(chosen[:count])
            if memory.size:
                after[:, :, first : first + count] = np.array(state)[:, :, :count]
        return np.concatenate(actions), after


@dataclass(frozen=True)
class StackedPolicy(Policy):
    """A policy that was trained inside ``VecFrameStack``, and is given one frame at a time.

    Its memory holds the earlier frames, after any LSTM's units.
    """

    frames: int = 1
    padding: tuple[float, ...] = ()
    """The raw frame that stands for the time before an episode."""

    @property
    def on_stacks(self) -> Policy:
        """The same network, for a caller that stacks the frames itself."""
        return Policy(self.network, self.normalization)

    def new_memory(self, rows: int) -> NDArray:
        _, layers, _, units = self.on_stacks.new_memory(rows).shape
        width = units + self.frames * len(self.padding)
        return np.zeros((2, max(layers, 1), rows, width), np.float32)

    def act(
        self, observations: NDArray, memory: NDArray, deterministic: bool = True
    ) -> tuple[NDArray, NDArray]:
        _, layers, _, units = self.on_stacks.new_memory(1).shape
        size = len(self.padding)
        after = memory.copy()
        values, filled = after[:, 0, :, units:]
        values[:] = np.hstack([values[:, size:], observations])
        filled[:] = np.hstack([filled[:, size:], np.ones_like(observations)])
        stacks = np.where(filled, values, np.tile(self.padding, self.frames))
        actions, state = self.on_stacks.act(stacks, memory[:, :layers, :, :units], deterministic)
        after[:, :layers, :, :units] = state
        return actions, after


def stacked(policy: Policy, frames: int, frame_size: int) -> StackedPolicy:
    """``policy`` with the stacking of frames built in."""
    statistics: Any = policy.normalization
    padding = [0.0] * frame_size
    if statistics and len(statistics["mean"]) == frame_size:
        padding = statistics["mean"]  # normalised before stacking, so a padding of 0 is the mean
        statistics = statistics | {key: statistics[key] * frames for key in ("mean", "var")}
    return StackedPolicy(policy.network, statistics, frames=frames, padding=tuple(padding))


def live_policy(
    model: BaseAlgorithm, observation: spaces.Space[Any], action: spaces.Space[Any]
) -> Policy:
    """A model in memory as a policy, with the normalisation and frame stack of its VecEnv.

    The policy shares the model's network. ``observation`` and ``action`` are the car's spaces, and
    a model that does not fit them is refused.
    """
    label = type(model).__name__
    env = model.get_env()
    manifest = getattr(model, ATTRIBUTE, None)
    statistics = manifest["normalization"] if env is None and manifest else normalization_of(model)
    policy = Policy(model.policy, statistics)
    stack = env and unwrap_vec_wrapper(env, VecFrameStack)
    frames = stack.stacked_obs.n_stack if isinstance(stack, VecFrameStack) else 1
    size = spaces.flatdim(observation)
    ours = describe_spaces(spaces.Box(0, 1, (frames * size + policy.state_size,)), action)
    its = describe_spaces(model.observation_space, model.action_space)
    if ours != its:
        raise UserError(
            f"the {label} model has {its}, and the scenario has {ours}. Give the scenario and "
            "overrides that its environment was made with."
        )
    if isinstance(action, spaces.Box) and action != model.action_space:
        raise UserError(f"the {label} model acts in {model.action_space}, not in {action}")
    return policy if frames == 1 else stacked(policy, frames, size)
