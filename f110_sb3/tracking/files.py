"""The logs in a run folder. Opened at a saved position, each drops what came after it."""

import csv
import json
import os
import time
from pathlib import Path
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from f110_sb3.tracking.stream import Sink


class _File(Sink):
    def __init__(self, path: Path, position: int | None, binary: bool = False) -> None:
        """A ``position`` of None keeps the whole file."""
        path.parent.mkdir(exist_ok=True)
        text: dict[str, Any] = {"encoding": "utf-8", "newline": ""}
        self.file: IO[Any] = path.open("ab") if binary else path.open("a", **text)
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


class TensorBoardFile(_File):
    """One event file for the whole run, however often it is resumed."""

    def __init__(self, folder: Path, position: int | None) -> None:
        super().__init__(folder / "events.out.tfevents.0.f110-sb3", position, binary=True)
        self._records = RecordWriter(self.file)
        if self.file.tell() == 0:
            self._write(file_version="brain.Event:2")

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self.file.flush()

    def metrics(self, row: dict[str, float]) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k != "timesteps"]
        self._write(step=row["timesteps"], summary=Summary(value=values))
