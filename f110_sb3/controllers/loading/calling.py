"""What each interface gives a controller, and how it is passed."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from f110_sb3.config.schema.controller import SPEED_FIRST, Controller
from f110_sb3.controllers.faults import command_from
from f110_sb3.controllers.loading import recognise
from f110_sb3.controllers.loading.recognise import Method
from f110_sb3.controllers.spec import Car, Command, Reading, SensorSpec
from f110_sb3.errors import UserError, suggest

Input = Callable[[Reading], Any]
"""Makes one argument. It is the controller's to keep or to change."""


def _scan(reading: Reading) -> NDArray:
    return reading.scans[0].astype(float)


def _field(name: str) -> Input:
    index = Car._fields.index(name)
    return lambda reading: reading.cars[0][index]


_speed = _field("speed")


def _states(reading: Reading) -> NDArray:
    return np.array(reading.cars[0])


def _pose(reading: Reading) -> NDArray:
    car = Car(*reading.cars[0])
    return np.array([car.x, car.y, car.yaw])


def _obs(reading: Reading) -> dict[str, Any]:
    """The keys of f1tenth_benchmarks and of F110_MARL."""
    car = Car(*reading.cars[0])
    scan = _scan(reading)
    return {
        "scan": scan,
        "scans": scan,
        "pose": np.array([car.x, car.y, car.yaw]),
        "vehicle_speed": car.speed,
        "speed": car.speed,
        "velocity": np.array([car.speed * math.cos(car.slip), car.speed * math.sin(car.slip)]),
        "angular_velocity": car.yaw_rate,
        "vehicle_state": np.array(reading.cars[0]),
        "collision": False,
        "lap_complete": False,
        "laptime": reading.time,
        "progress": reading.laps,
    }


def _gym(reading: Reading) -> dict[str, Any]:
    """f1tenth_gym's keys. The controller's own car comes first, as most controllers assume."""
    x, y, _, speed, yaw, yaw_rate, _ = map(list, zip(*reading.cars, strict=True))
    cars = len(x)
    return {
        "ego_idx": 0,
        "scans": [scan.astype(float) for scan in reading.scans],
        "poses_x": x,
        "poses_y": y,
        "poses_theta": yaw,
        "linear_vels_x": speed,
        "linear_vels_y": [0.0] * cars,
        "ang_vels_z": yaw_rate,
        "collisions": np.zeros(cars),
        "lap_times": np.array([reading.time] * cars),
        "lap_counts": np.array([max(reading.laps, 0.0) // 1] * cars),
    }


def _ego_odom(reading: Reading) -> dict[str, float]:
    car = Car(*reading.cars[0])
    return {
        "pose_x": car.x,
        "pose_y": car.y,
        "pose_theta": car.yaw,
        "linear_vel_x": car.speed,
        "linear_vel_y": 0.0,
        "angular_vel_z": car.yaw_rate,
    }


class ActionSpace(Box):
    """The car's limits. Samples come from the global generator, which is the episode's."""

    def sample(self, mask: None = None, probability: None = None) -> NDArray:
        return np.random.uniform(self.low, self.high).astype(self.dtype)


@functools.cache
def action_space(rig: SensorSpec, returns: tuple[str, ...] | None) -> ActionSpace:
    step = -1 if returns == SPEED_FIRST else 1
    return ActionSpace(np.array(rig.low[::step]), np.array(rig.high[::step]), dtype=np.float64)


def _leading(controller: Controller, method: Method, space: Box | None = None) -> list[Input]:
    first, second = [*method.names, "", ""][:2]
    takes_one = bool(first) and not second
    match controller.interface:
        case "obs" | "gym":
            observe = _obs if controller.interface == "obs" else _gym
            if recognise.SPACE.match(first):
                return [lambda reading: space, observe]
            if controller.interface == "gym" and recognise.EGO.match(second):
                return [observe, lambda reading: 0]
            return [observe]
        case "riders":
            if {"ranges", "ego_odom"} <= set(method.names):
                return []
            both = method.name == "process_observation" and not takes_one
            return [_scan, _ego_odom] if both else [_scan]
        case "pose":
            if recognise.STATES.match(first):
                return [_states]
            if first in ("pose", "position"):
                return [_pose]
            return [_field("x"), _field("y"), _field("yaw")]
    return [_scan] if takes_one else [_scan, _speed]


def leading_count(controller: Controller, method: Method) -> int:
    return len(_leading(controller, method))


def named_inputs(
    controller: Controller, method: Method, given: Collection[str]
) -> dict[str, Input]:
    """The arguments after the leading ones that we supply. ``given`` have values already."""
    rest = method.names[leading_count(controller, method) :]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in method.parameters)
    for name in controller.arguments:
        if name not in rest and not takes_any:
            advice = suggest(name, rest)
            raise UserError(f"controller.arguments: {method} takes no constant '{name}'. {advice}")
    named: dict[str, Input] = {}
    for name in rest:
        if name in given or name in controller.arguments:
            continue
        if controller.interface == "riders" and name in ("ranges", "ego_odom"):
            named[name] = _scan if name == "ranges" else _ego_odom
        elif name not in method.required:
            continue
        elif name in ("speed", "velocity", "vel", "v", "current_speed", "current_velocity"):
            named[name] = _speed
        elif recognise.SCAN.match(name):
            named[name] = _scan
        else:
            example = "$waypoints" if "waypoint" in name else "1.0"
            raise UserError(
                f"{method} needs a value for '{name}'. Add to its car: "
                f"controller: {{arguments: {{{name}: {example}}}}}"
            )
    return named


class Caller:
    def __init__(
        self, controller: Controller, method: Method, given: Collection[str], rig: SensorSpec
    ) -> None:
        self._leading = _leading(controller, method, action_space(rig, controller.returns))
        self._named = named_inputs(controller, method, given)
        self._speed_first = controller.returns == SPEED_FIRST

    def call(
        self, method: Callable[..., Any], constants: dict[str, Any], reading: Reading
    ) -> Command:
        if self._named:
            constants = constants | {name: make(reading) for name, make in self._named.items()}
        result = method(*[make(reading) for make in self._leading], **constants)
        return command_from(result, self._speed_first)
