"""The keys of `agents.car_N`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from f110_sb3.config.fields import (
    ONE_OR_TWO,
    ORDERED,
    Count,
    Delay,
    NonNegative,
    Number,
    Positive,
    Range,
    Section,
    Share,
)
from f110_sb3.config.schema.controller import Controller
from f110_sb3.config.schema.environment import Environment, OwnLidar
from f110_sb3.config.schema.vehicle import VehicleValue

_Metres = Annotated[NonNegative, Field(le=20)]
Delays = Annotated[tuple[Delay, Delay], ORDERED, ONE_OR_TWO]
Shares = Annotated[tuple[Share, Share], ORDERED, ONE_OR_TWO]
Lengths = Annotated[tuple[_Metres, _Metres], ORDERED, ONE_OR_TWO]
OFF = (0.0, 0.0)


class Faults(Section):
    """Each is a number, or a range from which every episode draws one. 0 turns a fault off."""

    scan_delay: Delays = OFF
    """Age of a scan when the driver gets it, s."""
    compute_time: Delays = OFF
    """Time from a decision until its command leaves, on top of `environment.latency`, s."""
    friction_patches: Shares = OFF
    """Share of the grip that is lost on patches 2 m wide, which cover a quarter of the floor."""
    dropout: Shares = OFF
    """Chance that a beam is lost and reads the full range, on top of `lidar_dropout`."""
    dropout_sectors: Shares = OFF
    """Share of the walls that returns no beam, in stretches of about 0.6 m."""
    inf_returns: Shares = OFF
    """Chance that a beam reads infinity."""
    nan_returns: Shares = OFF
    """Chance that a beam reads NaN."""
    zero_returns: Shares = OFF
    """Chance that a beam reads 0."""
    pose_noise: Lengths = OFF
    """Standard deviation of the position that the driver is given, m, and of its speed, m/s."""
    pose_drift: Lengths = OFF
    """Speed at which that position drifts away from the true one, m/s."""
    pose_jumps: Lengths = OFF
    """Distance by which it jumps away for a second, in one second out of five, m."""
    small_opponent: Lengths = OFF
    """Side of the square, at its centre, that is all that the lidar sees of another car, m."""

    def worst(self, *names: str) -> float:
        """The highest level that any of these faults can have."""
        return max(float(getattr(self, name)[1]) for name in names)


Terms = dict[str, dict[str, Any]]


def decision_steps(rate: float | None, environment: Environment) -> float:
    """Physics steps from one decision to the next. It need not be a whole number.

    A rate within 1% of a whole number of control periods is taken to mean that number.
    """
    periods = 1 / (rate * environment.period) if rate else 1.0
    whole = round(periods)
    if whole and abs(periods / whole - 1) <= 0.01:
        periods = whole
    return max(float(periods * environment.action_repeat), 1.0)


class Action(Section):
    min_speed: Number = 0.0
    """Speed at action -1, m/s."""
    max_speed: Number | None = None
    """Speed at action +1, m/s. 4 by default, which only a scripted opponent may exceed."""
    decision_rate: Positive | None = None
    """Decisions a second; by default one each control period. Commands are held in between."""
    discrete: bool | None = None
    """Choose from a table of commands. By default, as the algorithm needs."""
    steer_bins: Annotated[Count, Field(ge=2, le=100)] = 5
    """Steering angles in the discrete grid. They are closer together near straight ahead."""
    speed_bins: Annotated[Count, Field(le=100)] = 4
    """Speeds in the discrete grid, evenly spaced above `min_speed` up to `max_speed`."""
    action_set: Annotated[list[tuple[Number, Number]], Field(min_length=2)] | None = None
    """Rows of [steer rad, speed m/s], in place of the grid."""
    noise: NonNegative = 0.0
    """Standard deviation added to each command, where the whole range is -1 to 1."""

    def rate(self, environment: Environment) -> float:
        """Decisions a second."""
        return 1 / (decision_steps(self.decision_rate, environment) * environment.timestep)


class Spawn(Section):
    ahead: Range | None = None
    """Distance along the track from the start point, m. The default depends on the role."""
    lateral: Range | None = None
    """Distance left of the centerline, m. The default depends on the role."""
    yaw: Range = (-0.1, 0.1)
    """Angle from the track's direction, rad."""
    speed: Range = (0.0, 0.0)
    """Speed at the start, m/s."""


class Agent(Section):
    role: Literal["attacker", "defender", "racer", "blocker", "challenger", "bystander"]
    """What the car is for. By default the task is about car_0, and car_1 opposes it."""
    target_id: str | None = None
    """The car that this one's observations and rewards refer to."""
    algorithm: str
    """A learning algorithm, a driver, a model zip, or `file.py:Name`."""
    params: dict[str, Any] = {}
    """Parameters of the algorithm or driver."""
    randomize: dict[str, Range] = {}
    """Ranges for a driver's parameters, drawn for each episode."""
    observation: Terms = {}
    """Observation terms by name. Takes `preset`."""
    frame_stack: Annotated[Count, Field(le=64)] = 1
    """Observations joined into one, oldest first."""
    reward: Terms = {}
    """Reward terms by name. Takes `preset`."""
    action: Action = Action()
    lidar: OwnLidar = OwnLidar()
    faults: Faults = Faults()
    """What is wrong with this car. Each is a number, or a range to draw from for each episode."""
    controller: Controller = Controller()
    spawn: Spawn = Spawn()
    vehicle_params: dict[str, VehicleValue] = {}
    """This car's differences from `environment.vehicle_params`. Takes `preset`."""

    def members(self) -> list["PoolMember"]:
        """The drivers among which each episode chooses: a pool's, or else this car's one."""
        if self.algorithm == "pool":
            return [PoolMember.model_validate(member) for member in self.params["members"]]
        own = {
            key: getattr(self, key) for key in ("algorithm", "params", "randomize", "controller")
        }
        return [PoolMember(**own)]


class PoolMember(Section):
    """One driver of a pool."""

    algorithm: str
    params: dict[str, Any] = {}
    randomize: dict[str, Range] = {}
    weight: Positive = 1.0
    lidar: OwnLidar = OwnLidar()
    decision_rate: Positive | None = None
    controller: Controller = Controller()
