"""Environments that the batch alone cannot give: those inside wrappers, and other packages'.

Each is seen as a PettingZoo ``ParallelEnv``, and SuperSuit makes a vector of it. SuperSuit's own
SB3 adapter cannot be seeded and loses truncations, so ``WrappedVecEnv`` takes its place.
"""

import functools
import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
import supersuit
from numpy.typing import NDArray
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel

from f110_sb3.config import trust
from f110_sb3.config.lookup import blame, is_plugin, load_object
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.run import named_entries
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import require_alike, with_state, world_seeds
from f110_sb3.envs.gymnasium_envs import ArenaEnv
from f110_sb3.envs.parallel import LearnersParallelEnv
from f110_sb3.envs.vec_env import BatchVecEnv
from f110_sb3.errors import UserError, suggest

_AGENT = "agent"
_SUPERSUIT_WRAPPERS = [
    name
    for name in dir(supersuit)
    if re.search(r"_v\d+$", name) and "vec_env" not in name and "lambda" not in name
]
_GYMNASIUM_WRAPPERS = [name for name in gymnasium.wrappers.__all__ if name[0].isupper()]
_REFUSED = {
    "black_death_v3": "it keeps stepping an episode that has ended. Remove it: our cars all end "
    "together, and another package's agents must too.",
    "NormalizeObservation": "its statistics are not saved with the model. Use params.normalize.",
    "Autoreset": "training resets the environments itself. Remove it.",
    "RecordVideo": "every copy would write videos. Use rendering.record_video.",
    "HumanRendering": "every copy would open a window. Use --render.",
}


class OneAgent(ParallelEnv):
    """A Gymnasium environment as a ``ParallelEnv``. Nested observations are flattened."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        nested = isinstance(env.observation_space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
        self.env = gymnasium.wrappers.FlattenObservation(env) if nested else env
        self.possible_agents = [_AGENT]
        self.agents = [_AGENT]
        self.metadata = env.metadata
        self.render_mode = env.render_mode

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


def _foreign_env(environment: Environment, render_mode: str | None) -> gymnasium.Env | ParallelEnv:
    """The environment that `environment.id` names."""
    name = str(environment.id)
    kwargs = dict(environment.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    with blame(f"environment.id '{name}'"):
        construct = _constructor(name)
        with trust.building_from(environment.kwargs):  # they may name a scenario, and it a plug-in
            env = construct(**kwargs)
        env = aec_to_parallel(env) if isinstance(env, AECEnv) else env
    if not isinstance(env, gymnasium.Env | ParallelEnv):
        raise UserError(f"environment.id '{name}' is not a Gymnasium or PettingZoo environment")
    return env


class _WithState(BaseParallelWrapper):
    """Appends ``state()`` to each observation, for a central critic."""

    def observation_space(self, agent: str) -> Any:
        return with_state(self.env.observation_space(agent), self.env.unwrapped.state_space)

    def _joined(self, observations: dict[str, NDArray]) -> dict[str, NDArray]:
        state = self.env.unwrapped.state()
        return {
            name: np.append(own, state).astype(np.float32) for name, own in observations.items()
        }

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._joined(observations), infos

    def step(self, actions: dict[str, Any]) -> Any:
        observations, *rest = self.env.step(actions)
        return self._joined(observations), *rest


class _Seeded(BaseParallelWrapper):
    """Makes SuperSuit's random wrappers follow the last seed, through resets that give none."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self._random = np.random.default_rng()

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._random.bit_generator.state = np.random.PCG64([seed, 1]).state
        if not hasattr(self.unwrapped, "np_random"):  # frame_skip_v0 draws from it
            self.unwrapped.np_random = self._random
        layer = self.env
        while seed is None and isinstance(layer, BaseParallelWrapper):
            for modifier in vars(layer).get("modifiers", {}).values():
                if hasattr(modifier, "np_random"):  # sticky_actions_v0 reseeded it from the OS
                    modifier.np_random = self._random
            layer = layer.env
        return result


class _Scored(BaseParallelWrapper):
    """Completes each agent's last info with what SB3 and the callbacks read from it."""

    def __init__(self, env: ParallelEnv, threshold: float | None) -> None:
        super().__init__(env)
        self._threshold = threshold

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._returns = dict.fromkeys(self.possible_agents, 0.0)
        self._steps = 0
        observations, _ = self.env.reset(seed=seed, options=options)
        # SuperSuit would write a reset's infos over those of the last step, key by key.
        return observations, {name: {} for name in observations}

    def step(self, actions: dict[str, Any]) -> Any:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        self._steps += 1
        for name, reward in rewards.items():
            self._returns[name] += float(reward)
            if terminated[name] or truncated[name]:
                total = self._returns[name]
                reached = self._threshold is not None and total >= self._threshold
                info = {"outcome": "terminated" if terminated[name] else "truncated"}
                info = info | {"is_success": reached} | infos.get(name, {})
                info["episode"] = {"r": total, "l": self._steps}
                info["TimeLimit.truncated"] = bool(truncated[name] and not terminated[name])
                infos[name] = info | {"last_observation": np.array(observations[name])}
        return observations, rewards, terminated, truncated, infos


def _with_tuples(arguments: dict[str, Any]) -> dict[str, Any]:
    """Wrappers take ranges and shapes as tuples, which YAML does not have."""
    return {k: tuple(value) if isinstance(value, list) else value for k, value in arguments.items()}


