"""An episode's own global generators.

While its controller runs, the functions of ``random`` and ``np.random`` are those of the episode's
generators. Exchanging the functions is many times cheaper than exchanging the generators' states.
"""

import contextlib
import hashlib
import random
import sys
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.random import bit_generator, mtrand

from f110_sb3.task.capturing import Tree

_Random = random.Random
_RANDOM = vars(random)
_NUMPY = vars(np.random)
_MTRAND = vars(mtrand)
_ENTROPY = vars(bit_generator)


def _methods_of(generator: object, module: dict[str, Any]) -> dict[str, Any]:
    return {n: f for n, f in module.items() if getattr(f, "__self__", None) is generator}


_HOST_RANDOM = _methods_of(_RANDOM["_inst"], _RANDOM) | {"Random": _Random}
_HOST_NUMPY = _methods_of(_MTRAND["_rand"], _NUMPY)
_HOST_MTRAND = {"_rand": _MTRAND["_rand"]}
_HOST_ENTROPY = {"randbits": _ENTROPY["randbits"]}


class _SeededRandom(_Random):
    """Takes its seed from the episode where it would have asked the operating system."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is None and Chance.current is not None:
            a = Chance.current.entropy(128)
        super().seed(a, version)


def leave() -> None:
    """Give the process its own generators back."""
    _RANDOM.update(_HOST_RANDOM)
    _NUMPY.update(_HOST_NUMPY)
    _MTRAND.update(_HOST_MTRAND)
    _ENTROPY.update(_HOST_ENTROPY)
    Chance.current = None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For a library that takes hold of the functions as it is imported, or as it compiles."""
    current = Chance.current
    leave()
    try:
        yield
    finally:
        if current is not None:
            current.enter()


def hosts_own(function: object) -> object:
    """The process's own function, if ``function`` is the running episode's."""
    current = Chance.current
    owner = getattr(function, "__self__", None)
    if current is None or (owner is not current.python and owner is not current.numpy):
        return function
    table = _HOST_RANDOM if owner is current.python else _HOST_NUMPY
    return table.get(getattr(function, "__name__", ""), function)


class Chance:
    current: ClassVar["Chance | None"] = None

    def __init__(self) -> None:
        self.python = _SeededRandom(0)
        self.numpy = np.random.RandomState(0)
        self._random = {name: getattr(self.python, name, _SeededRandom) for name in _HOST_RANDOM}
        self._numpy = {name: getattr(self.numpy, name) for name in _HOST_NUMPY}
        self._key = ""
        self._requests = 0
        self._unused: tuple[object, ...] = ()
        self._torch: Any = None
        """The state of torch's generator, once the controller has drawn from it."""

    def seed(self, key: str) -> None:
        self._key = key
        self._requests = 0
        self._torch = None
        self.python.seed(self._derive("random", 64))
        self.numpy.seed(divmod(self._derive("numpy", 64), 2**32))
        self._unused = ()

    def _derive(self, purpose: object, bits: int) -> int:
        digest = hashlib.sha512(f"{self._key} {purpose}".encode()).digest()
        return int.from_bytes(digest) % 2**bits

    def entropy(self, bits: int) -> int:
        """Stands in for the operating system's, from which unseeded generators start."""
        self._requests += 1
        return self._derive(self._requests, bits)

    def enter(self) -> None:
        _RANDOM.update(self._random)
        _NUMPY.update(self._numpy)
        _MTRAND["_rand"] = self.numpy
        _ENTROPY["randbits"] = self.entropy
        Chance.current = self

    def seed_numba(self, now: int) -> None:
        """Compiled code has generators of its own, which start anew at each call."""
        helpers = sys.modules["numba"]._helperlib
        helpers.rnd_seed(helpers.rnd_get_np_state_ptr(), self._derive(("np", now), 32))
        helpers.rnd_seed(helpers.rnd_get_py_state_ptr(), self._derive(("py", now), 32))

    def enter_torch(self) -> Any:
        """Returns what ``leave_torch`` needs."""
        generator = sys.modules["torch"].default_generator
        host = generator.get_state()
        if self._torch is None:
            generator.manual_seed(self._derive("torch", 63))
        else:
            generator.set_state(sys.modules["torch"].tensor(self._torch))
        return host, generator.get_state()

    def leave_torch(self, entered: Any) -> None:
        host, before = entered
        generator = sys.modules["torch"].default_generator
        after = generator.get_state()
        if not after.equal(before):
            self._torch = after.numpy()
        generator.set_state(host)

    def capture(self) -> dict[str, Tree]:
        """Only what has been drawn from. The rest follows from the seed."""
        if not self._unused:
            spare = _SPARE
            spare.seed(self._key)
            self._unused = (spare.python.getstate(), _numpy_state(spare.numpy))
        saved: dict[str, Tree] = {}
        python = self.python.getstate()
        if python != self._unused[0]:
            saved["python"] = [np.array(python[1], np.uint32), python[2]]
        if _numpy_state(self.numpy) != self._unused[1]:
            saved["numpy"] = list(self.numpy.get_state())
        if self._torch is not None:
            saved["torch"] = self._torch
        if self._requests:
            saved["requests"] = self._requests
        return saved

    def restore(self, key: str, saved: dict[str, Tree]) -> None:
        unused = self._unused if key == self._key else ()
        self.seed(key)
        self._unused = unused
        if "python" in saved:
            words, gauss = saved["python"]
            self.python.setstate((_Random.VERSION, tuple(words.tolist()), gauss))
        if "numpy" in saved:
            kind, words, *rest = saved["numpy"]
            self.numpy.set_state((kind, words.tolist(), *rest))
        self._torch = saved.get("torch")
        self._requests = saved.get("requests", 0)


def _numpy_state(generator: np.random.RandomState) -> tuple[object, ...]:
    state: Any = generator.get_state()
    return state[1].tobytes(), *state[2:]


_SPARE = Chance()
"""Shows what generators look like when nothing has been drawn."""
