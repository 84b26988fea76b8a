"""Other packages' environments, named by `environment.id`, seen as PettingZoo ``ParallelEnv``s."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel

from f110_sb3.config import trust
from f110_sb3.config.lookup import blame, is_plugin, load_object
from f110_sb3.config.schema.environment import Environment
from f110_sb3.errors import UserError

_AGENT = "agent"


class OneAgent(ParallelEnv):
    """A Gymnasium environment as a ``ParallelEnv``. Nested observations are flattened."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        nested = isinstance(env.observation_space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
        self.env = gymnasium.wrappers.FlattenObservation(env) if nested else env
        self.possible_agents = [_AGENT]
        self.agents = [_AGENT]
        self.metadata = env.metadata
        self.render_mode = env.render_mode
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


def _constructor(name: str) -> Callable[..., object]:
    if is_plugin(name):
        return load_object(name)
    if ":" in name:  # Gymnasium imports the module of `module:Name-v0`
        trust.require(name)
    elif "." in name:  # a PettingZoo module, such as mpe2.simple_spread_v3
        trust.require(name)
        return importlib.import_module(name).parallel_env
    if name in getattr(pettingzoo, "parallel_registry", {}):
        return functools.partial(pettingzoo.make, "parallel", name)
    return functools.partial(gymnasium.make, name)


def foreign_env(environment: Environment, render_mode: str | None = None) -> ParallelEnv:
    name = str(environment.id)
    kwargs = dict(environment.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    with blame(f"environment.id '{name}'"):
        construct = _constructor(name)
        with trust.building_from(environment.kwargs):  # they may name a scenario, and it a plug-in
            env = construct(**kwargs)
        env = aec_to_parallel(env) if isinstance(env, AECEnv) else env
    if isinstance(env, gymnasium.Env):
        return OneAgent(env)
    if not isinstance(env, ParallelEnv):
        raise UserError(f"environment.id '{name}' is not a Gymnasium or PettingZoo environment")
    return env
