"""Making the paths in a scenario independent of the file that they were written in."""

import os
from pathlib import Path

from f110_sb3.config import algorithms, paths
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.yaml_io import Key

_CONTROLLER_FOLDERS = (("root",), ("import_path",))
_CONTROLLER_FILES = (("params_file",), ("nodes", "params_file"))


def names_in(key: Key) -> tuple[str, ...]:
    """A key without its list indices, and with its dotted parts split."""
    return tuple(name for part in key if isinstance(part, str) for name in part.split("."))


def _absolute(value: str, beside: Path | None) -> str:
    typed = os.path.expanduser(value.replace("\\", "/"))
    return os.path.abspath(os.path.join(beside or "", typed))


def _in_controller(inner: tuple[str, ...], value: str, beside: Path | None) -> str:
    """``inner`` is the key within `controller`. What the controller is handed stays as typed."""
    if inner == ("log",):
        return _absolute(value, beside)
    if inner in _CONTROLLER_FOLDERS:
        tried = (_absolute(value, beside), _absolute(value, None))
        return next(filter(os.path.isdir, tried), value)
    if inner in _CONTROLLER_FILES:
        return str(paths.find(value, beside) or value)
    if inner == ("nodes", "algorithm"):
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


def locate(key: Key, value: object, beside: Path | None) -> object:
    """``value`` as a resolved scenario has it. A file that is not found is left as typed."""
    names = names_in(key)
    if not isinstance(value, str) or not names or value.startswith("$"):
        return value
    name = names[-1]
    if name == "algorithm":
        value = paths.with_entry_point(value)
    if "controller" in names[:-1] and "agents" in names:
        return _in_controller(names[names.index("controller") + 1 :], value, beside)
    if is_plugin(value) and (name in ("algorithm", "type") or name.endswith("_class")):
        return _plugin(value, beside)
    if name == "algorithm":
        return _zip_or_name(value, beside)
    if name in ("map", "pool", "centerline"):
        found = paths.find(value, beside, "maps")
        return paths.portable(found) if found else value
    return value
