"""The stream of a run's metrics, episodes and videos."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.logger import Logger

from f110_sb3.errors import warn

EVALUATED = "eval/best_success_rate"
"""Marks the rows of our evaluations. SB3's ``EvalCallback`` logs ``eval/success_rate`` too."""


class Sink:
    """A place that the stream goes to. Each kind overrides what it takes."""

    def metrics(self, row: dict[str, float]) -> None:
        """``row`` has ``timesteps`` and whatever was recorded since the last one."""

    def episodes(self, rows: list[dict[str, Any]]) -> None:
        """Episodes that have just ended."""

    def histograms(self, samples: dict[str, NDArray], timesteps: int) -> None:
        """The values behind each histogram, by its name."""

    def video(self, path: Path, timesteps: int) -> None:
        """A video of an evaluation episode."""

    def position(self) -> int | None:
        """Flush, and return what a resumed run must be given to carry on from exactly here."""
        return None

    def fail(self) -> None:
        """The run has failed. ``close`` follows."""

    def close(self) -> None:
        """The run has ended."""


class Stream(Logger):
    """SB3's logger, so that the learner's own metrics join ours.

    A sink that fails is dropped with a warning, and training goes on.
    """

    def __init__(self) -> None:
        super().__init__(None, [])
        self.sinks: dict[str, Sink] = {}
        self.dump_requested = False

    def open(self, name: str, sink: type[Sink], *arguments: Any) -> None:
        try:
            self.sinks[name] = sink(*arguments)
        except Exception as error:  # noqa: BLE001 - reported; training matters more than a log
            warn(f"training goes on without the {name} log: {type(error).__name__}: {error}")

    def _send(self, method: str, *arguments: Any) -> dict[str, Any]:
        results = {}
        for name, sink in list(self.sinks.items()):
            try:
                results[name] = getattr(sink, method)(*arguments)
            except Exception as error:  # noqa: BLE001 - as above
                del self.sinks[name]
                warn(f"training goes on without the {name} log: {type(error).__name__}: {error}")
        return results

    def pending(self) -> dict[str, float]:
        """The numbers recorded since the last dump."""
        return {
            name: int(value) if isinstance(value, int | np.integer) else float(value)
            for name, value in self.name_to_value.items()
            if isinstance(value, int | float | np.number) and math.isfinite(value)
        }

    def dump(self, step: int = 0) -> None:
        """Ask for a row. ``MetricsCallback`` writes it when the rollout ends, with the totals."""
        self.dump_requested = True

    def write_row(self, timesteps: int) -> None:
        self.dump_requested = False
        self._send("metrics", {"timesteps": timesteps} | self.pending())
        for recorded in (self.name_to_value, self.name_to_count, self.name_to_excluded):
            recorded.clear()

    def episodes(self, rows: list[dict[str, Any]]) -> None:
        self._send("episodes", rows)

    def histograms(self, samples: dict[str, NDArray], timesteps: int) -> None:
        finite = {name: values[np.isfinite(values)] for name, values in samples.items()}
        self._send("histograms", {k: v for k, v in finite.items() if len(v)}, timesteps)

    def video(self, path: Path, timesteps: int) -> None:
        self._send("video", path, timesteps)

    def positions(self) -> dict[str, int | None]:
        return self._send("position")

    def fail(self) -> None:
        self._send("fail")

    def close(self) -> None:
        self._send("close")
        self.sinks.clear()
