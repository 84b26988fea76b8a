"""Stopping a call that has run past its time limit.

A thread watches the deadline, so a call pays only for setting it. Python code and blocking calls
can be interrupted. Machine code cannot: in a worker, the parent sees the same deadline and kills.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
import traceback
import types
from typing import Any, Iterator

from f110_sb3.controllers.spec import BUILD_TIME_LIMIT

DEADLINE, WORLD = range(2)
"""The slots of the board, which a worker shares with its parent. No deadline is 0."""
BOARD_BYTES = 16
_POLL = 0.05
_SIGNAL = getattr(signal, "SIGURG", None)
"""It interrupts blocking calls too. Windows lacks it, and there only Python code is interrupted."""
_PREPARING = ("importlib._bootstrap", "numba.core.compiler_lock")
"""Time spent under these modules is importing or compiling, which is allowed to take long."""


class CallTimeout(BaseException):
    """Not an ``Exception``, so that a controller's usual handlers let it through."""

    line: str | None = None
    """Where a C++ node was. For Python, the traceback says."""


def _frames(frame: types.FrameType | None) -> list[types.FrameType]:
    return [frame for frame, _ in traceback.walk_stack(frame)] if frame else []


def _raise_again(frame: types.FrameType, event: str, argument: object) -> Any:
    if event == "line":
        raise CallTimeout
    return _raise_again


class Watchdog:
    """Raises ``CallTimeout`` in a call that is still running at its deadline."""

    def __init__(self) -> None:
        self.board: list[float] | memoryview[float] = [0.0, 0.0]
        self.has_fired = False
        """Whether the last call was interrupted."""
        self.limit = 0.0
        self._began = 0.0
        self._thread = 0
        self._process = 0
        self._handling = False
        self._tracer: Any = None

    def prepare(self) -> None:
        """Call before a batch of calls, from the thread that makes them."""
        self._thread = threading.get_ident()
        self._tracer = sys.gettrace()
        if self._process != os.getpid():
            self._process = os.getpid()
            threading.Thread(target=self._watch, name="controller watchdog", daemon=True).start()
        if _SIGNAL and not self._handling and threading.current_thread() is threading.main_thread():
            signal.signal(_SIGNAL, self._interrupt)
            self._handling = True

    def start(self, limit: float | None) -> None:
        self.has_fired = False
        self.limit = limit or 0.0
        self._began = time.monotonic()
        self.board[DEADLINE] = self._began + limit if limit else 0.0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For work that is ours and not the controller's. The call then has its whole limit."""
        was_running = bool(self.board[DEADLINE])
        self.board[DEADLINE] = 0.0
        try:
            yield
        finally:
            if was_running:
                self.board[DEADLINE] = time.monotonic() + self.limit

    def stop(self) -> float:
        """Returns the seconds since the start."""
        self.board[DEADLINE] = 0.0
        return time.monotonic() - self._began

    def recover(self) -> None:
        """Call after an interruption, which may have cut ``stop`` itself short."""
        self.stop()
        sys.settrace(self._tracer)

    def _is_overdue(self) -> bool:
        return 0 < self.board[DEADLINE] < time.monotonic()

    def _watch(self) -> None:
        while True:
            asleep = time.monotonic()
            time.sleep(_POLL)
            began = self._began
            if not self.board[DEADLINE] or time.monotonic() - began < _POLL:
                continue
            # A process that was suspended, as by Ctrl-Z, has not had its time.
            suspended = time.monotonic() - asleep > max(self.limit, 10 * _POLL)
            if (suspended or self._is_preparing()) and not self.has_fired:
                if self.board[DEADLINE] and began == self._began:
                    self.board[DEADLINE] = time.monotonic() + self.limit
            elif self._is_overdue():
                self._fire()

    def _is_preparing(self) -> bool:
        if time.monotonic() - self._began > 5 * BUILD_TIME_LIMIT or self.limit >= BUILD_TIME_LIMIT:
            return False
        frames = _frames(sys._current_frames().get(self._thread))
        return any(frame.f_globals.get("__name__") in _PREPARING for frame in frames)

    def _fire(self) -> None:
        if _SIGNAL and self._handling and self._thread == threading.main_thread().ident:
            signal.pthread_kill(self._thread, _SIGNAL)
        else:
            self.has_fired = True
            thread = ctypes.c_ulong(self._thread)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(CallTimeout))

    def _interrupt(self, number: int, frame: types.FrameType | None) -> None:
        if not self._is_overdue():
            return
        if self.has_fired:  # a bare `except` caught the first, so raise from within that too
            sys.settrace(lambda *event: None)
            for caller in _frames(frame):
                if caller.f_builtins is not globals()["__builtins__"]:
                    caller.f_trace = _raise_again
        self.has_fired = True
        raise CallTimeout


WATCHDOG = Watchdog()
