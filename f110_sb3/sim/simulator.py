"""A batch of worlds: moves cars, finds contacts and casts lidar."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.host import require_memory, usable_cores
from f110_sb3.sim import stepping, streams
from f110_sb3.sim.atlas import build_atlas
from f110_sb3.sim.conditions import Conditions
from f110_sb3.sim.dynamics import vehicle_record
from f110_sb3.sim.lidar import beam_angles, make_lidar, make_scratch
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.threads import KernelThreads

_MOST_THREADS = 4
_MICROSECONDS_PER_THREAD = 150
"""Less work than this does not repay waking a thread."""


class Starts(NamedTuple):
    """How some worlds begin, with a row for each."""

    poses: NDArray
    """(n, cars, 3): x, y, yaw."""
    speeds: NDArray
    """(n, cars)."""
    boxes: NDArray
    """(n, boxes, 5): x, y, yaw, half length and half width of each obstacle."""


class Simulator:
    def __init__(
        self,
        settings: Environment,
        tracks: list[Track],
        vehicles: list[Vehicle],
        worlds: int,
        halts: list[int] | None = None,
        threads: int | None = None,
    ) -> None:
        """``halts`` holds the HALT flags of each car; by default nothing cuts a step short."""
        cars = len(vehicles)
        latency = (settings.randomize.latency or (0.0, settings.latency))[1]
        delay = latency + max(vehicle.steering_delay for vehicle in vehicles)
        depth = math.ceil(delay / settings.timestep) + 2
        require_memory(
            worlds * cars * (12 * settings.lidar_beams + 16 * depth + 8 * settings.laps),
            f"a batch of {worlds} worlds of {cars} cars with {settings.lidar_beams} beams",
            "Lower training.n_envs or environment.lidar_beams.",
        )
        self.settings, self.tracks = settings, tracks
        self.atlas = build_atlas(tracks, settings.lidar_range)
        self.lidar = make_lidar(
            settings.lidar_beams, settings.lidar_fov, settings.lidar_range, settings.lidar_offset
        )
        self.angles = beam_angles(settings.lidar_beams, settings.lidar_fov)
        self.worlds = stepping.Worlds(
            world=np.zeros(worlds, stepping.WORLD),
            car=np.zeros((worlds, cars), stepping.CAR),
            state=np.zeros((worlds, cars, 7)),
            vehicle=np.tile(np.stack([vehicle_record(v) for v in vehicles]), (worlds, 1)),
            history=np.zeros((worlds, cars, depth, 2)),
            lap_ends=np.zeros((worlds, cars, settings.laps)),
            scans=np.zeros((worlds, cars, settings.lidar_beams), np.float32),
        )
        for name in ("latency", "lidar_noise", "lidar_dropout"):
            self.worlds.world[name] = getattr(settings, name)
        self._conditions = Conditions(settings.randomize)
        idle, flags = settings.idle, np.array(halts or [0] * cars, np.int64)
        clock = stepping.Clock(settings.timestep, idle.speed_threshold, idle.patience_steps, flags)

        if threads is None:
            cost = (
                worlds * cars * (0.5 + 0.15 * settings.action_repeat + settings.lidar_beams / 2e3)
            )
            threads = min(usable_cores(), _MOST_THREADS, int(cost / _MICROSECONDS_PER_THREAD))
        self.commands = np.zeros((worlds, cars, 2))
        """The steering angle and speed that each car holds during ``step``. They must be finite."""
        self.until = np.zeros(worlds, np.int64)
        """The physics step at which ``step`` leaves each world."""
        self._work = make_scratch(self.lidar)
        fixed, given = (self.worlds, self.atlas, self.lidar, clock), (self.commands, self.until)
        shares = [(*fixed, make_scratch(self.lidar), *given) for _ in range(max(threads, 1))]
        self._threads = KernelThreads(stepping.advance, shares)

    def seed(self, ids: NDArray, seeds: NDArray) -> None:
        """Draw the map and the conditions of new episodes. ``place`` must follow."""
        world = self.worlds.world
        world["seed"][ids] = seeds
        if len(self.tracks) > 1:
            world["map"][ids] = streams.uniforms(seeds, "map") * len(self.tracks)
        self._conditions.draw(world, self.worlds.vehicle, ids, seeds)

    def place(self, ids: NDArray, poses: NDArray) -> None:
        """Start worlds ``ids`` from rest. ``poses`` is (len(ids), cars, 3): x, y, yaw."""
        stepping.place(self.worlds, self.atlas, self.lidar, self._work, ids, poses)

    def step(self) -> None:
        """Move every world to ``until``, or to its first halting event, and scan."""
        self._threads.run()
