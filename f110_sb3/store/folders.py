"""Making and holding a folder for a command's results. This loads no learning library."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from f110_sb3.errors import UserError
from f110_sb3.store.files import PARTIAL, slug

LOCK = ".lock"


def new_folder(parent: Path, name: str) -> Path:
    """Make a folder, named after ``name`` and the time, that no other process has."""
    stem = f"{slug(name)}_{time.strftime('%Y%m%d-%H%M%S')}"
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / (stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError("unreachable")


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes out. The lock goes with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise UserError(f"{folder} is in use by another process") from error
    try:
        for leftover in (*folder.glob(f"{PARTIAL}*"), *folder.glob(f"checkpoints/{PARTIAL}*")):
            leftover.unlink()
        yield
    finally:
        lock.release()
