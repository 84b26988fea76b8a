"""Rewards: the built-in terms, and summing one car's terms.

A built-in term is a stage that writes one value for each world: a rate per second, unless the term
sets ``per_second = False``. ``best(seconds)`` is the most that it can pay in that long an episode.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.fields import NonNegative, Number, Positive, Section
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage, Step
from f110_sb3.task.parts import Part, build_terms
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.state import State
from f110_sb3.task.wrong_way import FORFEITED, FORFEITS_NOW

FULL_STREAK = 3.0
"""Seconds of unbroken pressure that earn the whole streak bonus."""
CLEARANCE_CAP = 1.5
"""m. A target farther than this from every wall counts as being this far."""


@kernel
def _rate_of_change(i: int, value: float, last: NDArray, dt: NDArray) -> float:
    rate = (value - last[i]) / max(dt[i], 1e-9)
    last[i] = value
    return rate


@kernel
def _ramp(i: int, values: NDArray, knots: NDArray, rates: NDArray, out: NDArray) -> None:
    """From the first rate at or below the first knot to the second at or above the second."""
    share = min(max((values[i] - knots[0]) / (knots[1] - knots[0]), 0.0), 1.0)
    out[i] = rates[0] + share * (rates[1] - rates[0])


@kernel
def _line(i: int, values: NDArray, slope: float, offset: float, out: NDArray) -> None:
    out[i] = slope * values[i] + offset


@kernel
def _terminal(
    i: int, seen: tuple[NDArray, NDArray, NDArray], payments: NDArray, forfeit: float, out: NDArray
) -> None:
    outcome, ended, pay = seen
    out[i] = forfeit if pay[i] == FORFEITS_NOW else payments[outcome[i]] * ended[i]


class Terminal:
    """Pays once, by the name of the outcome. If the defender goes the wrong way first, it pays
    `wrong_way` then instead. By default that is its lowest payment."""

    per_second = False

    def __init__(self, **payments: Number) -> None:
        self.payments = payments

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        table = np.array([self.payments.get(name, 0.0) for name in state.outcomes], float)
        forfeit = float(self.payments.get("wrong_way", table.min()))
        seen = (state.outcome, state.ended, state.pay)
        return Stage(_terminal, where, (seen, table, forfeit, out))


@kernel
def _pressure(
    i: int,
    seen: tuple[NDArray, NDArray, NDArray],
    settings: tuple[float, float, float, float],
    streak: NDArray,
    out: NDArray,
) -> None:
    distance, speed, dt = seen
    threshold, min_speed, bonus, streak_bonus = settings
    close = distance[i] < threshold and speed[i] >= min_speed
    streak[i] = min(streak[i] + dt[i], FULL_STREAK) * close
    out[i] = close * bonus + streak[i] * (streak_bonus / FULL_STREAK)


@dataclass
class Pressure:
    """Pays `bonus` a second within `distance_threshold` (m) of the target and above `min_speed`
    (m/s). Keeping that up for 3 s adds `streak_bonus` a second."""

    distance_threshold: Positive = 1.5
    bonus: Number = 0.02
    min_speed: NonNegative = 0.5
    streak_bonus: Number = 0.01

    def setup(self, state: State) -> None:
        self.streak = np.zeros(state.n)

    def reset(self, ids: NDArray) -> None:
        self.streak[ids] = 0.0

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"streak": self.streak}

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        seen = (state.distance, state.speed, state.dt)
        settings = (self.distance_threshold, self.min_speed, self.bonus, self.streak_bonus)
        return Stage(_pressure, where, (seen, settings, self.streak, out))

    def best(self, seconds: float) -> float:
        return max(self.bonus + max(self.streak_bonus, 0.0), 0.0) * seconds


@dataclass
class Distance:
    """Pays `reward_near` a second within `near_distance` (m) of the target. That slides to a charge
    of `penalty_far` a second at `far_distance` (m)."""

    near_distance: NonNegative = 1.5
    far_distance: Positive = 4.0
    reward_near: Number = 0.02
    penalty_far: Number = 0.5

    def __post_init__(self) -> None:
        if self.far_distance <= self.near_distance:
            raise ValueError("far_distance must be above near_distance")

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        knots = np.array([self.near_distance, self.far_distance])
        rates = np.array([self.reward_near, -abs(self.penalty_far)])
        return Stage(_ramp, where, (state.distance, knots, rates, out))

    def best(self, seconds: float) -> float:
        return max(self.reward_near, 0.0) * seconds


@dataclass
class Heading:
    """Pays `coefficient` a second, times the cosine of the angle to the target's heading."""

    coefficient: Number = 0.02

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        return Stage(_line, where, (state.heading_cos, self.coefficient, 0.0, out))

    def best(self, seconds: float) -> float:
        return abs(self.coefficient) * seconds


