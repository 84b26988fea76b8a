"""The programs of the fork server and of its workers. They import neither torch nor the simulator.

The fork server has imported NumPy and never runs users' code. So each worker that it forks is as
good as a new interpreter, and starts in a few milliseconds.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import importlib
import mmap
import os
import signal
import socket
import sys
import time
import traceback
import warnings
from dataclasses import dataclass
from multiprocessing import reduction
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

import numpy as np

from f110_sb3.controllers import channel
from f110_sb3.controllers.dependencies import FileLog
from f110_sb3.controllers.loading import dry_run  # noqa: F401 - imported once, before any fork
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.runners.local import LocalRunner
from f110_sb3.controllers.sandbox.watchdog import BOARD_BYTES, WATCHDOG
from f110_sb3.controllers.spec import ControllerSpec, Observations
from f110_sb3.errors import Notice, UserError

if TYPE_CHECKING:
    from pathlib import Path

    from f110_sb3.config.schema.controller import Controller

_OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""Imports and snapshots make many objects, and few of them are garbage."""
_EXIT_WAIT = 1.0
"""s. How long a worker has to end by itself, which lets its controllers' files be flushed."""


class WorkerSetup(NamedTuple):
    """A worker's first message: its project, and the main process's folder and import path."""

    files: dict[str, Path | None]
    controller: Controller
    folder: str
    path: list[str] | None
    """None in a team's own interpreter, which keeps its own."""


class WorkerRequest(NamedTuple):
    """Asks a worker for ``function(project, *arguments)``."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    environment: dict[str, str] | None
    """The main process's variables, when they have to be brought up to date."""
    closed_runners: list[int]


@dataclass
class Response:
    result: Any = None
    error: str | None = None
    """The message of a ``UserError``."""
    notices: tuple[str, ...] = ()
    file_log: FileLog | None = None
    """Present when it has grown."""


class _Runners:
    """This worker's runners, by their keys."""

    def __init__(self) -> None:
        self._runners: dict[int, LocalRunner] = {}
        self._patched_for: int | None = None
        self._patches = contextlib.ExitStack()

    def use(self, project: Project, key: int, spec: ControllerSpec | None) -> LocalRunner:
        """A runner, with its patches left in place for its next call. ``spec`` makes a new one."""
        if key != self._patched_for:
            self.unpatch()
            if spec is not None:
                self._runners[key] = LocalRunner(project, spec)
            self._patches.enter_context(self._runners[key].patches)
            self._patched_for = key
        return self._runners[key]

    def unpatch(self) -> None:
        self._patches.close()
        self._patched_for = None

    def close(self, keys: list[int] | None = None) -> None:
        """Close these runners, or all."""
        self.unpatch()
        for key in [key for key in self._runners if keys is None or key in keys]:
            self._runners.pop(key).close()
        gc.collect()  # modules are cycles, and may hold files that are not yet flushed


_runners = _Runners()


def call_runner(
    project: Project, key: int, spec: ControllerSpec | None, method: str, *arguments: Any
) -> Any:
    """Call a method of one of this worker's runners. ``spec`` comes with its first call."""
    result = getattr(_runners.use(project, key, spec), method)(*arguments)
    for state in result.values() if method == "capture" else ():
        if "memory" in state:
            state["memory"] = channel.Packed(state["memory"])
    return result


def do_nothing(project: Project) -> None:
    """The function of a request that only closes runners."""


def _ask_main_process(connection: channel.Channel, call: channel.MainProcessCall) -> Any:
    with WATCHDOG.paused():
        connection.send(call)
        response = connection.receive()
    if response.error is not None:
        raise UserError(response.error)
    return response.result


def _collect_notices() -> list[str]:
    """From now on our own warnings go to the list returned, and not to the log."""
    notices: list[str] = []
    usual = warnings.showwarning

    def show(message: object, category: type[Warning], *rest: Any, **named: Any) -> None:
        if not issubclass(category, Notice):
            usual(message, category, *rest, **named)  # type: ignore[arg-type]
        elif str(message) not in notices:
            notices.append(str(message))

    warnings.simplefilter("always", Notice)
    warnings.showwarning = show
    return notices


