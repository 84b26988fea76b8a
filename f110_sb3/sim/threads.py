"""Sharing a kernel's work among threads that wait for it in compiled code.

A batch's step is shorter than waking a sleeping thread can take. So a helper spins for a moment
after each job in case another follows, and only then goes to sleep. Work is claimed a chunk at a
time, so a helper that arrives late, or never, costs nothing.

Numba's own pool is not used: it would change torch's thread count and break forked children.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from f110_sb3.sim.jit import instruction, kernel

_TAKEN, _POSTED, _DONE, _ENDS = 0, 16, 32, 48
"""Counters of chunks, each on its own cache line. The first three only ever rise."""
_SPINS = 3_000_000
"""Looks at the board before a helper sleeps: a millisecond or two."""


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


@kernel
def post(board: NDArray, chunks: int) -> None:
    _add(board, _POSTED, chunks)


@kernel
def claim(board: NDArray, chunks: int, helper: bool) -> int:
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
def complete(board: NDArray) -> None:
    _add(board, _DONE, 1)


class KernelThreads:
    """Runs ``function(board, helper, *arguments)`` here, with helpers running it too.

    The kernel must ``post`` unless it is a helper, then ``claim`` and ``complete`` chunks. Helpers
    outlive a call, so their arguments are the same arrays every time.
    """

    def __init__(self, function: Callable[..., None], arguments: list[tuple[Any, ...]]) -> None:
        """``arguments`` has one tuple for each thread."""
        self._function, (self._own, *self._theirs) = function, arguments
        self._pid = -1

    def run(self) -> None:
        if self._pid != os.getpid():  # a forked child has none of its parent's threads
            self._pid, self._board = os.getpid(), np.zeros(64, np.int64)
            self._pool = ThreadPoolExecutor(len(self._theirs) or 1, "f110-sim")
            self._helpers: list[Future[None] | None] = [None] * len(self._theirs)
        for index, helper in enumerate(self._helpers):
            if helper is None or helper.done():
                if helper is not None:
                    helper.result()  # raises if it failed
                arguments = (self._board, True, *self._theirs[index])
                self._helpers[index] = self._pool.submit(self._function, *arguments)
        self._function(self._board, False, *self._own)
