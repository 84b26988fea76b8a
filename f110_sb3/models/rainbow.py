"""Rainbow (Hessel et al., 2018) as QR-DQN plus five switches.

Zips name these classes, so they keep their module and names.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import QRDQN
from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from stable_baselines3.common.policies import BasePolicy
from torch import nn
from torch.nn import functional

from f110_sb3.models.prioritized import PrioritizedReplayBuffer


class NoisyLinear(nn.Linear):
    """Factorised Gaussian weight noise (Fortunato et al., 2018), drawn anew for every row.

    So each env explores in its own way. ``noisy`` switches it, since ``predict`` forces eval mode.
    """

    def __init__(self, inputs: int, outputs: int, sigma: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma / inputs**0.5))
        self.noisy = False

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        mean = super().forward(input)
        if not self.noisy:
            return mean
        rows = 1 if self.training else len(input)  # one draw serves a whole gradient step
        noise = torch.randn(rows, self.in_features + self.out_features, device=input.device)
        sizes = [self.in_features, self.out_features]
        before, after = (noise.sign() * noise.abs().sqrt()).split(sizes, dim=1)
        return mean + after * functional.linear(input * before, self.weight_sigma, self.bias_sigma)


class RainbowNetwork(QuantileNetwork):
    def __init__(self, *args: Any, dueling: bool, noise_sigma: float | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        *body, last = self.quantile_net
        assert isinstance(last, nn.Linear)
        self.dueling = dueling
        # The dueling value stream is one more column beside the actions.
        sizes = (last.in_features, last.out_features + dueling * self.n_quantiles)
        self.head = nn.Linear(*sizes) if noise_sigma is None else NoisyLinear(*sizes, noise_sigma)
        self.quantile_net = nn.Sequential(*body)

    def set_noise(self, on: bool) -> None:
        if isinstance(self.head, NoisyLinear):
            self.head.noisy = on

    def forward(self, obs: Any) -> torch.Tensor:
        out = self.head(self.quantile_net(self.extract_features(obs, self.features_extractor)))
        out = out.view(-1, self.n_quantiles, int(self.action_space.n) + self.dueling)
        if not self.dueling:
            return out
        value, advantage = out[..., :1], out[..., 1:]
        return advantage + (value - advantage.mean(dim=2, keepdim=True))

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        self.set_noise(not deterministic)
        return super()._predict(observation, deterministic)


class RainbowPolicy(QRDQNPolicy):
    def __init__(self, *args: Any, _head: dict[str, Any], **kwargs: Any) -> None:
        self._head = _head
        super().__init__(*args, **kwargs)

    def make_quantile_net(self) -> QuantileNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return RainbowNetwork(**arguments, **self._head).to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"_head": self._head}


def quantile_losses(current: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The quantile Huber loss of each row. sb3-contrib's returns only the mean of all rows."""
    count = current.shape[1]
    levels = (torch.arange(count, device=current.device)[:, None] + 0.5) / count
    ours, theirs = torch.broadcast_tensors(current[:, :, None], target[:, None, :])
    weights = (levels - (theirs < ours).float()).abs()
    return (weights * functional.huber_loss(ours, theirs, reduction="none")).sum(1).mean(1)


class Rainbow(QRDQN):
    """``double``, ``dueling``, ``noisy`` and ``prioritized`` are switches; so is ``n_steps: 1``."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": RainbowPolicy}

    def __init__(
        self,
        policy: Any,
        env: Any,
        double: bool = True,
        dueling: bool = True,
        noisy: bool = True,
        prioritized: bool = True,
        n_steps: int = 3,
        noise_sigma: float = 0.5,
        priority_alpha: float = 0.5,
        priority_beta: float = 0.4,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(policy, env, n_steps=n_steps, _init_setup_model=False, **kwargs)
        self.double, self.priority_beta = double, priority_beta
        if _init_setup_model:  # otherwise `load` is about to supply what follows
            head = {"dueling": dueling, "noise_sigma": noise_sigma if noisy else None}
            self.policy_kwargs = self.policy_kwargs | {"_head": head}
            if prioritized:
                self.replay_buffer_class = PrioritizedReplayBuffer
                own = {"alpha": priority_alpha, "n_steps": n_steps, "gamma": self.gamma}
                self.replay_buffer_kwargs = self.replay_buffer_kwargs | own
            self._setup_model()

    def _setup_model(self) -> None:
        n_steps = self.n_steps
        if self.replay_buffer_class is not None:
            self.n_steps = 1  # the buffer has it already, and SB3 would warn that it is ignored
        super()._setup_model()
        self.n_steps = n_steps

    def _targets(self, batch: Any) -> torch.Tensor:
        future = self.quantile_net_target(batch.next_observations)
        judge = self.quantile_net(batch.next_observations) if self.double else future
        best = judge.mean(dim=1).argmax(dim=1)
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return (
            batch.rewards + (1 - batch.dones) * discounts * future[torch.arange(len(best)), :, best]
        )

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        buffer: Any = self.replay_buffer
        network: Any = self.quantile_net
        prioritized = isinstance(buffer, PrioritizedReplayBuffer)
        beta = 1 - (1 - self.priority_beta) * max(self._current_progress_remaining, 0.0)
        means = []
        for _ in range(gradient_steps):
            if prioritized:
                slots, weights = buffer.draw(batch_size, beta)
                batch = buffer.gather(slots, self._vec_normalize_env)
            else:
                batch, weights = buffer.sample(batch_size, self._vec_normalize_env), np.ones(1)
            network.set_noise(False)
            with torch.no_grad():
                targets = self._targets(batch)
            network.set_noise(True)
            taken = network(batch.observations)[torch.arange(batch_size), :, batch.actions[:, 0]]
            losses = quantile_losses(taken, targets)
            loss = (losses * torch.as_tensor(weights).to(losses)).mean()
            self.policy.optimizer.zero_grad()
            loss.backward()
            if self.max_grad_norm is not None:
                nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
            if prioritized:
                buffer.update(slots, losses.detach().cpu().numpy())
            means.append(loss.item())
        network.set_noise(False)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates)
        self.logger.record("train/loss", np.mean(means))
