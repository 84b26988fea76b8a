"""The arena: the simulator with a task's rules, rewards and observations. It drives no car.

``Arena.tick_steps`` lists what happens in one tick, in order. ``engine.batch.Batch`` adds drivers.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import decision_steps
from f110_sb3.errors import UserError, warn
from f110_sb3.sim import streams
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.pipeline import Pipeline, Stage, Step
from f110_sb3.sim.simulator import CarModel, Simulator
from f110_sb3.task import referee, schedule
from f110_sb3.task.actions import Decoder
from f110_sb3.task.observations import Observer
from f110_sb3.task.rewards import Reward
from f110_sb3.task.roles import roles_of
from f110_sb3.task.rules import TASKS, TRUNCATING
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.spawns import Spawner, obstacle_count
from f110_sb3.task.state import Sources, State
from f110_sb3.task.wrong_way import WrongWayWatch

CONTACTS = ("none", "wall", "car", "wall and car")
"""The name of each value of ``State.contact``."""
_GLOBAL_SIZE = 8
_GLOBAL_BOUND = 5.0


class Summary(TypedDict):
    """One car's episode, as the info of its last step has it."""

    outcome: str
    is_success: bool
    wrong_way: bool
    episode_seed: int
    steps: int
    seconds: float
    contact: str
    progress: float
    lap_times: list[float]
    reward_components: dict[str, float]


def _car_models(scenario: Scenario) -> list[CarModel]:
    halts = TASKS[scenario.environment.task].halts
    models = []
    for (name, agent), side in zip(scenario.agents.items(), roles_of(scenario).sides, strict=True):
        own = scenario.lidar(name)
        lidars = dict.fromkeys([own, *(own.changed(member.lidar) for member in agent.members())])
        own_halts = halts[agent.role] if side else 0
        models.append(CarModel(scenario.vehicle(name), [*lidars], own_halts, agent.faults))
    return models


def _suitable_tracks(scenario: Scenario, held_out: bool) -> list[Track]:
    environment = scenario.environment
    if environment.id is not None:
        raise UserError(f"this needs the F1TENTH simulator, not environment.id {environment.id}")
    tracks = load_tracks(environment, held_out)
    if environment.task != "gaplock" and any(track.centerline is None for track in tracks):
        raise UserError(f"{environment.task} needs a map with a centerline, to measure progress")
    if environment.laps > 1 and not any(t.centerline and t.centerline.closed for t in tracks):
        warn("environment.laps has no effect, because the map is not a loop")
    return tracks


