"""Saving checkpoints between rollouts, and turning Ctrl-C and SIGTERM into a clean stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from f110_sb3.callbacks.base import Callback, Status, Stop
from f110_sb3.errors import warn


class CheckpointCallback(Callback):
    """Goes last in the list, so that it saves what the other callbacks have just done."""

    def __init__(self, seconds: float, save: Callable[[], None]) -> None:
        super().__init__()
        self._seconds = seconds
        self._save = save
        self._saved_at = time.monotonic()
        self._interrupted = False

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """The first signal asks for a stop at the next rollout. A second Ctrl-C stops at once."""

        def ask_to_stop(number: int, frame: FrameType | None) -> None:
            if self._interrupted and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._interrupted = True

        before = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before[number] = signal.signal(number, ask_to_stop)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_rollout_start(self) -> None:
        if self._interrupted:
            raise Stop(Status.INTERRUPTED)
        if self.model.num_timesteps and time.monotonic() - self._saved_at >= self._seconds:
            try:
                self._save()
            except OSError as error:
                warn(f"no checkpoint was saved ({error.strerror}). The previous one is whole.")
            self._saved_at = time.monotonic()
