"""Noticing that a defender has turned round: it has lost 3 m of the progress that it had made.

Progress is measured along the centerline. On a map without one, it is measured along the car's own
trail: the last few places at which it gained ground. Its progress there is the least, over the
places that it can see, of the progress at that place plus the distance from it. Driving back along
the trail lowers that. The far leg of a hairpin does not, because a wall hides the trail.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Environment
from f110_sb3.sim.atlas import Atlas, is_free, to_image
from f110_sb3.sim.dynamics import YAW, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage
from f110_sb3.sim.simulator import Simulator
from f110_sb3.sim.stepping import Worlds
from f110_sb3.task.rules import RUNNING
from f110_sb3.task.snapshots import Declared

WRONG_WAY_METRES = 3.0

PAYING, FORFEITS_NOW, FORFEITED = range(3)
"""Whether rewards are paid as usual, end with a last payment in this tick, or have ended."""
_VERDICT = np.dtype([(name, "i8") for name in ("step", "car", "pay")])
"""``step`` is the physics step at which ``car`` had lost the distance, or 0 if none has."""

_TRAIL_SPACING = 0.5
_TRAIL_PLACES = 12
"""The trail must be well over 3 m long, and shorter than half of any lap."""


class WrongWay(NamedTuple):
    """The defender that went the wrong way in an episode, and the physics step at which it did."""

    car: int
    step: int


class _Watched(NamedTuple):
    defenders: NDArray
    verdicts: NDArray
    """(N,) of _VERDICT."""
    farthest: NDArray
    """(N, defenders): the most progress so far."""
    trails: NDArray
    """(N, defenders, places, 3): x, y and progress, oldest first."""


@kernel
def _can_see(atlas: Atlas, m: Any, x: float, y: float, place: NDArray) -> bool:
    samples = int(2 * math.hypot(place[0] - x, place[1] - y) / m.resolution) + 1
    for k in range(1, samples + 1):
        u, v = to_image(m, x + (place[0] - x) * k / samples, y + (place[1] - y) * k / samples)
        if not is_free(m, atlas.bits, u, v):
            return False
    return True


@kernel
def _progress_on_trail(atlas: Atlas, m: Any, x: float, y: float, trail: NDArray) -> float:
    """The car's progress. If it has gained enough, its place is added to the trail."""
    newest = len(trail) - 1
    progress = trail[newest, 2] + math.hypot(trail[newest, 0] - x, trail[newest, 1] - y)
    for k in range(newest):
        by_this_place = trail[k, 2] + math.hypot(trail[k, 0] - x, trail[k, 1] - y)
        if by_this_place < progress and _can_see(atlas, m, x, y, trail[k]):
            progress = by_this_place
    if progress >= trail[newest, 2] + _TRAIL_SPACING:
        for k in range(newest):
            trail[k, 0], trail[k, 1], trail[k, 2] = (
                trail[k + 1, 0],
                trail[k + 1, 1],
                trail[k + 1, 2],
            )
        trail[newest, 0], trail[newest, 1], trail[newest, 2] = x, y, progress
    return progress


@kernel
def _begin(i: int, state: NDArray, watched: _Watched) -> None:
    verdict = watched.verdicts[i]
    verdict.step = verdict.car = 0
    verdict.pay = PAYING
    for d, c in enumerate(watched.defenders):
        watched.farthest[i, d] = 0.0
        trail = watched.trails[i, d]
        for k in range(len(trail)):  # as if the car had come in a straight line
            progress = (k + 1 - len(trail)) * _TRAIL_SPACING
            trail[k, 0] = state[i, c, X] + progress * math.cos(state[i, c, YAW])
            trail[k, 1] = state[i, c, Y] + progress * math.sin(state[i, c, YAW])
            trail[k, 2] = progress


@kernel
def _watch(
    i: int, w: Worlds, atlas: Atlas, watched: _Watched, episodes: NDArray, forfeits: int, ends: int
) -> None:
    verdict, step = watched.verdicts[i], w.world[i].step
    if verdict.step:
        if verdict.pay == FORFEITS_NOW:
            verdict.pay = FORFEITED
        return
    for c in watched.defenders:
        if w.car[i, c].contact and w.car[i, c].crash_step < step:
            return  # a crash came first, and is the episode's failure
    m = atlas.maps[w.world[i].map]
    for d, c in enumerate(watched.defenders):
        progress = w.car[i, c].progress
        if m.nodes == 0:
            x, y = w.state[i, c, X], w.state[i, c, Y]
            progress = _progress_on_trail(atlas, m, x, y, watched.trails[i, d])
        watched.farthest[i, d] = max(watched.farthest[i, d], progress)
        if watched.farthest[i, d] - progress >= WRONG_WAY_METRES:
            verdict.step, verdict.car = step, c
            if forfeits and episodes[i].outcome == RUNNING:
                verdict.pay = FORFEITS_NOW
                if ends:
                    episodes[i].deadline = step
            return


class WrongWayWatch(Declared):
    """Watches the defenders of every world, and applies `environment.wrong_way`."""

    def __init__(self, simulator: Simulator, defenders: list[int]) -> None:
        self._simulator = simulator
        shape = (len(simulator.until), len(defenders))
        needs_trails = any(track.centerline is None for track in simulator.tracks)
        self.verdicts = np.zeros(shape[0], _VERDICT)
        self._watched = _Watched(
            defenders=np.array(defenders, np.int64),
            verdicts=self.verdicts,
            farthest=np.zeros(shape),
            trails=np.zeros((*shape, _TRAIL_PLACES * needs_trails, 3)),
        )

    def state_arrays(self) -> Mapping[str, NDArray]:
        watched = self._watched
        return {"verdicts": self.verdicts, "farthest": watched.farthest, "trails": watched.trails}

    def beginning(self, where: NDArray) -> Stage:
        return Stage(_begin, where, (self._simulator.worlds.state, self._watched))

    def watching(self, where: NDArray, episodes: NDArray, environment: Environment) -> Stage:
        """The stage that follows the cars' movement, and precedes the referee's."""
        forfeits = environment.task == "gaplock" and environment.wrong_way != "paid"
        rule = (int(forfeits), int(environment.wrong_way == "ends"))
        worlds = (self._simulator.worlds, self._simulator.atlas)
        return Stage(_watch, where, (*worlds, self._watched, episodes, *rule))

    def verdict(self, world: int) -> WrongWay | None:
        step, car, _ = self.verdicts[world].tolist()
        return WrongWay(car, step) if step else None
