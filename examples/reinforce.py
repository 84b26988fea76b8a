"""An algorithm. In a scenario: ``algorithm: reinforce.py:Reinforce``."""

from typing import Any, ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy


class Reinforce(OnPolicyAlgorithm):
    """The plain policy gradient (Williams, 1992), with the batch's mean return as its baseline."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": ActorCriticPolicy}

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float = 1e-2,
        n_steps: int = 200,
        gamma: float = 0.98,
        policy_kwargs: dict[str, Any] | None = None,
        seed: int | None = None,
        device: str = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        unused: dict[str, Any] = {"ent_coef": 0, "vf_coef": 0, "max_grad_norm": 0}
        unused |= {"use_sde": False, "sde_sample_freq": -1}
        common = {"policy_kwargs": policy_kwargs, "seed": seed, "device": device}
        super().__init__(
            policy, env, learning_rate, n_steps, gamma, gae_lambda=1.0, **unused, **common,
            _init_setup_model=_init_setup_model,
        )  # fmt: skip

    def train(self) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        batch = next(self.rollout_buffer.get())
        discrete = isinstance(self.action_space, spaces.Discrete)
        actions = batch.actions.long().flatten() if discrete else batch.actions
        _, log_probability, _ = self.policy.evaluate_actions(batch.observations, actions)
        # With lambda 1, SB3's returns are plain discounted sums of rewards.
        advantage = (batch.returns - batch.returns.mean()) / (batch.returns.std() + 1e-8)
        loss = -torch.mean(log_probability * advantage)
        self.policy.optimizer.zero_grad()
        loss.backward()
        self.policy.optimizer.step()
        self.logger.record("train/loss", loss.item())
