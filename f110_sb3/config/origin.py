"""Finding the files that a stored scenario names, after its folder has moved.

A stored scenario names files by their absolute paths. Its origin says where it was stored, so each
can be looked for at the same place relative to where the scenario is now.
"""

import functools
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from f110_sb3.config import paths
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.problems import dotted
from f110_sb3.config.trees import leaves
from f110_sb3.errors import UserError, warn
from f110_sb3.store.fingerprint import digest
from f110_sb3.store.versions import SCENARIO, ZIP

_FREE_TEXT = ("experiment", "wandb")
_MAP_KEY = re.compile(
    r"(curriculum\.\d+\.overrides\.)?environment\.(map(\.pool)?(\.\d+)?|map_options\.centerline)"
)
_RELEASED_SUFFIXES = (".py", ".zip", ".yaml", ".yml", ".csv")
"""Release 64756e8 stored no origin, so its paths are known by their endings."""


class Origin(BaseModel):
    """The `origin` section of a stored scenario: where it and the files that it names were."""

    folder: str | None = None
    """Where the scenario was stored."""
    shipped: str | None = None
    """A digest of the shipped settings that filled it in."""
    files: dict[str, str] = {}
    """A digest of each plug-in, zip and other file that it names."""
    folders: list[str] = []
    """The folders that it names, such as a controller's root."""
    logs: list[str] = []
    """The files that it has written to, which need not exist."""
    maps: dict[str, str | None] = {}
    """Each of the user's maps and centerlines, and the copy in the folder if one was kept."""

    def at(self, folder: Path) -> dict[str, Any]:
        """As plain data, for storing in ``folder``."""
        placed = self.model_copy(update={"folder": os.path.abspath(folder)})
        return placed.model_dump(exclude_defaults=True)


@functools.cache
def shipped_digest() -> str:
    return digest(*(path.read_bytes() for path in sorted(paths.ZOO.rglob("*.yaml"))))


def _location(text: str) -> str:
    """A reference without the ``:Name`` of a plug-in."""
    return text.rpartition(":")[0] if is_plugin(text) else text


def _locations(data: Mapping[str, Any]) -> list[str]:
    texts = (
        value for key, value in leaves(data) if isinstance(value, str) and key[0] not in _FREE_TEXT
    )
    return list(dict.fromkeys(_location(text) for text in texts))


def map_references(data: Mapping[str, Any]) -> list[str]:
    """The maps and centerlines of a scenario and of its curriculum, as they are written."""
    found = (value for key, value in leaves(data) if _MAP_KEY.fullmatch(dotted(key)))
    return list(dict.fromkeys(value for value in found if isinstance(value, str)))


def _module_files(data: Mapping[str, Any]) -> list[str]:
    """The files of the plug-ins that are named as ``package.module:Name``."""
    modules = (sys.modules.get(_location(value)) for _, value in leaves(data) if is_plugin(value))
    files = (getattr(module, "__file__", None) for module in modules)
    return [file for file in files if file]


def describe(data: Mapping[str, Any], helpers: Iterable[Path] = ()) -> Origin:
    """The origin of a resolved scenario. ``helpers`` are further files that its code imports."""
    origin = Origin(shipped=shipped_digest())
    maps = map_references(data)
    logs = [value for key, value in leaves(data) if dotted(key).endswith("controller.log")]
    for name in filter(
        os.path.isabs, [*_locations(data), *_module_files(data), *map(str, helpers)]
    ):
        if name in maps:
            origin.maps[name] = None
        elif name in logs:
            origin.logs.append(name)
        elif os.path.isfile(name):
            origin.files[name] = digest(Path(name).read_bytes())
        elif os.path.isdir(name):
            origin.folders.append(name)
    return origin


def renamed(data: Any, names: Mapping[str, str]) -> Any:
    """A copy of ``data`` with the paths in ``names`` replaced, in keys and in plug-ins too."""
    if isinstance(data, Mapping):
        return {renamed(key, names): renamed(value, names) for key, value in data.items()}
    if isinstance(data, list):
        return [renamed(item, names) for item in data]
    if isinstance(data, str) and (location := _location(data)) in names:
        return names[location] + data.removeprefix(location)
    return data


