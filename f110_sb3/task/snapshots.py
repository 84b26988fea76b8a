"""Snapshots: the state of some worlds, as named arrays.

Each part of a batch that has state declares its arrays, with the world as their first axis. So a
snapshot is an indexed copy, and restoring one is an indexed assignment.
"""

from collections.abc import Mapping
from typing import Protocol

from numpy.typing import NDArray

from f110_sb3.errors import UserError

Snapshot = dict[str, NDArray]
"""Named arrays with a row for each world that was taken. Nothing changes them afterwards.

An array of objects holds plain data: trees of dicts and lists around arrays and JSON values.
"""


class Stateful(Protocol):
    def snapshot(self, ids: NDArray) -> Snapshot:
        """A copy of the state of the worlds ``ids``."""

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        """Set the worlds ``ids`` to the snapshot's rows. A single row goes to them all."""


def _whole_records(array: NDArray) -> NDArray:
    """A view as bytes, since NumPy copies records field by field, many times more slowly."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array


def _rows(array: NDArray, rows: NDArray | slice) -> NDArray:
    return _whole_records(array)[rows].view(array.dtype) if array.dtype.names else array[rows]


class Declared:
    """A stateful part whose whole state is the live arrays that it names, world axis first."""

    def state_arrays(self) -> Mapping[str, NDArray]:
        raise NotImplementedError

    def snapshot(self, ids: NDArray) -> Snapshot:
        arrays = self.state_arrays().items()
        return {name: _rows(array, ids) for name, array in arrays}

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        for name, array in self.state_arrays().items():
            _whole_records(array)[ids] = _whole_records(snapshot[name])


def snapshot_parts(parts: Mapping[str, Stateful], ids: NDArray) -> Snapshot:
    """One snapshot of several parts. Each array is named ``part/array``."""
    return {
        f"{prefix}/{name}": array
        for prefix, part in parts.items()
        for name, array in part.snapshot(ids).items()
    }


def restore_parts(parts: Mapping[str, Stateful], ids: NDArray, snapshot: Snapshot) -> None:
    for prefix, part in parts.items():
        start = f"{prefix}/"
        own = {
            name[len(start) :]: rows for name, rows in snapshot.items() if name.startswith(start)
        }
        part.restore(ids, own)


def rows_of(snapshot: Snapshot, rows: NDArray | slice) -> Snapshot:
    return {name: _rows(array, rows) for name, array in snapshot.items()}


def require_alike(saved: Snapshot, declared: Snapshot, worlds: int) -> None:
    """Refuse saved state unless it has exactly the names, shapes and types that are declared."""
    if missing := sorted(declared.keys() - saved.keys()):
        raise UserError(f"the saved batch lacks {', '.join(missing)}")
    if unknown := sorted(saved.keys() - declared.keys()):
        raise UserError(f"the saved batch has state that this one does not: {', '.join(unknown)}")
    for name, array in declared.items():
        shape = (worlds, *array.shape[1:])
        if (saved[name].shape, saved[name].dtype) != (shape, array.dtype):
            raise UserError(
                f"the saved batch's {name} is {saved[name].dtype} of shape {saved[name].shape}, "
                f"not {array.dtype} of shape {shape}"
            )
