"""The built-in observation terms.

A term returns (N, size), which is clipped to ``low`` and ``high``. ``columns`` says what each value
is, for software that has to build the same observation on a car.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.fields import Count, Positive
from f110_sb3.errors import UserError
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW_RATE
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import prefetch, smallest
from f110_sb3.task.referee import RELATIVE
from f110_sb3.task.state import State


@kernel
def _pool(
    scans: NDArray,
    car: int,
    edges: NDArray,
    scale: float,
    now: NDArray,
    then: NDArray,
    out: NDArray,
) -> None:
    """Pool the worlds whose period is not the one that ``out`` already holds."""
    for i in range(len(out)):
        if then[i] != now[i]:
            then[i] = now[i]
            prefetch(scans[min(i + 1, len(out) - 1), car])
            for k in range(len(edges) - 1):
                out[i, k] = smallest(scans[i, car, edges[k] : edges[k + 1]]) * scale


@dataclass
class Lidar:
    """The nearest return in each of `beams` sectors (27 by default), over `max_range`."""

    beams: Count | None = None
    max_range: Positive = 5.0
    low, high, sees_target = 0.0, 1.0, False

    def setup(self, state: State) -> None:
        available = state.environment.lidar_beams
        self.size = self.beams or min(27, available)
        if self.size > available:
            raise UserError(
                f"agents.{state.name}.observation.lidar.beams: {self.size} is more than "
                f"environment.lidar_beams, {available}. Lower one or raise the other."
            )
        self.edges = np.arange(self.size + 1) * available // self.size
        # After a reset the batch is observed again, though few of its worlds have changed.
        self.pooled, self.pooled_at = (
            np.zeros((state.n, self.size), np.float32),
            np.full(state.n, -1),
        )

    def reset(self, ids: NDArray) -> None:
        self.pooled_at[ids] = -1

    @property
    def columns(self) -> list[str]:
        spans = zip(self.edges[:-1], self.edges[1:], strict=True)
        return [f"min(scan[{first}:{end}]) / {self.max_range:g}" for first, end in spans]

    def __call__(self, state: State, car: int) -> NDArray:
        scale = 1.0 / self.max_range
        _pool(state.scans, car, self.edges, scale, state.periods, self.pooled_at, self.pooled)
        return self.pooled


class _Scaled:
    """Named quantities, each divided by a fixed constant."""

    low, high, sees_target = -3.0, 3.0, False
    divisors: tuple[tuple[str, float], ...]

    def __init__(self) -> None:
        self.size = len(self.divisors)
        self.columns = [f"{name} / {divisor:g}" for name, divisor in self.divisors]
        self.scale = 1.0 / np.array([divisor for _, divisor in self.divisors])


class Motion(_Scaled):
    """The car's own speed, steering angle, yaw rate and slip angle."""

    divisors = (("speed", 4.0), ("steer", 0.4), ("yaw_rate", 3.0), ("slip", 0.3))
    low, high = -5.0, 5.0
    _picked = np.array([SPEED, STEER, YAW_RATE, SLIP])

    def __call__(self, state: State, car: int) -> NDArray:
        return state.car_states[:, car].take(self._picked, axis=1) * self.scale


class Target(_Scaled):
    """The target in this car's frame and this car in the target's, and the target's motion."""

    divisors = tuple(zip(RELATIVE, (2.0, 1.0, 2.0, 1.0, 0.5, 1.0, 4.0, 0.4, 3.0), strict=False))
    sees_target = True

    def __call__(self, state: State, car: int) -> NDArray:
        return state.relative[:, : self.size] * self.scale


class Command(_Scaled):
    """The command last given, which delay and latency may not have delivered yet."""

    divisors = (("commanded steer", 0.4), ("commanded speed", 4.0))
    low, high = -5.0, 5.0

    def __call__(self, state: State, car: int) -> NDArray:
        return state.command * self.scale


class Track(_Scaled):
    """The car's offset and angle from the centerline, and its distance from the nearest wall."""

    divisors = (("lateral", 1.0), ("sin(angle)", 1.0), ("cos(angle)", 1.0), ("clearance", 1.0))

    def __call__(self, state: State, car: int) -> NDArray:
        angle = state.yaw - state.track_yaw
        return np.stack([state.lateral, np.sin(angle), np.cos(angle), state.wall_clearance], axis=1)


class Time(_Scaled):
    """The share of `max_steps` used."""

    divisors = (("step / max_steps", 1.0),)

    def __call__(self, state: State, car: int) -> NDArray:
        return state.step[:, None] / state.environment.max_steps


OBSERVATION_TERMS = {
    term.__name__.lower(): term for term in (Lidar, Motion, Target, Command, Track, Time)
}
