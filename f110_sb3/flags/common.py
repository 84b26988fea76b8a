"""Flags that several verbs take."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from f110_sb3 import limits, seeds


class Verbs(Protocol):
    def add_parser(self, name: str, **settings: Any) -> argparse.ArgumentParser: ...


def add_verb(
    verbs: Verbs, name: str, summary: str, out: str | None = None
) -> argparse.ArgumentParser:
    """``out`` is the help for ``--out``, if the verb takes it."""
    verb = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    if out is not None:
        verb.add_argument("--out", metavar="PATH", type=Path, help=out)
    return verb


def whole(low: int, high: int = 10**12) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = float(text) if re.fullmatch(r"[\d_]+(\.\d*)?([eE]\+?\d{1,2})?", text) else -1.0
        if not (number.is_integer() and low <= number <= high):
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high:,}")
        return int(number)

    parse.__name__ = "whole number"
    return parse


def add_scenario(verb: argparse.ArgumentParser, default: str | None = None) -> None:
    verb.add_argument(
        "--scenario", metavar="NAME_OR_FILE", default=default, help="a file or a built-in name"
    )
    add_set(verb)


def add_set(verb: argparse.ArgumentParser) -> None:
    verb.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a dotted scenario key; repeatable",
    )


def add_plugins(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--allow-plugins", action="store_true", help="run code that a zip names")


def add_policy(verb: argparse.ArgumentParser, episodes: int | None) -> None:
    verb.add_argument(
        "policy",
        metavar="POLICY",
        nargs="?",
        help="a zip, a run folder (default: the newest), or random, parked, ftg, cut_in or absent",
    )
    add_scenario(verb)
    verb.add_argument("--algo", help="the algorithm of a zip that f110-sb3 did not write")
    verb.add_argument(
        "--vecnormalize", metavar="FILE", type=Path, help="the statistics of a zip from elsewhere"
    )
    add_plugins(verb)
    if episodes is not None:
        verb.add_argument(
            "--episodes",
            metavar="N",
            type=whole(1, limits.EPISODES),
            default=episodes,
            help=f"default: {episodes}",
        )
        verb.add_argument(
            "--seed",
            metavar="S",
            type=whole(0, seeds.LAST),
            default=seeds.UNSEEN,
            help=f"episode i uses seed S+i (default: {seeds.UNSEEN})",
        )


def add_launcher(verb: argparse.ArgumentParser) -> None:
    where = verb.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", metavar="N", type=whole(1, 1024), help="local processes (default: up to 2)"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler to send the work to"
    )