@dataclass
class Speed:
    """Pays for moving forwards: up to `bonus_coef` a second, at `target_speed` (m/s)."""

    bonus_coef: Number = 0.02
    target_speed: Positive = 2.0

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        knots = np.array([0.0, self.target_speed])
        rates = np.array([0.0, self.bonus_coef])
        return Stage(_ramp, where, (state.speed, knots, rates, out))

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


class _ForcingSettings(NamedTuple):
    in_pocket: float
    forward: float
    lateral: float
    sigma: float
    per_metre: float
    per_radian: float


@kernel
def _forcing(
    i: int, seen: tuple[NDArray, ...], p: _ForcingSettings, room: NDArray, out: NDArray
) -> None:
    ahead, aside, clearance, steer, dt = seen
    miss = (ahead[i] - p.forward) ** 2 + (abs(aside[i]) - p.lateral) ** 2
    rate = p.in_pocket * math.exp(miss * (-0.5 / p.sigma**2))
    rate -= p.per_metre * _rate_of_change(i, min(clearance[i], CLEARANCE_CAP), room, dt)
    out[i] = rate + p.per_radian * abs(steer[i])


@dataclass
class Forcing:
    """`pinch_pockets` pays its weight a second at a place ahead of and beside the target (m), and
    less over `sigma` (m) from there. `clearance` pays its weight for each metre that the target
    comes nearer a wall. `turn` pays its weight a second while the target is at full lock."""

    pinch_pockets: Pockets = Pockets()
    clearance: Weighted = Weighted()
    turn: Weighted = Weighted()

    def setup(self, state: State) -> None:
        self.target = state.target
        self.room = np.zeros(state.n)

    def reset(self, ids: NDArray) -> None:
        self.room[ids] = np.minimum(self.target.wall_clearance[ids], CLEARANCE_CAP)

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"room": self.room}

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        seen = (state.ahead, state.aside, self.target.wall_clearance, self.target.steer, state.dt)
        settings = _ForcingSettings(
            in_pocket=self.pinch_pockets.amount,
            forward=self.pinch_pockets.anchor_forward,
            lateral=self.pinch_pockets.anchor_lateral,
            sigma=self.pinch_pockets.sigma,
            per_metre=self.clearance.amount,
            per_radian=self.turn.amount / self.target.vehicle.s_max,
        )
        return Stage(_forcing, where, (seen, settings, self.room, out))

    def best(self, seconds: float) -> float:
        rate = max(self.pinch_pockets.amount, 0.0) + max(self.turn.amount, 0.0)
        return rate * seconds + abs(self.clearance.amount) * CLEARANCE_CAP


@kernel
def _penalties(
    i: int, speed: NDArray, dt: NDArray, settings: tuple[float, ...], last: NDArray, out: NDArray
) -> None:
    slow, idle, reverse, brake, threshold = settings
    idling = abs(speed[i]) < slow
    reversing = speed[i] <= -slow
    braking = _rate_of_change(i, abs(speed[i]), last, dt) < -threshold
    out[i] = -(idling * idle + braking * brake + reversing * reverse)


@dataclass
class Penalties:
    """Charges these amounts a second for idling, for reversing, and for braking harder than
    `brake_threshold` (m/s²)."""

    idle: Number = 0.5
    reverse: Number = 0.5
    brake: Number = 0.05
    brake_threshold: Positive = 6.0

    def setup(self, state: State) -> None:
        self.speed = state.speed
        self.last_speed = np.zeros(state.n)

    def reset(self, ids: NDArray) -> None:
        self.last_speed[ids] = abs(self.speed[ids])

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"last_speed": self.last_speed}

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        charges = (abs(self.idle), abs(self.reverse), abs(self.brake))
        settings = (state.environment.idle.speed_threshold, *charges, self.brake_threshold)
        return Stage(_penalties, where, (state.speed, state.dt, settings, self.last_speed, out))

    def best(self, seconds: float) -> float:
        return 0.0


class _AlongTrack:
    """A term that remembers a car's progress at the last tick."""

    def setup(self, state: State) -> None:
        self.gained = np.zeros(state.n)

    def reset(self, ids: NDArray) -> None:
        self.gained[ids] = 0.0

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"gained": self.gained}


