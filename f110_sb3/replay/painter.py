"""Drawing a scene with Pillow: a following camera, a minimap and a read-out. +y is up."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from f110_sb3.config.schema import Scenario
from f110_sb3.replay.scene import Scene
from f110_sb3.sim.dynamics import SPEED, STEER, YAW
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.arena import sides_of
from f110_sb3.task.referee import PRINCIPAL, RIVAL
from f110_sb3.task.rules import TASKS

SIZE = (960, 540)
_FINE = 2
"""Frames are drawn this many times too large and then reduced, to smooth their edges."""
_VIEW_HEIGHT = 7.0
"""m, at the closest zoom."""
_MINIMAP = (220, 140)

OUTSIDE, ROAD, WALL = (17, 21, 28), (52, 59, 71), (226, 230, 237)
TEXT, MUTED, GAP, CRASH = (240, 242, 246), (150, 159, 175), (64, 220, 150), (255, 214, 64)
COLOURS = {PRINCIPAL: (255, 106, 77), RIVAL: (77, 171, 255), 0: (190, 170, 235)}
_PANEL = (10, 13, 18, 215)
_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size * _FINE)


def _flat(points: NDArray) -> list[float]:
    return points.ravel().tolist()


def _rotated(points: NDArray, angle: float) -> NDArray:
    cos, sin = math.cos(angle), math.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


class Camera:
    """Maps world metres to the pixels of an image."""

    def __init__(self, centre: NDArray, scale: float, size: tuple[int, int]) -> None:
        self.centre, self.scale, self.size = centre, scale, size

    def __call__(self, points: NDArray) -> NDArray:
        return (points - self.centre) * (self.scale, -self.scale) + np.array(self.size) / 2

    def to_world(self, pixels: NDArray) -> NDArray:
        return (pixels - np.array(self.size) / 2) / (self.scale, -self.scale) + self.centre


class _Ground:
    """One track's floor, walls and minimap."""

    def __init__(self, track: Track) -> None:
        self.track, self.walls = track, track.walls()
        self.low, self.high = self.walls.min(axis=1), self.walls.max(axis=1)
        self.floor = Image.fromarray(track.free.view(np.uint8), "P")
        self.floor.putpalette([*OUTSIDE, *ROAD])
        line = track.centerline
        extent = self.walls.reshape(-1, 2) if line is None else line.points
        low, high = extent.min(axis=0) - 3, extent.max(axis=0) + 3
        size = (_MINIMAP[0] * _FINE, _MINIMAP[1] * _FINE)
        self.overview = Camera((low + high) / 2, float((size / (high - low)).min()) * 0.95, size)
        self.minimap = Image.new("RGB", size, _PANEL[:3])
        self.outline(ImageDraw.Draw(self.minimap), self.overview, MUTED, _FINE)

    def outline(self, draw: ImageDraw.ImageDraw, camera: Camera, colour: Any, width: int) -> None:
        half = np.array(camera.size) / 2 / camera.scale
        visible = ((self.high >= camera.centre - half) & (self.low <= camera.centre + half)).all(1)
        for wall in camera(self.walls[visible]).reshape(-1, 4).tolist():
            draw.line(wall, colour, width)
        if self.track.finish is not None:
            draw.line(_flat(camera(self.track.finish)), CRASH, width * 2)

    def image(self, camera: Camera) -> Image.Image:
        corners = camera.to_world(np.array([(0.0, 0.0), (1.0, 0.0), (0.0, 1.0)]))
        origin, right, down = self.track.to_image(corners) / self.track.resolution
        affine = np.stack([right - origin, down - origin, origin], axis=1)
        return self.floor.transform(camera.size, Image.Transform.AFFINE, _flat(affine)).convert(
            "RGB"
        )


