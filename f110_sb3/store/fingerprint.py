"""Everything that a stored result depends on, and the one test of "the same settings"."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3.errors import UserError

UNSET = "unset"


class OtherSettings(UserError):
    """Results were made with other settings than those now asked for."""

    def __init__(self, key: str, stored: object, asked: object) -> None:
        super().__init__(key, stored, asked)
        self.key = key
        self._difference = f"it began with {key} {stored}, not {asked}"

    def __str__(self) -> str:
        return self._difference


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def file_digest(name: str | Path) -> str | None:
    """A digest of the file's contents, or None if there is no such file."""
    return digest(Path(name).read_bytes()) if os.path.isfile(name) else None


@dataclass
class Fingerprint:
    """The settings and the files behind a result.

    ``engine.scenario.stored.fingerprint_of`` makes one for a scenario. Fingerprints stay equal
    when a project is moved or copied: a path counts by its file's name and contents.
    """

    settings: dict[str, Any]
    """JSON values by dotted key."""
    files: dict[str, str | None] = field(default_factory=dict)
    """A digest by absolute path. None is for a file that was looked for and not found."""
    files_read: Callable[[], Iterable[Path]] = tuple
    """Lists the files read so far. The list grows, since code can import or open a file late."""

    def refresh(self) -> bool:
        """Add the files that were read since the last call. Returns whether there were any."""
        new = {str(path) for path in self.files_read()} - self.files.keys()
        self.files |= {name: file_digest(name) for name in sorted(new)}
        return bool(new)

    def other_settings(self, earlier: "Fingerprint") -> OtherSettings | None:
        """The first setting that was changed, added or removed since ``earlier``."""
        for key in {**earlier.settings, **self.settings}:
            stored = earlier.settings.get(key, UNSET)
            asked = self.settings.get(key, UNSET)
            if stored != asked and _move(stored, asked) is None:
                return OtherSettings(key, stored, asked)
        return None

    def changed_files(self, earlier: "Fingerprint") -> list[str]:
        """Those of ``earlier``'s files that have other contents today, by today's paths."""
        return [name for name, was in self.located(earlier).items() if file_digest(name) != was]

    def located(self, earlier: "Fingerprint") -> dict[str, str | None]:
        """``earlier.files``, with each path moved as the nearest path in the settings has."""
        pairs = (_move(value, self.settings.get(key)) for key, value in earlier.settings.items())
        moves = dict(pair for pair in pairs if pair)
        return {_moved(name, moves): was for name, was in earlier.files.items()}


def _move(stored: object, asked: object) -> tuple[Path, Path] | None:
    """The old and the new folder, if two values are paths that differ at most in their folder."""
    if not (isinstance(stored, str) and isinstance(asked, str)):
        return None
    old, new = Path(stored), Path(asked)
    if not (old.is_absolute() and new.is_absolute()):
        return None
    if os.path.isdir(new):
        return old, new
    return (old.parent, new.parent) if old.name == new.name else None


def _moved(name: str, moves: Mapping[Path, Path]) -> str:
    if not moves:
        return name
    old = max(moves, key=lambda folder: len(os.path.commonpath([folder, name])))
    new = os.path.normpath(moves[old] / os.path.relpath(name, old))
    # A file outside the project's folder may have moved along with it, or stayed where it was.
    return new if Path(name).is_relative_to(old) or os.path.isfile(new) else name
