"""An observation term. In a scenario:

observation: {closing: {type: closing_observation.py:ClosingSpeed}}
"""

from typing import Any

from numpy.typing import NDArray


class ClosingSpeed:
    """How much faster the target is than this car."""

    size, low, high = 1, -1.0, 1.0

    def __init__(self, full_scale: float = 4.0) -> None:
        self.full_scale = full_scale

    def __call__(self, state: Any, car: int) -> NDArray:
        return ((state.target.speed - state.speed) / self.full_scale)[:, None]
