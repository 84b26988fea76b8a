"""What several verbs do alike."""

from argparse import Namespace
from pathlib import Path
from typing import TypedDict

import torch

from f110_sb3.api.common import PRETRAINED, default_policy, matchup_for
from f110_sb3.commands.printing import print_table
from f110_sb3.config.layers import parse_assignments
from f110_sb3.evaluation import tables
from f110_sb3.evaluation.matchup import Matchup


class PolicyArguments(TypedDict):
    scenario: str | None
    overrides: dict[str, object]
    algo: str | None
    allow_plugins: bool
    vecnormalize: Path | None


def policy_name(options: Namespace) -> str:
    if options.policy is not None:
        return str(options.policy)
    name = default_policy()
    if name == PRETRAINED:
        print(f"No runs yet: using the shipped {name}")
    else:
        print(f"Using the newest run, {name}")
    return name


def policy_arguments(options: Namespace) -> PolicyArguments:
    """The flags that go with a POLICY, as the API's keyword arguments."""
    return {
        "scenario": options.scenario,
        "overrides": parse_assignments(options.set),
        "algo": options.algo,
        "allow_plugins": options.allow_plugins,
        "vecnormalize": options.vecnormalize,
    }


def matchup_of(options: Namespace, name: str | None = None) -> Matchup:
    torch.set_num_threads(1)  # as in training, so that a logged score is reproduced exactly
    return matchup_for(name or policy_name(options), **policy_arguments(options))


def seeds_of(options: Namespace) -> range:
    return range(options.seed, options.seed + options.episodes)


def print_rows(rows: tables.Rows, headings: tables.Headings | None = None) -> None:
    print_table(tables.titles(rows, headings), tables.cells(rows))
