"""Stopping once a given time has been spent."""

import time

from f110_sb3.callbacks.base import Callback, Status, Stop


class TimeLimitCallback(Callback):
    """The time counts from this callback's creation. Every run gets at least one rollout."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._deadline = time.monotonic() + seconds

    def _on_rollout_start(self) -> None:
        if self.n_calls and time.monotonic() >= self._deadline:
            raise Stop(Status.STOPPED_EARLY)
