"""Playing episodes in which some cars follow given actions: cases, and variations on them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import MOVE, Batch, Overrides
from f110_sb3.engine.rollout import Episode, play
from f110_sb3.engine.trajectory import Detail, Trajectory
from f110_sb3.monitors.kinds import STALL_METRES, STALL_SECONDS
from f110_sb3.task.rules import RUNNING
from f110_sb3.task.state import State

ActionSequence = NDArray
"""One car's moves, in order, as an array of MOVE."""
OWN = math.nan
"""In a move, this leaves the steering or the speed to the car's own driver."""
_WORLD_STRIDE = 2**40
"""More physics steps than any episode has."""


def action_sequence(moves: Iterable[tuple[int, float, float, float]]) -> ActionSequence:
    return np.array(list(moves), MOVE)


def recorded_actions(trajectory: Trajectory, car: int) -> ActionSequence:
    """The moves that make a car do again what it did."""
    moments = np.flatnonzero(trajectory.decided[:, car])
    actions = np.ones(len(moments), MOVE)
    actions["step"] = trajectory.steps[moments]
    actions["steer"] = trajectory.requested[moments, car, 0]
    actions["speed"] = trajectory.requested[moments, car, 1]
    return actions


@dataclass(frozen=True, eq=False)
class EpisodeSpec:
    """All that is needed to play one episode of a scenario again."""

    seed: int
    actions: Mapping[int, ActionSequence] = field(default_factory=dict)
    """The moves of the cars that do not follow their own drivers."""
    until: int | None = None
    """The physics step at which the episode times out, if that is before the scenario's own."""
    regardless: bool = False
    """Whether to play on to ``until`` after an outcome, for as long as no defender has crashed."""
    noise: int = 0
    """0 for the seed's own sensor and action noise. Any other number draws other noise."""
    probe: bool = True
    """Whether to end with the stall probe: remove the attackers, and see if the defender moves."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    """Values in place of drawn ones. See ``Batch.reset``."""


class ActionLookup:
    """Finds one car's present move in every world at once, by one binary search."""

    def __init__(self, worlds: int, actions: Mapping[int, ActionSequence]) -> None:
        own_driver = action_sequence([(-1, OWN, OWN, 1.0)])
        parts = []
        for world in range(worlds):
            parts.append(own_driver)
            if world in actions:
                parts.append(actions[world])
        self._moves = np.frombuffer(b"".join(part.tobytes() for part in parts), MOVE)
        owners = np.cumsum(self._moves["step"] < 0) - 1
        self._keys = owners * _WORLD_STRIDE + self._moves["step"]
        self._firsts = np.arange(worlds) * _WORLD_STRIDE

    def moves_at(self, steps: NDArray) -> NDArray:
        return self._moves[np.searchsorted(self._keys, self._firsts + steps, side="right") - 1]


def _needs_no_driver(actions: ActionSequence) -> bool:
    gaps = np.isnan(actions["steer"]) | np.isnan(actions["speed"])
    return len(actions) > 0 and actions["step"][0] == 0 and not gaps.any()


def _place(state: State) -> NDArray:
    """(N, 3): the car's progress, x and y."""
    return np.stack([state.progress, state.x, state.y], axis=1)


def _gain_since(place: NDArray, state: State) -> NDArray:
    """The progress made. With no centerline, movement in any direction counts."""
    progress, dx, dy = (_place(state) - place).T
    return np.where(state.has_centerline, progress, np.hypot(dx, dy))


