"""An F110_MARL scenario, and an account of what became of each of its keys."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from f110_sb3 import limits
from f110_sb3.config.trees import merge
from f110_sb3.config.yaml_io import Key, read_yaml
from f110_sb3.errors import UserError

_NO_SUCH_KEY = "f110-sb3 has nothing that it could act on"


def read_with_includes(path: Path, chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in chain or len(chain) > limits.INCLUDED_FILES:
        raise UserError(f"include cycle: {' -> '.join(map(str, (*chain, path)))}")
    if not path.is_file():
        raise UserError(
            f"{chain[-1]}: includes: {path} not found" if chain else f"{path} not found"
        )
    own = read_yaml(path)
    includes = own.pop("includes", None) or []
    data: dict[str, Any] = {}
    for name in includes if isinstance(includes, list) else [includes]:
        included = path.parent / str(name).replace("\\", "/")
        data = merge(data, read_with_includes(included, (*chain, path.resolve())))
    return merge(data, own)


class KeyTracker:
    """Every key ends up taken, or listed with the reason why it was not."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = read_with_includes(path)
        self.notes: list[str] = []
        """What was carried over with a change of meaning."""
        self.taken: set[Key] = set()
        self.reasons: dict[Key, str] = {}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def not_carried(self) -> dict[str, list[str]]:
        """The keys left behind, under each reason. A ``*`` stands for the items of a list."""
        listed: dict[str, list[str]] = {}
        for key, reason in self._left(self.data, (), _NO_SUCH_KEY):
            name = ".".join("*" if isinstance(part, int) else part for part in key)
            if name not in listed.setdefault(reason, []):
                listed[reason].append(name)
        return listed

    def _left(self, value: object, key: Key, reason: str) -> Iterator[tuple[Key, str]]:
        if key in self.taken or value is None:
            return
        reason = self.reasons.get(key, reason)
        touched = (*self.taken, *self.reasons)
        if not any(other[: len(key)] == key and other != key for other in touched):
            if value not in ({}, []):
                yield key, reason
        elif isinstance(value, dict):
            for name, item in value.items():
                yield from self._left(item, (*key, name), reason)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._left(item, (*key, index), reason)


class TrackedSection:
    """One mapping in the tracker's scenario. Reading a key marks it as carried over."""

    def __init__(self, tracker: KeyTracker, key: Key = (), data: object = None) -> None:
        self.tracker = tracker
        self.key = key
        found = tracker.data if not key else data
        if found is not None and not isinstance(found, dict):
            raise self.error(f"expected 'key: value' lines, got {found!r:.60}")
        self.data: dict[str, Any] = found or {}

    def error(self, message: str, *names: str) -> UserError:
        place = ".".join(map(str, (*self.key, *names)))
        return UserError(f"{self.tracker.path}: {place}: {message}")

    def __contains__(self, name: str) -> bool:
        return self.data.get(name) is not None

    def section(self, name: str) -> "TrackedSection":
        return TrackedSection(self.tracker, (*self.key, name), self.data.get(name))

    def sections(self, name: str) -> list["TrackedSection"]:
        """The mappings in a list."""
        items = self.data.get(name) or []
        if not isinstance(items, list):
            raise self.error("expected a list", name)
        return [
            TrackedSection(self.tracker, (*self.key, name, i), item) for i, item in enumerate(items)
        ]

    def take(self, name: str, default: Any = None) -> Any:
        self.tracker.taken.add((*self.key, name))
        return self.data[name] if name in self else default

    def take_those(self, *names: str) -> dict[str, Any]:
        """Those of ``names`` that are set."""
        return {name: self.take(name) for name in names if name in self}

    def take_list(self, name: str) -> list[Any]:
        value = self.take(name, [])
        return value if isinstance(value, list) else [value]

    def number(self, name: str, default: float, positive: bool = False) -> float:
        value = self.take(name, default)
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if not is_number or (positive and value <= 0):
            wanted = "a number above 0" if positive else "a number"
            raise self.error(f"expected {wanted}, got {value!r:.60}", name)
        return value

    def leave(self, reason: str, *names: str) -> None:
        """Say why these keys, or with no names all that is not taken here, are not carried over."""
        for key in [(*self.key, name) for name in names] or [self.key]:
            self.tracker.reasons[key] = reason
