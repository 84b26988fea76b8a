"""The arena as a PettingZoo ``ParallelEnv``: one world, every car an agent."""

import secrets
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from f110_sb3.config.schema import Scenario
from f110_sb3.drivers.crew import Crew
from f110_sb3.envs.copying import Rebuildable
from f110_sb3.envs.view import View, render_metadata
from f110_sb3.errors import UserError
from f110_sb3.seeds import TRAINING
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.parts import checked

Step = tuple[
    dict[str, NDArray],
    dict[str, float],
    dict[str, bool],
    dict[str, bool],
    dict[str, dict[str, Any]],
]
_ONLY_WORLD = np.array([0])


class Command(NamedTuple):
    """An action in physical units, which any agent accepts: radians and m/s."""

    steer: float
    speed: float


def first_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(52) + TRAINING
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise UserError(f"a seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


def requested_poses(options: dict[str, Any] | None, arena: Arena) -> NDArray | None:
    if not options or options.get("poses") is None:
        return None
    poses = checked(options["poses"], (len(arena.states), 3), "options['poses']")
    return np.ascontiguousarray(poses[None])


class ArenaParallelEnv(Rebuildable, ParallelEnv):
    """A step is one control period. All agents stay until the episode ends, and end together."""

    def __init__(
        self,
        scenario: Scenario,
        render_mode: str | None = None,
        watched: list[int] | None = None,
        held_out: bool = False,
    ) -> None:
        """Only ``watched`` cars, by default all, appear in what ``step`` returns."""
        self._arguments = (scenario, render_mode, watched, held_out)
        self.arena = Arena(scenario, 1, watched, held_out)
        self.crew = Crew(self.arena, {})
        self.view = View(self.arena, render_mode, self.crew)
        self.render_mode = render_mode
        self.metadata = {"name": "f110_v0"} | render_metadata(scenario)
        self.possible_agents = list(scenario.agents)
        self.agents: list[str] = []
        self.state_space = self.arena.global_space
        self._cars = {name: car for car, name in enumerate(self.possible_agents)}
        self._watched = {self.possible_agents[car]: car for car in self.arena.observers}
        self._started = False

    def observation_space(self, agent: str) -> spaces.Box:
        return self.arena.observers[self._cars[agent]].space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.arena.decoders[self._cars[agent]].space

    @property
    def car_states(self) -> NDArray:
        """(cars, 7): x, y, steer, speed, yaw, yaw_rate, slip."""
        return self.arena.simulator.worlds.state[0].copy()

    @property
    def scans(self) -> NDArray:
        """(cars, beams), in metres."""
        return self.arena.simulator.worlds.scans[0].copy()

    def state(self) -> NDArray:
        return self.arena.global_state()[0]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, dict[str, Any]]]:
        """``options`` may hold ``poses``: [x, y, yaw] for each car."""
        if seed is None and self._started:
            seeds = streams.following(self.arena.states[0].seed)
        else:
            seeds = np.array([first_seed(seed)])
        self.crew.reset(_ONLY_WORLD, seeds, requested_poses(options, self.arena))
        self.agents, self._started = self.possible_agents[:], True
        self.view.show_if_human()
        return self._observe(), {name: {} for name in self._watched}

    def _observe(self) -> dict[str, NDArray]:
        return {name: self.arena.observers[car].observe()[0] for name, car in self._watched.items()}

    def step(self, actions: dict[str, Any]) -> Step:
        arena = self.arena
        if not self.agents:
            raise UserError("there is no episode to step. Call reset() first.")
        if actions.keys() != self._cars.keys():
            raise UserError(
                f"step() needs an action for each of {self.agents}, not {list(actions)}"
            )
        for name, car in self._cars.items():
            action, source = actions[name], f"the action of {name}"
            if isinstance(action, Command):
                arena.command(car, checked(action, (2,), source)[None])
            else:
                arena.command(car, arena.decoders[car].decode(action, (), source)[None])
        paid = arena.step()
        rewards = {name: float(paid[car][0]) for name, car in self._watched.items()}
        infos: dict[str, dict[str, Any]] = {name: {} for name in self._watched}
        terminated = truncated = False
        if arena.states[0].ended[0]:
            terminated, truncated = arena.ending(0)
            infos = {name: arena.summary(0, car) for name, car in self._watched.items()}
            self.agents = []
        self.view.show_if_human()
        flags = dict.fromkeys(rewards, terminated), dict.fromkeys(rewards, truncated)
        return self._observe(), rewards, *flags, infos

    def render(self) -> NDArray | None:
        return self.view.render()

    def close(self) -> None:
        self.view.close()
