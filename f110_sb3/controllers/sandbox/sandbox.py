"""Running code as one episode's controller, in a process that other episodes share."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import io
import os
import sys
import threading
import types
from typing import Any, Callable, Literal, TypeVar

from f110_sb3.controllers import call_errors, dependencies
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.sandbox import rng
from f110_sb3.controllers.sandbox.clock import Clock
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.sandbox.substitutes import StubFinder
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, CallTimeout
from f110_sb3.errors import UserError

_Result = TypeVar("_Result")
_ONE_AT_A_TIME = threading.RLock()
_OUTPUTS = (1, 2)
"""The descriptors of standard output and standard error, to which C code writes."""
_C_LIBRARY = ctypes.CDLL(None) if os.name == "posix" else None
_LARGEST_LOG = 20_000_000
"""Bytes. A longer log starts again, so that a chatty controller cannot fill the disk."""
_BATCHES_BETWEEN_CHECKS = 64


class _SharedFile(io.FileIO):
    """A controller may close or rewrap its standard output, but other episodes still need it."""

    def close(self) -> None:
        pass

    def fileno(self) -> int:
        return 1


class Log(io.TextIOWrapper):
    """A controller's standard output. Its first line in each call has the seed and the time."""

    def __init__(self, descriptor: int) -> None:
        file: Any = _SharedFile(descriptor, "a", closefd=False)
        super().__init__(file, encoding="utf-8", errors="backslashreplace")
        self.descriptor = descriptor
        self.moment: tuple[int, float] | None = None
        """The seed and the time of the call that is running, until it has printed."""
        self._batches = 0

    def write(self, text: str) -> int:
        if self.moment is not None:
            seed, seconds = self.moment
            self.moment = None
            super().write(f"[seed {seed}, {seconds:.2f} s] ")
        return super().write(text)

    def detach(self) -> Any:
        return self.buffer

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def settle(self) -> None:
        """Write out what is buffered, and now and then keep the file within its size."""
        self.flush()
        self._batches += 1
        if self._batches % _BATCHES_BETWEEN_CHECKS == 0 and self.size() > _LARGEST_LOG:
            os.ftruncate(self.descriptor, 0)


_open_logs: dict[tuple[str, int], Log] = {}
"""By path and inode, so that a log which was deleted is opened again."""


def open_log(path: str) -> Log:
    with contextlib.suppress(KeyError, OSError):
        return _open_logs[path, os.stat(path).st_ino]
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    except OSError as error:
        raise UserError(f"controller.log: cannot write {path} ({error.strerror})") from error
    return _open_logs.setdefault((path, os.fstat(descriptor).st_ino), Log(descriptor))


def _fail_at_breakpoint(*arguments: object, **keywords: object) -> None:
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        raise call_errors.ControllerFailure(call_errors.AT_BREAKPOINT)


def _pass_breakpoint(*arguments: object, **keywords: object) -> None:
    """A dry run goes on, so that ``replay --debug`` can stop there in the real episode."""


