"""One plug-in of each kind, all with memory."""

import collections

import numpy as np


def _balance(scans):
    near = np.minimum(scans, 3.0)
    return near[..., 61:81].mean(axis=-1) - near[..., 27:47].mean(axis=-1)


class Smoother:
    def __init__(self, size):
        self.value = np.zeros(size)


class BatchedFollower:
    def __init__(self, speed: float = 2.5):
        self.speed = speed

    def setup(self, state):
        self.state = state
        self.smoother = Smoother(state.n)
        self.calls = np.zeros(state.n, int)

    def reset(self, ids):
        self.smoother.value[ids] = 0.0
        self.calls[ids] = 0

    def act(self, state):
        self.calls += 1
        self.smoother.value += 0.5 * (0.3 * _balance(state.scan) - self.smoother.value)
        speed = self.speed * np.minimum(self.calls / 12, 1.0)
        return np.stack([self.smoother.value, speed], axis=1)


class OneCarFollower:
    def __init__(self, speed: float = 2.5):
        self.speed = speed
        self.history = collections.deque(maxlen=3)
        self.generator = np.random.default_rng(0)
        self.counts = {"calls": 0}
        self.last = np.zeros(2)

    def __call__(self, scan, speed):
        self.counts["calls"] += 1
        self.history.append(float(0.3 * _balance(scan) + self.generator.normal(0, 0.02)))
        wanted = [np.mean(self.history), self.speed * min(self.counts["calls"] / 12, 1.0)]
        self.last = 0.3 * self.last + 0.7 * np.array(wanted)
        return self.last[0], self.last[1]


def plain(scan, speed, gain: float = 0.3):
    return gain * _balance(scan), 2.0


class Closest:
    """A reward for the nearest that the car has been to its target in this episode."""

    def setup(self, state):
        self.nearest = np.zeros(state.n)

    def reset(self, ids):
        self.nearest[ids] = 10.0

    def __call__(self, state):
        np.minimum(self.nearest, state.distance, out=self.nearest)
        return 0.05 / (self.nearest + 0.5)


class StartingGap:
    """An observation of the distance at which the episode began."""

    size, low, high = 1, 0.0, 1.0

    def setup(self, state):
        self.state = state
        self.gap = np.zeros(state.n)

    def reset(self, ids):
        self.gap[ids] = self.state.distance[ids]

    def __call__(self, state, car):
        return self.gap[:, None] / 4
