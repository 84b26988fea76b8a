"""Summing one car's reward terms, and keeping each term's total for the episode."""

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.jit import kernel
from f110_sb3.task.parts import build_terms
from f110_sb3.task.reward_terms import REWARD_TERMS, Terminal
from f110_sb3.task.state import State


@kernel
def _settle(
    paid: NDArray, scales: NDArray, timed: NDArray, dt: NDArray, totals: NDArray, out: NDArray
) -> None:
    """Add each term's scaled result to its total and to ``out``, in the worlds that moved."""
    for i in range(len(out)):
        out[i] = 0.0
        if dt[i] > 0.0:
            for row in range(len(paid)):
                amount = paid[row, i] * (scales[row, 0] * (dt[i] if timed[row, 0] else 1.0))
                totals[row, i] += amount
                out[i] += amount


class Reward:
    def __init__(self, state: State) -> None:
        sections = state.agent.reward
        self.state = state
        self.terms = build_terms(sections, REWARD_TERMS, "reward term", state)
        self.totals = np.zeros((len(self.terms), state.n))
        self._paid = np.zeros_like(self.totals)
        # Columns, because checkpoints hold these two in that shape.
        self._scales = np.array([sections[name].get("scale", 1.0) for name in self.terms])[:, None]
        timed = [getattr(term.instance, "per_second", True) for term in self.terms.values()]
        self._timed = np.array(timed, bool)[:, None]

    def reset(self, ids: NDArray) -> None:
        self.totals[:, ids] = 0.0
        for term in self.terms.values():
            term.reset(ids)

    def pay(self) -> NDArray:
        """(N,): the reward for the control period just played; 0 in worlds that stood still."""
        state, paid, out = self.state, self._paid, np.empty(self.state.n)
        for row, term in enumerate(self.terms.values()):
            paid[row] = term.call(term.instance, (state.n,), state)
        _settle(paid, self._scales, self._timed, state.dt, self.totals, out)
        return out

    def components(self, world: int) -> dict[str, float]:
        return dict(zip(self.terms, self.totals[:, world].tolist(), strict=True))

    def shaping_against_win(self, win: str) -> tuple[float, float, list[str]]:
        """The most that shaping can pay in an episode, the pay for ``win``, and unbounded terms."""
        environment = self.state.environment
        seconds = environment.max_steps * environment.timestep
        shaping, prize, unbounded = 0.0, 0.0, []
        for (name, term), scale in zip(self.terms.items(), self._scales[:, 0], strict=True):
            if isinstance(term.instance, Terminal):
                prize += scale * term.instance.payments.get(win, 0.0)
            elif hasattr(term.instance, "best"):
                shaping += scale * term.instance.best(seconds)
            else:
                unbounded.append(name)
        return shaping, prize, unbounded
