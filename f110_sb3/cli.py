"""The command line. Each verb's work is in ``f110_sb3.commands``, imported only when it is run."""

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from f110_sb3 import __version__
from f110_sb3.config import trust
from f110_sb3.errors import UserError, print_notices
from f110_sb3.flags import attacking, checking, evaluating, searching, training, tuning


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "f110-sb3", description="Learn attacks on F1TENTH driving controllers."
    )
    parser.add_argument("--version", action="version", version=f"f110-sb3 {__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for group in (attacking, searching, training, tuning, evaluating, checking):
        group.declare(verbs)
    return parser


def _as_set(arguments: Sequence[str]) -> list[str]:
    """A W&B sweep passes ``--dotted.key=value``, with Python's spelling of None."""
    return [
        "--set=" + re.sub(r"=None$", "=null", text[2:])
        if re.match(r"--\w+\.[\w.]+=", text)
        else text
        for text in arguments
    ]


def _preload(module: str) -> None:
    """Import a command without the garbage collector's passes over torch, which take seconds."""
    gc.disable()
    importlib.import_module(module)
    if "torch" in sys.modules:
        importlib.import_module("f110_sb3.models.eager").defer_compiler()
    importlib.import_module("f110_sb3.commands.warm_up").before_first_batch()
    gc.freeze()
    gc.set_threshold(50_000)  # torch imports more when the first optimiser is made
    gc.enable()
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    options: Any = _parser().parse_args(_as_set(sys.argv[1:] if arguments is None else arguments))
    try:
        with warnings.catch_warnings(), trust.command(vars(options)):
            print_notices()
            command = f"f110_sb3.commands.{options.verb}"
            if arguments is None:  # the process is ours, and so is its collector
                _preload(command)
            status = importlib.import_module(command).run(options)
    except BrokenPipeError:  # the reader of our output has gone, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return status or 0
