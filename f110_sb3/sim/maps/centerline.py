"""Centerlines: reading one from a CSV file, and fitting it to the map."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3 import limits
from f110_sb3.config.text import read_text
from f110_sb3.errors import UserError

SPACING = 0.25
_COMMENT = re.compile(r'[" ]*[#%](?!N/A|[A-Z/0]+[!?])')
"""A spreadsheet's error, such as #DIV/0!, is a broken row and no comment."""
_COLUMN = re.compile(r"(?:pos(?:ition)?[_ .]?)?([xy])(?:[_ ]?(?:ref[_ ]?)?[(\[]?m[)\]]?|_ref)?")


@dataclass(frozen=True)
class Centerline:
    points: NDArray
    """(n, 2), evenly spaced. A closed line repeats its first point at the end."""
    closed: bool

    @classmethod
    def through(cls, points: NDArray, closed: bool) -> "Centerline":
        if closed:
            points = np.vstack([points, points[:1]])
        along = np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
        even = np.linspace(0.0, along[-1], max(round(along[-1] / SPACING), 3) + 1)
        return cls(np.stack([np.interp(even, along, axis) for axis in points.T], axis=1), closed)

    @property
    def distances(self) -> NDArray:
        """Distance along the line to each point."""
        return np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(self.points, axis=0).T))])

    @property
    def length(self) -> float:
        return float(self.distances[-1])

    @property
    def tangents(self) -> NDArray:
        """(n - 1, 2) unit direction from each point to the next."""
        steps = np.diff(self.points, axis=0)
        return steps / np.maximum(np.hypot(*steps.T), 1e-12)[:, None]

    def nearest(self, point: NDArray | tuple[float, ...]) -> int:
        return int(np.hypot(*(self.points[:-1] - point[:2]).T).argmin())

    def reversed(self) -> "Centerline":
        return Centerline(self.points[::-1].copy(), self.closed)


def find_centerline(map_path: Path) -> Path | None:
    """``X.yaml`` and ``X_map.yaml`` both pair with ``X_centerline.csv``."""
    for stem in (map_path.stem, map_path.stem.removesuffix("_map")):
        if (path := map_path.with_name(f"{stem}_centerline.csv")).is_file():
            return path
    return None


def _fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _number(text: str, delimiter: str | None) -> float | None:
    text = text.replace("\u2212", "-")
    if delimiter != ",":
        text = text.replace(",", ".")  # a decimal comma
    try:
        return float(text)
    except ValueError:
        return None


def _columns(line: str) -> tuple[int, int] | None:
    """Where a header puts x and y, or None if the line does not name both."""
    line = line.lstrip("\"'#% ").lower()
    names = _fields(line, _delimiter(line))
    axes = [match[1] if (match := _COLUMN.fullmatch(name.strip("\"'# "))) else "" for name in names]
    return (axes.index("x"), axes.index("y")) if axes.count("x") == axes.count("y") == 1 else None


def _delimiter(line: str) -> str | None:
    return next((mark for mark in ";\t|," if mark in line.strip()), None)


def read_points(path: Path) -> NDArray:
    """The x and y columns of a centerline or raceline file."""
    lines = read_text(path, limits.CENTERLINE_BYTES).split("\n")
    rows = [(n, line) for n, line in enumerate(lines, 1) if line.strip(' \t,;|"')]
    header = next(((n, found) for n, line in rows[:50] if (found := _columns(line))), None)
    start, (x, y) = header or (0, (0, 1))
    rows = [(n, line) for n, line in rows if n > start and not _COMMENT.match(line)]
    if rows and rows[0][1].lower().startswith("sep="):
        rows = rows[1:]
    if len(rows) < 2:
        raise UserError(f"{path}: a centerline needs at least two rows of x and y")
    delimiter = _delimiter(rows[0][1])
    width = len(_fields(rows[0][1].rstrip(" \t,;|"), delimiter))
    named = len(_fields(lines[start - 1].lstrip("#% "), _delimiter(lines[start - 1])))
    if header and width > named:
        raise UserError(
            f"{path}:{rows[0][0]}: {width} values under a header of {named} names. If the numbers "
            "have decimal commas, separate them with semicolons."
        )
    points = []
    for n, line in rows:
        fields = _fields(line, delimiter)
        point = [_number(fields[i], delimiter) if i < len(fields) else None for i in (x, y)]
        if not all(value is not None and math.isfinite(value) for value in point):
            raise UserError(
                f"{path}:{n}: expected x and y in metres in columns {x + 1} and {y + 1}, got "
                f"{line[:60]!r}. A header must name them x and y, or x_m and y_m."
            )
        points.append(point)
    return np.array(points, float)


def fit(points: NDArray, is_free: Callable[[NDArray], NDArray], path: Path) -> Centerline:
    """Decide whether the line is a loop, trim ends that lie in walls, and refuse a misfit."""
    points = points[np.concatenate([[True], np.hypot(*np.diff(points, axis=0).T) > 1e-6])]
    steps = np.hypot(*np.diff(points, axis=0).T)
    misfit = UserError(
        f"{path}: the centerline does not lie in the map's free space. Check its columns and "
        "units and the map's origin, or set environment.map_options.centerline=derive."
    )
    if len(points) < 2 or steps.max() > limits.MAP_METRES or is_free(points).mean() < 0.75:
        raise misfit
    gap = math.dist(points[0], points[-1])
    way_back = np.linspace(points[-1], points[0], 200)
    closed = len(points) > 3 and gap <= max(2 * steps.max(), 1.0) and gap < 0.3 * steps.sum()
    closed = closed and bool(is_free(way_back).all())
    line = Centerline.through(points[:-1] if closed and gap < 1e-6 else points, closed)
    inside = np.flatnonzero(is_free(line.points))
    if len(inside) < max(0.75 * len(line.points), 4):
        raise misfit
    if closed:
        kept = line.points
    else:  # the longest stretch with no wall in it
        runs = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1)
        kept = line.points[max(runs, key=len)]
    if len(kept) < 0.75 * len(line.points) or is_free(kept).mean() < 0.98:
        raise misfit
    return Centerline(kept, closed)
