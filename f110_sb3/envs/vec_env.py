"""The arena as an SB3 VecEnv, with the opponents embedded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from f110_sb3.config.schema import Scenario
from f110_sb3.drivers.crew import Crew
from f110_sb3.envs.copying import Rebuildable
from f110_sb3.envs.parallel import first_seed, requested_poses
from f110_sb3.envs.view import View, render_metadata
from f110_sb3.errors import UserError
from f110_sb3.scenario.load import policy_cars
from f110_sb3.seeds import TRAINING
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena


def world_seeds(seed: int | None, worlds: int) -> list[int]:
    """The first episode of each world. World 0 plays ``seed``; seeds 0 and 1 share no other."""
    seed = first_seed(seed)
    derived = np.random.SeedSequence(seed).generate_state(worlds, np.uint64) >> np.uint64(12)
    return [seed, *(derived[1:].astype(np.int64) + TRAINING).tolist()]


def with_state(observation: spaces.Box, state: spaces.Box) -> spaces.Box:
    """The space of an observation followed by ``state()``, for a central critic."""
    low, high = np.append(observation.low, state.low), np.append(observation.high, state.high)
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))


def require_alike(arena: Arena, cars: list[int]) -> None:
    kinds = [
        (arena.observers[car].space, arena.decoders[car].space, arena.states[car].interval)
        for car in cars
    ]
    if any(kind != kinds[0] for kind in kinds):
        raise UserError(
            "the learning cars share one policy, so their observation, kind of action and "
            "decision_rate must be the same"
        )


class BatchVecEnv(VecEnv):
    """A VecEnv that is one object, so that its attributes are those of every sub-environment."""

    _actions: NDArray

    def step_async(self, actions: NDArray) -> None:
        self._actions = actions

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class ArenaVecEnv(Rebuildable, BatchVecEnv):
    """One row for each learning car of each world: row ``world * learners + k``."""

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        seed: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._arguments = (scenario, worlds, seed, render_mode)
        self.cars = policy_cars(scenario)
        self.arena = arena = Arena(scenario, worlds, self.cars)
        require_alike(arena, self.cars)
        self.crew = Crew(arena, {c: None for c in range(len(arena.states)) if c not in self.cars})
        self.view = View(arena, render_mode, self.crew)
        self.render_mode = render_mode
        self._central = scenario.training.central_critic
        space: Any = arena.observers[self.cars[0]].space
        space = with_state(space, arena.global_space) if self._central else space
        super().__init__(worlds * len(self.cars), space, arena.decoders[self.cars[0]].space)
        self.metadata = render_metadata(scenario)
        self._first_seeds: NDArray | None = None
        self.seed(seed)

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Returns the seed of each row's next episode, as a Gymnasium ``reset`` would take it."""
        self._first_seeds = np.array(world_seeds(seed, self.arena.n))
        return np.repeat(self._first_seeds, len(self.cars)).tolist()

    def reset(self) -> NDArray:
        seeds, self._first_seeds = self._first_seeds, None
        if seeds is None:
            seeds = streams.following(self.arena.states[0].seed)
        self.crew.reset(np.arange(self.arena.n), seeds)
        for world, options in enumerate(self._options[:: len(self.cars)]):
            if (poses := requested_poses(options, self.arena)) is not None:
                self.crew.reset(np.array([world]), seeds[world : world + 1], poses)
        self._reset_options()
        return self._observe()

    def _rows(self, arrays: list[NDArray]) -> NDArray:
        if len(arrays) == 1:
            return arrays[0]
        return np.stack(arrays, axis=1).reshape(self.num_envs, *arrays[0].shape[1:])

    def _observe(self) -> NDArray:
        seen = [self.arena.observers[car].observe() for car in self.cars]
        if self._central:
            state = self.arena.global_state()
            seen = [np.hstack([own, state]) for own in seen]
        return self._rows(seen)

    def step_wait(self) -> tuple[NDArray, NDArray, NDArray, list[dict[str, Any]]]:
        arena, count = self.arena, len(self.cars)
        for k, car in enumerate(self.cars):
            actions = self._actions if count == 1 else self._actions[k::count]
            source = f"the policy of car_{car}"
            arena.command(car, arena.decoders[car].decode(actions, (arena.n,), source))
        rewards = np.zeros(self.num_envs)
        for _ in range(arena.states[self.cars[0]].interval):
            self.crew.drive()
            rewards += self._rows(list(arena.step().values()))
        ended = ~arena.moving
        observations = self._observe()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(ids := ended.nonzero()[0]):
            for world in ids.tolist():
                for row, car in enumerate(self.cars, world * count):
                    infos[row] = self._last_info(world, car, observations[row].copy())
            self.crew.reset(ids, streams.following(arena.states[0].seed[ids]))
            observations = self._observe()
        return observations, rewards.astype(np.float32), ended.repeat(count), infos

    def _last_info(self, world: int, car: int, observation: NDArray) -> dict[str, Any]:
        info = self.arena.summary(world, car)
        info["episode"] = {"r": sum(info["reward_components"].values()), "l": info["steps"]}
        info["terminal_observation"] = observation
        info["TimeLimit.truncated"] = self.arena.ending(world)[1]
        return info

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """The infos hold what a Monitor would add."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray]:
        return [self.view.frame()]

    def render(self, mode: str | None = None) -> NDArray | None:
        """World 0 alone: a tiling of hundreds would show nothing."""
        return self.view.render()

    def close(self) -> None:
        self.view.close()
