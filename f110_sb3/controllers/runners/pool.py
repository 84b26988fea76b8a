"""The main process's side of the workers: starting them, talking to them and ending them."""

import atexit
import contextlib
import mmap
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing import reduction
from pathlib import Path
from typing import Any

from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers import call_errors, dependencies
from f110_sb3.controllers.channel import Channel, MainProcessCall
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.runners.children import describe_exit
from f110_sb3.controllers.runners.worker import Response, WorkerRequest, WorkerSetup
from f110_sb3.controllers.sandbox.watchdog import BOARD_BYTES, DEADLINE, WORLD
from f110_sb3.controllers.spec import Observations, Replies
from f110_sb3.errors import CallError, UserError, warn
from f110_sb3.host import usable_cores

HAS_WORKERS = hasattr(os, "fork")
IN_USE = threading.RLock()
"""Held from a request to its response."""
_GRACE = 0.5
"""s past a deadline, in which a worker can still stop a call by itself."""
_POLL = 0.05
_IDLE_SECONDS = 20.0
"""How long unused workers are kept, so that a command's next phase need not import again."""
_MOST_IDLE_POOLS = 4
_FRAME = re.compile(r'File "(.*)", line (\d+)')
# The package's __init__ is not run, as it imports Gymnasium, which a team's interpreter may lack.
_START_SERVER = """
import sys
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, 8):
    sys.exit("it is Python %d.%d" % sys.version_info[:2])
from importlib import util
package = util.spec_from_file_location("f110_sb3", sys.argv[1])
sys.modules["f110_sb3"] = util.module_from_spec(package)
from f110_sb3.controllers.runners.worker import serve
serve(int(sys.argv[2]), sys.argv[3] == "True")
"""


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


def _environment() -> dict[str, str]:
    """Sets have the same order in every run, and arithmetic does not depend on the cores."""
    return {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONHASHSEED": "0"}


class _ForkServer:
    """An interpreter that forks workers. It lives as long as this process."""

    def __init__(self, python: str | None, foreground: bool) -> None:
        """``python`` is `controller.python`. In the foreground it shares our terminal."""
        environment = _environment()
        if python is None:
            environment["PYTHONPATH"] = os.pathsep.join(_import_path())
        self._transport, theirs = socket.socketpair()
        self._channel = Channel(os.dup(self._transport.fileno()))
        arguments = [str(sys.modules["f110_sb3"].__file__), str(theirs.fileno()), str(foreground)]
        with theirs, tempfile.TemporaryFile() as errors:
            detached: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": errors}
            # In a group of its own it misses Ctrl-C, so a last checkpoint can still ask it.
            detached |= {"stderr": errors, "process_group": 0}
            self._process = subprocess.Popen(
                [python or sys.executable, "-c", _START_SERVER, *arguments],
                env=environment,
                pass_fds=[theirs.fileno()],
                **({} if foreground else detached),
            )
            theirs.close()
            try:
                self._channel.receive()
            except (EOFError, ConnectionError):
                self.close()
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise UserError(
                    f"controller.python: {python or sys.executable} cannot run controllers, "
                    f"which needs Python 3.8 or later with NumPy: {said or 'it gave no reason'}"
                ) from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptors: list[int]) -> int:
        self._channel.send(None)
        reduction.sendfds(self._transport, descriptors)
        return self._channel.receive()

    def reap(self, worker: int, waits: bool) -> int:
        """End a worker. Returns its exit status."""
        try:
            self._channel.send((worker, waits))
            return self._channel.receive()
        except (EOFError, OSError):  # the server was killed; a worker ends with its own connection
            return -signal.SIGKILL

    def disconnect(self) -> None:
        self._channel.close()
        self._transport.close()

    def close(self) -> None:
        self.disconnect()
        self._process.wait()


_servers: dict[tuple[str | None, bool], _ForkServer] = {}


def _server(python: str | None, foreground: bool) -> _ForkServer:
    key = (python, foreground)
    if key not in _servers or not _servers[key].is_alive:
        _servers[key] = _ForkServer(python, foreground)
    return _servers[key]


def find_interpreter(name: str) -> str:
    """The program that `controller.python` names: itself, its environment, or one on the PATH."""
    path = os.path.expanduser(name)
    # Links are not followed, because a virtual environment's program is one.
    found = shutil.which(os.path.join(path, "bin", "python")) or shutil.which(path)
    if found is None:
        raise UserError(
            f"controller.python: '{name}' is neither a program nor an environment with bin/python"
        )
    return os.path.abspath(found)


