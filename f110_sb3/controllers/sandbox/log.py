"""The file that takes what a controller prints."""

import atexit
import functools
import io
import os
from pathlib import Path

from f110_sb3.errors import UserError
from f110_sb3.store.files import cache_dir, slug

_LARGEST = 20_000_000
"""Bytes. A longer log starts again, so that a chatty controller cannot fill the disk."""


def default_path(algorithm: str) -> str:
    location, _, name = algorithm.rpartition(":")
    return str(cache_dir() / "logs" / f"{slug(f'{Path(location).stem}_{name}')}.log")


class Log(io.TextIOWrapper):
    def __init__(self, path: str) -> None:
        super().__init__(open(path, "ab"), encoding="utf-8", errors="replace")  # noqa: SIM115
        self.moment: tuple[int, float] | None = None
        """The seed and the time of the call that is running, until it has printed."""
        self._unchecked = 0

    def write(self, text: str) -> int:
        if self.moment is not None:
            seed, seconds = self.moment
            self.moment = None
            super().write(f"[seed {seed}, {seconds:.2f} s] ")
        return super().write(text)

    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def settle(self) -> None:
        """Write out what is buffered, and now and then keep the file within its size."""
        self.flush()
        self._unchecked += 1
        if self._unchecked == 64:
            self._unchecked = 0
            if self.size() > _LARGEST:
                os.ftruncate(self.fileno(), 0)


@functools.cache
def _opened(path: str, inode: int) -> Log:
    log = Log(path)
    atexit.register(log.close)
    return log


def open_log(path: str) -> Log:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch()
        return _opened(path, os.stat(path).st_ino)
    except OSError as error:
        raise UserError(f"controller.log: cannot write {path} ({error.strerror})") from error
