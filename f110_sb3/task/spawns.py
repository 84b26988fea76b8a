"""Where the cars start."""

import math

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, suggest
from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.contact import Body, bodies_overlap, hits_wall
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.simulator import Simulator, Starts
from f110_sb3.sim.streams import stream, uniform

MARGIN = 0.1
"""m. A drawn start nearer than this to a wall or a car is drawn again."""
RUN_UP = 30.0
"""m. On an open track, starts leave this much before the finish, or half of the track."""
_PLACES, _TRIES = 100, 20
_STREAM = stream("spawn")


@kernel
def _body(pose: NDArray, size: NDArray, margin: float) -> Body:
    return pose[0], pose[1], pose[2], size[0] / 2 + margin, size[1] / 2 + margin


@kernel
def _fits(atlas: Atlas, index: int, poses: NDArray, sizes: NDArray, c: int, margin: float) -> bool:
    """Whether car ``c`` is clear of the walls and of the cars before it."""
    body = _body(poses[c], sizes[c], margin)
    for other in range(c):
        if bodies_overlap(body, _body(poses[other], sizes[other], 0.0)):
            return False
    return not hits_wall(atlas, atlas.maps[index], body)


@kernel
def _within(bounds: NDArray, seed: int, index: int) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform(seed, _STREAM, index)


@kernel
def _draw(
    atlas: Atlas,
    world: NDArray,
    ids: NDArray,
    starts: NDArray,
    ranges: NDArray,
    sizes: NDArray,
    out: NDArray,
) -> int:
    """Fill ``out`` with poses. Returns the map that had no room for them, or -1."""
    for n in range(len(ids)):
        seed, index = world[ids[n]].seed, world[ids[n]].map
        m, draws, placed = atlas.maps[index], 0, 0
        for _ in range(_PLACES):
            start, draws, placed = _within(starts[index], seed, draws), draws + 1, 0
            for _ in range(_TRIES * len(sizes)):
                s = start + _within(ranges[placed, 0], seed, draws)
                s = s % m.length if m.closed else s
                node = atlas.nodes[m.line + min(max(int(s / m.length * m.nodes), 0), m.nodes - 1)]
                lateral, pose = _within(ranges[placed, 1], seed, draws + 1), out[n, placed]
                pose[0] = node.x + (s - node.s) * node.dx - lateral * node.dy
                pose[1] = node.y + (s - node.s) * node.dy + lateral * node.dx
                pose[2] = node.yaw + _within(ranges[placed, 2], seed, draws + 2)
                draws += 3
                placed += _fits(atlas, index, out[n], sizes, placed, MARGIN)
                if placed == len(sizes):
                    break
            if placed == len(sizes):
                break
        if placed < len(sizes):
            return index
    return -1


def _start_range(track: Track, behind: float) -> tuple[float, float]:
    """The stretch of centerline on which the start point may lie."""
    line = track.centerline
    if line is None:
        return math.nan, math.nan

    def distance_to(point: NDArray) -> float:
        node = line.nearest(point)
        return float(line.distances[node] + (point - line.points[node]) @ line.tangents[node])

    if track.start is not None:
        return (distance_to(np.array(track.spawns[track.start][:2])),) * 2
    if line.closed or track.finish is None:
        return 0.0, line.length
    first, finish = 1.0 + behind, distance_to(track.finish.mean(axis=0))
    return first, max(finish - min(RUN_UP, finish / 2), first)


def obstacle_count(scenario: Scenario) -> int:
    """The boxes in each world."""
    return 0


class Spawner:
    def __init__(self, scenario: Scenario, simulator: Simulator) -> None:
        self._simulator = simulator
        vehicles = [scenario.vehicle(name) for name in scenario.agents]
        self._sizes = np.array([(vehicle.length, vehicle.width) for vehicle in vehicles])
        rules = [agent.spawn for agent in scenario.agents.values()]
        self._ranges = np.array([(rule.ahead, rule.lateral, rule.yaw) for rule in rules], float)
        behind = max(-self._ranges[:, 0].min(), 0.0)
        self._starts = np.array([_start_range(track, behind) for track in simulator.tracks])
        self._unlined = [track for track in simulator.tracks if track.centerline is None]
        self._fixed = None
        if (points := scenario.environment.spawn_points) is not None:
            self._fixed = np.array([self._look_up(points, i) for i in range(len(self._starts))])

    def _look_up(self, points: list[str | tuple[float, float, float]], index: int) -> NDArray:
        track = self._simulator.tracks[index]
        for point in points:
            if isinstance(point, str) and point not in track.spawns:
                hint = suggest(point, track.spawns) if track.spawns else "Give [x, y, yaw] instead."
                raise UserError(
                    f"environment.spawn_points: map '{track.name}' has no spawn '{point}'. {hint}"
                )
        poses = np.array([track.spawns[p] if isinstance(p, str) else p for p in points], float)
        for car, point in enumerate(points):
            if not _fits(self._simulator.atlas, index, poses, self._sizes, car, 0.0):
                raise UserError(
                    f"environment.spawn_points: at {point}, car_{car} overlaps a wall or another "
                    f"car on map '{track.name}'. See the map with `f110-sb3 check --plot`."
                )
        return poses

    def draw(self, ids: NDArray, poses: NDArray | None = None) -> Starts:
        """The starts for the seeds and maps that the worlds now have, unless given ``poses``."""
        if poses is None:
            poses = self._poses(ids)
        return Starts(poses, np.zeros(poses.shape[:2]), np.zeros((len(ids), 0, 5)))

    def _poses(self, ids: NDArray) -> NDArray:
        """(len(ids), cars, 3) poses for the seeds and maps that the worlds now have."""
        atlas, world = self._simulator.atlas, self._simulator.worlds.world
        if self._fixed is not None:
            return self._fixed[world["map"][ids]]
        if self._unlined:
            track = self._unlined[0]
            raise UserError(
                f"map '{track.name}' is neither a loop nor a corridor, so it has no centerline to "
                "start on. Set environment.spawn_points, or environment.map_options.centerline. "
                + " ".join(track.notices)
            )
        poses = np.empty((len(ids), len(self._sizes), 3))
        full = _draw(atlas, world, ids, self._starts, self._ranges, self._sizes, poses)
        if full >= 0:
            raise UserError(
                f"the cars do not fit on map '{self._simulator.tracks[full].name}' within their "
                "agents.*.spawn ranges. Widen them, or check the map's resolution."
            )
        return poses
