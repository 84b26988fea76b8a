"""Drawing a scene with Pillow: a following camera, a minimap and read-outs. +y is up."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from f110_sb3.config.schema import Scenario
from f110_sb3.render.scene import Scene
from f110_sb3.sim.dynamics import SPEED, STEER, YAW
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.roles import EGO, OPPONENT, roles_of
from f110_sb3.task.rules import TASKS

SIZE = (960, 540)
_VIEW_HEIGHT = 7.0
"""m, at the closest zoom."""
_FARTHEST_FRAMED = 9.0
"""m. The camera does not zoom out for a car that is farther from the focus."""
_MINIMAP = (220, 140)
_MOST_BEAMS = 135
_MOST_CARS_LISTED = 8
_TRAIL_PIECES = 6
_ARC_PIECES = 12
_ARC_SECONDS = 0.5
_SPEED_SCALE = 6.0
"""m/s. The length of the speed bar, unless the car is faster."""

Colour = tuple[int, ...]
OUTSIDE = (17, 21, 28)
ROAD = (52, 59, 71)
WALL = (226, 230, 237)
TEXT = (240, 242, 246)
MUTED = (150, 159, 175)
GAP = (64, 220, 150)
COMMAND = (240, 130, 240)
CRASH = (255, 214, 64)
COLOURS = {EGO: (255, 106, 77), OPPONENT: (77, 171, 255), 0: (190, 170, 235)}
_PANEL = (10, 13, 18, 215)
_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2
_ARROW = np.array([(0.3, 0), (-0.02, 0.2), (-0.02, -0.2)])

_font = functools.cache(ImageFont.load_default)


def _flat(points: NDArray) -> list[float]:
    return points.ravel().tolist()


def _rotated(points: NDArray, angle: float) -> NDArray:
    cos = math.cos(angle)
    sin = math.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


@dataclass(frozen=True)
class Camera:
    """Maps world metres to the pixels of an image."""

    centre: NDArray
    scale: float
    size: tuple[int, int]

    def __call__(self, points: NDArray) -> NDArray:
        return (points - self.centre) * (self.scale, -self.scale) + np.array(self.size) / 2

    def to_world(self, pixels: NDArray) -> NDArray:
        return (pixels - np.array(self.size) / 2) / (self.scale, -self.scale) + self.centre


class _TrackImage:
    """One track's floor, walls and minimap."""

    def __init__(self, track: Track, fine: int) -> None:
        self._track = track
        self._walls = track.walls()
        self._lows = self._walls.min(axis=1)
        self._highs = self._walls.max(axis=1)
        self._floor = Image.fromarray(track.free.view(np.uint8), "P")
        self._floor.putpalette([*OUTSIDE, *ROAD])
        line = track.centerline
        extent = self._walls.reshape(-1, 2) if line is None else line.points
        low = extent.min(axis=0) - 3
        high = extent.max(axis=0) + 3
        size = (_MINIMAP[0] * fine, _MINIMAP[1] * fine)
        self.overview = Camera((low + high) / 2, float((size / (high - low)).min()) * 0.95, size)
        self.minimap = Image.new("RGB", size, _PANEL[:3])
        self.outline(ImageDraw.Draw(self.minimap), self.overview, MUTED, fine)

    def outline(
        self, draw: ImageDraw.ImageDraw, camera: Camera, colour: Colour, width: int
    ) -> None:
        half = np.array(camera.size) / 2 / camera.scale
        visible = (self._highs >= camera.centre - half) & (self._lows <= camera.centre + half)
        for wall in camera(self._walls[visible.all(axis=1)]).reshape(-1, 4).tolist():
            draw.line(wall, colour, width)
        if self._track.finish is not None:
            draw.line(_flat(camera(self._track.finish)), CRASH, width * 2)

    def image(self, camera: Camera) -> Image.Image:
        corners = camera.to_world(np.array([(0.0, 0.0), (1.0, 0.0), (0.0, 1.0)]))
        origin, right, down = self._track.to_image(corners) / self._track.resolution
        affine = np.stack([right - origin, down - origin, origin], axis=1)
        floor = self._floor.transform(camera.size, Image.Transform.AFFINE, _flat(affine))
        return floor.convert("RGB")


