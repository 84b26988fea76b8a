"""From a user's objects to plain data. ``restoring`` is the way back.

A tree is a JSON value, an array, or a dict whose ``is`` says what it stands for. Objects that can
change are numbered in the order met, so that a second meeting can refer to the first.

Only the types listed here are copied. Any other object is reported, and never assumed constant.
"""

from __future__ import annotations

import array
import collections
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import logging
import math
import pathlib
import random
import re
import sys
import threading
import types
import weakref
from typing import Any, Callable, Iterable, Mapping, Tuple, Union

import numpy as np

from f110_sb3.controllers.spec import Tree
from f110_sb3.controllers.state.introspection import (
    Replayed,
    attributes_of,
    cached_by_identity,
    codes_in_module,
    find_named,
    identity,
    is_empty,
    is_pure_python,
    is_unregistered,
    name_of,
)

Place = Union[str, Tuple["Place", object]]
"""A name, or a place and a step from it. It is spelled out only for a notice."""

CONTAINERS = (dict, list, set, collections.deque)
LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
FROM_TEXT: dict[type, Callable[[str], Any]] = {
    complex: complex,
    decimal.Decimal: decimal.Decimal,
    fractions.Fraction: fractions.Fraction,
    pathlib.PurePath: pathlib.Path,
    np.dtype: np.dtype,
    datetime.datetime: datetime.datetime.fromisoformat,
}
"""Immutable types that are saved as their text, each with the function that reads it."""
CACHED_FUNCTION = type(functools.lru_cache(maxsize=None)(id))
_CODE_TYPES = (type, types.BuiltinFunctionType, np.ufunc, CACHED_FUNCTION)
_PLAIN = frozenset({type(None), bool, int, str})
_SHARED_BYTES = 1024
"""An array this large is compared with its last copy before another is made."""
_DEEPEST = 150


class CannotCopy(Exception):
    """A controller holds something that a snapshot cannot copy."""

    def __init__(self, what: str | None) -> None:
        """``what`` names it for the user. It is None for a ``Replayed`` object of our own."""
        super().__init__(what)
        self.what = what


_name_of_class = cached_by_identity(name_of)


@cached_by_identity
def _is_found_by_name(kind: type) -> bool:
    return find_named(name_of(kind), {}) is kind


def _spell(place: Place) -> str:
    if isinstance(place, str):
        return place
    parent, step = place
    if isinstance(step, str) and step.isidentifier():
        return f"{_spell(parent)}.{step}"
    return f"{_spell(parent)}[...]"


def _owner_of(value: np.ndarray) -> Any:
    """The object whose memory an array uses. ``as_strided`` puts a wrapper between the two."""
    owner: Any = value
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return owner


def _bounds(value: np.ndarray) -> tuple[int, int]:
    """The first address of an array's memory, and the one after its last."""
    reaches = [stride * (length - 1) for stride, length in zip(value.strides, value.shape)]
    start = value.__array_interface__["data"][0]
    below = sum(reach for reach in reaches if reach < 0)
    return start + below, start + sum(reaches) - below + value.itemsize


