"""Other packages' environments, named by `environment.id`, seen as PettingZoo ``ParallelEnv``s."""

import importlib
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel

from f110_sb3.config.lookup import blame, is_plugin, load_object
from f110_sb3.config.schema.environment import Environment
from f110_sb3.errors import UserError

_AGENT = "agent"


class OneAgent(ParallelEnv):
    """A Gymnasium environment as a ``ParallelEnv``. Nested observations are flattened."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        nested = isinstance(env.observation_space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
        self.env = gymnasium.wrappers.FlattenObservation(env) if nested else env
        self.possible_agents, self.agents = [_AGENT], [_AGENT]
        self.metadata, self.render_mode = env.metadata, env.render_mode
        self.reward_threshold = env.spec and env.spec.reward_threshold

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.observation_space

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.agents = [_AGENT]
        return tuple({_AGENT: value} for value in self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[str, Any]) -> Any:
        result = self.env.step(actions[_AGENT])
        self.agents = [] if result[2] or result[3] else [_AGENT]
        return tuple({_AGENT: value} for value in result)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def _construct(name: str, kwargs: dict[str, Any]) -> Any:
    if is_plugin(name):
        return load_object(name)(**kwargs)
    if "." in name and ":" not in name:  # a PettingZoo module, such as mpe2.simple_spread_v3
        return importlib.import_module(name).parallel_env(**kwargs)
    registry = getattr(importlib.import_module("pettingzoo"), "parallel_registry", {})
    if name in registry:
        return importlib.import_module("pettingzoo").make("parallel", name, **kwargs)
    return gymnasium.make(name, **kwargs)


def foreign_env(environment: Environment, render_mode: str | None = None) -> ParallelEnv:
    name = str(environment.id)
    with blame(f"environment.id '{name}'"):
        env = _construct(
            name, environment.kwargs | ({"render_mode": render_mode} if render_mode else {})
        )
        env = aec_to_parallel(env) if isinstance(env, AECEnv) else env
    if isinstance(env, gymnasium.Env):
        return OneAgent(env)
    if not isinstance(env, ParallelEnv):
        raise UserError(f"environment.id '{name}' is not a Gymnasium or PettingZoo environment")
    return env
