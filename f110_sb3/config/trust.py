"""The one check before code that a file names is imported or started.

Nothing here searches a file for code. Opening a zip without permission closes the gate, and each
place that imports or starts something calls ``require`` first. A closed gate passes only what the
user named themselves, so a route to code that nobody thought of is refused too.
"""

import functools
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import ParamSpec, TypeVar

from f110_sb3.config import paths
from f110_sb3.errors import UserError, warn

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_KEYS_OF_CODE = ("algorithm", "command", "id")
"""Under these, a value names code although it may not look like ``file.py:Name``."""


class CodeRefused(UserError):
    """A file names code, and the user has not allowed it to run."""


@dataclass
class _Gate:
    closed_by: str | None = None
    """The file that was opened without permission to run its code."""
    announced: str | None = None
    """The folder whose code may run, but is named first."""
    own: set[str] = field(default_factory=set)
    """What the user wrote, as ``_spelling`` gives it."""
    used: set[str] = field(default_factory=set)
    """The code that this command has asked to run."""


_current: ContextVar[_Gate | None] = ContextVar("gate", default=None)


def _gate() -> _Gate:
    """Outside a command the gate is open, and remembers nothing."""
    return _current.get() or _Gate()


@contextmanager
def _using(gate: _Gate) -> Iterator[None]:
    token = _current.set(gate)
    try:
        yield
    finally:
        _current.reset(token)


def _real_path(name: str) -> str:
    found = paths.find(name)
    return str(found.resolve()) if found else name


def _spelling(value: object) -> str:
    """One text for a value, however the path of a plug-in in it is written."""
    if not isinstance(value, str):
        return json.dumps(value, default=str, skipkeys=True)
    location, _, name = paths.with_entry_point(value).rpartition(":")
    if location.endswith(paths.CODE_SUFFIXES):
        return f"{_real_path(location)}:{name}"
    if value.endswith(".py"):
        return _real_path(value)
    return value


def _permission(zip_path: object) -> str:
    return f"\0the plug-ins of {_real_path(str(zip_path))}"


@contextmanager
def command(*own: object) -> Iterator[None]:
    """The span of a command or API call, for which a closed gate stays closed. Also a decorator.

    ``own`` is what the user gave it. Inside another command this only adds to what they gave.
    """
    with _using(_gate()):
        allow(*own)
        yield


def allow(*values: object) -> None:
    """Record the user's own words: flags, overrides, or the contents of their scenario file."""
    for value in values:
        if isinstance(value, Mapping):
            _allow_section(value)
        elif isinstance(value, list | tuple):
            allow(*value)
        elif isinstance(value, str) and (":" in value or value.endswith(paths.CODE_SUFFIXES)):
            # Not every word: `a.zip` must not let a zip import the module `a`.
            _gate().own.add(_spelling(value))


def _allow_section(section: Mapping[object, object]) -> None:
    own = _gate().own
    own.add(_spelling(section))
    for key, value in section.items():
        allow(key, value)
        name = str(key).rpartition(".")[2]
        if name in _KEYS_OF_CODE and not str(value).endswith(".zip"):
            own.add(_spelling(value))
        if name == "command" and isinstance(value, str):
            with suppress(ValueError):  # an open quote, which the schema reports
                own.add(_spelling(shlex.split(value)))
    params = section.get("params")
    if isinstance(params, Mapping) and params.get("allow_plugins") is True:
        permit(section.get("algorithm"))


def permit(zip_path: object) -> None:
    """Record that it is the user, and not some other zip, who allows this zip's code."""
    _gate().own.add(_permission(zip_path))


def is_permitted(zip_path: object) -> bool:
    """Whether an ``allow_plugins`` given for this zip counts."""
    return is_open() or _permission(zip_path) in _gate().own


def is_open() -> bool:
    return _gate().closed_by is None


def close(source: object) -> None:
    """For the rest of the command, run only code that the user named."""
    _gate().closed_by = str(source)


def announce(source: object) -> None:
    """For the rest of the command, name code that the user did not, before it runs."""
    _gate().announced = str(source)


@contextmanager
def reading(source: object, allowed: bool = False) -> Iterator[None]:
    """Close the gate while something from ``source`` is built, or open it if that is allowed."""
    with _using(replace(_gate(), closed_by=None if allowed else str(source))):
        yield


@contextmanager
def following(value: object) -> Iterator[None]:
    """Open the gate while building from ``value``, if the user wrote all of it."""
    gate = _gate()
    if _spelling(value) in gate.own:
        gate = replace(gate, closed_by=None)
    with _using(gate):
        yield


def require(code: str | Sequence[str]) -> None:
    """Call this before importing or starting ``code``, spelled as the scenario spells it."""
    gate = _gate()
    spelling = _spelling(code)
    if not code:
        return
    gate.used.add(spelling)
    if spelling in gate.own:
        return
    shown = code if isinstance(code, str) else " ".join(code)
    if gate.closed_by is not None:
        raise CodeRefused(
            f"{gate.closed_by} names code to run: {shown}. If you trust it, pass --allow-plugins "
            "(for a zip in a scenario: params: {allow_plugins: true})."
        )
    if gate.announced is not None:
        warn(f"continuing {gate.announced} runs the code that it names: {shown}")
    gate.own.add(spelling)


def has_used_code() -> bool:
    """Whether what this command stores names code, and so needs ``--allow-plugins`` to open."""
    return bool(_gate().used)


def _call_behind(
    gate: _Gate, function: Callable[..., _Result], /, *arguments: object, **keywords: object
) -> _Result:
    with _using(replace(gate)):
        return function(*arguments, **keywords)


def carried(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """``function`` behind the gate as it is now, for another thread or process to call."""
    return functools.partial(_call_behind, replace(_gate()), function)