class Capturing:
    """One walk over some objects. Call ``finish`` after the last."""

    def __init__(
        self,
        modules: Mapping[str, types.ModuleType] | None = None,
        copies: dict[int, np.ndarray] | None = None,
        strict: bool = False,
    ) -> None:
        """
        Args:
            modules: The controller's private modules.
            copies: An earlier walk's. An array that has not changed since shares its copy.
            strict: Whether to raise ``CannotCopy``. Otherwise such an object is listed in ``lost``,
                and restoring leaves whatever is in its place.
        """
        self.lost: list[str] = []
        self.is_whole = True
        """Whether the trees are enough to make the objects again, without their constructors."""
        self.copies: dict[int, np.ndarray] = {}
        self._modules = modules or {}
        self._strict = strict
        self._earlier = copies or {}
        self._numbers: dict[int, int] = {}
        self._met: list[object] = []
        self._owned: list[np.ndarray] = []
        """The memory of each copied array that owns it."""
        self._borrowed: list[tuple[np.ndarray, object, Place]] = []
        """The memory of everything else that was copied by value, with its holder and place."""
        self._depth = 0

    def take(self, value: Any, place: Place) -> Tree:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"is": "float", "text": repr(value)}
        if (number := self._numbers.get(identity(value))) is not None:
            return {"is": "same", "number": number}
        if self._depth > _DEEPEST:
            return self.lose(value, place)
        self._depth += 1
        tree = _method_for(kind)(self, value, place)
        self._depth -= 1
        return tree

    def take_named(self, named: Mapping[str, Any], place: Place) -> list[list[Tree]]:
        return [
            [name, item if type(item) in _PLAIN else self.take(item, (place, name))]
            for name, item in named.items()
        ]

    def finish(self) -> None:
        """Report copies that shared memory, as a tensor can with an array: they no longer would."""
        if not self._borrowed:
            return
        spans = [(*_bounds(memory), -1) for memory in self._owned if memory.size]
        spans += [(*_bounds(one[0]), n) for n, one in enumerate(self._borrowed) if one[0].size]
        spans.sort()
        for (_, end, first), (start, _, second) in zip(spans, spans[1:]):
            if start < end:
                _, holder, place = self._borrowed[max(first, second)]
                self.lose(holder, place, " that shares its memory")

    def lose(self, value: object, place: Place, detail: str = "") -> Tree:
        """Report an object that cannot be copied."""
        what = f"{_spell(place)} (a {type(value).__name__}{detail})"
        if self._strict:
            raise CannotCopy(None if isinstance(value, Replayed) else what)
        self.lost.append(what)
        return self._keep(value, place)

    def _keep(self, value: object, place: Place) -> Tree:
        self.is_whole = False
        return {"is": "kept", "class": type(value).__name__, "place": _spell(place)}

    def _number(self, value: object) -> None:
        self._numbers[identity(value)] = len(self._met)
        self._met.append(value)  # alive until the end, so that no other object takes its id

    def _take_all(self, items: Iterable[Any], place: Place) -> Tree:
        listed = list(items)
        if not listed:
            return {"plain": listed}
        kinds = set(map(type, listed))
        if kinds <= _PLAIN or (kinds == {float} and math.isfinite(sum(listed))):
            return {"plain": listed}
        return {"items": [self.take(item, (place, None)) for item in listed]}

    def _class_name(self, value: object, place: Place) -> list[str]:
        kind = type(value)
        name = _name_of_class(kind)
        if self._strict and not _is_found_by_name(kind):
            self.lose(value, place, ", whose class no module holds by that name")
        return name

    # Arrays and other blocks of memory

    def _copy(self, memory: np.ndarray, holder: object) -> np.ndarray:
        if memory.nbytes < _SHARED_BYTES:
            return memory.copy("K")
        copy = self._earlier.get(id(holder))
        layout = (memory.dtype, memory.shape, memory.strides)
        is_alike = copy is not None and (copy.dtype, copy.shape, copy.strides) == layout
        # Bytes are compared, because NaN differs from itself and -0.0 equals 0.0.
        if copy is None or not is_alike or copy.tobytes("A") != memory.tobytes("A"):
            copy = memory.copy("K")
            copy.flags.writeable = False
        self.copies[id(holder)] = copy
        return copy

    def _borrow(self, memory: np.ndarray, holder: object, place: Place) -> np.ndarray:
        self._borrowed.append((memory, holder, place))
        return self._copy(memory, holder)

    def _array(self, value: np.ndarray, place: Place) -> Tree:
        owner = _owner_of(value)
        is_view = owner is not value and type(owner) is np.ndarray and owner.flags.forc
        if is_view and not self._strict and owner.flags.writeable and not value.flags.writeable:
            return self._keep(value, place)  # one of the live views of the simulator in ``State``
        if value.dtype.hasobject and (owner is not value or value.dtype.names):
            return self.lose(value, place)
        self._number(value)
        if value.dtype.hasobject:
            return {
                "is": "objects",
                "shape": list(value.shape),
                **self._take_all(value.flat, place),
            }
        if is_view and value.dtype.names is None and value.size:
            return {
                "is": "view",
                "base": self.take(owner, place),
                "offset": value.__array_interface__["data"][0] - _bounds(owner)[0],
                "shape": list(value.shape),
                "strides": list(value.strides),
                "dtype": value.dtype.str,
                "writeable": bool(value.flags.writeable),
            }
        if owner is not value:
            return self._borrow(value, value, place)
        self._owned.append(value)
        return self._copy(value, value)

    def _array_subclass(self, value: np.ndarray, place: Place) -> Tree:
        if value.dtype.hasobject:
            return self.lose(value, place)
        self._number(value)
        return {
            "is": "subclassed",
            "class": self._class_name(value, place),
            "data": self._borrow(np.asarray(value), value, place),
            "attributes": self.take_named(attributes_of(value), place),
        }

    def _tensor(self, value: Any, place: Place) -> Tree:
        if value.grad_fn is None and value.grad is not None:
            return self.lose(value, place, " with a gradient")
        try:
            memory = value.detach().cpu().numpy()
        except (TypeError, RuntimeError):  # NumPy has no such type or layout
            return self.lose(value, place)
        self._number(value)
        return {
            "is": "torch",
            "data": self._borrow(memory, value, place),
            "device": str(value.device),
            "parameter": type(value).__name__ == "Parameter",
            "requires_grad": value.requires_grad,
        }

    def _buffer(self, value: Any, place: Place) -> Tree:
        code = value.typecode if isinstance(value, array.array) else type(value).__name__
        memory = np.frombuffer(value, np.uint8)
        if not isinstance(value, bytes):
            self._number(value)
            self._owned.append(memory)
        return {"is": "buffer", "code": code, "data": memory.copy()}

    # Values

    def _scalar(self, value: np.generic, place: Place) -> Tree:
        if value.dtype.kind in "fiub" and value.itemsize <= 8:
            return {"is": "scalar", "dtype": value.dtype.str, "of": self.take(value.item(), place)}
        if isinstance(value, np.void):  # a record, which can be a view of its array
            return self.lose(value, place)
        return {"is": "element", "data": np.array([value])}

    def _spelled(self, value: Any, place: Place) -> Tree:
        if getattr(value, "names", None):  # a structured dtype, which its text does not give back
            return self.lose(value, place)
        kind = next(base for base in FROM_TEXT if isinstance(value, base))
        return {"is": "spelled", "class": kind.__name__, "text": str(value)}

    def _steps(self, value: Any, place: Place) -> Tree:
        if isinstance(value, itertools.count):
            self._number(value)
            return {"is": "counter", "text": repr(value)}
        bounds = (value.start, value.stop, value.step)
        return {"is": type(value).__name__, **self._take_all(bounds, place)}

    def _member(self, value: enum.Enum, place: Place) -> Tree:
        if value.name not in type(value).__members__:  # a combination of flags
            return self.lose(value, place)
        return {"is": "member", "class": self._class_name(value, place), "name": value.name}

    def _pattern(self, value: re.Pattern, place: Place) -> Tree:
        return {"is": "pattern", **self._take_all((value.pattern, int(value.flags)), place)}

    def _logger(self, value: logging.Logger, place: Place) -> Tree:
        return {"is": "logger", "name": value.name if value.parent else ""}

    def _lock(self, value: object, place: Place) -> Tree:
        if not repr(value).startswith("<unlocked"):
            return self.lose(value, place, " that is held")
        self._number(value)
        return {"is": "lock", "class": type(value).__name__}

    def _geometry(self, value: Any, place: Place) -> Tree:
        wkb = np.frombuffer(value.wkb, np.uint8)
        return {"is": "geometry", "class": name_of(type(value)), "wkb": wkb}

    def _kd_tree(self, value: Any, place: Place) -> Tree:
        self._number(value)
        name = self._class_name(value, place)
        return {"is": "kd_tree", "class": name, **self._take_all(value.__getstate__(), place)}

    def _torch_name(self, value: Any, place: Place) -> Tree:
        return {"is": "torch_name", "class": type(value).__name__, "text": str(value)}

    def _generator(self, value: Any, place: Place) -> Tree:
        if type(value).__module__.partition(".")[0] not in ("random", "numpy", "f110_sb3"):
            return self.lose(value, place)  # a subclass may keep more than the usual state
        self._number(value)
        if isinstance(value, random.Random):
            _, words, gauss = value.getstate()
            return {"is": "random", "words": np.array(words, np.uint32), "gauss": gauss}
        if isinstance(value, np.random.RandomState):
            return {"is": "legacy", "state": value.get_state(legacy=False)}
        return {"is": "generator", "state": value.bit_generator.state}

    # Containers and objects

    def _tuple(self, value: Any, place: Place) -> Tree:
        is_usual = type(value) in (tuple, frozenset) or hasattr(value, "_make")
        if not is_usual or attributes_of(value):
            return self.lose(value, place)
        kind = "tuple" if isinstance(value, tuple) else "frozenset"
        return {"is": kind, "class": self._class_name(value, place), **self._take_all(value, place)}

    # Plain lists and dicts are most of a memory, and many are empty, so they have short cuts.

    def _list(self, value: list[Any], place: Place) -> Tree:
        self._number(value)
        return {"is": "list", "of": self._take_all(value, place) if value else None}

    def _dict(self, value: dict[Any, Any], place: Place) -> Tree:
        self._number(value)
        if not value:
            return {"is": "dict", "keys": None}
        keys = self._take_all(value, place)
        return {"is": "dict", "keys": keys, "of": self._take_all(value.values(), place)}

    def _container(self, value: Any, place: Place) -> Tree:
        if self._strict and isinstance(value, set) and not _keeps_its_order(value):
            return self.lose(value, place, " whose order depends on its history")
        self._number(value)
        tree: Tree = {"is": "container", "class": self._class_name(value, place)}
        if isinstance(value, dict):
            tree["keys"] = self._take_all(value.keys(), place)
            tree.update(self._take_all(value.values(), place))
        else:
            tree.update(self._take_all(value, place))
        if isinstance(value, collections.deque):
            tree["maxlen"] = value.maxlen
        if isinstance(value, collections.defaultdict):
            tree["factory"] = self.take(value.default_factory, place)
        if type(value) not in CONTAINERS:
            tree["attributes"] = self.take_named(attributes_of(value), place)
        return tree

    def _weak_reference(self, value: weakref.ref, place: Place) -> Tree:
        if value() is None or value.__callback__ is not None or type(value) is not weakref.ref:
            return self.lose(value, place)
        return {"is": "weak", "of": self.take(value(), place)}

    def _object(self, value: object, place: Place) -> Tree:
        name = self._class_name(value, place)
        self._number(value)
        self.is_whole &= "<" not in name[1]
        attributes = self.take_named(attributes_of(value), place)
        return {"is": "object", "class": name, "attributes": attributes}

    def _ours(self, value: object, place: Place) -> Tree:
        """A plug-in may hold its ``State`` and the settings in it, which each batch makes anew."""
        if self._strict and is_pure_python(type(value)):
            return self._object(value, place)
        return self.lose(value, place) if self._strict else self._keep(value, place)

    # Code

    def _module(self, value: types.ModuleType, place: Place) -> Tree:
        if is_unregistered(value):
            return self.lose(value, place)
        return {"is": "code", "name": [value.__name__, ""]}

    def _code(self, value: Any, place: Place) -> Tree:
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType):
            return self._method(value, owner, place)
        if find_named(name_of(value), self._modules) is value:
            return {"is": "code", "name": name_of(value)}
        is_stateless = not self._strict and not isinstance(value, CACHED_FUNCTION)
        return self._keep(value, place) if is_stateless else self.lose(value, place)

    def _method(self, value: Any, owner: object, place: Place) -> Tree:
        function = getattr(value, "__func__", None)
        if function is None or getattr(type(owner), value.__name__, None) is function:
            return {"is": "method", "of": self.take(owner, place), "name": value.__name__}
        return {"is": "bound", **self._take_all((function, owner), place)}

    def _function(self, value: types.FunctionType, place: Place) -> Tree:
        code = value.__code__
        module = value.__globals__.get("__name__", "")
        has_own_cells = module in self._modules and code.co_freevars not in ((), ("__class__",))
        if not has_own_cells and find_named(name_of(value), self._modules) is value:
            return {"is": "code", "name": name_of(value)}
        home = find_named([module, ""], self._modules)
        namesakes = codes_in_module(home).get(code.co_name, []) if home else []
        on_its_line = [other for other in namesakes if other.co_firstlineno == code.co_firstlineno]
        if self._strict and (code not in on_its_line or vars(home) is not value.__globals__):
            return self.lose(value, place)
        self._number(value)
        cells = zip(code.co_freevars, value.__closure__ or ())
        return {
            "is": "closure",
            "name": [module, code.co_name],
            "line": code.co_firstlineno,
            "nth": on_its_line.index(code) if code in on_its_line else 0,
            "cells": [self.take(cell, (place, name)) for name, cell in cells],
            "defaults": self.take([value.__defaults__, value.__kwdefaults__], place),
            "attributes": self.take_named(vars(value), place),
        }

    def _cell(self, value: Any, place: Place) -> Tree:
        self._number(value)
        if is_empty(value):
            return {"is": "cell"}
        return {"is": "cell", "of": self.take(value.cell_contents, place)}

    def _partial(self, value: functools.partial, place: Place) -> Tree:
        if vars(value):
            return self.lose(value, place)
        return {"is": "partial", **self._take_all((value.func, value.args, value.keywords), place)}


