"""Keeps between the walls, follows a car ahead, and passes it on the side with more room."""

import numpy as np

ANGLES = np.linspace(-2.35, 2.35, 108)
AHEAD = np.cos(ANGLES[24:84])
ASIDE = np.abs(np.sin(ANGLES[24:84]))


class Corridor:
    def __init__(self):
        self.error = 0.0
        self.side = 0
        self.passing = 0

    def choose_side(self, scan):
        if scan[56:70].sum() > scan[38:52].sum():
            return 1
        return -1

    def __call__(self, scan, speed):
        near = np.minimum(scan, 2.5)
        error = float(near[58:80].sum() - near[28:50].sum()) / 22
        steer = 0.26 * error + 0.05 * (error - self.error)
        self.error = error

        front = scan[24:84]
        room = float((front * AHEAD)[front * ASIDE < 0.24].min(initial=10.0))
        if room < 1.4:
            self.side = self.choose_side(scan)
            self.passing = 2
        if self.passing:
            self.passing -= 1
            steer += 0.1 * self.side

        left = float(scan[72:96].min())
        right = float(scan[12:36].min())
        if left < 0.45:
            steer -= 0.9 * (0.5 - left)
        if right < 0.45:
            steer += 0.9 * (0.5 - right)

        wanted = 3.0
        if room < 1.8:
            wanted = min(wanted, 2.3 * (room - 0.5))
        return steer, max(wanted, 0.2)
