"""Compiling every built-in kernel in one go, so that no command stops to compile halfway."""

import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numba
import numpy as np

from f110_sb3 import reporter
from f110_sb3.config.lookup import parameter_model
from f110_sb3.config.schema.agent import Faults
from f110_sb3.deadline import Deadline
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import warn
from f110_sb3.search.breakage import breakage
from f110_sb3.sim import jit
from f110_sb3.sim.maps.track import digest_of
from f110_sb3.store.files import cache_dir
from f110_sb3.task.observations import OBSERVATION_TERMS
from f110_sb3.task.rewards import REWARD_TERMS

_PARKED = {"agents.car_0.algorithm": "parked", "agents.car_1.algorithm": "parked"}
_EVERY_DRIVER = [
    {"algorithm": name}
    for name, driver in DRIVERS.items()
    if not any(field.is_required() for field in parameter_model(driver).model_fields.values())
]
_STEPS: dict[str, dict[str, object]] = {
    "physics and lidar": {},
    "rewards and observations": {
        "agents.car_0.reward": dict.fromkeys(REWARD_TERMS, True),
        "agents.car_0.observation": dict.fromkeys(OBSERVATION_TERMS, True),
        "agents.car_0.frame_stack": 2,
    },
    "drivers": {"agents.car_1": {"algorithm": "pool", "params": {"members": _EVERY_DRIVER}}},
    "faults": {"agents.car_1.faults": dict.fromkeys(Faults.model_fields, 0.1)},
    "obstacles and threads": {
        "environment.obstacles": {"count": [1, 1]},
        "environment.map": ["circuit", "line_map"],
        "training.threads": 2,
    },
}


def _play(overrides: Mapping[str, object]) -> None:
    scenario = load_scenario("gaplock", _PARKED | dict(overrides))
    batch = Batch(scenario, 2, external=[0] if overrides else [])
    batch.reset(np.arange(2), np.arange(2))
    batch.decoders[0].scale(np.zeros((2, 2)))
    batch.tick()


def _search() -> None:
    """It ends in a rear-end collision, so that the monitor's kernels run too."""
    overrides: dict[str, object]
    overrides = {"agents.car_1.algorithm": "pure_pursuit", "environment.max_steps": 200}
    overrides |= {"agents.car_0.action.max_speed": 0.5, "agents.car_0.spawn.lateral": [0, 0]}
    breakage(load_scenario("gaplock", overrides), [0], budget=400)


def _marker() -> Path:
    sources = (path.read_bytes() for path in sorted(Path(jit.__file__).parents[1].rglob("*.py")))
    kernels = [source for source in sources if b"sim.jit import" in source]
    return cache_dir() / "kernels" / f"ready-{digest_of(numba.__version__, sys.version, *kernels)}"


def _compile_once() -> None:
    marker = _marker()
    if marker.exists():
        return
    steps: dict[str, Callable[[], None]] = {
        name: functools.partial(_play, overrides) for name, overrides in _STEPS.items()
    }
    steps["failures"] = _search
    clock = Deadline()
    title = "Compiling simulator kernels. This takes under a minute, once."
    # On standard error, since a verb's standard output may be a file that it is writing.
    with reporter.reporting(reporter.to_stderr), reporter.step(title), jit.unannounced():
        for number, (name, step) in enumerate(steps.items(), start=1):
            reporter.say(f"{number}/{len(steps)} {name}")
            step()
        reporter.say(f"done in {clock.spent:.0f} s")
    try:
        marker.touch()
    except OSError as error:
        warn(f"cannot cache compiled kernels in {marker.parent} ({error.strerror})")


def before_first_batch() -> None:
    jit.before_first_batch.append(_compile_once)