class Arena(Declared):
    """Holds the worlds' state, and gives the stages that reset, move, judge and observe them."""

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        rewarded: Sequence[int] | None = None,
        observed: Sequence[int] | None = None,
        held_out: bool = False,
    ) -> None:
        """By default every car is ``rewarded``, and the rewarded cars are ``observed``."""
        environment = scenario.environment
        tracks = _suitable_tracks(scenario, held_out)
        agents = list(scenario.agents.values())
        self.scenario = scenario
        self.n = worlds
        self.task = TASKS[environment.task]
        self.roles = roles_of(scenario)
        self.simulator = Simulator(
            environment,
            tracks,
            _car_models(scenario),
            worlds,
            obstacle_count(scenario),
            scenario.training.threads,
        )
        self.spawner = Spawner(scenario, self.simulator)
        self.rules = self._rules()
        self.episodes = np.zeros(worlds, referee.EPISODE)
        self.wrong_way = WrongWayWatch(self.simulator, self.roles.defenders)
        self.relative = np.zeros((worlds, len(agents), len(referee.RELATIVE)))
        usual_steps = [decision_steps(agent.action.decision_rate, environment) for agent in agents]
        self.schedule = schedule.new_schedule(worlds, usual_steps, environment.action_repeat)
        self.step_mask = np.ones(worlds, bool)
        """The worlds that the next tick moves, if they have not ended."""
        self.commands = np.zeros((len(agents), worlds, 2))
        """The finite command that each car takes when it is next due, before noise and limits."""

        verdicts = self.wrong_way.verdicts
        sources = Sources(self.simulator, self.schedule, self.episodes, self.relative, verdicts)
        self.states = [State(scenario, sources, car) for car in range(len(agents))]
        """Each car's true state, which rewards and outcomes go by."""
        for state, target in zip(self.states, self.rules.targets, strict=True):
            state.target = self.states[target]
        self.sensed = list(self.states)
        """Each car's state as its driver and its observations get it, with any pose error."""
        self._believed = {car: self.relative.copy() for car in self.simulator.faults.believed}
        for car, believed in self.simulator.faults.believed.items():
            self.sensed[car] = self.states[car].as_believed(believed, self._believed[car])

        self.decoders = [Decoder(state.agent, state.vehicle) for state in self.states]
        rewarded = range(len(agents)) if rewarded is None else rewarded
        observed = rewarded if observed is None else observed
        self.rewards = {car: Reward(self.states[car]) for car in rewarded}
        self.observers = {car: Observer(self.sensed[car], agents[car]) for car in observed}
        size = len(agents) * _GLOBAL_SIZE + 1
        self.global_space = spaces.Box(-_GLOBAL_BOUND, _GLOBAL_BOUND, (size,))

        self.everywhere = np.ones(worlds, bool)
        self._judged = (self.simulator.worlds, self.simulator.atlas.maps, self.rules, self.episodes)
        self._step = self.states[0].step
        self._deadline = self.episodes["deadline"]
        self._absent = self.simulator.worlds.car["absent"]
        self._resetting: Pipeline | None = None

    def _rules(self) -> referee.Rules:
        environment = self.scenario.environment
        names = list(self.scenario.agents)
        targets = [names.index(a.target_id or name) for name, a in self.scenario.agents.items()]
        return referee.Rules(
            sides=np.array(self.roles.sides),
            targets=np.array(targets),
            table=self.task.table,
            timestep=environment.timestep,
            max_steps=environment.max_steps,
            patience=environment.idle.patience_steps,
            survive_steps=self.steps_in(environment.survive_time),
            timeout=self.task.outcomes.index("timeout"),
        )

    def state_arrays(self) -> Mapping[str, NDArray]:
        arrays = dict(self.simulator.state_arrays())
        arrays |= {  # These names are in stored checkpoints, so they keep their spelling.
            "episodes": self.episodes,
            "relative": self.relative,
            "wanted": self.commands.swapaxes(0, 1),
            "clock": self.schedule.clock,
            "timetables": self.schedule.per_car,
            "due": self.schedule.due,
        }
        arrays |= {f"faults/car_{car}/relative": own for car, own in self._believed.items()}
        arrays |= {f"wrong_way/{name}": own for name, own in self.wrong_way.state_arrays().items()}
        for kind, parts in (("reward", self.rewards), ("observation", self.observers)):
            for car, part in parts.items():
                own = part.state_arrays()
                arrays |= {f"car_{car}/{kind}/{name}": own[name] for name in own}
        return arrays

    def steps_in(self, seconds: float) -> int:
        return math.ceil(seconds / self.scenario.environment.timestep - 1e-9)

    def pipeline(self, steps: list[Step]) -> Pipeline:
        return Pipeline(steps, self.simulator.threads)

    def _reset_steps(self) -> list[Step]:
        moved = self.schedule.moved
        return [
            Stage(schedule.start_episode, self.everywhere, (self.schedule,)),
            *self.simulator.placing(moved),
            Stage(referee.begin, moved, (*self._judged, self.relative)),
            self.wrong_way.beginning(moved),
            *self.simulator.scanning(self.schedule.scanned),
            Stage(schedule.hold_first_commands, moved, (self._controls(),)),
        ]

    def _controls(self) -> schedule.Controls:
        pairs = zip(self.states, self.decoders, strict=True)
        return schedule.Controls(
            requested=self.commands,
            commands=self.simulator.commands,
            limits=np.array([decoder.limits for decoder in self.decoders]),
            noise=np.array([state.agent.action.noise * decoder.half for state, decoder in pairs]),
            streams=np.array([streams.stream(f"action noise {s.car}") for s in self.states]),
        )

    def tick_steps(self) -> list[Step]:
        """One tick. A world stops at the physics step that decides it, until it is reset."""
        simulator = self.simulator
        moved = self.schedule.moved
        timing = (self.step_mask, simulator.worlds.world, self.episodes, simulator.until)
        return [
            # Take the commands that are due, and work out when the tick ends.
            Stage(schedule.start_tick, self.everywhere, (self.schedule, self._controls(), *timing)),
            # Run the physics until then, or until a crash, a finish or idling cuts it short.
            simulator.moving(moved),
            # See whether a defender has turned round, and whether the episode is over.
            self.wrong_way.watching(moved, self.episodes, self.scenario.environment),
            Stage(referee.judge, moved, (*self._judged, self.relative, self.schedule.scanned)),
            # Scan for the cars that decide next, and pay the rewards.
            *simulator.scanning(self.schedule.scanned),
            *(step for reward in self.rewards.values() for step in reward.steps(moved)),
        ]

    def observing_steps(self) -> list[Step]:
        """What follows a tick or a reset: any error in the poses, and then the observations."""
        moved, simulator = self.schedule.moved, self.simulator
        steps: list[Step] = [*simulator.faults.localising(moved, simulator.atlas)]
        for car, worlds in simulator.faults.believed.items():
            arguments = (worlds, simulator.atlas.maps, self.rules.targets, self._believed[car])
            steps.append(Stage(referee.relate, moved, arguments))
        for car, observer in self.observers.items():
            steps += observer.steps(self.schedule.scanned[:, car])
        return steps

    def reset(
        self,
        ids: NDArray,
        seeds: NDArray,
        absent: NDArray | bool = False,
        poses: NDArray | None = None,
        conditions: Mapping[str, NDArray] | None = None,
    ) -> None:
        """Start episodes. ``absent`` is (len(ids), cars): the cars to leave out of each."""
        self.simulator.seed(ids, seeds, conditions or {})
        self._absent[ids] = absent
        self.simulator.start(ids, self.spawner.draw(ids, poses))
        self.schedule.moved.fill(False)
        self.schedule.moved[ids] = True
        self._resetting = self._resetting or self.pipeline(self._reset_steps())
        self._resetting.run(shared=False)
        for reward in self.rewards.values():
            reward.reset(ids)
        for observer in self.observers.values():
            observer.reset(ids)

    @property
    def active(self) -> NDArray:
        return self._step < self._deadline

    def outcome(self, world: int) -> str:
        return self.task.outcomes[self.states[0].outcome[world]]

    def is_truncated(self, world: int) -> bool:
        """Whether a world that has ended was cut short, as opposed to terminated."""
        if self.outcome(world) not in TRUNCATING:
            return False
        # After a wrong way nothing more is paid, so a learner must not bootstrap from it.
        return self.scenario.environment.wrong_way != "ends" or not self.states[0].wrong_way[world]

    def summary(self, world: int, car: int) -> Summary:
        state = self.states[car]
        outcome = self.outcome(world)
        worlds = self.simulator.worlds
        ends = [0.0, *worlds.lap_ends[world, car, : worlds.car["laps"][world, car]].tolist()]
        return {
            "outcome": outcome,
            "is_success": self.task.won(state.agent.role, outcome),
            "wrong_way": bool(state.wrong_way[world]),
            "episode_seed": int(state.seed[world]),
            "steps": int(self.schedule.per_car["decisions"][world, car]),
            "seconds": int(state.step[world]) * state.environment.timestep,
            "contact": CONTACTS[state.contact[world]],
            "progress": float(state.progress[world]),
            "lap_times": [ends[lap + 1] - ends[lap] for lap in range(len(ends) - 1)],
            "reward_components": self.rewards[car].components(world) if car in self.rewards else {},
        }

    def global_state(self) -> NDArray:
        """(N, 8 cars + 1): every car relative to the track and to its target, and the time."""
        columns = []
        for state in self.states:
            angle = state.yaw - state.track_yaw
            columns += [state.lead / 2, state.lateral, np.sin(angle), np.cos(angle)]
            columns += [state.speed / 4, state.steer / 0.4, state.yaw_rate / 3]
            columns.append(state.wall_clearance)
        columns.append(self._step / self.scenario.environment.max_steps)
        return np.stack(columns, axis=1).clip(-_GLOBAL_BOUND, _GLOBAL_BOUND).astype(np.float32)