@kernel
def _progress(
    i: int, progress: NDArray, dt: NDArray, pay: float, cap: float, last: NDArray, out: NDArray
) -> None:
    out[i] = pay * min(_rate_of_change(i, progress[i], last, dt), cap)


@dataclass
class Progress(_AlongTrack):
    """Pays `per_metre` along the centerline, at speeds up to `max_speed` (m/s)."""

    per_metre: Number = 0.1
    max_speed: Positive = 20.0

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        settings = (self.per_metre, self.max_speed)
        return Stage(_progress, where, (state.progress, state.dt, *settings, self.gained, out))

    def best(self, seconds: float) -> float:
        return abs(self.per_metre) * self.max_speed * seconds


@kernel
def _retreat(
    i: int, progress: NDArray, dt: NDArray, charge: float, last: NDArray, out: NDArray
) -> None:
    out[i] = charge * min(_rate_of_change(i, progress[i], last, dt), 0.0)


@dataclass
class Retreat(_AlongTrack):
    """Charges `per_metre` that the target drives back along the centerline. That warns a learner
    of the wrong way about 2 s before the forfeit does."""

    per_metre: NonNegative = 3.0

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        seen = (state.target.progress, state.dt)
        return Stage(_retreat, where, (*seen, self.per_metre, self.gained, out))

    def best(self, seconds: float) -> float:
        return 0.0


@kernel
def _caution(
    i: int,
    seen: tuple[NDArray, NDArray, NDArray],
    beams: tuple[NDArray, NDArray],
    car: tuple[float, float, float, float],
    settings: tuple[float, float, float, float],
    out: NDArray,
) -> None:
    scans, speed, steer = seen
    cos, sin = beams
    offset, half_length, half_width, wheelbase = car
    speeding, nearness, deceleration, margin = settings
    bend = math.tan(steer[i]) / (2 * wheelbase)
    free = math.inf
    nearest = margin
    for k in range(len(cos)):
        x = scans[i, k] * cos[k] + offset
        y = scans[i, k] * sin[k]
        if not scans[i, k] > 0.0:  # a bad return
            continue
        if x > 0.0 and abs(y - bend * x * x) < half_width + margin / 3:
            free = min(free, x - half_length)
        gap = math.hypot(max(abs(x) - half_length, 0.0), max(abs(y) - half_width, 0.0))
        nearest = min(nearest, gap)
    too_fast = max(speed[i] - math.sqrt(2 * deceleration * max(free - margin, 0.0)), 0.0)
    out[i] = -speeding * too_fast - nearness * (1 - nearest / margin)


@dataclass
class Caution:
    """Goes by the lidar. Charges `speeding` a second for each m/s above the speed from which
    `deceleration` stops the car `margin` (m) short of what is in its path. Charges up to `nearness`
    a second for anything within `margin` of its body."""

    speeding: NonNegative = 2.0
    nearness: NonNegative = 1.0
    deceleration: Positive = 4.5
    margin: Positive = 0.3

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        vehicle = state.vehicle
        car = (state.lidar.offset, vehicle.length / 2, vehicle.width / 2, vehicle.lf + vehicle.lr)
        settings = (self.speeding, self.nearness, self.deceleration, self.margin)
        seen = (state.scan, state.speed, state.steer)
        beams = (np.cos(state.angles), np.sin(state.angles))
        numbers = (tuple(map(float, car)), tuple(map(float, settings)))
        return Stage(_caution, where, (seen, beams, *numbers, out))

    def best(self, seconds: float) -> float:
        return 0.0


@dataclass
class Time:
    """Charges `cost` a second, so that sooner is better."""

    cost: Number = 0.1

    def stage(self, state: State, where: NDArray, out: NDArray) -> Stage:
        return Stage(_line, where, (state.dt, 0.0, -self.cost, out))

    def best(self, seconds: float) -> float:
        return max(-self.cost, 0.0) * seconds


REWARD_TERMS = {
    term.__name__.lower(): term
    for term in (
        Terminal,
        Pressure,
        Distance,
        Heading,
        Speed,
        Forcing,
        Penalties,
        Progress,
        Retreat,
        Caution,
        Time,
    )
}


@kernel
def _add_up(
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
    """One car's reward in every world, with each term's total for the episode."""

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
        """The steps that pay for a tick in the worlds ``where``."""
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
        add_up = Stage(_add_up, where, (values, self._scales, timed, *episode, *sums))
        return [*steps, add_up]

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
