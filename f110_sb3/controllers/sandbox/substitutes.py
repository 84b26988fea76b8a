"""What a controller's code gets in place of some modules and built-ins. Libraries are not told."""

from __future__ import annotations

import builtins
import datetime
import importlib
import os
import sys
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from f110_sb3.controllers.sandbox import clock


def altered(name: str, **changes: object) -> types.ModuleType:
    """A copy of a module, with some attributes replaced."""
    module = types.ModuleType(name)
    vars(module).update(vars(importlib.import_module(name)), **changes)
    vars(module).pop("__file__", None)
    return module


BUILTINS = {**vars(builtins), "exit": sys.exit, "quit": sys.exit}
MODULES = {
    "time": altered("time", **clock.TIME),
    "timeit": altered("timeit", default_timer=clock.TIME["perf_counter"]),
    "datetime": altered(datetime.__name__, datetime=clock.SimulatedDatetime),
    "os": altered(os.__name__, _exit=sys.exit),
    "signal": altered("signal", signal=lambda number, handler: None),
    "atexit": altered("atexit", register=lambda function, *given, **named: function),
}


class Ignored(types.ModuleType):
    """A package under `ignore_imports`, or anything reached from it. Using it does nothing."""

    __all__: list[str] = []

    def __getattr__(self, name: str) -> Ignored:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *given: object, **named: object) -> Ignored:
        return self

    def __getitem__(self, key: object) -> Ignored:
        return self

    def __iter__(self) -> Iterator[Ignored]:
        """As in ``figure, axes = plt.subplots()``."""
        return iter((self, self))

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()


class StubFinder:
    """The last finder. A library that needs an ignored package which is missing gets a stub too."""

    def __init__(self, ignores: Callable[[str], bool]) -> None:
        self._ignores = ignores
        self._served: list[str] = []

    def find_spec(self, name: str, within: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if self._ignores(name) else None

    def create_module(self, spec: ModuleSpec) -> Ignored:
        return Ignored(spec.name)

    def exec_module(self, module: Ignored) -> None:
        self._served.append(module.__name__)

    def withdraw(self) -> None:
        while self._served:
            sys.modules.pop(self._served.pop(), None)
