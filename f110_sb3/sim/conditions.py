"""The conditions that `environment.randomize` draws for each episode."""

from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Randomize
from f110_sb3.sim import streams


class Conditions:
    def __init__(self, randomize: Randomize) -> None:
        self._ranges = randomize.model_dump(exclude_none=True)

    def draw(self, world: NDArray, vehicle: NDArray, ids: NDArray, seeds: NDArray) -> None:
        """Write into the (N,) WORLD and (N, cars) VEHICLE records of the worlds ``ids``."""
        for name, bounds in self._ranges.items():
            drawn = streams.between(seeds, name, bounds)
            if name == "friction":
                vehicle["mu"][ids] = drawn[:, None]
            else:
                world[name][ids] = drawn