def _find_wrapper(name: str) -> tuple[Callable[..., Any], bool]:
    """A wrapper, and whether it takes a Gymnasium environment and not a PettingZoo one."""
    name = re.sub(r"^gymnasium\.wrappers[.:]", "", name)
    if name in _SUPERSUIT_WRAPPERS:
        wrapper = getattr(supersuit, name)
    elif name in _GYMNASIUM_WRAPPERS:
        wrapper = getattr(gymnasium.wrappers, name)
    elif is_plugin(name):
        wrapper = load_object(name)
    else:
        advice = suggest(name, _SUPERSUIT_WRAPPERS + _GYMNASIUM_WRAPPERS)
        raise UserError(
            f"training.wrappers: unknown '{name}'. {advice} Your own is named as file.py:Name."
        )
    classes = getattr(wrapper, "__mro__", ())
    for refused in _REFUSED.keys() & {name, *(cls.__name__ for cls in classes)}:
        raise UserError(f"training.wrappers: {name} cannot be used: {_REFUSED[refused]}")
    return wrapper, name not in _SUPERSUIT_WRAPPERS and ParallelEnv not in classes


def _as_gymnasium(env: gymnasium.Env | ParallelEnv, wrapper: str) -> gymnasium.Env:
    if isinstance(env, LearnersParallelEnv) and len(env.possible_agents) == 1:
        return ArenaEnv(env)
    if not isinstance(env, gymnasium.Env):
        raise UserError(
            f"training.wrappers: {wrapper} is a Gymnasium wrapper, so it needs one learning agent "
            "and must come before any of SuperSuit's"
        )
    return env


def _as_parallel(env: gymnasium.Env | ParallelEnv) -> ParallelEnv:
    return OneAgent(env) if isinstance(env, gymnasium.Env) else env


def learners_env(
    scenario: Scenario,
    render_mode: str | None = None,
    training: bool = False,
    world: LearnersParallelEnv | None = None,
) -> ParallelEnv:
    """The learning agents' environment, inside the scenario's wrappers.

    Args:
        scenario: Names the environment and the wrappers.
        render_mode: As in Gymnasium.
        training: Whether to use the training maps, and add ``state()`` for a central critic.
        world: Our simulator's environment to wrap, in place of a new one.
    """
    environment = scenario.environment
    env: Any
    if environment.id is None:
        env = world or LearnersParallelEnv(scenario, render_mode, held_out=not training)
        require_alike(env.arena, policy_cars(scenario))
    else:
        env = _foreign_env(environment, render_mode)
    threshold = environment.success_return
    if threshold is None and isinstance(env, gymnasium.Env) and env.spec:
        threshold = env.spec.reward_threshold
    elif threshold is None:
        threshold = getattr(env, "reward_threshold", None)
    for name, arguments in named_entries(scenario.training.wrappers):
        wrapper, takes_gymnasium = _find_wrapper(name)
        env = _as_gymnasium(env, name) if takes_gymnasium else _as_parallel(env)
        with blame(f"training.wrappers: {name}"):
            env = wrapper(env, **_with_tuples(arguments))
        if not isinstance(env, gymnasium.Env | ParallelEnv):
            raise UserError(f"training.wrappers: {name} must return the wrapped environment")
    env = _as_parallel(env)
    if scenario.training.wrappers:
        env = _Seeded(env)
    if training and scenario.training.central_critic:
        if not hasattr(env.unwrapped, "state_space"):
            raise UserError("training.central_critic: this environment has no state()")
        env = _WithState(env)
    return _Scored(env, threshold)


class WrappedVecEnv(BatchVecEnv):
    """One row for each agent of each copy of the environment."""

    def __init__(self, scenario: Scenario, worlds: int, render_mode: str | None = None) -> None:
        self._arguments = (worlds, render_mode)
        self.scenario = self.task = scenario
        # Built one by one: concat_vec_envs_v1 would clone the first, random state and all.
        envs = [learners_env(scenario, render_mode, training=True) for _ in range(worlds)]
        with blame("SuperSuit"):
            self.copies = [supersuit.pettingzoo_env_to_vec_env_v1(env) for env in envs]
        self.first = envs[0]
        self.render_mode = render_mode
        self.rows_per_world = len(self.first.possible_agents)
        if scenario.training.central_critic:
            self.state_size = self.first.unwrapped.state_space.shape[0]
        one = self.copies[0]
        super().__init__(worlds * self.rows_per_world, one.observation_space, one.action_space)
        self._first_seeds: list[Any] = [None] * worlds

    def seed(self, seed: int | None = None) -> Sequence[int]:
        self._first_seeds = world_seeds(seed, len(self.copies))
        return np.repeat(self._first_seeds, self.rows_per_world).tolist()

    def reset(self) -> NDArray:
        seeds = self._first_seeds
        self._first_seeds = [None] * len(self.copies)
        with blame("the environment"):
            seen = [copy.reset(seed=seed)[0] for copy, seed in zip(self.copies, seeds, strict=True)]
        return np.concatenate(seen)

    def step_wait(self) -> tuple[NDArray, NDArray, NDArray, list[dict[str, Any]]]:
        shares = np.split(self._actions, len(self.copies))
        with blame("the environment"):
            steps = [copy.step(share) for copy, share in zip(self.copies, shares, strict=True)]
        seen, rewards, terminated, truncated = (
            np.concatenate([s[k] for s in steps]) for k in range(4)
        )
        infos = [dict(info) for step in steps for info in step[4]]
        for info in infos:
            if "last_observation" in info:
                info["terminal_observation"] = info.pop("last_observation")
        return seen, rewards.astype(np.float32), (terminated | truncated).astype(bool), infos

    def get_images(self) -> Sequence[NDArray]:
        return [self.first.render()]

    def close(self) -> None:
        for copy in self.copies:
            copy.close()
