"""Observers of a controller's calls: to trace lines, read values, skip a line, or stop in pdb.

An observer runs wherever the controller does, which may be the team's own interpreter. So this
module imports only the standard library, and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import contextlib
import numbers
import pdb
import reprlib
import sys
import trace
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

_SAME_TIME = 1e-6


@contextlib.contextmanager
def _tracing(files: Collection[Any], tracer: Callable[..., Any]) -> Iterator[None]:
    """Trace the code in ``files`` alone, so that libraries keep their speed."""
    names = {str(file) for file in files}
    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: tracer if frame.f_code.co_filename in names else None)
    try:
        yield
    finally:
        sys.settrace(previous)


@dataclass(frozen=True)
class LineObserver:
    """Notes the (file, line) pairs that a call runs."""

    spans: Mapping[int, Sequence[tuple[float, float]]]
    """By seed: the first and last time of each run of calls to trace. Tracing is slow."""

    @contextlib.contextmanager
    def __call__(self, seed: int, time: float, files: Collection[Any]) -> Iterator[list[Any]]:
        lines: list[tuple[str, int]] = []
        spans = self.spans.get(seed, ())
        if not any(first - _SAME_TIME <= time <= last + _SAME_TIME for first, last in spans):
            yield lines
            return
        counter = trace.Trace(count=True, trace=False)
        try:
            with _tracing(files, counter.localtrace):
                yield lines
        finally:
            lines += counter.results().counts


@dataclass(frozen=True)
class ValueObserver:
    """Notes the values of some names, just after a line has run for the last time in a call."""

    wanted: Mapping[float, Mapping[tuple[str, int], Sequence[str]]]
    """By time, and then by file and line: names such as ``gap`` or ``self.speed``."""

    @contextlib.contextmanager
    def __call__(self, seed: int, time: float, files: Collection[Any]) -> Iterator[dict[Any, Any]]:
        names = self.wanted.get(round(time, 6), {})
        values: dict[tuple[str, int], dict[str, str]] = {}
        running: dict[FrameType, tuple[str, int]] = {}

        def tracer(frame: FrameType, event: str, argument: object) -> Callable[..., Any]:
            finished = running.pop(frame, None)
            if finished is not None and finished in names:
                values[finished] = _values_in(frame, names[finished])
            if event == "line":
                running[frame] = (frame.f_code.co_filename, frame.f_lineno)
            return tracer

        with _tracing(files, tracer) if names else contextlib.nullcontext():
            yield values


def _values_in(frame: FrameType, names: Sequence[str]) -> dict[str, str]:
    """Only stored attributes are read, since a property could change the controller's state."""
    values = {}
    for name in names:
        first, *attributes = name.split(".")
        scope = {**frame.f_globals, **frame.f_locals}
        for attribute in [first, *attributes]:
            if attribute not in scope:
                break
            value = scope[attribute]
            scope = {**vars(type(value)), **getattr(value, "__dict__", {})}
        else:
            if not (callable(value) or isinstance(value, (type(sys), property))):
                values[name] = _summary(value)
    return values


def _summary(value: Any) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return f"{float(value):.4g}"
    if type(value).__name__ == "ndarray" and value.dtype.kind in "biuf":
        if value.size <= 6:
            return "[" + ", ".join(f"{number:.4g}" for number in value.ravel().tolist()) + "]"
        return f"{value.size} values from {float(value.min()):.4g} to {float(value.max()):.4g}"
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    return shortener.repr(value)


@dataclass(frozen=True)
class SkipObserver:
    """Makes every call jump over one statement, as a debugger's `jump` does."""

    file: str
    line: int
    next_line: int

    @contextlib.contextmanager
    def __call__(self, seed: int, time: float, files: Collection[Any]) -> Iterator[None]:
        def tracer(frame: FrameType, event: str, argument: object) -> Callable[..., Any]:
            if event == "line" and frame.f_lineno == self.line:
                frame.f_lineno = self.next_line  # type: ignore[misc]
            return tracer

        with _tracing([self.file], tracer):
            yield


@dataclass(frozen=True)
class StopObserver:
    """Enters the debugger at the first of the controller's own lines, in the call at ``time``."""

    time: float

    @contextlib.contextmanager
    def __call__(self, seed: int, time: float, files: Collection[Any]) -> Iterator[None]:
        if abs(time - self.time) > _SAME_TIME:
            yield
        elif sys.gettrace() is not None:
            # An IDE's debugger is attached, and pdb would take its place.
            breakpoint()
            yield
        else:
            names = {str(file) for file in files}

            def enter_pdb(frame: FrameType, event: str, argument: object) -> Any:
                if frame.f_code.co_filename not in names:
                    return None
                debugger = pdb.Pdb()
                debugger.set_trace(frame)
                return debugger.trace_dispatch

            sys.settrace(enter_pdb)
            yield
            if sys.gettrace() is enter_pdb:
                sys.settrace(None)


@contextlib.contextmanager
def ignore_breakpoints(seed: int, time: float, files: Collection[Any]) -> Iterator[None]:
    """An observer under which ``breakpoint()`` does nothing."""
    hook = sys.breakpointhook
    sys.breakpointhook = lambda *arguments, **keywords: None
    try:
        yield
    finally:
        sys.breakpointhook = hook
