"""The faults of real cars: late commands, slippery patches, and wrong scans and poses.

A fault adds its own stages to a tick, and its own arrays to the state. A scenario without it has
neither, and so pays nothing. Levels are drawn for each car of each world, and a level of 0 gives
exactly the episode that the scenario has without the fault.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import Faults
from f110_sb3.sim import streams
from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.dynamics import SPEED, YAW, YAW_RATE, X, Y
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.lidar import Scanner, drop_beams
from f110_sb3.sim.pipeline import Stage
from f110_sb3.sim.stepping import StepSettings, Worlds, delayed, follow, physics_step
from f110_sb3.sim.streams import bits, draw_level, normal_pair, uniform
from f110_sb3.sim.trigonometry import wrap_angle

LEVELS = np.dtype([(name, "f8") for name in Faults.model_fields])

_IN_MOVING = ("scan_delay", "compute_time", "friction_patches")
_IN_VIEWPOINT = ("scan_delay", "small_opponent")
_NOT_FINITE = ("inf_returns", "nan_returns")
_IN_RETURNS = ("dropout", "dropout_sectors", "zero_returns", *_NOT_FINITE)
_IN_POSE = ("pose_noise", "pose_drift", "pose_jumps")

_PATCH_METRES = 2.0
_PATCH_SHARE = 0.25
_SECTOR_METRES = 0.6
_CAR_MARGIN = 0.1
"""m. A noisy return from a car can seem to come from this far outside it."""
_RADIANS_PER_METRE = 0.2
"""The heading's error for each metre of error in the position."""
_JUMP_SECONDS = 1.0
_JUMP_CHANCE = 0.2

_PATCHES = streams.stream("friction patches")
_SECTORS = streams.stream("dropout sectors")
_RETURNS = streams.stream("bad returns")
_POSE_NOISE = streams.stream("pose noise")
_POSE_DRIFT = streams.stream("pose drift")
_POSE_JUMPS = streams.stream("pose jumps")


class _Past(NamedTuple):
    """Rings with an entry for each recent physics step."""

    commands: NDArray
    """(N, C, depth, 2): what each driver had decided."""
    poses: NDArray
    """(N, C, depth, 4): x, y, and the cosine and sine of the yaw."""


@kernel
def _floor_grid(seed: int, source: int, side: float) -> tuple[float, float, float, float]:
    """A grid of squares, turned and shifted at random so that no wall runs along its lines."""
    angle = math.tau * uniform(seed, source, -1)
    shift_u, shift_v = uniform(seed, source, -2), uniform(seed, source, -3)
    return math.cos(angle) / side, math.sin(angle) / side, shift_u, shift_v


@kernel
def _square_at(grid: tuple[float, float, float, float], x: float, y: float) -> int:
    """A number for the square of the grid that holds a point. It is never negative."""
    cos, sin, shift_u, shift_v = grid
    u = math.floor(cos * x + sin * y + shift_u)
    v = math.floor(cos * y - sin * x + shift_v)
    return (u & 0xFFFFFF) << 24 | v & 0xFFFFFF


@kernel
def _note_pose(state: NDArray, entry: NDArray) -> None:
    entry[0], entry[1] = state[X], state[Y]
    entry[2], entry[3] = math.cos(state[YAW]), math.sin(state[YAW])


@kernel
def _fill_past(i: int, state: NDArray, commands: NDArray, past: _Past) -> None:
    for c in range(state.shape[1]):
        for k in range(past.poses.shape[2]):
            past.commands[i, c, k, 0] = commands[i, c, 0]
            past.commands[i, c, k, 1] = commands[i, c, 1]
            _note_pose(state[i, c], past.poses[i, c, k])


