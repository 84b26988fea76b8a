"""The conditions that `environment.randomize` draws for each episode."""

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.environment import Randomize
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.sim import streams
from f110_sb3.sim.tyres import TYRES


class Conditions:
    def __init__(self, randomize: Randomize) -> None:
        self._ranges = randomize.model_dump(exclude_none=True, exclude={"tyre"})
        self._tyres = np.array([TYRES.index(tyre) for tyre in randomize.tyre or ()])

    def draw(self, world: NDArray, vehicle: NDArray, ids: NDArray, seeds: NDArray) -> None:
        """Write into the (N,) WORLD and (N, cars) VEHICLE records of the worlds ``ids``."""
        for name, bounds in self._ranges.items():
            drawn = streams.between(seeds, name, bounds)
            field = "mu" if name == "friction" else name
            if field in Vehicle.model_fields:
                vehicle[field][ids] = drawn[:, None]
            else:
                world[field][ids] = drawn
        if len(self._tyres):
            picked = (streams.uniforms(seeds, "tyre") * len(self._tyres)).astype(int)
            vehicle["tyre"][ids] = self._tyres[picked, None]
