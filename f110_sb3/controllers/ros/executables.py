"""From the reference of a process to the class or function that starts it."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from f110_sb3.controllers import cpp
from f110_sb3.controllers.loading.missing import listing_missing_imports
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.errors import UserError


def load(namespace: Namespace, reference: str) -> Callable[..., Any]:
    """Import or build what a scenario or a launch file names."""
    location, _, name = reference.rpartition(":")
    path = Path(location)
    if path.name == "CMakeLists.txt":
        return cpp.executable(path.parent, name, namespace.project)
    if name != "__main__":
        return namespace.load(reference)[1]
    for folders in (namespace.path, namespace.project.folders):
        if str(path.parent) not in folders:
            folders.insert(0, str(path.parent))  # as Python does for a script
    with listing_missing_imports(namespace.project, location):
        module = namespace.load_file(path)
    tree = namespace.project.source(location).tree
    _refuse_shadowed_neighbours(namespace, path, tree)
    return _main_block(module, path, tree)


def _main_block(module: types.ModuleType, path: Path, tree: ast.Module) -> Callable[[], None]:
    """A function that runs what the script does under ``if __name__ == "__main__":``."""
    blocks = [n for n in tree.body if isinstance(n, ast.If) and "'__main__'" in ast.dump(n.test)]
    if not blocks:
        raise UserError(f'{path} is launched as a script, and has no `if __name__ == "__main__":`')
    code = compile(ast.Module(blocks[0].body, []), str(path), "exec", dont_inherit=True)
    return lambda: exec(code, vars(module))


def _refuse_shadowed_neighbours(namespace: Namespace, path: Path, tree: ast.Module) -> None:
    """The processes of a stack share their imports, so each name can mean only one file."""
    names = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names += [a.name for node in ast.walk(tree) if isinstance(node, ast.Import) for a in node.names]
    for name in filter(None, names):
        own = path.parent / f"{name}.py"
        loaded = getattr(namespace.modules.get(name), "__file__", None)
        if (
            loaded
            and own != path
            and own.is_file()
            and Path(loaded).read_bytes() != own.read_bytes()
        ):
            raise NotCovered(f"two modules called {name} ({loaded} and {own})", ". Rename one")
