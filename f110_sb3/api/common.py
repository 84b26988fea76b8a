"""What several workflows do alike: checking their arguments, and opening a POLICY."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch

from f110_sb3 import limits, seeds
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import Matchup, open_matchup
from f110_sb3.training.run_folder import newest_run

PathLike = str | os.PathLike[str]
Overrides = Mapping[str, object]
PRETRAINED = "gaplock_general"


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UserError(f"{name} must be a whole number, not {value!r}")
    if not low <= value.__index__() <= high:
        raise UserError(f"{name} must be from {low} to {high:,}, not {value}")
    return int(value.__index__())


def seed_range(seed: int, episodes: int) -> range:
    first = whole_number("seed", seed, 0, seeds.LAST)
    return range(first, first + whole_number("episodes", episodes, 1, limits.EPISODES))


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


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """As in training, so that a logged score is reproduced exactly. Also a decorator."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
