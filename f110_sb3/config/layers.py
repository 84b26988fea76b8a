"""Stacking includes, presets, a file, its overrides and the command line into one mapping.

Paths are made absolute as each layer is added, while the file that they are relative to is known.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3 import limits
from f110_sb3.config import algorithms, paths
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.origin import renamed, reopen_scenario
from f110_sb3.config.problems import Problems
from f110_sb3.config.trees import dig, flatten, leaves, merge, nest
from f110_sb3.config.yaml_io import (
    Document,
    Key,
    is_literal,
    parse_yaml,
    python_literal,
    read_document,
    read_yaml,
)
from f110_sb3.errors import UserError, suggest

__all__ = [
    "Draft",
    "Layer",
    "dig",
    "flatten",
    "leaves",
    "merge",
    "nest",
    "parse_assignments",
    "preset",
]

_PRESET_FOLDERS = {"reward": "rewards", "observation": "observations", "vehicle_params": "vehicles"}
_SECTIONS = {"experiment", "environment", "agents", "training", "wandb", "rendering", "overrides"}
_SECTIONS |= {
    "idle",
    "randomize",
    "map_options",
    "action",
    "spawn",
    "params",
    "kwargs",
    *_PRESET_FOLDERS,
}
_SECTIONS |= {"curriculum", "includes", "faults"}
_TEXT_KEYS = ("experiment.name", "wandb.notes")
"""On the command line these are taken as typed, not as YAML."""
_BUDGETS: tuple[tuple[str, str], ...] = (("experiment", "timesteps"), ("experiment", "episodes"))
"""The two ways to give a budget. A layer that sets either replaces both of a lower layer's."""
_STEADY = ("training", "steady_success")
_LISTS_OF_PLUGINS = ("wrappers", "callbacks")
_KEYS_OF_PLUGINS = ("algorithm", "stand_in", "type", *_LISTS_OF_PLUGINS)
_ABSENT = object()


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """``--set`` arguments as a mapping from dotted key to value, the last of each winning."""
    overrides: dict[str, Any] = {}
    for text in assignments:
        key, equals, value = text.partition("=")
        if not equals or not all(key.split(".")) or not value.strip():
            raise UserError(f"--set {text}: expected dotted.key=value, as in experiment.seed=1")
        opening = value.lstrip()[0]
        plain = opening not in "[{" and any(mark in value for mark in ("#", ": "))
        if opening in "'\"" or not (plain or key in _TEXT_KEYS):
            document = parse_yaml(value, f"--set {key}")
            if document.problems:
                raise UserError("\n".join(document.problems))
            parsed = document.data
        else:
            parsed = value
        key = key.strip()
        overrides[key] = merge(overrides.pop(key, None), parsed)
    return overrides


def preset(section: Key, name: object, beside: Path | None = None) -> dict[str, Any]:
    """The contents of the preset ``name`` for a section of the scenario."""
    if section[-1] in _PRESET_FOLDERS:
        chain: list[dict[str, Any]] = []
        while name is not None:  # a preset may build on another
            if len(chain) == limits.INCLUDED_FILES:
                raise UserError(f"preset '{name}' builds on itself")
            path = paths.require(str(name), "preset", beside, _PRESET_FOLDERS[section[-1]])
            chain.append(read_yaml(path))
            name = chain[-1].pop("preset", None)
            beside = path.parent
        data: dict[str, Any] = {}
        for link in reversed(chain):
            data = merge(data, link)
        return data
    known = {f"{algorithm}_gaplock": algorithm for algorithm in algorithms.names()}
    algorithm = algorithms.canonical(str(name).removesuffix("_gaplock"))
    if f"{algorithm}_gaplock" not in known:
        raise UserError(f"unknown preset '{name}'. {suggest(name, known)}")
    return {"algorithm": algorithm}


@dataclass
class Layer:
    source: str
    data: dict[str, Any]
    lines: dict[Key, int] = field(default_factory=dict)
    shipped: bool = False
    """Whether its values are ours, and may change from one release to the next."""


def _takes_preset(key: Key) -> bool:
    if key[:1] == ("agents",):
        return len(key) == 2 or (len(key) == 3 and key[2] in _PRESET_FOLDERS)
    return key == ("environment", "vehicle_params")


