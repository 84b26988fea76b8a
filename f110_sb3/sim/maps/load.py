"""Turning a scenario's `map` into prepared tracks."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3 import limits
from f110_sb3.config import paths
from f110_sb3.config.schema.environment import Environment, MapOptions, MapPool
from f110_sb3.config.text import read_bytes
from f110_sb3.errors import UserError, warn
from f110_sb3.sim.maps import ros
from f110_sb3.sim.maps.centerline import Centerline
from f110_sb3.sim.maps.derive import coarsen, derive_centerline
from f110_sb3.sim.maps.fitting import fit
from f110_sb3.sim.maps.generate import generate_track
from f110_sb3.sim.maps.line_files import find_line, read_points
from f110_sb3.sim.maps.outline import trace_walls
from f110_sb3.sim.maps.track import Track, cached_track, digest_of

FINISH_MARGIN = 3.0
"""m. An open track with no finish line gets one this far before its end."""


def map_files(path: Path, options: MapOptions) -> dict[str, Path]:
    """The files that make up a map: ``yaml``, ``image`` and perhaps ``centerline``."""
    if path.suffix.lower() in (".png", ".pgm"):
        raise UserError(f"{path} is an image. Name the map's YAML file.")
    files = {"yaml": path, "image": ros.find_image(path, ros.read_map_file(path, options))}
    if options.centerline is None:
        if (found := find_line(path, "centerline")) is not None:
            files["centerline"] = found
    elif options.centerline != "derive":
        files["centerline"] = paths.require(options.centerline, "centerline", path.parent)
    return files


def load_track(name: str, options: MapOptions) -> Track:
    path = paths.require(name, "map", zoo_folder="maps")
    files = map_files(path, options)
    meta = ros.read_map_file(path, options)
    image = read_bytes(files["image"], limits.IMAGE_BYTES)
    line = b""
    if "centerline" in files:
        line = read_bytes(files["centerline"], limits.CENTERLINE_BYTES)
    settings = meta.model_dump_json(exclude={"image"}) + f"{options.wall_rule} {options.reverse}"
    digest = digest_of(image, line, settings)
    track = cached_track(path.stem, digest, lambda: _prepare(files, image, meta, options))
    for notice in track.notices:
        warn(f"{path}: {notice}")
    return track


def load_tracks(environment: Environment, held_out: bool = False) -> list[Track]:
    """The maps to train on, or with ``held_out`` those to evaluate on."""
    choice = environment.map
    options = environment.map_options
    pool = MapPool(pool=[choice]) if isinstance(choice, str) else choice
    split = pool.size - pool.held_out
    tracks = []
    for index in range(split, pool.size) if held_out and pool.held_out else range(split):
        if index < len(pool.pool):
            tracks.append(load_track(pool.pool[index], options))
        else:
            assert pool.generate is not None
            tracks.append(generate_track(pool.generate, index - len(pool.pool), options.reverse))
    return tracks


def _prepare(files: dict[str, Path], image: bytes, meta: ros.MapFile, options: MapOptions) -> Track:
    free, unmapped = ros.read_pixels(image, files["image"], meta, options.wall_rule)
    if not free.any():
        raise UserError(
            f"{files['yaml']}: no pixel is free. Check negate and free_thresh, or replace them "
            "under environment.map_options."
        )
    notices = []
    inverted = meta.negate and options.wall_rule == "ros" and _looks_inverted(free, meta.resolution)
    if inverted:
        notices.append(
            "'negate: 1' looks wrong: it makes the enclosed bright area a wall and its "
            "surroundings free. Override it with --set environment.map_options.negate=false"
        )
    mapped = free
    if unmapped.mean() > 0.01 and (free & ~unmapped).any():
        mapped = free & ~unmapped
        notices.append(
            f"the unmapped grey {ros.UNMAPPED_GREY} counts as free space under free_thresh "
            f"{meta.free_thresh} and wall_rule {options.wall_rule}, so cars can leave the mapped "
            "area. To wall it off, use --set environment.map_options.free_thresh=0.196"
        )
    track = Track("", "", meta.resolution, meta.origin, free.shape, np.packbits(free, axis=1))
    walls = trace_walls(free, meta.resolution)
    track = replace(track, segments=walls, spawns=meta.spawns, start=meta.start)

    line: Centerline | None = None
    if "centerline" in files:
        line, notes = fit(read_points(files["centerline"]), track, files["centerline"])
        notices += notes
    elif not inverted:
        line = _derived(track, mapped)
    finish = np.array([meta.finish_line.start, meta.finish_line.end]) if meta.finish_line else None
    if line is not None and options.reverse:
        line = line.reversed()
        if not line.closed:  # the start and the finish belong to the other direction
            finish = None
            track = replace(track, start=None)
    if finish is None and line is not None and not line.closed:
        finish = _line_across(track, line)
    return replace(track, centerline=line, finish=finish, notices=tuple(notices))


def _looks_inverted(free: NDArray, resolution: float) -> bool:
    """Free space surrounds a solid that is wide enough to be the track."""
    border = np.concatenate([free[0], free[-1], free[:, 0], free[:, -1]])
    return bool(border.mean() > 0.9 and coarsen(~free, math.ceil(0.5 / resolution)).any())


def _derived(track: Track, free: NDArray) -> Centerline | None:
    pose = next(iter(track.spawns.values()), None)
    hint = None if pose is None else track.to_image(np.array(pose[:2]))
    line = derive_centerline(free, track.resolution, hint)
    if line is None:
        return None
    line = Centerline(track.to_world(line.points), line.closed)
    if pose and line.tangents[line.nearest(pose)] @ (math.cos(pose[2]), math.sin(pose[2])) < 0:
        return line.reversed()
    return line


def _line_across(track: Track, line: Centerline) -> NDArray:
    """A finish line from wall to wall, shortly before the end of an open centerline."""
    at = int(np.searchsorted(line.distances, max(line.length - FINISH_MARGIN, 0.7 * line.length)))
    dx, dy = line.tangents[min(at, len(line.points) - 2)]
    ends = []
    for side in (1, -1):
        ray = line.points[at] + np.outer(np.arange(0, 50, track.resolution), (-dy, dx)) * side
        ends.append(ray[np.append(track.is_free(ray[:-1]), False).argmin()])
    return np.array(ends)
