"""Opening the POLICY that several workflows take."""

import os
from pathlib import Path

from f110_sb3.api.arguments import Overrides, PathLike
from f110_sb3.evaluation.matchup import Matchup, open_matchup
from f110_sb3.training.run_folder import newest_run

PRETRAINED = "gaplock_general"


def default_policy() -> str:
    """The newest run, or else the shipped attacker."""
    return str(newest_run() or PRETRAINED)


def matchup_for(
    policy: PathLike | None,
    scenario: PathLike | None = None,
    overrides: Overrides | None = None,
    algo: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: PathLike | None = None,
    interface_only: bool = False,
) -> Matchup:
    name = default_policy() if policy is None else os.fspath(policy)
    statistics = None if vecnormalize is None else Path(vecnormalize)
    return open_matchup(name, scenario, overrides, algo, allow_plugins, statistics, interface_only)
