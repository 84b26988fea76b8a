"""What passes between a driver and its runner. All of it can be sent to another process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers.state.capturing import Tree
from f110_sb3.task.driver import Fault

TIME_LIMIT = 2.0
"""s. The default of `controller.time_limit`."""
OPENING_LIMIT = 60.0
"""s. The least time allowed for importing, constructing and compiling."""


@dataclass(frozen=True)
class SensorSpec:
    """The car and the lidar that a controller is given."""

    beams: int
    fov: float
    range: float
    offset: float
    period: float
    """Seconds from one decision to the next."""
    low: tuple[float, float]
    high: tuple[float, float]
    """The car's limits on the steering angle and the speed."""


@dataclass(frozen=True)
class ControllerSpec:
    """How to build and call one car's controller."""

    car: str
    algorithm: str
    controller: Controller
    """With its interface, method and return order filled in."""
    params: dict[str, Any]
    sensors: SensorSpec
    placeholders: list[dict[str, Any]]
    """For each map, the values of the placeholders in use."""
    folder: str
    """The working directory."""
    log: str
    unfed: tuple[str, ...] = ()
    """The ROS topics that it subscribes to, and on which nothing will arrive."""

    @property
    def time_limit(self) -> float:
        return self.controller.time_limit or TIME_LIMIT


class EpisodeState(TypedDict):
    """Where an episode's controller continues from. It is a row of a snapshot."""

    seed: int
    map: int
    drawn: dict[str, float]
    """The parameters under `randomize`."""
    memory: NotRequired[dict[str, Tree]]
    """Absent at the start of an episode."""
    released: NotRequired[Tree]
    """In place of ``memory``: the controller's attributes as release 64756e8 saved them."""
    lost: NotRequired[list[str]]
    """What the memory lacks."""


def start_of(origin: EpisodeState) -> EpisodeState:
    return EpisodeState(seed=origin["seed"], map=origin["map"], drawn=origin["drawn"])


class Car(NamedTuple):
    x: float
    y: float
    steer: float
    speed: float
    yaw: float
    yaw_rate: float
    slip: float


class Reading(NamedTuple):
    """What one call is given."""

    scans: Sequence[NDArray]
    """The controller's own, and for `gym` and `ros2` those of the other cars after it."""
    cars: list[list[float]]
    """The fields of ``Car`` for the controller's own car, then for the others."""
    time: float
    laps: float
    """Progress since the start, in lengths of the track."""


@dataclass(frozen=True)
class Observations:
    """Readings, a row for each call. A world may have several rows, which are taken in order."""

    worlds: NDArray
    scans: list[NDArray]
    """(rows, beams) for each car whose scan is given."""
    cars: NDArray
    times: NDArray
    laps: NDArray

    def __len__(self) -> int:
        return len(self.worlds)

    def readings(self) -> list[Reading]:
        scans = zip(*self.scans, strict=True)
        return list(
            map(Reading, scans, self.cars.tolist(), self.times.tolist(), self.laps.tolist())
        )

    def rows(self, rows: NDArray | slice) -> "Observations":
        scans = [scan[rows] for scan in self.scans]
        return Observations(
            self.worlds[rows], scans, self.cars[rows], self.times[rows], self.laps[rows]
        )

    @classmethod
    def joined(cls, parts: Sequence["Observations"]) -> "Observations":
        by_car = zip(*(part.scans for part in parts), strict=True)
        return cls(
            np.concatenate([part.worlds for part in parts]),
            [np.concatenate(scans) for scans in by_car],
            np.concatenate([part.cars for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.laps for part in parts]),
        )


Command = tuple[float, float]
"""Steering angle and speed."""


@dataclass
class Replies:
    commands: dict[int, Command] = field(default_factory=dict)
    """By world. One that is in neither mapping holds its last command."""
    faults: dict[int, Fault] = field(default_factory=dict)
    seconds: float = 0.0
    """Spent in the calls, construction aside."""
    lost: list[str] = field(default_factory=list)
    """What could not be restored."""

    def add(self, other: "Replies") -> None:
        self.commands |= other.commands
        self.faults |= other.faults
        self.seconds += other.seconds
        self.lost += other.lost


class Runner(Protocol):
    def act(self, origins: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        """Put the worlds in ``origins`` there, then call the controller for each row."""

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        """Where these worlds' controllers are now. One that has failed is left out."""

    def close(self) -> None: ...
