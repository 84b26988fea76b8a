"""The rules applied to a batch of worlds. The arena drives no car and never resets by itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.sim import streams
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.sim.simulator import Simulator
from f110_sb3.task import referee
from f110_sb3.task.actions import Decoder, hold
from f110_sb3.task.observations import Observer
from f110_sb3.task.rewards import Reward
from f110_sb3.task.rules import TASKS, TRUNCATING
from f110_sb3.task.spawns import Spawner
from f110_sb3.task.state import State

_GLOBAL_SIZE, _GLOBAL_BOUND = 8, 5.0


def _sides(scenario: Scenario) -> list[int]:
    """A rival counts only if some lead targets it; otherwise it is traffic."""
    task = TASKS[scenario.environment.task]
    targeted = {
        agent.target_id for agent in scenario.agents.values() if agent.role == task.principal
    }
    return [
        referee.PRINCIPAL * (agent.role == task.principal)
        + referee.RIVAL * (agent.role == task.rival and name in targeted)
        for name, agent in scenario.agents.items()
    ]


class Arena:
    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        watched: Iterable[int] | None = None,
        held_out: bool = False,
    ) -> None:
        """Only ``watched`` cars, by default all, are given observations and rewards."""
        environment, names = scenario.environment, list(scenario.agents)
        if environment.id is not None:
            raise UserError(
                f"this needs the F1TENTH simulator, not environment.id {environment.id}"
            )
        self.scenario, self.n, self.task = scenario, worlds, TASKS[environment.task]
        agents, sides = list(scenario.agents.values()), _sides(scenario)
        halts = [self.task.halts[a.role] if s else 0 for a, s in zip(agents, sides, strict=True)]
        tracks, vehicles = load_tracks(environment, held_out), [scenario.vehicle(n) for n in names]
        threads = scenario.training.threads
        self.simulator = Simulator(environment, tracks, vehicles, worlds, halts, threads)
        if environment.task != "gaplock" and any(track.centerline is None for track in tracks):
            raise UserError(
                f"{environment.task} needs a map with a centerline, to measure progress"
            )
        if environment.laps > 1 and not any(t.centerline and t.centerline.closed for t in tracks):
            warn("environment.laps has no effect, because the map is not a loop")
        self.spawner = Spawner(scenario, self.simulator)
        targets = [names.index(a.target_id or n) for n, a in scenario.agents.items()]
        self.rules = referee.Rules(
            np.array(sides),
            np.array(targets),
            self.task.table,
            environment.timestep,
            environment.idle.patience_steps,
            self.steps_in(environment.survive_time),
        )
        self.episodes = np.zeros(worlds, referee.EPISODE)
        self.relative = np.zeros((worlds, len(names), len(referee.RELATIVE)))
        self.commands = self.simulator.commands
        shared = (scenario, self.simulator, self.episodes, self.relative, self.commands)
        self.states = [State(*shared, car) for car in range(len(names))]
        for state, target in zip(self.states, targets, strict=True):
            state.target = self.states[target]
        self.decoders = [Decoder(state.agent, state.vehicle) for state in self.states]
        cars = list(range(len(names)) if watched is None else watched)
        self.observers = {car: Observer(self.states[car], agents[car]) for car in cars}
        self.rewards = {car: Reward(self.states[car]) for car in cars}
        self.global_space = spaces.Box(
            -_GLOBAL_BOUND, _GLOBAL_BOUND, (len(names) * _GLOBAL_SIZE + 1,)
        )
        self._judged = (self.simulator.worlds, self.simulator.atlas.maps, self.rules, self.episodes)
        self._step, self._deadline = self.states[0].step, self.episodes["deadline"]

    def steps_in(self, seconds: float) -> int:
        return int(np.ceil(seconds / self.scenario.environment.timestep - 1e-9))

    def reset(
        self, ids: NDArray, seeds: NDArray, absent: Any = False, poses: NDArray | None = None
    ) -> None:
        """Start episodes. ``absent`` is (len(ids), cars): the cars to leave out of each."""
        self.simulator.seed(ids, seeds)
        self.simulator.worlds.car["absent"][ids] = absent
        self.simulator.place(ids, self.spawner.draw(ids, poses).poses)
        self.commands[ids] = 0.0
        referee.begin(*self._judged, self.relative, ids, self.scenario.environment.max_steps)
        for car, observer in self.observers.items():
            observer.reset(ids)
            self.rewards[car].reset(ids)

    def command(self, car: int, wanted: NDArray) -> None:
        """Give a car finite (N, 2) commands, matchup to its noise, limits and decision rate."""
        state, decoder = self.states[car], self.decoders[car]
        action = state.agent.action
        if action.noise:
            noise = streams.normals(state.seed, f"action noise {car}", state.periods)
            wanted = wanted + noise * (action.noise * decoder.half)
        hold(wanted, decoder.limits, state.periods, state.interval, self.commands[:, car])

    def step(self) -> dict[int, NDArray]:
        """Play one control period, and return each watched car's rewards.

        A world stops at the physics step that decides it, and stands still until it is reset.
        """
        period_end = self._step + self.scenario.environment.action_repeat
        np.minimum(period_end, self._deadline, out=self.simulator.until)
        self.simulator.step()
        referee.judge(*self._judged, self.relative)
        return {car: reward.pay() for car, reward in self.rewards.items()}

    def play_on(self, ids: NDArray, seconds: float) -> None:
        """Let ended worlds move for a while longer. Their outcomes and returns stand."""
        self._deadline[ids] = self._step[ids] + self.steps_in(seconds)

    @property
    def moving(self) -> NDArray:
        return self._step < self._deadline

    def outcome(self, world: int) -> str:
        return self.task.outcomes[self.episodes["outcome"][world]]

    def ending(self, world: int) -> tuple[bool, bool]:
        """(terminated, truncated) of a world that has ended."""
        truncated = self.outcome(world) in TRUNCATING
        return not truncated, truncated

    def summary(self, world: int, car: int) -> dict[str, Any]:
        """The info of an episode's last step, for a watched car."""
        state, outcome = self.states[car], self.outcome(world)
        status = self.simulator.worlds.car[world, car]
        ends = [0.0, *self.simulator.worlds.lap_ends[world, car, : status["laps"]].tolist()]
        return {
            "outcome": outcome,
            "is_success": self.task.won(state.agent.role, outcome),
            "episode_seed": int(state.seed[world]),
            "steps": -(-int(state.periods[world]) // state.interval),
            "seconds": int(state.step[world]) * state.environment.timestep,
            "contact": ("none", "wall", "car", "wall and car")[status["contact"]],
            "progress": float(status["progress"]),
            "lap_times": [ends[lap + 1] - ends[lap] for lap in range(len(ends) - 1)],
            "reward_components": self.rewards[car].components(world),
        }

    def global_state(self) -> NDArray:
        """(N, 8 cars + 1): every car relative to the track and to its target, and the time."""
        columns = []
        for state in self.states:
            angle = state.yaw - state.track_yaw
            columns += [state.lead / 2, state.lateral, np.sin(angle), np.cos(angle)]
            columns += [
                state.speed / 4,
                state.steer / 0.4,
                state.yaw_rate / 3,
                state.wall_clearance,
            ]
        columns.append(self._step / self.scenario.environment.max_steps)
        return np.stack(columns, axis=1).clip(-_GLOBAL_BOUND, _GLOBAL_BOUND).astype(np.float32)
