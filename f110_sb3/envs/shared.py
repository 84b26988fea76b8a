"""One policy for every agent of a ``ParallelEnv``, through SuperSuit.

SuperSuit's own SB3 adapter cannot be seeded and loses truncations, so this one takes its place.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import supersuit
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from f110_sb3.config.lookup import blame
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import require_alike, with_state, world_seeds
from f110_sb3.envs.foreign import foreign_env
from f110_sb3.envs.opponents import EmbeddedOpponents
from f110_sb3.envs.vec_env import BatchVecEnv
from f110_sb3.errors import UserError, suggest

WRAPPERS = [
    name
    for name in dir(supersuit)
    if re.search(r"_v\d+$", name) and "vec_env" not in name and "lambda" not in name
]
_REFUSED = {
    "black_death_v3": "it keeps stepping an episode that has ended. Remove it: our cars all end "
    "together, and another package's agents must too."
}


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
    """SuperSuit takes ranges and shapes as tuples, which YAML does not have."""
    return {k: tuple(value) if isinstance(value, list) else value for k, value in arguments.items()}


def learners_env(
    scenario: Scenario, render_mode: str | None = None, training: bool = False
) -> ParallelEnv:
    """The learning agents' environment, inside the scenario's SuperSuit wrappers."""
    environment = scenario.environment
    if environment.id is None:
        env = EmbeddedOpponents(scenario, render_mode, held_out=not training)
        require_alike(env.unwrapped.arena, policy_cars(scenario))
    else:
        env = foreign_env(environment, render_mode)
    threshold = environment.success_return
    threshold = getattr(env, "reward_threshold", None) if threshold is None else threshold
    for entry in scenario.training.wrappers:
        for name, arguments in ({entry: {}} if isinstance(entry, str) else entry).items():
            if name not in WRAPPERS:
                raise UserError(f"training.wrappers: unknown '{name}'. {suggest(name, WRAPPERS)}")
            if name in _REFUSED:
                raise UserError(f"training.wrappers: {name} cannot be used: {_REFUSED[name]}")
            with blame(f"training.wrappers: {name}"):
                env = getattr(supersuit, name)(env, **_with_tuples(arguments or {}))
    if scenario.training.wrappers:
        env = _Seeded(env)
    if training and scenario.training.central_critic:
        if not hasattr(env.unwrapped, "state_space"):
            raise UserError("training.central_critic: this environment has no state()")
        env = _WithState(env)
    return _Scored(env, threshold)


class SharedVecEnv(BatchVecEnv):
    """One row for each agent of each copy of the environment."""

    def __init__(self, scenario: Scenario, worlds: int, render_mode: str | None = None) -> None:
        # Built one by one: concat_vec_envs_v1 would clone the first, random state and all.
        envs = [learners_env(scenario, render_mode, training=True) for _ in range(worlds)]
        with blame("SuperSuit"):
            self.copies = [supersuit.pettingzoo_env_to_vec_env_v1(env) for env in envs]
        self.first = envs[0]
        self.render_mode = render_mode
        self.agents = len(self.first.possible_agents)
        one = self.copies[0]
        super().__init__(worlds * self.agents, one.observation_space, one.action_space)
        self._first_seeds: list[Any] = [None] * worlds

    def seed(self, seed: int | None = None) -> Sequence[int]:
        self._first_seeds = world_seeds(seed, len(self.copies))
        return np.repeat(self._first_seeds, self.agents).tolist()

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
