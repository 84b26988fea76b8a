"""An environment's ``render``: frames of its first world, as arrays or in a window."""

import functools
from typing import Any

from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.render.painter import Painter
from f110_sb3.render.scene import Scene, Trail
from f110_sb3.render.window import Window

RENDER_MODES = ["rgb_array", "human"]


def render_metadata(scenario: Scenario) -> dict[str, Any]:
    return {
        "render_modes": RENDER_MODES,
        "render_fps": max(round(1 / scenario.environment.period), 1),
    }


class View:
    def __init__(self, batch: Batch, mode: str | None) -> None:
        if mode is not None and mode not in RENDER_MODES:
            raise UserError(f"unknown render_mode '{mode}'. {suggest(mode, RENDER_MODES)}")
        self._batch = batch
        self._mode = mode
        self._trail = Trail()
        self._window = None
        if mode == "human":
            self._window = Window(render_metadata(batch.arena.scenario)["render_fps"])

    @functools.cached_property
    def _painter(self) -> Painter:
        return Painter(self._batch.arena.scenario)

    def frame(self) -> NDArray:
        scene = Scene.of(self._batch)
        return self._painter.paint(scene, self._trail.extend(scene))

    def show_if_human(self) -> None:
        if self._window is not None and not self._window.closed:
            self._window.show(self.frame())

    def render(self) -> NDArray | None:
        if self._mode is None:
            warn("render() does nothing unless the environment is made with a render_mode")
        self.show_if_human()
        return self.frame() if self._mode == "rgb_array" else None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
