"""Trajectories: what happened in an episode tick by tick, recording that, and saving it."""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Lidar
from f110_sb3.controllers.debugging import CallNote, debug_options
from f110_sb3.engine.batch import Batch
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.track import Track
from f110_sb3.store.files import atomic
from f110_sb3.task.rules import RUNNING

TRAJECTORIES_FORMAT = 1
STATE_NAMES = ("x", "y", "steer", "speed", "yaw", "yaw_rate", "slip")
_STORED = ("time", "states", "commands", "decided", "progress", "lateral", "contact")
_BY_MOMENT = (*_STORED, "steps", "present", "requested", "gaps")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """T moments of C cars: the start, and the end of every tick. Units are SI."""

    seed: int
    track: Track
    outcome: str | None
    """None while the episode is running."""
    end: int
    """The moment at which the outcome was given. Any later ones show what followed."""
    boxes: NDArray
    """(obstacles, 5): x, y, yaw, half length, half width."""
    lidars: tuple[Lidar, ...]

    time: NDArray
    """(T,)."""
    steps: NDArray
    """(T,): the same in physics steps."""
    present: NDArray
    """(T, C): whether the car is on the track."""
    states: NDArray
    """(T, C, 7): see ``STATE_NAMES``."""
    commands: NDArray
    """(T, C, 2): the steering angle and speed that each car holds from that moment on."""
    requested: NDArray
    """(T, C, 2): the same as its driver gave it, before action noise and limits."""
    decided: NDArray
    """(T, C): whether the car took a new command at that moment."""
    progress: NDArray
    """(T, C): distance gained along the centerline."""
    lateral: NDArray
    """(T, C): offset to the left of it."""
    contact: NDArray
    """(T, C): 1 for a wall plus 2 for a car."""
    gaps: NDArray | None = None
    """(T, C, 2): the edges of the gap that a built-in gap follower chose, else NaN."""
    scans: tuple[NDArray, ...] | None = None
    """For each car (T, beams): its latest scan."""
    failed_call: tuple[int, int] | None = None
    """After a `controller_error`, the moment and the car of the call that failed."""
    notes: tuple[CallNote, ...] = ()
    """Within ``observe_calls``, what the observer noted of this seed's calls."""

    @property
    def absent(self) -> NDArray:
        """(C,): the cars that take no part."""
        return ~self.present[0]

    def until(self, moment: int) -> "Trajectory":
        """The same with no moment later than this one."""
        arrays = {name: getattr(self, name) for name in _BY_MOMENT}
        cut = {name: array[: moment + 1] for name, array in arrays.items() if array is not None}
        scans = self.scans and tuple(scan[: moment + 1] for scan in self.scans)
        return dataclasses.replace(self, **cut, scans=scans, end=min(self.end, moment))


def require_npz(path: Path) -> None:
    if path.suffix != ".npz":
        raise UserError(f"{path}: the name of a file of trajectories must end in .npz")


def write_trajectories(path: Path, trajectories: Sequence[Trajectory]) -> None:
    """One table of all the episodes' moments. docs/evaluating.md describes it."""
    require_npz(path)
    lengths = [len(trajectory.time) for trajectory in trajectories]
    arrays = {
        "format": np.array(TRAJECTORIES_FORMAT),
        "state_names": np.array(STATE_NAMES),
        "seed": np.array([trajectory.seed for trajectory in trajectories]),
        "outcome": np.array([trajectory.outcome for trajectory in trajectories]),
        "map": np.array([trajectory.track.name for trajectory in trajectories]),
        "absent": np.array([trajectory.absent for trajectory in trajectories]),
        "episode": np.repeat(np.arange(len(lengths)), lengths),
    }
    for name in _STORED:
        arrays[name] = np.concatenate([getattr(trajectory, name) for trajectory in trajectories])
    with atomic(path) as scratch:
        np.savez_compressed(scratch, allow_pickle=False, **arrays)


class Detail(enum.Enum):
    """How much a trajectory holds."""

    MOTION = enum.auto()
    SENSORS = enum.auto()
    """Scans and chosen gaps too, as videos and bags need."""


def _from_then_on(held: NDArray) -> NDArray:
    """Commands are recorded at the end of the tick that used them. Move each to its start."""
    return np.concatenate([held[1:], held[-1:]])


class TrajectoryRecorder:
    """Collects the moments of a batch's worlds as it is played."""

    def __init__(self, batch: Batch, detail: Detail) -> None:
        self._batch = batch
        self._detail = detail
        self._notes = debug_options().notes
        self._first_note = len(self._notes or ())
        self._moments: dict[str, list[NDArray]] = collections.defaultdict(list)

    def note_commands(self, ids: NDArray) -> None:
        """Call this after the drivers have decided, and before the worlds ``ids`` move."""
        self._moments["commanded"].append(ids)
        self._moments["requested"].append(self._batch.commands[:, ids].swapaxes(0, 1))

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
        requested = _by_world(columns.pop("requested"), columns.pop("commanded"), count)
        owners = columns.pop("world")
        split = {name: _by_world(values, owners, count) for name, values in columns.items()}
        return [
            self._trajectory(world, {name: split[name][world] for name in split}, requested[world])
            for world in range(count)
        ]

    def _trajectory(self, world: int, own: dict[str, NDArray], requested: NDArray) -> Trajectory:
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
        seed = int(state.seed[world])
        error = self._batch.errors[world]
        notes = (self._notes or [])[self._first_note :]
        return Trajectory(
            seed=seed,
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
            requested=requested[: len(decided)],
            decided=decided,
            progress=own["progress"],
            lateral=own["lateral"],
            contact=own["contact"].astype(np.int8),
            gaps=own.get("gaps"),
            scans=scans,
            failed_call=(len(decided) - 1, int(error["car"].removeprefix("car_")))
            if error
            else None,
            notes=tuple(note for note in notes if note.seed == seed),
        )


def _by_world(values: NDArray, owners: NDArray, count: int) -> list[NDArray]:
    ends = np.cumsum(np.bincount(owners, minlength=count))
    return np.split(values[owners.argsort(kind="stable")], ends[:-1])
