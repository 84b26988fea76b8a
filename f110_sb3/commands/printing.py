"""Tables and lists on the terminal. Importing this loads no learning library."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Every cell is plain text, whatever it holds."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def print_weaknesses(weaknesses: Iterable[str]) -> None:
    for number, weakness in enumerate(weaknesses, 1):
        print(f"Weakness {number}: {weakness}")
