"""Cutting the multi-car environment down to the learning cars."""

from typing import Any

import gymnasium
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import Options
from f110_sb3.envs.parallel import ArenaParallelEnv
from f110_sb3.envs.view import render_metadata
from f110_sb3.errors import UserError


def only_learner(scenario: Scenario) -> int:
    cars = policy_cars(scenario)
    if len(cars) != 1:
        raise UserError(
            "a Gymnasium environment has one learning car, and this scenario has several. "
            "Use f110_sb3.parallel_env or f110_sb3.make_vec_env."
        )
    return cars[0]


class EmbeddedOpponents(ArenaParallelEnv):
    """A ``ParallelEnv`` of the learning cars. A step is one of their decisions."""

    def _agents_and_pacer(self, scenario: Scenario) -> tuple[list[int], int | None]:
        cars = policy_cars(scenario)
        return cars, cars[0]


class OpponentWrapper(gymnasium.Env[NDArray, Any]):
    """The Gymnasium environment: one learning car, with every other car driven for it."""

    def __init__(self, scenario: Scenario, render_mode: str | None = None) -> None:
        self._car = only_learner(scenario)
        self.agent = f"car_{self._car}"
        self.parallel = EmbeddedOpponents(scenario, render_mode)
        self.observation_space = self.parallel.observation_space(self.agent)
        self.action_space = self.parallel.action_space(self.agent)
        self.render_mode = render_mode
        self.metadata = render_metadata(scenario)

    @property
    def car_states(self) -> NDArray:
        return self.parallel.car_states

    @property
    def scans(self) -> NDArray | list[NDArray]:
        return self.parallel.scans

    def reset(
        self, *, seed: int | None = None, options: Options = None
    ) -> tuple[NDArray, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.parallel.reset(seed, options)
        return observations[self.agent], infos[self.agent]

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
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
