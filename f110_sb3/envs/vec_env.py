"""The batch as an SB3 VecEnv, in which drivers take the cars that do not learn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import (
    BatchEnv,
    DrivenBatch,
    rebuild,
    render_metadata,
    require_alike,
    with_state,
    world_seeds,
)


class BatchVecEnv(VecEnv):
    """A VecEnv that is one object, so that its attributes are those of every sub-environment."""

    scenario: Scenario
    """What it was made from. Evaluations play this."""
    task: Scenario
    """What it plays now: the scenario, or a stage of its curriculum."""
    rows_per_world: int
    """The number of learning cars."""
    state_size: int
    """The number of values in ``state()``."""
    _arguments: tuple[object, ...]
    _actions: NDArray

    def switch_to(self, task: Scenario) -> None:
        """Play a stage of a curriculum."""
        constructor: Any = type(self)
        rebuild(self, constructor(task, *self._arguments))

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


class ArenaVecEnv(BatchEnv, BatchVecEnv):
    """One row for each learning car of each world: row ``world * learners + k``."""

    _copied = ("_first_seeds", "_options")
    restarter: Callable[[NDArray, list[dict[str, Any]]], None] | None = None
    """If set, it begins the next episodes. It gets the worlds that ended, and the step's infos."""

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        seed: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._arguments = (worlds, seed, render_mode)
        self.cars = policy_cars(scenario)
        self._own(DrivenBatch(scenario, worlds, self.cars, self.cars[0]), render_mode)
        arena = self.arena
        require_alike(arena, self.cars)
        self.rows_per_world = len(self.cars)
        self.state_size = arena.global_space.shape[0]
        self._central = scenario.training.central_critic
        space: spaces.Box = arena.observers[self.cars[0]].space
        if self._central:
            space = with_state(space, arena.global_space)
        super().__init__(worlds * len(self.cars), space, arena.decoders[self.cars[0]].space)
        self.metadata = render_metadata(scenario)
        self._first_seeds: NDArray | None = None
        self.seed(seed)

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Returns the seed of each row's next episode, as a Gymnasium ``reset`` would take it."""
        self._first_seeds = np.array(world_seeds(seed, self.arena.n))
        return np.repeat(self._first_seeds, len(self.cars)).tolist()

    def reset(self) -> NDArray:
        self.driven.reset(np.arange(self.arena.n), self._first_seeds)
        self._first_seeds = None
        for world, options in enumerate(self._options[:: len(self.cars)]):
            if options:
                ids = np.array([world])
                self.driven.reset(ids, self.arena.states[0].seed[ids], options)
        self._reset_options()
        return self._observe()

    def _rows(self, arrays: list[NDArray]) -> NDArray:
        """A new float32 array, from one for each car."""
        if len(arrays) == 1:
            return arrays[0].astype(np.float32)
        rows = np.stack(arrays, axis=1, dtype=np.float32)
        return rows.reshape(self.num_envs, *arrays[0].shape[1:])

    def _observe(self) -> NDArray:
        seen = list(self.driven.observations.values())
        if self._central:
            state = self.arena.global_state()
            seen = [np.hstack([own, state]) for own in seen]
        return self._rows(seen)

    def step_wait(self) -> tuple[NDArray, NDArray, NDArray, list[dict[str, Any]]]:
        count = len(self.cars)
        for k, car in enumerate(self.cars):
            self.driven.give(car, self._actions[k::count], (self.arena.n,))
        self.driven.step()
        rewards = self._rows(list(self.driven.rewards.values()))
        observations = self._observe()
        ended = ~self.arena.active
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(ids := ended.nonzero()[0]):
            for world in ids.tolist():
                for row, car in enumerate(self.cars, world * count):
                    infos[row] = self._last_info(world, car, observations[row].copy())
            if self.restarter is None:
                self.driven.reset(ids, None)
            else:
                self.restarter(ids, infos)
            observations = self._observe()
        return observations, rewards, ended.repeat(count), infos

    def _last_info(self, world: int, car: int, observation: NDArray) -> dict[str, Any]:
        info = self.driven.last_info(world, car)
        info["episode"] = {"r": sum(info["reward_components"].values()), "l": info["steps"]}
        info["terminal_observation"] = observation
        info["TimeLimit.truncated"] = self.arena.is_truncated(world)
        return info

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """True for ``Monitor``, because the infos already hold what that would add."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray]:
        return [self.view.frame()]

    def render(self, mode: str | None = None) -> NDArray | None:
        """World 0 alone: a tiling of hundreds would show nothing."""
        return self.view.render()

    def close(self) -> None:
        self._release()
