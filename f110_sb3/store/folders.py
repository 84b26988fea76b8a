"""The output folder of a command: its lock, and resuming only what is still valid."""

import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import filelock

from f110_sb3.errors import UserError
from f110_sb3.store.files import PARTIAL, read_json, slug, write_json
from f110_sb3.store.fingerprint import Fingerprint
from f110_sb3.store.versions import FINGERPRINT

LOCK = ".lock"
EARLIER = "earlier"
"""The subfolder for results that are out of date. Nothing is ever deleted."""
_FINGERPRINT_SUFFIX = "-fingerprint.json"


class OtherResults(UserError):
    """A folder holds results that the present command cannot continue."""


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


def is_bookkeeping(path: Path) -> bool:
    """Whether a file is a folder's lock or fingerprint, or was left half written by a kill."""
    name = path.name
    return name == LOCK or name.startswith(PARTIAL) or name.endswith(_FINGERPRINT_SUFFIX)


class OutputFolder:
    """A folder that one process at a time writes results to, and that a later one can resume.

    ``with OutputFolder(path, "search") as folder`` takes the lock. The operating system frees it
    however the process ends. The same thread may take it again, as `attack` does when it trains.

    Args:
        path: The folder, which is made if it does not exist.
        kind: What it holds, as messages name it: "search", "run", "stress test".
        wait: Wait for another process to free the lock, in place of refusing.
    """

    def __init__(self, path: Path, kind: str, wait: bool = False) -> None:
        self.path = path
        self._wait = wait
        self._kind = kind
        self._fingerprint_file = path / f".{slug(kind)}{_FINGERPRINT_SUFFIX}"
        self._fingerprint: Fingerprint | None = None

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path.resolve() / LOCK, timeout=0, is_singleton=True)
        try:
            self._lock.acquire(timeout=-1 if self._wait else 0)
        except filelock.Timeout as error:
            raise UserError(f"{self.path} is in use by another process") from error
        if self._lock.lock_counter == 1:
            for pattern in (f"{PARTIAL}*", f"checkpoints/{PARTIAL}*"):
                for leftover in self.path.glob(pattern):
                    leftover.unlink()
        return self

    def __exit__(self, *raised: object) -> None:
        try:
            self.record()
        finally:
            self._lock.release()

    def resume(
        self,
        fingerprint: Fingerprint,
        results: Iterable[Path],
        *,
        unrecorded: Callable[[], Fingerprint | None] = lambda: None,
        restart: bool = False,
    ) -> str | None:
        """Make the folder hold only results that belong to ``fingerprint``.

        If a file behind the results has changed, they are moved to ``earlier/N``.

        Args:
            fingerprint: What the results depend on now.
            results: The command's own files and subfolders here, which need not exist.
            unrecorded: Works out the fingerprint of results that an earlier release wrote.
            restart: Whether other settings also move the results, in place of being refused.

        Returns:
            A sentence for the user if results were moved, else None.

        Raises:
            OtherResults: The results have other settings, or nothing says what they depend on.
        """
        results = [path for path in results if path.exists()]
        notice = None
        if results:
            earlier = self._read_fingerprint() or unrecorded()
            if earlier is None:
                raise OtherResults(
                    f"{results[0]} is from another {self._kind}. Choose another --out."
                )
            other = fingerprint.other_settings(earlier)
            if other and not restart:
                raise OtherResults(
                    f"{self.path} holds another {self._kind}: {other}. Choose another --out."
                )
            if changed := [other.key] if other else fingerprint.changed_files(earlier):
                place = self._set_aside(results)
                notice = f"{changed[0]} has changed. The earlier results are in {place}"
            else:
                fingerprint.files |= fingerprint.located(earlier)
        self._fingerprint = fingerprint
        fingerprint.refresh()
        self._write_fingerprint(fingerprint)
        return notice

    def record(self) -> None:
        """Add the files that were read since to the stored fingerprint. Call it before a save."""
        if self._fingerprint is not None and self._fingerprint.refresh():
            self._write_fingerprint(self._fingerprint)

    def write_json(self, name: str, data: Any) -> None:
        """Save a result. The fingerprint goes first, so it is complete even after a kill."""
        self.record()
        write_json(self.path / name, data)

    def _write_fingerprint(self, fingerprint: Fingerprint) -> None:
        data = {"settings": fingerprint.settings, "files": fingerprint.files}
        write_json(self._fingerprint_file, FINGERPRINT.stamped(data))

    def _read_fingerprint(self) -> Fingerprint | None:
        path = self._fingerprint_file
        if not path.is_file():
            return None
        data = FINGERPRINT.upgrade(read_json(path), path)
        if not all(isinstance(data.get(key), dict) for key in ("settings", "files")):
            raise UserError(f"{path} is damaged. Choose another --out.")
        return Fingerprint(data["settings"], data["files"])

    def _set_aside(self, results: list[Path]) -> Path:
        places = (self.path / EARLIER / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.mkdir(parents=True)
        for path in results:
            path.rename(place / path.name)
        return place
