"""Telling a controller from a learning algorithm by its source, without running it.

A controller cannot be imported as other plug-ins are: it may need ROS or its project's folder, and
importing it may print, seed the global generators or write files.
"""

import ast
import functools
import importlib.util
import sys
from pathlib import Path

from f110_sb3.config import paths

_LEARNING_PACKAGES = ("stable_baselines3", "sb3_contrib", "f110_sb3")
_DEEPEST = 12


def may_be_learner(reference: str) -> bool:
    """False where ``file.py:Name`` or ``package.module:Name`` surely is not an SB3 algorithm."""
    location, _, name = reference.rpartition(":")
    if location.endswith(paths.CODE_SUFFIXES):
        file = paths.find(location) if location.endswith(".py") else None
        return file is not None and _in_file(file, name, _DEEPEST)
    return location in sys.modules or _in_module(location, name, [], _DEEPEST)


@functools.lru_cache(maxsize=64)
def _syntax(source: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []  # importing it will say where


def _in_module(module: str, name: str, near: list[Path], depth: int) -> bool:
    parts = [part for part in module.split(".") if part]
    if parts and parts[0] in _LEARNING_PACKAGES:
        return True
    for folder in (*near, *map(Path, sys.path)):
        stem = folder.joinpath(*parts)
        for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            if file.is_file():
                return _in_file(file, name, depth - 1)
    return not near and bool(parts) and importlib.util.find_spec(parts[0]) is not None


def _in_file(file: Path, dotted: str, depth: int) -> bool:
    source = file.read_bytes()
    first, _, rest = dotted.partition(".")
    for node in _syntax(source) if depth > 0 else ():
        if isinstance(node, ast.FunctionDef) and node.name == dotted:
            return False
        if isinstance(node, ast.ClassDef) and node.name == dotted:
            bases = [ast.unparse(base).partition("[")[0] for base in node.bases]
            return any(_in_file(file, base, depth - 1) for base in bases if base != "object")
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if first == (alias.asname or alias.name.partition(".")[0]):
                package = getattr(node, "module", None) or ""
                path = ".".join(
                    filter(None, [package, alias.name if alias.asname else first, rest])
                )
                module, _, name = path.rpartition(".")
                return _in_module(module, name, list(file.parents), depth)
    return any(package.encode() in source for package in _LEARNING_PACKAGES)
