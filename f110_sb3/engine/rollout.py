"""The episode loop: from seeds to finished episodes, each in a world of its own."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from f110_sb3.engine.batch import Batch, ControllerError
from f110_sb3.engine.recording import Detail, Recorder
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.task.arena import Summary
from f110_sb3.task.rules import AFTERMATH
from f110_sb3.task.wrong_way import WrongWay


@dataclass(frozen=True)
class Episode:
    seed: int
    map: str
    outcome: str
    cars: list[Summary]
    """As they were when the outcome was given."""
    error: ControllerError | None
    survived: bool
    """Whether the principals were whole at the last, which with the aftermath is after it."""
    wrong_way: WrongWay | None
    """The defender that lost 3 m of its progress before any defender crashed."""
    trajectory: Trajectory | None


class Director(Protocol):
    """Interferes with episodes as they are played."""

    def begin(self) -> None:
        """The worlds have just been reset."""

    def steering(self) -> AbstractContextManager[None]:
        """Surrounds a tick, after the drivers have spoken. It may change ``arena.commands``."""

    def review(self) -> None:
        """The tick is over, and deadlines may be moved."""


def play(
    batch: Batch,
    seeds: Sequence[int],
    *,
    aftermath: bool = False,
    without: Iterable[int] = (),
    detail: Detail | None = None,
    director: Director | None = None,
) -> list[Episode]:
    """Play at most as many seeds as the crew has worlds, leaving out the cars ``without``.

    With ``aftermath``, wins are played on for as long as a strict win needs. ``detail`` asks for
    trajectories.
    """
    arena = batch.arena
    state = arena.states[0]
    count = len(seeds)
    ids = np.arange(count)
    batch.reset(ids, np.array(seeds, np.int64), without=without)
    arena.play_on(np.arange(count, arena.n), 0.0)
    if director:
        director.begin()
    extra = AFTERMATH - state.environment.survive_time if aftermath else 0.0
    recorder = None if detail is None else Recorder(batch, detail)
    if recorder:
        recorder.note(ids)
    summaries: dict[int, list[Summary]] = {}
    while len(ids := arena.active.nonzero()[0]):
        batch.drive()
        with director.steering() if director else nullcontext():
            if recorder:
                recorder.note_commands(ids)
            batch.advance()
        if recorder:
            recorder.note(ids[arena.episodes["aborted"][ids] == 0])
        for world in state.ended.nonzero()[0].tolist():
            summaries[world] = [arena.summary(world, car.car) for car in arena.states]
            if extra > 0 and arena.outcome(world) == "target_crash":
                arena.play_on(np.array([world]), extra)
        if director:
            director.review()

    trajectories = recorder.trajectories(count) if recorder else None
    contacts = arena.simulator.worlds.car["contact"][:, arena.roles.egos]
    return [
        Episode(
            seed=int(seed),
            map=arena.simulator.tracks[state.map[world]].name,
            outcome=arena.outcome(world),
            cars=summaries[world],
            error=batch.faults[world],
            survived=not contacts[world].any(),
            wrong_way=arena.wrong_way.verdict(world),
            trajectory=trajectories[world] if trajectories else None,
        )
        for world, seed in enumerate(seeds)
    ]
