"""Running many small per-world kernels as one compiled call.

A step is a list of stages: move, judge, scan, pay each reward, drive each car. A few worlds at a
time go through all of them, so their scans are still in the cache and no Python runs in between.
Each stage is compiled by itself and called by address, so any scenario's list needs no new code.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from f110_sb3.sim.jit import Kernel, entry_point, instruction
from f110_sb3.sim.kernel_cache import fingerprint, layout
from f110_sb3.sim.threads import KernelThreads


class PerThread(NamedTuple):
    """An argument of which each thread needs its own, such as scratch memory."""

    make: Callable[[], NDArray]


class Stage(NamedTuple):
    """Calls the kernel ``function(i, *arguments)`` for each world ``i`` where ``where[i]`` holds.

    Arguments are numbers, arrays and tuples of them. An array is bound once, so it must be changed
    in place. A read-only one may be strided, and a writable one must be contiguous.
    """

    function: Kernel
    where: NDArray
    arguments: tuple[object, ...]


Step = Stage | Callable[[], None]
"""A plug-in's part of a step is a plain function of the whole batch."""


def read_only(array: NDArray) -> NDArray:
    view = array.view()
    view.flags.writeable = False
    return view


def _kind(value: object) -> Any:
    """The Numba type to compile for. It does not depend on the size of the batch."""
    if isinstance(value, np.ndarray):
        writable = value.flags.writeable
        assert value.flags.c_contiguous or not writable
        order: Literal["C", "A"] = "C" if writable else "A"
        return types.Array(numba.from_dtype(value.dtype), value.ndim, order, readonly=not writable)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_kind(item) for item in value], type(value))
    return types.float64 if isinstance(value, float) else types.int64


def _words(value: Any) -> Iterator[int]:
    """A value as compiled code holds it. Every field is 64 bits wide."""
    if isinstance(value, np.ndarray):
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data)  # no owner, no parent
        yield from value.shape
        yield from value.strides
    elif isinstance(value, tuple):
        for item in value:
            yield from _words(item)
    elif isinstance(value, float):
        yield int(np.float64(value).view(np.int64))
    else:
        yield int(value)


@instruction
def _load(typing_context: Any, address: Any, kind: Any) -> Any:
    """The value of type ``kind`` whose words begin at ``address``."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        pointer = context.get_value_type(typed.return_type).as_pointer()
        return builder.load(builder.inttoptr(values[0], pointer))

    return kind.instance_type(types.int64, kind), generate


@functools.cache
def _entry(function: Any, kind: Any) -> int:
    """The address of a loop that calls ``function`` over a range of worlds."""

    def over_worlds(address: int, first: int, last: int) -> int:
        where, arguments = _load(address, kind)
        for i in range(first, last):
            if where[i]:
                function(i, *arguments)
        return 0

    # Machine code is linked by name, and all of these loops would have the same one.
    identity = repr((fingerprint(function.py_func), layout(kind))).encode()
    over_worlds.__name__ = f"{function.__name__}_stage"
    over_worlds.__qualname__ = f"{over_worlds.__name__}_{hashlib.sha256(identity).hexdigest()[:16]}"
    return entry_point(over_worlds)


class _Fused:
    """Stages that follow one another, as a table of each thread's addresses."""

    def __init__(self, stages: list[Stage], threads: KernelThreads) -> None:
        self._threads = threads
        self._kept: list[object] = []
        """All that the addresses point into."""
        rows = [[self._bind(stage) for stage in stages] for _ in range(threads.count)]
        self._table = np.array(rows, np.int64)

    def _bind(self, stage: Stage) -> tuple[int, int]:
        arguments = (a.make() if isinstance(a, PerThread) else a for a in stage.arguments)
        bound = (read_only(stage.where), tuple(arguments))
        words = np.fromiter(_words(bound), np.int64)
        self._kept += [bound, words]
        return _entry(stage.function, _kind(bound)), words.ctypes.data

    def run_alone(self) -> None:
        self._threads.run_alone(self._table)

    def run_shared(self) -> None:
        self._threads.run_shared(self._table)


class Pipeline:
    def __init__(self, steps: Sequence[Step], threads: KernelThreads) -> None:
        self._alone: list[Callable[[], None]] = []
        self._shared: list[Callable[[], None]] = []
        for compiled, group in itertools.groupby(steps, lambda step: isinstance(step, Stage)):
            members: list[Any] = list(group)
            if compiled:
                fused = _Fused(members, threads)
                self._alone.append(fused.run_alone)
                self._shared.append(fused.run_shared if threads.count > 1 else fused.run_alone)
            else:
                self._alone += members
                self._shared += members

    def run(self, shared: bool = True) -> None:
        """Without ``shared`` no other thread helps, which suits work on a few of the worlds."""
        for step in self._shared if shared else self._alone:
            step()
