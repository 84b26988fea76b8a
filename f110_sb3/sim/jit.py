"""Compiling kernels with Numba, and caching them."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

from f110_sb3.sim.kernel_cache import KernelCache

Kernel = Callable[..., Any]
before_first_batch: list[Callable[[], None]] = []
"""A command adds its compiling here, so that bad input is refused without that wait."""
_NOTICEABLE_SECONDS = 3.0
_entry_points: list[Kernel] = []
"""Kept, so that their addresses stay valid."""


def _compile(function: Kernel, **options: Any) -> Any:
    # Reference counting is off: threads would contend for the count of every array that they share.
    usual: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": False,
        "_nrt": False,
    }
    compiled = numba.njit(**usual | options)(function)
    compiled._cache = KernelCache(compiled.py_func, sorted(options))
    return compiled


class _Kernel:
    """A function that Python and other kernels can both call.

    Each gets its own build, since unpacking Python's arguments is much of the work of compiling.
    """

    def __init__(self, function: Kernel, **options: Any) -> None:
        self.py_func = function
        self.__name__ = function.__name__
        self._options = options | {"no_cfunc_wrapper": True}

    @functools.cached_property
    def _for_python(self) -> Any:
        return _compile(self.py_func, **self._options)

    @functools.cached_property
    def _for_kernels(self) -> Any:
        return _compile(self.py_func, no_cpython_wrapper=True, forceinline=True, **self._options)

    @property
    def _numba_type_(self) -> Any:
        return self._for_kernels._numba_type_

    def __call__(self, *arguments: object) -> Any:
        return self._for_python(*arguments)


def kernel(function: Kernel) -> Kernel:
    """Compile a function that allocates nothing."""
    return _Kernel(function)


def vector_kernel(function: Kernel) -> Kernel:
    """As ``kernel``, for loops over finite floats that must vectorise."""
    return _Kernel(function, fastmath={"nnan", "nsz", "contract"})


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
    """Explains a wait for the compiler, once that has grown long enough to notice."""

    def __init__(self) -> None:
        self.silent = False
        self._depth = 0
        self._since = 0.0
        self._seconds = 0.0

    def on_start(self, started: Any) -> None:
        self._count(started, +1)

    def on_end(self, ended: Any) -> None:
        self._count(ended, -1)

    def _count(self, happened: Any, change: int) -> None:
        if not isinstance(happened.data["dispatcher"]._cache, KernelCache):
            return
        now = time.monotonic()
        if self._depth and not self.silent:
            self._seconds += now - self._since
        self._since = now
        self._depth += change
        if self._seconds > _NOTICEABLE_SECONDS and not self.silent:
            self.silent = True
            print("Compiling simulator kernels: under a minute, then cached.", file=sys.stderr)


_announcer = _Announcer()
event.register("numba:compile", _announcer)


@contextmanager
def unannounced() -> Iterator[None]:
    """For a caller that shows the compiler's progress itself."""
    before = _announcer.silent
    _announcer.silent = True
    try:
        yield
    finally:
        _announcer.silent = before


def prepare() -> None:
    """Do what was put off in ``before_first_batch``. Every simulator calls this first."""
    while before_first_batch:
        before_first_batch.pop()()
