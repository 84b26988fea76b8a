"""Observations: the built-in terms, and joining one car's terms into a vector of stacked frames.

A built-in term is a stage that writes ``size`` values, clipped to ``low`` and ``high``. Its
``columns`` say what each value is, for software that has to build the same observation on a car.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config.fields import Count, Positive
from f110_sb3.config.schema.agent import Agent
from f110_sb3.errors import UserError
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW_RATE
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lanes import smallest
from f110_sb3.sim.pipeline import Stage, Step
from f110_sb3.task.parts import Part, build_terms, checked
from f110_sb3.task.referee import RELATIVE
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.state import State


class Slot(NamedTuple):
    """Where a term's values go."""

    frames: NDArray
    """(N, values) float32."""
    start: int
    low: float
    high: float


@kernel
def _put(slot: Slot, i: int, k: int, value: float) -> None:
    slot.frames[i, slot.start + k] = min(max(value, slot.low), slot.high)


@kernel
def _pool(i: int, scans: NDArray, edges: NDArray, scale: float, slot: Slot) -> None:
    for k in range(len(edges) - 1):
        _put(slot, i, k, smallest(scans[i, edges[k] : edges[k + 1]]) * scale)


@dataclass
class LidarTerm:
    """The nearest return in each of `beams` sectors (27 by default), divided by `max_range` (m)."""

    beams: Count | None = None
    max_range: Positive = 5.0
    low = 0.0
    high = 1.0
    sees_target = False

    def setup(self, state: State) -> None:
        available = state.lidar.beams
        self.size = self.beams or min(27, available)
        if self.size > available:
            raise UserError(
                f"agents.{state.name}.observation.lidar.beams: {self.size} is more than "
                f"environment.lidar_beams, {available}. Lower one or raise the other."
            )
        self.edges = np.arange(self.size + 1) * available // self.size

    @property
    def columns(self) -> list[str]:
        spans = zip(self.edges[:-1], self.edges[1:], strict=True)
        return [f"min(scan[{first}:{end}]) / {self.max_range:g}" for first, end in spans]

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        return Stage(_pool, where, (state.scan, self.edges, 1.0 / self.max_range, slot))


@kernel
def _pick(i: int, source: NDArray, picked: NDArray, scales: NDArray, slot: Slot) -> None:
    for k in range(len(picked)):
        _put(slot, i, k, source[i, picked[k]] * scales[k])


class _Scaled:
    """Named quantities, each divided by a fixed constant."""

    low = -3.0
    high = 3.0
    sees_target = False
    divisors: dict[str, float]

    def __init__(self) -> None:
        self.size = len(self.divisors)
        self.columns = [f"{name} / {divisor:g}" for name, divisor in self.divisors.items()]
        self.scales = 1.0 / np.array(list(self.divisors.values()))


class MotionTerm(_Scaled):
    """The car's own speed, steering angle, yaw rate and slip angle."""

    divisors = {"speed": 4.0, "steer": 0.4, "yaw_rate": 3.0, "slip": 0.3}
    low = -5.0
    high = 5.0

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        picked = np.array([SPEED, STEER, YAW_RATE, SLIP])
        return Stage(_pick, where, (state.car_states[:, state.car], picked, self.scales, slot))


class TargetTerm(_Scaled):
    """The target in this car's frame and this car in the target's, and the target's motion."""

    divisors = dict(zip(RELATIVE, (2.0, 1.0, 2.0, 1.0, 0.5, 1.0, 4.0, 0.4, 3.0), strict=False))
    sees_target = True

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        return Stage(_pick, where, (state.relative, np.arange(self.size), self.scales, slot))


class CommandTerm(_Scaled):
    """The command last given, which delay and latency may not have delivered yet."""

    divisors = {"commanded steer": 0.4, "commanded speed": 4.0}
    low = -5.0
    high = 5.0

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        return Stage(_pick, where, (state.command, np.arange(self.size), self.scales, slot))


@kernel
def _on_track(
    i: int, lateral: NDArray, yaw: NDArray, track_yaw: NDArray, clearance: NDArray, slot: Slot
) -> None:
    angle = yaw[i] - track_yaw[i]
    for k, value in enumerate((lateral[i], math.sin(angle), math.cos(angle), clearance[i])):
        _put(slot, i, k, value)


class TrackTerm(_Scaled):
    """The car's offset and angle from the centerline, and its distance from the nearest wall."""

    divisors = {"lateral": 1.0, "sin(angle)": 1.0, "cos(angle)": 1.0, "clearance": 1.0}

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        seen = (state.lateral, state.yaw, state.track_yaw, state.wall_clearance)
        return Stage(_on_track, where, (*seen, slot))


class TargetTrackTerm(TrackTerm):
    """What `track` holds, but of the target."""

    sees_target = True

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        return super().stage(state.target, where, slot)


