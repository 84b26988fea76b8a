"""Writing rows of figures as Markdown and CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

Rows = Sequence[Mapping[str, Any]]


def columns(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def cell(column: str, value: Any) -> str:
    """A value for people to read. A column whose name speaks of success or a rate holds shares."""
    if isinstance(value, list):
        return ", ".join(cell(column, item) for item in value)
    if isinstance(value, float):
        share = re.search(r"success|(crash|win)_rate", column) and "learning_rate" not in column
        return f"{value:.1%}" if share else f"{value:,.0f}" if value >= 1e4 else f"{value:.4g}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def cells(rows: Rows) -> list[list[str]]:
    return [[cell(name, row.get(name)) for name in columns(rows)] for row in rows]


def markdown(rows: Rows) -> str:
    def line(texts: Sequence[str]) -> str:
        escaped = (re.sub(r"([|<\[\]*`\\])", r"\\\1", text).replace("\n", " ") for text in texts)
        return f"| {' | '.join(escaped)} |\n"

    names = columns(rows)
    return line(names) + line(["---"] * len(names)) + "".join(map(line, cells(rows)))


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns(rows), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: " ".join(map(str, v)) if isinstance(v, list) else v for k, v in row.items()}
        )
    return text.getvalue()
