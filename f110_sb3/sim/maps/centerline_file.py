"""Reading the points of a centerline from a CSV file."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3 import limits
from f110_sb3.config.text import read_text
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.centerline import step_lengths

_COMMENT = re.compile(r'[" ]*[#%](?!N/A|[A-Z/0]+[!?])')
"""A spreadsheet's error, such as #DIV/0!, is a broken row and no comment."""
_COLUMN = re.compile(r"(?:pos(?:ition)?[_ .]?)?([xy])(?:[_ ]?(?:ref[_ ]?)?[(\[]?m[)\]]?|_ref)?")


class _Row(NamedTuple):
    number: int
    text: str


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


def _header(rows: list[_Row]) -> tuple[_Row, tuple[int, int]] | None:
    """The row that names the columns, and where it puts x and y."""
    for row in rows[:50]:
        if columns := _columns(row.text):
            return row, columns
    if rows and re.fullmatch(r"[,;\t]0[,;\t]1([,;\t]\d+)*", rows[0].text):
        return rows[0], (1, 2)  # pandas numbers unnamed columns, and writes its index first
    return None


def _starts_with_numbers_for_names(first_row: str, points: NDArray) -> bool:
    """``0,1`` is pandas' header, unless the next points carry on from it."""
    if len(points) < 10 or not re.fullmatch(r"0[,;\t]1([,;\t]\d+)*", first_row):
        return False
    steps = step_lengths(points)
    return bool(steps[0] > 2 * steps[1:].max())


def read_points(path: Path) -> NDArray:
    """The x and y columns of a centerline or raceline file."""
    lines = read_text(path, limits.CENTERLINE_BYTES).split("\n")
    rows = [_Row(number, text) for number, text in enumerate(lines, 1) if text.strip(' \t,;|"')]
    header, (x, y) = _header(rows) or (None, (0, 1))
    if header is not None:
        rows = rows[rows.index(header) + 1 :]
    rows = [row for row in rows if not _COMMENT.match(row.text)]
    if rows and rows[0].text.lower().startswith("sep="):
        rows = rows[1:]
    if len(rows) < 2:
        raise UserError(f"{path}: a centerline needs at least two rows of x and y")
    delimiter = _delimiter(rows[0].text)
    if header is not None:
        width = len(_fields(rows[0].text.rstrip(" \t,;|"), delimiter))
        named = len(_fields(header.text.lstrip("#% "), _delimiter(header.text)))
        if width > named:
            raise UserError(
                f"{path}:{rows[0].number}: {width} values under a header of {named} names. If the "
                "numbers have decimal commas, separate them with semicolons."
            )
    values = []
    for row in rows:
        fields = _fields(row.text, delimiter)
        point = [_number(fields[i], delimiter) if i < len(fields) else None for i in (x, y)]
        if not all(value is not None and math.isfinite(value) for value in point):
            raise UserError(
                f"{path}:{row.number}: expected x and y in metres in columns {x + 1} and {y + 1}, "
                f"got {row.text[:60]!r}. A header must name them x and y, or x_m and y_m."
            )
        values.append(point)
    points = np.array(values, float)
    return points[1:] if _starts_with_numbers_for_names(rows[0].text, points) else points
