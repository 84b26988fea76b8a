"""The flags of ``check``, ``tracks``."""

from pathlib import Path

from f110_sb3 import limits
from f110_sb3.flags.common import (
    Verbs,
    add_scenario,
    add_verb,
    whole,
)


def _check(verbs: Verbs) -> None:
    verb = add_verb(verbs, "check", "validate a scenario or a map")
    verb.add_argument("target", metavar="SCENARIO_OR_MAP", nargs="?")
    add_scenario(verb)
    verb.add_argument("--algo", help="as for train")
    verb.add_argument("--json", action="store_true", help="print the resolved form as JSON")
    verb.add_argument("--plot", metavar="FILE", type=Path, help="draw the map and sampled starts")


def _tracks(verbs: Verbs) -> None:
    verb = add_verb(verbs, "tracks", "write generated tracks as ROS maps", "default: tracks/")
    verb.add_argument("--count", metavar="N", type=whole(1, limits.MAPS), default=1)
    verb.add_argument("--seed", metavar="S", type=whole(0, limits.SEED), default=0)
    for name, what in (
        ("width", "width in metres"),
        ("length", "lap length in metres"),
        ("corners", "corners"),
    ):
        verb.add_argument(f"--{name}", metavar=("MIN", "MAX"), nargs=2, type=float, help=what)
    verb.add_argument(
        "--extent",
        metavar="M",
        type=float,
        help="side of a square that each track must fit in, in metres",
    )


def declare(verbs: Verbs) -> None:
    _check(verbs)
    _tracks(verbs)
