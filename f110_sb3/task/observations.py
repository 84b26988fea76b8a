"""Joining one car's observation terms into a vector, and stacking frames."""

import functools
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import Agent
from f110_sb3.errors import UserError
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage, Step
from f110_sb3.task.observation_terms import OBSERVATION_TERMS, Slot
from f110_sb3.task.parts import Part, build_terms, checked
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.state import State


@kernel
def _make_room(i: int, frames: NDArray, size: int, decided: NDArray, due: NDArray) -> None:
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
        """What brings ``frames`` up to date in the worlds ``where``."""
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
        make_room = Stage(_make_room, where, (self.frames, size, self._decided, self.state.due))
        repeat_first = Stage(_repeat_first, where, (self.frames, size, self.state.periods))
        return [make_room, *steps, repeat_first]

    def _call_plugin(self, term: Part, where: NDArray, start: int, bounds: NDArray) -> None:
        if where.any():
            size = bounds.shape[1]
            values = term.call(term.instance, (self.state.n, size), self.state, self.state.car)
            self.frames[where, start : start + size] = values[where].clip(*bounds)