@kernel
def _time_used(i: int, step: NDArray, max_steps: int, slot: Slot) -> None:
    _put(slot, i, 0, step[i] / max_steps)


class TimeTerm(_Scaled):
    """The share of `max_steps` used."""

    divisors = {"step / max_steps": 1.0}

    def stage(self, state: State, where: NDArray, slot: Slot) -> Stage:
        return Stage(_time_used, where, (state.step, state.environment.max_steps, slot))


OBSERVATION_TERMS = {
    "lidar": LidarTerm,
    "motion": MotionTerm,
    "target": TargetTerm,
    "command": CommandTerm,
    "track": TrackTerm,
    "target_track": TargetTrackTerm,
    "time": TimeTerm,
}


@kernel
def _shift_frames(i: int, frames: NDArray, size: int, decided: NDArray, due: NDArray) -> None:
    """Keep the newest frame if a decision was made on it. Otherwise the next one replaces it."""
    if decided[i]:
        for k in range(frames.shape[1] - size):
            frames[i, k] = frames[i, k + size]
    decided[i] = due[i]


@kernel
def _repeat_first(i: int, frames: NDArray, size: int, periods: NDArray) -> None:
    if periods[i] == 0:
        for k in range(frames.shape[1] - size - 1, -1, -1):
            frames[i, k] = frames[i, k + size]


def _bounds(term: Part) -> NDArray:
    """(2, size): the declared low and high of each value."""
    try:
        size = term.instance.size
        bounds = np.stack(
            [np.broadcast_to(b, size) for b in (term.instance.low, term.instance.high)]
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{term.source} must declare its size, low and high ({error})") from error
    if not (checked(bounds, (2, size), f"the bounds of {term.source}")[0] < bounds[1]).all():
        raise UserError(f"{term.source}: low must be below high")
    return bounds


class Observer(Declared):
    """One car's observations in every world."""

    def __init__(self, state: State, agent: Agent) -> None:
        """``agent`` is given apart from ``state`` so that a zip can bring its own observation."""
        self.state = state
        self.terms = build_terms(agent.observation, OBSERVATION_TERMS, "observation term", state)
        if not self.terms:
            raise UserError(f"agents.{state.name}.observation: enable at least one term")
        self._bounds = [_bounds(term) for term in self.terms.values()]
        low, high = np.concatenate(self._bounds, axis=1).astype(np.float32)
        self.stack = agent.frame_stack
        self.space = spaces.Box(np.tile(low, self.stack), np.tile(high, self.stack))
        self.frames = np.zeros((state.n, self.stack * len(low)), np.float32)
        """The observations. Frames are a decision apart, and the first is repeated to fill."""
        self._decided = np.zeros(state.n, bool)
        self._remembering = [term for term in self.terms.values() if term.has_memory]

    def state_arrays(self) -> Mapping[str, NDArray]:
        arrays = {"frames": self.frames, "decided": self._decided}
        for name, term in self.terms.items():
            arrays |= {f"{name}/{key}": array for key, array in term.state_arrays().items()}
        return arrays

    @property
    def sees_target(self) -> bool:
        """Whether a term may reveal the target. A user's term does, unless it says otherwise."""
        return any(getattr(term.instance, "sees_target", True) for term in self.terms.values())

    @property
    def columns(self) -> list[str]:
        """What each value of one frame is."""
        return [
            f"{name}: {column}"
            for name, term in self.terms.items()
            for column in getattr(term.instance, "columns", range(term.instance.size))
        ]

    def reset(self, ids: NDArray) -> None:
        for term in self._remembering:
            term.reset(ids)

    def steps(self, where: NDArray) -> list[Step]:
        """The steps that update ``frames`` in the worlds ``where``."""
        size = self.frames.shape[1] // self.stack
        start = self.frames.shape[1] - size
        steps: list[Step] = []
        for term, bounds in zip(self.terms.values(), self._bounds, strict=True):
            if term.trusted:
                slot = Slot(self.frames, start, term.instance.low, term.instance.high)
                steps.append(term.instance.stage(self.state, where, slot))
            else:
                steps.append(functools.partial(self._call_plugin, term, where, start, bounds))
            start += bounds.shape[1]
        if self.stack == 1:
            return steps
        shift = Stage(_shift_frames, where, (self.frames, size, self._decided, self.state.due))
        repeat_first = Stage(_repeat_first, where, (self.frames, size, self.state.periods))
        return [shift, *steps, repeat_first]

    def _call_plugin(self, term: Part, where: NDArray, start: int, bounds: NDArray) -> None:
        if where.any():
            size = bounds.shape[1]
            values = term.call(term.instance, (self.state.n, size), self.state, self.state.car)
            self.frames[where, start : start + size] = values[where].clip(*bounds)