class ProcessPatches:
    """The process-wide changes that all of a project's episodes need, as a context manager.

    It is entered once for a whole batch of calls, and leaves the process as it found it. Entering
    it again costs nothing, so a worker stays inside it between batches.
    """

    def __init__(
        self, project: Project, log: Log, mode: Literal["episodes", "dry run", "foreground"]
    ) -> None:
        self.project = project
        self.log = log
        self.is_foreground = mode == "foreground"
        self.host_path: list[str] = sys.path
        self._depth = 0
        self._folder = ""
        self._stub_finder = StubFinder(project.ignores)
        self._module_count = 0
        self._shadowed: list[str] = []
        self._in_sys: dict[str, Any] = {"argv": [str(project.main_file)]}
        if not self.is_foreground:
            self._in_sys.update(stdin=io.StringIO(), stdout=log, stderr=log)
            hook = _pass_breakpoint if mode == "dry run" else _fail_at_breakpoint
            self._in_sys.update(breakpointhook=hook)
        dependencies.watch_opened_files()

    def __enter__(self) -> ProcessPatches:
        _ONE_AT_A_TIME.acquire()
        self._depth += 1
        if self._depth == 1:
            self._apply()
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._depth -= 1
            if _C_LIBRARY is not None:
                _C_LIBRARY.fflush(None)
            self.log.settle()
        finally:
            if self._depth == 0:
                self._undo()
            _ONE_AT_A_TIME.release()

    def _apply(self) -> None:
        WATCHDOG.prepare()
        rng.divert()
        if len(sys.modules) != self._module_count:
            self._shadowed = [name for name, m in list(sys.modules.items()) if self._hides(name, m)]
            self._module_count = len(sys.modules)
        self._hidden = {n: sys.modules.pop(n) for n in self._shadowed if n in sys.modules}
        sys.meta_path.insert(0, Namespace)
        sys.meta_path.append(self._stub_finder)
        self.host_path = sys.path
        self._host_folder = self.folder()
        self._host_sys = {name: getattr(sys, name) for name in self._in_sys}
        self._host_outputs = {one: os.dup(one) for one in _OUTPUTS if not self.is_foreground}
        for descriptor in self._host_outputs:
            os.dup2(self.log.descriptor, descriptor)
        self._host_log = dependencies.activate(self.project.file_log)

    def _undo(self) -> None:
        dependencies.activate(self._host_log)
        rng.leave()
        CURRENT.clock = None
        vars(sys).update(self._host_sys, path=self.host_path)
        sys.meta_path.remove(Namespace)
        sys.meta_path.remove(self._stub_finder)
        self._stub_finder.withdraw()
        sys.modules.update(self._hidden)
        for descriptor, original in self._host_outputs.items():
            os.dup2(original, descriptor)
            os.close(original)
        os.chdir(self._host_folder)

    def begin_run(self, folder: str) -> None:
        """Undo what the last episode may have done to the working directory and the streams."""
        vars(sys).update(self._in_sys)
        if folder != self._folder:
            os.chdir(folder)
            self._folder = folder

    def folder(self) -> str:
        """Where the controller has left the working directory."""
        self._folder = os.getcwd()
        return self._folder

    def _hides(self, name: str, module: object) -> bool:
        """The host's copy of anyone's own module is hidden, so that the project imports its own."""
        if not isinstance(module, types.ModuleType) or name in ("__main__", "__mp_main__"):
            return False
        attributes = object.__getattribute__(module, "__dict__")
        file = attributes.get("__file__")
        if isinstance(file, str):
            return file.endswith(".py") and os.path.isabs(file) and self.project.owns(name, file)
        spec = attributes.get("__spec__")
        folders = getattr(getattr(spec, "submodule_search_locations", None), "_path", None)
        return bool(folders and self.project.owns(name, folders[0]))


class Sandbox:
    """One episode's modules, random generators, clock and working directory."""

    def __init__(self, patches: ProcessPatches, key: str, folder: str, period: float) -> None:
        """``key`` seeds it. The patches must be entered, now and whenever it runs."""
        self.project = patches.project
        self.namespace = Namespace(self.project, patches.host_path)
        self.rng = rng.EpisodeRNG(key)
        self.clock = Clock(period)
        self.folder = folder
        self.seconds = 0.0
        """How long the last run took."""
        self._patches = patches
        self._context = contextvars.Context()
        """Holds settings such as NumPy's handling of errors."""

    def run(self, limit: float, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call ``function`` as this episode. Raises ``CallTimeout`` after ``limit`` seconds."""
        self._patches.begin_run(self.folder)
        self.namespace.enter()
        CURRENT.rng = self.rng
        CURRENT.clock = self.clock
        if self.project.shared_code.draws:
            self.rng.seed_numba(self.clock.now)
        if self.project.uses_torch:
            self.rng.enter_torch()
        try:
            WATCHDOG.start(None if self._patches.is_foreground else limit)
            try:
                result = self._context.run(function, *arguments)
            finally:
                self.seconds = WATCHDOG.stop()
        finally:
            if WATCHDOG.has_fired:
                WATCHDOG.recover()
            self.rng.leave_torch()
            self.namespace.leave()
        if WATCHDOG.has_fired:  # the controller caught the exception, and answered late
            raise CallTimeout
        return result
