"""Storing a scenario in a folder, and continuing with it later.

The folder keeps a copy of each of the user's maps, under ``maps/<digest of its contents>``.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config import algorithms, origin, paths
from f110_sb3.config.layers import Draft
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.origin import StoredPaths, digest, map_references, renamed
from f110_sb3.config.problems import dotted
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.trees import dig, flatten, leaves
from f110_sb3.config.yaml_io import Document, Key, dump_yaml, read_document, read_yaml
from f110_sb3.engine.make_driver import source_files, users_drivers
from f110_sb3.engine.scenario.load import Request, load_scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.sim.maps.line_files import find_line
from f110_sb3.sim.maps.load import map_files
from f110_sb3.store import scenario_v1
from f110_sb3.store.files import atomic
from f110_sb3.store.fingerprint import Fingerprint, OtherSettings


def is_kept_maps(path: Path) -> bool:
    """Whether ``path`` is a folder of such copies, and of nothing else."""
    if path.name != "maps" or not path.is_dir():
        return False
    return all(re.fullmatch(r"[0-9a-f]{16}", inner.name) for inner in path.iterdir())


@dataclass(frozen=True)
class MapCopy:
    """The files of one of the user's maps, by name."""

    name: str
    """The file that a scenario names."""
    contents: dict[str, bytes]

    @classmethod
    def read(cls, path: Path, scenario: Mapping[str, Any]) -> "MapCopy":
        """A map, or a centerline, that the resolved ``scenario`` names."""
        contents = {path.name: path.read_bytes()}
        if path.suffix.lower() not in (".yaml", ".yml"):
            return cls(path.name, contents)
        options = MapOptions.model_validate(dig(scenario, ("environment", "map_options"), {}))
        files = map_files(path, options.model_copy(update={"centerline": None}))
        contents[files["image"].name] = files["image"].read_bytes()
        meta = read_document(path).data
        if meta["image"] != files["image"].name:
            contents[path.name] = dump_yaml(meta | {"image": files["image"].name}).encode()
        if "centerline" in files:
            contents[files["centerline"].name] = files["centerline"].read_bytes()
        if raceline := find_line(path, "raceline"):  # a controller may ask for it
            contents[raceline.name] = raceline.read_bytes()
        for name in map_references(scenario):  # a centerline may be named from beside its map
            below = not os.path.isabs(name) and ".." not in Path(name).parts
            if below and not name.startswith(paths.ZOO_PREFIX) and (path.parent / name).is_file():
                contents[name] = (path.parent / name).read_bytes()
        return cls(path.name, contents)

    @property
    def place(self) -> str:
        """The path of the copy of the named file, from the folder that keeps it."""
        return f"maps/{digest(*sorted(self.contents.values()))}/{self.name}"

    def write(self, folder: Path) -> None:
        beside = (folder / self.place).parent
        for name, data in self.contents.items():
            if not (beside / name).is_file():
                with atomic(beside / name) as scratch:
                    scratch.write_bytes(data)


_IDENTITY = ("name", "task", "algorithm", "role")
"""A change in one of these keys makes it another run, even if a shipped file made the change."""
_SETTINGS_SHOWN = 3
NOT_IN_AN_EPISODE = ("experiment.", "training.", "curriculum.", "wandb.", "rendering.")
"""The settings that change nothing in an episode with a given seed."""


