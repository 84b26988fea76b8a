"""Compiled kernels on disk, each under a hash of all that went into it.

Numba's own cache goes stale when a kernel calls another file or reads a constant from one, and
raises when its files are damaged. This one also survives a move of the package.
"""

import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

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
    ingredients.append(_source_hash(str(Path(__file__).with_name("jit.py"))))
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
