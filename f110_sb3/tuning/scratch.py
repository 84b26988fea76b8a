"""The temporary folders that trials train in."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from f110_sb3.store.files import slug


def _prefix() -> str:
    """Machines may share a temporary folder, and each knows only its own processes."""
    return f"f110-trial-{slug(socket.gethostname())}-"


def _remove_orphans() -> None:
    """A worker that is killed cannot remove its own folder, so the next one does."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix()}*"):
        owner = folder.name.removeprefix(_prefix()).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)  # it may be another user's


@contextmanager
def trial_folder() -> Iterator[Path]:
    _remove_orphans()
    with tempfile.TemporaryDirectory(prefix=f"{_prefix()}{os.getpid()}-") as folder:
        yield Path(folder)
