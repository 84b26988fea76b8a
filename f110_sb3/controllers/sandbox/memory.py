"""Copying what a controller remembers outside its instance: in modules, classes and functions.

Code and constants are the same in every namespace, so only the rest is saved: whatever can change
in place, and whatever has been rebound since its module was imported.
"""

from __future__ import annotations

import enum
import functools
import logging
import operator
import pathlib
import re
import struct
import types
from typing import Any, Iterator, Mapping

import numpy as np

from f110_sb3.controllers.sandbox.compiled import JitFunction, is_numba_object
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.spec import Tree
from f110_sb3.controllers.state.capturing import CACHED_FUNCTION, Capturing
from f110_sb3.controllers.state.introspection import is_empty, is_unregistered
from f110_sb3.controllers.state.restoring import Restoring

_VALUES = (
    *(type(None), int, float, complex, str, bytes, range, np.number, np.bool_, enum.Enum),
    *(np.dtype, np.finfo, np.iinfo, pathlib.PurePath, re.Pattern, struct.Struct, logging.Logger),
)
_CODE = (
    *(np.ufunc, type(np.mean), property, staticmethod, classmethod, functools.cached_property),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, CACHED_FUNCTION, JitFunction),
)
_MODULES_OF_TYPE_HINTS = frozenset({"typing", "__future__"})
_WRITTEN_BY_PYTHON = frozenset({"__warningregistry__", "__annotations__", "__slotnames__"})
_MISSING = object()


def _is_value(item: object) -> bool:
    if isinstance(item, (tuple, frozenset)):
        return all(map(_is_value, item))
    return isinstance(item, _VALUES)


def _is_bookkeeping(name: str) -> bool:
    """Whether Python, or ``enum`` or ``abc``, keeps a name such as this for itself."""
    is_reserved = name.startswith("_") and name.endswith("_") and name != "_value_"
    return is_reserved or name in ("_abc_impl", "_field_defaults")


class _Scope:
    """A module, a class or an Enum's member, with the attributes that its import left it."""

    def __init__(self, owner: Any, original: Mapping[str, Any], constant: dict[str, Any]) -> None:
        self._owner = owner
        self._original = dict(original)
        self._constant = constant
        self._mutable = [name for name in original if name not in constant]

    def changes(self) -> dict[str, Any]:
        """The attributes that a snapshot must hold."""
        now = vars(self._owner)
        original = self._original
        if len(now) == len(original) and all(map(operator.is_, now.values(), original.values())):
            return {name: now[name] for name in self._mutable}
        return {
            name: item
            for name, item in now.items()
            if self._constant.get(name, _MISSING) is not item and name not in _WRITTEN_BY_PYTHON
        }

    def restore(self, restoring: Restoring, pairs: list[list[Tree]], exact: bool) -> None:
        live = self.changes()
        given = restoring.give_named(live, pairs)
        for name in live.keys() - given.keys() if exact else ():
            if name in self._constant:
                setattr(self._owner, name, self._constant[name])
            else:
                delattr(self._owner, name)
        for name, item in given.items():
            if live.get(name, _MISSING) is not item:
                setattr(self._owner, name, item)


