"""How the package tells users that their input is wrong or doubtful."""

from __future__ import annotations

import difflib
import importlib
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any


class UserError(ValueError):
    """Bad input. The command line prints the message and exits 2."""


class Notice(UserWarning):
    """Input that works, but probably not as its author meant."""


@dataclass(frozen=True)
class CallError:
    """Why a controller could not go on in one episode."""

    message: str
    line: str | None
    """``file:number`` in the controller's own code, where one is known."""


def warn(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)


def print_notices() -> None:
    """Show each notice once from now on, as a plain line without Python's file and line."""
    usual, shown = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if not issubclass(category, Notice):
            usual(message, category, *rest, **named)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr, flush=True)

    warnings.simplefilter("always", Notice)
    warnings.showwarning = show


def suggest(word: object, choices: Iterable[str]) -> str:
    """The nearest of ``choices`` as a question, or all of them when none is near."""
    options = sorted(choices)
    near = difflib.get_close_matches(str(word), options, n=1)
    if near:
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(options)}." if options else "Nothing can be set here."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{module} cannot be imported ({error}). In the checkout, run: pip install '.[{extra}]'"
        ) from error
