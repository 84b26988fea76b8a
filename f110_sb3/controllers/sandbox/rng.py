"""An episode's own global generators.

While controllers run, the functions of ``random`` and ``np.random`` pass each call on to the
generators of the episode whose turn it is. That is many times cheaper than exchanging states.
"""

from __future__ import annotations

import contextlib
import hashlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import bit_generator, mtrand

from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.spec import Tree

_Random = random.Random
_RANDOM = vars(random)
_NUMPY = vars(np.random)
_MTRAND = vars(mtrand)
_ENTROPY = vars(bit_generator)
_TORCH_SETTINGS = "torch_settings"
_TORCH_DEFAULTS = [True, "float32"]


class _SeededRandom(_Random):
    """Takes its seed from the episode where it would have asked the operating system."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is None and CURRENT.rng is not None:
            a = CURRENT.rng.entropy(128)
        super().seed(a, version)


class RandomFunction:
    """Stands in for a function of a global generator."""

    def __init__(self, generator: str, usual: Callable[..., Any]) -> None:
        self.generator = generator
        self.usual = usual
        self.__name__ = usual.__name__
        self.__module__ = "random" if generator == "python" else "numpy.random"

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
    (_RANDOM, {**_HOST_RANDOM, "Random": _Random}),
    (_NUMPY, _HOST_NUMPY),
    (_MTRAND, _HOST_MTRAND),
    (_ENTROPY, _HOST_ENTROPY),
]
_STAND_INS: list[tuple[dict[str, Any], dict[str, Any]]] = [
    (_RANDOM, {name: RandomFunction("python", usual) for name, usual in _HOST_RANDOM.items()}),
    (_RANDOM, {"Random": _SeededRandom}),
    (_NUMPY, {name: RandomFunction("numpy", usual) for name, usual in _HOST_NUMPY.items()}),
    (_MTRAND, {"_rand": _GlobalState(0)}),
    (_ENTROPY, {"randbits": _entropy}),
]


def divert() -> None:
    """Put the stand-ins in place of the functions of ``random`` and ``np.random``."""
    for module, stand_ins in _STAND_INS:
        module.update(stand_ins)


def leave() -> None:
    """Give the process its own generators back."""
    for module, usual in _HOSTS:
        module.update(usual)
    CURRENT.rng = None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For a library that takes hold of the functions as it is imported, or as it compiles."""
    current = CURRENT.rng
    had_torch = current is not None and current.leave_torch()
    if current is not None:
        leave()
    try:
        yield
    finally:
        if current is not None:
            divert()
            CURRENT.rng = current
            if had_torch:
                current.enter_torch()


def _swap_torch_settings(settings: list[Any]) -> list[Any]:
    """Set the gradient mode and the name of the default type. Returns those that were in force."""
    torch = sys.modules["torch"]
    previous = [torch.is_grad_enabled(), str(torch.get_default_dtype()).partition(".")[2]]
    if settings != previous:
        torch.set_grad_enabled(settings[0])
        torch.set_default_dtype(getattr(torch, settings[1]))
    return previous


class EpisodeRNG:
    """Each generator is made when it is first used, so those that are not cost nothing."""

    def __init__(self, key: str, saved: dict[str, Tree] | None = None) -> None:
        """``key`` names the episode and the car. ``saved`` is what ``capture`` gave."""
        self._key = key
        self._saved = dict(saved or {})
        self._python: random.Random | None = None
        self._numpy: np.random.RandomState | None = None
        self._host_torch: tuple[Any, Any, list[Any]] | None = None
        """The process's generator state, the episode's at entry, and the process's settings."""

    def _derive(self, purpose: object, bits: int) -> int:
        digest = hashlib.sha512(f"{self._key} {purpose}".encode()).digest()
        return int.from_bytes(digest, "big") % 2**bits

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

    def enter_torch(self) -> None:
        """Give torch this episode's generator, gradient mode and default type."""
        torch = sys.modules.get("torch")
        if torch is None or self._host_torch is not None:
            return
        generator = torch.default_generator
        host_state = generator.get_state()
        if "torch" in self._saved:
            generator.set_state(torch.tensor(self._saved["torch"]))
        else:
            generator.manual_seed(self._derive("torch", 63))
        settings = _swap_torch_settings(self._saved.get(_TORCH_SETTINGS, _TORCH_DEFAULTS))
        self._host_torch = (host_state, generator.get_state(), settings)

    def leave_torch(self) -> bool:
        """Give the process its own back. Returns whether there was anything to do."""
        if self._host_torch is None:
            return False
        host_state, at_entry, settings = self._host_torch
        self._host_torch = None
        generator = sys.modules["torch"].default_generator
        state = generator.get_state()
        if not state.equal(at_entry):
            self._saved["torch"] = state.numpy()
        generator.set_state(host_state)
        self._saved[_TORCH_SETTINGS] = _swap_torch_settings(settings)
        return True

    def is_used(self) -> bool:
        """Whether anything has been drawn, so that the seed may have had an effect."""
        has_generator = self._python is not None or self._numpy is not None
        return has_generator or bool(self._saved.keys() - {_TORCH_SETTINGS})

    def capture(self) -> dict[str, Tree]:
        """Only what has been used. The rest follows from the key."""
        saved = dict(self._saved)
        if self._python is not None:
            _, words, gauss = self._python.getstate()
            saved["python"] = [np.array(words, np.uint32), gauss]
        if self._numpy is not None:
            saved["numpy"] = list(self._numpy.get_state())
        return saved
