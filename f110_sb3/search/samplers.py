"""What a search may have the attacker do. Every draw depends on the seed and a counter alone."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from f110_sb3.drivers.reactive import FollowTheGap
from f110_sb3.monitors.episode_specs import MOVE, OWN
from f110_sb3.search.heuristics import lead_of
from f110_sb3.sim import streams
from f110_sb3.sim.maps.centerline import SPACING
from f110_sb3.task.arena import Arena

NORMAL_DRIVER = "ftg"
"""Drives an attacker that is nudged, unless the scenario gives it a driver. Where its speed is
not set, it is scaled to the defender's."""
_NUDGES = (0.8, 1.2)
_NUDGE_SECONDS = 1.0
_SHORTEST_SECONDS = 0.3
_AIMED_SHARE = 0.85
_USUAL_LEAD = 1.6
_LEAD_SPREAD = 1.2
_SIDE_SPREAD = 1.5
"""These three are in car lengths."""
_FLAT_OUT = 0.1
_FLAT_OUT_IF_SLOWER = 0.7
"""The share of aimed moves at top speed. An attacker that is the slower car needs its lead."""
_REACH = 1.2
"""How many moves ahead the attacker aims."""


class Mover(Protocol):
    decisions: int
    """The attacker's decisions for which a move is held."""

    def draw(self, ids: NDArray, counters: NDArray, paces: NDArray) -> NDArray:
        """A move for each of the worlds ``ids``, in which the defender alone reaches ``paces``."""

    def blend(self, drawn: np.void, guide: np.void, stray: float) -> None:
        """Change a drawn move into the guide's, but for the share ``stray``."""

    def retreat(self, ids: NDArray) -> NDArray | None:
        """The move that should keep the attacker whole, now that the defender has crashed."""


def _moves(arena: Arena, ids: NDArray, commands: NDArray, factors: NDArray | float) -> NDArray:
    moves = np.empty(len(ids), MOVE)
    moves["step"] = arena.states[0].step[ids]
    moves["steer"] = commands[:, 0]
    moves["speed"] = commands[:, 1]
    moves["factor"] = factors
    return moves


