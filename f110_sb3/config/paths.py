"""Finding the files that a scenario or a command names."""

import os
from importlib import resources
from pathlib import Path

from f110_sb3.errors import UserError, suggest

ZOO = Path(str(resources.files("f110_sb3.zoo_configs")))
ZOO_PREFIX = "zoo:"
"""Marks a shipped file in a resolved scenario, which then opens on any machine."""
CPP_SUFFIXES = (".cpp", ".cc", ".cxx")
CODE_SUFFIXES = (".py", ".xml", *CPP_SUFFIXES)
"""Of the files that a reference such as ``file.py:Name`` may name. XML is for launch files."""
_ENTRY_POINTS = {
    **dict.fromkeys(CPP_SUFFIXES, "main"),
    "launch.py": "generate_launch_description",
    ".xml": "launch",
}


def with_entry_point(name: str) -> str:
    """``FILE:NAME`` for a C++ source or a launch file that is named alone. Others are unchanged."""
    entry = next((entry for end, entry in _ENTRY_POINTS.items() if name.endswith(end)), None)
    return f"{name}:{entry}" if entry else name


def find(name: str, beside: Path | None = None, zoo_folder: str = "") -> Path | None:
    """Try ``name`` beside a file, in the working directory, then in ``zoo_configs``.

    A bare name is also tried as ``zoo_configs/<zoo_folder>/<name>.yaml``.
    """
    name = name.replace("\\", "/")
    if name.startswith(ZOO_PREFIX):
        candidates = [ZOO / name.removeprefix(ZOO_PREFIX)]
    else:
        path = Path(os.path.expanduser(name))
        candidates = [*([beside / path] if beside else []), path, ZOO / path]
        candidates.append(ZOO / name.removeprefix("zoo_configs/"))
        if zoo_folder:
            candidates += [ZOO / zoo_folder / name, ZOO / zoo_folder / f"{name}.yaml"]
    return next((Path(os.path.abspath(path)) for path in candidates if os.path.isfile(path)), None)


def require(name: str, what: str, beside: Path | None = None, zoo_folder: str = "") -> Path:
    path = find(name, beside, zoo_folder)
    if path is None:
        hint = f" For a built-in one: {suggest(name, shipped(zoo_folder))}" if zoo_folder else ""
        raise UserError(
            f"{what} '{name}' not found beside the file, in the working directory or in "
            f"zoo_configs.{hint}"
        )
    return path


def is_shipped(path: Path) -> bool:
    return path.resolve().is_relative_to(ZOO.resolve())


def portable(path: Path) -> str:
    """How a resolved scenario refers to ``path``."""
    if is_shipped(path):
        return ZOO_PREFIX + path.resolve().relative_to(ZOO.resolve()).as_posix()
    return str(path)


def shipped(zoo_folder: str) -> list[str]:
    """Names of the YAML files under ``zoo_configs/<zoo_folder>``."""
    folder = ZOO / zoo_folder
    return sorted(p.relative_to(folder).with_suffix("").as_posix() for p in folder.rglob("*.yaml"))
