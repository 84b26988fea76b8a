"""The `process` interface: a program for each episode, with a line of JSON each way for a call."""

import contextlib
import itertools
import json
import os
import select
import subprocess
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic_core

from f110_sb3.controllers import call_errors
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.runners import children
from f110_sb3.controllers.sandbox.sandbox import open_log
from f110_sb3.controllers.spec import (
    SPEED_FIRST,
    Car,
    Command,
    ControllerSpec,
    EpisodeState,
    Observations,
    Reading,
    Replies,
    start_of,
)
from f110_sb3.errors import CallError, UserError

_START_GRACE = 10
"""The first answer may take this many time limits."""
_EXIT_WAIT = 0.05
"""s. How long a program has to end by itself, once its input has."""
_LONGEST_LINE = 1_000_000


class _Program:
    """One episode's process."""

    def __init__(self, spec: ControllerSpec, state: EpisodeState) -> None:
        self.start = start_of(state)
        self._spec = spec
        self._log = open_log(spec.log)
        values = spec.placeholders[state["map"]] | {"seed": state["seed"]}
        self._params = building.filled(spec.params | state["drawn"], values)
        command = [str(word) for word in building.filled(spec.controller.command, values)]
        try:
            self._process = children.start(
                command,
                cwd=spec.folder,
                env={"F110_SEED": str(state["seed"]), "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
            )
        except OSError as error:
            is_beside = "/" not in command[0] and Path(spec.folder, command[0]).exists()
            advice = f". Write ./{command[0]}" if is_beside else ""
            raise UserError(
                f"{spec.car}: controller.command: cannot start '{command[0]}' in {spec.folder} "
                f"({error.strerror}){advice}"
            ) from error
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self._output = self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._unsent = b""
        self._received = b""
        self._limit = _START_GRACE * spec.time_limit

    def ask(self, reading: Reading) -> None:
        sensors = self._spec.sensors
        car = Car(*reading.cars[0])
        message = {
            "time": reading.time,
            "speed": car.speed,
            "steer": car.steer,
            "x": car.x,
            "y": car.y,
            "yaw": car.yaw,
            "yaw_rate": car.yaw_rate,
            "angle_min": -sensors.fov / 2,
            "angle_increment": sensors.fov / (sensors.beams - 1),
            "range_max": sensors.range,
            "seed": self.start["seed"],
            "params": self._params,
            "scan": reading.scans[0].tolist(),
        }
        self._unsent += (
            pydantic_core.to_json(message, fallback=lambda array: array.tolist()) + b"\n"
        )
        self._send()

    def _send(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # the end of its output will say why
            self._unsent = self._unsent[self._input.write(self._unsent) or 0 :]

    def answer(self, waited: float) -> Command:
        """``waited`` seconds have gone on another that hung. Lines not in JSON go to the log."""
        deadline = time.monotonic() + max(self._limit - waited, self._limit / _START_GRACE)
        while not _is_answer(line := self._read_line(deadline).strip()):
            self._log.write(line.decode(errors="replace") + "\n")
        self._limit = self._spec.time_limit
        try:
            result = json.loads(line)
        except ValueError:
            raise call_errors.ControllerFailure(
                f"gave {line.decode(errors='replace')!r:.60}, which is not JSON"
            ) from None
        return call_errors.command_from(result, self._spec.controller.returns == SPEED_FIRST)

    def _read_line(self, deadline: float) -> bytes:
        while b"\n" not in self._received or time.monotonic() > deadline:
            waiting = select.poll()
            waiting.register(self._output, select.POLLIN)
            if self._unsent:
                waiting.register(self._input, select.POLLOUT)
            left = deadline - time.monotonic()
            ready = dict(waiting.poll(1000 * left)) if left > 0 else {}
            if not ready or len(self._received) > _LONGEST_LINE:
                raise call_errors.ControllerFailure(
                    f"{call_errors.hang(self._spec.time_limit, None).message}. A program must "
                    "answer each line with a line of JSON, and flush it"
                )
            if self._output.fileno() not in ready:
                self._send()
            elif chunk := os.read(self._output.fileno(), 65536):
                self._received += chunk
            else:
                self.end()
                status = children.describe_exit(self._process.returncode)
                raise call_errors.ControllerFailure(
                    f"{status}; what it printed is in {self._spec.log}"
                )
        line, _, self._received = self._received.partition(b"\n")
        return line

    def close_input(self) -> None:
        self._input.close()

    def end(self) -> None:
        self.close_input()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT)
        children.kill(self._process)
        self._output.close()


def _is_answer(line: bytes) -> bool:
    """A bracket is not enough, since loggers begin their lines as in ``[INFO] text``."""
    return line.startswith(b"{") or (line.startswith(b"[") and line.endswith(b"]") and b"," in line)


def _end(programs: dict[int, _Program], worlds: Iterable[int]) -> None:
    ending = [programs.pop(world) for world in list(worlds)]
    for program in ending:
        program.close_input()
    for program in ending:
        program.end()


class ProgramRunner:
    """The ``Runner`` of programs. All are asked before any is waited for, so they run together."""

    def __init__(self, spec: ControllerSpec) -> None:
        self._spec = spec
        self._log = open_log(spec.log)
        self._programs: dict[int, _Program] = {}
        weakref.finalize(self, _end, self._programs, self._programs.keys())

    def act(self, states: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        _end(self._programs, states.keys() & self._programs.keys())
        for world, state in states.items():
            self._programs[world] = _Program(self._spec, state)
        replies = Replies()
        began = time.perf_counter()
        inputs: dict[int, list[Reading]] = {}
        for world, reading in zip(
            observations.worlds.tolist(), observations.readings(), strict=True
        ):
            inputs.setdefault(world, []).append(reading)
        # A world has several rows when its inputs are being replayed.
        for turn in itertools.zip_longest(*inputs.values()):
            readings = zip(inputs, turn, strict=True)
            self._call({w: one for w, one in readings if one and w not in replies.errors}, replies)
        replies.seconds = time.perf_counter() - began
        _end(self._programs, replies.errors)
        self._log.settle()
        return replies

    def _call(self, readings: dict[int, Reading], replies: Replies) -> None:
        began = time.perf_counter()
        for world, reading in readings.items():
            self._programs[world].ask(reading)
        for world in readings:
            waited = time.perf_counter() - began if replies.errors else 0.0
            try:
                replies.commands[world] = self._programs[world].answer(waited)
            except call_errors.ControllerFailure as error:
                replies.commands.pop(world, None)
                replies.errors[world] = CallError(str(error), None)

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        """A program's memory cannot be read, so its inputs are replayed."""
        return {}

    def apply(self, world: int, function: Callable[[Any, ControllerSpec], Any]) -> None:
        """Nothing is built in Python for a program."""

    def close(self) -> None:
        _end(self._programs, self._programs.keys())
