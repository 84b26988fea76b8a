"""What rewards, observations and drivers are given: one car's view of the batch."""

import copy

from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import decision_steps
from f110_sb3.config.schema.lidar import Lidar
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW, YAW_RATE, X, Y
from f110_sb3.sim.lidar import beam_angles
from f110_sb3.sim.pipeline import read_only
from f110_sb3.sim.simulator import Simulator
from f110_sb3.task.referee import RELATIVE
from f110_sb3.task.rules import TASKS


class State:
    """Read-only views that always hold the present. Each is (N,) unless noted; units are SI.

    Copy an array to keep its value past the current step.
    """

    target: "State"
    """The target's own view. A car with no target is its own."""

    def __init__(
        self,
        scenario: Scenario,
        simulator: Simulator,
        episodes: NDArray,
        relative: NDArray,
        due: NDArray,
        wrong_way: NDArray,
        car: int,
    ) -> None:
        self.n = len(episodes)
        self.car = car
        self.name = f"car_{car}"
        self.scenario = scenario
        self.agent = scenario.agents[self.name]
        self.vehicle = scenario.vehicle(self.name)
        self.tracks = simulator.tracks
        self.outcomes = TASKS[scenario.environment.task].outcomes
        self.due = read_only(due)[:, car]
        """The worlds in which this car decides now."""

        self.car_states = read_only(simulator.worlds.state)
        """(N, cars, 7): x, y, steer, speed, yaw, yaw_rate, slip."""
        self.scans = read_only(simulator.worlds.scans)
        """(N, cars, beams). A car with fewer beams than another has NaN for the rest."""
        own = self.car_states[:, car]
        self.x = own[:, X]
        self.y = own[:, Y]
        self.steer = own[:, STEER]
        self.speed = own[:, SPEED]
        self.yaw = own[:, YAW]
        self.yaw_rate = own[:, YAW_RATE]
        self.slip = own[:, SLIP]
        self.command = read_only(simulator.commands)[:, car]
        """(N, 2): the steering angle and speed last asked for."""
        self._equip(scenario.lidar(self.name), self.agent.action.decision_rate)

        self.absences = read_only(simulator.worlds.car)["absent"]
        """(N, cars): the cars that are not on the track."""
        status = read_only(simulator.worlds.car)[:, car]
        self.contact = status["contact"]
        self.absent = status["absent"]
        self.wall_clearance = status["clearance"]
        """From the sensor to the nearest wall."""
        self.s = status["s"]
        """Place along the centerline."""
        self.progress = status["progress"]
        """Distance gained along it since the start."""
        self.lateral = status["lateral"]
        """Offset to its left."""
        self.track_yaw = status["track_yaw"]
        """Its direction there."""

        self.relative = read_only(relative)[:, car]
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

        world = read_only(simulator.worlds.world)
        self.seed = world["seed"]
        self.step = world["step"]
        self.map = world["map"]
        episode = read_only(episodes)
        self.periods = episode["periods"]
        """Ticks so far. A tick is a control period, unless some car decides more often."""
        self.dt = episode["dt"]
        """The length of the last tick."""
        self.outcome = episode["outcome"]
        """An index into ``outcomes``, or -1."""
        self.ended = episode["ended"]
        """1 on the step that decided the outcome."""
        self.wrong_way = read_only(wrong_way)["step"]
        """The physics step by which a defender had lost 3 m of its progress, or 0."""
        self.pay = read_only(wrong_way)["pay"]
        """0 while rewards are paid. See `environment.wrong_way`."""

    def _equip(self, lidar: Lidar, decision_rate: float | None) -> None:
        self.lidar = lidar
        self.scan = self.scans[:, self.car, : lidar.beams]
        self.angles = read_only(beam_angles(lidar.beams, lidar.fov))
        own = {f"lidar_{key}": value for key, value in lidar._asdict().items() if value is not None}
        self.environment = self.scenario.environment.model_copy(update=own)
        """The scenario's, with this car's own lidar."""
        self.decision_steps = decision_steps(decision_rate, self.environment)
        self.decision_period = self.decision_steps * self.environment.timestep

    def for_driver(self, lidar: Lidar, decision_rate: float | None, asked: NDArray) -> "State":
        """The view of one of the car's drivers, which is ``due`` only where it is ``asked``."""
        view = copy.copy(self)
        view._equip(lidar, decision_rate)
        view.due = read_only(asked)
        return view

    @property
    def time(self) -> NDArray:
        return self.step * self.environment.timestep
