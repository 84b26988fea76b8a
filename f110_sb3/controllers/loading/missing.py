"""Listing every import that a controller lacks, so that its user need not meet them one by one."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from f110_sb3.controllers import call_errors
from f110_sb3.controllers.loading.project import Project
from f110_sb3.errors import UserError


@contextlib.contextmanager
def listing_missing_imports(project: Project, location: str) -> Iterator[None]:
    """If importing a file or a module fails, name every import that it lacks and not only one."""
    try:
        yield
    except (ImportError, NameError) as error:  # a NameError follows an import in a `try`
        file = location if os.path.isabs(location) else _own_file(location, project)
        missing = _missing_imports(project, file) if file else {}
        if len(missing) <= isinstance(error, ImportError):
            raise
        first = call_errors.describe(call_errors.from_exception(error, project.sources))
        ignored = ", ".join(dict.fromkeys(name.partition(".msg")[0] for name in missing))
        lines = [
            f"importing {os.path.basename(location)}: it {first}",
            "  All the imports that are missing:",
            *(f"    {name} ({line})" for name, line in missing.items()),
            f"  If driving does not need them, add controller.ignore_imports: [{ignored}]",
        ]
        raise UserError("\n".join(lines)) from None


def _missing_imports(project: Project, file: str) -> dict[str, str]:
    """What ``file`` and the project's modules that it imports cannot import, each with its line.

    The sources are read and not run. Call it while the controller's ``sys.path`` is in force.
    """
    missing: dict[str, str] = {}
    files = [file]
    for current in files:
        try:
            tree = project.source(current).tree
        except SyntaxError:
            continue  # importing it reports that, with its line
        for node, name, members in _imports(tree, Path(current)):
            own = [found for m in ("", *members) if (found := _own_file(f"{name}.{m}", project))]
            files += [found for found in own if found not in files]
            for lacking in () if own else _lacking(project, name, members):
                missing.setdefault(lacking, f"{current}:{node.lineno}")
    return missing


def _imports(tree: ast.AST, file: Path) -> Iterator[tuple[ast.stmt, str, list[str]]]:
    """Each import that runs when the file is imported: its module, and the names taken from it."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from ((node, alias.name, []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = [str(file.parents[node.level - 1])] if node.level else []
            name = "/".join([*package, node.module or ""])
            yield node, name, [alias.name for alias in node.names if alias.name != "*"]
        elif not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.If)):
            yield from _imports(node, file)


def _own_file(name: str, project: Project) -> str | None:
    """The project's file for a dotted name, which may follow the folder of a relative import."""
    folder, _, dotted = name.rpartition("/")
    for base in [folder] if folder else sys.path:
        stem = Path(base, *dotted.split("."))
        for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            if file.is_file() and project.owns(dotted, str(file)):
                return str(file)
    return None


def _lacking(project: Project, name: str, members: list[str]) -> Iterator[str]:
    top = name.partition(".")[0]
    if "/" in name:
        return
    try:
        module = project.substitute(name)
    except ImportError:
        yield name
        return
    if module is None and top not in sys.modules and importlib.util.find_spec(top) is None:
        yield top
    for member in members if module is not None else ():
        try:
            getattr(module, member, None)
        except ImportError:
            yield f"{name}.{member}"
