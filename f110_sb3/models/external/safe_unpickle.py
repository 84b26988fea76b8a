"""Reading a pickle as data. Nothing that it names is imported, and nothing is called.

Each name in the pickle becomes a class that only records how it was used. NumPy's arrays and
scalars are then rebuilt from those records.
"""

import io
import pickle
from typing import Any

import numpy as np

from f110_sb3.errors import UserError


class Record:
    """Stands for an object that unpickling would have made."""

    name = ""
    """The ``module:Name`` that the pickle would have called."""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Record":
        return Record()

    def __setitem__(self, key: Any, value: Any) -> None:
        """Nothing that we read lies inside a container of another class."""

    def append(self, value: Any) -> None:
        """As for ``__setitem__``."""

    def attribute(self, name: str) -> Any:
        """An attribute of the object as plain data, or None."""
        return plain(self.state.get(name)) if isinstance(self.state, dict) else None


class _Recorder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"name": f"{module}:{name}"})


def load(data: bytes, source: object) -> Any:
    try:
        return plain(_Recorder(io.BytesIO(data)).load())
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(f"{source} is damaged, or is not a pickle ({error})") from error


def _dtype(record: Record) -> np.dtype[Any]:
    dtype = np.dtype(str(record.arguments[0]))
    if dtype.kind not in "biuf":
        raise UserError("an array in the pickle does not hold numbers")
    return dtype.newbyteorder(record.state[1])


def _numpy_value(record: Record) -> Any:
    match record.name.rpartition(":")[2]:
        case "scalar":
            dtype, data = record.arguments
            return np.frombuffer(data, _dtype(dtype))[0].item()
        case "_frombuffer":
            data, dtype, shape, order = record.arguments[:4]
        case "_reconstruct":
            _, shape, dtype, fortran, data = record.state
            order = "F" if fortran else "C"
        case _:
            return record
    return np.frombuffer(data, _dtype(dtype)).reshape(shape, order=order)


def plain(value: Any) -> Any:
    """``value`` with arrays rebuilt and classes as ``module:Name``. Other objects stay records."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, type) and issubclass(value, Record):
        return value.name
    if isinstance(value, Record) and value.name.startswith("numpy"):
        return _numpy_value(value)
    return value
