"""Moving one world: physics steps, progress along the centerline, laps and contacts.

In a kernel, ``w`` is the batch's ``Worlds``, ``i`` a world, ``c`` a car and ``m`` a MAP record.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim import contact
from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW, YAW_RATE, X, Y, drive
from f110_sb3.sim.jit import kernel


@kernel
def _along(node: Any, x: float, y: float) -> float:
    return (x - node.x) * node.dx + (y - node.y) * node.dy


@kernel
def nearest_node(nodes: NDArray, m: Any, x: float, y: float) -> int:
    best, best_square = 0, 1e300
    for i in range(m.nodes):
        square = (x - nodes[m.line + i].x) ** 2 + (y - nodes[m.line + i].y) ** 2
        if square < best_square:
            best, best_square = i, square
    return best


@kernel
def follow(nodes: NDArray, m: Any, car: Any, x: float, y: float) -> float:
    """Slide the car's place on the centerline after it. Returns the distance gained.

    The search is local, so a nearby leg of a hairpin cannot capture the car.
    """
    if m.nodes == 0:
        return 0.0
    index, top = car.node, m.nodes - 1
    for _ in range(m.nodes):
        if index < top or m.closed:
            after = index + 1 if index < top else 0
            if _along(nodes[m.line + after], x, y) >= 0.0:
                index = after
                continue
        break
    for _ in range(m.nodes):
        if _along(nodes[m.line + index], x, y) >= 0.0 or not (index > 0 or m.closed):
            break
        index = index - 1 if index > 0 else top
    node = nodes[m.line + index]
    along = _along(node, x, y)
    s = node.s + (min(along, node.length) if index < top or m.closed else along)
    gained = s - car.s
    if m.closed and abs(gained) > m.length / 2:
        gained += m.length if gained < 0.0 else -m.length
    car.node, car.s, car.track_yaw = index, s, node.yaw
    car.lateral = (y - node.y) * node.dx - (x - node.x) * node.dy
    return gained


@kernel
def crosses_finish(m: Any, x0: float, y0: float, x1: float, y1: float) -> bool:
    ex, ey = m.fx1 - m.fx0, m.fy1 - m.fy0
    before = ex * (y0 - m.fy0) - ey * (x0 - m.fx0)
    after = ex * (y1 - m.fy0) - ey * (x1 - m.fx0)
    if (before > 0.0) == (after > 0.0):
        return False
    return bool(0.0 <= (x1 - m.fx0) * ex + (y1 - m.fy0) * ey <= ex * ex + ey * ey)


LONGEST_STEP = 0.01
"""s. A longer physics step is taken in parts, so that results do not depend on it."""

WORLD = np.dtype(
    [(name, "i8") for name in ("seed", "noise_seed", "step", "map")]
    + [(name, "f8") for name in ("latency", "lidar_noise", "lidar_dropout")]
)
"""``noise_seed`` is the episode's seed too, until a fork asks for fresh noise."""
CAR = np.dtype(
    [(name, "i8") for name in ("absent", "contact", "crash_step", "finished", "slow_steps")]
    + [(name, "i8") for name in ("node", "laps", "lidar")]
    + [(name, "f8") for name in ("s", "progress", "lateral", "track_yaw", "clearance")]
)
"""``lidar`` is an index among the lidars that the car may carry."""


class Worlds(NamedTuple):
    """Everything that changes. N worlds of C cars."""

    world: NDArray
    """(N,) of WORLD."""
    car: NDArray
    """(N, C) of CAR."""
    state: NDArray
    """(N, C, 7)."""
    vehicle: NDArray
    """(N, C) of VEHICLE."""
    history: NDArray
    """(N, C, depth, 2): a ring of the commands of recent physics steps."""
    lap_ends: NDArray
    """(N, C, laps): the time at which each lap was completed."""
    scans: NDArray
    """(N, C, beams), with as many beams as the largest lidar has."""
    boxes: NDArray
    """(N, boxes, 5): each obstacle as a ``contact.Body``."""