@kernel
def _advance(
    i: int,
    w: Worlds,
    atlas: Atlas,
    settings: StepSettings,
    commands: NDArray,
    until: NDArray,
    levels: NDArray,
    past: _Past,
    scratch: tuple[NDArray, NDArray],
) -> None:
    """As ``stepping.advance``, with late commands and patches. It also notes the poses."""
    sent, usual_mu = scratch
    world, depth = w.world[i], past.poses.shape[2]
    grid = _floor_grid(world.seed, _PATCHES, _PATCH_METRES)
    halted = False
    while world.step < until[i] and not halted:
        for c in range(w.car.shape[1]):
            decided = past.commands[i, c]
            steps_late = levels[i, c].compute_time / settings.timestep
            for k in range(2):
                decided[world.step % depth, k] = commands[i, c, k]
                sent[i, c, k] = delayed(decided, world.step, steps_late, k)
            usual_mu[i, c] = w.vehicle[i, c].mu
            square = _square_at(grid, w.state[i, c, X], w.state[i, c, Y])
            if uniform(world.seed, _PATCHES, square) < _PATCH_SHARE:
                w.vehicle[i, c].mu *= 1.0 - levels[i, c].friction_patches
        halted = physics_step(w, atlas, settings, i, sent[i])
        for c in range(w.car.shape[1]):
            w.vehicle[i, c].mu = usual_mu[i, c]
            _note_pose(w.state[i, c], past.poses[i, c, world.step % depth])


@kernel
def _copy_cars(i: int, w: Worlds, seen: Worlds) -> None:
    for c in range(w.car.shape[1]):
        seen.car[i, c] = w.car[i, c]
        for k in range(w.state.shape[2]):
            seen.state[i, c, k] = w.state[i, c, k]


@kernel
def _set_viewpoint(
    i: int, c: int, w: Worlds, seen: Worlds, levels: NDArray, poses: NDArray, timestep: float
) -> None:
    """Make ``seen`` the world as the lidar of car ``c`` shows it: earlier, and with small cars."""
    _copy_cars(i, w, seen)
    steps_ago, side = levels[i, c].scan_delay / timestep, levels[i, c].small_opponent
    step = w.world[i].step
    for other in range(w.car.shape[1]):
        body, visible = w.vehicle[i, other], seen.vehicle[i, other]
        visible.length = min(body.length, side) if side > 0.0 else body.length
        visible.width = min(body.width, side) if side > 0.0 else body.width
        if steps_ago > 0.0:
            state, ring = seen.state[i, other], poses[i, other]
            state[X] = delayed(ring, step, steps_ago, 0)
            state[Y] = delayed(ring, step, steps_ago, 1)
            cos, sin = delayed(ring, step, steps_ago, 2), delayed(ring, step, steps_ago, 3)
            state[YAW] = math.atan2(sin, cos)


@kernel
def _is_on_another_car(w: Worlds, i: int, c: int, x: float, y: float) -> bool:
    for other in range(w.car.shape[1]):
        if other != c and not w.car[i, other].absent:
            state, body = w.state[i, other], w.vehicle[i, other]
            radius = math.hypot(body.length, body.width) / 2 + _CAR_MARGIN
            if math.hypot(x - state[X], y - state[Y]) < radius:
                return True
    return False


@kernel
def _drop_sectors(w: Worlds, i: int, c: int, lidar: Scanner, share: float, scan: NDArray) -> None:
    """Lose the returns from some stretches of wall, which stay the same all through an episode."""
    seed, state = w.world[i].seed, w.state[i, c]
    grid = _floor_grid(seed, _SECTORS, _SECTOR_METRES)
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    for k in range(len(scan)):
        ahead, left = lidar.offset + scan[k] * lidar.cos[k], scan[k] * lidar.sin[k]
        x, y = state[X] + cos * ahead - sin * left, state[Y] + sin * ahead + cos * left
        is_dark = uniform(seed, _SECTORS, _square_at(grid, x, y)) < share
        if is_dark and not _is_on_another_car(w, i, c, x, y):
            scan[k] = lidar.reach


