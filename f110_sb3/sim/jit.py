"""Compiling kernels with Numba, and keeping each on disk under a hash of all that went into it.

Numba's own cache goes stale when a kernel calls another file or reads a constant from one, and
raises when its files are damaged. This one also survives a move of the package.
"""

import functools
import hashlib
import inspect
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core import caching, event, serialize
from numba.core.compiler import CompileResult
from numba.extending import intrinsic

from f110_sb3.errors import warn
from f110_sb3.store.files import atomic, cache_dir

_PACKAGE = "f110_sb3."
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _code_ingredients(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_ingredients(constant)
        else:
            yield constant


def _value_ingredients(value: object, names: tuple[str, ...]) -> Iterator[object]:
    """What a global contributes. ``names`` are all that the function reads, attributes included."""
    if hasattr(value, "py_func"):
        yield fingerprint(value.py_func)
    elif isinstance(value, numba.core.extending._Intrinsic):
        yield _source_hash(inspect.getfile(value._defn))
    elif isinstance(value, ModuleType):
        if value.__name__.startswith(_PACKAGE):
            for name in sorted(vars(value).keys() & names):
                yield from _value_ingredients(vars(value)[name], ())
    else:
        yield value


@functools.cache
def _source_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@functools.cache
def fingerprint(function: FunctionType) -> str:
    """A hash of a function's code, the constants that it reads and the kernels that it calls."""
    names = function.__code__.co_names
    ingredients: list[object] = [function.__module__, function.__qualname__, function.__defaults__]
    ingredients.append(_source_hash(__file__))
    ingredients += _code_ingredients(function.__code__)
    for name in sorted(function.__globals__.keys() & names):
        ingredients += _value_ingredients(function.__globals__[name], names)
    for cell in function.__closure__ or ():
        ingredients += _value_ingredients(cell.cell_contents, names)
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()


def layout(kind: Any) -> object:
    """A Numba type with the field names of its named tuples, which its own text leaves out."""
    if hasattr(kind, "types"):  # a tuple
        return getattr(kind, "fields", ()), [layout(member) for member in kind.types]
    return str(kind)


class KernelCache(caching.NullCache):
    def __init__(self, function: FunctionType, options: list[str]) -> None:
        self._function = function
        self._options = options

    def _path(self, signature: Any, codegen: Any) -> Path:
        toolchain = (numba.__version__, sys.version_info[:2], codegen.magic_tuple(), self._options)
        key = (fingerprint(self._function), [layout(kind) for kind in signature], toolchain)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return cache_dir() / "kernels" / f"{self._function.__name__}-{digest}.bin"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        target_context.refresh()
        path = self._path(sig, target_context.codegen())
        if not path.is_file():
            return None
        stored = path.read_bytes()
        checksum = stored[:_CHECKSUM_BYTES]
        payload = stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            warn(f"compiling kernels again, because their cache in {path.parent} is damaged")
            return None
        reduced = pickle.loads(payload)  # noqa: S301 - our own machine code, as in Numba's cache
        return CompileResult._rebuild(target_context, *reduced)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())
        try:
            with atomic(path) as scratch:
                scratch.write_bytes(hashlib.sha256(payload).digest() + payload)
        except OSError as error:
            warn(f"cannot cache compiled kernels in {path.parent} ({error.strerror})")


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
    """Silence the notice about compiling, for a caller that shows progress itself."""
    before = _announcer.silent
    _announcer.silent = True
    try:
        yield
    finally:
        _announcer.silent = before


def prepare() -> None:
    """Run the functions in ``before_first_batch``. Every simulator calls this first."""
    while before_first_batch:
        before_first_batch.pop()()
