"""A batch of worlds, and the stages that move their cars, find contacts and cast lidar."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import Faults
from f110_sb3.config.schema.environment import Environment, Lidar, Randomize
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.host import require_memory, usable_cores
from f110_sb3.sim import stepping, streams
from f110_sb3.sim.atlas import build_atlas
from f110_sb3.sim.dynamics import SPEED, TYRES, YAW, X, Y, vehicle_record
from f110_sb3.sim.faults import FaultInjector
from f110_sb3.sim.jit import kernel, prepare
from f110_sb3.sim.lidar import make_scanner, make_scratch, scan
from f110_sb3.sim.maps.centerline import SPACING
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.pipeline import KernelThreads, PerThread, Stage
from f110_sb3.sim.streams import Categorical, draw_level

_MOST_THREADS = 4
_MICROSECONDS_PER_THREAD = 150
"""With less work than this for each, more threads make a tick slower."""


class CarModel(NamedTuple):
    vehicle: Vehicle
    lidars: Sequence[Lidar]
    """The lidars that it may carry. Each episode chooses one."""
    halts: int
    """The HALT flags of the events that cut a step short."""
    faults: Faults


class Starts(NamedTuple):
    """How some worlds begin, with a row for each."""

    poses: NDArray
    """(n, cars, 3): x, y, yaw."""
    speeds: NDArray
    """(n, cars)."""
    boxes: NDArray
    """(n, boxes, 5): x, y, yaw, half length and half width of each obstacle."""


@kernel
def _write_starts(state: NDArray, ids: NDArray, poses: NDArray, speeds: NDArray) -> None:
    for n in range(len(ids)):
        for c in range(state.shape[1]):
            car = state[ids[n], c]
            car[X] = poses[n, c, 0]
            car[Y] = poses[n, c, 1]
            car[YAW] = poses[n, c, 2]
            car[SPEED] = speeds[n, c]


def _threads_worth_having(settings: Environment, cars: Sequence[CarModel], worlds: int) -> int:
    beams = sum(car.lidars[0].beams for car in cars)
    microseconds = worlds * (len(cars) * (0.5 + 0.15 * settings.action_repeat) + beams / 2e3)
    return max(min(usable_cores(), _MOST_THREADS, int(microseconds / _MICROSECONDS_PER_THREAD)), 1)


def _allocate(
    settings: Environment, cars: Sequence[CarModel], worlds: int, boxes: int
) -> stepping.Worlds:
    latency = (settings.randomize.latency or (0.0, settings.latency))[1]
    delay = latency + max(car.vehicle.steering_delay for car in cars)
    depth = math.ceil(delay / settings.timestep) + 2
    beams = max(lidar.beams for car in cars for lidar in car.lidars)
    shape = (worlds, len(cars))
    require_memory(
        math.prod(shape) * (12 * beams + 16 * depth + 8 * settings.laps),
        f"a batch of {worlds} worlds of {len(cars)} cars with {beams} beams",
        "Lower training.n_envs or environment.lidar_beams.",
    )
    world = np.zeros(worlds, stepping.WORLD)
    for name in ("latency", "lidar_noise", "lidar_dropout"):
        world[name] = getattr(settings, name)
    scans = np.zeros((*shape, beams), np.float32)
    for index, car in enumerate(cars):
        scans[:, index, max(lidar.beams for lidar in car.lidars) :] = np.nan
    return stepping.Worlds(
        world=world,
        car=np.zeros(shape, stepping.CAR),
        state=np.zeros((*shape, 7)),
        vehicle=np.tile(np.stack([vehicle_record(car.vehicle) for car in cars]), (worlds, 1)),
        history=np.zeros((*shape, depth, 2)),
        lap_ends=np.zeros((*shape, settings.laps)),
        scans=scans,
        boxes=np.zeros((worlds, boxes, 5)),
    )


class _Randomizer:
    """Draws the values under `environment.randomize` for each episode."""

    def __init__(self, randomize: Randomize) -> None:
        self.ranges = randomize.model_dump(exclude_none=True, exclude={"tyre", "handling"})
        self._choices: dict[str, NDArray] = {}
        """For each vehicle field that is drawn from a list, its value in each entry."""
        weights = [1.0] * len(randomize.tyres)
        if randomize.tyres:
            self._choices["tyre"] = np.array([TYRES.index(tyre) for tyre in randomize.tyres])
        if handling := randomize.handling:
            self._choices["a_max"] = np.array([entry.a_max for entry in handling])
            self._choices["steering_lag"] = np.array([entry.steering_lag for entry in handling])
            weights = [entry.weight for entry in handling]
        self._categorical = Categorical("tyre", weights or [1.0])

    def draw(
        self, world: NDArray, vehicle: NDArray, ids: NDArray, given: Mapping[str, NDArray]
    ) -> None:
        """Write into the (N,) WORLD and (N, cars) VEHICLE records of the worlds ``ids``."""
        if not (self.ranges or self._choices):
            return
        seeds = world["seed"][ids]
        for name, bounds in self.ranges.items():
            drawn = draw_level(seeds, name, bounds, given.get(name))
            field = "mu" if name == "friction" else name
            if field in Vehicle.model_fields:
                vehicle[field][ids] = drawn[:, None]
            else:
                world[field][ids] = drawn
        if self._choices:
            entries = self._categorical.draw(seeds)
            for field, values in self._choices.items():
                vehicle[field][ids] = values[entries, None]


class Simulator:
    """The physics of many worlds. It knows nothing of tasks, rewards or drivers.

    ``placing``, ``moving`` and ``scanning`` return stages for a ``Pipeline`` to run.
    """

    def __init__(
        self,
        settings: Environment,
        tracks: list[Track],
        cars: Sequence[CarModel],
        worlds: int,
        boxes: int,
        threads: int | None = None,
    ) -> None:
        prepare()
        self.settings = settings
        self.tracks = tracks
        self.cars = cars
        self.worlds = _allocate(settings, cars, worlds, boxes)
        self.commands = np.zeros((worlds, len(cars), 2))
        """The steering angle and speed that each car holds while it moves. They must be finite."""
        self.until = np.zeros(worlds, np.int64)
        """The physics step at which moving leaves each world."""
        self.threads = KernelThreads(
            worlds, threads or _threads_worth_having(settings, cars, worlds)
        )

        reaches = sorted({lidar.range for car in cars for lidar in car.lidars})
        self._atlases = {reach: build_atlas(tracks, reach) for reach in reaches}
        self.atlas = self._atlases[reaches[0]]
        self._randomizer = _Randomizer(settings.randomize)
        self.faults = FaultInjector(self.worlds, [car.faults for car in cars], settings.timestep)
        raw = self.faults.reported_scans
        self.reported_scans = self.worlds.scans if raw is None else raw
        """The scans as users' controllers get them. Those in ``worlds`` are always finite."""
        self._seeds = self.worlds.world["seed"]
        self._noise_seeds = self.worlds.world["noise_seed"]

    def state_arrays(self) -> Mapping[str, NDArray]:
        faults = {f"faults/{name}": array for name, array in self.faults.state_arrays().items()}
        return self.worlds._asdict() | {"commands": self.commands} | faults

    def seed(self, ids: NDArray, seeds: NDArray, given: Mapping[str, NDArray]) -> None:
        """Draw the map and the conditions of new episodes. ``start`` must follow.

        ``given`` has values for some conditions and faults, to use in place of drawn ones.
        """
        if given and (unknown := given.keys() - self._randomizer.ranges.keys() - self.faults.names):
            raise ValueError(f"the scenario has no range for {', '.join(sorted(unknown))}")
        world = self.worlds.world
        self._seeds[ids] = seeds
        self._noise_seeds[ids] = seeds
        if len(self.tracks) > 1:
            world["map"][ids] = streams.uniforms(seeds, "map") * len(self.tracks)
        self._randomizer.draw(world, self.worlds.vehicle, ids, given)
        self.faults.draw(ids, seeds, given)

    def start(self, ids: NDArray, starts: Starts) -> None:
        """Put the cars and the obstacles where they begin. The ``placing`` stage must follow."""
        poses = np.ascontiguousarray(starts.poses, float)
        _write_starts(self.worlds.state, ids, poses, np.ascontiguousarray(starts.speeds, float))
        if self.worlds.boxes.size:
            self.worlds.boxes[ids] = starts.boxes

    def seed_noise(self, ids: NDArray, seeds: NDArray) -> None:
        self._noise_seeds[ids] = seeds

    def placing(self, where: NDArray) -> list[Stage]:
        placing = Stage(stepping.place, where, (self.worlds, self.atlas, self.commands))
        return [placing, *self.faults.placing(where, self.commands)]

    def moving(self, where: NDArray) -> Stage:
        idle = self.settings.idle
        halts = np.array([car.halts for car in self.cars], np.int64)
        timestep = float(self.settings.timestep)
        step = stepping.StepSettings(
            timestep, float(idle.speed_threshold), idle.patience_steps, halts
        )
        arguments = (self.worlds, self.atlas, step, self.commands, self.until)
        return self.faults.moving(Stage(stepping.advance, where, arguments))

    def scanning(self, where: NDArray) -> list[Stage]:
        """``where`` is (N, cars)."""
        stages = []
        for index, car in enumerate(self.cars):
            for carried, lidar in enumerate(car.lidars):
                scanner = make_scanner(lidar, self.settings.lidar_noise_model)
                work = PerThread(functools.partial(make_scratch, scanner))
                arguments = (index, carried, self.worlds, self._atlases[lidar.range], scanner, work)
                usual = Stage(scan, where[:, index], arguments)
                stages += [usual, *self.faults.scanning(usual)]
        return stages

    def lidar_of(self, world: int, car: int) -> Lidar:
        return self.cars[car].lidars[self.worlds.car["lidar"][world, car]]

    def scan_of(self, world: int, car: int) -> NDArray:
        return self.reported_scans[world, car, : self.lidar_of(world, car).beams].copy()

    def mirror_scans(self, ids: NDArray, car: int) -> None:
        for world in ids.tolist():
            beams = slice(self.lidar_of(world, car).beams)
            finite, reported = self.worlds.scans[world, car, beams], self.scan_of(world, car)
            finite[:] = finite[::-1]
            self.reported_scans[world, car, beams] = reported[::-1]

    def room(self, ids: NDArray, car: int, most: NDArray | float, ahead: bool) -> NDArray:
        """The free distance around a car's body, or else straight ``ahead``, up to ``most``."""
        margins = np.full(len(ids), most, float)
        stepping.bisect_margins(self.worlds, self.atlas, ids, car, float(ahead), margins)
        return margins

    def centerline_ahead(self, ids: NDArray, car: int, metres: NDArray) -> tuple[NDArray, NDArray]:
        maps = self.atlas.maps[self.worlds.world["map"][ids]]
        node = self.worlds.car["node"][ids, car] + metres // SPACING
        node = np.where(maps["closed"], node % maps["nodes"], np.minimum(node, maps["nodes"] - 1))
        nodes = self.atlas.nodes[maps["line"] + node.astype(int)]
        return nodes["x"] + 1j * nodes["y"], nodes["dx"] + 1j * nodes["dy"]
