"""Sharing a project's Numba functions between episodes, so that each is compiled once.

Numba freezes the globals that a function reads when it first compiles it. So two episodes share
machine code only if those globals have the same values in both, and the cache on disk is filed
under those values too.
"""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import hashlib
import importlib
import marshal
import os
import sys
import types
from typing import Any, Callable, Collection, Hashable, NamedTuple

import numpy as np

from f110_sb3.controllers import dependencies
from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.sandbox import rng
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.substitutes import altered
from f110_sb3.controllers.state.capturing import Capturing
from f110_sb3.controllers.state.introspection import cached_by_identity, codes_within, is_empty

DECORATORS = {
    "numba": ("jit", "njit", "vectorize", "guvectorize"),
    "numba.experimental": ("jitclass",),
}
_LAZY_DECORATORS = ("jit", "njit")
_SCALARS = (type(None), int, float, complex, str, bytes, enum.Enum, np.generic, np.dtype)
_MOST_VERSIONS = 1000
"""The most compiled functions to keep. A global that each episode draws adds one each time."""
_shared_objects: dict[int, tuple[object, Hashable]] = {}
"""Each with its fingerprint, by id, for when one compiled function calls another."""


@functools.lru_cache(maxsize=None)
@in_main_process
def _cache_folder() -> str:
    from f110_sb3.store.files import cache_dir

    return str(cache_dir() / "numba")


@functools.lru_cache(maxsize=None)
def _leave_sandbox_while_compiling() -> None:
    """Numba knows ``np.random``'s functions only as the process's own."""
    from numba.core import event

    class Listener(event.Listener):
        def __init__(self) -> None:
            self._stacks: list[contextlib.ExitStack] = []

        def on_start(self, happening: object) -> None:
            self._stacks.append(contextlib.ExitStack())
            self._stacks[-1].enter_context(rng.suspended())
            self._stacks[-1].enter_context(dependencies.recording(None))

        def on_end(self, happening: object) -> None:
            if self._stacks:
                self._stacks.pop().close()

    event.register("numba:compiler_lock", Listener())


def is_numba_object(item: object) -> bool:
    """Whether it is a compiled function, or one of Numba's types."""
    return type(item).__module__.startswith("numba.") and callable(item)


class _Code(NamedTuple):
    digest: bytes
    globals: list[str]
    attributes: list[str]
    """The names of the globals, and of the attributes, that it may read."""


@cached_by_identity
def _describe(code: types.CodeType) -> _Code:
    steps = [step for inner in codes_within(code) for step in dis.get_instructions(inner)]
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    # Later versions of the format depend on reference counts.
    return _Code(hashlib.sha256(marshal.dumps(code, 2)).digest(), sorted(read), sorted(attributes))


class _Unshareable(Exception):
    """A function reads a global whose value we cannot compare."""


