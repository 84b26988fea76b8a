"""Writing a command for the user to run, so that it runs as printed."""

import contextlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from f110_sb3.config import trust
from f110_sb3.errors import UserError

PROGRAM = "f110-sb3"
_OPEN_STORED_FILES = ("audit", "compare", "evaluate", "explain", "export", "record", "replay")
"""These verbs open a zip, a run or a case, and run its code only if they are allowed to."""


def _program() -> str:
    """After ``make``, the program is in the checkout's ``.venv`` and not on the PATH."""
    script = Path(sys.executable).with_name(PROGRAM)
    if shutil.which(PROGRAM) is None and script.is_file() and script.is_relative_to(Path.cwd()):
        return os.path.join(".", script.relative_to(Path.cwd()))
    return PROGRAM


def _word(value: object) -> str:
    """A path that starts with a dash would be read as a flag."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return f"./{text}" if text.startswith("-") else text


def _assignment(key: str, value: object) -> str:
    """Text is written plainly, unless ``--set`` would read it as something else."""
    from f110_sb3.config.layers import parse_assignments  # `--help` must not wait for it

    if isinstance(value, str | os.PathLike):
        value = os.fspath(value)
        with contextlib.suppress(UserError):
            if parse_assignments([f"{key}={value}"]) == {key: value}:
                return f"{key}={value}"
    return f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"


def command_line(verb: str, *arguments: object, **options: object) -> str:
    """A command, quoted for the shell.

    Args:
        verb: Such as ``"record"``.
        arguments: Its positional arguments.
        options: Keywords of the verb's function. None and False are left out. ``allow_plugins`` is
            added by itself if the verb opens stored files and this run used the user's code.
    """
    if verb in _OPEN_STORED_FILES or options.get("near"):
        options.setdefault("allow_plugins", trust.has_used_code())
    words = [_program(), verb, *map(_word, arguments)]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            words += [word for pair in value.items() for word in ("--set", _assignment(*pair))]
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False:
            values = value if isinstance(value, list | tuple) else [value]
            words += [word for one in values for word in (flag, _word(one))]
    return shlex.join(words)