def _work(connection: channel.Channel) -> None:
    """Answer requests until the main process closes the connection.

    Most requests only call running episodes, and most replies only hold commands. Those travel as
    bare tuples, which costs far less: ``(runner, observations)`` and ``(commands, seconds)``.
    """
    channel.ask_main_process = functools.partial(_ask_main_process, connection)
    setup: WorkerSetup = connection.receive()
    os.chdir(setup.folder)
    sys.path[:] = setup.path or sys.path
    importlib.invalidate_caches()
    project = Project(setup.files, setup.controller)
    notices = _collect_notices()
    files_reported = 0
    while True:
        request = connection.receive()
        if is_bare := type(request) is tuple:
            key, parts = request
            arguments: Any = (key, None, "act", {}, Observations.from_builtins(parts))
            request = WorkerRequest(call_runner, arguments, None, [])
        if request.closed_runners:
            _runners.close(request.closed_runners)
        if request.function is not call_runner:
            _runners.unpatch()
        if request.environment is not None:
            os.environ.clear()
            os.environ.update(request.environment)
        try:
            response = Response(request.function(project, *request.arguments))
        except UserError as error:
            response = Response(error=str(error))
        response.notices = tuple(notices)
        notices.clear()
        if len(project.file_log) > files_reported:
            response.file_log = project.file_log
            files_reported = len(project.file_log)
        replies = response.result
        has_news = response.error or response.notices or response.file_log
        if is_bare and not (has_news or replies.errors or replies.notes):
            connection.send_builtins((replies.commands, replies.seconds))
        else:
            connection.send(response)


def _become_worker(descriptors: list[int], foreground: bool) -> None:
    connection, board, stacks = descriptors
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not foreground:
        os.setpgid(0, 0)  # so that whatever it starts can be ended with it
        os.dup2(stacks, 2)
    np.random.seed()  # or every worker would share the fork server's stream
    WATCHDOG.board = memoryview(mmap.mmap(board, BOARD_BYTES)).cast("d")
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stacks, all_threads=True)
    try:
        _work(channel.Channel(connection))
    except (EOFError, ConnectionError):
        _runners.close()
    except BaseException:  # noqa: BLE001 - the main process shows this when it finds us gone
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)


def _reap(worker: int, patience: float) -> int:
    """End a worker and its children. Returns its exit status, or minus its signal."""
    deadline = time.monotonic() + patience
    ended, status = os.waitpid(worker, os.WNOHANG)
    while not ended and time.monotonic() < deadline:
        time.sleep(0.001)
        ended, status = os.waitpid(worker, os.WNOHANG)
    with contextlib.suppress(ProcessLookupError, PermissionError):  # the group has ended
        os.killpg(worker, signal.SIGKILL)
    if not ended:
        os.kill(worker, signal.SIGKILL)
        _, status = os.waitpid(worker, 0)
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def serve(descriptor: int, foreground: bool) -> None:
    """Be the fork server. Its connection ends however the main process does, and so do its workers.

    A message is None to fork a worker, whose descriptors follow it, or a worker's id and whether
    to wait for it to end by itself.
    """
    connection = channel.Channel(descriptor)
    transport = socket.socket(fileno=os.dup(descriptor))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # so that workers neither copy nor search these objects
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    workers: set[int] = set()
    with contextlib.suppress(EOFError, ConnectionError):
        connection.send("ready")
        while True:
            if (message := connection.receive()) is not None:
                worker, waits = message
                workers.discard(worker)
                connection.send(_reap(worker, _EXIT_WAIT if waits else 0.0))
                continue
            descriptors = reduction.recvfds(transport, 3)
            if (worker := os.fork()) == 0:
                connection.close()
                transport.close()
                _become_worker(descriptors, foreground)
            for received in descriptors:
                os.close(received)
            workers.add(worker)
            connection.send(worker)
    for worker in workers:
        _reap(worker, 0.0)
    os._exit(0)
