"""Taking trajectories from a batch as it is played."""

import collections
import enum

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.task.rules import RUNNING


class Detail(enum.Enum):
    MOTION = enum.auto()
    SENSORS = enum.auto()
    """Scans and chosen gaps too, as videos and bags need."""


def _from_then_on(held: NDArray) -> NDArray:
    """A moment notes what was held on the way to it. Shift that to the moment before."""
    return np.concatenate([held[1:], held[-1:]])


class Recorder:
    def __init__(self, batch: Batch, detail: Detail) -> None:
        self._batch = batch
        self._detail = detail
        self._moments: dict[str, list[NDArray]] = collections.defaultdict(list)

    def note_commands(self, ids: NDArray) -> None:
        """Call once the drivers have spoken, before the worlds ``ids`` move on."""
        self._moments["spoke"].append(ids)
        self._moments["wanted"].append(self._batch.arena.commands[:, ids].swapaxes(0, 1))

    def note(self, ids: NDArray) -> None:
        """Add the present moment of the worlds ``ids``."""
        arena = self._batch.arena
        worlds = arena.simulator.worlds
        moment = {
            "world": ids,
            "step": worlds.world["step"][ids],
            "running": arena.episodes["outcome"][ids] == RUNNING,
            "present": worlds.car["absent"][ids] == 0,
            "states": worlds.state[ids],
            "commands": arena.simulator.commands[ids],
            "decided": arena.schedule.due[ids],
        }
        moment |= {name: worlds.car[name][ids] for name in ("progress", "lateral", "contact")}
        if self._detail is Detail.SENSORS:
            moment["scans"] = arena.simulator.reported_scans[ids]
            moment["gaps"] = self._batch.gaps(ids)
        for name, values in moment.items():
            self._moments[name].append(values)

    def trajectories(self, count: int) -> list[Trajectory]:
        """Those of the first ``count`` worlds, which must not have been reset since."""
        self.note_commands(np.arange(count))
        columns = {name: np.concatenate(parts) for name, parts in self._moments.items()}
        wanted = _by_world(columns.pop("wanted"), columns.pop("spoke"), count)
        owners = columns.pop("world")
        split = {name: _by_world(values, owners, count) for name, values in columns.items()}
        return [
            self._trajectory(world, {name: split[name][world] for name in split}, wanted[world])
            for world in range(count)
        ]

    def _trajectory(self, world: int, own: dict[str, NDArray], wanted: NDArray) -> Trajectory:
        arena = self._batch.arena
        simulator = arena.simulator
        state = arena.states[0]
        lidars = tuple(simulator.lidar_of(world, car) for car in range(len(arena.states)))
        boxes = simulator.worlds.boxes[world]
        decided = own["decided"] & (own["contact"] == 0) & own["present"]
        decided[-1] = False
        scans = None
        if "scans" in own:
            scans = tuple(own["scans"][:, car, : lidar.beams] for car, lidar in enumerate(lidars))
        return Trajectory(
            seed=int(state.seed[world]),
            track=simulator.tracks[state.map[world]],
            outcome=None if state.outcome[world] == RUNNING else arena.outcome(world),
            end=min(int(own["running"].sum()), len(decided) - 1),
            boxes=boxes[boxes[:, 3] > 0],
            lidars=lidars,
            time=own["step"] * state.environment.timestep,
            steps=own["step"],
            present=own["present"],
            states=own["states"],
            commands=_from_then_on(own["commands"]),
            wanted=wanted[: len(decided)],
            decided=decided,
            progress=own["progress"],
            lateral=own["lateral"],
            contact=own["contact"].astype(np.int8),
            gaps=own.get("gaps"),
            scans=scans,
        )


def _by_world(values: NDArray, owners: NDArray, count: int) -> list[NDArray]:
    ends = np.cumsum(np.bincount(owners, minlength=count))
    return np.split(values[owners.argsort(kind="stable")], ends[:-1])
