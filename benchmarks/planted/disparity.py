"""A disparity extender with a guard for each side."""

import math

import numpy as np

ANGLES = np.linspace(-2.35, 2.35, 108)[18:90]
SPACING = 4.7 / 107
HALF_WIDTH = 0.42


def extend(ranges):
    safe = np.minimum(ranges, 3.5)
    for beam in np.flatnonzero(np.abs(ranges[1:] - ranges[:-1]) > 0.35).tolist():
        right, left = float(ranges[beam]), float(ranges[beam + 1])
        count = math.ceil(math.atan2(HALF_WIDTH, min(right, left)) / SPACING)
        if right < left:
            covered = safe[beam + 1 : beam + 1 + count]
        else:
            covered = safe[max(beam + 1 - count, 0) : beam + 1]
        np.minimum(covered, min(right, left), out=covered)
    return safe


def drive(scan, speed):
    ranges = scan[18:90]
    safe = extend(ranges)
    deepest = np.flatnonzero(safe > safe.max() - 0.1)
    steer = 0.5 * ANGLES[deepest[len(deepest) // 2]]

    right = scan[10:38].min()
    left = scan[70:98].min()
    if left < 0.5:
        steer = min(steer, 0.8 * (left - 0.42))
    if right < 0.5:
        steer = max(steer, 0.8 * (0.42 - right))

    ahead = scan[50:58].min()
    wanted = 3.4
    if ahead < 2.5:
        wanted = max(1.7 * (ahead - 0.5), 0.3)
    if abs(steer) > 0.25:
        wanted = min(wanted, 2.0)
    return steer, wanted
