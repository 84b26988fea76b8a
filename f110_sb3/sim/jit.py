"""Compiling kernels with Numba, and caching them."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

from f110_sb3.sim.kernel_cache import KernelCache

Kernel = Callable[..., Any]


def _compile(function: Kernel, **options: Any) -> Kernel:
    compiled = numba.njit(nogil=True, forceinline=True, error_model="numpy", **options)(function)
    compiled._cache = KernelCache(compiled.py_func)
    return compiled


def kernel(function: Kernel) -> Kernel:
    """Compile a function that allocates nothing.

    Reference counting is off: threads would contend for the count of every array that they share.
    """
    return _compile(function, _nrt=False, fastmath=False)


def vector_kernel(function: Kernel) -> Kernel:
    """As ``kernel``, for loops over finite floats that must vectorise."""
    return _compile(function, _nrt=False, fastmath={"nnan", "nsz", "contract"})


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
