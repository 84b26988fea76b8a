"""How an episode starts: where the cars are, how fast they roll, and which boxes stand."""

import math

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.starts import SpawnPoint, SpawnSet
from f110_sb3.errors import UserError, suggest
from f110_sb3.sim import streams
from f110_sb3.sim.conditions import Categorical
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.simulator import Simulator, Starts
from f110_sb3.task import placing
from f110_sb3.task.obstacles import Boxes

RUN_UP = 30.0
"""m. On an open track, starts leave this much before the finish, or half of the track."""
_UNDERFOOT = {placing.ON_WALL: "a wall", placing.ON_CAR: "another car", placing.ON_BOX: "a box"}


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
    first = 1.0 + behind
    finish = distance_to(track.finish.mean(axis=0))
    return first, max(finish - min(RUN_UP, finish / 2), first)


def _spawn_sets(environment: Environment) -> dict[str, SpawnSet]:
    """The ways in which an episode may start, by the key that an error should name."""
    if environment.spawn_pool is None:
        return {"environment.spawn_points": SpawnSet(points=environment.spawn_points)}
    return {
        f"environment.spawn_pool.{index}" + (f" ({entry.name})" if entry.name else ""): entry
        for index, entry in enumerate(environment.spawn_pool)
    }


def obstacle_count(scenario: Scenario) -> int:
    """The most boxes that a world can hold."""
    obstacles = scenario.environment.obstacles
    return len(obstacles.fixed) + obstacles.count[1]


class Spawner:
    def __init__(self, scenario: Scenario, simulator: Simulator) -> None:
        self._simulator = simulator
        tracks = simulator.tracks
        self._boxes = Boxes(scenario.environment.obstacles, tracks, simulator.atlas)
        self._unlined = [track for track in tracks if track.centerline is None]

        vehicles = [scenario.vehicle(name) for name in scenario.agents]
        spawns = [agent.spawn for agent in scenario.agents.values()]
        sets = _spawn_sets(scenario.environment)
        own = np.array([(spawn.ahead, spawn.lateral, spawn.yaw) for spawn in spawns], float)
        ranges = np.stack([own] * len(sets))
        for row, entry in enumerate(sets.values()):
            ranges[row, :, 0] = entry.ahead or own[:, 0]
            ranges[row, :, 1] = entry.lateral or own[:, 1]
        behind = max(-ranges[:, :, 0].min(), 0.0)
        self._rule = placing.CarRule(
            starts=np.array([_start_range(track, behind) for track in tracks]),
            ranges=ranges,
            sizes=np.array([(vehicle.length, vehicle.width) for vehicle in vehicles]),
            fixed_boxes=self._boxes.fixed,
        )

        self._categorical = Categorical("spawn set", [entry.weight for entry in sets.values()])
        self._by_rule = np.array([entry.points is None for entry in sets.values()])
        self._poses = np.zeros((len(sets), len(tracks), len(spawns), 3))
        for row, (key, entry) in enumerate(sets.items()):
            if entry.points is not None:
                self._poses[row] = [self._look_up(key, entry.points, i) for i in range(len(tracks))]
        own_speeds = [spawn.speed for spawn in spawns]
        self._speeds = np.array([entry.speeds or own_speeds for entry in sets.values()], float)
        self._rolling = bool(self._speeds.any())

    def _look_up(self, key: str, points: list[SpawnPoint], index: int) -> NDArray:
        track = self._simulator.tracks[index]
        for point in points:
            if isinstance(point, str) and point not in track.spawns:
                hint = suggest(point, track.spawns) if track.spawns else "Give [x, y, yaw] instead."
                raise UserError(f"{key}: map '{track.name}' has no spawn '{point}'. {hint}")
        poses = np.array([track.spawns[p] if isinstance(p, str) else p for p in points], float)
        self._require_room(key, index, poses, np.arange(len(poses)))
        return poses

    def _require_room(self, source: str, index: int, poses: NDArray, cars: NDArray) -> None:
        """Refuse exact ``poses`` in which one of ``cars`` would start out crashed."""
        atlas = self._simulator.atlas
        for count, car in enumerate(cars, start=1):
            placed = cars[:count]
            sizes = self._rule.sizes[placed]
            found = placing.overlap(atlas, index, poses[placed], sizes, self._boxes.fixed, 0.0)
            if found != placing.CLEAR:
                raise UserError(
                    f"{source}: at {poses[car].round(3).tolist()}, car_{car} overlaps "
                    f"{_UNDERFOOT[found]} on map '{self._simulator.tracks[index].name}'. "
                    "See the map with `f110-sb3 check --plot`."
                )

    def draw(self, ids: NDArray, poses: NDArray | None = None) -> Starts:
        """The starts for the seeds and maps that the worlds now have, at ``poses`` if given."""
        worlds = self._simulator.worlds
        maps = worlds.world["map"][ids]
        seeds = worlds.world["seed"][ids]
        sets = self._categorical.draw(seeds)
        if poses is None:
            poses = self._draw_poses(sets, maps, seeds)
        else:
            for row, world in enumerate(ids):
                present = np.flatnonzero(worlds.car["absent"][world] == 0)
                self._require_room("options['poses']", maps[row], poses[row], present)
        return Starts(poses, self._draw_speeds(sets, seeds), self._boxes.draw(maps, seeds, poses))

    def _draw_speeds(self, sets: NDArray, seeds: NDArray) -> NDArray:
        speeds = np.zeros((len(seeds), self._speeds.shape[1]))
        if self._rolling:
            for car in range(speeds.shape[1]):
                low, high = self._speeds[sets, car].T
                speeds[:, car] = streams.between(seeds, f"car_{car} start speed", (low, high))
        return speeds

    def _draw_poses(self, sets: NDArray, maps: NDArray, seeds: NDArray) -> NDArray:
        if self._unlined and self._by_rule.any():
            track = self._unlined[0]
            raise UserError(
                f"map '{track.name}' is neither a loop nor a corridor, so it has no centerline to "
                "start on. Set environment.spawn_points, or environment.map_options.centerline. "
                + " ".join(track.notices)
            )
        poses = self._poses[sets, maps]
        atlas = self._simulator.atlas
        drawn = np.where(self._by_rule[sets], sets, -1)
        crowded = placing.draw_cars(atlas, maps, seeds, self._rule, drawn, poses)
        if crowded >= 0:
            raise UserError(
                f"the cars do not fit on map '{self._simulator.tracks[crowded].name}' within their "
                "agents.*.spawn ranges. Widen them, or check the map's resolution."
            )
        return poses