def _fingerprint(value: Any, names: list[str], seen: set[object]) -> Hashable:
    """All that compiling takes from ``value``. Of a module, that is the attributes in ``names``."""
    if isinstance(value, _SCALARS):
        return repr((type(value).__name__, value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, value.strides, hashlib.sha1(value.tobytes()).digest()
    if isinstance(value, tuple):
        return (type(value).__name__, *(_fingerprint(item, names, seen) for item in value))
    if isinstance(value, JitFunction):
        known = None if id(value.py_func) in seen else value.fingerprint
        return known or (value.options, _fingerprint(value.py_func, names, seen))
    if id(value) in _shared_objects:
        return _shared_objects[id(value)][1]
    if not _is_own(value):
        if isinstance(value, types.ModuleType) or callable(value):
            return (
                type(value).__name__,
                getattr(value, "__module__", None),
                getattr(value, "__name__", repr(value)),
            )
        raise _Unshareable
    if isinstance(value, types.ModuleType):
        visit = (id(value), id(names))
        if visit in seen:  # modules may import each other
            return ()
        return _scope_fingerprint(vars(value), names, names, seen | {visit})
    if id(value) in seen:  # a recursive call
        return value.__name__
    seen = seen | {id(value)}
    if isinstance(value, types.FunctionType):
        code = _describe(value.__code__)
        cells = [cell.cell_contents for cell in value.__closure__ or () if not is_empty(cell)]
        given = _fingerprint((value.__defaults__, *cells), code.attributes, seen)
        scope = _scope_fingerprint(value.__globals__, code.globals, code.attributes, seen)
        return code.digest, given, scope
    if isinstance(value, type):  # a named tuple, an Enum, an exception or a jitclass
        members = [m.value for m in getattr(value, "__members__", {}).values()]
        methods = [item for item in vars(value).values() if isinstance(item, types.FunctionType)]
        parts = (value.__name__, getattr(value, "_fields", ()), *members, *filter(_is_own, methods))
        return _fingerprint(parts, names, seen)
    raise _Unshareable


def _scope_fingerprint(
    scope: dict[str, Any], read: list[str], names: list[str], seen: set[object]
) -> Hashable:
    return tuple((name, _fingerprint(scope[name], names, seen)) for name in read if name in scope)


def _is_own(value: Any) -> bool:
    assert CURRENT.namespace is not None
    is_module = isinstance(value, types.ModuleType)
    module = value.__name__ if is_module else getattr(value, "__module__", None)
    return module in CURRENT.namespace.modules


def _fingerprint_of(target: Any) -> Hashable | None:
    try:
        return _fingerprint(target, [], set())
    except _Unshareable:
        return None


def _frozen(value: Any, names: list[str], depth: int = 3) -> Any:
    """A copy of a global as it is now. The episode that it came from may go on to change it."""
    if isinstance(value, rng.RandomFunction):
        return value.usual
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if isinstance(value, JitFunction):
        return value.dispatcher
    if isinstance(value, types.ModuleType) and _is_own(value) and depth:
        module = types.ModuleType(value.__name__)
        used = vars(value).keys() & names
        vars(module).update({name: _frozen(vars(value)[name], names, depth - 1) for name in used})
        return module
    return value


class JitFunction:
    """One episode's ``@njit`` function. Its first use finds the machine code for its globals."""

    def __init__(
        self, function: Any, compiler: Callable[[Any, bool], Any], options: str, shared: SharedCode
    ) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self.options = options
        self.fingerprint: Hashable | None = None
        """That of its code and globals at its first use."""
        self._compiler = compiler
        self._shared = shared
        self._dispatcher: Any = None
        self._name = f"{function.__module__}.{function.__qualname__}"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self.dispatcher)(*arguments, **keywords)

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or CURRENT.namespace is None:  # we are only inspecting it
            raise AttributeError(name)
        return getattr(self.dispatcher, name)

    @property
    def dispatcher(self) -> Any:
        """Numba's own object for this function."""
        if self._dispatcher is None:
            self.fingerprint = self._present_fingerprint()
            self._dispatcher = self._shared.get(self.fingerprint, self._make)
        return self._dispatcher

    def _present_fingerprint(self) -> Hashable | None:
        found = _fingerprint_of(self.py_func)
        return found and (self.options, found)

    def _make(self) -> Any:
        function = self.py_func
        if self.fingerprint is None:
            return self._compiler(function, False)
        scope = dict(function.__globals__)
        copy = types.FunctionType(
            function.__code__, scope, None, function.__defaults__, function.__closure__
        )
        copy.__qualname__ = function.__qualname__
        # It is set before the globals are frozen, because the function may call itself.
        self._dispatcher = self._compiler(copy, True)
        code = _describe(function.__code__)
        for name in scope.keys() & code.globals:
            scope[name] = _frozen(scope[name], code.attributes)
        return self._dispatcher

    def capture(self, capturing: Capturing) -> str | None:
        """Its name, if it has been used."""
        if self._dispatcher is None:
            return None
        if self.fingerprint is None or self.fingerprint != self._present_fingerprint():
            capturing.lose(self._dispatcher, self._name, " whose globals changed after it compiled")
        return self._name

    def restore(self, used: Collection[str]) -> None:
        """Call this once the globals have been restored."""
        self.fingerprint = None
        self._dispatcher = None
        if self._name in used:
            self.dispatcher  # noqa: B018 - this freezes the globals as they are now


class SharedCode:
    """A project's compiled functions, by the fingerprints of their code and globals."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self.draws = False
        """Whether any of them uses random numbers."""

    def module(self, name: str) -> types.ModuleType:
        """What the project gets in place of ``numba`` or ``numba.experimental``."""
        with rng.suspended(), dependencies.recording(None):
            real = importlib.import_module(name)
        _leave_sandbox_while_compiling()
        changes: dict[str, object] = {n: self._sharing(getattr(real, n)) for n in DECORATORS[name]}
        if name == "numba":
            changes["experimental"] = self.module("numba.experimental")
        return altered(name, **changes)

    def get(self, fingerprint: Hashable | None, make: Callable[[], Any]) -> Any:
        """The object made for ``fingerprint``. With none, a new one."""
        if fingerprint in self._made:
            return self._made[fingerprint]
        label = repr(fingerprint).encode()
        config = sys.modules["numba"].config
        usual = config.CACHE_DIR
        config.CACHE_DIR = os.path.join(_cache_folder(), hashlib.sha256(label).hexdigest()[:20])
        try:
            with rng.suspended(), dependencies.recording(None):
                made = make()
        finally:
            config.CACHE_DIR = usual
        if fingerprint and len(self._made) < _MOST_VERSIONS:
            self._made[fingerprint] = made
            _shared_objects[id(made)] = (made, fingerprint)
        return made

    def _sharing(self, decorator: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(decorator)
        def decorate(*given: Any, **options: Any) -> Any:
            if given and isinstance(given[0], (types.FunctionType, type)):
                return self._wrap(given[0], decorator, given[1:], options)
            return lambda target: self._wrap(target, decorator, given, options)

        return decorate

    def _wrap(
        self, target: Any, decorator: Any, given: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        def compiler(function: Any, may_cache: bool) -> Any:
            used = {key: value for key, value in options.items() if may_cache or key != "cache"}
            return decorator(*given, **used)(function)

        if isinstance(target, types.FunctionType):
            self._note_randomness(target)
        label = repr((decorator.__name__, given, options))
        if decorator.__name__ in _LAZY_DECORATORS and not given and not options.get("forceobj"):
            assert CURRENT.namespace is not None
            function = JitFunction(target, compiler, label, self)
            CURRENT.namespace.jit_functions.append(function)
            return function
        # The other decorators are keyed by the globals as they are now. With a signature, which
        # is their usual use, that is when Numba compiles.
        scope = getattr(target, "__globals__", {})
        for name in scope.keys() & _describe(target.__code__).globals if scope else ():
            if isinstance(scope[name], rng.RandomFunction):
                scope[name] = scope[name].usual
        fingerprint = None if options.get("forceobj") else _fingerprint_of(target)
        return self.get(
            fingerprint and (label, fingerprint), lambda: compiler(target, bool(fingerprint))
        )

    def _note_randomness(self, function: types.FunctionType) -> None:
        code = _describe(function.__code__)
        used = [function.__globals__.get(name) for name in code.globals]
        draws = any("rand" in name for name in code.globals + code.attributes)
        if not self.draws and (draws or any(isinstance(one, rng.RandomFunction) for one in used)):
            self.draws = True
            assert CURRENT.rng is not None and CURRENT.clock is not None
            CURRENT.rng.seed_numba(CURRENT.clock.now)