@dataclass
class StoredScenario:
    """A scenario as a run, study, case or other folder stored it."""

    source: Path
    data: dict[str, Any]
    """In today's format, and naming the user's files where they are today."""
    stored_paths: StoredPaths
    copies: dict[str, str]
    """For each of the user's maps, the copy that the folder continues with."""

    @classmethod
    def of(cls, stored: Mapping[str, Any], source: Path) -> "StoredScenario":
        """``stored`` is what ``store`` or ``Scenario.resolved`` gave, from the file ``source``."""
        data, stored_paths = origin.reopen_scenario(stored, source)
        return cls(source, data, stored_paths, stored_paths.copies())

    @classmethod
    def read(cls, path: Path) -> "StoredScenario":
        return cls.of(read_yaml(path), path)

    @property
    def is_outdated(self) -> bool:
        """Whether the shipped settings have changed since it was stored."""
        return self.stored_paths.origin.shipped != origin.shipped_digest()

    @property
    def earlier_rules(self) -> dict[str, str]:
        """The keys of `environment` with which it keeps the rules of an earlier release."""
        environment = self.data.get("environment", {})
        return {key: old for key, old in scenario_v1.RULES.items() if environment.get(key) == old}

    def under_its_rules(self, scenario: Scenario) -> Scenario:
        """``scenario`` with the earlier rules, if any, that the stored one began with."""
        environment = scenario.environment.model_copy(update=self.earlier_rules)
        return scenario.model_copy(update={"environment": environment})

    def document(self) -> Document:
        """A source for ``load_scenario``, on the kept maps."""
        return Document(str(self.source), renamed(self.data, self.copies))

    def with_original_maps(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return renamed(data, {copy: name for name, copy in self.copies.items()})

    def settings(self) -> dict[str, Any]:
        """Dotted keys that are equal for equal runs, wherever and whenever they were stored.

        No code is imported. A map of the user's goes by its name and contents.
        """
        data = self.document().data
        data.pop("resolved", None)
        places = {
            name: MapCopy.read(Path(name), data).place.removeprefix("maps/")
            for name in origin.map_references(data)
            if os.path.isabs(name) and os.path.isfile(name)
        }
        if data.get("environment", {}).get("id") is None:
            data = Scenario.model_validate(data).resolved()  # fills in the keys added since
        return flatten(renamed(data, places))

    def fingerprint(
        self, options: Mapping[str, Any], ignoring: tuple[str, ...] = NOT_IN_AN_EPISODE
    ) -> Fingerprint:
        """As ``fingerprint_of`` gave when this was stored, with the files that were known then."""
        data = self.document().data
        data.pop("resolved", None)
        settings = _settings_of(Scenario.model_validate(data), ignoring)
        files: dict[str, str | None] = renamed(
            self.stored_paths.origin.files, self.stored_paths.names
        )
        return Fingerprint(dict(options) | settings, files)

    def warn_of_changes(self) -> None:
        folder = self.source.parent
        self.stored_paths.warn_of_changes(self.data, f"{folder} last trained")
        for name, copy in self.copies.items():
            if os.path.isfile(name) and not self._is_copy_of(copy, name):
                warn(f"the map {name} has changed since {folder} began, which keeps its own copy")
        for old, place in self.stored_paths.origin.maps.items():
            name = self.stored_paths.names[old]
            lost = place and name not in self.copies and os.path.isfile(name)
            if lost and not self._is_copy_of(str(place), name):
                warn(f"the map {name} has changed, and is used, as {folder} has lost its copy")

    def _is_copy_of(self, copy: str, name: str) -> bool:
        try:
            return Path(copy).as_posix().endswith(MapCopy.read(Path(name), self.data).place)
        except UserError:  # it is no longer a map
            return False

    def refuse_changes(self, overrides: Mapping[str, Any], may_change: tuple[str, ...]) -> None:
        """Refuse, without importing any code, the overrides that plainly differ."""
        draft = Draft()
        draft.add_overrides(overrides)
        written = [layer.data for layer in draft.layers if not layer.shipped]
        asked = {key: value for data in written for key, value in leaves(data)}
        for key, stored in leaves(self.data):
            value = asked.get(key)
            comparable = any(
                isinstance(value, kind) and isinstance(stored, kind) for kind in (str, int | float)
            )
            if comparable and value != stored and not dotted(key).startswith(may_change):
                raise OtherSettings(dotted(key), stored, value)

    def continued(self, request: Request, may_change: tuple[str, ...] = ()) -> Scenario:
        """The scenario to continue with, if ``request`` asks for the same. Else ``OtherSettings``.

        Keys that start with one of ``may_change`` are taken from the request. Where a later release
        ships other settings, the stored ones hold. A refusal imports none of the folder's code.
        """
        asked = dict(leaves(self.with_original_maps(request.scenario.resolved())))
        as_stored = dict(leaves(self.data))
        self._differences(request, as_stored, {k: asked.get(k) for k in as_stored}, may_change)
        scenario = load_scenario(self.document())
        filled_in = dict(leaves(self.with_original_maps(scenario.resolved())))
        taken, kept = self._differences(request, filled_in, asked, may_change)
        if kept:
            shown = ", ".join(f"{dotted(k)} {filled_in.get(k)}" for k in kept[:_SETTINGS_SHOWN])
            more = ", ..." if len(kept) > _SETTINGS_SHOWN else ""
            warn(
                f"{self.source.parent} goes on with the settings that it stored, although this "
                f"release would choose others: {shown}{more}"
            )
        return _with_values(scenario, request.scenario, taken)

    def _differences(
        self,
        request: Request,
        stored: Mapping[Key, Any],
        asked: Mapping[Key, Any],
        may_change: tuple[str, ...],
    ) -> tuple[list[Key], list[Key]]:
        """The keys to take from the request, and those to keep in spite of it."""
        taken: list[Key] = []
        kept: list[Key] = []
        for key in {**stored, **asked}:
            if stored.get(key) == asked.get(key):
                continue
            names_the_job = key[-1] in _IDENTITY and key[0] != "curriculum"
            is_setting = not names_the_job and not is_plugin(stored.get(key))
            is_old_default = self.is_outdated and is_setting and request.is_shipped_default(key)
            if is_old_default or (key[0] == "environment" and key[-1] in self.earlier_rules):
                kept.append(key)
            elif dotted(key).startswith(may_change):
                taken.append(key)
            else:
                raise OtherSettings(dotted(key), stored.get(key), asked.get(key))
        return taken, kept


def _with_values(scenario: Scenario, other: Scenario, keys: list[Key]) -> Scenario:
    """``scenario`` with the values that ``other`` has for some keys of its sections."""
    for section, name, *_ in keys:
        value = getattr(getattr(other, section), name)
        changed = getattr(scenario, section).model_copy(update={name: value})
        scenario = scenario.model_copy(update={section: changed})
    return scenario


def _controller_files(scenario: Scenario, libraries: bool = False) -> list[Path]:
    drivers = [m for m in users_drivers(scenario) if not algorithms.is_learner(m.algorithm)]
    return [file for member in drivers for file in source_files(member, libraries)]


def origin_of(scenario: Scenario) -> origin.Origin:
    """The files that ``scenario`` depends on, as they are now."""
    return origin.describe(scenario.resolved(), _controller_files(scenario))


def _settings_of(scenario: Scenario, ignoring: tuple[str, ...]) -> dict[str, Any]:
    """Each value by its dotted key. A map of the user's goes by its name and contents."""
    # Defaults are left out, so that a key which a later release adds is no difference.
    data = scenario.model_dump(mode="json", exclude_defaults=True)
    maps = {
        name: MapCopy.read(Path(name), data).place.removeprefix("maps/")
        for name in origin.map_references(data)
        if os.path.isabs(name) and os.path.isfile(name)
    }
    settings = {dotted(key): value for key, value in leaves(renamed(data, maps))}
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith(ignoring) and not key.endswith("controller.log")
    }


