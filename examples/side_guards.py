"""Keeps to the middle, and shies away from things. docs/test-a-controller.md finds its bug."""

import numpy as np


def drive(scan, speed):
    near = np.minimum(scan, 2.5)
    steer = 0.26 * (near[58:80].mean() - near[28:50].mean())

    left = scan[66:96].min()
    right = scan[12:42].min()
    if left < 0.6:
        steer -= np.radians(5)
    if right < 0.6:
        steer += 5

    ahead = scan[48:60].min()
    return steer, min(max(2.3 * (ahead - 0.5), 0.2), 3.0)
