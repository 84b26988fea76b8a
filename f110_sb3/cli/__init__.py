"""The command line: call the verb's function, print its result, and turn errors into statuses."""

import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from f110_sb3 import reporter
from f110_sb3.api.options import Verb
from f110_sb3.cli.parser import parse
from f110_sb3.config import trust
from f110_sb3.errors import UserError, print_notices


def _preload(verb: Verb) -> None:
    """Import the libraries without the garbage collector's passes over them, which take seconds."""
    gc.disable()
    if verb.uses_torch:
        importlib.import_module("stable_baselines3")
        importlib.import_module("f110_sb3.models.torch_setup").defer_compiler()
    importlib.import_module("f110_sb3.cli.warm_up").before_first_batch()
    gc.freeze()
    gc.set_threshold(50_000)  # the verb has more to import
    gc.enable()
    atexit.register(gc.freeze)


def _run(arguments: Sequence[str] | None) -> int | None:
    function, keywords = parse(sys.argv[1:] if arguments is None else arguments)
    verb: Verb = function.verb
    if arguments is None:  # the process is ours, and so is its collector
        _preload(verb)
    with trust.command(), reporter.reporting(verb.progress):
        result = function(**keywords)
        return verb.show(result) if verb.show else None


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the process's own, and return its exit status."""
    try:
        with warnings.catch_warnings():
            print_notices()
            return _run(arguments) or 0
    except BrokenPipeError:  # the reader of our output has gone, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interruption:
        if how_to_continue := getattr(interruption, "__notes__", None):
            print(*how_to_continue, sep="\n")
            return 0
        print("Interrupted.", file=sys.stderr)
        return 130
