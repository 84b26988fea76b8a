"""Summing one car's reward terms, and keeping each term's total for the episode."""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage, Step
from f110_sb3.task.parts import Part, build_terms
from f110_sb3.task.reward_terms import REWARD_TERMS, Terminal
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.state import State
from f110_sb3.task.wrong_way import FORFEITED


@kernel
def _settle(
    i: int,
    values: NDArray,
    scales: NDArray,
    timed: NDArray,
    dt: NDArray,
    ended: NDArray,
    pay: NDArray,
    totals: NDArray,
    earned: NDArray,
) -> None:
    """Add each term's scaled value to its total and to ``earned``, until the outcome is given."""
    if (dt[i] > 0.0 or ended[i]) and pay[i] != FORFEITED:
        for term in range(len(values)):
            amount = values[term, i] * (scales[term] * (dt[i] if timed[term] else 1.0))
            totals[i, term] += amount
            earned[i] += amount


class Reward(Declared):
    def __init__(self, state: State) -> None:
        sections = state.agent.reward
        self.state = state
        self.terms = build_terms(sections, REWARD_TERMS, "reward term", state)
        self.totals = np.zeros((state.n, len(self.terms)))
        self.earned = np.zeros(state.n)
        """The reward since the caller last cleared it."""
        self._scales = np.array([sections[name].get("scale", 1.0) for name in self.terms], float)
        self._remembering = [term for term in self.terms.values() if term.has_memory]

    def state_arrays(self) -> Mapping[str, NDArray]:
        arrays = {"totals": self.totals}
        for name, term in self.terms.items():
            arrays |= {f"{name}/{key}": array for key, array in term.state_arrays().items()}
        return arrays

    def reset(self, ids: NDArray) -> None:
        self.totals[ids] = 0.0
        for term in self._remembering:
            term.reset(ids)

    def steps(self, where: NDArray) -> list[Step]:
        """What pays for a tick in the worlds ``where``."""
        state = self.state
        values = np.zeros((len(self.terms), state.n))
        steps: list[Step] = []
        for term, out in zip(self.terms.values(), values, strict=True):
            if term.trusted:
                steps.append(term.instance.stage(state, where, out))
            else:
                steps.append(functools.partial(self._call_plugin, term, out))
        timed = np.array(
            [getattr(t.instance, "per_second", True) for t in self.terms.values()], bool
        )
        sums = (self.totals, self.earned)
        episode = (state.dt, state.ended, state.pay)
        settle = Stage(_settle, where, (values, self._scales, timed, *episode, *sums))
        return [*steps, settle]

    def _call_plugin(self, term: Part, out: NDArray) -> None:
        out[:] = term.call(term.instance, out.shape, self.state)

    def components(self, world: int) -> dict[str, float]:
        return dict(zip(self.terms, self.totals[world].tolist(), strict=True))

    def shaping_against_win(self, win: str) -> tuple[float, float, list[str]]:
        """The most that shaping can pay in an episode, the pay for ``win``, and unbounded terms."""
        environment = self.state.environment
        seconds = environment.max_steps * environment.timestep
        shaping = 0.0
        prize = 0.0
        unbounded = []
        for (name, term), scale in zip(self.terms.items(), self._scales, strict=True):
            if isinstance(term.instance, Terminal):
                prize += scale * term.instance.payments.get(win, 0.0)
            elif hasattr(term.instance, "best"):
                shaping += scale * term.instance.best(seconds)
            else:
                unbounded.append(name)
        return shaping, prize, unbounded
