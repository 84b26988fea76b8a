"""What happened in one episode, moment by moment, and the file that holds many of these."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.lidar import Lidar
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.track import Track
from f110_sb3.store.files import atomic

TRAJECTORIES_FORMAT = 1
STATE_NAMES = ("x", "y", "steer", "speed", "yaw", "yaw_rate", "slip")
_STORED = ("time", "states", "commands", "decided", "progress", "lateral", "contact")
_BY_MOMENT = (*_STORED, "steps", "present", "wanted", "gaps")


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
    wanted: NDArray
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