class _SpecHooks:
    """Makes each world follow its spec, and then probes for a stall."""

    def __init__(self, batch: Batch, specs: Sequence[EpisodeSpec]) -> None:
        self._batch = batch
        self._specs = specs
        self._lookups = {}
        for car in {car for spec in specs for car in spec.actions}:
            own = {world: s.actions[car] for world, s in enumerate(specs) if car in s.actions}
            self._lookups[car] = ActionLookup(batch.n, own)
        self._last_steps = np.zeros(batch.n, np.int64)
        """The step to which each world is played whatever its outcome."""
        self._following = np.arange(batch.n) < len(specs)
        """The worlds that have not come to the end of their spec."""
        self._to_probe = np.zeros(batch.n, bool)
        self._to_probe[: len(specs)] = [spec.probe for spec in specs]
        self._probing = np.zeros(batch.n, bool)
        self._probed_from = {car: np.zeros((batch.n, 3)) for car in batch.roles.defenders}

    def after_reset(self) -> None:
        for world, spec in enumerate(self._specs):
            ids = np.array([world])
            if spec.until is not None:
                self._batch.stop_by(ids, spec.until)
                self._last_steps[world] = spec.until * spec.regardless
            for car, actions in spec.actions.items():
                if _needs_no_driver(actions):
                    self._batch.remove_driver(ids, car)
        variants = np.array([spec.noise for spec in self._specs])
        if len(ids := np.flatnonzero(variants)):
            self._batch.refresh_noise(ids, variants[ids])

    def overrides(self) -> Overrides:
        steps = self._batch.states[0].step
        return {car: lookup.moves_at(steps) for car, lookup in self._lookups.items()}

    def after_tick(self) -> None:
        batch, state = self._batch, self._batch.states[0]
        defenders = batch.roles.defenders
        unharmed = ~state.contacts[:, defenders].any(axis=1) & ~batch.aborted
        finished = np.zeros(batch.n, bool)
        for car in defenders:
            finished |= batch.states[car].finished != 0

        # In the blocking task, no outcome is given when a lone challenger finishes.
        alone = state.absences[:, batch.roles.attackers].all(axis=1)
        if len(ids := np.flatnonzero(alone & finished & (state.outcome == RUNNING))):
            batch.stop_by(ids, state.step[ids] + 1)

        stopped = self._following & ~batch.active
        goes_on = stopped & unharmed & (state.step < self._last_steps)
        batch.play_until(np.flatnonzero(goes_on), self._last_steps[goes_on])
        over = stopped & ~goes_on
        self._following &= ~over
        driving = unharmed & ~finished
        self._end_probes(driving)
        self._begin_probes(np.flatnonzero(over & self._to_probe & driving))

    def _begin_probes(self, ids: NDArray) -> None:
        if not len(ids):
            return
        for car in self._batch.roles.attackers:
            self._batch.remove_car(ids, car)
        for car, places in self._probed_from.items():
            places[ids] = _place(self._batch.states[car])[ids]
        self._batch.play_on(ids, STALL_SECONDS)
        self._probing[ids] = True

    def _end_probes(self, driving: NDArray) -> None:
        """A probe is over as soon as it cannot show a stall."""
        if not self._probing.any():
            return
        batch = self._batch
        stuck = np.zeros(batch.n, bool)
        for car, places in self._probed_from.items():
            stuck |= batch.has_driver(car) & (_gain_since(places, batch.states[car]) < STALL_METRES)
        cleared = self._probing & ~(stuck & driving & batch.active)
        batch.play_on(np.flatnonzero(cleared), 0.0)
        self._probing &= ~cleared


def rollout(
    batch: Batch,
    specs: Sequence[EpisodeSpec],
    *,
    without: Sequence[int] = (),
    detail: Detail = Detail.MOTION,
) -> list[Episode]:
    """Play any number of specs from their starts, with the aftermath of a crash."""
    episodes = []
    for first in range(0, len(specs), batch.n):
        chunk = specs[first : first + batch.n]
        conditions = {
            name: np.array([spec.conditions.get(name, math.nan) for spec in chunk])
            for name in {name for spec in chunk for name in spec.conditions}
        }
        episodes += play(
            batch,
            [spec.seed for spec in chunk],
            aftermath=True,
            without=without,
            conditions=conditions,
            detail=detail,
            hooks=_SpecHooks(batch, chunk),
        )
    return episodes
