"""How an episode starts: where the cars are, how fast they roll, and which boxes stand.

Cars and boxes are placed by drawing places along the centerline until one is free.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Environment, Obstacles, SpawnPoint, SpawnSet
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.sim import streams
from f110_sb3.sim.atlas import Atlas, is_free, to_image
from f110_sb3.sim.contact import Body, bodies_overlap, hits_wall
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.simulator import Simulator, Starts
from f110_sb3.sim.stepping import nearest_node
from f110_sb3.sim.streams import Categorical, stream, uniform

MARGIN = 0.1
"""m. A drawn start nearer than this to a wall, a car or a box is drawn again."""
BOX_SPACING = 2.0
"""m. The room around a drawn box that holds no start and no other box."""
CLEAR, ON_WALL, ON_CAR, ON_BOX = range(4)
_PLACES = 100
_TRIES = 20
_BOX_TRIES = 400
_APPROACH = 0.5
"""m. The way past a box is free for this far before and after it."""
_WIDEST = 10.0
"""m. A box is drawn at most this far from the centerline."""
_CARS = stream("spawn")
_BOXES = stream("obstacles")

Place = tuple[float, float, float]


class CarRule(NamedTuple):
    starts: NDArray
    """(maps, 2): the stretch of each centerline on which the start point may lie."""
    ranges: NDArray
    """(sets, cars, 3, 2): each car's ranges of distance ahead, offset to the left and angle."""
    sizes: NDArray
    """(cars, 2): length and width."""
    fixed_boxes: NDArray


class BoxRule(NamedTuple):
    fixed: int
    """The boxes that each world already has."""
    number: tuple[int, int]
    size: tuple[float, float]
    ahead: tuple[float, float]
    gap: float


@kernel
def _car_body(pose: NDArray, size: NDArray, margin: float) -> Body:
    return pose[0], pose[1], pose[2], size[0] / 2 + margin, size[1] / 2 + margin


@kernel
def _box_body(box: NDArray) -> Body:
    return box[0], box[1], box[2], box[3], box[4]


@kernel
def overlap(
    atlas: Atlas, index: int, poses: NDArray, sizes: NDArray, boxes: NDArray, margin: float
) -> int:
    """What the last of ``poses`` overlaps on the map ``index``, or CLEAR."""
    last = len(poses) - 1
    body = _car_body(poses[last], sizes[last], margin)
    for other in range(last):
        if bodies_overlap(body, _car_body(poses[other], sizes[other], 0.0)):
            return ON_CAR
    for box in range(len(boxes)):
        if bodies_overlap(body, _box_body(boxes[box])):
            return ON_BOX
    return ON_WALL if hits_wall(atlas, atlas.maps[index], body) else CLEAR


@kernel
def _within(bounds: NDArray | tuple[float, float], seed: int, source: int, draw: int) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform(seed, source, draw)


@kernel
def _on_track(atlas: Atlas, index: int, s: float, lateral: float) -> Place:
    """The point ``lateral`` to the left of the centerline at ``s``, and the line's direction."""
    m = atlas.maps[index]
    if m.closed:
        s %= m.length
    node = atlas.nodes[m.line + min(max(int(s / m.length * m.nodes), 0), m.nodes - 1)]
    x = node.x + (s - node.s) * node.dx - lateral * node.dy
    y = node.y + (s - node.s) * node.dy + lateral * node.dx
    return x, y, node.yaw


@kernel
def _draw_cars(
    atlas: Atlas, index: int, seed: int, rule: CarRule, ranges: NDArray, poses: NDArray
) -> bool:
    draws = 0
    for _ in range(_PLACES):
        start = _within(rule.starts[index], seed, _CARS, draws)
        draws += 1
        car = 0
        for _ in range(_TRIES * len(poses)):
            s = start + _within(ranges[car, 0], seed, _CARS, draws)
            lateral = _within(ranges[car, 1], seed, _CARS, draws + 1)
            poses[car, 0], poses[car, 1], yaw = _on_track(atlas, index, s, lateral)
            poses[car, 2] = yaw + _within(ranges[car, 2], seed, _CARS, draws + 2)
            draws += 3
            placed = poses[: car + 1]
            car += overlap(atlas, index, placed, rule.sizes, rule.fixed_boxes, MARGIN) == CLEAR
            if car == len(poses):
                return True
    return False


