"""One world as a PettingZoo ``ParallelEnv``."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import (
    BatchEnv,
    DrivenBatch,
    Opponents,
    Options,
    first_seed,
    render_metadata,
)
from f110_sb3.errors import UserError

Infos = dict[str, dict[str, Any]]
Step = tuple[dict[str, NDArray], dict[str, float], dict[str, bool], dict[str, bool], Infos]
_ONLY_WORLD = np.array([0])


class ArenaParallelEnv(BatchEnv, ParallelEnv):
    """Every car is an agent, and a step is one control period. All agents end together."""

    _copied = ("agents", "_started")

    def __init__(
        self,
        scenario: Scenario,
        render_mode: str | None = None,
        held_out: bool = False,
        opponents: Opponents | None = None,
    ) -> None:
        self._arguments = (render_mode, held_out, opponents)
        cars, ego = self._agents_and_ego(scenario)
        self._own(DrivenBatch(scenario, 1, cars, ego, held_out, opponents), render_mode)
        self.metadata = {"name": "f110_v0"} | render_metadata(scenario)
        self.state_space = self.arena.global_space
        self.cars = {f"car_{car}": car for car in cars}
        self.possible_agents = list(self.cars)
        self.agents: list[str] = []
        self._started = False
        self._ended = self.batch.states[0].ended

    def _agents_and_ego(self, scenario: Scenario) -> tuple[list[int], int | None]:
        """The cars that are agents, and the one whose decisions are the steps."""
        return list(range(len(scenario.agents))), None

    def observation_space(self, agent: str) -> spaces.Box:
        return self.arena.observers[self.cars[agent]].space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.arena.decoders[self.cars[agent]].space

    @property
    def car_states(self) -> NDArray:
        """(cars, 7): x, y, steer, speed, yaw, yaw_rate, slip."""
        return self.batch.states[0].car_states[0].copy()

    @property
    def scans(self) -> NDArray | list[NDArray]:
        """(cars, beams), in metres. A list of arrays if the cars differ in their beams."""
        scans = [self.batch.scan(0, state.car) for state in self.arena.states]
        return np.array(scans) if len({len(scan) for scan in scans}) == 1 else scans

    def state(self) -> NDArray:
        return self.arena.global_state()[0]

    def reset(
        self, seed: int | None = None, options: Options = None
    ) -> tuple[dict[str, NDArray], Infos]:
        """``options`` may hold ``poses``: [x, y, yaw] for each car."""
        follows = seed is None and self._started
        self.agents = []
        self.driven.reset(_ONLY_WORLD, None if follows else np.array([first_seed(seed)]), options)
        self.agents = self.possible_agents[:]
        self._started = True
        self.view.show_if_human()
        return self._observe(), {name: {} for name in self.cars}

    def _observe(self) -> dict[str, NDArray]:
        return {name: self.driven.observations[car][0].copy() for name, car in self.cars.items()}

    def play(self) -> bool:
        """Step on the actions already given to the batch. Returns whether the episode ended."""
        if not self.agents:
            raise UserError("there is no episode to step. Call reset() first.")
        self.driven.step()
        self.view.show_if_human()
        if self._has_ended():
            self.agents = []
        return not self.agents

    def _has_ended(self) -> bool:
        return bool(self._ended[0])

    def step(self, actions: dict[str, Any]) -> Step:
        if self.agents and actions.keys() != self.cars.keys():
            raise UserError(f"step() needs an action for each of {self.agents}, not {[*actions]}")
        for name in self.agents:
            self.driven.give(self.cars[name], actions[name], ())
        ended = self.play()
        truncated = ended and self.arena.is_truncated(0)
        cars = self.cars.items()
        return (
            self._observe(),
            {name: float(self.driven.rewards[car][0]) for name, car in cars},
            dict.fromkeys(self.cars, ended and not truncated),
            dict.fromkeys(self.cars, truncated),
            {name: self.driven.last_info(0, car) if ended else {} for name, car in cars},
        )

    def render(self) -> NDArray | None:
        return self.view.render()

    def close(self) -> None:
        self._release()


class LearnersParallelEnv(ArenaParallelEnv):
    """Only the learning cars are agents, and a step is one of their decisions."""

    def _agents_and_ego(self, scenario: Scenario) -> tuple[list[int], int | None]:
        cars = policy_cars(scenario)
        return cars, cars[0]
