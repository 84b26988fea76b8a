"""A reward term. In a scenario: ``reward: {squeeze: {type: wall_gap_reward.py:Squeeze}}``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Squeeze:
    """Pays up to ``bonus`` a second while the target is within ``reach`` metres of a wall."""

    def __init__(self, bonus: float = 0.05, reach: float = 0.8) -> None:
        self.bonus, self.reach = bonus, reach

    def __call__(self, state: Any) -> NDArray:
        return self.bonus * np.clip(1 - state.target.wall_clearance / self.reach, 0, 1)

    def best(self, seconds: float) -> float:
        """Optional. It lets `check` weigh this term against a win."""
        return self.bonus * seconds
