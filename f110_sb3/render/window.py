"""Showing frames on the screen."""

import os
from typing import Any

from numpy.typing import NDArray

from f110_sb3.errors import UserError


class Window:
    """Opens at the first frame. Once the user closes it, frames are dropped."""

    def __init__(self, fps: int | None = None) -> None:
        """With ``fps``, showing a frame waits until it is due."""
        self.closed, self._fps = False, fps
        self._screen: Any = None

    def open(self, size: tuple[int, int]) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # Ctrl-C stays ours
        import pygame  # slow to import, and needed by few runs

        advice = "Use the verb `record`, or render_mode rgb_array, which need no display."
        try:
            pygame.display.init()
        except pygame.error as error:
            raise UserError(f"cannot open a window ({error}). {advice}") from error
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.getenv(
            "SDL_VIDEODRIVER"
        ):
            pygame.display.quit()
            raise UserError(f"there is no display for a window. {advice}")
        pygame.display.set_caption("f110-sb3")
        self._pygame, self._clock = pygame, pygame.time.Clock()
        self._screen = pygame.display.set_mode(size)

    def show(self, frame: NDArray) -> None:
        if self.closed:
            return
        size = (frame.shape[1], frame.shape[0])
        if self._screen is None:
            self.open(size)
        pygame = self._pygame
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()
            return
        self._screen.blit(pygame.image.frombuffer(frame.tobytes(), size, "RGB"), (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps or 0)

    def close(self) -> None:
        if self._screen is not None and not self.closed:
            self._pygame.display.quit()
        self.closed = True
