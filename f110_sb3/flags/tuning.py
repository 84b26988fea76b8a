"""The flags of ``tune``."""

from f110_sb3 import limits
from f110_sb3.flags.common import Verbs, add_launcher, add_plugins, add_scenario, add_verb, whole


def _tune(verbs: Verbs) -> None:
    verb = add_verb(
        verbs, "tune", "search for better settings", "the study folder (default: under studies/)"
    )
    add_scenario(verb)
    verb.add_argument("--algo", help="the algorithm to tune")
    verb.add_argument(
        "--objective",
        choices=("wins", "time"),
        default="wins",
        help="the best rate of wins (default), or the CPU seconds to 95%% of them",
    )
    verb.add_argument(
        "--trials", metavar="N", type=whole(1), help="trials to add (default: the search space's)"
    )
    verb.add_argument(
        "--timesteps", metavar="N", type=whole(1), help="per trial (default: the search space's)"
    )
    verb.add_argument(
        "--space", metavar="NAME_OR_FILE", help="a search space (default: the algorithm's)"
    )
    verb.add_argument(
        "--seeds", metavar="N", type=whole(1, 100), default=1, help="training seeds per trial"
    )
    verb.add_argument(
        "--finalists",
        metavar="N",
        type=whole(1, 100),
        default=3,
        help="best trials to try again on fresh seeds",
    )
    verb.add_argument(
        "--seed", metavar="S", type=whole(0, limits.SEED), help="seeds the sampler and the trials"
    )
    verb.add_argument(
        "--against", metavar="POLICY", help="tune the scripted defender against this attacker"
    )
    verb.add_argument(
        "--budget",
        metavar="CALLS",
        type=whole(1),
        help="with --against: defender calls for each start of the search (default: as falsify)",
    )
    verb.add_argument(
        "--storage", metavar="URL", help="a database URL (default: SQLite in the folder)"
    )
    add_plugins(verb)
    add_launcher(verb)


def declare(verbs: Verbs) -> None:
    _tune(verbs)