class FreeMover:
    """Any command that the attacker's `action` allows."""

    def __init__(self, arena: Arena, car: int, aimed: bool) -> None:
        """With ``aimed``, most moves head for some place just ahead of the defender."""
        self._arena = arena
        self._state = state = arena.states[car]
        self._decoder = arena.decoders[car]
        self._aimed_share = _AIMED_SHARE * aimed
        two_lengths = 2 * state.vehicle.length / max(self._decoder.high[1], 0.1)
        self._seconds = max(two_lengths, _SHORTEST_SECONDS)
        self.decisions = max(round(self._seconds / state.decision_period), 1)

    def _uniforms(self, ids: NDArray, counters: NDArray, name: str) -> NDArray:
        return streams.uniforms(self._state.seed[ids], f"{self._state.name} move {name}", counters)

    def draw(self, ids: NDArray, counters: NDArray, paces: NDArray) -> NDArray:
        across = 2 * self._uniforms(ids, counters, "steer") - 1
        along = 2 * self._uniforms(ids, counters, "speed") - 1
        commands = self._decoder.scale(np.stack([across, along], axis=1))
        aimed = self._uniforms(ids, counters, "kind") < self._aimed_share
        commands[aimed] = self._towards_defender(ids, across, along, paces)[aimed]
        return _moves(self._arena, ids, self._allowed(commands), 1.0)

    def _towards_defender(
        self, ids: NDArray, across: NDArray, along: NDArray, paces: NDArray
    ) -> NDArray:
        """Head for a place beside the defender's line, and for a lead over it."""
        state = self._state
        target = state.target
        length = state.vehicle.length
        lead = (_USUAL_LEAD + _LEAD_SPREAD * along) * length
        flat_out = np.where(paces > self._decoder.high[1], _FLAT_OUT_IF_SLOWER, _FLAT_OUT)
        lead[along > 1 - 2 * flat_out] = math.inf
        shortfall = lead - lead_of(self._arena, ids, state.car)
        speed = target.speed[ids] + shortfall / (2 * self._seconds)
        reach = np.maximum(_REACH * self._seconds * state.speed[ids], 2 * length)
        lateral = target.lateral[ids] + _SIDE_SPREAD * across * length
        return np.stack([self._steering(ids, reach, lateral), speed], axis=1)

    def _steering(self, ids: NDArray, reach: NDArray, lateral: NDArray) -> NDArray:
        """For the arc to the point ``reach`` along the track and ``lateral`` to its left."""
        state = self._state
        atlas = self._arena.simulator.atlas
        maps = atlas.maps[state.map[ids]]
        heading = np.exp(1j * state.target.yaw[ids])
        middle = state.x[ids] + 1j * state.y[ids] + reach * heading
        charted = maps["nodes"] > 0
        if charted.any():
            ahead = self._arena.simulator.worlds.car["node"][ids, state.car] + reach // SPACING
            count = np.maximum(maps["nodes"], 1)
            ahead = np.where(maps["closed"], ahead % count, np.minimum(ahead, count - 1))
            nodes = atlas.nodes[(maps["line"] + ahead.astype(int))[charted]]
            heading[charted] = nodes["dx"] + 1j * nodes["dy"]
            middle[charted] = nodes["x"] + 1j * nodes["y"]
        offset = middle + 1j * heading * lateral - (state.x[ids] + 1j * state.y[ids])
        left = (offset * np.exp(-1j * state.yaw[ids])).imag
        return np.arctan2(2 * (state.vehicle.lf + state.vehicle.lr) * left, abs(offset) ** 2)

    def _allowed(self, commands: NDArray) -> NDArray:
        decoder = self._decoder
        if decoder.table is None:
            return np.clip(commands.round(2), decoder.low, decoder.high)
        misses = (commands[:, None] - decoder.table) / np.maximum(decoder.half, 1e-9)
        return decoder.table[np.square(misses).sum(axis=2).argmin(axis=1)]

    def blend(self, drawn: np.void, guide: np.void, stray: float) -> None:
        mixed = [(1 - stray) * guide[key] + stray * drawn[key] for key in ("steer", "speed")]
        drawn["steer"], drawn["speed"] = self._allowed(np.array([mixed]))[0]

    def retreat(self, ids: NDArray) -> NDArray:
        """Stop, while turning back to the middle of the track."""
        state = self._state
        reach = np.maximum(self._seconds * state.speed[ids], 2 * state.vehicle.length)
        steer = self._steering(ids, reach, state.lateral[ids] / 2)
        commands = np.stack([steer, np.zeros(len(ids))], axis=1)
        return _moves(self._arena, ids, self._allowed(commands), 1.0)


class Nudger:
    """The attacker drives normally, a little slower or faster each second (Bak et al., 2021)."""

    def __init__(self, arena: Arena, car: int) -> None:
        self._arena = arena
        self._state = arena.states[car]
        agent = self._state.agent
        usual_speed = agent.params.get("speed") == FollowTheGap.speed
        self._keeps_pace = agent.algorithm == NORMAL_DRIVER and usual_speed
        self.decisions = max(round(_NUDGE_SECONDS / self._state.decision_period), 1)

    def draw(self, ids: NDArray, counters: NDArray, paces: NDArray) -> NDArray:
        draws = streams.uniforms(self._state.seed[ids], f"{self._state.name} nudge", counters)
        factors = np.where(draws < 0.5, *_NUDGES)
        if self._keeps_pace:
            factors = (factors * (paces / FollowTheGap.speed).round(2)).round(4)
        return _moves(self._arena, ids, np.full((len(ids), 2), OWN), factors)

    def blend(self, drawn: np.void, guide: np.void, stray: float) -> None:
        """There is nothing between two nudges, so a guide is followed exactly or not at all."""
        if not stray:
            drawn["factor"] = guide["factor"]

    def retreat(self, ids: NDArray) -> None:
        """It drives on."""
