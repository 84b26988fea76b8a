"""Compiling kernels with Numba, and caching them."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

from f110_sb3.storage import cache_dir

Kernel = Callable[..., Any]


@functools.cache
def source_hash() -> str:
    """Changes with any file that can hold a kernel or prepare a map.

    Numba's own check misses edits to a function that a kernel calls in another file.
    """
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if "sim" in path.relative_to(package).parts or b"@kernel" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


def _compile(function: Kernel, **options: Any) -> Kernel:
    # Numba reads the folder when a function is decorated. Other packages keep their own.
    theirs = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(cache_dir() / "kernels" / source_hash())  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, nogil=True, forceinline=True, error_model="numpy", **options)(
            function
        )
    finally:
        numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]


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
