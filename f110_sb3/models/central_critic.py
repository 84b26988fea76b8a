"""A policy whose critic sees the global state while its actor does not, as in MAPPO.

Zips name these classes, so they keep their module and names.
"""

from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor


class _ActorSeesLess(MlpExtractor):
    def __init__(self, size: int, state_size: int, *arguments: Any) -> None:
        super().__init__(size, *arguments)
        self.own_size = size - state_size
        actor = MlpExtractor(self.own_size, *arguments)
        self.policy_net, self.latent_dim_pi = actor.policy_net, actor.latent_dim_pi

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward_actor(features[:, : self.own_size])


class CentralCriticPolicy(ActorCriticPolicy):
    """The last ``state_size`` values of each observation are for the critic alone."""

    def __init__(self, *args: Any, state_size: int, **kwargs: Any) -> None:
        self.state_size = state_size
        super().__init__(*args, **kwargs)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = _ActorSeesLess(
            self.features_dim, self.state_size, self.net_arch, self.activation_fn, self.device
        )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"state_size": self.state_size}
