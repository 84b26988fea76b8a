"""Cutting the multi-car environment down to the learning cars."""

from typing import Any

import gymnasium
from numpy.typing import NDArray
from pettingzoo.utils import BaseParallelWrapper

from f110_sb3.config.schema import Scenario
from f110_sb3.drivers.crew import Seat
from f110_sb3.envs.copying import Rebuildable
from f110_sb3.envs.parallel import ArenaParallelEnv, Command, Step
from f110_sb3.envs.view import render_metadata
from f110_sb3.errors import UserError
from f110_sb3.scenario.load import policy_cars


class EmbeddedOpponents(Rebuildable, BaseParallelWrapper):
    """A ``ParallelEnv`` of the learning cars. A step is one of their decisions."""

    def __init__(self, scenario: Scenario, render_mode: str | None, held_out: bool = False) -> None:
        cars = policy_cars(scenario)
        self._arguments = (scenario, render_mode, held_out)
        super().__init__(ArenaParallelEnv(scenario, render_mode, cars, held_out))
        states = self.env.arena.states
        self.possible_agents = [states[car].name for car in cars]
        self._interval = states[cars[0]].interval
        self._seats = self.env.crew.seats
        self._seats |= {state.car: Seat(state) for state in states if state.car not in cars}

    @property
    def agents(self) -> list[str]:
        return self.possible_agents[:] if self.env.agents else []

    def step(self, actions: dict[str, Any]) -> Step:
        totals = dict.fromkeys(self.possible_agents, 0.0)
        for _ in range(self._interval):
            others = {s.state.name: Command(*s.act()[0].tolist()) for s in self._seats.values()}
            observations, rewards, terminated, truncated, infos = self.env.step(actions | others)
            for name, reward in rewards.items():
                totals[name] += reward
            if not self.env.agents:
                break
        return observations, totals, terminated, truncated, infos


class OpponentWrapper(gymnasium.Env[NDArray, Any]):
    """The Gymnasium environment: one learning car, with every other car driven for it."""

    def __init__(self, scenario: Scenario, render_mode: str | None = None) -> None:
        self.parallel = EmbeddedOpponents(scenario, render_mode)
        if len(self.parallel.possible_agents) != 1:
            raise UserError(
                "a Gymnasium environment has one learning car, and this scenario has several. "
                "Use f110_sb3.parallel_env or f110_sb3.make_vec_env."
            )
        (self.agent,) = self.parallel.possible_agents
        self.observation_space = self.parallel.observation_space(self.agent)
        self.action_space = self.parallel.action_space(self.agent)
        self.render_mode = render_mode
        self.metadata = render_metadata(scenario)

    @property
    def car_states(self) -> NDArray:
        return self.parallel.unwrapped.car_states

    @property
    def scans(self) -> NDArray:
        return self.parallel.unwrapped.scans

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.parallel.reset(seed, options)
        return observations[self.agent], infos[self.agent]

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        name = self.agent
        observations, rewards, terminated, truncated, infos = self.parallel.step({name: action})
        return observations[name], rewards[name], terminated[name], truncated[name], infos[name]

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()
