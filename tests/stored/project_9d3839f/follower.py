"""A one-car plug-in that keeps globals, arrays and generators of random numbers."""

import random

import numpy as np

CALLS = 0
RECENT = np.zeros(4)


class Follower:
    def __init__(self, speed=2.0, gain=0.25):
        self.speed = speed
        self.gain = gain
        self.rng = np.random.default_rng(5)
        self.smoothed = None

    def __call__(self, scan, speed):
        global CALLS
        CALLS += 1
        ranges = np.minimum(scan, 3.0)
        self.smoothed = ranges if self.smoothed is None else 0.2 * self.smoothed + 0.8 * ranges
        angles = np.linspace(-2.35, 2.35, len(scan))
        right = self.smoothed[(angles > -1.2) & (angles < -0.3)].mean()
        left = self.smoothed[(angles > 0.3) & (angles < 1.2)].mean()
        RECENT[CALLS % 4] = self.gain * (left - right)
        steer = 0.8 * RECENT[CALLS % 4] + 0.2 * RECENT.mean()
        steer += self.rng.normal(0, 0.01) + np.random.normal(0, 0.01)
        return steer, self.speed * min(1.0, 0.5 + CALLS / 20) + random.uniform(0, 0.1)
