"""The Gymnasium environments: what ``gymnasium.make`` and ``gymnasium.make_vec`` return."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import (
    BatchEnv,
    DrivenBatch,
    Opponents,
    Options,
    first_seed,
    rebuild,
    render_metadata,
    world_seeds,
)
from f110_sb3.envs.parallel import LearnersParallelEnv
from f110_sb3.errors import UserError, suggest

Infos = dict[str, Any]


def only_learner(scenario: Scenario) -> int:
    cars = policy_cars(scenario)
    if len(cars) != 1:
        raise UserError(
            "a Gymnasium environment has one learning car, and this scenario has several. "
            "Use f110_sb3.parallel_env or f110_sb3.make_vec_env."
        )
    return cars[0]


class ArenaEnv(gymnasium.Env[NDArray, Any]):
    """One learning car, with every other car driven for it. A step is one of its decisions.

    Args:
        parallel: The world, whose only agent is that car.
        opponents: What ``parallel`` was given in place of the scenario's drivers.
    """

    def __init__(self, parallel: LearnersParallelEnv, opponents: Opponents | None = None) -> None:
        self._car = only_learner(parallel.task)
        self.agent = f"car_{self._car}"
        self.parallel = parallel
        self.scenario = parallel.scenario
        self.task = parallel.task
        self.opponents = opponents or {}
        self.observation_space = parallel.observation_space(self.agent)
        self.action_space = parallel.action_space(self.agent)
        self.render_mode = parallel.render_mode
        self.metadata = render_metadata(self.task)

    def switch_to(self, task: Scenario) -> None:
        """Play a stage of a curriculum."""
        parallel = LearnersParallelEnv(task, self.render_mode, opponents=self.opponents)
        rebuild(self, ArenaEnv(parallel, self.opponents))

    @property
    def car_states(self) -> NDArray:
        return self.parallel.car_states

    @property
    def scans(self) -> NDArray | list[NDArray]:
        return self.parallel.scans

    def reset(self, *, seed: int | None = None, options: Options = None) -> tuple[NDArray, Infos]:
        super().reset(seed=seed)
        observations, infos = self.parallel.reset(seed, options)
        return observations[self.agent], infos[self.agent]

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, Infos]:
        # The batch is read directly, as the ParallelEnv's dictionaries would slow every step.
        driven = self.parallel.driven
        driven.give(self._car, action, ())
        ended = self.parallel.play()
        observation = driven.observations[self._car][0].copy()
        reward = float(driven.rewards[self._car][0])
        if not ended:
            return observation, reward, False, False, {}
        truncated = driven.arena.is_truncated(0)
        return observation, reward, not truncated, truncated, driven.last_info(0, self._car)

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()


def _autoreset_mode(mode: str | AutoresetMode) -> AutoresetMode:
    names = [known.value for known in AutoresetMode]
    if not isinstance(mode, AutoresetMode) and mode not in names:
        raise UserError(f"unknown autoreset_mode '{mode}'. {suggest(mode, names)}")
    return AutoresetMode(mode)


def _columns(rows: list[Infos], ids: NDArray, worlds: int) -> Infos:
    """Some worlds' infos in Gymnasium's layout: an array for each key, with a mask at ``_key``."""
    infos: Infos = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row[key] for row in rows if key in row]
        having = ids if len(values) == len(rows) else ids[[key in row for row in rows]]
        if isinstance(values[0], dict):
            infos[key] = _columns(values, having, worlds)
        else:
            numeric = isinstance(values[0], int | float)
            infos[key] = np.zeros(worlds, type(values[0])) if numeric else np.empty(worlds, object)
            for world, value in zip(having.tolist(), values, strict=True):
                infos[key][world] = value
        infos[f"_{key}"] = np.zeros(worlds, bool)
        infos[f"_{key}"][having] = True
    return infos


class ArenaVectorEnv(BatchEnv, VectorEnv[NDArray, NDArray, NDArray]):
    """Many worlds with one learning car each, stepped in one compiled call."""

    _copied = ("_started",)

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._arguments = (worlds, render_mode, autoreset_mode)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self._car = only_learner(scenario)
        self._own(DrivenBatch(scenario, worlds, [self._car], self._car), render_mode)
        self.metadata = render_metadata(scenario) | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = worlds
        self.single_observation_space = self.arena.observers[self._car].space
        self.single_action_space = self.arena.decoders[self._car].space
        self.observation_space = batch_space(self.single_observation_space, worlds)
        self.action_space = batch_space(self.single_action_space, worlds)
        self._started = False

    def _seeds(self, seed: int | Sequence[int | None] | None) -> NDArray | None:
        if seed is None and self._started:
            return None
        if not isinstance(seed, Sequence | np.ndarray):
            return np.array(world_seeds(seed, self.num_envs))
        if len(seed) != self.num_envs:
            raise UserError(f"give one seed, or one for each of the {self.num_envs} environments")
        return np.array([first_seed(one) for one in seed])

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Options = None
    ) -> tuple[NDArray, Infos]:
        """``options`` may hold ``poses``, and ``reset_mask`` to reset only some of the worlds."""
        ids = np.arange(self.num_envs)
        if options and "reset_mask" in options:
            mask = np.asarray(options["reset_mask"])
            if mask.shape != ids.shape or mask.dtype != bool or not self._started:
                raise UserError(f"reset_mask takes {len(ids)} booleans, after one whole reset()")
            ids = ids[mask]
        seeds = self._seeds(seed)
        if isinstance(seed, int):
            super().reset(seed=seed)
        self.driven.reset(ids, None if seeds is None else seeds[ids], options)
        self._started = True
        self.view.show_if_human()
        return self.driven.observations[self._car].copy(), {}

    def step(self, actions: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray, Infos]:
        waiting = (~self.arena.active).nonzero()[0]
        if not self._started or (len(waiting) and self.autoreset_mode is AutoresetMode.DISABLED):
            raise UserError("some environments have no episode to step. Call reset() first.")
        self.driven.give(self._car, actions, (self.num_envs,))
        self.driven.step()
        observations = self.driven.observations[self._car]
        if len(waiting):
            self.driven.reset(waiting, None)
        terminated = ~self.arena.active
        truncated = np.zeros(self.num_envs, bool)
        infos: Infos = {}
        if len(ids := terminated.nonzero()[0]):
            rows = [self.driven.last_info(world, self._car) for world in ids.tolist()]
            for world in ids.tolist():
                truncated[world] = self.arena.is_truncated(world)
            terminated ^= truncated
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                pairs = zip(observations[ids], rows, strict=True)
                rows = [{"final_obs": seen, "final_info": row} for seen, row in pairs]
                self.driven.reset(ids, None)
            infos = _columns(rows, ids, self.num_envs)
        self.view.show_if_human()
        rewards = self.driven.rewards[self._car].copy()
        return observations.copy(), rewards, terminated, truncated, infos

    def render(self) -> tuple[Any, ...] | None:
        """World 0 alone: a tiling of hundreds would show nothing."""
        frame = self.view.render()
        return None if frame is None else (frame,)

    def close_extras(self, **kwargs: object) -> None:
        self._release()
