"""Where a run's metrics go: files, TensorBoard, Weights & Biases and the console.

A resumed run drops from its files what was logged after its checkpoint.
"""

import csv
import json
import math
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from f110_sb3 import reporter
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import flatten
from f110_sb3.errors import import_extra
from f110_sb3.tracking.stream import EVALUATED, Sink

_OUTCOME = "outcomes/"
_BINS = 30


def _bins(values: NDArray) -> tuple[NDArray, NDArray]:
    """A histogram's counts and edges. Whole numbers in a small range get a bin each."""
    low, high = values.min(), values.max()
    if np.issubdtype(values.dtype, np.integer) and high - low < 2 * _BINS:
        return np.histogram(values, np.arange(low - 0.5, high + 1))
    return np.histogram(values.astype(float), _BINS)


class _File(Sink):
    def __init__(self, path: Path, position: int | None) -> None:
        """A ``position`` of None keeps the whole file."""
        self.file = path.open("a", encoding="utf-8", newline="")
        if position is not None and position < self.file.tell():
            self.file.truncate(position)
            self.file.seek(position)

    def position(self) -> int:
        self.file.flush()
        os.fsync(self.file.fileno())
        return self.file.tell()

    def close(self) -> None:
        self.file.close()


class MetricsFile(_File):
    def metrics(self, row: dict[str, float]) -> None:
        self.file.write(json.dumps(row) + "\n")
        self.file.flush()


class EpisodesFile(_File):
    def __init__(self, path: Path, position: int | None, columns: list[str]) -> None:
        super().__init__(path, position)
        self._writer = csv.DictWriter(
            self.file, columns, extrasaction="ignore", lineterminator="\n"
        )
        if self.file.tell() == 0:
            self._writer.writeheader()

    def episodes(self, rows: list[dict[str, Any]]) -> None:
        self._writer.writerows(rows)

    def metrics(self, row: dict[str, float]) -> None:
        self.file.flush()


class TensorBoardFile(Sink):
    """A new event file each time the run is started.

    A running TensorBoard stops following a file that is cut. So nothing is, and a ``START`` event
    tells it to forget the steps that are about to be trained again.
    """

    def __init__(self, folder: Path, timesteps: int) -> None:
        """``timesteps`` is where training carries on from."""
        folder.mkdir(exist_ok=True)
        number = len(list(folder.glob("events.out.tfevents.*")))
        self.file = (folder / f"events.out.tfevents.{number:06d}.f110-sb3").open("ab")
        self._records = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")
        for _ in range(2):  # TensorBoard ignores the first START that it meets in a run
            self._write(step=timesteps + 1, session_log=SessionLog(status=SessionLog.START))

    def close(self) -> None:
        self.file.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self.file.flush()

    def metrics(self, row: dict[str, float]) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k != "timesteps"]
        self._write(step=row["timesteps"], summary=Summary(value=values))

    def histograms(self, samples: dict[str, NDArray], timesteps: int) -> None:
        summary = Summary()
        for name, values in samples.items():
            counts, edges = _bins(values)
            histogram = HistogramProto(
                min=float(values.min()),
                max=float(values.max()),
                num=len(values),
                sum=float(values.sum()),
                sum_squares=float(np.square(values, dtype=float).sum()),
                bucket_limit=edges[1:],
                bucket=counts,
            )
            summary.value.add(tag=name, histo=histogram)
        self._write(step=timesteps, summary=summary)


class WandbRun(Sink):
    def __init__(self, scenario: Scenario, folder: Path, run_id: str) -> None:
        self._wandb = import_extra("wandb", "wandb")
        self._exit_code = 0
        options = scenario.wandb.model_dump(exclude={"enabled"}, exclude_none=True)
        config = flatten(scenario.resolved())
        if "WANDB_SWEEP_ID" in os.environ:  # the sweep's agent has chosen these
            options = {key: options[key] for key in options.keys() - {"project", "entity"}}
        else:
            options["id"] = run_id
            if options.get("mode", os.environ.get("WANDB_MODE")) != "offline":
                options["resume"] = "allow"
        self._run = self._wandb.init(**{"name": folder.name} | options, dir=folder, config=config)
        # An offline run cannot resume, and starts its own step count again. Timesteps carry on.
        self._run.define_metric("*", step_metric="timesteps")

    def metrics(self, row: dict[str, float]) -> None:
        self._run.log(row)

    def episodes(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            named = {f"episode/{key}": value for key, value in row.items() if key != "timesteps"}
            self._run.log(named | {"timesteps": row["timesteps"]})

    def histograms(self, samples: dict[str, NDArray], timesteps: int) -> None:
        row = {name: self._wandb.Histogram(np_histogram=_bins(v)) for name, v in samples.items()}
        self._run.log(row | {"timesteps": timesteps})

    def video(self, path: Path, timesteps: int) -> None:
        self._run.log(
            {"eval/video": self._wandb.Video(str(path), format="mp4"), "timesteps": timesteps}
        )

    def fail(self) -> None:
        self._exit_code = 1

    def close(self) -> None:
        self._run.finish(exit_code=self._exit_code)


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
    """A line for each evaluation, and occasional ones between them."""

    def metrics(self, row: dict[str, float]) -> None:
        if EVALUATED in row:
            reporter.say(f"{_status(row)} | {_evaluation(row)}")
        else:
            reporter.say_occasionally(_status(row))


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
        if EVALUATED in row:
            lines.append(_evaluation(row))
        self._live.update(Group(self._bar, table, Text("\n".join(lines))), refresh=True)

    def close(self) -> None:
        if self._row:
            self._draw()
        self._live.stop()
