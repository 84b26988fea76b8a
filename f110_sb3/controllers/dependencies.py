"""Recording the files that a controller's results depend on: all that it imports or reads."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import types
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Iterable, Iterator

from f110_sb3.controllers.state.introspection import codes_within

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = re.compile(r"[/\\]((site|dist)-packages|lib/python\d[\d.]*)[/\\]")
_NOT_DATA = re.compile(r"/(proc|sys|dev)/|.*__pycache__|.*\.(nbi|nbc|pyc)(\.\w+)?$")
_WRITING = os.O_WRONLY | os.O_RDWR
_LONGEST_PATH = 1000


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, to an installed library or to this package."""
    return bool(_INSTALLED.search(file)) or file.startswith(_PACKAGE + os.sep)


@dataclass
class FileLog:
    """Absolute paths of the files that a controller has used."""

    read: set[str] = field(default_factory=set)
    """Its sources and data, including files that it looked for and did not find."""
    written: set[str] = field(default_factory=set)
    """Its outputs. They do not count as dependencies, even if it reads them back."""
    libraries: set[str] = field(default_factory=set)
    """The installed modules that its own code imports."""

    def __len__(self) -> int:
        return len(self.read) + len(self.written) + len(self.libraries)

    def add(self, other: FileLog) -> None:
        self.read |= other.read
        self.written |= other.written
        self.libraries |= other.libraries


_active: FileLog | None = None


def activate(log: FileLog | None) -> FileLog | None:
    """Record in ``log`` from now on. Returns the log that was active."""
    global _active
    previous, _active = _active, log
    return previous


@contextlib.contextmanager
def recording(log: FileLog | None) -> Iterator[None]:
    previous = activate(log)
    try:
        yield
    finally:
        activate(previous)


def record(paths: Iterable[str | PurePath]) -> None:
    """Note files that are read for the running controller, other than by its own Python."""
    if _active is not None:
        _active.read.update(map(os.path.abspath, map(str, paths)))


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _active is None or event not in ("open", "os.rename") or isinstance(arguments[0], int):
        return
    if event == "os.rename":  # a file that is written under another name first
        _active.written.add(os.path.abspath(os.fsdecode(arguments[1])))
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if arguments[2] & _WRITING:
        _active.written.add(path)
    elif not (path in _active.read or _NOT_DATA.match(path) or is_installed(path)):
        _active.read.add(path)


@functools.lru_cache(maxsize=None)
def watch_opened_files() -> None:
    """Python reports each file that it opens, for whichever library."""
    sys.addaudithook(_on_audit_event)


@contextlib.contextmanager
def watching_paths() -> Iterator[None]:
    """Also record files that machine code opens, such as a TorchScript model or an OpenCV image.

    Python does not report those. So any text that names a file counts as read if the controller's
    own code holds it as a variable or a constant, or passes it to a library. This slows the code
    down, so it is used for one construction only.
    """
    seen: set[str] = set()

    def note(values: Iterable[object]) -> None:
        texts = {str(value) for value in values if issubclass(type(value), (str, PurePath))} - seen
        seen.update(texts)
        files = [text for text in texts if len(text) < _LONGEST_PATH and os.path.isfile(text)]
        record(file for file in files if not is_installed(os.path.abspath(file)))

    def is_own(frame: types.FrameType | None) -> bool:
        return bool(frame and _active and frame.f_code.co_filename in _active.read)

    def trace(frame: types.FrameType, event: str, argument: object) -> Any:
        if is_own(frame):
            frame.f_trace_lines = False
            attributes = getattr(frame.f_locals.get("self"), "__dict__", {})
            note([*frame.f_locals.values(), *attributes.values()])
            if frame.f_code.co_name == "<module>":  # with the functions that only driving will call
                folder = os.path.dirname(frame.f_code.co_filename)
                constants = [c for code in codes_within(frame.f_code) for c in code.co_consts]
                note([*constants, *(os.path.join(folder, c) for c in constants if type(c) is str)])
            return trace
        if is_own(frame.f_back):
            note(list(frame.f_locals.values()))
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)
