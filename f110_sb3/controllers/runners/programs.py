"""The `process` interface: a program for each episode, with a line of JSON each way for a call."""

import contextlib
import json
import os
import select
import subprocess
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pydantic_core

from f110_sb3.config.schema.controller import SPEED_FIRST
from f110_sb3.controllers import faults
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.runners import children
from f110_sb3.controllers.sandbox.log import open_log
from f110_sb3.controllers.spec import (
    Car,
    Command,
    ControllerSpec,
    EpisodeState,
    Observations,
    Reading,
    Replies,
    start_of,
)
from f110_sb3.errors import UserError
from f110_sb3.task.driver import Fault

LOST = "a program's memory"
_START_GRACE = 10
"""The first answer may take this many time limits."""
_EXIT_WAIT = 0.05
"""s. How long a program has to end by itself, once its input has."""
_LONGEST_LINE = 1_000_000


class _Failure(Exception):
    """A program gave no command."""


class _Program:
    def __init__(self, spec: ControllerSpec, origin: EpisodeState) -> None:
        self.start = start_of(origin)
        self._spec = spec
        self._log = open_log(spec.log)
        values = spec.placeholders[origin["map"]] | {"seed": origin["seed"]}
        self._params = building.filled(spec.params | origin["drawn"], values)
        command = [str(word) for word in building.filled(spec.controller.command, values)]
        try:
            self._process = children.start(
                command,
                cwd=spec.folder,
                env={"F110_SEED": str(origin["seed"]), "PYTHONUNBUFFERED": "1"},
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
        rig = self._spec.sensors
        car = Car(*reading.cars[0])
        message = {
            "time": reading.time,
            "speed": car.speed,
            "steer": car.steer,
            "x": car.x,
            "y": car.y,
            "yaw": car.yaw,
            "yaw_rate": car.yaw_rate,
            "angle_min": -rig.fov / 2,
            "angle_increment": rig.fov / (rig.beams - 1),
            "range_max": rig.range,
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
            raise _Failure(
                f"gave {line.decode(errors='replace')!r:.60}, which is not JSON"
            ) from None
        return faults.command_from(result, self._spec.controller.returns == SPEED_FIRST)

    def _read_line(self, deadline: float) -> bytes:
        while b"\n" not in self._received or time.monotonic() > deadline:
            waiting = select.poll()
            waiting.register(self._output, select.POLLIN)
            if self._unsent:
                waiting.register(self._input, select.POLLOUT)
            left = deadline - time.monotonic()
            ready = dict(waiting.poll(1000 * left)) if left > 0 else {}
            if not ready or len(self._received) > _LONGEST_LINE:
                raise _Failure(
                    f"{faults.overdue(self._spec.time_limit, None).message}. A program must "
                    "answer each line with a line of JSON, and flush it"
                )
            if self._output.fileno() not in ready:
                self._send()
            elif chunk := os.read(self._output.fileno(), 65536):
                self._received += chunk
            else:
                self.end()
                status = children.describe_exit(self._process.returncode)
                raise _Failure(f"{status}; what it printed is in {self._spec.log}")
        line, _, self._received = self._received.partition(b"\n")
        return line

    def hang_up(self) -> None:
        self._input.close()

    def end(self) -> None:
        self.hang_up()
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
        program.hang_up()
    for program in ending:
        program.end()


class Programs:
    """All are asked before any is waited for, so they work side by side."""

    def __init__(self, spec: ControllerSpec) -> None:
        self._spec = spec
        self._log = open_log(spec.log)
        self._programs: dict[int, _Program] = {}
        weakref.finalize(self, _end, self._programs, self._programs.keys())

    def act(self, origins: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        _end(self._programs, origins.keys() & self._programs.keys())
        for world, origin in origins.items():
            self._programs[world] = _Program(self._spec, origin)
        replies = Replies()
        began = time.perf_counter()
        worlds = observations.worlds.tolist()
        for world, reading in zip(worlds, observations.readings(), strict=True):
            self._programs[world].ask(reading)
        for world in worlds:
            waited = time.perf_counter() - began if replies.faults else 0.0
            try:
                replies.commands[world] = self._programs[world].answer(waited)
            except (_Failure, faults.InvalidCommand) as error:
                replies.faults[world] = Fault(str(error), None)
        replies.seconds = time.perf_counter() - began
        _end(self._programs, replies.faults)
        self._log.settle()
        return replies

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        running = [world for world in worlds if world in self._programs]
        return {
            world: EpisodeState(**self._programs[world].start, lost=[LOST]) for world in running
        }

    def close(self) -> None:
        _end(self._programs, self._programs.keys())