@kernel
def _spoil_returns(
    i: int, c: int, carried: int, w: Worlds, lidar: Scanner, levels: NDArray, reported: NDArray
) -> None:
    """Infinity and NaN go into ``reported`` alone. In ``w.scans`` those beams are simply lost."""
    if w.car[i, c].lidar != carried:
        return
    level, scan = levels[i, c], w.scans[i, c, : lidar.beams]
    if level.dropout_sectors > 0.0:
        _drop_sectors(w, i, c, lidar, level.dropout_sectors, scan)
    draw = bits(w.world[i].noise_seed, _RETURNS + c, w.world[i].step)
    drop_beams(scan, level.dropout, draw, lidar.reach)
    drop_beams(scan, level.zero_returns, draw + 1, 0.0)
    drop_beams(scan, level.inf_returns, draw + 2, lidar.reach)
    drop_beams(scan, level.nan_returns, draw + 3, lidar.reach)
    raw = reported[i, c, : lidar.beams]
    for k in range(len(scan)):
        raw[k] = scan[k]
    drop_beams(raw, level.inf_returns, draw + 2, math.inf)
    drop_beams(raw, level.nan_returns, draw + 3, math.nan)


@kernel
def _displace(state: NDArray, metres: float, seed: int, source: int, index: int) -> None:
    """Move a pose in a random direction, and turn it either way."""
    direction = math.tau * uniform(seed, source, 3 * index)
    state[X] += metres * math.cos(direction)
    state[Y] += metres * math.sin(direction)
    state[YAW] += metres * _RADIANS_PER_METRE * (2.0 * uniform(seed, source, 3 * index + 1) - 1.0)


@kernel
def _estimate_pose(
    i: int, c: int, w: Worlds, believed: Worlds, atlas: Atlas, levels: NDArray, timestep: float
) -> None:
    """Make ``believed`` the world with car ``c`` where its localisation puts it."""
    _copy_cars(i, w, believed)
    world, level, state = w.world[i], levels[i, c], believed.state[i, c]
    if level.pose_noise == level.pose_drift == level.pose_jumps == 0.0:
        return
    seconds = world.step * timestep
    _displace(state, level.pose_drift * seconds, world.seed, _POSE_DRIFT + c, 0)
    window = int(seconds / _JUMP_SECONDS + 1e-9)
    if uniform(world.seed, _POSE_JUMPS + c, 3 * window + 2) < _JUMP_CHANCE:
        _displace(state, level.pose_jumps, world.seed, _POSE_JUMPS + c, window)

    for_x, for_y = normal_pair(world.noise_seed, _POSE_NOISE + c, 3 * world.step)
    for_yaw, for_yaw_rate = normal_pair(world.noise_seed, _POSE_NOISE + c, 3 * world.step + 1)
    for_speed, _ = normal_pair(world.noise_seed, _POSE_NOISE + c, 3 * world.step + 2)
    state[X] += level.pose_noise * for_x
    state[Y] += level.pose_noise * for_y
    state[SPEED] += level.pose_noise * for_speed
    state[YAW] = wrap_angle(state[YAW] + level.pose_noise * _RADIANS_PER_METRE * for_yaw)
    state[YAW_RATE] += level.pose_noise * _RADIANS_PER_METRE * for_yaw_rate

    place = believed.car[i, c]
    place.progress += follow(atlas.nodes, atlas.maps[world.map], place, state[X], state[Y])


