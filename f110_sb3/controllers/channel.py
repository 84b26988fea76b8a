"""The connection between the main process and a worker.

A worker may run in the team's own interpreter, with another NumPy and none of our dependencies. So
values are sent in a form that both sides can read, and the worker can ask the main process to run
a function for it.
"""

from __future__ import annotations

import functools
import importlib
import io
import pickle
import types
import weakref
from multiprocessing.connection import Connection
from pathlib import Path, PurePath
from typing import Any, Callable, NamedTuple, TypeVar, cast

import numpy as np
from numpy.lib import format as npy

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PROTOCOL = 5
_constant_arrays: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()


def _array(data: Any, kind: Any, shape: tuple[int, ...], order: Any, writeable: bool) -> Any:
    """Equal read-only arrays become one, so that a search's snapshots share their waypoints."""
    dtype = kind if isinstance(kind, str) else npy.descr_to_dtype(kind)
    array = np.ndarray(shape, dtype, data, order=order)
    if writeable:
        return array.copy("K")
    if not isinstance(data, bytes):  # it is a ``Packed``'s, and is shared already
        return array
    return _constant_arrays.setdefault((data, array.dtype, shape, order), array)


def _scalar(array: np.ndarray) -> Any:
    return array[()]


def _section(fields: dict[str, Any]) -> types.SimpleNamespace:
    return types.SimpleNamespace(**fields)


def _path(text: str) -> Path:
    return Path(text)


class _Pickler(pickle.Pickler):
    """NumPy's and pathlib's own pickles name private modules, which differ between versions."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in (type, types.FunctionType):
            return NotImplemented
        if type(value) is np.ndarray and not value.dtype.hasobject:
            order = "F" if value.flags.fnc else "C"
            kind = value.dtype.descr if value.dtype.names else value.dtype.str
            data = value.tobytes(cast(Any, order))
            if value.flags.writeable:
                return _array, (data, kind, value.shape, order, True)
            return _array, (pickle.PickleBuffer(data), kind, value.shape, order, False)
        if isinstance(value, np.generic):
            return _scalar, (np.array(value),)
        if isinstance(value, PurePath):
            return _path, (str(value),)
        if hasattr(type(value), "model_fields"):  # a section of the scenario, which needs Pydantic
            return _section, (dict(value),)
        return NotImplemented


class Packed:
    """A snapshot's memory, as bytes. Most of a search's are never opened in the main process."""

    def __init__(self, tree: Any) -> None:
        buffer = io.BytesIO()
        constants: list[pickle.PickleBuffer] = []
        _Pickler(buffer, _PROTOCOL, buffer_callback=constants.append).dump(tree)
        self._data = buffer.getvalue()
        self._constants = [np.frombuffer(one.raw(), np.uint8) for one in constants]
        """Its read-only arrays are kept apart, so that snapshots can share them."""

    def open(self) -> Any:
        return pickle.loads(self._data, buffers=self._constants)  # noqa: S301 - from our worker


def unpacked(state: Any) -> Any:
    """An ``EpisodeState`` as plain data. Anything else is left as it is."""
    is_packed = isinstance(state, dict) and isinstance(state.get("memory"), Packed)
    return {**state, "memory": state["memory"].open()} if is_packed else state


class Channel:
    """One end of the connection."""

    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def send(self, value: object) -> None:
        buffer = io.BytesIO()
        _Pickler(buffer, _PROTOCOL).dump(value)
        self._connection.send_bytes(buffer.getbuffer())

    def send_builtins(self, value: tuple[Any, ...]) -> None:
        """A quicker ``send``, for a tuple that holds only Python's own types."""
        self._connection.send_bytes(pickle.dumps(value, _PROTOCOL))

    def receive(self) -> Any:
        """Raises ``EOFError`` once the other end has gone."""
        return pickle.loads(self._connection.recv_bytes())  # noqa: S301 - from our own process

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()


class MainProcessCall(NamedTuple):
    """A worker's request that the main process run a function marked ``in_main_process``."""

    module: str
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def run(self) -> Any:
        function = getattr(importlib.import_module(self.module), self.name)
        return function(*self.arguments, **self.keywords)


ask_main_process: Callable[[MainProcessCall], Any] | None = None
"""Set in a worker. It sends the call, and returns its result or raises its ``UserError``."""


def in_main_process(function: _Function) -> _Function:
    """Mark a module-level function that needs our dependencies, such as YAML or Pydantic.

    It must import them inside its body, and take and return plain data.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if ask_main_process is None:
            return function(*arguments, **keywords)
        request = MainProcessCall(function.__module__, function.__name__, arguments, keywords)
        return ask_main_process(request)

    return cast(_Function, call)
