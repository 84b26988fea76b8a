"""An ordinary one-car controller. In a scenario: ``algorithm: wall_follower.py:WallFollower``."""

import numpy as np
from numpy.typing import NDArray


class WallFollower:
    """Keeps to the middle by balancing the ranges ahead-left and ahead-right.

    Every episode gets a new instance, so what it remembers needs no clearing.
    """

    def __init__(self, speed: float = 2.5, gain: float = 0.25, fov: float = 4.7) -> None:
        self.speed = speed
        self.gain = gain
        self.fov = fov
        self.steer = 0.0

    def __call__(self, scan: NDArray, speed: float) -> tuple[float, float]:
        """``scan`` is in metres, from right to left. Returns (steer in rad, speed in m/s)."""
        angles = np.linspace(-self.fov / 2, self.fov / 2, len(scan))
        ranges = np.minimum(scan, 3.0)
        right = ranges[(angles > -1.2) & (angles < -0.3)].mean()
        left = ranges[(angles > 0.3) & (angles < 1.2)].mean()
        self.steer = 0.2 * self.steer + 0.8 * self.gain * (left - right)
        return self.steer, self.speed * (0.6 if abs(self.steer) > 0.2 else 1.0)
