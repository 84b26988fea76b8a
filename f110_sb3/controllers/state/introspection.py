"""What can be learnt about a user's objects and classes from the outside."""

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_Fact = TypeVar("_Fact")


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


def per_class(function: Callable[[type], _Fact]) -> Callable[[type], _Fact]:
    """A cache that does not keep classes alive: each episode may have its own."""
    known: dict[int, _Fact] = {}

    @functools.wraps(function)
    def cached(kind: type) -> _Fact:
        key = id(kind)
        if key not in known:
            known[key] = function(kind)
            weakref.finalize(kind, known.pop, key)
        return known[key]

    return cached


def is_stray(module: types.ModuleType) -> bool:
    """Whether it was loaded from a file past ``import``, so that no name leads to it."""
    return "__file__" in vars(module) and sys.modules.get(module.__name__) is not module


def name_of(code: Any) -> list[str]:
    """The module and the name of a class or a function."""
    return [getattr(code, "__module__", None) or "", getattr(code, "__qualname__", code.__name__)]


@per_class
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
    slots = slots_of(value.__class__)
    if not slots:
        return attributes
    return attributes | {name: getattr(value, name) for name in slots if hasattr(value, name)}


def is_pure_python(kind: type) -> bool:
    """Whether attributes are all that its instances hold, going by their size."""
    if kind is types.SimpleNamespace:
        return True
    pointers = len(slots_of(kind)) + (kind.__weakrefoffset__ > 0) + (kind.__dictoffset__ > 0)
    return kind.__basicsize__ <= object.__basicsize__ + pointers * tuple.__itemsize__
