"""Timing f1tenth_gym's ``Simulator``, from a checkout kept outside this repository."""

import importlib
import inspect
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.sim.maps.load import load_track


def _base_classes(checkout: Path) -> Any:
    """The package's ``__init__`` needs an obsolete gym. Its simulator modules do not."""
    folder = checkout / "gym" / "f110_gym"
    if not (folder / "envs" / "base_classes.py").is_file():
        raise SystemExit(f"{checkout} is not a checkout of f1tenth_gym's main branch")
    for name, path in (("f110_gym", folder), ("f110_gym.envs", folder / "envs")):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(path)]
    return importlib.import_module("f110_gym.envs.base_classes")


def peer_timer(checkout: Path, map_path: Path, beams: int) -> Callable[[float], float]:
    """A function from seconds to steps a second. Resets are not timed, and no driver runs."""
    classes = _base_classes(checkout)
    car = classes.RaceCar
    parameters = inspect.signature(car.__init__).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    car.__init__.__defaults__ = tuple((defaults | {"num_beams": beams}).values())
    car.scan_simulator = None  # shared by the class, and built for the last beam count
    simulator = classes.Simulator(Vehicle().model_dump(), 2, 0, 0.01, 0, classes.Integrator.RK4)
    car.scan_simulator.max_range = 12.0
    simulator.set_map(str(map_path), ".png")
    line = load_track(str(map_path), MapOptions()).centerline
    assert line is not None
    poses = np.column_stack([line.points[:-1], np.arctan2(*line.tangents.T[::-1])])
    commands, rng = np.array([[0.0, 2.0], [0.0, 2.0]]), np.random.default_rng(0)

    def rate(seconds: float) -> float:
        steps, spent = 0, 0.0
        while spent < seconds:
            place = rng.integers(len(poses) - 8)
            simulator.reset(poses[[place + 7, place]])
            start = time.perf_counter()
            for _ in range(50):
                scans = simulator.step(commands)["scans"]
            steps, spent = steps + 50, spent + time.perf_counter() - start
        assert np.shape(scans) == (2, beams)
        return steps / spent

    return rate
