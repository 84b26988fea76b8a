"""From a user's objects to plain data. ``restoring`` is the way back.

A tree is a JSON value, an array, or a dict whose ``is`` says what it stands for. Objects that can
change are numbered in the order met, so that a second meeting can refer to the first.
"""

import array
import collections
import datetime
import decimal
import enum
import functools
import io
import itertools
import math
import pathlib
import random
import re
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.state.introspection import (
    Capturable,
    attributes_of,
    is_pure_python,
    is_stray,
    name_of,
    per_class,
)

Tree = Any
Place = str | tuple["Place", object]
"""A name, or a place and a step from it. It is spelled out only for a warning."""

CONTAINERS = (dict, list, set, collections.deque)
_PLAIN = frozenset({type(None), bool, int, str})
_SETTLED_LIBRARIES = frozenset(
    {"f110_sb3", "torch", "stable_baselines3", "sb3_contrib", "gymnasium", "pygame", "logging"}
    | {"numba", "onnxruntime", "matplotlib", "shapely", "typing", "__future__", "dataclasses"}
)
"""Their objects are taken to stay as construction left them, as far as driving goes."""
_SETTLED_TYPES = (io.IOBase, re.Pattern, type(threading.Lock()), type(threading.RLock()))
_SETTLED_NAMES = frozenset({"cKDTree", "KDTree", "writer", "Struct", "finfo", "iinfo"})
_CODE_TYPES = (type, types.BuiltinFunctionType, np.ufunc, type(np.mean), type(functools.cache(id)))
_SPELLED = (complex, decimal.Decimal, pathlib.PurePath, np.dtype, datetime.datetime)
SHARED_BYTES = 1024
"""An array this large is compared with its last copy before another is made."""
_DEEPEST = 150


def is_settled(value: object) -> bool:
    return _method_for(type(value)) is Capturing._keep


def spell(place: Place) -> str:
    if isinstance(place, str):
        return place
    parent, step = place
    if isinstance(step, str) and step.isidentifier():
        return f"{spell(parent)}.{step}"
    return f"{spell(parent)}[...]"


