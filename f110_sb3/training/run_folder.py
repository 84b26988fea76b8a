"""A run's folder: creating it, holding it, and its `run.json`."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from f110_sb3.config.paths import slug
from f110_sb3.errors import UserError
from f110_sb3.storage import PARTIAL, check_format, write_json

RUN_FORMAT = 1
RUNS = Path("runs")
_LOCK = ".lock"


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


def contents(folder: Path) -> list[Path]:
    """What a folder holds, apart from its lock and unfinished writes."""
    paths = folder.iterdir() if folder.exists() else ()
    return [path for path in paths if path.name != _LOCK and not path.name.startswith(PARTIAL)]


def require_unused(folder: Path) -> None:
    if contents(folder):
        raise UserError(
            f"{folder} is not empty, and a new run never overwrites anything. Choose another "
            f"--out, or continue with --resume {folder}"
        )


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes out. The lock goes with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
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


def read_record(folder: Path) -> dict[str, Any]:
    """The contents of `run.json`; empty if the run was killed before writing it."""
    path = folder / "run.json"
    if not path.is_file():
        return {}
    try:
        record = dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Delete it to carry on without it."
        ) from error
    check_format(record.get("format_version"), RUN_FORMAT, path)
    return record


def update_record(folder: Path, **changes: Any) -> dict[str, Any]:
    record = {"format_version": RUN_FORMAT} | read_record(folder) | changes
    write_json(folder / "run.json", record)
    return record


def newest_run() -> Path | None:
    """The run under ``runs/`` that saved a model last."""
    models = sorted(RUNS.glob("*/*model.zip"), key=lambda path: path.stat().st_mtime)
    return models[-1].parent if models else None