class Painter:
    def __init__(self, scenario: Scenario, smooth: bool = True) -> None:
        """With ``smooth``, frames are drawn twice too large and then reduced."""
        self._scenario = scenario
        self._fine = 2 if smooth else 1
        self._task = TASKS[scenario.environment.task]
        self._sides = np.array(roles_of(scenario).sides)
        self._colours = [COLOURS[side] for side in self._sides]
        self._vehicles = [scenario.vehicle(name) for name in scenario.agents]
        self._ground = functools.lru_cache(4)(_TrackImage)

    def camera(self, scene: Scene) -> Camera:
        """Frames the cars that matter, zooming out as they part, up to a point."""
        anchor = scene.states[scene.focus, :2]
        offsets = scene.states[~scene.absent & (self._sides != 0), :2] - anchor
        offsets = np.vstack([offsets, (0, 0)])
        distances = np.maximum(np.hypot(*offsets.T), 1e-9)
        offsets *= np.minimum(1, _FARTHEST_FRAMED / distances)[:, None]
        low = offsets.min(axis=0)
        high = offsets.max(axis=0)
        height = max(_VIEW_HEIGHT, float(np.hypot(*(high - low))) + 4.0)
        size = (SIZE[0] * self._fine, SIZE[1] * self._fine)
        return Camera(anchor + (low + high) / 2, size[1] / height, size)

    def paint(self, scene: Scene, trail: NDArray) -> NDArray:
        """(540, 960, 3) RGB. ``trail`` is (moments, cars, 2)."""
        ground = self._ground(scene.track, self._fine)
        camera = self.camera(scene)
        image = ground.image(camera)
        draw = ImageDraw.Draw(image, "RGBA")
        self._scan(draw, camera, scene)
        ground.outline(draw, camera, WALL, 2 * self._fine)
        for box in scene.boxes:
            corners = box[:2] + _rotated(2 * _CORNERS * box[3:], box[2])
            draw.polygon(_flat(camera(corners)), WALL)
        cars = np.flatnonzero(~scene.absent).tolist()
        for car in cars:
            self._trail(draw, camera(trail[:, car]), car)
        for car in cars:
            self._car(draw, camera, scene, car)
        if scene.focus in cars:
            self._commanded_arc(draw, camera, scene)
            self._command_panel(draw, scene)
        corner = np.array([SIZE[0] - _MINIMAP[0] - 12, 12]) * self._fine
        image.paste(ground.minimap, tuple(corner.tolist()))
        for car in cars:
            spot = ground.overview(scene.states[car, :2]).clip(0, ground.overview.size) + corner
            draw.circle(_flat(spot), 3 * self._fine, self._colours[car])
        self._read_out(draw, scene, cars[:_MOST_CARS_LISTED])
        self._banner(draw, scene)
        return np.array(image.reduce(self._fine))

    def _trail(self, draw: ImageDraw.ImageDraw, path: NDArray, car: int) -> None:
        """Older parts are fainter."""
        ends = np.linspace(0, len(path) - 1, _TRAIL_PIECES + 1).astype(int)
        for piece in range(_TRAIL_PIECES):
            colour = (*self._colours[car], 40 + 36 * piece)
            draw.line(_flat(path[ends[piece] : ends[piece + 1] + 1]), colour, 3 * self._fine)

    def _scan(self, draw: ImageDraw.ImageDraw, camera: Camera, scene: Scene) -> None:
        if scene.absent[scene.focus]:
            return
        state = scene.states[scene.focus]
        colour = self._colours[scene.focus]
        stride = max(len(scene.hits) // _MOST_BEAMS, 1)
        origin = _flat(camera(state[:2]))
        hits = camera(scene.hits[::stride])
        angles = scene.angles[::stride]
        if scene.gap is not None and scene.gap[0] < scene.gap[1]:
            inside = hits[(angles >= scene.gap[0]) & (angles <= scene.gap[1])]
            if len(inside) > 1:
                draw.polygon(origin + _flat(inside), (*GAP, 70))
            aim = _rotated(np.array([1.4, 0.0]), state[YAW] + scene.gap.mean())
            draw.line(origin + _flat(camera(state[:2] + aim)), GAP, 2 * self._fine)
        for hit in hits.tolist():
            draw.line(origin + hit, (*colour, 45), self._fine)
            draw.circle(hit, 2 * self._fine, (*colour, 220))

    def _car(self, draw: ImageDraw.ImageDraw, camera: Camera, scene: Scene, car: int) -> None:
        state = scene.states[car]
        vehicle = self._vehicles[car]
        size = np.array([vehicle.length, vehicle.width])

        def shape(points: NDArray) -> list[float]:
            return _flat(camera(state[:2] + _rotated(points, state[YAW])))

        edge = CRASH if scene.crashed[car] else self._colours[car]
        draw.polygon(shape(_CORNERS * size), edge)
        draw.polygon(shape(_CORNERS * (size - 0.15 * vehicle.width)), self._colours[car])
        for corner in _CORNERS:
            wheel = _rotated(_CORNERS * size * (0.2, 0.16), state[STEER] * (corner[0] > 0))
            draw.polygon(shape(wheel + corner * size * (0.58, 0.78)), OUTSIDE)
        draw.polygon(shape(_ARROW * size), TEXT)
        if scene.crashed[car]:
            radius = vehicle.length * camera.scale * 0.8
            draw.circle(_flat(camera(state[:2])), radius, outline=CRASH, width=2 * self._fine)

    def _text(
        self,
        draw: ImageDraw.ImageDraw,
        place: tuple[float, float],
        words: str,
        colour: Colour,
        size: int,
        anchor: str = "lm",
    ) -> None:
        pixels = (place[0] * self._fine, place[1] * self._fine)
        draw.text(pixels, words, colour, _font(size * self._fine), anchor)

    def _panel(self, draw: ImageDraw.ImageDraw, *box: float) -> None:
        draw.rounded_rectangle([value * self._fine for value in box], 8 * self._fine, _PANEL)

    def _read_out(self, draw: ImageDraw.ImageDraw, scene: Scene, cars: list[int]) -> None:
        self._panel(draw, 12, 12, 262, 56 + 26 * len(cars))
        self._text(draw, (26, 34), f"{scene.time:.1f} s", TEXT, 20)
        episode = f"seed {scene.seed}" if scene.seed < 2**32 else "training"
        self._text(draw, (248, 34), episode, MUTED, 14, "rm")
        for row, car in enumerate(cars):
            y = 62 + 26 * row
            role = self._scenario.agents[f"car_{car}"].role
            self._text(draw, (26, y), f"{role} car_{car}", self._colours[car], 17)
            self._text(draw, (248, y), f"{scene.states[car, SPEED]:.1f} m/s", TEXT, 17, "rm")

    def _commanded_arc(self, draw: ImageDraw.ImageDraw, camera: Camera, scene: Scene) -> None:
        """The path that the command would give, were it held with no slip."""
        state = scene.states[scene.focus]
        vehicle = self._vehicles[scene.focus]
        steer = np.clip(scene.command[0], vehicle.s_min, vehicle.s_max)
        speed = np.clip(scene.command[1], vehicle.v_min, vehicle.v_max)
        step = speed * _ARC_SECONDS / _ARC_PIECES
        turn = step * math.tan(steer) / (vehicle.lf + vehicle.lr)
        headings = state[YAW] + turn * (np.arange(_ARC_PIECES) + 0.5)
        steps = step * np.stack([np.cos(headings), np.sin(headings)], axis=1)
        path = camera(state[:2] + np.vstack([(0, 0), steps.cumsum(axis=0)]))
        draw.line(_flat(path), COMMAND, 2 * self._fine)
        draw.circle(_flat(path[-1]), 4 * self._fine, COMMAND)

    def _command_panel(self, draw: ImageDraw.ImageDraw, scene: Scene) -> None:
        """Each command as a bar and a number. A tick marks what the car is doing."""
        state = scene.states[scene.focus]
        vehicle = self._vehicles[scene.focus]
        steer, speed = scene.command.tolist()
        top = SIZE[1] - 132
        self._panel(draw, 12, top, 222, SIZE[1] - 12)
        self._text(draw, (26, top + 18), f"car_{scene.focus} commands", COMMAND, 15)
        side = "left" if steer > 0 else "right"
        turning = f"{abs(steer):.2f} rad {side}" if round(steer, 2) else "straight"
        full = max(_SPEED_SCALE, speed, state[SPEED])
        gauges = (
            ("steer", turning, 0.5, -0.5 / vehicle.s_max, steer, state[STEER]),
            ("speed", f"{speed:.1f} m/s", 0.0, 1 / full, speed, state[SPEED]),
        )
        for row, (label, words, zero, scale, asked, actual) in enumerate(gauges):
            y = top + 42 + 40 * row
            self._text(draw, (26, y), label, MUTED, 15)
            self._text(draw, (208, y), words, TEXT, 15, "rm")
            shares = np.clip(zero + scale * np.array([0, asked, actual]), 0, 1)
            start, end, tick = (26 + 182 * shares).tolist()
            self._bar(draw, (26, 208), y + 18, 3, ROAD)
            self._bar(draw, (start, end), y + 18, 3, COMMAND)
            self._bar(draw, (tick - 1, tick + 1), y + 18, 6, TEXT)

    def _bar(
        self, draw: ImageDraw.ImageDraw, ends: tuple[float, float], y: int, half: int, fill: Colour
    ) -> None:
        box = (min(ends), y - half, max(ends), y + half)
        draw.rectangle([value * self._fine for value in box], fill)

    def _banner(self, draw: ImageDraw.ImageDraw, scene: Scene) -> None:
        words = scene.caption
        if scene.outcome is not None:
            winners = [role for role in self._task.roles if self._task.won(role, scene.outcome)]
            words = scene.outcome.replace("_", " ") + "".join(f": {r} wins" for r in winners)
        if words is not None:
            middle = SIZE[0] / 2
            self._panel(draw, middle - 240, SIZE[1] - 74, middle + 240, SIZE[1] - 22)
            self._text(draw, (middle, SIZE[1] - 48), words, CRASH, 26, "mm")
