"""A trajectory as the frames of a video."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.replay.painter import Painter
from f110_sb3.replay.scene import Scene, Trail, focus_of
from f110_sb3.replay.trajectory import Trajectory

FPS = 20
HOLD_SECONDS = 1.5


def frames(scenario: Scenario, trajectory: Trajectory, start: float = 0.0) -> Iterator[NDArray]:
    """The episode in real time from ``start`` seconds on, with its last moment held."""
    painter = Painter(scenario)
    trail = Trail()
    focus = focus_of(scenario)
    for time in np.arange(start, trajectory.time[-1] - 1e-9, 1 / FPS):
        moment = int(np.searchsorted(trajectory.time, time + 1e-9)) - 1
        later = Scene.at(trajectory, moment + 1, focus)
        scene = Scene.at(trajectory, moment, focus).towards(later, time)
        yield painter.paint(scene, trail.extend(scene))
    last = Scene.at(trajectory, len(trajectory.time) - 1, focus)
    yield from itertools.repeat(painter.paint(last, trail.extend(last)), round(HOLD_SECONDS * FPS))