class Painter:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._task = TASKS[scenario.environment.task]
        self._sides = np.array(sides_of(scenario))
        self._colours = [COLOURS[side] for side in self._sides]
        self._vehicles = [scenario.vehicle(name) for name in scenario.agents]
        self._ground = functools.lru_cache(4)(_Ground)

    def camera(self, scene: Scene) -> Camera:
        """Frames the cars that matter, zooming out as they part, up to a point."""
        anchor = scene.states[scene.focus, :2]
        offsets = scene.states[~scene.absent & (self._sides != 0), :2] - anchor
        offsets = np.vstack([offsets, (0, 0)])
        offsets *= np.minimum(1, 9 / np.maximum(np.hypot(*offsets.T), 1e-9))[:, None]
        low, high = offsets.min(axis=0), offsets.max(axis=0)
        height = max(_VIEW_HEIGHT, float(np.hypot(*(high - low))) + 4.0)
        size = (SIZE[0] * _FINE, SIZE[1] * _FINE)
        return Camera(anchor + (low + high) / 2, size[1] / height, size)

    def paint(self, scene: Scene, trail: NDArray) -> NDArray:
        """(540, 960, 3) RGB. ``trail`` is (moments, cars, 2)."""
        ground = self._ground(scene.track)
        camera = self.camera(scene)
        image = ground.image(camera)
        draw = ImageDraw.Draw(image, "RGBA")
        self._scan(draw, camera, scene)
        ground.outline(draw, camera, WALL, 2 * _FINE)
        for x, y, yaw, *halves in scene.boxes:
            draw.polygon(
                _flat(camera(np.array([x, y]) + _rotated(2 * _CORNERS * halves, yaw))), WALL
            )
        cars = np.flatnonzero(~scene.absent).tolist()
        for car in cars:
            path = camera(trail[:, car])
            pieces = np.linspace(0, len(path) - 1, 7).astype(int)
            for k in range(6):  # older parts are fainter
                colour = (*self._colours[car], 40 + 36 * k)
                draw.line(_flat(path[pieces[k] : pieces[k + 1] + 1]), colour, 3 * _FINE)
        for car in cars:
            self._car(draw, camera, scene, car)
        corner = np.array([SIZE[0] - _MINIMAP[0] - 12, 12]) * _FINE
        image.paste(ground.minimap, tuple(corner.tolist()))
        for car in cars:
            spot = ground.overview(scene.states[car, :2]).clip(0, ground.overview.size) + corner
            draw.circle(_flat(spot), 3 * _FINE, self._colours[car])
        self._read_out(draw, scene, cars)
        return np.array(image.reduce(_FINE))

    def _scan(self, draw: ImageDraw.ImageDraw, camera: Camera, scene: Scene) -> None:
        if scene.absent[scene.focus]:
            return
        stride = max(len(scene.hits) // 135, 1)
        origin, hits = _flat(camera(scene.states[scene.focus, :2])), camera(scene.hits[::stride])
        angles, colour = scene.angles[::stride], self._colours[scene.focus]
        if scene.gap is not None and scene.gap[0] < scene.gap[1]:
            inside = hits[(angles >= scene.gap[0]) & (angles <= scene.gap[1])]
            if len(inside) > 1:
                draw.polygon(origin + _flat(inside), (*GAP, 70))
            aim = _rotated(np.array([1.4, 0.0]), scene.states[scene.focus, YAW] + scene.gap.mean())
            draw.line(origin + _flat(camera(scene.states[scene.focus, :2] + aim)), GAP, 2 * _FINE)
        for hit in hits.tolist():
            draw.line(origin + hit, (*colour, 45), _FINE)
            draw.circle(hit, 2 * _FINE, (*colour, 220))

    def _car(self, draw: ImageDraw.ImageDraw, camera: Camera, scene: Scene, car: int) -> None:
        state, vehicle = scene.states[car], self._vehicles[car]
        size = np.array([vehicle.length, vehicle.width])

        def shape(points: NDArray) -> list[float]:
            return _flat(camera(state[:2] + _rotated(points, state[YAW])))

        edge = CRASH if scene.crashed[car] else self._colours[car]
        draw.polygon(shape(_CORNERS * size), edge)
        draw.polygon(shape(_CORNERS * (size - 0.15 * vehicle.width)), self._colours[car])
        for corner in _CORNERS:
            wheel = _rotated(_CORNERS * size * (0.2, 0.16), state[STEER] * (corner[0] > 0))
            draw.polygon(shape(wheel + corner * size * (0.58, 0.78)), OUTSIDE)
        draw.polygon(shape(np.array([(0.3, 0), (-0.02, 0.2), (-0.02, -0.2)]) * size), TEXT)
        if scene.crashed[car]:
            radius = vehicle.length * camera.scale * 0.8
            draw.circle(_flat(camera(state[:2])), radius, outline=CRASH, width=2 * _FINE)

    def _read_out(self, draw: ImageDraw.ImageDraw, scene: Scene, cars: list[int]) -> None:
        def text(
            x: float, y: float, words: str, colour: Any, size: int, anchor: str = "lm"
        ) -> None:
            draw.text((x * _FINE, y * _FINE), words, colour, _font(size), anchor)

        def panel(*box: float) -> None:
            draw.rounded_rectangle([value * _FINE for value in box], 8 * _FINE, _PANEL)

        shown = cars[:8]
        panel(12, 12, 262, 56 + 26 * len(shown))
        text(26, 34, f"{scene.time:.1f} s", TEXT, 20)
        text(248, 34, f"seed {scene.seed}" if scene.seed < 2**32 else "training", MUTED, 14, "rm")
        for row, car in enumerate(shown):
            role = self._scenario.agents[f"car_{car}"].role
            text(26, 62 + 26 * row, f"{role} car_{car}", self._colours[car], 17)
            text(248, 62 + 26 * row, f"{scene.states[car, SPEED]:.1f} m/s", TEXT, 17, "rm")
        if scene.outcome is not None:
            winners = [role for role in self._task.roles if self._task.won(role, scene.outcome)]
            words = scene.outcome.replace("_", " ") + "".join(f": {r} wins" for r in winners)
            panel(SIZE[0] / 2 - 240, SIZE[1] - 74, SIZE[0] / 2 + 240, SIZE[1] - 22)
            text(SIZE[0] / 2, SIZE[1] - 48, words, CRASH, 26, "mm")
