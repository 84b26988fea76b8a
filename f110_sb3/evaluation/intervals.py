"""95% confidence intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEVEL = 0.95
Z = 1.959963984540054
_FEW_DISAGREEMENTS = 10


def wilson(wins: float, episodes: float) -> list[float]:
    centre = wins + Z**2 / 2
    spread = Z * math.sqrt(max(wins * (episodes - wins), 0) / episodes + Z**2 / 4)
    low = (centre - spread) / (episodes + Z**2)
    high = (centre + spread) / (episodes + Z**2)
    return [low if wins else 0.0, high if wins < episodes else 1.0]


def paired_difference(
    ours: Sequence[bool], theirs: Sequence[bool], distinct: int | None = None
) -> dict[str, object]:
    """The difference of two success rates on the same seeds, of which ``distinct`` differ.

    The interval is Agresti and Min's (2005), which adds half an episode to each kind of
    disagreement. That is too little where there are few, so a whole one is added there.
    """
    only_ours = sum(a and not b for a, b in zip(ours, theirs, strict=True))
    only_theirs = sum(b and not a for a, b in zip(ours, theirs, strict=True))
    weight = (distinct or len(ours)) / len(ours)
    count = weight * len(ours) + 2
    gap = weight * (only_ours - only_theirs)
    disagreements = weight * (only_ours + only_theirs)
    added = 2 if disagreements < _FEW_DISAGREEMENTS else 1
    spread = Z * math.sqrt(disagreements + added - gap**2 / count) / count
    interval = [max(gap / count - spread, -1.0), min(gap / count + spread, 1.0)]
    return {"difference": (only_ours - only_theirs) / len(ours), "interval": interval}


def _chance_between(seeds: int, skipped: int) -> float:
    """The probability that the true median lies among the seeds, less ``skipped`` at each end."""
    return 1 - 2 * sum(math.comb(seeds, below) for below in range(skipped + 1)) / 2**seeds


class Median(NamedTuple):
    value: NDArray
    low: NDArray
    high: NDArray
    confidence: float
    """That the interval holds the median of all possible seeds. Six are needed for 95%."""


def median_over_seeds(rates: ArrayLike, intervals: ArrayLike) -> Median:
    """The median of each seed's success rate, on axis 0. ``intervals`` has a last axis of two.

    Seeds may fail outright, so nothing is assumed of their spread. The interval runs from the
    lower end of a poor seed's own interval to the upper end of a good one's. It therefore holds
    the median of these very models, whatever its confidence for others.
    """
    ordered = np.sort(np.asarray(intervals, float), axis=0)
    seeds = len(ordered)
    skipped = 0
    while _chance_between(seeds, skipped + 1) >= LEVEL:
        skipped += 1
    return Median(
        value=np.median(np.asarray(rates, float), axis=0),
        low=ordered[skipped, ..., 0],
        high=ordered[-1 - skipped, ..., 1],
        confidence=min(_chance_between(seeds, skipped), LEVEL),
    )


def span(interval: Sequence[float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"