class WorkerDied(Exception):
    """A worker crashed, or was killed because it hung."""

    def __init__(self, call_error: CallError, world: int | None) -> None:
        """``world`` is the one whose controller was running, if any was."""
        super().__init__(call_errors.describe(call_error))
        self.call_error = call_error
        self.world = world


class Worker:
    """One worker process. Hold ``IN_USE`` from ``send`` to ``receive``."""

    def __init__(self, pool: "WorkerPool", foreground: bool = False) -> None:
        self.runners: set[int] = set()
        """The keys of the runners that it has."""
        self.closed_runners: list[int] = []
        self._pool = pool
        self._is_busy = False
        self._has_ended = False
        self._stacks = tempfile.TemporaryFile()  # noqa: SIM115 - open for as long as it lives
        self._server = _server(pool.python, foreground)
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as board:
            board.truncate(BOARD_BYTES)
            self._board = memoryview(mmap.mmap(board.fileno(), BOARD_BYTES)).cast("d")
            self.id = self._server.fork([theirs.fileno(), board.fileno(), self._stacks.fileno()])
        self._channel = Channel(ours.detach())
        self._readable = select.poll()
        self._readable.register(self._channel, select.POLLIN)
        self._channel.send(pool.setup)
        _workers.add(self)

    @property
    def is_usable(self) -> bool:
        """One that is busy between requests was interrupted, and its answer is for nobody."""
        return not self._has_ended and not self._is_busy

    def send(self, function: Callable[..., Any], *arguments: Any, refresh: bool = False) -> None:
        """Ask for ``function(project, *arguments)``. ``refresh`` also sends our variables."""
        closed = [self.closed_runners.pop() for _ in range(len(self.closed_runners))]
        self._is_busy = True
        with contextlib.suppress(ConnectionError):  # ``receive`` reports that it has died
            self._channel.send(
                WorkerRequest(function, arguments, _environment() if refresh else None, closed)
            )

    def send_calls(self, runner: int, observations: Observations) -> None:
        """Ask a runner that it has for ``act``, where no world needs a new state."""
        self._is_busy = True
        with contextlib.suppress(ConnectionError):
            self._channel.send_builtins((runner, observations.as_builtins()))

    def receive(self, time_limit: float) -> Any:
        """The result. Raises ``UserError`` or ``WorkerDied``, which names ``time_limit``."""
        while isinstance(message := self._next_message(time_limit), MainProcessCall):
            try:
                with dependencies.recording(self._pool.file_log):
                    self._channel.send(Response(message.run()))
            except (UserError, OSError) as error:
                self._channel.send(Response(error=str(error)))
        self._is_busy = False
        if type(message) is tuple:
            commands, seconds = message
            return Replies(commands, seconds=seconds)
        if message.file_log is not None:
            self._pool.file_log.add(message.file_log)
            self._pool.stamp_files()
        for notice in message.notices:
            self._pool.warn_once(notice)
        if message.error is not None:
            raise UserError(message.error)
        return message.result

    def _next_message(self, time_limit: float) -> Any:
        late_polls = 0
        while not self._readable.poll(1000 * _POLL):
            late_polls = late_polls + 1 if 0 < self._board[DEADLINE] < time.monotonic() else 0
            if late_polls * _POLL > _GRACE:
                os.kill(self.id, signal.SIGUSR1)  # it writes its stack, even from machine code
                time.sleep(_POLL)
                raise self._death(call_errors.hang(time_limit, None).message)
        try:
            return self._channel.receive()
        except (EOFError, OSError):
            raise self._death(None) from None

    def _death(self, hang: str | None) -> WorkerDied:
        self._stacks.seek(0)
        written = self._stacks.read().decode(errors="replace")
        self._is_busy = hang is not None
        message = describe_exit(self.end())
        if not self._board[DEADLINE]:
            return WorkerDied(CallError(f"{message}\n{written[-2000:]}".strip(), None), None)
        sources = self._pool.file_log.read
        frames = _FRAME.findall(written)
        own = (f"{file}:{line}" for file, line in frames if call_errors.is_own_file(file, sources))
        own_line = next((line for line in own if os.path.isabs(line)), None)
        return WorkerDied(CallError(hang or message, own_line), int(self._board[WORLD]))

    def disconnect(self) -> None:
        self._has_ended = True
        self._channel.close()
        self._stacks.close()

    def end(self) -> int:
        """Returns its exit status. One that is not busy first has time to close its episodes."""
        if self._has_ended:
            return 0
        with IN_USE:
            _workers.discard(self)
            self.disconnect()
            return self._server.reap(self.id, waits=not self._is_busy)


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


