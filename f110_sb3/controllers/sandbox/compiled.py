"""Keeping a project's numba functions from being compiled again in every episode."""

import contextlib
import functools
import importlib
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

from f110_sb3.controllers.sandbox import rng
from f110_sb3.controllers.sandbox.substitutes import altered
from f110_sb3.store.files import cache_dir

_COMPILERS = {
    "numba": ("jit", "njit", "vectorize", "guvectorize"),
    "numba.experimental": ("jitclass",),
}


@functools.cache
def _suspend_chance_while_compiling() -> None:
    from numba.core import event

    class Listener(event.Listener):
        def __init__(self) -> None:
            self._stacks: list[contextlib.ExitStack] = []

        def on_start(self, happening: object) -> None:
            self._stacks.append(contextlib.ExitStack())
            self._stacks[-1].enter_context(rng.suspended())

        def on_end(self, happening: object) -> None:
            if self._stacks:
                self._stacks.pop().close()

    event.register("numba:compiler_lock", Listener())


class Compiled:
    """A project's numba functions. Each copy of a module gets those that the first copy made."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self.draws = False
        """Whether any of them uses random numbers."""

    def module(self, name: str) -> types.ModuleType:
        with rng.suspended():
            real = importlib.import_module(name)
        _suspend_chance_while_compiling()
        changes: dict[str, object] = {n: self._once(getattr(real, n)) for n in _COMPILERS[name]}
        if name == "numba":
            changes["experimental"] = self.module("numba.experimental")
        return altered(name, **changes)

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

    def _unbind_generators(self, target: Any) -> None:
        """Numba knows a function such as ``random.gauss`` only as the process's own."""
        scope = getattr(target, "__globals__", {})
        for name in scope.keys() & target.__code__.co_names if scope else ():
            if isinstance(scope[name], rng.Relay):
                self.draws = True
                scope[name] = scope[name].usual

    def _make(self, target: Any, make: Callable[[], Any]) -> Any:
        key: Hashable = (target.__module__, target.__qualname__)
        if isinstance(target, types.FunctionType):
            cells = tuple(cell.cell_contents for cell in target.__closure__ or ())
            if not all(isinstance(value, Hashable) for value in cells):
                return make()
            key = (key, target.__code__, cells)
            self.draws |= any("rand" in name for name in target.__code__.co_names)
        if key not in self._made:
            self._unbind_generators(target)
            # The cache beside the user's files names modules as their own programs import them.
            config = sys.modules["numba"].config
            usual = config.CACHE_DIR
            config.CACHE_DIR = str(cache_dir() / "controllers")
            try:
                with rng.suspended():
                    self._made[key] = make()
            finally:
                config.CACHE_DIR = usual
        return self._made[key]


def is_compiler(name: str) -> bool:
    return name in _COMPILERS
