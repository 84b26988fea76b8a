"""What passes between a driver and its runner. All of it can be sent to another process."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Collection,
    ContextManager,
    Mapping,
    NamedTuple,
    Protocol,
    Sequence,
    Tuple,
    TypedDict,
)

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from f110_sb3.config.schema.controller import Controller
    from f110_sb3.errors import CallError

TIME_LIMIT = 2.0
"""s. The default of `controller.time_limit`."""
BUILD_TIME_LIMIT = 60.0
"""s. The least time allowed for importing, constructing and compiling."""
STEER_FIRST = ("steer", "speed")
SPEED_FIRST = ("speed", "steer")

Tree = Any
"""Plain data: dicts and lists around arrays and JSON values."""
Command = Tuple[float, float]
"""Steering angle and speed."""
Observer = Callable[[int, float, Collection[str]], ContextManager[Any]]
"""Surrounds each call, given the seed, the time and the controller's source files."""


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
    """With its interface, method and return order filled in. A worker gets its attributes alone."""
    params: dict[str, Any]
    sensors: SensorSpec
    placeholders: list[dict[str, Any]]
    """For each map, the values of the placeholders in use."""
    folder: str
    """The working directory."""
    log: str
    copies: bool = True
    """Whether the controller's objects may be copied, to start an episode or to take a snapshot."""
    foreground: bool = False
    """Whether it has the terminal, and no time limit."""
    observer: Observer | None = None

    @property
    def time_limit(self) -> float:
        return self.controller.time_limit or TIME_LIMIT


class _EpisodeStart(TypedDict):
    seed: int
    map: int
    drawn: dict[str, float]
    """The parameters under `randomize`."""


class EpisodeState(_EpisodeStart, total=False):
    """Where an episode's controller continues from. It is a row of a snapshot."""

    memory: Tree
    """A copy of its objects, which may be ``Packed``. Without one, it is built afresh."""
    inputs: list[dict[str, Tree]]
    """What it has been given since then, to be replayed: the fields of some ``Observations``."""
    released: Tree
    """In place of ``memory``: the controller's attributes as release 64756e8 saved them."""
    lost: list[str]
    """What could not be copied."""


def start_of(state: EpisodeState) -> EpisodeState:
    return EpisodeState(seed=state["seed"], map=state["map"], drawn=state["drawn"])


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
        scans = zip(*self.scans)
        return list(
            map(Reading, scans, self.cars.tolist(), self.times.tolist(), self.laps.tolist())
        )

    def rows(self, rows: NDArray | slice) -> Observations:
        scans = [scan[rows] for scan in self.scans]
        return Observations(
            self.worlds[rows], scans, self.cars[rows], self.times[rows], self.laps[rows]
        )

    def as_builtins(self) -> list[tuple[bytes, str, tuple[int, ...]]]:
        """The arrays in a form that is quick to send to another process."""
        arrays = (self.worlds, self.cars, self.times, self.laps, *self.scans)
        return [(array.tobytes(), array.dtype.char, array.shape) for array in arrays]

    @classmethod
    def from_builtins(cls, parts: list[tuple[bytes, str, tuple[int, ...]]]) -> Observations:
        worlds, cars, times, laps, *scans = [
            np.ndarray(shape, dtype, data) for data, dtype, shape in parts
        ]
        return cls(worlds, scans, cars, times, laps)

    @classmethod
    def joined(cls, parts: Sequence[Observations]) -> Observations:
        by_car = zip(*(part.scans for part in parts))
        return cls(
            np.concatenate([part.worlds for part in parts]),
            [np.concatenate(scans) for scans in by_car],
            np.concatenate([part.cars for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.laps for part in parts]),
        )


@dataclass
class Replies:
    """What a batch of calls gave."""

    commands: dict[int, Command] = field(default_factory=dict)
    """By world. One that is in neither mapping holds its last command."""
    errors: dict[int, CallError] = field(default_factory=dict)
    interrupted: list[int] = field(default_factory=list)
    """Worlds whose process died while it was not calling them. The driver sends them again."""
    seconds: float = 0.0
    """Spent in the calls, construction aside."""
    lost: list[str] = field(default_factory=list)
    """What could not be restored."""
    notes: list[tuple[int, float, Any]] = field(default_factory=list)
    """The seed, the time and what the spec's observer yielded, for each call."""

    def add(self, other: Replies) -> None:
        self.commands.update(other.commands)
        self.errors.update(other.errors)
        self.interrupted += other.interrupted
        self.seconds += other.seconds
        self.lost += other.lost
        self.notes += other.notes


class Runner(Protocol):
    """Keeps a controller for each world, and calls it."""

    def act(self, states: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        """Start or restore the worlds in ``states``, then call the controller for each row."""

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        """These worlds' states. For one that is left out or has no memory, inputs are replayed."""

    def apply(self, world: int, function: Callable[[Any, ControllerSpec], Any]) -> Any:
        """The result of ``function`` on what was built for a world, or None if it has nothing."""

    def close(self) -> None: ...
