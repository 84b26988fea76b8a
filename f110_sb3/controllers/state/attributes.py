"""Saving a plug-in's own memory as plain data: dicts and lists around arrays and JSON values.

A plug-in with ``get_state()`` and ``set_state(state)`` says for itself what its memory is. Any
other has its attributes followed.
"""

from __future__ import annotations

import collections
import functools
import inspect
from typing import Any

import numpy as np

from f110_sb3.controllers.spec import Tree
from f110_sb3.controllers.state.capturing import Capturing
from f110_sb3.controllers.state.introspection import cached_by_identity
from f110_sb3.controllers.state.restoring import Restoring
from f110_sb3.errors import warn

FORMAT = 2
"""Format 1, of release 64756e8, is a bare tree with no number."""
_RELEASED_SEQUENCES = {"list": list, "tuple": tuple, "deque": collections.deque}


def has_hooks(value: object) -> bool:
    """Whether it has ``get_state()`` and ``set_state(state)``."""
    return _defines_hooks(value.__class__)


@cached_by_identity
def _defines_hooks(kind: Any) -> bool:
    try:
        inspect.signature(kind.get_state).bind("self")
        inspect.signature(kind.set_state).bind("self", "state")
    except (AttributeError, TypeError, ValueError):
        return False
    return True


@functools.lru_cache(maxsize=None)
def warn_of_loss(owner: str, what: str) -> None:
    """Say, once for each thing, that a snapshot lacks it."""
    warn(
        f"{owner}: {what} cannot be saved, so a resumed or forked episode may not continue "
        "exactly. Methods get_state() and set_state(state) can save it as plain data."
    )


def capture(value: Any, owner: str | None = None) -> dict[str, Tree]:
    """Copy all that ``value`` remembers. ``owner`` names it in any warning of a loss."""
    capturing = Capturing()
    if has_hooks(value):
        saved = {"format": FORMAT, "state": capturing.take(value.get_state(), "get_state()")}
    else:
        saved = {"format": FORMAT, "attributes": capturing.take(value, "self")}
    capturing.finish()
    for what in capturing.lost:
        warn_of_loss(owner or type(value).__name__, what)
    return saved


def restore(value: Any, saved: Tree, owner: str | None = None) -> Any:
    """Give ``value`` the memory ``saved``, in place where it can be. Returns the result."""
    if not (isinstance(saved, dict) and "format" in saved):
        return _restore_released(value, saved)
    restoring = Restoring()
    if "state" in saved:
        value.set_state(restoring.give(None, saved["state"]))
    else:
        value = restoring.give(value, saved["attributes"])
    for what in restoring.lost:
        warn_of_loss(owner or type(value).__name__, what)
    return value


def _restore_released(value: Any, saved: Tree) -> Any:
    """Format 1 did not name classes, so it can only fill in objects that are already there."""
    if isinstance(saved, np.ndarray):
        return Restoring().give(value, saved)
    if not isinstance(saved, dict):
        return saved
    ((kind, contents),) = saved.items()
    if kind == "generator":
        if value is None:
            value = np.random.Generator(getattr(np.random, contents["bit_generator"])())
        value.bit_generator.state = contents
    elif kind == "object" and hasattr(value, "__dict__"):
        attributes = vars(value)
        for name, item in contents.items():
            if not (isinstance(item, dict) and "kept" in item):
                attributes[name] = _restore_released(attributes.get(name), item)
    elif kind == "dict":
        if not isinstance(value, dict):
            value = {}
        value.update({key: _restore_released(value.get(key), item) for key, item in contents})
    elif kind in _RELEASED_SEQUENCES:
        return _restore_released_sequence(value, kind, contents)
    return value


def _restore_released_sequence(value: Any, kind: str, contents: list[Tree]) -> Any:
    old = list(value) if isinstance(value, (list, tuple, collections.deque)) else []
    padded = old + [None] * len(contents)
    items = [_restore_released(item, saved) for item, saved in zip(padded, contents)]
    if isinstance(value, (list, collections.deque)):
        value.clear()
        value.extend(items)
        return value
    if hasattr(value, "_make"):  # a named tuple
        return value._make(items)
    return _RELEASED_SEQUENCES[kind](items)
