"""A trained network, run deterministically."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

BLOCK = 256
"""Rows always go through the network this many at a time. A matrix product rounds differently at
different sizes, and an episode would otherwise depend on how many were played beside it."""


def normalization_of(model: BaseAlgorithm) -> dict[str, Any] | None:
    """How a model's observations are normalised, as plain data."""
    env: Any = model.get_vec_normalize_env()
    if env is None or not env.norm_obs:
        return None
    moments = {"mean": env.obs_rms.mean.tolist(), "var": env.obs_rms.var.tolist()}
    return moments | {"count": env.obs_rms.count, "epsilon": env.epsilon, "clip": env.clip_obs}


@dataclass(frozen=True)
class Policy:
    network: BasePolicy
    normalization: dict[str, Any] | None = None

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "Policy":
        return cls(model.policy, normalization_of(model))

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
