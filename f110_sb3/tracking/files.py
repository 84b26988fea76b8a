"""The logs in a run folder. A resumed run drops what was logged after its checkpoint."""

import csv
import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from f110_sb3.tracking.stream import Sink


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
