"""Running many small per-world kernels as one compiled call, on several threads.

A tick is a list of stages: move, judge, scan, pay each reward, drive each car. A few worlds at a
time go through all of them, so their scans are still in the cache and no Python runs in between.
Each stage is compiled by itself and called by address, so any scenario's list needs no new code.

A tick is shorter than waking a sleeping thread can take. So a helper thread spins for a moment
after each job in case another follows, and only then goes to sleep. Worlds are claimed a chunk at a
time from a shared array of counters, the board, so a helper that arrives late costs nothing.
Numba's own pool is not used: it would change torch's thread count and break forked children.
"""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from f110_sb3.sim.jit import Kernel, entry_point, fingerprint, instruction, kernel, layout

_TAKEN, _POSTED, _DONE, _ENDS = 0, 16, 32, 48
"""Counters of chunks, each on its own cache line. The first three only ever rise."""
_TABLE, _STAGES = 17, 18
"""The address and the length of the job's table. They share the line that announces it."""
_SMALLEST_CHUNK = 8
_LARGEST_CHUNK = 64
"""Worlds that a thread takes at a time."""
_SPINS = 3_000_000
"""How often a helper checks for work before it sleeps: for a millisecond or two."""


def _slot(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    return builder.gep(
        context.make_array(typed.args[0])(context, builder, values[0]).data, [values[1]]
    )


@instruction
def _read(typing_context: Any, board: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        return builder.load_atomic(_slot(context, builder, typed, values), "acquire", 8)

    return types.int64(board, types.int64), generate


@instruction
def _add(typing_context: Any, board: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        return builder.atomic_rmw(
            "add", _slot(context, builder, typed, values), values[2], "acq_rel"
        )

    return types.int64(board, types.int64, types.int64), generate


@instruction
def _step_from(typing_context: Any, board: Any, index: Any, expected: Any) -> Any:
    """Add one to a counter if it still holds ``expected``. Returns whether it did."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        slot, higher = (
            _slot(context, builder, typed, values),
            builder.add(values[2], values[2].type(1)),
        )
        return builder.extract_value(
            builder.cmpxchg(slot, values[2], higher, "acq_rel", "acquire"), 1
        )

    return types.boolean(board, types.int64, types.int64), generate


@instruction
def _call(typing_context: Any, entry: Any, address: Any, first: Any, last: Any) -> Any:
    """Call the C function at ``entry`` with the other three."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(values[0], ir.FunctionType(word, [word] * 3).as_pointer())
        return builder.call(function, values[1:])

    return types.int64(*[types.int64] * 4), generate


@instruction
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(types.int64), generate


@kernel
def _claim(board: NDArray, chunks: int, helper: bool) -> int:
    """The next chunk of the job to do. -1 tells a helper to sleep, or the caller that all is done.

    The caller takes chunks from the front and helpers from the back, in the hope that each
    thread meets the same worlds again, still in its cache.
    """
    spins = 0
    while spins < _SPINS or not helper:
        taken, posted = _read(board, _TAKEN), _read(board, _POSTED)
        if taken < posted:
            if _step_from(board, _TAKEN, taken):
                turn = _add(board, _ENDS + helper, 1)
                return chunks - 1 - turn if helper else turn
        elif not helper and _read(board, _DONE) == posted:
            board[_ENDS] = board[_ENDS + 1] = 0
            break
        spins += 1
    return -1


@kernel
def _chunk_size(worlds: int) -> int:
    """A large batch comes from memory, which delivers long runs faster than short ones."""
    return min(max(worlds // 32, _SMALLEST_CHUNK), _LARGEST_CHUNK)


@kernel
def _chunk_count(worlds: int) -> int:
    return -(-worlds // _chunk_size(worlds))


@kernel
def _run_chunk(table: int, stages: int, thread: int, chunk: int, worlds: int) -> None:
    words = _pointer(table)
    first = chunk * _chunk_size(worlds)
    last = min(first + _chunk_size(worlds), worlds)
    for stage in range(thread * stages, (thread + 1) * stages):
        _call(words[2 * stage], words[2 * stage + 1], first, last)


@kernel
def _run_alone(table: NDArray, worlds: int) -> None:
    for chunk in range(_chunk_count(worlds)):
        _run_chunk(np.int64(table.ctypes.data), table.shape[1], np.int64(0), chunk, worlds)


@kernel
def _take_chunks(board: NDArray, thread: int, worlds: int) -> None:
    while True:
        chunk = _claim(board, _chunk_count(worlds), thread > 0)
        if chunk < 0:
            return
        # The job cannot end, and so its table cannot go, while this chunk is unfinished.
        _run_chunk(board[_TABLE], board[_STAGES], thread, chunk, worlds)
        _add(board, _DONE, 1)


@kernel
def _run_shared(board: NDArray, table: NDArray, worlds: int) -> None:
    board[_TABLE] = table.ctypes.data
    board[_STAGES] = table.shape[1]
    _add(board, _POSTED, _chunk_count(worlds))
    _take_chunks(board, np.int64(0), worlds)


class KernelThreads:
    """Runs tables of stages over one batch's worlds.

    A table is (threads, stages, 2): the address of each stage's code, and of its arguments.
    """

    def __init__(self, worlds: int, count: int) -> None:
        self.count = count
        self._worlds = worlds
        self._pid = -1

    def run_alone(self, table: NDArray) -> None:
        _run_alone(table, self._worlds)

    def run_shared(self, table: NDArray) -> None:
        if self._pid != os.getpid():  # a forked child has none of its parent's threads
            self._pid = os.getpid()
            self._board = np.zeros(64, np.int64)
            self._pool = ThreadPoolExecutor(self.count - 1, "f110-sim")
            self._helpers: dict[int, Future[None] | None] = dict.fromkeys(range(1, self.count))
        for thread, helper in self._helpers.items():
            if helper is None or helper.done():
                if helper is not None:
                    helper.result()  # raises if it failed
                arguments = (self._board, thread, self._worlds)
                self._helpers[thread] = self._pool.submit(_take_chunks, *arguments)
        _run_shared(self._board, table, self._worlds)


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
    """Runs steps in order. Neighbouring stages become one compiled call."""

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
