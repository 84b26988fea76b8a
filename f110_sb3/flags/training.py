"""The flags of ``train``, ``grid``, ``harden`` and ``convert``."""

from pathlib import Path

from f110_sb3 import limits, seeds
from f110_sb3.flags.common import (
    Verbs,
    add_launcher,
    add_plugins,
    add_scenario,
    add_set,
    add_verb,
    whole,
)


def _train(verbs: Verbs) -> None:
    verb = add_verb(
        verbs, "train", "train a policy", "the run folder (default: a new one under runs/)"
    )
    add_scenario(verb)
    verb.add_argument(
        "--algo",
        help="ppo, td3, sac, dqn, recurrent_ppo, qrdqn, rainbow, a2c, ddpg, tqc or file.py:Name",
    )
    budget = verb.add_mutually_exclusive_group()
    budget.add_argument(
        "--timesteps", metavar="N", type=whole(1), help="decisions to train for, in all"
    )
    budget.add_argument(
        "--episodes", metavar="N", type=whole(1), help="episodes to train for, in all"
    )
    verb.add_argument("--seed", metavar="S", type=whole(0, limits.SEED))
    start = verb.add_mutually_exclusive_group()
    start.add_argument("--resume", metavar="DIR", type=Path, help="continue or extend a run")
    start.add_argument("--checkpoint", metavar="ZIP", help="start a new run from these weights")
    verb.add_argument("--wandb", action="store_true", help="log to Weights & Biases")
    verb.add_argument("--render", action="store_true", help="show training in a window")
    add_plugins(verb)


def _grid(verbs: Verbs) -> None:
    verb = add_verb(
        verbs, "grid", "train every scenario with every algorithm and seed", "default: runs/grid"
    )
    verb.add_argument("--scenario", metavar="NAME_OR_FILE", nargs="+", action="extend")
    add_set(verb)
    verb.add_argument("--algo", nargs="+", action="extend", help="default: each scenario's own")
    verb.add_argument(
        "--seeds", metavar="S", nargs="+", type=whole(0, limits.SEED), default=[0, 1, 2]
    )
    verb.add_argument("--timesteps", metavar="N", type=whole(1))
    add_launcher(verb)


def _harden(verbs: Verbs) -> None:
    verb = add_verb(
        verbs,
        "harden",
        "train attackers and defenders against each other in turn",
        "default: runs/harden",
    )
    add_scenario(verb, "harden")
    verb.add_argument(
        "--rounds", metavar="N", type=whole(1, 100), default=1, help="in all (default: 1)"
    )
    verb.add_argument(
        "--attacker", metavar="POLICY", help="start from this attacker instead of training one"
    )
    verb.add_argument("--timesteps", metavar="N", type=whole(1), help="for each training")
    verb.add_argument(
        "--episodes",
        metavar="N",
        type=whole(1, limits.EPISODES),
        default=500,
        help="for each cell of the table",
    )
    verb.add_argument(
        "--budget",
        metavar="CALLS",
        type=whole(1),
        help="defender calls for each start of the table's search (default: as falsify)",
    )
    verb.set_defaults(seed=seeds.UNSEEN)
    add_plugins(verb)


def _convert(verbs: Verbs) -> None:
    verb = add_verb(verbs, "convert", "translate a scenario of F110_MARL into one of ours")
    verb.add_argument("scenario", metavar="SCENARIO", type=Path, help="an F110_MARL scenario file")
    verb.add_argument("--out", metavar="FILE", type=Path, required=True, help="the file to write")
    verb.add_argument(
        "--checkout",
        metavar="DIR",
        type=Path,
        help="F110_MARL's folder, for its maps and FTG (default: the one that holds SCENARIO)",
    )


def declare(verbs: Verbs) -> None:
    _train(verbs)
    _grid(verbs)
    _harden(verbs)
    _convert(verbs)
