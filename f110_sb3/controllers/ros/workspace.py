"""Finding the ROS packages of a user's workspace, which need not have been built."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_LAUNCH_FILE = re.compile(r"(^|[/._])launch\.(py|xml)$|\.launch$")
_IGNORE_MARKS = ("COLCON_IGNORE", "AMENT_IGNORE", "CATKIN_IGNORE")
_PRODUCTS = ("build", "install", "log", "site-packages", "node_modules", "__pycache__")
_DEEPEST = 6
"""Folders below the top of a workspace."""


def is_launch_file(name: object) -> bool:
    """Whether it is named as launch files are: ``x.launch.py``, ``x_launch.xml`` and so on."""
    return _LAUNCH_FILE.search(str(name)) is not None


def _folders_above(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        if folder in (Path.home(), Path(file.anchor)):
            return
        yield folder


def package_of(file: Path) -> Path | None:
    return next((up for up in _folders_above(file) if (up / "package.xml").is_file()), None)


def top_of(file: Path) -> Path | None:
    """The folder that holds a workspace's packages: its ``src``, or else the repository."""
    package = package_of(file)
    if package is None and not is_launch_file(file):
        return None
    above = list(_folders_above(package or file))
    marked = [up for up in above if up.name == "src"] or [
        up for up in above if (up / ".git").exists()
    ]
    if marked:
        return marked[0]
    if package is None:
        return file.parent.parent if file.parent.name == "launch" else file.parent
    return package.parent


def packages_around(file: Path) -> dict[str, Path]:
    """The folder of each package in the workspace of ``file``, by name, the nearest first."""
    top = top_of(file)
    if top is None:
        return {}
    own = package_of(file)
    # A package that is a whole repository may lie among unrelated folders, such as Downloads.
    is_loose = own is not None and (own / ".git").exists() and top.name != "src"
    found = [*([own] if own else []), *_packages_in(top, 1 if is_loose else _DEEPEST)]
    found.sort(key=lambda folder: -len(Path(os.path.commonpath([folder, file])).parts))
    packages: dict[str, Path] = {}
    for folder in found:
        name = re.search(rb"<name>\s*(\w+)", (folder / "package.xml").read_bytes())
        packages.setdefault(name[1].decode() if name else folder.name, folder)
    return packages


def _packages_in(top: Path, depth: int) -> Iterator[Path]:
    """As colcon searches: not inside a package, nor in a folder that is marked to be ignored."""
    for path, folders, files in os.walk(top, followlinks=True):
        folder = Path(path)
        is_ignored = any(mark in files for mark in _IGNORE_MARKS)
        is_package = "package.xml" in files and not is_ignored
        if is_package:
            yield folder.resolve()
        is_last = len(folder.parts) - len(top.parts) >= depth
        if is_ignored or is_last or (is_package and folder != top):
            folders.clear()
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _PRODUCTS)
