"""What rewards, observations and drivers are given: one car's view of the batch."""

import copy
from typing import NamedTuple

from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import decision_steps
from f110_sb3.config.schema.environment import Lidar
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW, YAW_RATE, X, Y
from f110_sb3.sim.lidar import beam_angles
from f110_sb3.sim.pipeline import read_only
from f110_sb3.sim.simulator import Simulator
from f110_sb3.sim.stepping import Worlds
from f110_sb3.task.referee import RELATIVE
from f110_sb3.task.rules import TASKS
from f110_sb3.task.schedule import Schedule


class Sources(NamedTuple):
    """The live arrays of an arena, into which every ``State`` looks."""

    simulator: Simulator
    schedule: Schedule
    episodes: NDArray
    relative: NDArray
    wrong_way: NDArray


class State:
    """Read-only views that always hold the present. Each is (N,) unless noted; units are SI.

    Copy an array to keep its value past the current step.
    """

    target: "State"
    """The target's own view. A car with no target is its own."""

    def __init__(self, scenario: Scenario, sources: Sources, car: int) -> None:
        simulator, schedule = sources.simulator, sources.schedule
        self.n = len(sources.episodes)
        self.car = car
        self.name = f"car_{car}"
        self.scenario = scenario
        self.agent = scenario.agents[self.name]
        self.vehicle = scenario.vehicle(self.name)
        self.tracks = simulator.tracks
        self.outcomes = TASKS[scenario.environment.task].outcomes
        self._simulator = simulator

        self.due = read_only(schedule.due)[:, car]
        """The worlds in which this car decides now."""
        self.decisions = read_only(schedule.per_car)["decisions"][:, car]
        """The decisions that it has made in this episode."""
        self.command = read_only(simulator.commands)[:, car]
        """(N, 2): the steering angle and speed last asked for."""
        self.scans = read_only(simulator.worlds.scans)
        """(N, cars, beams). A car with fewer beams than another has NaN for the rest."""
        self._equip(scenario.lidar(self.name), self.agent.action.decision_rate)
        self._locate(simulator.worlds, sources.relative)

        cars = read_only(simulator.worlds.car)
        self.absences = cars["absent"]
        """(N, cars): the cars that are not on the track."""
        self.contacts = cars["contact"]
        """(N, cars): 1 for a car that has hit a wall, plus 2 if it has hit a car."""
        self.absent = self.absences[:, car]
        self.contact = self.contacts[:, car]
        self.finished = cars["finished"][:, car]
        self.wall_clearance = cars["clearance"][:, car]
        """From the sensor to the nearest wall."""

        world = read_only(simulator.worlds.world)
        self.seed = world["seed"]
        self.step = world["step"]
        self.map = world["map"]
        episode = read_only(sources.episodes)
        self.periods = episode["periods"]
        """Ticks so far. A tick is a control period, unless some car decides more often."""
        self.dt = episode["dt"]
        """The length of the last tick."""
        self.outcome = episode["outcome"]
        """An index into ``outcomes``, or -1."""
        self.ended = episode["ended"]
        """1 on the step that decided the outcome."""
        self.wrong_way = read_only(sources.wrong_way)["step"]
        """The physics step by which a defender had lost 3 m of its progress, or 0."""
        self.pay = read_only(sources.wrong_way)["pay"]
        """0 while rewards are paid. See `environment.wrong_way`."""

    def _locate(self, worlds: Worlds, relative: NDArray) -> None:
        """Set everything that depends on where this car is, or on where it is believed to be."""
        self.car_states = read_only(worlds.state)
        """(N, cars, 7): x, y, steer, speed, yaw, yaw_rate, slip."""
        own = self.car_states[:, self.car]
        self.x = own[:, X]
        self.y = own[:, Y]
        self.steer = own[:, STEER]
        self.speed = own[:, SPEED]
        self.yaw = own[:, YAW]
        self.yaw_rate = own[:, YAW_RATE]
        self.slip = own[:, SLIP]

        place = read_only(worlds.car)[:, self.car]
        self.s = place["s"]
        """Place along the centerline."""
        self.progress = place["progress"]
        """Distance gained along it since the start."""
        self.lateral = place["lateral"]
        """Offset to its left."""
        self.track_yaw = place["track_yaw"]
        """Its direction there."""

        self.relative = read_only(relative)[:, self.car]
        column = dict(zip(RELATIVE, self.relative.T, strict=True))
        self.target_x = column["target_x"]
        self.target_y = column["target_y"]
        """The target in this car's frame: ahead, and to the left."""
        self.ahead = column["ahead"]
        self.aside = column["aside"]
        """This car in the target's frame."""
        self.heading_cos = column["heading_cos"]
        self.distance = column["distance"]
        self.lead = column["lead"]
        """How far this car is ahead of the target along the track."""

    def _equip(self, lidar: Lidar, decision_rate: float | None) -> None:
        self.lidar = lidar
        self.scan = self.scans[:, self.car, : lidar.beams]
        self.angles = read_only(beam_angles(lidar.beams, lidar.fov))
        own = {f"lidar_{key}": value for key, value in lidar._asdict().items() if value is not None}
        self.environment = self.scenario.environment.model_copy(update=own)
        """The scenario's, with this car's own lidar."""
        self.decision_steps = decision_steps(decision_rate, self.environment)
        self.decision_period = self.decision_steps * self.environment.timestep

    def as_believed(self, worlds: Worlds, relative: NDArray) -> "State":
        """The view of a car whose pose is wrong, from the worlds as it takes them to be."""
        view = copy.copy(self)
        view._locate(worlds, relative)
        return view

    def for_driver(
        self, lidar: Lidar, decision_rate: float | None, asked: NDArray, raw_scans: bool
    ) -> "State":
        """The view of one of the car's drivers, which is ``due`` only where it is ``asked``.

        With ``raw_scans``, bad returns read as infinity or NaN, and not as the full range.
        """
        view = copy.copy(self)
        if raw_scans:
            view.scans = read_only(self._simulator.reported_scans)
        view._equip(lidar, decision_rate)
        view.due = read_only(asked)
        return view

    @property
    def time(self) -> NDArray:
        return self.step * self.environment.timestep

    @property
    def has_centerline(self) -> NDArray:
        """Whether each world's map has one. Without it, places along the track are all 0."""
        return self._simulator.atlas.maps["nodes"][self.map] > 0
