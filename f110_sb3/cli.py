"""Argument parsing. Each verb's work is in ``f110_sb3.commands``, imported only when it is run."""

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from f110_sb3 import __version__, limits
from f110_sb3.errors import UserError, print_notices

UNSEEN_SEED = 1_000_000
"""Episodes start here by default. Training and model selection use other seeds."""


def _whole(low: int, high: int = 10**12) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = float(text) if re.fullmatch(r"[\d_]+(\.\d*)?([eE]\+?\d{1,2})?", text) else -1.0
        if not (number.is_integer() and low <= number <= high):
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high:,}")
        return int(number)

    parse.__name__ = "whole number"
    return parse


def _scenario(verb: argparse.ArgumentParser, default: str | None = None) -> None:
    verb.add_argument(
        "--scenario", metavar="NAME_OR_FILE", default=default, help="a file or a built-in name"
    )
    _set(verb)


def _set(verb: argparse.ArgumentParser) -> None:
    verb.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a dotted scenario key; repeatable",
    )


def _plugins(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--allow-plugins", action="store_true", help="run code that a zip names")


def _policy(verb: argparse.ArgumentParser, episodes: int | None) -> None:
    verb.add_argument(
        "policy",
        metavar="POLICY",
        nargs="?",
        help="a zip, a run folder (default: the newest), or random, parked, ftg, cut_in or absent",
    )
    _scenario(verb)
    verb.add_argument("--algo", help="the algorithm of a zip that f110-sb3 did not write")
    _plugins(verb)
    if episodes is not None:
        verb.add_argument(
            "--episodes",
            metavar="N",
            type=_whole(1, limits.EPISODES),
            default=episodes,
            help=f"default: {episodes}",
        )
        verb.add_argument(
            "--seed",
            metavar="S",
            type=_whole(0, 2**53),
            default=UNSEEN_SEED,
            help=f"episode i uses seed S+i (default: {UNSEEN_SEED})",
        )


def _launcher(verb: argparse.ArgumentParser) -> None:
    where = verb.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", metavar="N", type=_whole(1, 1024), help="local processes (default: up to 2)"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler to send the work to"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "f110-sb3", description="Learn attacks on F1TENTH driving controllers."
    )
    parser.add_argument("--version", action="version", version=f"f110-sb3 {__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)

    def add(name: str, summary: str, out: str | None = None) -> argparse.ArgumentParser:
        verb = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if out is not None:
            verb.add_argument("--out", metavar="PATH", type=Path, help=out)
        return verb

    verb = add("train", "train a policy", "the run folder (default: a new one under runs/)")
    _scenario(verb)
    verb.add_argument(
        "--algo",
        help="ppo, td3, sac, dqn, recurrent_ppo, qrdqn, rainbow, a2c, ddpg, tqc or file.py:Name",
    )
    budget = verb.add_mutually_exclusive_group()
    budget.add_argument(
        "--timesteps", metavar="N", type=_whole(1), help="decisions to train for, in all"
    )
    budget.add_argument(
        "--episodes", metavar="N", type=_whole(1), help="episodes to train for, in all"
    )
    verb.add_argument("--seed", metavar="S", type=_whole(0, limits.SEED))
    start = verb.add_mutually_exclusive_group()
    start.add_argument("--resume", metavar="DIR", type=Path, help="continue or extend a run")
    start.add_argument("--checkpoint", metavar="ZIP", help="start a new run from these weights")
    verb.add_argument("--wandb", action="store_true", help="log to Weights & Biases")
    verb.add_argument("--render", action="store_true", help="show training in a window")
    _plugins(verb)

    verb = add("evaluate", "count outcomes on fixed seeds, with intervals")
    _policy(verb, 500)
    verb.add_argument("--json", metavar="FILE", type=Path, help="also write the full report")

    verb = add("record", "write videos", "an .mp4 or .gif file, or a folder (default: videos/)")
    _policy(verb, 1)
    verb.add_argument("--outcome", help="record only episodes that end this way")

    verb = add("tune", "search for better settings", "the study folder (default: under studies/)")
    _scenario(verb, "gaplock")
    verb.add_argument("--algo", help="the algorithm to tune")
    verb.add_argument(
        "--trials", metavar="N", type=_whole(1), help="trials to add (default: the search space's)"
    )
    verb.add_argument(
        "--timesteps", metavar="N", type=_whole(1), help="per trial (default: the search space's)"
    )
    verb.add_argument(
        "--space", metavar="NAME_OR_FILE", help="a search space (default: the algorithm's)"
    )
    verb.add_argument(
        "--seeds", metavar="N", type=_whole(1, 100), default=1, help="training seeds per trial"
    )
    verb.add_argument(
        "--finalists",
        metavar="N",
        type=_whole(1, 100),
        default=3,
        help="best trials to try again on fresh seeds",
    )
    verb.add_argument(
        "--seed", metavar="S", type=_whole(0, limits.SEED), help="seeds the sampler and the trials"
    )
    verb.add_argument(
        "--against", metavar="POLICY", help="tune the scripted defender against this attacker"
    )
    verb.add_argument(
        "--storage", metavar="URL", help="a database URL (default: SQLite in the folder)"
    )
    _plugins(verb)
    _launcher(verb)

    verb = add("grid", "train every scenario with every algorithm and seed", "default: runs/grid")
    verb.add_argument("--scenario", metavar="NAME_OR_FILE", nargs="+", action="extend")
    _set(verb)
    verb.add_argument("--algo", nargs="+", action="extend", help="default: each scenario's own")
    verb.add_argument(
        "--seeds", metavar="S", nargs="+", type=_whole(0, limits.SEED), default=[0, 1, 2]
    )
    verb.add_argument("--timesteps", metavar="N", type=_whole(1))
    _launcher(verb)

    verb = add("check", "validate a scenario or a map")
    verb.add_argument("target", metavar="SCENARIO_OR_MAP", nargs="?")
    _scenario(verb)
    verb.add_argument("--algo", help="as for train")
    verb.add_argument("--json", action="store_true", help="print the resolved form as JSON")
    verb.add_argument("--plot", metavar="FILE", type=Path, help="draw the map and sampled starts")

    verb = add("compare", "curves and a table across runs", "default: comparison/")
    verb.add_argument(
        "runs", metavar="RUN", nargs="+", type=Path, help="run folders, or folders of them"
    )
    verb.add_argument(
        "--episodes",
        metavar="N",
        type=_whole(1, limits.EPISODES),
        default=500,
        help="unseen episodes for each run's best model",
    )
    verb.set_defaults(seed=UNSEEN_SEED)
    _plugins(verb)

    verb = add(
        "audit", "write the evidence report on an attack", "default: a new folder under audits/"
    )
    _policy(verb, 200)
    verb.add_argument(
        "--defender",
        metavar="DRIVER",
        action="append",
        default=[],
        help="add a defender to the transfer matrix: a name, a zip or file.py:Name",
    )
    verb.add_argument("--map", action="append", default=[], help="add a map to the transfer matrix")

    _policy(add("export", "write a policy as ONNX", "default: beside the zip"), None)

    verb = add(
        "harden", "train attackers and defenders against each other in turn", "default: runs/harden"
    )
    _scenario(verb, "harden")
    verb.add_argument(
        "--rounds", metavar="N", type=_whole(1, 100), default=1, help="in all (default: 1)"
    )
    verb.add_argument(
        "--attacker", metavar="POLICY", help="start from this attacker instead of training one"
    )
    verb.add_argument("--timesteps", metavar="N", type=_whole(1), help="for each training")
    verb.add_argument(
        "--episodes",
        metavar="N",
        type=_whole(1, limits.EPISODES),
        default=500,
        help="for each cell of the table",
    )
    verb.set_defaults(seed=UNSEEN_SEED)
    _plugins(verb)

    verb = add("tracks", "write generated tracks as ROS maps", "default: tracks/")
    verb.add_argument("--count", metavar="N", type=_whole(1, limits.MAPS), default=1)
    verb.add_argument("--seed", metavar="S", type=_whole(0, limits.SEED), default=0)
    for name, what in (
        ("width", "width in metres"),
        ("length", "lap length in metres"),
        ("corners", "corners"),
    ):
        verb.add_argument(f"--{name}", metavar=("MIN", "MAX"), nargs=2, type=float, help=what)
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
    gc.freeze()
    gc.set_threshold(50_000)  # torch imports more when the first optimiser is made
    gc.enable()
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    options: Any = _parser().parse_args(_as_set(sys.argv[1:] if arguments is None else arguments))
    try:
        with warnings.catch_warnings():
            print_notices()
            command = f"f110_sb3.commands.{options.verb}"
            if arguments is None:  # the process is ours, and so is its collector
                _preload(command)
            importlib.import_module(command).run(options)
    except BrokenPipeError:  # the reader of our output has gone, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