class StepSettings(NamedTuple):
    """The physics step, and the events that cut a world's control period short."""

    timestep: float
    slow_speed: float
    slow_steps: int
    halts: NDArray
    """(C,): for each car, a sum of the HALT flags."""


HALT_CONTACT, HALT_FINISH, HALT_SLOW = 1, 2, 4
"""Stop when this car crashes; when it finishes; when all cars so flagged have been slow."""


@kernel
def car_body(w: Worlds, i: int, c: int) -> contact.Body:
    state, p = w.state[i, c], w.vehicle[i, c]
    return state[X], state[Y], state[YAW], p.length / 2, p.width / 2


@kernel
def box_body(w: Worlds, i: int, k: int) -> contact.Body:
    box = w.boxes[i, k]
    return box[0], box[1], box[2], box[3], box[4]


@kernel
def delayed(history: NDArray, step: int, steps_ago: float, column: int) -> float:
    """A value from a ring of past physics steps. A delay between two steps blends them."""
    whole = int(steps_ago + 1e-9)
    newer = history[(step - whole) % len(history), column]
    if steps_ago - whole < 1e-9:
        return newer
    older = history[(step - whole - 1) % len(history), column]
    return newer + (older - newer) * (steps_ago - whole)


@kernel
def _count_laps(w: Worlds, m: Any, i: int, c: int, crossed: bool, time: float) -> None:
    car = w.car[i, c]
    if not m.closed:
        done, needed = crossed, 1
    elif m.has_finish:
        done, needed = crossed and car.progress > (car.laps + 0.5) * m.length, w.lap_ends.shape[2]
    else:
        done, needed = car.progress >= (car.laps + 1) * m.length, w.lap_ends.shape[2]
    if done:
        w.lap_ends[i, c, car.laps] = time
        car.laps += 1
        car.finished = car.laps == needed


@kernel
def _move(w: Worlds, atlas: Atlas, i: int, c: int, timestep: float, parts: int) -> None:
    world, car, state, p = w.world[i], w.car[i, c], w.state[i, c], w.vehicle[i, c]
    m = atlas.maps[world.map]
    steer = delayed(w.history[i, c], world.step, (world.latency + p.steering_delay) / timestep, 0)
    speed = delayed(w.history[i, c], world.step, world.latency / timestep, 1)
    x, y = state[X], state[Y]
    drive(state, steer, speed, p, timestep / parts)
    car.progress += follow(atlas.nodes, m, car, state[X], state[Y])
    if not car.finished:
        crossed = m.has_finish != 0 and crosses_finish(m, x, y, state[X], state[Y])
        _count_laps(w, m, i, c, crossed, (world.step + 1) * timestep)


@kernel
def _find_contacts(w: Worlds, atlas: Atlas, i: int) -> None:
    """Mark the cars that crash in this physics step. A wreck stays put, as an obstacle."""
    cars, step = w.car[i], w.world[i].step + 1
    for c in range(len(cars)):
        if cars[c].absent or cars[c].contact:
            continue
        body, kind = car_body(w, i, c), contact.NONE
        if contact.hits_wall(atlas, atlas.maps[w.world[i].map], body):
            kind |= contact.WALL
        for box in range(w.boxes.shape[1]):
            kind |= contact.WALL * contact.bodies_overlap(body, box_body(w, i, box))
        for other in range(len(cars)):
            if other != c and not cars[other].absent:
                kind |= contact.CAR * contact.bodies_overlap(body, car_body(w, i, other))
        if kind:
            cars[c].contact, cars[c].crash_step = kind, step
            w.state[i, c, SPEED] = w.state[i, c, YAW_RATE] = 0.0


