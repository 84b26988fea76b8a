"""The flags of ``falsify`` and ``replay``."""

import argparse
from pathlib import Path

from f110_sb3 import limits, seeds
from f110_sb3.flags.common import Verbs, add_scenario, add_set, add_verb, whole


def add_seconds(verb: argparse.ArgumentParser, effect: str) -> None:
    verb.add_argument("--seconds", metavar="N", type=float, help=effect)


def _add_plugins(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--allow-plugins", action="store_true", help="run code that a case names")


def _falsify(verbs: Verbs) -> None:
    verb = add_verb(
        verbs,
        "falsify",
        "search for a defender's failures, and keep them as cases",
        "a folder, which an earlier search may have begun (default: a new one under searches/)",
    )
    add_scenario(verb)
    verb.add_argument(
        "--episodes", metavar="N", type=whole(1, limits.EPISODES), help="starts (default: 20)"
    )
    verb.add_argument(
        "--seed",
        metavar="S",
        type=whole(0, seeds.LAST),
        help=f"start i uses seed S+i (default: {seeds.UNSEEN})",
    )
    verb.add_argument(
        "--budget",
        metavar="CALLS",
        type=whole(1),
        help="calls of the defender for each start (default: 30000)",
    )
    verb.add_argument(
        "--kinds",
        metavar="K",
        nargs="+",
        action="extend",
        help="any of wall, rear_end, stall, wrong_way and controller_error (default: all)",
    )
    verb.add_argument(
        "--method", choices=("tree", "random"), default="tree", help="random is the baseline"
    )
    verb.add_argument(
        "--moves",
        choices=("free", "nudge"),
        help="any command (the default), or normal driving at a slightly changing speed",
    )
    verb.add_argument(
        "--near", metavar="CASES", nargs="+", type=Path, help="search afresh near stored cases"
    )
    _add_plugins(verb)
    verb.add_argument(
        "--no-verdicts",
        dest="verdicts",
        action="store_false",
        help="keep the cases as found, without simplifying and judging them",
    )
    add_seconds(verb, "stop after about this long")


def _replay(verbs: Verbs) -> None:
    verb = add_verb(verbs, "replay", "play stored cases, and exit 1 if the defender still fails")
    verb.add_argument("cases", metavar="CASES", nargs="+", type=Path, help="files or folders")
    verb.add_argument(
        "--scenario", metavar="NAME_OR_FILE", help="test this scenario's defender on the cases"
    )
    add_set(verb)
    _add_plugins(verb)
    verb.add_argument("--junit", metavar="FILE", type=Path, help="also write a JUnit XML report")


def declare(verbs: Verbs) -> None:
    _falsify(verbs)
    _replay(verbs)
