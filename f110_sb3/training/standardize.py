"""Learning as if observations were standardised, in a network that still takes them raw.

Off-policy learners are much steadier on standardised observations. But a model that was trained
under ``VecNormalize`` is silently wrong without its side file. So here the first layer of each
network keeps its raw weights, and is rewritten for standardised inputs only while its optimiser
steps. The two forms compute the same function, and the zip is an ordinary one.
"""

import functools
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from f110_sb3.callbacks.base import Callback

_SAMPLE = 2000
"""The fewest transitions that the mean and the deviation are taken from."""
_LEAST_DEVIATION = 0.05
"""Keeps a value that hardly varies at first from swamping the others when it does."""


def first_layers(policy: BasePolicy) -> list[torch.nn.Linear]:
    """The layers that take the observation, target networks' included."""
    networks = (one for part in policy.children() for one in getattr(part, "q_networks", [part]))
    linears = ([m for m in one.modules() if isinstance(m, torch.nn.Linear)] for one in networks)
    return [layers[0] for layers in linears if layers]


class Standardization:
    """Rewrites layers between raw inputs x and standardised ones, (x - mean) / deviation.

    A critic's inputs go on after the observation, with the action. Those are left alone.
    """

    def __init__(self, mean: torch.Tensor, deviation: torch.Tensor) -> None:
        self._mean = mean
        self._deviation = deviation

    @torch.no_grad()
    def to_raw(self, layers: list[torch.nn.Linear], *_: object) -> None:
        for layer in layers:
            weight = layer.weight[:, : len(self._mean)]
            weight /= self._deviation
            layer.bias.sub_(weight @ self._mean)

    @torch.no_grad()
    def to_standard(self, layers: list[torch.nn.Linear], *_: object) -> None:
        """The gradients are rewritten too."""
        for layer in layers:
            assert layer.weight.grad is not None and layer.bias.grad is not None
            weight = layer.weight[:, : len(self._mean)]
            layer.bias.add_(weight @ self._mean)
            weight *= self._deviation
            gradient = layer.weight.grad[:, : len(self._mean)]
            gradient -= torch.outer(layer.bias.grad, self._mean)
            gradient /= self._deviation

    def attach(self, policy: BasePolicy) -> None:
        """Make the policy's optimisers take their steps in the standardised form."""
        optimizers = {getattr(module, "optimizer", None) for module in policy.modules()}
        for optimizer in filter(None, optimizers):
            own = {weights for group in optimizer.param_groups for weights in group["params"]}
            layers = [layer for layer in first_layers(policy) if layer.weight in own]
            optimizer.register_step_pre_hook(functools.partial(self.to_standard, layers))
            optimizer.register_step_post_hook(functools.partial(self.to_raw, layers))


class StandardizeCallback(Callback):
    """Measures the observations in the replay buffer once, and standardises from then on.

    Args:
        is_untrained: Whether the model's first weights are random, and not those of a zip.
    """

    model: Any

    def __init__(self, is_untrained: bool) -> None:
        super().__init__(mean=None, deviation=None, is_untrained=is_untrained)

    def _on_training_start(self) -> None:
        if self.state["mean"] is not None:
            self._standardization().attach(self.model.policy)

    def _on_rollout_end(self) -> None:
        if self.state["mean"] is not None or self.model.num_timesteps <= self.model.learning_starts:
            return
        buffer = self.model.replay_buffer
        if not buffer.full and buffer.size() * buffer.n_envs < _SAMPLE:
            self.state["is_untrained"] = False  # an update follows
            return
        seen = buffer.observations[: buffer.size()].reshape(buffer.size() * buffer.n_envs, -1)
        self.state["mean"] = seen.mean(axis=0, dtype=float)
        self.state["deviation"] = np.hypot(seen.std(axis=0, dtype=float), _LEAST_DEVIATION)
        standardization = self._standardization()
        if self.state["is_untrained"]:  # random weights are drawn for standardised inputs
            standardization.to_raw(first_layers(self.model.policy))
        standardization.attach(self.model.policy)

    def _standardization(self) -> Standardization:
        mean, deviation = (
            torch.tensor(self.state[name], dtype=torch.float32, device=self.model.device)
            for name in ("mean", "deviation")
        )
        return Standardization(mean, deviation)
