"""Stacking includes, presets, a file, its overrides and the command line into one mapping."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3 import limits
from f110_sb3.config import algorithms, literals, paths
from f110_sb3.config.locating import locate, names_in
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.origin import renamed, reopen_scenario
from f110_sb3.config.problems import Problems
from f110_sb3.config.trees import dig, flatten, leaves, merge, nest
from f110_sb3.config.yaml_io import Document, Key, parse_yaml, read_document, read_yaml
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

_SHELVES = {"reward": "rewards", "observation": "observations", "vehicle_params": "vehicles"}
_SECTIONS = {"experiment", "environment", "agents", "training", "wandb", "rendering", "overrides"}
_SECTIONS |= {"idle", "randomize", "map_options", "action", "spawn", "params", "kwargs", *_SHELVES}
_SECTIONS |= {"curriculum", "includes", "faults"}
_TEXT_KEYS = ("experiment.name", "wandb.notes")
"""On the command line these are taken as typed, not as YAML."""
_BUDGETS: tuple[tuple[str, str], ...] = (("experiment", "timesteps"), ("experiment", "episodes"))
"""Alternatives: the later one wins."""
_STEADY = ("training", "steady_success")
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
    if section[-1] in _SHELVES:
        chain: list[dict[str, Any]] = []
        while name is not None:  # a preset may build on another
            if len(chain) == limits.INCLUDED_FILES:
                raise UserError(f"preset '{name}' builds on itself")
            path = paths.require(str(name), "preset", beside, _SHELVES[section[-1]])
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
        return len(key) == 2 or (len(key) == 3 and key[2] in _SHELVES)
    return key == ("environment", "vehicle_params")


def _as_found_today(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """A scenario that a folder stored. A map that is gone gives way to the folder's copy."""
    data, whereabouts = reopen_scenario(stored, path)
    copies = whereabouts.copies()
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
            document.data = _as_found_today(document.data, path)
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
            layer.data = self._tidy(layer.data, (), beside, presets, pending)
            for section, name in presets:
                with self.problems.at(*section, "preset"):
                    contents = nest(section, preset(section, name, beside))
                    ours = str(name).isidentifier()
                    self.layers.insert(-1, Layer(f"preset {name}", contents, shipped=ours))
                    self.with_preset.add(section)

    def _tidy(
        self,
        data: Any,
        key: Key,
        beside: Path | None,
        presets: list[tuple[Key, Any]],
        pending: list[tuple[Key, Any]],
    ) -> Any:
        """A copy of ``data`` in canonical form. Presets and overrides move to the two lists."""
        name = names_in(key)[-1] if key else ""
        if literals.is_literal(name, data):
            with self.problems.at(*key):
                data = literals.python_literal(data)
        if isinstance(data, list):
            if key == ("environment", "map"):
                return self._tidy(
                    {"pool": data, "generate": None, "holdout": 0}, key, beside, presets, pending
                )
            return [self._tidy(v, (*key, i), beside, presets, pending) for i, v in enumerate(data)]
        if not isinstance(data, dict):
            return locate(key, data, beside)
        if beside and name == "controller" and data.get("command"):
            data = data | {"root": data.get("root") or "."}  # the command's words stay as typed
        terms = len(key) == 3 and key[0] == "agents" and key[2] in ("reward", "observation")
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
                if isinstance(value, str) and part in _SHELVES and _takes_preset((*key, part)):
                    value = {"preset": value}
                if terms and isinstance(value, bool):
                    value = {"enabled": value}
                if terms and is_plugin(part) and isinstance(value, dict):
                    value = {"type": part} | value
                    part = part.rpartition(":")[2]
                tidy[part] = self._tidy(value, (*key, part), beside, presets, pending)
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