@kernel
def draw_cars(
    atlas: Atlas, maps: NDArray, seeds: NDArray, rule: CarRule, sets: NDArray, poses: NDArray
) -> int:
    """Fill each row of ``poses`` whose set is not -1. Returns a map that had no room, or -1."""
    for n in range(len(seeds)):
        if sets[n] < 0:
            continue
        if not _draw_cars(atlas, maps[n], seeds[n], rule, rule.ranges[sets[n]], poses[n]):
            return maps[n]
    return -1


@kernel
def _room(atlas: Atlas, index: int, s: float, side: float) -> float:
    """From the centerline at ``s`` to the wall on the left (``side`` 1) or the right (-1)."""
    m = atlas.maps[index]
    room = 0.0
    while room < _WIDEST:
        x, y, _ = _on_track(atlas, index, s, side * room)
        x, y = to_image(m, x, y)
        if not is_free(m, atlas.bits, x, y):
            break
        room += m.resolution / 2
    return room


@kernel
def leaves_a_way(atlas: Atlas, index: int, box: Body, gap: float) -> bool:
    """Whether a lane ``gap`` wide, in the track's direction, is free on one side of a box."""
    m = atlas.maps[index]
    node = atlas.nodes[m.line + nearest_node(atlas.nodes, m, box[0], box[1])]
    cos = abs(math.cos(box[2] - node.yaw))
    sin = abs(math.sin(box[2] - node.yaw))
    along = cos * box[3] + sin * box[4]
    aside = sin * box[3] + cos * box[4] + gap / 2
    for lateral in (-aside, aside):
        x = box[0] - lateral * node.dy
        y = box[1] + lateral * node.dx
        if not hits_wall(atlas, m, (x, y, node.yaw, along + _APPROACH, gap / 2)):
            return True
    return False


@kernel
def _stands_apart(box: Body, poses: NDArray, others: NDArray) -> bool:
    room = BOX_SPACING + math.hypot(box[3], box[4])
    for car in range(len(poses)):
        if math.hypot(poses[car, 0] - box[0], poses[car, 1] - box[1]) < room:
            return False
    for other in range(len(others)):
        if bodies_overlap((box[0], box[1], box[2], room, room), _box_body(others[other])):
            return False
    return True


@kernel
def _draw_boxes(
    atlas: Atlas, index: int, seed: int, rule: BoxRule, poses: NDArray, boxes: NDArray
) -> bool:
    """Returns whether there was room for the least count."""
    m = atlas.maps[index]
    start = atlas.nodes[m.line + nearest_node(atlas.nodes, m, poses[0, 0], poses[0, 1])].s
    least, most = rule.number
    wanted = rule.fixed + least + int((most - least + 1) * uniform(seed, _BOXES, 0))
    placed = rule.fixed
    for attempt in range(_BOX_TRIES * most):
        if placed == wanted:
            break
        draws = 1 + 5 * attempt
        s = start + _within(rule.ahead, seed, _BOXES, draws)
        if not (m.closed or 0.0 <= s <= m.length):
            continue
        across = -_room(atlas, index, s, -1.0), _room(atlas, index, s, 1.0)
        x, y, _ = _on_track(atlas, index, s, _within(across, seed, _BOXES, draws + 1))
        box = (
            x,
            y,
            math.pi * uniform(seed, _BOXES, draws + 2),
            _within(rule.size, seed, _BOXES, draws + 3) / 2,
            _within(rule.size, seed, _BOXES, draws + 4) / 2,
        )
        if hits_wall(atlas, m, box) or not _stands_apart(box, poses, boxes[:placed]):
            continue
        if leaves_a_way(atlas, index, box, rule.gap):
            for column in range(len(box)):
                boxes[placed, column] = box[column]
            placed += 1
    return placed >= rule.fixed + least


@kernel
def draw_boxes(
    atlas: Atlas, maps: NDArray, seeds: NDArray, rule: BoxRule, poses: NDArray, boxes: NDArray
) -> int:
    """Write each world's boxes after its fixed ones. Returns a map with too little room, or -1."""
    for n in range(len(seeds)):
        if not _draw_boxes(atlas, maps[n], seeds[n], rule, poses[n], boxes[n]):
            return maps[n]
    return -1


UNUSED = (1e6, 1e6, 0.0, 0.0, 0.0)
"""The row of a box that an episode does not have: no size, and out of all reach."""


