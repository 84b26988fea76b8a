"""Writing rows of figures as Markdown, as CSV and on the terminal.

A value's type says how it is shown.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from f110_sb3.config.text import spreadsheet_text
from f110_sb3.evaluation.intervals import span

Rows = Sequence[Mapping[str, object]]
Headings = Mapping[str, str]
"""What people read in place of some columns' names. A CSV file keeps the names."""


class Share(float):
    """A number from 0 to 1 that people read as a percentage."""


class Interval(NamedTuple):
    """The confidence interval of a share."""

    low: float
    high: float


def share(value: float | None) -> Share | None:
    return None if value is None else Share(value)


def columns(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def titles(rows: Rows, headings: Headings | None = None) -> list[str]:
    """A dotted name is a scenario's key, and is shown as it is."""
    plain = {name: name.replace("_", " ") for name in columns(rows) if "." not in name}
    known = plain | dict(headings or {})
    return [known.get(name, name) for name in columns(rows)]


def cell(value: object) -> str:
    """A value for people to read."""
    match value:
        case None:
            return "-"
        case Share():
            return f"{value:.1%}"
        case Interval():
            return span(value)
        case list():
            return ", ".join(map(cell, value))
        case bool():
            return str(value)
        case int():
            return f"{value:,}"
        case float() if abs(value) >= 1e4:
            return f"{value:,.0f}"
        case float():
            return f"{value:.4g}"
    return str(value)


def cells(rows: Rows) -> list[list[str]]:
    return [[cell(row.get(name)) for name in columns(rows)] for row in rows]


def _markdown_line(texts: Sequence[str]) -> str:
    escaped = (re.sub(r"([|<\[\]*`\\])", r"\\\1", text).replace("\n", " ") for text in texts)
    return f"| {' | '.join(escaped)} |\n"


def markdown(rows: Rows, headings: Headings | None = None) -> str:
    header = titles(rows, headings)
    return "".join(map(_markdown_line, [header, ["---"] * len(header), *cells(rows)]))


def _field(value: object) -> object:
    if isinstance(value, list | Interval):
        return " ".join(str(_field(item)) for item in value)
    return spreadsheet_text(value) if isinstance(value, str) else value


def as_csv(rows: Rows) -> str:
    names = columns(rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, names))
    writer.writerows([_field(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on standard output. Every cell is plain text, whatever it holds."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(value)) for value in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def print_rows(rows: Rows, headings: Headings | None = None) -> None:
    print_table(titles(rows, headings), cells(rows))
