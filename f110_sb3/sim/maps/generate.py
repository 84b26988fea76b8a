"""Seeded closed tracks, and writing any track out as a ROS map."""

import math
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from f110_sb3.config.schema.environment import Generate
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.centerline import Centerline
from f110_sb3.sim.maps.outline import trace_walls
from f110_sb3.sim.maps.track import Track, cached_track, digest_of
from f110_sb3.store.files import atomic, write_text

RESOLUTION = 0.05
_ATTEMPTS = 200
_CONFINED_ATTEMPTS = 2000
"""With an `extent`, most polygons are too large for it."""


def _polygon(rng: np.random.RandomState, spec: Generate) -> NDArray:
    """Corners around the origin, at no particular scale."""
    count = rng.randint(spec.corners[0], spec.corners[1] + 1)
    angles = (np.arange(count) + rng.uniform(-0.4, 0.4, count)) * math.tau / count
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    if spec.extent is not None:
        # A hall is filled to its walls, and the lap is made long by bays between the corners.
        to_walls = corners / abs(corners).max(axis=1, keepdims=True)
        return to_walls * np.minimum(rng.uniform(0.1, 1.6, (count, 1)), 1.0)
    corners = corners * rng.uniform(0.35, 1, (count, 1))
    turn = rng.uniform(0, math.tau)
    rotation = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    return corners * (rng.uniform(1, 2.5), 1) @ rotation


def _loop(rng: np.random.RandomState, spec: Generate, widest: float) -> Centerline | None:
    """A random polygon with rounded corners, or None if rounding spoils it or it does not fit."""
    length = rng.uniform(*spec.length)
    corners = _polygon(rng, spec)
    largest_inner_radius = 3.0 if spec.extent is None else min(spec.extent / 14, 3.0)
    radius = widest / 2 + rng.uniform(0.5, largest_inner_radius)
    scale = length / shapely.Polygon(corners).length
    for _ in range(8):  # rounding shortens the lap, so scale until it is right
        # Out, in and out again rounds both kinds of corner and keeps the legs 2 radii apart.
        shape = shapely.Polygon(corners * scale).buffer(radius).buffer(-2 * radius).buffer(radius)
        if not isinstance(shape, shapely.Polygon) or shape.is_empty or shape.interiors:
            return None
        outline = np.array(shape.exterior.coords)[:-1]
        if spec.extent is not None and np.ptp(outline, axis=0).max() + widest > spec.extent:
            return None
        if abs(shape.length / length - 1) < 0.005:
            if shape.buffer(radius * 0.9).buffer(-radius * 0.9).area >= shape.area * 1.002:
                return None
            line = Centerline.through(outline, closed=True)
            return line if rng.rand() < 0.5 else line.reversed()
        scale *= length / shape.length
    return None


def paint(points: NDArray, widths: NDArray) -> tuple[NDArray, NDArray]:
    """The free pixels within half a width of a line, and the image's lower-left corner."""
    corner = np.floor(points.min(axis=0) - widths.max() / 2 - 0.5)
    columns, rows = np.ceil((points.max(axis=0) + widths.max() / 2 + 0.5 - corner) / RESOLUTION)
    free = np.zeros((int(rows), int(columns)), bool)
    for (x, y), radius in zip((points - corner) / RESOLUTION, widths / 2 / RESOLUTION, strict=True):
        ys = slice(int(y - radius) - 1, int(y + radius) + 2)
        xs = slice(int(x - radius) - 1, int(x + radius) + 2)
        dy = np.arange(ys.start, ys.stop) + 0.5 - y
        dx = np.arange(xs.start, xs.stop) + 0.5 - x
        free[ys, xs] |= dy[:, None] ** 2 + dx**2 <= radius**2
    return free, corner


def _build(spec: Generate, index: int, reverse: bool) -> Track:
    # RandomState, because NumPy promises that its stream will never change.
    rng = np.random.RandomState([spec.seed, index])
    mean = rng.uniform(*spec.width)
    widest = min(mean * (1 + spec.width_variation), spec.width[1])
    attempts = _ATTEMPTS if spec.extent is None else _CONFINED_ATTEMPTS
    line = next(filter(None, (_loop(rng, spec, widest) for _ in range(attempts))), None)
    if line is None:
        fix = "Raise length or lower corners."
        if spec.extent is not None:
            fix = f"A square of {spec.extent:g} m holds laps of about {3 * spec.extent:g} m."
        raise UserError(f"environment.map.generate: no track fits. {fix}")
    phase = math.tau * line.distances / line.length
    swing = sum(np.sin(rng.randint(1, 6) * phase + rng.uniform(0, math.tau)) for _ in range(2)) / 2
    widths = np.clip(mean * (1 + spec.width_variation * swing), *spec.width)
    free, corner = paint(line.points, widths)
    origin = (float(corner[0]), float(corner[1]), 0.0)
    bits = np.packbits(free, axis=1)
    walls = trace_walls(free, RESOLUTION)
    line = line.reversed() if reverse else line
    return Track("", "", RESOLUTION, origin, free.shape, bits, walls, line)


def generate_track(spec: Generate, index: int, reverse: bool = False) -> Track:
    settings = spec.model_dump_json(exclude={"count"}, exclude_none=True)
    digest = digest_of(settings, f"{index} {reverse}")
    return cached_track(f"track_{spec.seed}_{index}", digest, lambda: _build(spec, index, reverse))


def export_track(track: Track, folder: Path) -> Path:
    """Write the image, the YAML and the centerline. Returns the YAML's path."""
    path = folder / f"{track.name}.yaml"
    with atomic(path.with_suffix(".png")) as scratch:
        Image.fromarray(track.free[::-1].astype(np.uint8) * 255).save(scratch, optimize=True)
    if track.centerline is not None:
        rows = "".join(f"{x:.4f}, {y:.4f}\n" for x, y in track.centerline.points)
        write_text(folder / f"{track.name}_centerline.csv", "# x_m, y_m\n" + rows)
    meta = {"image": f"{track.name}.png", "resolution": track.resolution}
    meta |= {"origin": list(track.origin), "negate": 0}
    write_text(path, dump_yaml(meta | {"occupied_thresh": 0.65, "free_thresh": 0.196}))
    return path