class Boxes:
    """The boxes that `environment.obstacles` puts on the track."""

    def __init__(self, obstacles: Obstacles, tracks: list[Track], atlas: Atlas) -> None:
        self._tracks = tracks
        self._atlas = atlas
        rows = [(*box.pose, box.size[0] / 2, box.size[1] / 2) for box in obstacles.fixed]
        self.fixed = np.array(rows, float).reshape(-1, len(UNUSED))
        self._drawn = obstacles.count[1]
        self._undrawn = np.vstack([self.fixed, np.tile(UNUSED, (self._drawn, 1))])
        self._rule = BoxRule(
            len(rows), obstacles.count, obstacles.size, obstacles.ahead, obstacles.gap
        )
        for index, track in enumerate(tracks):
            self._check_fixed(index)
            if self._drawn and track.centerline is None:
                raise UserError(
                    f"environment.obstacles.count: map '{track.name}' has no centerline to draw "
                    "boxes along. List them under environment.obstacles.fixed."
                )

    def _check_fixed(self, index: int) -> None:
        track = self._tracks[index]
        gap = self._rule.gap
        for number, box in enumerate(self.fixed):
            key = f"environment.obstacles.fixed.{number}"
            if not track.is_free(box[None, :2])[0]:
                raise UserError(
                    f"{key}: its centre is in a wall of map '{track.name}', or off the map. "
                    "To see the map, give `check` the flag --plot map.png."
                )
            if track.centerline and not leaves_a_way(self._atlas, index, tuple(box), gap):
                warn(f"{key} leaves less than {gap:g} m on both sides, on map '{track.name}'")

    def draw(self, maps: NDArray, seeds: NDArray, poses: NDArray) -> NDArray:
        """(worlds, boxes, 5) for worlds whose cars start at ``poses``."""
        boxes = self._undrawn[None].repeat(len(seeds), axis=0)
        if not self._drawn:
            return boxes
        crowded = draw_boxes(self._atlas, maps, seeds, self._rule, poses, boxes)
        if crowded >= 0:
            raise UserError(
                f"environment.obstacles: map '{self._tracks[crowded].name}' has no room for "
                f"{self._rule.number[0]} boxes, {BOX_SPACING:g} m apart and each with a "
                "way past. Lower count, size or gap, or widen ahead."
            )
        return boxes


RUN_UP = 30.0
"""m. On an open track, starts leave this much before the finish, or half of the track."""
_OVERLAPPED = {ON_WALL: "a wall", ON_CAR: "another car", ON_BOX: "a box"}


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
    """Draws the starts of episodes."""

    def __init__(self, scenario: Scenario, simulator: Simulator) -> None:
        self._simulator = simulator
        tracks = simulator.tracks
        self._boxes = Boxes(scenario.environment.obstacles, tracks, simulator.atlas)
        self._without_centerline = [track for track in tracks if track.centerline is None]

        vehicles = [scenario.vehicle(name) for name in scenario.agents]
        spawns = [agent.spawn for agent in scenario.agents.values()]
        sets = _spawn_sets(scenario.environment)
        own = np.array([(spawn.ahead, spawn.lateral, spawn.yaw) for spawn in spawns], float)
        ranges = np.stack([own] * len(sets))
        for row, entry in enumerate(sets.values()):
            ranges[row, :, 0] = entry.ahead or own[:, 0]
            ranges[row, :, 1] = entry.lateral or own[:, 1]
        behind = max(-ranges[:, :, 0].min(), 0.0)
        self._rule = CarRule(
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
            found = overlap(atlas, index, poses[placed], sizes, self._boxes.fixed, 0.0)
            if found != CLEAR:
                raise UserError(
                    f"{source}: at {poses[car].round(3).tolist()}, car_{car} overlaps "
                    f"{_OVERLAPPED[found]} on map '{self._simulator.tracks[index].name}'. "
                    "To see the map, give `check` the flag --plot map.png."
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
        if self._without_centerline and self._by_rule.any():
            track = self._without_centerline[0]
            raise UserError(
                f"map '{track.name}' is neither a loop nor a corridor, so it has no centerline to "
                "start on. Set environment.spawn_points, or environment.map_options.centerline. "
                + " ".join(track.notices)
            )
        poses = self._poses[sets, maps]
        atlas = self._simulator.atlas
        drawn = np.where(self._by_rule[sets], sets, -1)
        crowded = draw_cars(atlas, maps, seeds, self._rule, drawn, poses)
        if crowded >= 0:
            raise UserError(
                f"the cars do not fit on map '{self._simulator.tracks[crowded].name}' within their "
                "agents.*.spawn ranges. Widen them, or check the map's resolution."
            )
        return poses