@kernel
def physics_step(
    w: Worlds, atlas: Atlas, settings: StepSettings, i: int, commands: NDArray
) -> bool:
    """Returns whether a halting event happened."""
    world, cars = w.world[i], w.car[i]
    parts, finished = settings.timestep / LONGEST_STEP, 0
    for c in range(len(cars)):
        slot = w.history[i, c, world.step % w.history.shape[2]]
        slot[0], slot[1] = commands[c, 0], commands[c, 1]
        # Moving at most half a body at a time, a car cannot jump over a thin wall or a car.
        p = w.vehicle[i, c]
        parts = max(
            parts, 2 * abs(w.state[i, c, SPEED]) * settings.timestep / min(p.length, p.width)
        )
        finished -= cars[c].finished * (settings.halts[c] & HALT_FINISH)
    whole = max(math.ceil(parts - 1e-9), 1)
    for _ in range(whole):
        for c in range(len(cars)):
            if not (cars[c].absent or cars[c].contact):
                _move(w, atlas, i, c, settings.timestep, whole)
        _find_contacts(w, atlas, i)
    world.step += 1

    crashed, least_slow = False, 1 << 62
    for c in range(len(cars)):
        car = cars[c]
        car.slow_steps = (
            car.slow_steps + 1 if abs(w.state[i, c, SPEED]) < settings.slow_speed else 0
        )
        finished += car.finished * (settings.halts[c] & HALT_FINISH)
        crashed |= settings.halts[c] & HALT_CONTACT != 0 and car.crash_step == world.step
        if settings.halts[c] & HALT_SLOW and not car.absent:
            least_slow = min(least_slow, car.slow_steps)
    return crashed or finished > 0 or least_slow == settings.slow_steps


@kernel
def advance(
    i: int, w: Worlds, atlas: Atlas, settings: StepSettings, commands: NDArray, until: NDArray
) -> None:
    """Run a world up to its physics step ``until``, or to its first halting event."""
    while w.world[i].step < until[i]:
        if physics_step(w, atlas, settings, i, commands[i]):
            break


@kernel
def place(i: int, w: Worlds, atlas: Atlas, commands: NDArray) -> None:
    """Begin from the poses and speeds in ``w.state``, as if each car had been driving straight."""
    w.world[i].step = 0
    m = atlas.maps[w.world[i].map]
    for c in range(w.car.shape[1]):
        car = w.car[i, c]
        state = w.state[i, c]
        if car.absent:
            state[SPEED] = 0.0
        state[STEER] = state[YAW_RATE] = state[SLIP] = 0.0
        commands[i, c, 0] = 0.0
        commands[i, c, 1] = state[SPEED]
        for k in range(w.history.shape[2]):
            w.history[i, c, k, 0] = 0.0
            w.history[i, c, k, 1] = state[SPEED]
        for k in range(w.lap_ends.shape[2]):
            w.lap_ends[i, c, k] = 0.0
        car.contact = car.crash_step = car.finished = car.slow_steps = car.laps = 0
        car.progress = car.s = car.lateral = car.track_yaw = 0.0
        car.node = nearest_node(atlas.nodes, m, state[X], state[Y])
        follow(atlas.nodes, m, car, state[X], state[Y])


@kernel
def _fits(w: Worlds, atlas: Atlas, i: int, car: int, around: float, ahead: float) -> bool:
    """Whether the car, grown by these margins, is clear of walls and obstacles."""
    x, y, yaw, half_length, half_width = car_body(w, i, car)
    x += ahead / 2 * math.cos(yaw)
    y += ahead / 2 * math.sin(yaw)
    body = x, y, yaw, half_length + around + ahead / 2, half_width + around
    for box in range(w.boxes.shape[1]):
        if w.boxes[i, box, 3] > 0.0 and contact.bodies_overlap(body, box_body(w, i, box)):
            return False
    return not contact.hits_wall(atlas, atlas.maps[w.world[i].map], body)


@kernel
def bisect_margins(
    w: Worlds, atlas: Atlas, ids: NDArray, car: int, forward: float, margins: NDArray
) -> None:
    """Lower each margin until it fits: all round the car, or with ``forward`` 1 just ahead."""
    for n in range(len(ids)):
        low = 0.0
        high = margins[n]
        tried = high
        for _ in range(10):  # halvings
            if _fits(w, atlas, ids[n], car, tried * (1.0 - forward), tried * forward):
                low = tried
            else:
                high = tried
            if low == high:
                break
            tried = (low + high) / 2
        margins[n] = high
