"""Saying what went wrong in a controller, and on which of its own lines."""

from __future__ import annotations

import math
import traceback
from collections.abc import Mapping
from typing import Any, Collection

import numpy as np

from f110_sb3.controllers.dependencies import is_installed
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, CallTimeout
from f110_sb3.controllers.spec import Command
from f110_sb3.errors import CallError, UserError

_STEER_KEYS = ("steer", "steering_angle", "steering")
_SPEED_KEYS = ("speed", "velocity")
_REAL_LIDAR_BEAMS = 1080
_HUNG = "hung: no answer within"
AT_BREAKPOINT = (
    "stopped at breakpoint(), and no debugger is attached here. To use it, run one case with "
    "`replay --debug`"
)
HOW_TO_IMPORT = (
    "Install it, name its folder in controller.import_path, or run the controller in your own "
    "environment with controller.python. If driving does not need it, add "
    "controller.ignore_imports: [{}]"
)


class ControllerFailure(BaseException):
    """A failure that we have found. Not an ``Exception``, so a controller's handlers pass it on."""

    def __init__(self, message: str, line: str | None = None) -> None:
        """``line`` is ``file:number``. By default the traceback gives it."""
        super().__init__(message)
        self.line = line


class InvalidCommand(ControllerFailure):
    """A controller gave something that is not a command."""


class Unsupported(UserError):
    """The controller needs something that we do not provide.

    That is our gap and not its failure, so it stops the command, even in the middle of an episode.
    """


def command_from(result: Any, speed_first: bool = False) -> Command:
    """Read two finite numbers from a sequence, an array or a mapping."""
    if type(result) is tuple and len(result) == 2:  # the usual case, quickly
        first, second = result
        if isinstance(first, float) and isinstance(second, float) and math.isfinite(first + second):
            return (float(second), float(first)) if speed_first else (float(first), float(second))
    try:
        if isinstance(result, Mapping):
            steer = next(result[key] for key in _STEER_KEYS if key in result)
            speed = next(result[key] for key in _SPEED_KEYS if key in result)
        else:
            if isinstance(result, np.ndarray):
                result = result.ravel().tolist()
            if len(result) != 2:
                raise ValueError
            steer = result[speed_first]
            speed = result[not speed_first]
        steer = _number(steer)
        speed = _number(speed)
    except (TypeError, ValueError, LookupError, StopIteration, OverflowError):
        raise InvalidCommand(f"gave {result!r:.60}, not a steering angle and a speed") from None
    if not (math.isfinite(steer) and math.isfinite(speed)):
        raise InvalidCommand(f"gave NaN or infinity: steering angle {steer}, speed {speed}")
    return steer, speed


def _number(value: Any) -> float:
    if isinstance(value, (str, bytes, complex)):
        raise TypeError
    return float(value.item() if isinstance(value, np.ndarray) else value)


def is_own_file(file: str, sources: Collection[str]) -> bool:
    return file in sources or not (file.startswith("<") or is_installed(file))


def own_line(error: BaseException, sources: Collection[str]) -> str | None:
    """The innermost line of the controller's own code that ``error`` passed through."""
    if isinstance(error, (ControllerFailure, CallTimeout)) and error.line:
        return error.line
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        # Cython names its sources by relative paths, which are nobody's own file.
        if is_own_file(file, sources) and not file.endswith((".pyx", ".pxd", ".pxi")):
            return f"{file}:{number}"
    return None


def is_interruption(error: BaseException) -> bool:
    """Whether it asks the whole command to stop, and only happened to arrive during a call."""
    if not isinstance(error, SystemExit):
        return isinstance(error, KeyboardInterrupt)
    innermost, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return str(innermost.f_globals.get("__name__")).startswith("f110_sb3.training")


def from_exception(
    error: BaseException, sources: Collection[str], beams: int | None = None
) -> CallError:
    """Describe an exception from a controller whose scan has ``beams`` beams."""
    line = own_line(error, sources)
    if isinstance(error, CallTimeout):
        return hang(WATCHDOG.limit, line)
    if isinstance(error, (ControllerFailure, UserError)):
        message = str(error)
    elif isinstance(error, SystemExit):
        message = "exited" if error.code is None else f"exited with {error.code!r}"
    elif type(error).__name__ == "BdbQuit":  # pdb.set_trace() found its input empty
        message = AT_BREAKPOINT
    else:
        message = f"raised {type(error).__name__}: {_text_of(error):.500}".rstrip(": ")
        if advice := _advice(error, beams):
            message = f"{message.rstrip('.')}. {advice}"
    # A lone surrogate could be neither printed nor stored.
    return CallError(message.encode(errors="backslashreplace").decode(), line)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # noqa: BLE001 - the user's own __str__; the error is still reported
        return "(its message cannot be shown)"


def _advice(error: BaseException, beams: int | None) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return HOW_TO_IMPORT.format(error.name.partition(".")[0])
    if isinstance(error, FileNotFoundError):
        return (
            "controller.root sets the working directory, and controller.replace_paths "
            "redirects a path that is written in the code"
        )
    if isinstance(error, (IndexError, ValueError)) and beams and beams < _REAL_LIDAR_BEAMS:
        return (
            f"Its scan has {beams} beams; if it expects more, set its car's "
            f"lidar.beams: {_REAL_LIDAR_BEAMS}"
        )
    return ""


def hang(limit: float, line: str | None) -> CallError:
    return CallError(f"{_HUNG} {limit:.2g} s (controller.time_limit)", line)


def is_hang(error: CallError) -> bool:
    return error.message.startswith(_HUNG)


def describe(error: CallError) -> str:
    return f"{error.message} ({error.line})" if error.line else error.message
