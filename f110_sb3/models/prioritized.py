"""Proportional prioritised replay (Schaul et al., 2016) with n-step returns and several envs.

Zips name this class, so it keeps its module and name.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from f110_sb3.sim.jit import kernel

_FLOOR = 1e-4
"""Added to every error, so that no transition becomes impossible to draw."""


@kernel
def _set(tree: NDArray, slots: NDArray, values: NDArray) -> None:
    """Node i of a sum tree is the sum of nodes 2i and 2i + 1. The second half holds the leaves."""
    for k in range(len(slots)):
        node = len(tree) // 2 + slots[k]
        tree[node] = values[k]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _find(tree: NDArray, masses: NDArray, slots: NDArray) -> None:
    for k in range(len(slots)):
        node, mass = 1, masses[k]
        while node < len(tree) // 2:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0.0:
                mass -= tree[node]
                node += 1
        slots[k] = node - len(tree) // 2


class PrioritizedReplayBuffer(NStepReplayBuffer):
    """A transition's slot is ``row * n_envs + env``."""

    def __init__(self, *args: Any, alpha: float = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.alpha, self.highest = alpha, 1.0
        self.tree = np.zeros(2 << (self.buffer_size * self.n_envs - 1).bit_length())

    def add(self, *args: Any, **kwargs: Any) -> None:
        slots = self.pos * self.n_envs + np.arange(self.n_envs)
        _set(self.tree, slots, np.full(self.n_envs, self.highest))
        super().add(*args, **kwargs)

    def update(self, slots: NDArray, errors: NDArray) -> None:
        priorities = (np.abs(errors).astype(float) + _FLOOR) ** self.alpha
        self.highest = max(self.highest, float(priorities.max()))
        _set(self.tree, slots, priorities)

    def draw(self, count: int, beta: float) -> tuple[NDArray, NDArray]:
        """Slots in proportion to priority, and their importance weights, the largest being 1."""
        slots = np.empty(count, np.int64)
        _find(self.tree, (np.arange(count) + np.random.rand(count)) / count * self.tree[1], slots)
        priorities = self.tree[len(self.tree) // 2 + slots]
        return slots, (priorities / priorities.min()) ** -beta

    def gather(self, slots: NDArray, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """The n-step transitions that start at ``slots``. The stock gather picks envs at random."""
        row, column = np.divmod(slots, self.n_envs)
        rows = (row[:, None] + np.arange(self.n_steps)) % self.buffer_size
        stops = (self.dones[rows, column[:, None]] > 0) | (
            rows == (self.pos - 1) % self.buffer_size
        )
        stops[:, -1] = True
        steps = stops.argmax(axis=1)[:, None] + 1
        weights = self.gamma ** np.arange(self.n_steps) * (np.arange(self.n_steps) < steps)
        rewards = self._normalize_reward(self.rewards[rows, column[:, None]], env) * weights
        last = (row + steps[:, 0] - 1) % self.buffer_size
        arrays: tuple[Any, ...] = (
            self._normalize_obs(self.observations[row, column], env),
            self.actions[row, column],
            self._normalize_obs(self.next_observations[last, column], env),
            (self.dones[last, column] * (1 - self.timeouts[last, column]))[:, None],
            rewards.sum(axis=1, keepdims=True, dtype=np.float32),
            (self.gamma**steps).astype(np.float32),
        )
        return ReplayBufferSamples(*map(self.to_torch, arrays))