class ModuleMemory:
    """Captures and restores the modules of one namespace."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._indexed: dict[str, types.ModuleType] = {}
        self._scopes: dict[str, _Scope] = {}
        self._functions: dict[str, types.FunctionType] = {}
        self._with_mutable_defaults: set[str] = set()
        self._caches: dict[str, Any] = {}
        """The functions under ``lru_cache``, whose results can be neither read nor put back."""

    def _index(self) -> None:
        """Sort the attributes of each module and class into constants and the rest."""
        namespace = self._namespace
        if namespace.modules == self._indexed:
            return
        self._indexed = dict(namespace.modules)
        self._scopes = {}
        self._functions = {}
        self._caches = {}
        imported = [(name, namespace.as_imported.get(name, ())) for name in sorted(self._indexed)]
        owners = {id(owner) for _, scopes in imported for _, owner, _ in scopes}
        for module, scopes in imported:
            for path, owner, original in scopes:
                constant = {
                    name: item
                    for name, item in original.items()
                    if _is_bookkeeping(name)
                    or id(item) in owners
                    or self._is_constant(item, module)
                }
                self._scopes[path] = _Scope(owner, original, constant)
                self._index_functions(path, original, constant, module)
        self._with_mutable_defaults = {
            path
            for path, function in self._functions.items()
            if not _is_value((function.__defaults__, *(function.__kwdefaults__ or {}).values()))
        }

    def _index_functions(
        self, scope: str, original: Mapping[str, Any], constant: Mapping[str, Any], module: str
    ) -> None:
        for name, item in original.items():
            functions = []
            for part in _parts_of(item):
                if isinstance(part, CACHED_FUNCTION) and part.__module__ == module:
                    self._caches[f"{scope}.{name}"] = part
                elif isinstance(part, types.FunctionType):
                    functions.append(part)
            for depth, function in enumerate(functions):
                is_own = function.__globals__.get("__name__") == module
                # Any other function is a closure, which is copied whole where it is met.
                if is_own and (name in constant or not _has_cells(function)):
                    self._functions[f"{scope}.{name}" + "()" * depth] = function

    def _is_constant(self, item: object, module: str) -> bool:
        namespace = self._namespace
        if _is_value(item):  # after a late import, a value may depend on when that happened
            return module not in namespace.late
        if isinstance(item, types.ModuleType):
            return not is_unregistered(item)
        if id(item) in namespace.project.from_libraries or is_numba_object(item):
            return True
        if isinstance(item, type):
            return item.__module__ not in namespace.modules
        if isinstance(item, (types.MethodType, types.BuiltinFunctionType)):
            owner = item.__self__
            return owner is None or isinstance(owner, (types.ModuleType, type))
        if isinstance(item, (types.FunctionType, *_CODE)):
            functions = [part for part in _parts_of(item) if isinstance(part, types.FunctionType)]
            own = [f for f in functions if f.__globals__.get("__name__") in namespace.modules]
            return not any(map(_has_cells, own))
        kind = type(item)
        is_type_hint = kind.__module__ in _MODULES_OF_TYPE_HINTS or kind.__name__ == "GenericAlias"
        # The last are descriptors written in C, such as the fields of a named tuple.
        return is_type_hint or (hasattr(kind, "__get__") and not hasattr(item, "__dict__"))

    def _functions_with_memory(self) -> Iterator[tuple[str, types.FunctionType]]:
        for path, function in self._functions.items():
            if function.__dict__ or path in self._with_mutable_defaults:
                yield path, function

    def capture(self, capturing: Capturing) -> dict[str, Tree]:
        self._index()
        for path, cache in self._caches.items():
            if cache.cache_info().currsize:
                capturing.lose(cache, path)
        scopes = {}
        for path, scope in self._scopes.items():
            if changes := scope.changes():
                scopes[path] = capturing.take_named(changes, path)
        functions = {
            path: capturing.take(_memory_of(function), path)
            for path, function in self._functions_with_memory()
        }
        return {
            "imported": list(self._namespace.modules),
            "holders": scopes,
            "functions": functions,
            "compiled": [one.capture(capturing) for one in self._namespace.jit_functions],
        }

    def restore(self, restoring: Restoring, saved: dict[str, Tree], exact: bool) -> None:
        """``exact`` also undoes what the memory does not mention. Release 0.2.0 left more out."""
        self._namespace.import_exactly(saved["imported"])
        self._index()
        for cache in self._caches.values():
            cache.cache_clear()
        for path, scope in self._scopes.items():
            scope.restore(restoring, saved["holders"].get(path, []), exact)
        for path, function in self._functions_with_memory():
            if path not in saved["functions"]:
                function.__dict__.clear()
        for path, tree in saved["functions"].items():
            function = self._functions[path]
            memory = restoring.give(_memory_of(function), tree)
            function.__dict__, function.__defaults__, function.__kwdefaults__ = memory
        compiled = set(filter(None, saved.get("compiled", ())))
        for one in self._namespace.jit_functions:
            one.restore(compiled)


def _has_cells(function: types.FunctionType) -> bool:
    return function.__code__.co_freevars not in ((), ("__class__",))


def _parts_of(item: Any) -> list[Any]:
    """The function that ``item`` is, and those that it decorates."""
    found: list[Any] = []
    waiting = [item]
    while waiting:
        item = waiting.pop()
        if isinstance(item, (staticmethod, classmethod)):
            waiting.append(item.__func__)
        elif isinstance(item, property):
            waiting += [item.fset, item.fget]
        elif isinstance(item, CACHED_FUNCTION):
            found.append(item)
            waiting.append(item.__wrapped__)
        elif isinstance(item, types.FunctionType) and item not in found:
            found.append(item)
            waiting += [cell.cell_contents for cell in item.__closure__ or () if not is_empty(cell)]
    return found


def _memory_of(function: types.FunctionType) -> list[Any]:
    return [function.__dict__, function.__defaults__, function.__kwdefaults__]
