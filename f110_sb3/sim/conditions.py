"""The conditions that `environment.randomize` draws for each episode."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Randomize
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.sim import streams
from f110_sb3.sim.tyres import TYRES


class Categorical:
    """Draws an index for each episode, with chances in proportion to the weights."""

    def __init__(self, stream: str, weights: Sequence[float]) -> None:
        self._stream = stream
        self._thresholds = np.cumsum(np.array(weights) / sum(weights))[:-1]

    def draw(self, seeds: NDArray) -> NDArray:
        if not len(self._thresholds):
            return np.zeros(len(seeds), int)
        return np.searchsorted(self._thresholds, streams.uniforms(seeds, self._stream), "right")


def draw_level(
    seeds: NDArray, stream: str, bounds: tuple[float, float], given: NDArray | None
) -> NDArray:
    """A value in the range for each seed, except where ``given`` has a number."""
    drawn = streams.between(seeds, stream, bounds)
    if given is None:
        return drawn
    if (given > bounds[1]).any():  # buffers are sized for the range
        raise ValueError(f"{stream} cannot be set above its range, {bounds}")
    return np.where(np.isnan(given), drawn, given)


class Conditions:
    def __init__(self, randomize: Randomize) -> None:
        self.ranges = randomize.model_dump(exclude_none=True, exclude={"tyre", "handling"})
        self._choices: dict[str, NDArray] = {}
        """For each vehicle field that is drawn from a list, its value in each entry."""
        weights = [1.0] * len(randomize.tyres)
        if randomize.tyres:
            self._choices["tyre"] = np.array([TYRES.index(tyre) for tyre in randomize.tyres])
        if handling := randomize.handling:
            self._choices["a_max"] = np.array([entry.a_max for entry in handling])
            self._choices["steering_lag"] = np.array([entry.steering_lag for entry in handling])
            weights = [entry.weight for entry in handling]
        self._categorical = Categorical("tyre", weights or [1.0])

    def draw(
        self, world: NDArray, vehicle: NDArray, ids: NDArray, given: Mapping[str, NDArray]
    ) -> None:
        """Write into the (N,) WORLD and (N, cars) VEHICLE records of the worlds ``ids``."""
        seeds = world["seed"][ids]
        for name, bounds in self.ranges.items():
            drawn = draw_level(seeds, name, bounds, given.get(name))
            field = "mu" if name == "friction" else name
            if field in Vehicle.model_fields:
                vehicle[field][ids] = drawn[:, None]
            else:
                world[field][ids] = drawn
        if self._choices:
            entries = self._categorical.draw(seeds)
            for field, values in self._choices.items():
                vehicle[field][ids] = values[entries, None]
