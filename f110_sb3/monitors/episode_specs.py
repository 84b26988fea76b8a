"""Playing episodes in which some cars are told what to do: cases, and their counterfactuals."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.batched_driver import BatchedDriver
from f110_sb3.engine.recording import Detail
from f110_sb3.engine.rollout import Episode, play
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.monitors.kinds import STALL_METRES, STALL_SECONDS
from f110_sb3.task.arena import Arena
from f110_sb3.task.rules import RUNNING

MOVE = np.dtype([("step", "i8"), ("steer", "f8"), ("speed", "f8"), ("factor", "f8")])
"""What a car commands from a physics step on. NaN leaves that part to the car's own driver, and
``factor`` then scales the speed."""
ActionSequence = NDArray
"""One car's moves, in order."""
OWN = math.nan
_WORLD_STRIDE = 2**40
"""More physics steps than any episode has."""


def tape_of(moves: Iterable[tuple[int, float, float, float]]) -> ActionSequence:
    return np.array(list(moves), MOVE)


def recorded_tape(trajectory: Trajectory, car: int) -> ActionSequence:
    """The moves that make a car do again what it did."""
    moments = np.flatnonzero(trajectory.decided[:, car])
    tape = np.ones(len(moments), MOVE)
    tape["step"] = trajectory.steps[moments]
    tape["steer"] = trajectory.wanted[moments, car, 0]
    tape["speed"] = trajectory.wanted[moments, car, 1]
    return tape


@dataclass(frozen=True, eq=False)
class EpisodeSpec:
    seed: int
    tapes: Mapping[int, ActionSequence] = field(default_factory=dict)
    until: int | None = None
    """The physics step at which the episode times out, if that is before the scenario's own."""
    regardless: bool = False
    """Whether to play on to ``until`` after an outcome, for as long as the defenders are whole."""
    noise: int = 0
    """0 for the seed's own sensor and action noise. Any other number draws other noise."""
    probe: bool = True
    """Whether the attackers are lifted off at the end, to see if the defender drives on."""


@contextmanager
def override_commands(batch: Batch, moves: Mapping[int, NDArray]) -> Iterator[None]:
    """For one tick, put some cars' moves, one for each world, in place of their own commands."""
    arena = batch.arena
    own = arena.commands.copy()
    live = arena.step_mask & arena.active
    for car, move in moves.items():
        steer, speed = arena.commands[car].T
        deciding = arena.schedule.due[:, car] & live
        np.copyto(steer, move["steer"], where=deciding & ~np.isnan(move["steer"]))
        np.copyto(speed, move["speed"], where=deciding & ~np.isnan(move["speed"]))
        np.multiply(speed, move["factor"], out=speed, where=deciding)
    yield
    for car in moves:
        seat = batch.pools[car]
        for index, driver in enumerate(seat.drivers):
            if not isinstance(driver, BatchedDriver):  # a silent node holds its own last command
                np.copyto(arena.commands[car], own[car], where=(seat.chosen == index)[:, None])


class ActionLookup:
    """Finds one car's present move in every world at once."""

    def __init__(self, worlds: int, tapes: Mapping[int, ActionSequence]) -> None:
        unscripted = tape_of([(-1, OWN, OWN, 1.0)])
        parts = []
        for world in range(worlds):
            parts.append(unscripted)
            if world in tapes:
                parts.append(tapes[world])
        self._moves = np.frombuffer(b"".join(part.tobytes() for part in parts), MOVE)
        owners = np.cumsum(self._moves["step"] < 0) - 1
        self._keys = owners * _WORLD_STRIDE + self._moves["step"]
        self._firsts = np.arange(worlds) * _WORLD_STRIDE

    def moves_at(self, steps: NDArray) -> NDArray:
        return self._moves[np.searchsorted(self._keys, self._firsts + steps, side="right") - 1]


def _needs_no_driver(tape: ActionSequence) -> bool:
    gaps = np.isnan(tape["steer"]) | np.isnan(tape["speed"])
    return len(tape) > 0 and tape["step"][0] == 0 and not gaps.any()


def _travel(arena: Arena, car: int) -> NDArray:
    """(N, 2): a point that moves as the car gains ground. See ``_gain``."""
    state = arena.states[car]
    guided = arena.simulator.atlas.maps["nodes"][state.map] > 0
    along = np.stack([state.progress, np.full(arena.n, np.nan)], axis=1)
    return np.where(guided[:, None], along, state.car_states[:, car, :2])


