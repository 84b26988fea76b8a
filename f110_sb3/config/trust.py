"""The one check before code that a file names is imported or started.

Nothing here searches a file for code. Each place that imports or starts something calls ``require``
first. Opening a zip or a case without permission restricts the rest of the command to the code that
the user named themselves, so a route to code that nobody thought of is refused too.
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
_KEYS_OF_CODE = ("algorithm", "command", "id", "python")
"""Under these, a value names code although it may not look like ``file.py:Name``."""


class CodeRefused(UserError):
    """A file names code, and the user has not allowed it to run."""


@dataclass
class _Policy:
    """What code the present command may run."""

    restricted_by: str | None = None
    """The file that was opened without permission to run its code."""
    announced: str | None = None
    """The folder whose code may run, but is named first."""
    allowed: set[str] = field(default_factory=set)
    """What the user wrote, as ``_spelling`` gives it."""
    used: set[str] = field(default_factory=set)
    """The code that this command has asked to run."""


_current: ContextVar[_Policy | None] = ContextVar("trust", default=None)


def _policy() -> _Policy:
    """Outside a command, any code may run and nothing is remembered."""
    return _current.get() or _Policy()


@contextmanager
def _using(policy: _Policy) -> Iterator[None]:
    token = _current.set(policy)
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
def command(*named: object) -> Iterator[None]:
    """The span of a command or API call, for which a restriction lasts. Also a decorator.

    ``named`` is what the user gave it. Inside another command this only adds to what they gave.
    """
    with _using(_policy()):
        allow(*named)
        yield


def allow(*values: object) -> None:
    """Allow the code that the user named: in flags, overrides or their own scenario file."""
    for value in values:
        if isinstance(value, Mapping):
            _allow_section(value)
        elif isinstance(value, list | tuple):
            allow(*value)
        elif isinstance(value, str) and (":" in value or value.endswith(paths.CODE_SUFFIXES)):
            # Not every word: `a.zip` must not let a zip import the module `a`.
            _policy().allowed.add(_spelling(value))


def _allow_section(section: Mapping[object, object]) -> None:
    allowed = _policy().allowed
    allowed.add(_spelling(section))
    for key, value in section.items():
        allow(key, value)
        name = str(key).rpartition(".")[2]
        if name in _KEYS_OF_CODE and not str(value).endswith(".zip"):
            allowed.add(_spelling(value))
        if name == "command" and isinstance(value, str):
            with suppress(ValueError):  # an open quote, which the schema reports
                allowed.add(_spelling(shlex.split(value)))
    params = section.get("params")
    if isinstance(params, Mapping) and params.get("allow_plugins") is True:
        permit(section.get("algorithm"))


def permit(zip_path: object) -> None:
    """Record that it is the user, and not some other zip, who allows this zip's code."""
    _policy().allowed.add(_permission(zip_path))


def is_permitted(zip_path: object) -> bool:
    """Whether an ``allow_plugins`` given for this zip counts."""
    return is_unrestricted() or _permission(zip_path) in _policy().allowed


def is_unrestricted() -> bool:
    return _policy().restricted_by is None


def restrict(source: object) -> None:
    """For the rest of the command, run only code that the user named."""
    _policy().restricted_by = str(source)


def announce(source: object) -> None:
    """For the rest of the command, name code that the user did not, before it runs."""
    _policy().announced = str(source)


@contextmanager
def reading(source: object, allowed: bool = False) -> Iterator[None]:
    """While something from ``source`` is built, restrict code to the user's, unless ``allowed``."""
    with _using(replace(_policy(), restricted_by=None if allowed else str(source))):
        yield


@contextmanager
def building_from(value: object) -> Iterator[None]:
    """Lift any restriction while building from ``value``, if the user wrote all of it."""
    policy = _policy()
    if _spelling(value) in policy.allowed:
        policy = replace(policy, restricted_by=None)
    with _using(policy):
        yield


def require(code: str | Sequence[str]) -> None:
    """Call this before importing or starting ``code``, spelled as the scenario spells it."""
    policy = _policy()
    spelling = _spelling(code)
    if not code:
        return
    policy.used.add(spelling)
    if spelling in policy.allowed:
        return
    shown = code if isinstance(code, str) else " ".join(code)
    if policy.restricted_by is not None:
        raise CodeRefused(
            f"{policy.restricted_by} names code to run: {shown}. If you trust it, pass "
            "--allow-plugins (for a zip in a scenario: params: {allow_plugins: true})."
        )
    if policy.announced is not None:
        warn(f"continuing {policy.announced} runs the code that it names: {shown}")
    policy.allowed.add(spelling)


def has_used_code() -> bool:
    """Whether what this command stores names code, and so needs ``--allow-plugins`` to open."""
    return bool(_policy().used)


def _call_under(
    policy: _Policy, function: Callable[..., _Result], /, *arguments: object, **keywords: object
) -> _Result:
    with _using(replace(policy)):
        return function(*arguments, **keywords)


def bound(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """``function`` under the present policy, for another thread or process to call."""
    return functools.partial(_call_under, replace(_policy()), function)
