"""How hard a defender is to break, in a few figures. Hardening and tuning are judged by them."""

import collections
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from f110_sb3.config.schema import Scenario
from f110_sb3.monitors.kinds import MOST_SEVERE_FIRST, Kind
from f110_sb3.search import DEFAULT_BUDGET
from f110_sb3.search.report import median_calls
from f110_sb3.search.search import Method, Search, SearchSettings, Start


@dataclass(frozen=True)
class Breakage:
    starts: int
    broken: int
    """Starts from which a failure was found."""
    fails_alone: int
    """Starts that were not searched, because the defender fails there with no attacker."""
    kinds: dict[str, int]
    """The broken starts, by the first failure found."""
    median_calls: float | None
    """To a failure, over all the starts searched. None unless over half of them were broken."""
    mean_calls: float
    """Spent on a start, whether or not it was broken."""
    budget: int


def first_failures(
    scenario: Scenario,
    seeds: Sequence[int],
    budget: int,
    kinds: Sequence[Kind] = MOST_SEVERE_FIRST,
    method: Method = Method.TREE,
) -> list[Start]:
    """Search afresh from each seed, up to its first failure. Nothing is written or printed."""
    settings = SearchSettings(budget, tuple(kinds), method, any_will_do=True)
    with Search(scenario, settings, len(seeds)) as search:
        return [start for some in search.rounds(seeds) for start in some if start.finished]


def breakage(
    scenario: Scenario,
    seeds: Sequence[int],
    budget: int = DEFAULT_BUDGET,
    kinds: Sequence[Kind] = MOST_SEVERE_FIRST,
    method: Method = Method.TREE,
) -> Breakage:
    """Sum up ``first_failures``."""
    starts = first_failures(scenario, seeds, budget, kinds, method)
    searched = [start for start in starts if not start.fails_alone]
    needed = [start.calls for start in searched if start.found]
    return Breakage(
        starts=len(starts),
        broken=len(needed),
        fails_alone=len(starts) - len(searched),
        kinds=dict(collections.Counter(kind.value for start in starts for kind in start.found)),
        median_calls=median_calls(needed, len(searched)),
        mean_calls=statistics.fmean(start.calls for start in starts),
        budget=budget,
    )
