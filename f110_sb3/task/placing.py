"""The kernels that find room on a track for cars and for boxes."""

import math
from typing import NamedTuple

from numpy.typing import NDArray

from f110_sb3.sim.atlas import Atlas, is_free, to_image
from f110_sb3.sim.contact import Body, bodies_overlap, hits_wall
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.progress import nearest_node
from f110_sb3.sim.streams import stream, uniform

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
    """What the last of ``poses`` stands on, on the map ``index``."""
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
