"""Capturing and restoring all that a running batch remembers, plug-ins' attributes included.

A capture is a tree of dicts and lists whose leaves are arrays and JSON values.
"""

import collections
import inspect
from typing import Any

import numpy as np

from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.lidar import Lidar
from f110_sb3.sim.maps.track import Track
from f110_sb3.sim.threads import KernelThreads
from f110_sb3.task.rules import Task
from f110_sb3.task.state import State

_CONSTANT = (State, Atlas, Lidar, Track, Task, KernelThreads)
_LIBRARIES = ("torch", "stable_baselines3", "sb3_contrib", "gymnasium", "pygame", "logging")
_SEQUENCES = {"list": list, "tuple": tuple, "deque": collections.deque}
_KEPT = {"kept": True}
"""Stands for something that construction already gives its right value."""


def _is_constant(value: Any) -> bool:
    return (
        isinstance(value, _CONSTANT)
        or inspect.isroutine(value)
        or inspect.isclass(value)
        or inspect.ismodule(value)
        or hasattr(type(value), "model_fields")
        or getattr(type(value), "transient", False)
        or type(value).__module__.split(".")[0] in _LIBRARIES
    )


def capture(value: Any, seen: set[int] | None = None) -> Any:
    seen = set() if seen is None else seen
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if _is_constant(value) or id(value) in seen:
        return _KEPT
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.copy() if value.flags.writeable and value.dtype != object else _KEPT
    if isinstance(value, np.random.Generator):
        return {"generator": value.bit_generator.state}
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return {kind: [capture(item, seen) for item in value]}
    if isinstance(value, dict):
        plain = [key for key in value if isinstance(key, str | int)]
        return {"dict": [[key, capture(value[key], seen)] for key in plain]}
    attributes = getattr(value, "__dict__", {})
    return {"object": {name: capture(item, seen) for name, item in attributes.items()}}


def restore(value: Any, saved: Any) -> Any:
    """Give ``value`` the state ``saved``, in place where it can be. Returns the result."""
    if isinstance(saved, np.ndarray):
        same = isinstance(value, np.ndarray) and value.shape == saved.shape
        if not (same and value.dtype == saved.dtype):
            return saved.copy()
        value[...] = saved
        return value
    if not isinstance(saved, dict):
        return saved
    ((kind, contents),) = saved.items()
    if kind == "generator":
        value.bit_generator.state = contents
    elif kind == "object" and hasattr(value, "__dict__"):
        for name, item in contents.items():
            if not (isinstance(item, dict) and "kept" in item):
                vars(value)[name] = restore(vars(value).get(name), item)
    elif kind == "dict":
        value = value if isinstance(value, dict) else {}
        value.update({key: restore(value.get(key), item) for key, item in contents})
    elif kind in _SEQUENCES:
        return _restore_sequence(value, kind, contents)
    return value


def _restore_sequence(value: Any, kind: str, contents: list[Any]) -> Any:
    old = list(value) if isinstance(value, list | tuple | collections.deque) else []
    padded = old + [None] * len(contents)
    items = [restore(item, saved) for item, saved in zip(padded, contents, strict=False)]
    if isinstance(value, list | collections.deque):
        value.clear()
        value.extend(items)
        return value
    if hasattr(value, "_make"):  # a named tuple
        return value._make(items)
    return _SEQUENCES[kind](items)
