"""What each interface gives a controller, and how it is passed."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Callable, Collection

import numpy as np

from f110_sb3.controllers.call_errors import Unsupported, command_from
from f110_sb3.controllers.loading import recognise
from f110_sb3.controllers.loading.recognise import CommandMethod
from f110_sb3.controllers.sandbox import rng
from f110_sb3.controllers.spec import SPEED_FIRST, Car, Command, Reading, SensorSpec
from f110_sb3.errors import UserError, suggest

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller

Input = Callable[[Reading], Any]
"""Makes one argument. It is the controller's to keep or to change."""


def _scan(reading: Reading) -> np.ndarray:
    return reading.scans[0].astype(float)


def _field(name: str) -> Input:
    index = Car._fields.index(name)
    return lambda reading: reading.cars[0][index]


_speed = _field("speed")


def _states(reading: Reading) -> np.ndarray:
    return np.array(reading.cars[0])


def _pose(reading: Reading) -> np.ndarray:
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
    x, y, _, speed, yaw, yaw_rate, _ = map(list, zip(*reading.cars))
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


def _opponent_poses(reading: Reading) -> np.ndarray:
    others = [Car(*car) for car in reading.cars[1:]]
    return np.array([[car.x, car.y, car.yaw] for car in others]).reshape(-1, 3)


INPUTS: dict[str, Input] = {
    **{name: _field(name) for name in ("x", "y", "yaw", "speed")},
    "scan": _scan,
    "pose": _pose,
    "obs": _obs,
    "opponent_poses": _opponent_poses,
}
"""The placeholders that `arguments` may use for a call's inputs."""


def _sample(low: np.ndarray, high: np.ndarray, *mask: object, **named: object) -> np.ndarray:
    return np.random.uniform(low, high)


@functools.lru_cache(maxsize=None)
def action_space(sensors: SensorSpec, returns: tuple[str, ...] | None) -> Any:
    """A Gymnasium ``Box`` of the car's limits, whose samples come from the episode's generator."""
    try:
        with rng.suspended():
            from gymnasium.spaces import Box
    except ImportError as error:
        raise Unsupported("an action space needs gymnasium in controller.python") from error
    step = -1 if returns == SPEED_FIRST else 1
    space = Box(np.array(sensors.low[::step]), np.array(sensors.high[::step]), dtype=np.float64)
    vars(space)["sample"] = functools.partial(_sample, space.low, space.high)
    return space


def _leading(
    interface: str | None, method: CommandMethod, space: Callable[[], Any] | None = None
) -> list[Input]:
    """The arguments that an interface passes by position. ``space`` makes the action space."""
    first, second = [*method.names, "", ""][:2]
    takes_one = bool(first) and not second
    if interface in ("obs", "gym"):
        observe = _obs if interface == "obs" else _gym
        if recognise.SPACE.match(first):
            return [lambda reading: space and space(), observe]
        if interface == "gym" and recognise.EGO.match(second):
            return [observe, lambda reading: 0]
        return [observe]
    if interface == "riders":
        if {"ranges", "ego_odom"} <= set(method.names):
            return []
        both = method.name == "process_observation" and not takes_one
        return [_scan, _ego_odom] if both else [_scan]
    if interface == "pose":
        if recognise.STATES.match(first):
            return [_states]
        if first in ("pose", "position"):
            return [_pose]
        return [_field("x"), _field("y"), _field("yaw")]
    return [_scan] if takes_one else [_scan, _speed]


def leading_count(interface: str | None, method: CommandMethod) -> int:
    return len(_leading(interface, method))


def named_inputs(
    controller: Controller, method: CommandMethod, given: Collection[str]
) -> dict[str, Input]:
    """The arguments after the leading ones that we supply. ``given`` have values already."""
    rest = method.names[leading_count(controller.interface, method) :]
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
    """Passes a reading to a controller's method as its interface expects, and reads the command."""

    def __init__(
        self,
        controller: Controller,
        method: CommandMethod,
        given: Collection[str],
        sensors: SensorSpec,
    ) -> None:
        space = functools.partial(action_space, sensors, controller.returns)
        self._leading = _leading(controller.interface, method, space)
        self._named = named_inputs(controller, method, given)
        self._speed_first = controller.returns == SPEED_FIRST

    def call(
        self, method: Callable[..., Any], constants: dict[str, Any], reading: Reading
    ) -> Command:
        if self._named:
            constants = {**constants, **{name: make(reading) for name, make in self._named.items()}}
        result = method(*[make(reading) for make in self._leading], **constants)
        return command_from(result, self._speed_first)
