"""The file that takes what a controller prints."""

from __future__ import annotations

import contextlib
import io
import os
from typing import Any

from f110_sb3.errors import UserError

_LARGEST = 20_000_000
"""Bytes. A longer log starts again, so that a chatty controller cannot fill the disk."""
_BATCHES_BETWEEN_CHECKS = 64


class _SharedFile(io.FileIO):
    """A controller may close or rewrap its standard output, but other episodes still need it."""

    def close(self) -> None:
        pass

    def fileno(self) -> int:
        return 1


class Log(io.TextIOWrapper):
    """A controller's standard output. Its first line in each call has the seed and the time."""

    def __init__(self, descriptor: int) -> None:
        file: Any = _SharedFile(descriptor, "a", closefd=False)
        super().__init__(file, encoding="utf-8", errors="backslashreplace")
        self.descriptor = descriptor
        self.moment: tuple[int, float] | None = None
        """The seed and the time of the call that is running, until it has printed."""
        self._batches = 0

    def write(self, text: str) -> int:
        if self.moment is not None:
            seed, seconds = self.moment
            self.moment = None
            super().write(f"[seed {seed}, {seconds:.2f} s] ")
        return super().write(text)

    def detach(self) -> Any:
        return self.buffer

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def settle(self) -> None:
        """Write out what is buffered, and now and then keep the file within its size."""
        self.flush()
        self._batches += 1
        if self._batches % _BATCHES_BETWEEN_CHECKS == 0 and self.size() > _LARGEST:
            os.ftruncate(self.descriptor, 0)


_open_logs: dict[tuple[str, int], Log] = {}
"""By path and inode, so that a log which was deleted is opened again."""


def open_log(path: str) -> Log:
    with contextlib.suppress(KeyError, OSError):
        return _open_logs[path, os.stat(path).st_ino]
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    except OSError as error:
        raise UserError(f"controller.log: cannot write {path} ({error.strerror})") from error
    return _open_logs.setdefault((path, os.fstat(descriptor).st_ino), Log(descriptor))
