"""A prepared map, and its cache on disk."""

import functools
import hashlib
import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.fields import Pose
from f110_sb3.errors import warn
from f110_sb3.sim.maps.centerline import Centerline
from f110_sb3.store.files import atomic, cache_dir


@dataclass(frozen=True, eq=False)
class Track:
    name: str
    digest: str
    """A hash of the files or settings that the track was made from."""
    resolution: float
    origin: Pose
    shape: tuple[int, int]
    """Rows and columns of the image."""
    bits: NDArray
    """The free pixels, packed along each row. Row 0 is the bottom."""
    segments: NDArray = field(default_factory=lambda: np.empty((0, 4), np.float32))
    """Wall outlines in the image's frame, which keeps float32 exact whatever the origin."""
    centerline: Centerline | None = None
    finish: NDArray | None = None
    """(2, 2): the ends of the finish line."""
    spawns: dict[str, Pose] = field(default_factory=dict)
    start: str | None = None
    """The spawn point where the spawn rule applies, if the map fixes one."""
    notices: tuple[str, ...] = ()

    @property
    def free(self) -> NDArray:
        return np.unpackbits(self.bits, axis=1, count=self.shape[1]).view(bool)

    def _rotation(self) -> NDArray:
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return np.array([[cos, -sin], [sin, cos]])

    def to_world(self, points: NDArray) -> NDArray:
        """From metres in the image's frame."""
        return points @ self._rotation().T + self.origin[:2]

    def to_image(self, points: NDArray) -> NDArray:
        return (points - self.origin[:2]) @ self._rotation()

    def is_free(self, points: NDArray) -> NDArray:
        pixels = np.clip(self.to_image(points) / self.resolution, -1, max(self.shape))
        column, row = np.floor(pixels).astype(int).T
        inside = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        byte = self.bits[row * inside, column * inside // 8]
        return inside & ((byte >> (7 - column % 8)) & 1).astype(bool)

    def free_distance(self, points: NDArray, directions: NDArray, reach: float) -> NDArray:
        """From each of (n, 2) points to the first wall in its unit direction, up to ``reach``."""
        steps = np.arange(0.0, reach, self.resolution / 2)
        probes = points[:, None] + steps[:, None] * directions[:, None]
        free = self.is_free(probes.reshape(-1, 2)).reshape(len(points), len(steps))
        return np.where(free.all(axis=1), reach, steps[free.argmin(axis=1)])

    def walls(self) -> NDArray:
        """(segments, 2, 2) in the world's frame."""
        return self.to_world(self.segments.reshape(-1, 2, 2).astype(float))


def digest_of(*parts: bytes | str) -> str:
    hashes = (hashlib.sha256(p if isinstance(p, bytes) else p.encode()).digest() for p in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


@functools.cache
def _source_hash() -> str:
    """Changes with any file that takes part in preparing a map."""
    maps = Path(__file__).parent
    files = [*sorted(maps.glob("*.py")), maps.parent / "atlas.py", maps.parent / "lanes.py"]
    return digest_of(*(file.read_bytes() for file in files))[:16]


def cached_arrays(key: str, build: Callable[[], dict[str, NDArray]]) -> dict[str, NDArray]:
    """``build()``, or what it returned the last time that this code was given ``key``."""
    path: Path = cache_dir() / "maps" / _source_hash() / f"{key}.npz"
    if path.is_file():
        try:
            with np.load(path) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            warn(f"preparing the map again, because its cache {path} is damaged ({error})")
    arrays = build()
    try:
        with atomic(path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
    except OSError as error:
        warn(f"cannot cache the prepared map in {path.parent} ({error})")
    return arrays


def cached_track(name: str, digest: str, build: Callable[[], Track]) -> Track:
    def pack() -> dict[str, NDArray]:
        track = build()
        line = track.centerline
        plain = ("resolution", "origin", "shape", "spawns", "start", "notices")
        arrays = {"bits": track.bits, "segments": track.segments}
        arrays["plain"] = np.array(json.dumps({key: getattr(track, key) for key in plain}))
        if line is not None:
            arrays |= {"line": line.points, "closed": np.array(line.closed)}
        return arrays if track.finish is None else arrays | {"finish": track.finish}

    arrays = cached_arrays(digest, pack)
    plain = json.loads(arrays["plain"].item())
    plain = {key: tuple(v) if isinstance(v, list) else v for key, v in plain.items()}
    track = Track(name, digest, bits=arrays["bits"], segments=arrays["segments"], **plain)
    line = Centerline(arrays["line"], bool(arrays["closed"])) if "line" in arrays else None
    return replace(track, centerline=line, finish=arrays.get("finish"))
