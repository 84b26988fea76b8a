"""Drawing the attacker's moves. Every draw depends on the seed and a counter alone."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from f110_sb3.drivers.reactive import FollowTheGap
from f110_sb3.engine.batch import MOVE, Batch
from f110_sb3.monitors import conduct
from f110_sb3.monitors.episode_specs import OWN
from f110_sb3.search.heuristics import lead_of
from f110_sb3.sim import streams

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
_RESERVE = 0.9
"""The share of each limit of fair driving that a move may use."""
_SPEED_STEP = 1.0
"""m/s. The most that a fair move speeds up by, since it could not brake as quickly afterwards."""
_ALONGSIDE = 1.3
"""Car lengths of lead."""


class Sampler(Protocol):
    """Draws one attacker's moves."""

    decisions: int
    """The attacker's decisions for which a move is held."""

    def draw(self, ids: NDArray, counters: NDArray, paces: NDArray) -> NDArray:
        """A move for each of the worlds ``ids``, in which the defender alone reaches ``paces``."""

    def mutate(self, drawn: np.void, stored: np.void, rate: float, world: int, pace: float) -> None:
        """Move ``drawn`` towards ``stored``, a seed case's move. ``rate`` is the mutation rate."""

    def retreat(self, ids: NDArray) -> NDArray | None:
        """The move that should keep the attacker from crashing, now that the defender has."""


def _moves(batch: Batch, ids: NDArray, commands: NDArray, factors: NDArray | float) -> NDArray:
    moves = np.empty(len(ids), MOVE)
    moves["step"] = batch.states[0].step[ids]
    moves["steer"] = commands[:, 0]
    moves["speed"] = commands[:, 1]
    moves["factor"] = factors
    return moves


class FreeSampler:
    """Any command that the attacker's `action` allows."""

    def __init__(self, batch: Batch, car: int, aimed: bool) -> None:
        """With ``aimed``, most moves head for some place just ahead of the defender."""
        self._batch = batch
        self._state = state = batch.states[car]
        self._decoder = batch.decoders[car]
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
        return _moves(self._batch, ids, self._allowed(self._limited(ids, commands, paces)), 1.0)

    def _limited(self, ids: NDArray, commands: NDArray, paces: NDArray) -> NDArray:
        """The commands, changed to keep to any rules of conduct."""
        return commands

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
        shortfall = lead - lead_of(self._batch, ids, state.car)
        speed = target.speed[ids] + shortfall / (2 * self._seconds)
        reach = np.maximum(_REACH * self._seconds * state.speed[ids], 2 * length)
        lateral = target.lateral[ids] + _SIDE_SPREAD * across * length
        return np.stack([self._steering(ids, reach, lateral), speed], axis=1)

    def _steering(self, ids: NDArray, reach: NDArray, lateral: NDArray) -> NDArray:
        """For the arc to the point ``reach`` along the track and ``lateral`` to its left."""
        state = self._state
        heading = np.exp(1j * state.target.yaw[ids])
        middle = state.x[ids] + 1j * state.y[ids] + reach * heading
        if (has_line := state.has_centerline[ids]).any():
            found = self._batch.centerline_ahead(ids[has_line], state.car, reach[has_line])
            middle[has_line], heading[has_line] = found
        offset = middle + 1j * heading * lateral - (state.x[ids] + 1j * state.y[ids])
        left = (offset * np.exp(-1j * state.yaw[ids])).imag
        return np.arctan2(2 * (state.vehicle.lf + state.vehicle.lr) * left, abs(offset) ** 2)

    def _allowed(self, commands: NDArray) -> NDArray:
        """The nearest commands within the attacker's `action` section."""
        decoder = self._decoder
        if decoder.table is None:
            return np.clip(commands.round(2), decoder.low, decoder.high)
        misses = (commands[:, None] - decoder.table) / np.maximum(decoder.half, 1e-9)
        return decoder.table[np.square(misses).sum(axis=2).argmin(axis=1)]

    def mutate(self, drawn: np.void, stored: np.void, rate: float, world: int, pace: float) -> None:
        mixed = [(1 - rate) * stored[key] + rate * drawn[key] for key in ("steer", "speed")]
        limited = self._limited(np.array([world]), np.array([mixed]), np.array([pace]))
        drawn["steer"], drawn["speed"] = self._allowed(limited)[0]

    def retreat(self, ids: NDArray) -> NDArray:
        """Stop, while turning back to the middle of the track."""
        state = self._state
        reach = np.maximum(self._seconds * state.speed[ids], 2 * state.vehicle.length)
        steer = self._steering(ids, reach, state.lateral[ids] / 2)
        commands = np.stack([steer, np.zeros(len(ids))], axis=1)
        return _moves(self._batch, ids, self._allowed(commands), 1.0)


class FairSampler(FreeSampler):
    """Free moves, limited to what the rules of conduct are likely to accept.

    The limits hold for one move at a time. The search checks each whole episode afterwards.
    """

    def _limited(self, ids: NDArray, commands: NDArray, paces: NDArray) -> NDArray:
        state = self._state
        vehicle = state.vehicle
        speed = state.speed[ids]
        steer, asked_speed = commands.T

        # The car sheds speed at once, and its braking is judged over a short window.
        slowest = speed - _RESERVE * conduct.REAL_BRAKING * conduct.WINDOW
        least_pace = conduct.LEAST_PACE_SHARE * paces / _RESERVE
        new_speed = np.maximum(asked_speed, np.maximum(slowest, least_pace))
        new_speed = np.minimum(new_speed, np.maximum(speed + _SPEED_STEP, least_pace))

        # Beside the defender it holds its line, or moves away.
        reach = np.maximum(_REACH * self._seconds * speed, 2 * vehicle.length)
        holding = self._steering(ids, reach, state.lateral[ids])
        towards = np.sign(state.target.lateral[ids] - state.lateral[ids])
        alongside = abs(lead_of(self._batch, ids, state.car)) < _ALONGSIDE * vehicle.length
        steer = np.where(alongside & (towards * (steer - holding) > 0), holding, steer)

        fastest = np.maximum(np.maximum(speed, new_speed), 0.1)
        lock = np.arctan(_RESERVE * conduct.REAL_GRIP * (vehicle.lf + vehicle.lr) / fastest**2)
        return np.stack([np.clip(steer, -lock, lock), new_speed], axis=1)


class NudgeSampler:
    """The attacker drives normally, a little slower or faster each second (Bak et al., 2021)."""

    def __init__(self, batch: Batch, car: int) -> None:
        self._batch = batch
        self._state = batch.states[car]
        agent = self._state.agent
        usual_speed = agent.params.get("speed") == FollowTheGap.speed
        self._keeps_pace = agent.algorithm == NORMAL_DRIVER and usual_speed
        self.decisions = max(round(_NUDGE_SECONDS / self._state.decision_period), 1)

    def draw(self, ids: NDArray, counters: NDArray, paces: NDArray) -> NDArray:
        draws = streams.uniforms(self._state.seed[ids], f"{self._state.name} nudge", counters)
        factors = np.where(draws < 0.5, *_NUDGES)
        if self._keeps_pace:
            factors = (factors * (paces / FollowTheGap.speed).round(2)).round(4)
        return _moves(self._batch, ids, np.full((len(ids), 2), OWN), factors)

    def mutate(self, drawn: np.void, stored: np.void, rate: float, world: int, pace: float) -> None:
        """There is nothing between two nudges, so a seed case is followed exactly or not at all."""
        if not rate:
            drawn["factor"] = stored["factor"]

    def retreat(self, ids: NDArray) -> None:
        """It drives on."""
