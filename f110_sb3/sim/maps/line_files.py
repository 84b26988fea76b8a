"""Reading centerlines and racelines from CSV files, as people and their programs save them."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from f110_sb3 import limits
from f110_sb3.config.text import read_text
from f110_sb3.errors import UserError, warn
from f110_sb3.sim.maps.centerline import Centerline, step_lengths

RACELINE = ("s", "x", "y", "heading", "curvature", "speed", "acceleration")
"""The columns of a raceline, in the order of f1tenth_racetracks. The last may be missing."""
_SPELLINGS = {
    "s": ("s|dist|distance", "m"),
    "x": ("(pos(ition)?[_ .]?)?x", "m"),
    "y": ("(pos(ition)?[_ .]?)?y", "m"),
    "heading": ("psi|yaw|heading|theta", "rad"),
    "curvature": ("kappa|curvature", "radpm|rad/m|1/m"),
    "speed": ("vx?|vel|velocity|speed", "mps|m/s"),
    "acceleration": ("ax?|acc|accel|acceleration", r"mps2|m/s\^?2"),
}
"""For each quantity, patterns for its names and for its unit."""
_HEADINGS = {
    quantity: re.compile(rf"({names})([_ ]?(ref|racetraj))?([_ ]?[(\[]?({units})[)\]]?)?")
    for quantity, (names, units) in _SPELLINGS.items()
}
_COMMENT = re.compile(r'[" ]*[#%](?!N/A|[A-Z/0]+[!?])')
"""A spreadsheet's error, such as #DIV/0!, is a broken row and no comment."""
_ON_THE_TRACK = 3.0
"""m. A raceline's direction is judged where it is this near the centerline, and for this long."""


class _Row(NamedTuple):
    number: int
    text: str


def find_line(map_path: Path, kind: str) -> Path | None:
    """``X.yaml`` and ``X_map.yaml`` both pair with ``X_centerline.csv`` or ``X_raceline.csv``."""
    for stem in (map_path.stem, map_path.stem.removesuffix("_map")):
        if (path := map_path.with_name(f"{stem}_{kind}.csv")).is_file():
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


def _delimiter(line: str) -> str | None:
    return next((mark for mark in ";\t|," if mark in line.strip()), None)


def _quantities(line: str) -> list[str | None]:
    """What each column holds, if the line is a header."""
    line = line.lstrip("#% ").lower()
    if re.fullmatch(r'"[^"]+"[,;\t]*', line):  # a spreadsheet has quoted the whole line
        line = line.strip('",;\t')
    names = [name.strip("\"'#% ") for name in _fields(line, _delimiter(line))]
    return [next((q for q, form in _HEADINGS.items() if form.fullmatch(n)), None) for n in names]


