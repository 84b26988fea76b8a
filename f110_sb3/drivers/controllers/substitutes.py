"""What a controller's code gets in place of some modules and built-ins. Libraries are not told."""

import builtins
import datetime
import functools
import importlib
import os
import sys
import types
from collections.abc import Callable, Hashable
from importlib.machinery import ModuleSpec
from typing import Any

from f110_sb3.drivers.controllers import clock
from f110_sb3.storage import cache_dir

_COMPILERS = {
    "numba": ("jit", "njit", "vectorize", "guvectorize"),
    "numba.experimental": ("jitclass",),
}


def _altered(name: str, **changes: object) -> types.ModuleType:
    module = types.ModuleType(name)
    vars(module).update(vars(importlib.import_module(name)), **changes)
    vars(module).pop("__file__", None)
    return module


def _no_input(prompt: object = "") -> str:
    raise EOFError("nobody is there to answer input()")


BUILTINS = vars(builtins) | {"exit": sys.exit, "quit": sys.exit, "input": _no_input}
MODULES = {
    "time": _altered("time", **clock.TIME),
    "timeit": _altered("timeit", default_timer=clock.TIME["perf_counter"]),
    "datetime": _altered(datetime.__name__, datetime=clock.SimulatedDatetime),
    "os": _altered(os.__name__, _exit=sys.exit),
    "signal": _altered("signal", signal=lambda number, handler: None),
    "atexit": _altered("atexit", register=lambda function, *given, **named: function),
}


class Ignored(types.ModuleType):
    """A package under `ignore_imports`, or anything reached from it. Using it does nothing."""

    __all__: list[str] = []

    def __getattr__(self, name: str) -> "Ignored":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *given: object, **named: object) -> "Ignored":
        return self

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()


class Absentees:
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


class Compiled:
    """A project's numba functions. Each copy of a module gets those that the first copy made."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self.draws = False
        """Whether any of them uses random numbers."""

    def module(self, name: str) -> types.ModuleType:
        real = importlib.import_module(name)
        changes: dict[str, object] = {n: self._once(getattr(real, n)) for n in _COMPILERS[name]}
        if name == "numba":
            changes["experimental"] = self.module("numba.experimental")
        return _altered(name, **changes)

    def forget_uncompiled(self) -> None:
        """Compiling freezes a function's globals, which a constructor may have yet to set."""
        self._made = {
            key: made for key, made in self._made.items() if getattr(made, "overloads", 1)
        }

    def _once(self, compiler: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(compiler)
        def compile_once(*given: Any, **options: Any) -> Any:
            if given and isinstance(given[0], types.FunctionType | type):
                return self._make(given[0], lambda: compiler(*given, **options))
            return lambda target: self._make(target, lambda: compiler(*given, **options)(target))

        return compile_once

    def _make(self, target: Any, make: Callable[[], Any]) -> Any:
        key: Hashable = (target.__module__, target.__qualname__)
        if isinstance(target, types.FunctionType):
            cells = tuple(cell.cell_contents for cell in target.__closure__ or ())
            if not all(isinstance(value, Hashable) for value in cells):
                return make()
            key = (key, target.__code__, cells)
            self.draws |= any("rand" in name for name in target.__code__.co_names)
        if key not in self._made:
            # The cache beside the user's files names modules as their own programs import them.
            config = sys.modules["numba"].config
            usual = config.CACHE_DIR
            config.CACHE_DIR = str(cache_dir() / "controllers")
            try:
                self._made[key] = make()
            finally:
                config.CACHE_DIR = usual
        return self._made[key]


def is_compiler(name: str) -> bool:
    return name in _COMPILERS