class Capturing:
    """One walk over some objects."""

    def __init__(self, copies: dict[int, NDArray] | None = None) -> None:
        """``copies`` are an earlier walk's. An array that has not changed since shares its copy."""
        self.lost: list[str] = []
        """What changes and cannot be saved."""
        self.kept: set[str] = set()
        """What is not saved, and so must already be wherever the trees are restored."""
        self.copies: dict[int, NDArray] = {}
        self._earlier = copies or {}
        self._numbers: dict[int, int] = {}
        self._met: list[object] = []
        self._depth = 0

    def take(self, value: Any, place: Place) -> Tree:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"is": "float", "text": repr(value)}
        if id(value) in self._numbers:
            return {"is": "same", "number": self._numbers[id(value)]}
        if self._depth > _DEEPEST:
            return self._lose(value, place)
        self._depth += 1
        tree = _method_for(kind)(self, value, place)
        self._depth -= 1
        return tree

    def number(self, value: object) -> None:
        """Later meetings with ``value`` are to refer to this one."""
        self._numbers[id(value)] = len(self._met)
        self._met.append(value)

    def take_named(self, named: dict[str, Any], place: Place) -> list[list[Tree]]:
        return [
            [name, item if type(item) in _PLAIN else self.take(item, (place, name))]
            for name, item in named.items()
        ]

    def _take_all(self, items: Iterable[Any], place: Place) -> Tree:
        listed = list(items)
        kinds = set(map(type, listed))
        if kinds <= _PLAIN or (kinds == {float} and math.isfinite(sum(listed))):
            return {"plain": listed}
        return {"items": [self.take(item, (place, None)) for item in listed]}

    def _keep(self, value: object, place: Place) -> Tree:
        self.kept.add(f"{spell(place)} (a {type(value).__name__})")
        return {"is": "kept", "class": type(value).__name__, "place": spell(place)}

    def _lose(self, value: object, place: Place) -> Tree:
        self.lost.append(f"{spell(place)} (a {type(value).__name__})")
        return self._keep(value, place)

    def _array(self, value: NDArray, place: Place) -> Tree:
        base = cast(NDArray, value.base)  # it is used only where is_view holds
        is_view = type(base) is np.ndarray and base.flags.forc and not value.dtype.hasobject
        if is_view and base.flags.writeable and not value.flags.writeable:
            return self._keep(value, place)  # a live view of the simulator
        self.number(value)
        if value.dtype.hasobject:
            return {"is": "objects", "shape": list(value.shape)} | self._take_all(value.flat, place)
        if is_view and value.dtype.names is None and value.size:
            return {
                "is": "view",
                "base": self.take(base, place),
                "offset": value.ctypes.data - base.ctypes.data,
                "shape": list(value.shape),
                "strides": list(value.strides),
                "dtype": value.dtype.str,
            }
        if value.nbytes < SHARED_BYTES:
            return value.copy("K")
        copy = self._earlier.get(id(value))
        alike = copy is not None and copy.dtype == value.dtype and copy.strides == value.strides
        if copy is None or not alike or not np.array_equal(copy, value):
            copy = value.copy("K")
        self.copies[id(value)] = copy
        return copy

    def _array_subclass(self, value: NDArray, place: Place) -> Tree:
        if isinstance(value, np.ma.MaskedArray):
            return {"is": "masked", "data": np.array(value.data), "mask": np.array(value.mask)}
        return {"is": "subarray", "class": name_of(type(value)), "data": np.array(value)}

    def _scalar(self, value: np.generic, place: Place) -> Tree:
        if value.dtype.kind in "fiub" and value.itemsize <= 8:
            return {"is": "scalar", "dtype": value.dtype.str, "of": self.take(value.item(), place)}
        return {"is": "element", "data": np.array([value])}

    def _tensor(self, value: Any, place: Place) -> Tree:
        data = value.detach().cpu().numpy().copy()
        return {"is": "tensor", "data": data, "device": str(value.device)}

    def _buffer(self, value: Any, place: Place) -> Tree:
        if not isinstance(value, bytes):
            self.number(value)
        code = value.typecode if isinstance(value, array.array) else type(value).__name__
        return {"is": "buffer", "code": code, "data": np.frombuffer(bytes(value), np.uint8)}

    def _tuple(self, value: Any, place: Place) -> Tree:
        kind = "tuple" if isinstance(value, tuple) else "frozenset"
        return {"is": kind, "class": name_of(type(value))} | self._take_all(value, place)

    def _container(self, value: Any, place: Place) -> Tree:
        self.number(value)
        tree: Tree = {"is": "container", "class": name_of(type(value))}
        if isinstance(value, dict):
            tree["keys"] = self._take_all(value.keys(), place)
            tree |= self._take_all(value.values(), place)
        else:
            tree |= self._take_all(value, place)
        if isinstance(value, collections.deque):
            tree["maxlen"] = value.maxlen
        if isinstance(value, collections.defaultdict):
            tree["factory"] = self.take(value.default_factory, place)
        if type(value) not in CONTAINERS:
            tree["attributes"] = self.take_named(attributes_of(value), place)
        return tree

    def _generator(self, value: Any, place: Place) -> Tree:
        self.number(value)
        if isinstance(value, random.Random):
            _, words, gauss = value.getstate()
            return {"is": "random", "words": np.array(words, np.uint32), "gauss": gauss}
        if isinstance(value, np.random.RandomState):
            return {"is": "legacy", "state": value.get_state(legacy=False)}
        return {"is": "generator", "state": value.bit_generator.state}

    def _spelled(self, value: Any, place: Place) -> Tree:
        kind = next(base for base in _SPELLED if isinstance(value, base))
        return {"is": "spelled", "class": kind.__name__, "text": str(value)}

    def _steps(self, value: Any, place: Place) -> Tree:
        if isinstance(value, itertools.count):
            return {"is": "count", "text": repr(value)}
        bounds = (value.start, value.stop, value.step)
        return {"is": type(value).__name__} | self._take_all(bounds, place)

    def _member(self, value: enum.Enum, place: Place) -> Tree:
        return {"is": "member", "class": name_of(type(value)), "name": value.name}

    def _module(self, value: types.ModuleType, place: Place) -> Tree:
        if is_stray(value):
            return self._lose(value, place)
        return {"is": "code", "name": [value.__name__, ""]}

    def _code(self, value: Any, place: Place) -> Tree:
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType):
            return {"is": "method", "of": self.take(owner, place), "name": value.__name__}
        if "<" in name_of(value)[1]:
            return self._keep(value, place)
        return {"is": "code", "name": name_of(value)}

    def _function(self, value: types.FunctionType, place: Place) -> Tree:
        code = value.__code__
        if "<" not in code.co_qualname:
            return {"is": "code", "name": [value.__globals__.get("__name__"), code.co_qualname]}
        self.number(value)
        cells = zip(code.co_freevars, value.__closure__ or (), strict=True)
        return {
            "is": "closure",
            "name": [value.__globals__.get("__name__"), code.co_qualname],
            "line": code.co_firstlineno,
            "cells": [self.take(cell, (place, name)) for name, cell in cells],
            "defaults": self.take([value.__defaults__, value.__kwdefaults__], place),
            "attributes": self.take_named(vars(value), place),
        }

    def _cell(self, value: types.CellType, place: Place) -> Tree:
        self.number(value)
        if value == types.CellType():
            return {"is": "cell"}
        return {"is": "cell", "of": self.take(value.cell_contents, place)}

    def _partial(self, value: functools.partial, place: Place) -> Tree:
        return {"is": "partial"} | self._take_all((value.func, value.args, value.keywords), place)

    def _object(self, value: object, place: Place) -> Tree:
        self.number(value)
        if "<" in type(value).__qualname__:
            self.kept.add(f"{spell(place)} (of a class defined in a function)")
        attributes = self.take_named(attributes_of(value), place)
        return {"is": "object", "class": name_of(type(value)), "attributes": attributes}