@dataclass(frozen=True)
class StoredPaths:
    """Maps the paths in a stored scenario to where those files are today."""

    origin: Origin
    folder: Path
    """Where the scenario is now."""
    names: dict[str, str]
    """Today's path for each stored one."""
    named: set[str]
    """The stored paths that the scenario itself names."""
    guessed: set[str]
    """The stored paths that were found only by their names."""

    @classmethod
    def of(cls, data: Mapping[str, Any], stored_origin: object, source: Path) -> "StoredPaths":
        """``source`` is the file that holds the scenario ``data`` and its origin, if any."""
        try:
            origin = Origin.model_validate(stored_origin or {})
        except ValidationError as error:
            raise UserError(f"{source}: its 'origin' section is damaged. Remove it.") from error
        found = cls(origin, Path(os.path.abspath(source)).parent, {}, set(_locations(data)), set())
        files = [*origin.files, *origin.maps]
        if origin.folder is None:
            absolute = filter(os.path.isabs, _locations(data))
            files = [name for name in absolute if name.endswith(_RELEASED_SUFFIXES)]
        for name in files:
            found.names[name] = found.find_file(name)
        for name in origin.folders:
            found.names[name] = found._find_folder(name)
        for name in origin.logs:
            beside, file = os.path.split(name)
            found.names[name] = os.path.join(found._find_folder(beside), file)
        return found

    def _at_old_relative_path(self, name: str) -> str:
        """Where a path would be, had it moved together with the scenario."""
        if self.origin.folder is None:
            return name
        return os.path.normpath(self.folder / os.path.relpath(name, self.origin.folder))

    def find_file(self, name: str) -> str:
        """Find a stored file, or else return ``name``.

        Try its old relative path, then its old absolute path, then each suffix of that path under
        each parent folder.
        """
        for candidate in (self._at_old_relative_path(name), name):
            if os.path.isfile(candidate):
                return candidate
        parts = Path(name).parts
        for start in range(1, len(parts)):
            for above in (self.folder, *self.folder.parents):
                if os.path.isfile(guess := above.joinpath(*parts[start:])):
                    self.guessed.add(name)
                    return str(guess)
        return name

    def _find_folder(self, name: str) -> str:
        for old, new in self.names.items():
            if old.endswith(paths.CODE_SUFFIXES) and Path(old).is_relative_to(name):
                below = os.sep + str(Path(old).relative_to(name))
                if new.endswith(below):  # a project's root has moved as its code has
                    return new.removesuffix(below)
        candidate = self._at_old_relative_path(name)
        # A parent of the scenario exists wherever it moves, so finding one proves nothing.
        unproven = Path(self.origin.folder or "").is_relative_to(name) and os.path.isdir(name)
        return candidate if os.path.isdir(candidate) and not unproven else name

    def copies(self) -> dict[str, str]:
        """Today's path of each map that the folder keeps, and the path of its copy."""
        return {
            self.names[name]: str(self.folder / copy)
            for name, copy in self.origin.maps.items()
            if copy and (self.folder / copy).is_file()
        }

    def warn_of_changes(self, used: Mapping[str, Any], since: str) -> None:
        """Warn of the code and zips of the scenario ``used`` that may not be as they were."""
        in_use = {*_locations(used)} - {*map_references(used)}
        for old, new in self.names.items():
            if (old in self.named and new not in in_use) or not os.path.isfile(new):
                continue
            if old in self.origin.files:
                if digest(Path(new).read_bytes()) != self.origin.files[old]:
                    warn(f"{new} has changed since {since}, and is used as it is now")
            elif old in self.guessed:
                warn(f"{old} is gone, so {new} is used in its place")


def reopen_scenario(stored: Mapping[str, Any], source: Path) -> tuple[dict[str, Any], StoredPaths]:
    """A stored scenario in today's format, with today's paths and without its origin."""
    data = SCENARIO.upgrade(SCENARIO.stamped(stored), source)
    stored_origin = data.pop("origin", None)
    stored_paths = StoredPaths.of(data, stored_origin, source)
    return renamed(data, stored_paths.names), stored_paths


def reopen_manifest(stored: object, source: Path) -> tuple[dict[str, Any], StoredPaths]:
    """The manifest of the zip ``source`` in today's format, with today's paths."""
    manifest = ZIP.upgrade(stored if isinstance(stored, Mapping) else {}, source)
    if not isinstance(manifest.get("scenario"), dict):
        raise UserError(f"{source}: its manifest is damaged, and holds no scenario")
    scenario = manifest["scenario"] | {"origin": manifest.get("origin")}
    data, stored_paths = reopen_scenario(scenario, source)
    return renamed(manifest, stored_paths.names) | {"scenario": data}, stored_paths
