"""The flags of ``attack``."""

from f110_sb3.flags.common import Verbs, add_scenario, add_verb


def declare(verbs: Verbs) -> None:
    verb = add_verb(
        verbs,
        "attack",
        "find out how a controller can be made to fail",
        "the folder to write, or to continue (default: under runs/)",
    )
    verb.add_argument(
        "controller",
        metavar="CONTROLLER",
        help="file.py, file.py:Name, a YAML file, a zip, or a built-in driver such as ftg",
    )
    verb.add_argument("--map", help="a map file or a built-in name (default: the scenario's)")
    verb.add_argument(
        "--minutes", metavar="N", type=float, default=10.0, help="for everything (default: 10)"
    )
    add_scenario(verb)
