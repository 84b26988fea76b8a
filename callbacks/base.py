"""What our callbacks share."""

from enum import StrEnum
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback


class Status(StrEnum):
    """How far a run has got, as `run.json` spells it."""

    RUNNING = "running"
    FINISHED = "finished"
    STOPPED_EARLY = "stopped_early"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


class Stop(Exception):
    """Ends ``learn`` between two rollouts, where a run can be saved and resumed exactly.

    Returning False from ``on_step`` would end it before the last transition is stored.
    """

    def __init__(self, status: str, reason: str | None = None) -> None:
        super().__init__(status)
        self.reason = reason
        self.status = Status(status)


class Callback(BaseCallback):
    """A callback that keeps all it must remember in ``state``, as plain data for checkpoints."""

    def __init__(self, **state: Any) -> None:
        super().__init__()
        self.state = state

    def _on_step(self) -> bool:
        return True

    def is_due(self, every: int) -> bool:
        """Whether a multiple of ``every`` timesteps has passed since the last call."""
        before = self.state.get("checked_at", 0)
        now = self.state["checked_at"] = self.model.num_timesteps
        return every > 0 and now // every > before // every

    def finish(self) -> None:
        """Training has reached its end. Not called when it is interrupted."""

    def close(self) -> None:
        """The run is over, in whatever way."""
