"""Compiling kernels with Numba, and caching them."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

from f110_sb3.sim.kernel_cache import KernelCache

Kernel = Callable[..., Any]
_entry_points: list[Kernel] = []
"""Kept, so that their addresses stay valid."""


def _compile(function: Kernel, **options: Any) -> Any:
    # Reference counting is off: threads would contend for the count of every array that they share.
    usual = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": False}
    compiled = numba.njit(**usual | options)(function)
    compiled._cache = KernelCache(compiled.py_func)
    return compiled


def kernel(function: Kernel) -> Kernel:
    """Compile a function that allocates nothing."""
    return _compile(function, forceinline=True, no_cfunc_wrapper=True)


def vector_kernel(function: Kernel) -> Kernel:
    """As ``kernel``, for loops over finite floats that must vectorise."""
    fastmath = {"nnan", "nsz", "contract"}
    return _compile(function, forceinline=True, no_cfunc_wrapper=True, fastmath=fastmath)


def entry_point(function: Callable[[int, int, int], int]) -> int:
    """Compile a function of three integers now, and return the address at which C calls it."""
    compiled = _compile(function)
    arguments = (numba.int64,) * 3
    compiled.compile(arguments)
    result = compiled.overloads[arguments]
    _entry_points.append(compiled)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))


def instruction(typer: Callable[..., Any]) -> Kernel:
    """A function for kernels to call, whose LLVM code is written out: Numba's ``intrinsic``."""
    return intrinsic(typer)


class _Announcer(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("f110_sb3."):
            self.said = True
            print("Compiling simulator kernels: up to 30 s, then cached.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Only the start is announced."""


event.register("numba:compile", _Announcer())
