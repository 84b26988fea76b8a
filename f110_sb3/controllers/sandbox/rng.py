"""An episode's own global generators.

While controllers run, the functions of ``random`` and ``np.random`` pass each call on to the
generators of the episode whose turn it is. That is many times cheaper than exchanging states.
"""

import contextlib
import hashlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import bit_generator, mtrand

from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.capturing import Tree

_Random = random.Random
_RANDOM = vars(random)
_NUMPY = vars(np.random)
_MTRAND = vars(mtrand)
_ENTROPY = vars(bit_generator)


class _SeededRandom(_Random):
    """Takes its seed from the episode where it would have asked the operating system."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is None and CURRENT.rng is not None:
            a = CURRENT.rng.entropy(128)
        super().seed(a, version)


class Relay:
    """Stands in for a function of a global generator."""

    def __init__(self, generator: str, usual: Callable[..., Any]) -> None:
        self.generator = generator
        self.usual = usual
        self.__name__ = usual.__name__

    def __call__(self, *given: Any, **named: Any) -> Any:
        if CURRENT.rng is None:
            return self.usual(*given, **named)
        return getattr(getattr(CURRENT.rng, self.generator), self.__name__)(*given, **named)


class _GlobalState(np.random.RandomState):
    """Stands in for ``mtrand._rand``, to which SciPy and ``np.random.seed`` go directly."""

    def __getattribute__(self, name: str) -> Any:
        current = CURRENT.rng
        return getattr(_HOST_MTRAND["_rand"] if current is None else current.numpy, name)


def _methods_of(generator: object, module: dict[str, Any]) -> dict[str, Any]:
    return {name: f for name, f in module.items() if getattr(f, "__self__", None) is generator}


def _entropy(bits: int) -> int:
    return CURRENT.rng.entropy(bits) if CURRENT.rng else _HOST_ENTROPY["randbits"](bits)


_HOST_RANDOM = _methods_of(_RANDOM["_inst"], _RANDOM)
_HOST_NUMPY = _methods_of(_MTRAND["_rand"], _NUMPY)
_HOST_MTRAND = {"_rand": _MTRAND["_rand"]}
_HOST_ENTROPY = {"randbits": _ENTROPY["randbits"]}
_HOSTS = [
    (_RANDOM, _HOST_RANDOM | {"Random": _Random}),
    (_NUMPY, _HOST_NUMPY),
    (_MTRAND, _HOST_MTRAND),
    (_ENTROPY, _HOST_ENTROPY),
]
_RELAYS: list[tuple[dict[str, Any], dict[str, Any]]] = [
    (_RANDOM, {name: Relay("python", usual) for name, usual in _HOST_RANDOM.items()}),
    (_RANDOM, {"Random": _SeededRandom}),
    (_NUMPY, {name: Relay("numpy", usual) for name, usual in _HOST_NUMPY.items()}),
    (_MTRAND, {"_rand": _GlobalState(0)}),
    (_ENTROPY, {"randbits": _entropy}),
]


def divert() -> None:
    for module, relays in _RELAYS:
        module.update(relays)


def leave() -> None:
    """Give the process its own generators back."""
    for module, usual in _HOSTS:
        module.update(usual)
    CURRENT.rng = None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For a library that takes hold of the functions as it is imported, or as it compiles."""
    current = CURRENT.rng
    if current is not None:
        leave()
    try:
        yield
    finally:
        if current is not None:
            divert()
            CURRENT.rng = current


class EpisodeRNG:
    """Each generator is made when it is first used, so those that are not cost nothing."""

    def __init__(self, key: str, saved: dict[str, Tree] | None = None) -> None:
        """``key`` names the episode and the car. ``saved`` is what ``capture`` gave."""
        self._key = key
        self._saved = dict(saved or {})
        self._python: random.Random | None = None
        self._numpy: np.random.RandomState | None = None

    def _derive(self, purpose: object, bits: int) -> int:
        digest = hashlib.sha512(f"{self._key} {purpose}".encode()).digest()
        return int.from_bytes(digest) % 2**bits

    @property
    def python(self) -> random.Random:
        if self._python is None:
            self._python = _SeededRandom(self._derive("random", 64))
            if "python" in self._saved:
                words, gauss = self._saved["python"]
                self._python.setstate((_Random.VERSION, tuple(words.tolist()), gauss))
        return self._python

    @property
    def numpy(self) -> np.random.RandomState:
        if self._numpy is None:
            self._numpy = np.random.RandomState(divmod(self._derive("numpy", 64), 2**32))
            if "numpy" in self._saved:
                kind, words, *rest = self._saved["numpy"]
                self._numpy.set_state((kind, words.tolist(), *rest))
        return self._numpy

    def entropy(self, bits: int) -> int:
        """Stands in for the operating system's, from which unseeded generators start."""
        self._saved["requests"] = self._saved.get("requests", 0) + 1
        return self._derive(self._saved["requests"], bits)

    def seed_numba(self, now: int) -> None:
        """Compiled code has generators of its own, which start anew at each call."""
        helpers = sys.modules["numba"]._helperlib
        helpers.rnd_seed(helpers.rnd_get_np_state_ptr(), self._derive(("np", now), 32))
        helpers.rnd_seed(helpers.rnd_get_py_state_ptr(), self._derive(("py", now), 32))

    @contextlib.contextmanager
    def with_torch(self) -> Iterator[None]:
        torch = sys.modules["torch"]
        generator = torch.default_generator
        hosts = generator.get_state()
        if "torch" in self._saved:
            generator.set_state(torch.tensor(self._saved["torch"]))
        else:
            generator.manual_seed(self._derive("torch", 63))
        before = generator.get_state()
        try:
            yield
        finally:
            after = generator.get_state()
            if not after.equal(before):
                self._saved["torch"] = after.numpy()
            generator.set_state(hosts)

    def capture(self) -> dict[str, Tree]:
        """Only what has been used. The rest follows from the key."""
        saved = dict(self._saved)
        if self._python is not None:
            _, words, gauss = self._python.getstate()
            saved["python"] = [np.array(words, np.uint32), gauss]
        if self._numpy is not None:
            saved["numpy"] = list(self._numpy.get_state())
        return saved
