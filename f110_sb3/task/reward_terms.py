"""The built-in reward terms.

A term returns (N,). Its result is a rate per second, unless it sets ``per_second = False``.
``best(seconds)`` is the most that it can pay in an episode of that length.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.fields import NonNegative, Number, Positive, Section
from f110_sb3.task.state import State

FULL_STREAK = 3.0
"""Seconds of unbroken pressure that earn the whole streak bonus."""
CLEARANCE_CAP = 1.5
"""m. A target farther than this from every wall counts as being this far."""


class Terminal:
    """Pays once, by the name of the outcome."""

    per_second = False

    def __init__(self, **payments: Number) -> None:
        self.payments = payments

    def setup(self, state: State) -> None:
        self.table = np.array([self.payments.get(name, 0.0) for name in state.outcomes], float)

    def __call__(self, state: State) -> NDArray:
        return self.table[state.outcome] * state.ended


@dataclass
class Pressure:
    """Pays for staying close while moving, and more for keeping it up."""

    distance_threshold: Positive = 1.5
    bonus: Number = 0.02
    min_speed: NonNegative = 0.5
    streak_bonus: Number = 0.01

    def setup(self, state: State) -> None:
        self.streak = np.zeros(state.n)

    def reset(self, ids: NDArray) -> None:
        self.streak[ids] = 0.0

    def __call__(self, state: State) -> NDArray:
        close = (state.distance < self.distance_threshold) & (state.speed >= self.min_speed)
        self.streak = np.minimum(self.streak + state.dt, FULL_STREAK) * close
        return close * self.bonus + self.streak * (self.streak_bonus / FULL_STREAK)

    def best(self, seconds: float) -> float:
        return max(self.bonus + max(self.streak_bonus, 0.0), 0.0) * seconds


@dataclass
class Distance:
    """Pays within `near_distance` of the target, sliding to a penalty at `far_distance`."""

    near_distance: NonNegative = 1.5
    far_distance: Positive = 4.0
    reward_near: Number = 0.02
    penalty_far: Number = 0.5

    def __post_init__(self) -> None:
        if self.far_distance <= self.near_distance:
            raise ValueError("far_distance must be above near_distance")
        self.knots = np.array([self.near_distance, self.far_distance])
        self.rates = np.array([self.reward_near, -abs(self.penalty_far)])

    def __call__(self, state: State) -> NDArray:
        return np.interp(state.distance, self.knots, self.rates)

    def best(self, seconds: float) -> float:
        return max(self.reward_near, 0.0) * seconds


@dataclass
class Heading:
    """Pays for pointing the same way as the target."""

    coefficient: Number = 0.02

    def __call__(self, state: State) -> NDArray:
        return self.coefficient * state.heading_cos

    def best(self, seconds: float) -> float:
        return abs(self.coefficient) * seconds


@dataclass
class Speed:
    """Pays for moving forwards, up to `target_speed`."""

    bonus_coef: Number = 0.02
    target_speed: Positive = 2.0

    def __post_init__(self) -> None:
        self.knots, self.rates = np.array([0, self.target_speed]), np.array([0, self.bonus_coef])

    def __call__(self, state: State) -> NDArray:
        return np.interp(state.speed, self.knots, self.rates)

    def best(self, seconds: float) -> float:
        return max(self.bonus_coef, 0.0) * seconds


class Weighted(Section):
    enabled: bool = True
    weight: Number = 0.0

    @property
    def amount(self) -> float:
        return self.weight if self.enabled else 0.0


class Pockets(Weighted):
    weight: Number = 0.2
    anchor_forward: Number = 1.05
    anchor_lateral: NonNegative = 0.6
    sigma: Positive = 0.4


class Change:
    """The change in some value since the last control period."""

    def __init__(self, value: NDArray) -> None:
        self.last = value.copy()

    def rate(self, value: NDArray, dt: NDArray) -> NDArray:
        rate = (value - self.last) / np.maximum(dt, 1e-9)
        self.last = value.copy()
        return rate


@dataclass
class Forcing:
    """Pays for sitting in a pocket ahead of and beside the target, for each metre that the
    target's wall clearance shrinks, and for the target's steering."""

    pinch_pockets: Pockets = Pockets()
    clearance: Weighted = Weighted()
    turn: Weighted = Weighted()

    def setup(self, state: State) -> None:
        self.target = state.target
        self.room = Change(np.zeros(state.n))

    def reset(self, ids: NDArray) -> None:
        self.room.last[ids] = np.minimum(self.target.wall_clearance[ids], CLEARANCE_CAP)

    def __call__(self, state: State) -> NDArray:
        pocket, target = self.pinch_pockets, state.target
        forward, lateral = state.ahead - pocket.anchor_forward, abs(state.aside)
        miss = forward**2 + (lateral - pocket.anchor_lateral) ** 2
        rate = pocket.amount * np.exp(miss * (-0.5 / pocket.sigma**2))
        if self.clearance.amount:
            room = np.minimum(target.wall_clearance, CLEARANCE_CAP)
            rate -= self.clearance.amount * self.room.rate(room, state.dt)
        if self.turn.amount:
            rate += self.turn.amount / target.vehicle.s_max * abs(target.steer)
        return rate

    def best(self, seconds: float) -> float:
        rate = max(self.pinch_pockets.amount, 0.0) + max(self.turn.amount, 0.0)
        return rate * seconds + abs(self.clearance.amount) * CLEARANCE_CAP


@dataclass
class Penalties:
    """Charges for idling, reversing, and braking harder than `brake_threshold` m/s²."""

    idle: Number = 0.5
    reverse: Number = 0.5
    brake: Number = 0.05
    brake_threshold: Positive = 6.0

    def setup(self, state: State) -> None:
        self.speed = Change(np.zeros(state.n))

    def reset(self, ids: NDArray) -> None:
        self.speed.last[ids] = 0.0

    def __call__(self, state: State) -> NDArray:
        slow, size = state.environment.idle.speed_threshold, abs(state.speed)
        braking = self.speed.rate(size, state.dt) < -self.brake_threshold
        rate = (size < slow) * -abs(self.idle) - braking * abs(self.brake)
        return rate - (state.speed <= -slow) * abs(self.reverse)

    def best(self, seconds: float) -> float:
        return 0.0


@dataclass
class Progress:
    """Pays for each metre gained along the centerline, at speeds up to `max_speed`."""

    per_metre: Number = 0.1
    max_speed: Positive = 20.0

    def setup(self, state: State) -> None:
        self.gained = Change(np.zeros(state.n))

    def reset(self, ids: NDArray) -> None:
        self.gained.last[ids] = 0.0

    def __call__(self, state: State) -> NDArray:
        speed = self.gained.rate(state.progress, state.dt)
        return self.per_metre * np.minimum(speed, self.max_speed)

    def best(self, seconds: float) -> float:
        return abs(self.per_metre) * self.max_speed * seconds


@dataclass
class Time:
    """Charges for every second, so that sooner is better."""

    cost: Number = 0.1

    def __call__(self, state: State) -> NDArray:
        return np.full(state.n, -self.cost)

    def best(self, seconds: float) -> float:
        return max(-self.cost, 0.0) * seconds


REWARD_TERMS = {
    term.__name__.lower(): term
    for term in (Terminal, Pressure, Distance, Heading, Speed, Forcing, Penalties, Progress, Time)
}
