"""The table of learning algorithms, and telling whether a plug-in is one.

The table is the folder ``zoo_configs/algorithms``. A plug-in's base classes are first looked for in
its source, because it may be a controller, which must not be imported here: it may need ROS or its
project's folder, and importing it may print, seed the global generators or write files.
"""

import ast
import functools
import importlib.util
import sys
from pathlib import Path
from typing import Any, Literal

from f110_sb3.config import paths
from f110_sb3.config.fields import Section
from f110_sb3.config.lookup import STOCK_LEARNERS, is_plugin, load_object
from f110_sb3.config.yaml_io import read_yaml

_OTHER_NAMES = {
    "ppo_lstm": "recurrent_ppo",
    "rec_ppo": "recurrent_ppo",
    "recurrentppo": "recurrent_ppo",
    "qr_dqn": "qrdqn",
    **STOCK_LEARNERS,
}

PARAM_ALIASES = {
    "lr": ("learning_rate",),
    "clip_epsilon": ("clip_range",),
    "entropy_coef": ("ent_coef",),
    "alpha": ("ent_coef",),
    "value_loss_coef": ("vf_coef",),
    "policy_noise": ("target_policy_noise",),
    "noise_clip": ("target_noise_clip",),
    "exploration_noise": ("noise_std",),
    "hidden_dims": ("policy_kwargs", "net_arch"),
    "activation": ("policy_kwargs", "activation_fn"),
}
"""Other spellings of a learner's `params`, and where each belongs."""


class AlgorithmFile(Section):
    """One file of the table: the class, and its settings for the reference task."""

    implementation: str
    actions: Literal["continuous", "discrete", "both"]
    timesteps: int
    training: dict[str, Any]
    params: dict[str, Any]
    trains_for_strict_wins: bool = False
    """Whether, as an attacker, it is paid in training only for the wins that it survives."""
    retreat: float = 3.0
    """What it is then charged for each metre that the defender drives back."""


@functools.cache
def names() -> list[str]:
    return paths.shipped("algorithms")


@functools.cache
def entry(name: str) -> AlgorithmFile:
    return AlgorithmFile.model_validate(read_yaml(paths.ZOO / "algorithms" / f"{name}.yaml"))


def canonical(name: str) -> str:
    """A built-in name in its usual spelling. Paths and plug-ins are left alone."""
    if any(mark in name for mark in ":./\\"):
        return name
    name = name.strip().lower().replace("-", "_").removeprefix("sb3_")
    return _OTHER_NAMES.get(name, name)


def _ancestors(name: str) -> set[str]:
    """Names of a plug-in's base classes, which tell what it is without importing torch."""
    if not _may_be_learner(name):
        return set()
    return {base.__name__ for base in getattr(load_object(name), "__mro__", ())}


def is_learner(name: object) -> bool:
    return name in names() or (is_plugin(name) and "BaseAlgorithm" in _ancestors(str(name)))


def action_kind(name: str) -> str:
    """``continuous``, ``discrete`` or ``both``. Drivers take either."""
    if name in names():
        return entry(name).actions
    return "discrete" if is_plugin(name) and _ancestors(name) & {"DQN", "QRDQN"} else "both"


_LEARNING_PACKAGES = ("stable_baselines3", "sb3_contrib", "f110_sb3")
_DEEPEST = 12


def _may_be_learner(reference: str) -> bool:
    """False where ``file.py:Name`` or ``package.module:Name`` surely is not an SB3 algorithm."""
    location, _, name = reference.rpartition(":")
    if location.endswith(paths.CODE_SUFFIXES):
        file = paths.find(location) if location.endswith(".py") else None
        return file is not None and _learner_in_file(file, name, _DEEPEST)
    return location in sys.modules or _learner_in_module(location, name, [], _DEEPEST)


@functools.lru_cache(maxsize=64)
def _syntax(source: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []  # importing it will say where


def _learner_in_module(module: str, name: str, near: list[Path], depth: int) -> bool:
    parts = [part for part in module.split(".") if part]
    if parts and parts[0] in _LEARNING_PACKAGES:
        return True
    for folder in (*near, *map(Path, sys.path)):
        stem = folder.joinpath(*parts)
        for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            if file.is_file():
                return _learner_in_file(file, name, depth - 1)
    return not near and bool(parts) and importlib.util.find_spec(parts[0]) is not None


def _learner_in_file(file: Path, dotted: str, depth: int) -> bool:
    """Follow the name through the file's classes and imports, to see if it may come from SB3."""
    source = file.read_bytes()
    first, _, rest = dotted.partition(".")
    for node in _syntax(source) if depth > 0 else ():
        if isinstance(node, ast.FunctionDef) and node.name == dotted:
            return False
        if isinstance(node, ast.ClassDef) and node.name == dotted:
            bases = [ast.unparse(base).partition("[")[0] for base in node.bases]
            return any(
                _learner_in_file(file, base, depth - 1) for base in bases if base != "object"
            )
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if first == (alias.asname or alias.name.partition(".")[0]):
                package = getattr(node, "module", None) or ""
                path = ".".join(
                    filter(None, [package, alias.name if alias.asname else first, rest])
                )
                module, _, name = path.rpartition(".")
                return _learner_in_module(module, name, list(file.parents), depth)
    return any(package.encode() in source for package in _LEARNING_PACKAGES)
