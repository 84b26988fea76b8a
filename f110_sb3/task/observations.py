"""Joining one car's observation terms into a vector, and stacking frames."""

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import Agent
from f110_sb3.errors import UserError
from f110_sb3.sim.jit import kernel
from f110_sb3.task.observation_terms import OBSERVATION_TERMS
from f110_sb3.task.parts import Part, build_terms, checked
from f110_sb3.task.state import State


@kernel
def _write(values: NDArray, low: NDArray, high: NDArray, start: int, frame: NDArray) -> None:
    """Clip a term's values into its columns. NumPy is slow on rows this short."""
    size = values.shape[1]
    floor, ceiling = low[start : start + size], high[start : start + size]
    for i in range(len(frame)):
        row = frame[i, start : start + size]
        for k in range(size):
            row[k] = min(max(np.float32(values[i, k]), floor[k]), ceiling[k])


def _bounds(term: Part) -> NDArray:
    """(2, size): the declared low and high of each value."""
    try:
        size, low, high = term.instance.size, term.instance.low, term.instance.high
        bounds = np.stack([np.broadcast_to(low, size), np.broadcast_to(high, size)])
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{term.source} must declare its size, low and high ({error})") from error
    if not (checked(bounds, (2, size), f"the bounds of {term.source}")[0] < bounds[1]).all():
        raise UserError(f"{term.source}: low must be below high")
    return bounds


class Observer:
    def __init__(self, state: State, agent: Agent) -> None:
        """``agent`` is given apart from ``state`` so that a zip can bring its own observation."""
        self.state = state
        self.terms = build_terms(agent.observation, OBSERVATION_TERMS, "observation term", state)
        if not self.terms:
            raise UserError(f"agents.{state.name}.observation: enable at least one term")
        bounds = [_bounds(term) for term in self.terms.values()]
        self._low, self._high = np.concatenate(bounds, axis=1).astype(np.float32)
        self._ends = np.cumsum([part.shape[1] for part in bounds]).tolist()
        self.stack = agent.frame_stack
        self.space = spaces.Box(np.tile(self._low, self.stack), np.tile(self._high, self.stack))
        self._frames = np.zeros(
            (state.n if self.stack > 1 else 0, self.stack, len(self._low)), "f4"
        )
        self._seen = np.full(state.n, -1)
        """The control period of each world's newest frame; -1 after a reset."""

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
        self._seen[ids] = -1
        for term in self.terms.values():
            term.reset(ids)

    def observe(self) -> NDArray:
        """A new (N, size) array. Frames are a decision apart; the first is repeated to fill."""
        state, start = self.state, 0
        frame = np.empty((state.n, len(self._low)), np.float32)
        for term, end in zip(self.terms.values(), self._ends, strict=True):
            values = term.call(term.instance, (state.n, end - start), state, state.car)
            _write(values, self._low, self._high, start, frame)
            start = end
        if self.stack == 1:
            return frame
        shift = (state.periods != self._seen) & (self._seen % state.interval == 0)
        self._frames[shift, :-1] = self._frames[shift, 1:]
        self._frames[:, -1] = frame
        self._frames[self._seen < 0] = frame[self._seen < 0, None]
        self._seen[:] = state.periods
        return self._frames.reshape(state.n, -1).copy()
