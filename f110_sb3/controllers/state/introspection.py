"""What can be learnt about a user's objects and classes from the outside."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import weakref
from typing import Any, Callable, Iterator, Mapping, TypeVar

_Fact = TypeVar("_Fact")
identity: Callable[[Any], int] = object.__hash__
"""Tells live objects apart as ``id`` does. ``id`` is slower, as it calls our audit hook."""


class Capturable:
    """A base for those of our own classes whose instances are part of a controller's memory."""

    __slots__ = ()

    def upgrade_memory(self) -> None:
        """Bring the attributes up to date, once a memory of release 0.2.0 has been restored.

        Objects are upgraded in the order in which they were saved, so a holder comes first.
        """


class Replayed:
    """A base for those of our own classes that cannot be copied, such as a running program.

    An episode that holds one is rewound by replaying its inputs, and no notice says so.
    """

    __slots__ = ()


def cached_by_identity(function: Callable[[Any], _Fact]) -> Callable[[Any], _Fact]:
    """A cache that does not keep its arguments alive, since each episode has classes of its own."""
    known: dict[int, _Fact] = {}

    @functools.wraps(function)
    def cached(argument: Any) -> _Fact:
        key = identity(argument)
        if key not in known:
            known[key] = function(argument)
            weakref.finalize(argument, known.pop, key)
        return known[key]

    return cached


def is_unregistered(module: types.ModuleType) -> bool:
    """Whether it was loaded from a file without ``import``, so that no name leads to it."""
    return "__file__" in vars(module) and sys.modules.get(module.__name__) is not module


def name_of(code: Any) -> list[str]:
    """The module and the qualified name of a class or a function."""
    return [getattr(code, "__module__", None) or "", getattr(code, "__qualname__", code.__name__)]


def find_named(name: list[str], modules: Mapping[str, types.ModuleType]) -> Any:
    """The counterpart of ``name_of``, or None. ``modules`` come before ``sys.modules``."""
    module, path = name
    # NumPy's ufuncs name no module.
    found: Any = modules.get(module) or sys.modules.get(module or "numpy")
    for step in filter(None, path.split(".")):
        found = getattr(found, step, None)
    return found


def codes_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_within(constant)


@cached_by_identity
def codes_in_module(module: types.ModuleType) -> dict[str, list[types.CodeType]]:
    """The code of all the functions that a module's source defines, at any depth, by name."""
    loader: Any = vars(module).get("__loader__")
    if hasattr(loader, "get_code") and getattr(loader, "name", None) in (None, module.__name__):
        roots = [loader.get_code(module.__name__)]
    else:  # as for a notebook
        roots = [item.__code__ for item in vars(module).values() if inspect.isfunction(item)]
    codes: dict[str, list[types.CodeType]] = {}
    for code in (code for root in filter(None, roots) for code in codes_within(root)):
        codes.setdefault(code.co_name, []).append(code)
    return codes


def is_empty(cell: Any) -> bool:
    """Comparing cells would compare their contents, so this reads the cell instead."""
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False


@cached_by_identity
def slots_of(kind: type) -> list[str]:
    """The names in the ``__slots__`` of a class and its bases."""
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType)
    ]


def attributes_of(value: object) -> dict[str, Any]:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        attributes = {}
    slots = slots_of(type(value))
    if not slots:
        return attributes
    return {**attributes, **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


@cached_by_identity
def is_pure_python(kind: type) -> bool:
    """Whether attributes are all that its instances hold, going by their size."""
    if kind is types.SimpleNamespace:
        return True
    pointers = len(slots_of(kind)) + (kind.__weakrefoffset__ > 0) + (kind.__dictoffset__ > 0)
    largest = object.__basicsize__ + pointers * tuple.__itemsize__
    return kind.__basicsize__ <= largest and not kind.__itemsize__
