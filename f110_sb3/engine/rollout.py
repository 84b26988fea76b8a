"""The episode loop: from seeds to finished episodes, each in a world of its own."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch, ControllerError, Overrides
from f110_sb3.engine.trajectory import Detail, Trajectory, TrajectoryRecorder
from f110_sb3.task.arena import Summary
from f110_sb3.task.rules import AFTERMATH
from f110_sb3.task.wrong_way import WrongWay


@dataclass(frozen=True)
class Episode:
    """One finished episode."""

    seed: int
    map: str
    outcome: str
    cars: list[Summary]
    """As they were when the outcome was given."""
    error: ControllerError | None
    survived: bool
    """Whether no attacker or racer had crashed when play stopped, after any aftermath."""
    wrong_way: WrongWay | None
    """The defender that lost 3 m of its progress before any defender crashed."""
    trajectory: Trajectory | None


class Hooks(Protocol):
    """Lets a caller of ``play`` change the episodes as they are played."""

    def after_reset(self) -> None: ...

    def overrides(self) -> Overrides:
        """The moves that replace some cars' own commands in the next tick."""

    def after_tick(self) -> None: ...


def play(
    batch: Batch,
    seeds: Sequence[int],
    *,
    aftermath: bool = False,
    without: Iterable[int] = (),
    conditions: Mapping[str, NDArray] | None = None,
    detail: Detail | None = None,
    hooks: Hooks | None = None,
) -> list[Episode]:
    """Play one episode for each seed, to its end.

    Args:
        batch: It needs at least as many worlds as there are seeds.
        seeds: The episodes to play.
        aftermath: Whether to play on after a win, for as long as a strict win needs.
        without: The cars to leave off the track.
        conditions: Values for each seed in place of drawn ones. See ``Batch.reset``.
        detail: What to record in each episode's trajectory. By default there is none.
        hooks: Called after the reset, and around every tick.
    """
    arena, state = batch.arena, batch.states[0]
    ids = np.arange(len(seeds))
    batch.reset(ids, np.array(seeds, np.int64), without=without, conditions=conditions)
    batch.play_on(np.arange(len(seeds), batch.n), 0.0)
    if hooks:
        hooks.after_reset()
    recorder = None if detail is None else TrajectoryRecorder(batch, detail)
    if recorder:
        recorder.note(ids)

    summaries: dict[int, list[Summary]] = {}
    while len(ids := batch.active.nonzero()[0]):
        batch.tick(
            overrides=hooks.overrides() if hooks else None,
            on_commands=functools.partial(recorder.note_commands, ids) if recorder else None,
        )
        if recorder:
            recorder.note(ids[~batch.aborted[ids]])
        for world in state.ended.nonzero()[0].tolist():
            summaries[world] = [arena.summary(world, car.car) for car in batch.states]
            if aftermath:
                play_aftermath(batch, world)
        if hooks:
            hooks.after_tick()

    paths = recorder.trajectories(len(seeds)) if recorder else None
    return [
        finished_episode(batch, world, summaries[world], paths[world] if paths else None)
        for world in range(len(seeds))
    ]


def play_aftermath(batch: Batch, world: int) -> None:
    """If the outcome just given is a win, let the world go on for as long as a strict win needs."""
    extra = AFTERMATH - batch.scenario.environment.survive_time
    if extra > 0 and batch.arena.outcome(world) == "target_crash":
        batch.play_on(np.array([world]), extra)


def finished_episode(
    batch: Batch, world: int, cars: list[Summary], trajectory: Trajectory | None = None
) -> Episode:
    """The episode of a world that has stopped. ``cars`` are from when its outcome was given."""
    state = batch.states[0]
    return Episode(
        seed=int(state.seed[world]),
        map=batch.tracks[state.map[world]].name,
        outcome=batch.arena.outcome(world),
        cars=cars,
        error=batch.errors[world],
        survived=not state.contacts[world, batch.roles.egos].any(),
        wrong_way=batch.arena.wrong_way.verdict(world),
        trajectory=trajectory,
    )
