"""The line along the middle of a track."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SPACING = 0.25


def step_lengths(points: NDArray) -> NDArray:
    return np.hypot(*np.diff(points, axis=0).T)


def distances_along(points: NDArray) -> NDArray:
    return np.concatenate([[0.0], np.cumsum(step_lengths(points))])


@dataclass(frozen=True)
class Centerline:
    points: NDArray
    """(n, 2), evenly spaced. A closed line repeats its first point at the end."""
    closed: bool

    @classmethod
    def through(cls, points: NDArray, closed: bool) -> "Centerline":
        if closed:
            points = np.vstack([points, points[:1]])
        along = distances_along(points)
        even = np.linspace(0.0, along[-1], max(round(along[-1] / SPACING), 3) + 1)
        return cls(np.stack([np.interp(even, along, axis) for axis in points.T], axis=1), closed)

    @property
    def distances(self) -> NDArray:
        """Distance along the line to each point."""
        return distances_along(self.points)

    @property
    def length(self) -> float:
        return float(self.distances[-1])

    @property
    def tangents(self) -> NDArray:
        """(n - 1, 2) unit direction from each point to the next."""
        steps = np.diff(self.points, axis=0)
        return steps / np.maximum(np.hypot(*steps.T), 1e-12)[:, None]

    def curvatures(self, span: float) -> NDArray:
        """(n - 1,) in 1/m, positive to the left: the mean over ``span`` m around each piece."""
        headings = self.tangents @ (1, 1j)
        half = max(round(span / 2 / SPACING), 1)
        padded = np.pad(headings, half, "wrap" if self.closed else "edge")
        turned = np.unwrap(np.angle(padded))
        return (turned[2 * half :] - turned[: -2 * half]) * len(headings) / (2 * half * self.length)

    def nearest(self, point: NDArray | tuple[float, ...]) -> int:
        return int(np.hypot(*(self.points[:-1] - point[:2]).T).argmin())

    def reversed(self) -> "Centerline":
        return Centerline(self.points[::-1].copy(), self.closed)
