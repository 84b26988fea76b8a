"""The stream on the console: a live display in a terminal, plain lines elsewhere."""

import math
import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from f110_sb3.tracking.stream import Sink

_OUTCOME = "outcomes/"


def _status(row: dict[str, float]) -> str:
    parts = [f"{row['timesteps']:,} steps", f"{row['time/episodes']:,} episodes"]
    parts.append(f"{row['time/seconds']:.0f} s")
    if "rollout/success_rate" in row:
        parts.append(f"success {row['rollout/success_rate']:.0%}")
        parts.append(f"return {row['rollout/ep_rew_mean']:.2f}")
    if "curriculum/stage" in row:
        parts.append(f"stage {row['curriculum/stage']}")
    return " | ".join(parts)


def _evaluation(row: dict[str, float]) -> str:
    text = f"evaluation {row['eval/success_rate']:.1%}"
    if "eval/best_strict_success_rate" not in row:
        return f"{text} (best {row['eval/best_success_rate']:.1%})"
    strict = row["eval/strict_success_rate"]
    return f"{text}, strictly {strict:.1%} (best {row['eval/best_strict_success_rate']:.1%})"


class PlainLines(Sink):
    """A line for each evaluation, and one at least every ten seconds."""

    def __init__(self) -> None:
        self._last = -math.inf

    def metrics(self, row: dict[str, float]) -> None:
        evaluated = "eval/success_rate" in row
        if evaluated or time.monotonic() - self._last > 10:
            self._last = time.monotonic()
            print(_status(row) + (f" | {_evaluation(row)}" if evaluated else ""), flush=True)


class LiveDisplay(Sink):
    """A progress bar over a table of the last 100 episodes' outcomes."""

    def __init__(self, console: Console, title: str) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
        )
        self._bar = Progress(*columns, TimeRemainingColumn(), console=console)
        self._task = self._bar.add_task(title, total=1.0)
        self._row: dict[str, float] = {}
        self._drawn = -math.inf
        self._live = Live(self._bar, console=console, auto_refresh=False)
        self._live.start(refresh=True)

    def metrics(self, row: dict[str, float]) -> None:
        self._row |= row
        self._bar.update(self._task, completed=row["time/progress"])
        if time.monotonic() - self._drawn > 0.25:
            self._draw()

    def _draw(self) -> None:
        row = self._row
        self._drawn = time.monotonic()
        counts = {k.removeprefix(_OUTCOME): v for k, v in row.items() if k.startswith(_OUTCOME)}
        total = max(sum(counts.values()), 1)
        table = Table(f"last {total} episodes", "count", "", box=None, header_style="dim")
        for name, count in counts.items():
            table.add_row(
                Text(name), f"{count:>5}", ProgressBar(total, count, 30, complete_style="cyan")
            )
        lines = [f"{_status(row)} | {row['time/fps']:,.0f} steps/s"]
        if "eval/success_rate" in row:
            lines.append(_evaluation(row))
        self._live.update(Group(self._bar, table, Text("\n".join(lines))), refresh=True)

    def close(self) -> None:
        if self._row:
            self._draw()
        self._live.stop()