class FaultInjector:
    """Draws the levels of every car's faults, and gives the stages that apply them."""

    def __init__(self, worlds: Worlds, cars: Sequence[Faults], timestep: float) -> None:
        self._worlds = worlds
        self._cars = cars
        self._timestep = timestep
        self._levels = np.zeros(worlds.car.shape, LEVELS)
        self._drawn = [
            (car, name)
            for car, faults in enumerate(cars)
            for name in Faults.model_fields
            if faults.worst(name)
        ]
        longest = max(faults.worst("scan_delay", "compute_time") for faults in cars)
        ring = (*worlds.car.shape, math.ceil(longest / timestep) + 2)
        self._past = _Past(np.zeros((*ring, 2)), np.zeros((*ring, 4)))
        self._changes_moving = self._any_car_has(_IN_MOVING)

        self.reported_scans = worlds.scans.copy() if self._any_car_has(_NOT_FINITE) else None
        """The scans with their infinities and NaNs, if they can have any."""
        self.believed = {
            car: self._with_own_cars() for car, faults in enumerate(cars) if faults.worst(*_IN_POSE)
        }
        """For each car with a wrong pose, the worlds as that car takes them to be."""

    def _any_car_has(self, names: tuple[str, ...]) -> bool:
        return any(faults.worst(*names) for faults in self._cars)

    def _with_own_cars(self) -> Worlds:
        """The same worlds, with separate arrays for what a fault may misrepresent."""
        w = self._worlds
        return w._replace(state=w.state.copy(), car=w.car.copy(), vehicle=w.vehicle.copy())

    @property
    def names(self) -> set[str]:
        """The faults that some car has."""
        return {name for _, name in self._drawn}

    def state_arrays(self) -> dict[str, NDArray]:
        # An array for each level, so that a fault which is added later changes no saved state.
        arrays = {f"car_{car}/{name}": self._levels[name][:, car] for car, name in self._drawn}
        if self._changes_moving:
            arrays |= {"past_commands": self._past.commands, "past_poses": self._past.poses}
        if self.reported_scans is not None:
            arrays["reported_scans"] = self.reported_scans
        for car, believed in self.believed.items():
            arrays |= {f"car_{car}/state": believed.state, f"car_{car}/car": believed.car}
        return arrays

    def draw(self, ids: NDArray, seeds: NDArray, given: Mapping[str, NDArray]) -> None:
        for car, name in self._drawn:
            bounds = getattr(self._cars[car], name)
            level = draw_level(seeds, f"car_{car} {name}", bounds, given.get(name))
            self._levels[name][ids, car] = level

    def placing(self, where: NDArray, commands: NDArray) -> list[Stage]:
        arguments = (self._worlds.state, commands, self._past)
        return [Stage(_fill_past, where, arguments)] if self._changes_moving else []

    def moving(self, usual: Stage) -> Stage:
        """The stage that takes the place of ``stepping.advance``."""
        if not self._changes_moving:
            return usual
        scratch = (np.zeros((*self._levels.shape, 2)), np.zeros(self._levels.shape))
        return Stage(_advance, usual.where, (*usual.arguments, self._levels, self._past, scratch))

    def scanning(self, usual: Stage) -> list[Stage]:
        """The stages that follow ``lidar.scan`` for one car and one lidar."""
        car, carried, _, atlas, scanner, work = usual.arguments
        assert isinstance(car, int)
        faults, seen, stages = self._cars[car], self._worlds, []
        if faults.worst(*_IN_VIEWPOINT):
            # The true scan is still taken first, since rewards use the clearance that it finds.
            seen = self._with_own_cars()
            viewpoint = (car, self._worlds, seen, self._levels, self._past.poses, self._timestep)
            stages.append(Stage(_set_viewpoint, usual.where, viewpoint))
            stages.append(usual._replace(arguments=(car, carried, seen, atlas, scanner, work)))
        if faults.worst(*_IN_RETURNS) or self.reported_scans is not None:
            reported = seen.scans if self.reported_scans is None else self.reported_scans
            returns = (car, carried, seen, scanner, self._levels, reported)
            stages.append(Stage(_spoil_returns, usual.where, returns))
        return stages

    def localising(self, where: NDArray, atlas: Atlas) -> list[Stage]:
        rest = (atlas, self._levels, self._timestep)
        return [
            Stage(_estimate_pose, where, (car, self._worlds, believed, *rest))
            for car, believed in self.believed.items()
        ]