class WorkerPool:
    """The workers for one controller, which all of its drivers share, and the files it has used.

    Other projects, and other settings of this one, get other workers. So they cannot affect each
    other through the state of a library.
    """

    def __init__(
        self, files: dict[str, Path | None], controller: Controller, file_log: dependencies.FileLog
    ) -> None:
        """``file_log`` holds what any earlier pool for this project has used."""
        self.python = controller.python and find_interpreter(controller.python)
        path = None if self.python else _import_path()
        self.setup = WorkerSetup(files, controller, os.getcwd(), path)
        self.local_project = Project(files, controller)
        """For running the controller in this process. It imports nothing until then."""
        self.file_log = self.local_project.file_log = file_log
        self._import_path = _import_path()
        self.cache: dict[object, Any] = {}
        """What has been learnt about the project's code, which holds until a file is edited."""
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._notices: set[str] = set()
        self._workers: list[Worker] = []
        self._users: set[int] = set()
        self._idle_timer: threading.Timer | None = None
        self._by_settings: dict[object, WorkerPool] = {}
        for idle in list(_idle_pools)[:-_MOST_IDLE_POOLS]:
            idle.end_if_idle()

    def for_settings(self, settings: object) -> "WorkerPool":
        """The pool for drivers with these settings. The first settings to ask get this one."""
        if settings not in self._by_settings:
            is_taken = bool(self._by_settings)
            project = (self.setup.files, self.setup.controller, self.file_log)
            self._by_settings[settings] = WorkerPool(*project) if is_taken else self
        return self._by_settings[settings]

    def stamp_files(self) -> None:
        for file in self.file_log.read - self._stamps.keys():
            self._stamps[file] = _stamp(file)

    def is_outdated(self) -> bool:
        """Whether a file that it used has been edited, or this process would find other files."""
        if (os.getcwd(), _import_path()) != (self.setup.folder, self._import_path):
            return True
        self.stamp_files()
        inputs = self._stamps.keys() - self.file_log.written
        return any(_stamp(file) != self._stamps[file] for file in inputs)

    def warn_once(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            warn(notice)

    def worker(self, index: int) -> Worker:
        """A usable worker, which is started now if need be."""
        while len(self._workers) <= index:
            self._workers.append(Worker(self))
        if not self._workers[index].is_usable:
            self._workers[index].end()
            self._workers[index] = Worker(self)
        return self._workers[index]

    def adopt(self, worker: Worker) -> None:
        """Keep a worker that was started for another job, as it has imported the libraries."""
        if worker.is_usable and len(self._workers) < usable_cores():
            self._workers.append(worker)
        else:
            worker.end()

    def call(self, function: Callable[..., Any], *arguments: Any, time_limit: float) -> Any:
        """``function(project, *arguments)``, from the first worker."""
        with IN_USE:
            self.engage(-1)
            try:
                worker = self.worker(0)
                worker.send(function, *arguments, refresh=True)
                return worker.receive(time_limit)
            finally:
                self.release(-1)

    def engage(self, runner: int) -> None:
        with IN_USE:
            self._users.add(runner)
            _idle_pools.pop(self, None)
            if self._idle_timer is not None:
                self._idle_timer.cancel()

    def release(self, runner: int) -> None:
        """The workers close its episodes at their next request. A finalizer may call this."""
        self._users.discard(runner)
        for worker in self._workers:
            if runner in worker.runners:
                worker.closed_runners.append(runner)
        if not self._users:
            _idle_pools[self] = None
            self._idle_timer = threading.Timer(_IDLE_SECONDS, self.end_if_idle)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def end_if_idle(self) -> None:
        with IN_USE:
            _idle_pools.pop(self, None)
            while self._workers and not self._users:
                self._workers.pop().end()


_workers: set[Worker] = set()
_idle_pools: dict[WorkerPool, None] = {}
"""In the order in which they became idle."""


@atexit.register
def _end_all() -> None:
    while _workers:
        _workers.pop().end()
    while _servers:
        _servers.popitem()[1].close()


def _forget_all() -> None:
    """A forked copy of this process must neither use its parent's workers nor keep them alive."""
    while _workers:
        _workers.pop().disconnect()
    while _servers:
        _servers.popitem()[1].disconnect()


if HAS_WORKERS:
    os.register_at_fork(after_in_child=_forget_all)