def _reopened(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """A stored scenario, upgraded and with today's paths. The folder's copy replaces a lost map."""
    data, stored_paths = reopen_scenario(stored, path)
    copies = stored_paths.copies()
    return renamed(data, {name: copies[name] for name in copies if not os.path.isfile(name)})


class Draft:
    """The layers of a scenario, lowest first, before defaults and validation."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.problems = Problems(self.place)
        self.with_preset: set[Key] = set()
        self._files = 0

    def merged(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        replaced_by_a_budget = _BUDGETS
        for layer in self.layers:
            has_budget = any(dig(layer.data, key) is not None for key in _BUDGETS)
            if has_budget:
                for section, name in replaced_by_a_budget:
                    if isinstance(data.get(section), dict):
                        data[section].pop(name, None)
            if dig(layer.data, _STEADY) is not None:
                # A stop that came with a budget goes with it, so `--timesteps` runs in full.
                replaced_by_a_budget = (*_BUDGETS, _STEADY) if has_budget else _BUDGETS
            data = merge(data, layer.data)
        return data

    def place(self, key: Key) -> str:
        """The file and line that set ``key``, or the nearest section above it."""
        for size in range(len(key), 0, -1):
            for layer in reversed(self.layers):
                if dig(layer.data, key[:size], _ABSENT) is not _ABSENT:
                    known = (layer.lines.get(key[:n]) for n in range(len(key), 0, -1))
                    line = next(filter(None, known), None)
                    return f"{layer.source}:{line}" if line else layer.source
        return self.layers[0].source if self.layers else ""

    def add_file(self, path: Path, chain: tuple[Path, ...] = ()) -> None:
        chain = (*chain, path.resolve())
        if chain[-1] in chain[:-1]:
            raise UserError(f"include cycle: {' -> '.join(str(link) for link in chain)}")
        self._files += 1
        if self._files > limits.INCLUDED_FILES:
            raise UserError(f"{path}: over the limit of {limits.INCLUDED_FILES} included files")
        document = read_document(path)
        if {"meta", "scenario"} & document.data.keys():
            raise UserError(
                f"{path}: this is F110_MARL's oldest format, rooted at 'meta:' and 'scenario:', "
                "which is not supported. Start from the output of `f110-sb3 check gaplock`."
            )
        if {"image", "resolution"} <= document.data.keys():
            raise UserError(f"{path} is a map, not a scenario. Use --set environment.map={path}")
        self.problems.messages += document.problems
        if document.data.get("resolved") is True:
            document.data = _reopened(document.data, path)
        includes = document.data.pop("includes", None) or []
        for name in includes if isinstance(includes, list) else [includes]:
            what = f"{path}:{document.lines[('includes',)]}: includes: file"
            self.add_file(paths.require(str(name), what, path.parent, "scenarios"), chain)
        self.add(document, path.parent)

    def add_overrides(self, overrides: Mapping[str, Any], source: str = "--set") -> None:
        for key, value in overrides.items():
            self.add(Document(source, nest(tuple(key.split(".")), _plain(value))))

    def add(self, document: Document, beside: Path | None = None) -> None:
        """Add a document as up to three kinds of layer: presets, body and overrides."""
        lines = {tuple(p for p in key if p != "overrides"): n for key, n in document.lines.items()}
        shipped = beside is not None and paths.is_shipped(beside)
        pending: list[tuple[Key, Any]] = [((), document.data)]
        while pending:
            key, data = pending.pop(0)
            layer = Layer(document.name, {}, lines, shipped)
            self.layers.append(layer)
            presets: list[tuple[Key, Any]] = []
            layer.data = nest(key, data)
            layer.data = self._normalised(layer.data, (), beside, presets, pending)
            for section, name in presets:
                with self.problems.at(*section, "preset"):
                    contents = nest(section, preset(section, name, beside))
                    ours = str(name).isidentifier()
                    self.layers.insert(-1, Layer(f"preset {name}", contents, shipped=ours))
                    self.with_preset.add(section)

    def _normalised(
        self,
        data: Any,
        key: Key,
        beside: Path | None,
        presets: list[tuple[Key, Any]],
        pending: list[tuple[Key, Any]],
    ) -> Any:
        """A copy of ``data`` in canonical form. Presets and overrides move to the two lists."""
        name = names_in(key)[-1] if key else ""
        if is_literal(name, data):
            with self.problems.at(*key):
                data = python_literal(data)
        if isinstance(data, list):
            if key == ("environment", "map"):
                return self._normalised(
                    {"pool": data, "generate": None, "holdout": 0}, key, beside, presets, pending
                )
            return [
                self._normalised(v, (*key, i), beside, presets, pending) for i, v in enumerate(data)
            ]
        if not isinstance(data, dict):
            return _with_absolute_path(key, data, beside)
        if beside and name == "controller" and data.get("command"):
            data = data | {"root": data.get("root") or "."}  # the command's words stay as typed
        terms = len(key) == 3 and key[0] == "agents" and key[2] in ("reward", "observation")
        terms |= len(key) == 3 and key[0] == "training" and key[1] in _LISTS_OF_PLUGINS
        tidy: dict[str, Any] = {}
        for part, value in data.items():
            if value is None and (part in _SECTIONS or key == ("agents",) or terms):
                value = [] if part == "curriculum" else {}
            if part == "preset" and _takes_preset(key):
                presets.append((key, value))
            elif (
                part == "overrides" and (not key or _takes_preset(key)) and isinstance(value, dict)
            ):
                pending += [((*key, *dots.split(".")), item) for dots, item in value.items()]
            elif (*key, part) == ("environment", "render"):
                if dig(self.layers[-1].data, ("rendering", "enabled"), value) != value:
                    self.problems.add((*key, part), "contradicts rendering.enabled. Keep one.")
                pending.insert(0, (("rendering", "enabled"), value))
            else:
                if (
                    isinstance(value, str)
                    and part in _PRESET_FOLDERS
                    and _takes_preset((*key, part))
                ):
                    value = {"preset": value}
                if key == ("agent_groups",) and isinstance(value, list):
                    value = {"agents": value}
                if terms and isinstance(value, bool):
                    value = {"enabled": value}
                if terms and is_plugin(part) and isinstance(value, dict):
                    value = {"type": part} | value
                    part = part.rpartition(":")[2]
                tidy[part] = self._normalised(value, (*key, part), beside, presets, pending)
        return tidy


def _plain(value: Any) -> Any:
    """Python callers' paths, tuples and arrays as the types that YAML gives."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


_CONTROLLER_FOLDERS = (("root",), ("import_path",))
_CONTROLLER_FILES = (("params_file",), ("nodes", "params_file"), ("stages", "params_file"))


def names_in(key: Key) -> tuple[str, ...]:
    """A key without its list indices, and with its dotted parts split."""
    return tuple(name for part in key if isinstance(part, str) for name in part.split("."))


def _absolute(value: str, beside: Path | None) -> str:
    typed = os.path.expanduser(value.replace("\\", "/"))
    return os.path.abspath(os.path.join(beside or "", typed))


def _in_controller(inner: tuple[str, ...], value: str, beside: Path | None) -> str:
    """``inner`` is the key within `controller`. Values that the controller gets stay as typed."""
    if inner == ("log",):
        return _absolute(value, beside)
    if inner in _CONTROLLER_FOLDERS:
        tried = (_absolute(value, beside), _absolute(value, None))
        return next(filter(os.path.isdir, tried), value)
    if inner in _CONTROLLER_FILES:
        return str(paths.find(value, beside) or value)
    if inner == ("python",):
        tried = (_absolute(value, beside), _absolute(value, None))
        return next(filter(os.path.exists, tried), value)
    if inner in (("nodes", "algorithm"), ("stages", "algorithm")):
        return _plugin(value, beside)
    return value


def _plugin(value: str, beside: Path | None) -> str:
    file, _, attribute = value.rpartition(":")
    found = paths.find(file, beside) if file.endswith(paths.CODE_SUFFIXES) else None
    return f"{found}:{attribute}" if found else value


def _zip_or_name(value: str, beside: Path | None) -> str:
    found = None
    if "/" in value:
        found = paths.find(f"{value}/best_model.zip", beside)
    if found is None and value.endswith(".zip"):
        found = paths.find(value, beside)
    return paths.portable(found) if found else algorithms.canonical(value)


def _with_absolute_path(key: Key, value: object, beside: Path | None) -> object:
    """``value`` as a resolved scenario has it. A file that is not found is left as typed."""
    names = names_in(key)
    if not isinstance(value, str) or not names or value.startswith("$"):
        return value
    name = names[-1]
    if name == "algorithm":
        value = paths.with_entry_point(value)
    if "controller" in names[:-1] and "agents" in names:
        return _in_controller(names[names.index("controller") + 1 :], value, beside)
    if is_plugin(value) and (name in _KEYS_OF_PLUGINS or name.endswith("_class")):
        return _plugin(value, beside)
    if name in ("algorithm", "stand_in"):
        return _zip_or_name(value, beside)
    if name in ("map", "pool", "centerline"):
        found = paths.find(value, beside, "maps")
        return paths.portable(found) if found else value
    return value