class _Table:
    """A file's rows, and the quantity that each column holds.

    A header, even in a comment, is a line that names x and y. Without one, the columns are taken
    to be the ``usual`` ones.
    """

    def __init__(self, path: Path, usual: Sequence[str]) -> None:
        self.path = path
        lines = read_text(path, limits.CENTERLINE_BYTES).split("\n")
        rows = [_Row(number, text) for number, text in enumerate(lines, 1) if text.strip(' \t,;|"')]
        self.columns: list[str | None] = list(usual)
        self.header = next((row for row in rows[:50] if self._names_x_and_y(row)), None)
        if self.header is not None:
            self.columns = _quantities(self.header.text)
            rows = rows[rows.index(self.header) + 1 :]
        elif rows and re.fullmatch(r"[,;\t]0[,;\t]1([,;\t]\d+)*", rows[0].text):
            # pandas numbers unnamed columns, and writes its index first
            self.columns.insert(0, None)
            rows = rows[1:]
        rows = [row for row in rows if not _COMMENT.match(row.text)]
        self.rows = rows[1:] if rows and rows[0].text.lower().startswith("sep=") else rows
        if len(self.rows) < 2:
            raise UserError(f"{path}: a line needs at least two rows of x and y")

        first = self.rows[0]
        self._delimiter = _delimiter(first.text)
        self.width = len(_fields(first.text.rstrip(" \t,;|"), self._delimiter))
        if self.header is not None and self.width > len(self.columns):
            raise UserError(
                f"{path}:{first.number}: {self.width} values under a header of {len(self.columns)} "
                "names. If the numbers have decimal commas, separate them with semicolons."
            )
        if self.header is None and self._starts_with_numbers_for_names():
            self.rows = self.rows[1:]

    @staticmethod
    def _names_x_and_y(row: _Row) -> bool:
        quantities = _quantities(row.text)
        return quantities.count("x") == quantities.count("y") == 1

    def _starts_with_numbers_for_names(self) -> bool:
        """``0,1`` is pandas' header, unless the next points carry on from it."""
        if len(self.rows) < 10 or not re.fullmatch(r"0[,;\t]1([,;\t]\d+)*", self.rows[0].text):
            return False
        steps = step_lengths(self.read(["x", "y"]))
        return bool(steps[0] > 2 * steps[1:].max())

    def read(self, quantities: Sequence[str]) -> NDArray:
        """(rows, len(quantities)) finite numbers."""
        indices = [self._index(quantity) for quantity in quantities]
        values = []
        for row in self.rows:
            fields = _fields(row.text, self._delimiter)
            numbers = [_number(fields[i], self._delimiter) for i in indices if i < len(fields)]
            values.append([n for n in numbers if n is not None and math.isfinite(n)])
            if len(values[-1]) < len(indices):
                raise UserError(
                    f"{self.path}:{row.number}: expected {', '.join(quantities)} as numbers in "
                    f"columns {', '.join(str(i + 1) for i in indices)}, got {row.text[:60]!r}. "
                    "A header must name the columns, as x and y or x_m and y_m."
                )
        return np.array(values, float)

    def _index(self, quantity: str) -> int:
        if self.columns.count(quantity) == 1:
            return self.columns.index(quantity)
        place = f"{self.path}:{self.header.number if self.header else 1}"
        usual = RACELINE.index(quantity)
        is_in_usual_order = self.columns[1:3] == ["x", "y"] and usual < len(self.columns)
        if quantity not in self.columns and is_in_usual_order and self.columns[usual] is None:
            warn(f"{place}: column {usual + 1} has an unknown name, and is read as {quantity}")
            return usual
        raise UserError(f"{place}: the header must name one column {quantity}, in SI units")


def read_points(path: Path) -> NDArray:
    """The x and y columns of a centerline or raceline file."""
    return _Table(path, ("x", "y")).read(["x", "y"])


def read_raceline(path: Path, quantities: Sequence[str] | None = None) -> NDArray:
    """Some columns of a raceline. By default all of ``RACELINE`` that it has, in that order."""
    table = _Table(path, RACELINE)
    if table.header is None:
        s, x, y = table.read(["s", "x", "y"]).T
        if not math.isclose(s[-1] - s[0], np.hypot(np.diff(x), np.diff(y)).sum(), rel_tol=0.2):
            warn(f"{path} has no header, and its columns do not look like {', '.join(RACELINE)}")
    if quantities is None:
        has_all = "acceleration" in table.columns[: table.width]
        quantities = RACELINE if has_all else RACELINE[:-1]
    return table.read(quantities)


def require_same_direction(path: Path, centerline: Centerline) -> None:
    """Refuse a raceline that runs against the centerline, along which the cars start."""
    points = _Table(path, RACELINE).read(["x", "y"])
    apart, nearest = KDTree(centerline.points[:-1]).query(points[:-1])
    gains = (np.diff(points, axis=0) * centerline.tangents[nearest]).sum(axis=1)
    if gains[apart < _ON_THE_TRACK].sum() < -_ON_THE_TRACK:
        raise UserError(
            f"{path} runs against the map's centerline, so the car would start backwards. Switch "
            "environment.map_options.reverse, as in --set environment.map_options.reverse=true"
        )
