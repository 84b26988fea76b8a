"""What rewards, observations and drivers are given: one car's view of the batch."""

from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.sim.simulator import Simulator
from f110_sb3.task.referee import RELATIVE
from f110_sb3.task.rules import TASKS


def _read_only(array: NDArray) -> NDArray:
    view = array.view()
    view.flags.writeable = False
    return view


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
        commands: NDArray,
        car: int,
    ) -> None:
        worlds, name = simulator.worlds, f"car_{car}"
        self.n, self.car, self.name = len(episodes), car, name
        self.agent, self.environment = scenario.agents[name], scenario.environment
        self.vehicle = scenario.vehicle(name)
        self.tracks = simulator.tracks
        self.outcomes = TASKS[scenario.environment.task].outcomes
        self.interval = self.agent.action.interval(scenario.environment)
        """Control periods from one decision to the next."""

        self.car_states = _read_only(worlds.state)
        """(N, cars, 7): x, y, steer, speed, yaw, yaw_rate, slip."""
        self.scans = _read_only(worlds.scans)
        """(N, cars, beams)."""
        self.scan, self.angles = self.scans[:, car], _read_only(simulator.angles)
        own = self.car_states[:, car].T
        self.x, self.y, self.steer, self.speed, self.yaw, self.yaw_rate, self.slip = own
        self.command = _read_only(commands[:, car])
        """(N, 2): the steering angle and speed last asked for."""

        status = _read_only(worlds.car)[:, car]
        self.contact, self.absent = status["contact"], status["absent"]
        self.wall_clearance = status["clearance"]
        """From the sensor to the nearest wall."""
        self.s, self.progress = status["s"], status["progress"]
        """Place along the centerline, and distance gained along it since the start."""
        self.lateral, self.track_yaw = status["lateral"], status["track_yaw"]
        """Offset to the left of the centerline, and the centerline's direction there."""

        self.relative = _read_only(relative[:, car])
        column = dict(zip(RELATIVE, self.relative.T, strict=True))
        self.target_x, self.target_y = column["target_x"], column["target_y"]
        """The target in this car's frame: ahead, and to the left."""
        self.ahead, self.aside = column["ahead"], column["aside"]
        """This car in the target's frame."""
        self.heading_cos, self.distance = column["heading_cos"], column["distance"]
        self.lead = column["lead"]
        """How far this car is ahead of the target along the track."""

        world, episode = _read_only(worlds.world), _read_only(episodes)
        self.seed, self.step, self.map = world["seed"], world["step"], world["map"]
        self.periods, self.dt = episode["periods"], episode["dt"]
        """Control periods so far, and the length of the last one."""
        self.outcome, self.ended = episode["outcome"], episode["ended"]
        """An index into ``outcomes``, or -1; and 1 on the step that decided it."""

    @property
    def time(self) -> NDArray:
        return self.step * self.environment.timestep

    @property
    def due(self) -> NDArray:
        """The worlds in which this car decides now."""
        return self.periods % self.interval == 0