def fingerprint_of(
    scenario: Scenario, options: Mapping[str, Any], ignoring: tuple[str, ...] = NOT_IN_AN_EPISODE
) -> Fingerprint:
    """All that a result on ``scenario`` depends on.

    Args:
        scenario: Its settings count, with its maps and every file that its code reads.
        options: The command's own settings, as JSON values by the names that messages use.
        ignoring: The prefixes of the dotted keys that do not affect the result.
    """
    return Fingerprint(
        settings=dict(options) | _settings_of(scenario, ignoring),
        files=dict(origin_of(scenario).files),
        files_read=lambda: _controller_files(scenario, libraries=True),
    )


def store(
    scenario: Scenario, folder: Path, earlier: StoredScenario | None = None
) -> dict[str, Any]:
    """Copy the user's maps into ``folder``, and return the plain data to write there.

    ``earlier`` is what the folder held until now.
    """
    data = scenario.resolved()
    described = origin_of(scenario)
    for name in described.maps:
        copy = MapCopy.read(Path(name), data)
        copy.write(folder)
        described.maps[name] = copy.place
    if earlier is not None:
        data = earlier.with_original_maps(data)
        described.maps = earlier.with_original_maps(described.maps)
        described.shipped = earlier.stored_paths.origin.shipped
    return data | {"origin": described.at(folder)}
