"""What a namespace remembers outside its controller: in modules, classes and functions.

Code and constants are the same in every namespace, so only the rest is saved: whatever can change
in place, and whatever has been rebound since its module was imported.
"""

import enum
import functools
import operator
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.state.capturing import Capturing, Tree, is_settled
from f110_sb3.controllers.state.introspection import is_stray
from f110_sb3.controllers.state.restoring import Restoring

_VALUES = (type(None), int, float, complex, str, bytes, range, np.number, np.bool_, enum.Enum)
_CODE = (
    *(type, types.BuiltinFunctionType, types.MethodType, np.ufunc, property, staticmethod),
    *(classmethod, functools.cached_property, types.MemberDescriptorType),
)
_CACHED = type(functools.cache(id))
_BOOKKEEPING = frozenset({"_abc_impl", "_field_defaults"})
_MISSING = object()


def _is_value(item: object) -> bool:
    if isinstance(item, tuple | frozenset):
        return all(map(_is_value, item))
    return isinstance(item, _VALUES)


def _is_bookkeeping(name: str) -> bool:
    return (name.startswith("__") and name.endswith("__")) or name in _BOOKKEEPING


class _Holder:
    """A module or a class."""

    def __init__(self, owner: Any, original: Mapping[str, Any], fixed: dict[str, Any]) -> None:
        self.owner = owner
        self.original = dict(original)
        self.fixed = fixed
        self.loose = [name for name in original if name not in fixed and not _is_bookkeeping(name)]

    def is_untouched(self) -> bool:
        now = vars(self.owner)
        original = self.original
        return len(now) == len(original) and all(map(operator.is_, now.values(), original.values()))

    def changes(self) -> dict[str, Any]:
        now = vars(self.owner)
        if self.is_untouched():
            return {name: now[name] for name in self.loose}
        fixed = self.fixed
        changed = {
            name: item for name, item in now.items() if fixed.get(name, _MISSING) is not item
        }
        return {name: item for name, item in changed.items() if not _is_bookkeeping(name)}

    def restore(self, restoring: Restoring, pairs: list[list[Tree]]) -> None:
        live = self.changes()
        given = restoring.give_named(live, pairs)
        for name in live.keys() - given.keys():
            if name in self.fixed:
                setattr(self.owner, name, self.fixed[name])
            else:
                delattr(self.owner, name)
        for name, item in given.items():
            if live.get(name, _MISSING) is not item:
                setattr(self.owner, name, item)


class ModuleMemory:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._surveyed: dict[str, types.ModuleType] = {}
        self._holders: dict[str, _Holder] = {}
        self._functions: dict[str, types.FunctionType] = {}
        self._with_defaults: set[str] = set()
        """Functions whose default arguments can change in place."""
        self.has_caches = False
        """Whether a function remembers its results, which cannot be read or put back."""

    def _survey(self) -> None:
        modules = self._namespace.modules
        if modules == self._surveyed:
            return
        self._surveyed = dict(modules)
        self._holders = {}
        self._functions = {}
        for name in sorted(modules):
            for path, owner, original in self._namespace.as_imported.get(name, ()):
                self._add(path, owner, original, name)
        self._with_defaults = {
            path
            for path, function in self._functions.items()
            if not _is_value((function.__defaults__, *(function.__kwdefaults__ or {}).values()))
        }

    def _add(self, path: str, owner: Any, original: Mapping[str, Any], module: str) -> None:
        early = module not in self._namespace.late
        fixed = {name: item for name, item in original.items() if self._is_fixed(item, early)}
        self._holders[path] = _Holder(owner, original, fixed)
        for name, item in original.items():
            self.has_caches |= isinstance(item, _CACHED)
            for depth, function in enumerate(_functions_in(item)):
                is_own = function.__globals__.get("__name__") == module
                if is_own and (name in fixed or "<" not in function.__code__.co_qualname):
                    self._functions[f"{path}.{name}" + "()" * depth] = function

    def _is_fixed(self, item: object, early: bool) -> bool:
        if _is_value(item):
            return early
        if isinstance(item, types.ModuleType):
            return not is_stray(item)
        if id(item) in self._namespace.project.borrowed:
            return True
        if isinstance(item, types.FunctionType):
            own = getattr(item, "__builtins__", None) is self._namespace.project.builtins
            return not own or item.__code__.co_freevars in ((), ("__class__",))
        if isinstance(item, types.MethodType):
            return type(item.__self__).__module__ not in self._namespace.modules
        return isinstance(item, (*_CODE, _CACHED)) or is_settled(item) or _is_accessor(item)

    def _function_memories(self) -> Iterator[tuple[str, types.FunctionType]]:
        for path, function in self._functions.items():
            if function.__dict__ or path in self._with_defaults:
                yield path, function

    def capture(self, capturing: Capturing) -> dict[str, Tree]:
        self._survey()
        holders = {}
        for path, holder in self._holders.items():
            if changes := holder.changes():
                holders[path] = capturing.take_named(changes, path)
        functions = {
            path: capturing.take(_memory_of(function), path)
            for path, function in self._function_memories()
        }
        return {
            "imported": list(self._namespace.modules),
            "holders": holders,
            "functions": functions,
        }

    def restore(self, restoring: Restoring, saved: dict[str, Tree]) -> None:
        self._namespace.hold_exactly(saved["imported"])
        self._survey()
        for path, holder in self._holders.items():
            holder.restore(restoring, saved["holders"].get(path, []))
        for path, function in self._function_memories():
            if path not in saved["functions"]:
                function.__dict__.clear()
        for path, tree in saved["functions"].items():
            function = self._functions[path]
            memory = restoring.give(_memory_of(function), tree)
            function.__dict__, function.__defaults__, function.__kwdefaults__ = memory


def _functions_in(item: Any) -> list[types.FunctionType]:
    """The function that ``item`` is, and those that it decorates."""
    found: list[types.FunctionType] = []
    waiting = [item]
    while waiting:
        item = waiting.pop()
        if isinstance(item, staticmethod | classmethod):
            waiting.append(item.__func__)
        elif isinstance(item, types.FunctionType) and item not in found:
            found.append(item)
            cells = [cell for cell in item.__closure__ or () if cell != types.CellType()]
            waiting += [cell.cell_contents for cell in cells]
    return found


def _memory_of(function: types.FunctionType) -> list[Any]:
    return [function.__dict__, function.__defaults__, function.__kwdefaults__]


def _is_accessor(item: object) -> bool:
    """The fields of a named tuple, and the like."""
    return hasattr(type(item), "__get__") and not hasattr(item, "__dict__")