def _keeps_its_order(value: set[object]) -> bool:
    """Whether a set made from the same items would give them in the same order, now and later."""
    items = list(value)
    remade = set(items)
    return list(remade) == items and sys.getsizeof(remade) == sys.getsizeof(value)


_Method = Callable[[Capturing, Any, Place], Tree]
_BY_TYPE: list[tuple[Any, _Method]] = [
    ((Replayed, random.SystemRandom, threading.Thread, threading.local), Capturing.lose),
    (enum.Enum, Capturing._member),
    (np.generic, Capturing._scalar),
    (np.ndarray, Capturing._array_subclass),
    ((tuple, frozenset), Capturing._tuple),
    (CONTAINERS, Capturing._container),
    ((random.Random, np.random.Generator, np.random.RandomState), Capturing._generator),
    (tuple(FROM_TEXT), Capturing._spelled),
    ((range, slice, itertools.count), Capturing._steps),
    (re.Pattern, Capturing._pattern),
    (logging.Logger, Capturing._logger),
    (tuple(LOCKS), Capturing._lock),
    (weakref.ref, Capturing._weak_reference),
    (types.ModuleType, Capturing._module),
    (types.FunctionType, Capturing._function),
    (types.CellType, Capturing._cell),
    (functools.partial, Capturing._partial),
    ((types.MethodType, *_CODE_TYPES), Capturing._code),
]
"""A class takes the first row that it is a subclass of."""
_BY_NAME: dict[str, _Method] = {
    "builtins.list": Capturing._list,
    "builtins.dict": Capturing._dict,
    "numpy.ndarray": Capturing._array,
    "numpy._ArrayFunctionDispatcher": Capturing._code,
    **dict.fromkeys(["builtins.bytes", "builtins.bytearray", "array.array"], Capturing._buffer),
    **dict.fromkeys(["torch.Tensor", "torch.Parameter"], Capturing._tensor),
    **dict.fromkeys(["torch.device", "torch.dtype"], Capturing._torch_name),
    **dict.fromkeys(["scipy.KDTree", "scipy.cKDTree"], Capturing._kd_tree),
    **dict.fromkeys(["numba.CPUDispatcher", "numba.DUFunc"], Capturing._code),
    **dict.fromkeys(["f110_sb3.JitFunction", "f110_sb3.RandomFunction"], Capturing._code),
}
"""Exact classes, by their package and name, so that none of these packages need be imported."""


@cached_by_identity
def _method_for(kind: type) -> _Method:
    package = name_of(kind)[0].partition(".")[0]
    if f"{package}.{kind.__name__}" in _BY_NAME:
        return _BY_NAME[f"{package}.{kind.__name__}"]
    for kinds, method in _BY_TYPE:
        if issubclass(kind, kinds):
            return method
    if package == "shapely" and hasattr(kind, "wkb"):
        return Capturing._geometry
    if package == "f110_sb3":
        return Capturing._ours
    # An object with a finalizer stands for something outside itself, such as a C library's handle.
    is_plain = is_pure_python(kind) and not hasattr(kind, "__del__")
    return Capturing._object if is_plain else Capturing.lose
