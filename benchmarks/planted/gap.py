"""A gap follower that brakes for what is in its lane."""

import math

import numpy as np

ANGLES = np.linspace(-2.35, 2.35, 108)[18:90]
SPACING = 4.7 / 107
AHEAD = np.cos(ANGLES)
ASIDE = np.abs(np.sin(ANGLES))


def widest_gap(free):
    edges = np.flatnonzero(free[1:] != free[:-1]).tolist()
    best = (0, 0)
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if end - start > best[1] - best[0]:
            best = (start, end)
    return best


def drive(scan, speed):
    ranges = scan[18:90]
    nearest = int(ranges.argmin())
    bubble = int(math.atan2(0.4, ranges[nearest]) / SPACING)
    free = np.zeros(len(ranges) + 2, bool)
    free[1:-1] = ranges > 1.5
    free[max(nearest - bubble, 0) + 1 : nearest + bubble + 2] = False
    start, end = widest_gap(free)
    if end == start:
        return 0.0, 0.5
    steer = 0.25 * (ANGLES[start] + ANGLES[end - 1])

    wanted = 3.2
    if steer > 0.17:
        wanted = 2.0
    elif steer < -0.17:
        wanted = 1.9
    if ranges[nearest] < 0.4:
        steer -= math.copysign(0.08, ANGLES[nearest])
    room = (ranges * AHEAD)[ranges * ASIDE < 0.25].min(initial=10.0)
    if room < 1.6:
        wanted = min(wanted, 2.5 * (room - 0.5))
    return steer, max(wanted, 0.0)
