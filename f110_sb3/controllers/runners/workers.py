"""The worker processes, which all of this process's drivers share."""

import itertools
import mmap
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from multiprocessing.connection import Connection

from f110_sb3.controllers import faults
from f110_sb3.controllers.runners import children
from f110_sb3.controllers.runners.worker import (
    BOARD_BYTES,
    SHOW_STACK,
    Introduction,
    Request,
    Response,
)
from f110_sb3.controllers.sandbox.watchdog import DEADLINE, WORLD
from f110_sb3.controllers.spec import ControllerSpec
from f110_sb3.task.driver import Fault

IN_USE = threading.RLock()
"""Held from a request to its response."""
_GRACE = 0.5
"""s past a deadline, in which a worker can still stop a call by itself."""
_POLL = 0.05
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_lives = itertools.count()


@dataclass(frozen=True)
class Death:
    world: int | None
    """The one whose controller was running."""
    fault: Fault


class Worker:
    def __init__(self) -> None:
        self.life = next(_lives)
        """Tells it from the worker that takes its place."""
        self.closed: list[int] = []
        self.is_busy = False
        self._met: set[int] = set()
        self._stacks = tempfile.TemporaryFile()  # noqa: SIM115 - open for as long as it lives
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as board:
            board.truncate(BOARD_BYTES)
            self._board = memoryview(mmap.mmap(board.fileno(), BOARD_BYTES)).cast("d")
            shared = [theirs.fileno(), board.fileno(), self._stacks.fileno()]
            program = "from f110_sb3.controllers.runners.worker import main; main()"
            self._process = children.start(
                [sys.executable, "-P", "-c", program, *map(str, shared)],
                env={"PYTHONPATH": os.pathsep.join(_import_path())},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stacks,
                pass_fds=shared,
            )
        self._connection = Connection(ours.detach())

    @property
    def is_usable(self) -> bool:
        """One that is busy between requests was interrupted, and owes an answer to nobody."""
        return self._process.poll() is None and not self.is_busy

    def send(self, request: Request, spec: ControllerSpec) -> None:
        if request.runner not in self._met:
            self._met.add(request.runner)
            request.introduction = Introduction(spec, _import_path(), os.getcwd(), dict(os.environ))
        while self.closed:
            request.closed.append(self.closed.pop())
        self.is_busy = True
        try:
            self._connection.send(request)
        except OSError:
            self._process.kill()  # receiving reports it

    def receive(self, spec: ControllerSpec, sources: Collection[str]) -> Response | Death:
        strikes = 0
        while not self._connection.poll(_POLL):
            strikes = strikes + 1 if 0 < self._board[DEADLINE] < time.monotonic() else 0
            if strikes * _POLL > _GRACE:
                self._process.send_signal(SHOW_STACK)
                time.sleep(_POLL)
                return self._death(faults.overdue(spec.time_limit, None).message, sources)
        try:
            response = self._connection.recv()
        except (EOFError, OSError):
            return self._death(children.describe_exit(self._process.wait()), sources)
        self.is_busy = False
        return response

    def _death(self, message: str, sources: Collection[str]) -> Death:
        self._stacks.seek(0)
        written = self._stacks.read().decode(errors="replace")
        self.end()
        if not self._board[DEADLINE] or self._board[WORLD] < 0:
            return Death(None, Fault(f"{message}\n{written[-2000:]}".strip(), None))
        lines = (f"{file}:{line}" for file, line in _FRAME.findall(written) if file in sources)
        return Death(int(self._board[WORLD]), Fault(message, next(lines, None)))

    def end(self) -> None:
        children.kill(self._process)
        self._connection.close()
        self._stacks.close()


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


_workers: dict[int, Worker] = {}
_runners: set[int] = set()
os.register_at_fork(after_in_child=_workers.clear)


def worker(index: int) -> Worker:
    """Started now, if need be."""
    if index in _workers and not _workers[index].is_usable:
        _workers.pop(index).end()
    if index not in _workers:
        _workers[index] = Worker()
    return _workers[index]


def engage(runner: int) -> None:
    _runners.add(runner)


def release(runner: int) -> None:
    """The workers drop its episodes at their next request. After the last runner, they end."""
    _runners.discard(runner)
    for one in list(_workers.values()):
        one.closed.append(runner)
    while _workers and not _runners:
        _workers.popitem()[1].end()
