"""Random numbers that are a pure function of an episode's seed.

A draw is addressed by (seed, stream, index), so there is no generator state to save, and removing
one car changes nothing that the others draw.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from f110_sb3.seeds import TRAINING
from f110_sb3.sim.jit import kernel


def stream(name: str) -> int:
    """The number of a named stream."""
    return zlib.crc32(name.encode())


@kernel
def _mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 step (Steele, Lea and Flood, 2014)."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def bits(seed: int, source: int, index: int) -> int:
    """53 random bits."""
    mixed = _mix(_mix(_mix(np.uint64(seed)) ^ np.uint64(source)) ^ np.uint64(index))
    return np.int64(mixed >> np.uint64(11))  # type: ignore[return-value]


@kernel
def uniform(seed: int, source: int, index: int) -> float:
    return float(bits(seed, source, index) / 2.0**53)


@kernel
def _fill(seeds: NDArray, source: int, indices: NDArray, out: NDArray) -> None:
    for i in range(len(seeds)):
        out[i] = uniform(seeds[i], source, indices[i])


def uniforms(seeds: NDArray, name: str, indices: NDArray | None = None) -> NDArray:
    """One draw in [0, 1) for each seed."""
    out = np.empty(len(seeds))
    indices = np.zeros(len(seeds), np.int64) if indices is None else np.array(indices, np.int64)
    _fill(np.array(seeds, np.int64), stream(name), indices, out)
    return out


def between(seeds: NDArray, name: str, bounds: tuple[float, float]) -> NDArray:
    return bounds[0] + (bounds[1] - bounds[0]) * uniforms(seeds, name)


@kernel
def normal_pair(seed: int, source: int, index: int) -> tuple[float, float]:
    """Two independent standard normal draws."""
    radius = math.sqrt(-2.0 * math.log1p(-uniform(seed, source, 2 * index)))
    angle = math.tau * uniform(seed, source, 2 * index + 1)
    return radius * math.cos(angle), radius * math.sin(angle)


_NEXT_EPISODE = stream("next episode")


@kernel
def _follow(seeds: NDArray) -> None:
    for i in range(len(seeds)):
        seeds[i] = int(uniform(seeds[i], _NEXT_EPISODE, 0) * 2.0**52) + TRAINING


def following(seeds: NDArray) -> NDArray:
    """The seed of each world's next episode."""
    later = np.array(seeds, np.int64)
    _follow(later)
    return later


class Categorical:
    """Draws an index for each episode, with chances in proportion to the weights."""

    def __init__(self, stream: str, weights: Sequence[float]) -> None:
        self._stream = stream
        self._thresholds = np.cumsum(np.array(weights) / sum(weights))[:-1]

    def draw(self, seeds: NDArray) -> NDArray:
        if not len(self._thresholds):
            return np.zeros(len(seeds), int)
        return np.searchsorted(self._thresholds, uniforms(seeds, self._stream), "right")


def draw_level(
    seeds: NDArray, stream: str, bounds: tuple[float, float], given: NDArray | None
) -> NDArray:
    """A value in the range for each seed, except where ``given`` has a number."""
    drawn = between(seeds, stream, bounds)
    if given is None:
        return drawn
    if (given > bounds[1]).any():  # buffers are sized for the range
        raise ValueError(f"{stream} cannot be set above its range, {bounds}")
    return np.where(np.isnan(given), drawn, given)
