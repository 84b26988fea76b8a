"""The flags of ``evaluate``, ``record``, ``audit``, ``export``, ``compare``."""

from pathlib import Path

from f110_sb3 import limits, seeds
from f110_sb3.flags.common import (
    Verbs,
    add_plugins,
    add_policy,
    add_verb,
    whole,
)
from f110_sb3.flags.searching import add_seconds


def _evaluate(verbs: Verbs) -> None:
    verb = add_verb(verbs, "evaluate", "count outcomes on fixed seeds, with intervals")
    add_policy(verb, 500)
    verb.add_argument("--json", metavar="FILE", type=Path, help="also write the full report")
    verb.add_argument(
        "--trajectories", metavar="FILE.npz", type=Path, help="also write every car's path"
    )


def _record(verbs: Verbs) -> None:
    verb = add_verb(
        verbs,
        "record",
        "write videos or ROS 2 bags, of a POLICY or of a case's .json file",
        "an .mp4, .gif or .mcap file, or a folder (default: videos/)",
    )
    add_policy(verb, 1)
    verb.add_argument("--outcome", help="record only episodes that end this way")
    verb.add_argument("--escape", action="store_true", help="show a case's last escape instead")


def _audit(verbs: Verbs) -> None:
    verb = add_verb(
        verbs,
        "audit",
        "write the evidence report on an attack",
        "default: a new folder under audits/",
    )
    add_policy(verb, 200)
    verb.add_argument(
        "--defender",
        metavar="DRIVER",
        action="append",
        default=[],
        help="add a defender to the transfer matrix: a name, a zip or file.py:Name",
    )
    verb.add_argument("--map", action="append", default=[], help="add a map to the transfer matrix")
    add_seconds(verb, "fit all but the main figures into about this long (default: 300)")


def _export(verbs: Verbs) -> None:
    add_policy(add_verb(verbs, "export", "write a policy as ONNX", "default: beside the zip"), None)


def _compare(verbs: Verbs) -> None:
    verb = add_verb(verbs, "compare", "curves and a table across runs", "default: comparison/")
    verb.add_argument(
        "runs", metavar="RUN", nargs="+", type=Path, help="run folders, or folders of them"
    )
    verb.add_argument(
        "--episodes",
        metavar="N",
        type=whole(1, limits.EPISODES),
        default=500,
        help="unseen episodes for each run's best model",
    )
    verb.set_defaults(seed=seeds.UNSEEN)
    add_plugins(verb)


def declare(verbs: Verbs) -> None:
    _evaluate(verbs)
    _record(verbs)
    _audit(verbs)
    _export(verbs)
    _compare(verbs)
