"""Showing the first training world in a window."""

import time

from f110_sb3.callbacks.base import Callback
from f110_sb3.render.window import Window

_SHARE = 0.5
"""At most this share of the time goes to drawing."""
_FRAME_SECONDS = 1 / 30


class LiveViewCallback(Callback):
    """Frames are skipped, so training is never held to real time. Closing the window ends them."""

    def __init__(self) -> None:
        super().__init__()
        self._window = Window()
        self._next = 0.0

    def _on_step(self) -> bool:
        if not self._window.closed and (start := time.monotonic()) >= self._next:
            frame = self.training_env.get_images()[0]
            assert frame is not None
            self._window.show(frame)
            self._next = start + max((time.monotonic() - start) / _SHARE, _FRAME_SECONDS)
        return True

    def close(self) -> None:
        self._window.close()