_METHODS: list[tuple[Any, Callable[[Capturing, Any, Place], Tree]]] = [
    (Capturable, Capturing._object),
    (enum.Enum, Capturing._member),
    (np.generic, Capturing._scalar),
    (np.ndarray, Capturing._array_subclass),
    ((tuple, frozenset), Capturing._tuple),
    (CONTAINERS, Capturing._container),
    ((bytes, bytearray, array.array), Capturing._buffer),
    ((random.SystemRandom, threading.Thread), Capturing._lose),
    ((random.Random, np.random.Generator, np.random.RandomState), Capturing._generator),
    (_SPELLED, Capturing._spelled),
    ((range, slice, itertools.count), Capturing._steps),
    (types.ModuleType, Capturing._module),
    (types.FunctionType, Capturing._function),
    (types.CellType, Capturing._cell),
    (functools.partial, Capturing._partial),
    ((types.MethodType, *_CODE_TYPES), Capturing._code),
    (_SETTLED_TYPES, Capturing._keep),
]


@per_class
def _method_for(kind: type) -> Callable[[Capturing, Any, Place], Tree]:
    if kind is np.ndarray:
        return Capturing._array
    if name_of(kind) == ["torch", "Tensor"]:
        return Capturing._tensor
    if name_of(kind) == ["torch._C", "Generator"]:
        return Capturing._lose
    for kinds, method in _METHODS:
        if issubclass(kind, kinds):
            return method
    library = name_of(kind)[0].partition(".")[0]
    if library in _SETTLED_LIBRARIES or kind.__name__ in _SETTLED_NAMES:
        return Capturing._keep
    return Capturing._object if is_pure_python(kind) else Capturing._lose
