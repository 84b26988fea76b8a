"""Saying what went wrong in a controller, and on which of its own lines."""

import math
import traceback
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from f110_sb3.config.schema.controller import USUAL_BEAMS
from f110_sb3.controllers.loading import layout
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, CallTimeout
from f110_sb3.controllers.spec import Command
from f110_sb3.errors import UserError
from f110_sb3.task.driver import Fault

_STEER_KEYS = ("steer", "steering_angle", "steering")
_SPEED_KEYS = ("speed", "velocity")


class ControllerFailure(BaseException):
    """A failure that we have found. Not an ``Exception``, so a controller's handlers pass it on."""

    def __init__(self, message: str, line: str | None = None) -> None:
        """``line`` is ``file:number``. By default the traceback gives it."""
        super().__init__(message)
        self.line = line


class InvalidCommand(ControllerFailure):
    """A controller gave something that is not a command. Its own handlers must not catch this."""


class Unsupported(UserError):
    """The controller needs something that we do not provide.

    That is our gap and not its failure, so it stops the command, even in the middle of an episode.
    """


def command_from(result: Any, speed_first: bool = False) -> Command:
    """Two finite numbers, as a sequence, an array or a mapping."""
    if type(result) is tuple and len(result) == 2:  # the usual case, quickly
        first, second = result
        if isinstance(first, float) and isinstance(second, float) and math.isfinite(first + second):
            return (second, first) if speed_first else result
    try:
        if isinstance(result, Mapping):
            steer = next(result[key] for key in _STEER_KEYS if key in result)
            speed = next(result[key] for key in _SPEED_KEYS if key in result)
        else:
            if isinstance(result, np.ndarray):
                result = result.ravel().tolist()
            steer = result[speed_first]
            speed = result[not speed_first]
        if len(result) != 2 and not isinstance(result, Mapping):
            raise ValueError
        if not type(steer) is type(speed) is float:
            steer = _number(steer)
            speed = _number(speed)
    except (TypeError, ValueError, LookupError, StopIteration, OverflowError):
        raise InvalidCommand(f"gave {result!r:.60}, not a steering angle and a speed") from None
    if not (math.isfinite(steer) and math.isfinite(speed)):
        raise InvalidCommand(f"gave NaN or infinity: steering angle {steer}, speed {speed}")
    return steer, speed


def _number(value: Any) -> float:
    if isinstance(value, str | bytes | complex):
        raise TypeError
    return float(value.item() if isinstance(value, np.ndarray) else value)


def own_line(error: BaseException, files: Collection[str]) -> str | None:
    """The innermost line of the controller's own code that ``error`` passed through."""
    if isinstance(error, (ControllerFailure, CallTimeout)) and error.line:
        return error.line
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        name = frame.f_globals.get("__name__", "")
        if file in files or not (file.startswith("<frozen") or layout.is_library(name, file)):
            return f"{file}:{number}"
    return None


def is_the_hosts(error: BaseException) -> bool:
    """Whether it asks the whole command to stop, and only happened to arrive during a call."""
    if not isinstance(error, SystemExit):
        return isinstance(error, KeyboardInterrupt)
    innermost, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return str(innermost.f_globals.get("__name__")).startswith("f110_sb3.training")


def fault_from(error: BaseException, files: Collection[str], beams: int = USUAL_BEAMS) -> Fault:
    line = own_line(error, files)
    if isinstance(error, CallTimeout):
        return overdue(WATCHDOG.limit, line)
    if isinstance(error, ControllerFailure | UserError):
        return Fault(str(error), line)
    if isinstance(error, SystemExit):
        status = "" if error.code is None else f" with {error.code!r}"
        return Fault(f"exited{status}", line)
    message = f"raised {type(error).__name__}: {error!s:.500}".removesuffix(": ")
    if advice := _advice(error, beams):
        message = f"{message.removesuffix('.')}. {advice}"
    return Fault(message, line)


def _advice(error: BaseException, beams: int) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return (
            "Install it, or name its folder in controller.import_path. If driving does not need "
            f"it, add controller.ignore_imports: [{package}]"
        )
    if isinstance(error, FileNotFoundError):
        return (
            "controller.root sets the working directory, and controller.replace_paths "
            "redirects a path that is written in the code"
        )
    if isinstance(error, IndexError | ValueError) and beams < USUAL_BEAMS:
        return (
            f"Its scan has {beams} beams; if it expects more, set its car's "
            f"lidar.beams: {USUAL_BEAMS}"
        )
    return ""


def overdue(limit: float, line: str | None) -> Fault:
    return Fault(f"hung: no answer within {limit:.2g} s (controller.time_limit)", line)


def describe(fault: Fault) -> str:
    return f"{fault.message} ({fault.line})" if fault.line else fault.message
