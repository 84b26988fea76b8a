"""95% confidence intervals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

_Z = 1.959963984540054


def wilson(wins: int, episodes: int) -> list[float]:
    centre = wins + _Z**2 / 2
    spread = _Z * math.sqrt(wins * (episodes - wins) / episodes + _Z**2 / 4)
    low, high = ((centre + sign * spread) / (episodes + _Z**2) for sign in (-1, 1))
    return [low if wins else 0.0, high if wins < episodes else 1.0]


def paired_difference(ours: Sequence[bool], theirs: Sequence[bool]) -> dict[str, object]:
    """The difference of two success rates on the same seeds (Agresti and Min, 2005)."""
    only_ours = sum(a and not b for a, b in zip(ours, theirs, strict=True))
    only_theirs = sum(b and not a for a, b in zip(ours, theirs, strict=True))
    count, gap = len(ours) + 2, only_ours - only_theirs
    spread = _Z * math.sqrt(only_ours + only_theirs + 1 - gap**2 / count) / count
    interval = [max(gap / count - spread, -1.0), min(gap / count + spread, 1.0)]
    return {"difference": gap / len(ours), "interval": interval}


def mean_interval(samples: NDArray) -> tuple[NDArray, NDArray]:
    """The mean over axis 0 and the half-width of Student's interval; NaN for one sample."""
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, special.stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)


def span(interval: Sequence[float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"