def _gain(before: NDArray, after: NDArray) -> NDArray:
    """Progress between two points of ``_travel``. With no centerline, any direction counts."""
    change = after - before
    return np.where(np.isnan(change[..., 1]), change[..., 0], np.linalg.norm(change, axis=-1))


class _Director:
    """Imposes the scripts, and then probes for a stall."""

    def __init__(self, batch: Batch, scripts: Sequence[EpisodeSpec]) -> None:
        self._batch = batch
        self._arena = arena = batch.arena
        self._scripts = scripts
        self._attackers = arena.roles.attackers
        self._defenders = arena.roles.defenders
        self._prompters = {}
        for car in {car for script in scripts for car in script.tapes}:
            tapes = {world: s.tapes[car] for world, s in enumerate(scripts) if car in s.tapes}
            self._prompters[car] = ActionLookup(arena.n, tapes)
        self._owed = np.zeros(arena.n, np.int64)
        """The step to which each world is played whatever its outcome."""
        self._waiting = np.arange(arena.n) < len(scripts)
        self._to_probe = np.zeros(arena.n, bool)
        self._to_probe[: len(scripts)] = [script.probe for script in scripts]
        self._probing = np.zeros(arena.n, bool)
        self._lifted_at = {car: np.zeros((arena.n, 2)) for car in self._defenders}

    def begin(self) -> None:
        deadlines = self._arena.episodes["deadline"]
        for world, script in enumerate(self._scripts):
            if script.until is not None:
                deadlines[world] = min(deadlines[world], script.until)
                self._owed[world] = script.until * script.regardless
            for car, tape in script.tapes.items():
                if _needs_no_driver(tape):
                    self._batch.pools[car].chosen[world] = -1
        variants = np.array([script.noise for script in self._scripts])
        if variants.any():
            ids = np.flatnonzero(variants)
            self._batch.refresh_noise(ids, variants[ids])

    def steering(self) -> AbstractContextManager[None]:
        steps = self._arena.states[0].step
        moves = {car: prompter.moves_at(steps) for car, prompter in self._prompters.items()}
        return override_commands(self._batch, moves)

    def review(self) -> None:
        arena = self._arena
        cars = arena.simulator.worlds.car
        whole = ~cars["contact"][:, self._defenders].any(axis=1)
        whole &= arena.episodes["aborted"] == 0
        finished = cars["finished"][:, self._defenders].any(axis=1)
        steps = arena.states[0].step
        deadlines = arena.episodes["deadline"]

        alone = cars["absent"][:, self._attackers].all(axis=1)
        through = alone & finished & (arena.episodes["outcome"] == RUNNING)
        np.minimum(deadlines, steps + 1, out=deadlines, where=through)

        over = self._waiting & ~arena.active
        owed = over & whole & (steps < self._owed)
        deadlines[owed] = self._owed[owed]
        over &= ~owed
        self._waiting &= ~over
        self._end_probes(whole & ~finished)
        self._begin_probes(np.flatnonzero(over & self._to_probe & whole & ~finished))

    def _begin_probes(self, ids: NDArray) -> None:
        if not len(ids):
            return
        for car in self._attackers:
            self._arena.take_off(ids, car)
        for car, places in self._lifted_at.items():
            places[ids] = _travel(self._arena, car)[ids]
        self._arena.play_on(ids, STALL_SECONDS)
        self._probing[ids] = True

    def _end_probes(self, driving: NDArray) -> None:
        """A probe is over as soon as it cannot show a stall."""
        if not self._probing.any():
            return
        stuck = np.zeros(self._arena.n, bool)
        for car, places in self._lifted_at.items():
            answering = self._batch.pools[car].chosen >= 0
            stuck |= answering & (_gain(places, _travel(self._arena, car)) < STALL_METRES)
        cleared = self._probing & ~(stuck & driving & self._arena.active)
        self._arena.play_on(np.flatnonzero(cleared), 0.0)
        self._probing &= ~cleared


def rollout(
    batch: Batch,
    scripts: Sequence[EpisodeSpec],
    *,
    without: Sequence[int] = (),
    detail: Detail = Detail.MOTION,
) -> list[Episode]:
    """Play any number of scripts from their starts, with the aftermath of a crash."""
    episodes = []
    for first in range(0, len(scripts), batch.arena.n):
        chunk = scripts[first : first + batch.arena.n]
        seeds = [script.seed for script in chunk]
        director = _Director(batch, chunk)
        episodes += play(
            batch, seeds, aftermath=True, without=without, detail=detail, director=director
        )
    return episodes
