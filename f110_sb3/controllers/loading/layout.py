"""Where a controller's project lies, and which Python files are its own and not a library's."""

from __future__ import annotations

import functools
import pkgutil
import sys
import sysconfig
from pathlib import Path

from f110_sb3.controllers.channel import in_main_process

_MARKS = ("package.xml", "setup.py", "pyproject.toml", "requirements.txt", ".git")
_PACKAGE = Path(__file__).parents[2]
_STANDARD = (Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("platstdlib")))
STANDARD_MODULES = getattr(sys, "stdlib_module_names", None) or {  # listed since Python 3.10
    *sys.builtin_module_names,
    *(module.name for module in pkgutil.iter_modules([str(_STANDARD[0])])),
}


def location_of(reference: str) -> str:
    """The file or the module of ``file.py:Name`` or ``package.module:Name``."""
    return reference.rpartition(":")[0]


@in_main_process
def file_of(reference: str) -> Path | None:
    """The file of ``file.py:Name``, or None for ``package.module:Name``."""
    from f110_sb3.config import paths

    location = location_of(reference)
    is_file = location.endswith(paths.CODE_SUFFIXES)
    return paths.require(location, "plug-in file") if is_file else None


def project_of(file: Path) -> Path:
    """The nearest folder above ``file`` that looks like the top of a project, or else its own."""
    for folder in file.parents:
        if folder in (Path.home(), Path(file.anchor)):
            break
        if any((folder / mark).exists() for mark in _MARKS):
            return folder
    return file.parent


def package_base(file: Path) -> Path:
    """The folder from which the package that holds ``file`` is imported."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def import_folders(file: Path, root: Path) -> list[Path]:
    """The file's own folder and those above it, as far as ``root``."""
    above = [folder for folder in file.parent.parents if root in (folder, *folder.parents)]
    others = [package_base(file), *above, root]
    if (root / "__init__.py").exists():
        others.append(root.parent)
    others = [folder for folder in others if folder != file.parent]
    hides_its_package = any(
        (file.parent / f"{up.name}.py").exists() for up in list(file.parents)[:3]
    )
    ordered = [*others, file.parent] if hides_its_package else [file.parent, *others]
    return list(dict.fromkeys(ordered))


@functools.lru_cache(maxsize=None)
def _holds_libraries(folder: Path) -> bool:
    if folder in _STANDARD or folder.name in ("site-packages", "dist-packages"):
        return True
    return folder == _PACKAGE


@functools.lru_cache(maxsize=None)
def is_library(name: str, location: str) -> bool:
    """Whether the module ``name``, found at ``location``, was installed and so may be shared."""
    top = name.partition(".")[0]
    if top in STANDARD_MODULES or top == "f110_sb3":
        return True
    folders = Path(location).parents
    if any(map(_holds_libraries, folders)):
        return True
    depth = name.count(".") + (Path(location).name == "__init__.py")
    return depth < len(folders) and any(folders[depth].glob("*.dist-info"))
