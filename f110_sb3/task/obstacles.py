"""The boxes that `environment.obstacles` puts on the track."""

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.starts import Obstacles
from f110_sb3.errors import UserError, warn
from f110_sb3.sim.atlas import Atlas
from f110_sb3.sim.maps.track import Track
from f110_sb3.task import placing

UNUSED = (1e6, 1e6, 0.0, 0.0, 0.0)
"""The row of a box that an episode does not have: no size, and out of all reach."""


class Boxes:
    def __init__(self, obstacles: Obstacles, tracks: list[Track], atlas: Atlas) -> None:
        self._tracks = tracks
        self._atlas = atlas
        rows = [(*box.pose, box.size[0] / 2, box.size[1] / 2) for box in obstacles.fixed]
        self.fixed = np.array(rows, float).reshape(-1, len(UNUSED))
        self._drawn = obstacles.count[1]
        self._undrawn = np.vstack([self.fixed, np.tile(UNUSED, (self._drawn, 1))])
        self._rule = placing.BoxRule(
            len(rows), obstacles.count, obstacles.size, obstacles.ahead, obstacles.gap
        )
        for index, track in enumerate(tracks):
            self._check_fixed(index)
            if self._drawn and track.centerline is None:
                raise UserError(
                    f"environment.obstacles.count: map '{track.name}' has no centerline to draw "
                    "boxes along. List them under environment.obstacles.fixed."
                )

    def _check_fixed(self, index: int) -> None:
        track = self._tracks[index]
        gap = self._rule.gap
        for number, box in enumerate(self.fixed):
            key = f"environment.obstacles.fixed.{number}"
            if not track.is_free(box[None, :2])[0]:
                raise UserError(
                    f"{key}: its centre is in a wall of map '{track.name}', or off the map. "
                    "See the map with `f110-sb3 check --plot`."
                )
            if track.centerline and not placing.leaves_a_way(self._atlas, index, tuple(box), gap):
                warn(f"{key} leaves less than {gap:g} m on both sides, on map '{track.name}'")

    def draw(self, maps: NDArray, seeds: NDArray, poses: NDArray) -> NDArray:
        """(worlds, boxes, 5) for worlds whose cars start at ``poses``."""
        boxes = self._undrawn[None].repeat(len(seeds), axis=0)
        if not self._drawn:
            return boxes
        crowded = placing.draw_boxes(self._atlas, maps, seeds, self._rule, poses, boxes)
        if crowded >= 0:
            raise UserError(
                f"environment.obstacles: map '{self._tracks[crowded].name}' has no room for "
                f"{self._rule.number[0]} boxes, {placing.BOX_SPACING:g} m apart and each with a "
                "way past. Lower count, size or gap, or widen ahead."
            )
        return boxes
