"""The one way to tell the user how a long job is going.

Any code may call ``say`` or ``say_occasionally``. The verb that is running decides where the lines
go, from its ``say=`` and ``quiet=`` arguments. Outside a verb they go nowhere.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

Say = Callable[[str], None]

INTERVAL = 10.0
"""The least time, in seconds, between an occasional line and the line before it."""


def to_stdout(line: str) -> None:
    print(line, flush=True)


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass
class _Reporter:
    sink: Say | None
    indent: str = ""
    last_line_at: float = -math.inf


_current: ContextVar[_Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def _using(reporter: _Reporter) -> Iterator[None]:
    token = _current.set(reporter)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def reporting(say: Say | None = None, quiet: bool = False) -> Iterator[None]:
    """Choose where progress goes inside this block.

    Args:
        say: Receives each line, in place of the terminal.
        quiet: Print nothing. With neither, lines go where the enclosing block sends them, or else
            to standard output.
    """
    if say is not None or quiet:
        reporter = _Reporter(say)
    else:
        reporter = _current.get() or _Reporter(to_stdout)
    with _using(reporter):
        yield


@contextmanager
def step(title: str) -> Iterator[None]:
    """Say ``title``, and indent the lines of this block under it."""
    say(title)
    reporter = _current.get() or _Reporter(None)
    with _using(replace(reporter, indent=reporter.indent + "  ")):
        yield


def say(text: str) -> None:
    """Report one or more lines of progress."""
    reporter = _current.get()
    if reporter is None or reporter.sink is None:
        return
    reporter.last_line_at = time.monotonic()
    for line in text.split("\n"):
        reporter.sink(reporter.indent + line)


def say_occasionally(text: str) -> None:
    """As ``say``, for use in a loop: dropped if a line was reported in the last ``INTERVAL``."""
    reporter = _current.get()
    if reporter is not None and time.monotonic() - reporter.last_line_at >= INTERVAL:
        say(text)


def is_terminal() -> bool:
    """Whether progress is printed on a terminal, where a display may redraw itself."""
    reporter = _current.get()
    return reporter is not None and reporter.sink is to_stdout and sys.stdout.isatty()
