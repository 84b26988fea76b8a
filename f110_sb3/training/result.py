"""What training gives back."""

from dataclasses import dataclass
from pathlib import Path

from f110_sb3.callbacks.base import Status
from f110_sb3.store.chain import Data

Evaluations = list[tuple[int, float]]
"""The timesteps and the rate of each evaluation."""


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    status: Status
    """Equal to ``"finished"``, ``"stopped_early"`` or ``"interrupted"``."""
    timesteps: int
    episodes: int
    seconds: float
    """Spent training, over all the times that the run was resumed."""
    evaluations: Evaluations
    strict_evaluations: Evaluations
    """Of strict wins. Empty unless the learner is an attacker."""
    controller_errors: int
    """Training episodes that a controller's failure cut short."""
    stop_reason: str | None = None
    """Why it stopped early."""

    @classmethod
    def of(cls, folder: Path, record: Data) -> "TrainedRun":
        """``record`` is the contents of `run.json`."""
        return cls(
            folder,
            Status(record["status"]),
            record["timesteps"],
            record["episodes"],
            record["seconds"],
            [tuple(pair) for pair in record["evaluations"]],
            [tuple(pair) for pair in record.get("strict_evaluations", [])],
            record.get("controller_errors", 0),
            record.get("stop_reason"),
        )

    @property
    def best_model(self) -> Path:
        return self.folder / "best_model.zip"

    @property
    def best_rate(self) -> float:
        """The best model's rate of wins, strict for an attacker, on the seeds that chose it."""
        return max((rate for _, rate in self.strict_evaluations or self.evaluations), default=0.0)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped training, and the run was saved so that it can be resumed."""

    def __init__(self, run: TrainedRun) -> None:
        super().__init__(run)
        self.run = run
