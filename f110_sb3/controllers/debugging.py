"""Running a controller under a debugger or a tracer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from f110_sb3.controllers.spec import Observer


class CallNote(NamedTuple):
    """What an observer yielded for one call."""

    car: str
    seed: int
    time: float
    note: Any


@dataclass(frozen=True)
class DebugOptions:
    foreground: bool = False
    observer: Observer | None = None
    notes: list[CallNote] | None = None


_options = ContextVar("debug options", default=DebugOptions())  # noqa: B039 - it is frozen


def debug_options() -> DebugOptions:
    """The options for a driver that is made now."""
    return _options.get()


@contextmanager
def _using(options: DebugOptions) -> Iterator[None]:
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)


@contextmanager
def foreground() -> Iterator[None]:
    """Give the terminal to the Python controllers whose drivers are made inside this context.

    They run in this process and thread with no time limit, and are built afresh for each episode.
    So prints, ``input()``, ``breakpoint()`` and an IDE's debugger all work. One that has
    `controller.python` runs in that interpreter, which then shares this process's terminal.
    """
    with _using(replace(debug_options(), foreground=True)):
        yield


@contextmanager
def observe_calls(observer: Observer) -> Iterator[list[CallNote]]:
    """Surround each call of the Python controllers whose drivers are made inside this context.

    Args:
        observer: Takes the episode's seed, the time and the controller's source files, and returns
            a context manager. It runs wherever the controller does, so it must be picklable, and
            its module must need only Python 3.8 and NumPy.

    Yields:
        A list that gains a note for each call, including a call that fails. The note is the plain
        data that the observer's context yielded, as it was after that context ended.
    """
    notes: list[CallNote] = []
    with _using(replace(debug_options(), observer=observer, notes=notes)):
        yield notes
