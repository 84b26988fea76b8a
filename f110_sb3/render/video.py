"""A trajectory as a video or a ROS 2 bag, and where such recordings go."""

import dataclasses
import filecmp
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.errors import UserError
from f110_sb3.render.painter import Painter
from f110_sb3.render.scene import Scene, Trail, focus_of
from f110_sb3.store.files import atomic, slug

FPS = 20
HOLD_SECONDS = 1.5
VIDEO_SUFFIXES = (".mp4", ".gif")
BAG_SUFFIX = ".mcap"
_GIF_FILTER = (
    "scale=640:-1:flags=area,split[a][b];[a]palettegen=max_colors=96[p];"
    "[b][p]paletteuse=dither=none"
)


@dataclass(frozen=True)
class Footage:
    """An episode to be shown. The trajectory needs its scans."""

    scenario: Scenario
    trajectory: Trajectory
    caption: str | None = None
    """Shown in place of the outcome, from the moment ``caption_from`` on."""
    caption_from: int = 0

    def scene(self, moment: int) -> Scene:
        scene = Scene.at(self.trajectory, moment, focus_of(self.scenario))
        if self.caption is None:
            return scene
        caption = self.caption if moment >= self.caption_from else None
        return dataclasses.replace(scene, outcome=None, caption=caption)

    def frames(self, start: float = 0.0, smooth: bool = True) -> Iterator[NDArray]:
        """In real time from ``start`` seconds on, with the last moment held.

        Without ``smooth`` they are painted far faster, and should be shown at a smaller size.
        """
        painter = Painter(self.scenario, smooth)
        trail = Trail()
        times = self.trajectory.time
        for time in np.arange(max(start, 0.0), times[-1] - 1e-9, 1 / FPS):
            moment = int(np.searchsorted(times, time + 1e-9)) - 1
            scene = self.scene(moment).towards(self.scene(moment + 1), time)
            yield painter.paint(scene, trail.extend(scene))
        last = self.scene(len(times) - 1)
        held = painter.paint(last, trail.extend(last))
        yield from itertools.repeat(held, round(HOLD_SECONDS * FPS))


def write_video(
    path: Path, frames: Iterable[NDArray], fps: float = FPS, width: int | None = None
) -> None:
    """Encode with the ffmpeg that imageio-ffmpeg ships. ``width`` scales an mp4."""
    frames = iter(frames)
    first = next(frames)
    rows, columns = (size // 2 * 2 for size in first.shape[:2])  # H.264 needs even sizes
    codec = "libx264"
    pixels = "yuv420p"
    flags = ["-preset", "veryfast", "-crf", "21", "-movflags", "+faststart"]
    if width is not None:
        flags += ["-vf", f"scale={width}:-2:flags=area"]
    if path.suffix.lower() == ".gif":
        codec = "gif"
        pixels = "pal8"
        flags = ["-vf", _GIF_FILTER]
    with atomic(path) as scratch:
        writer = imageio_ffmpeg.write_frames(
            str(scratch.absolute()),
            (columns, rows),
            fps=fps,
            quality=None,
            macro_block_size=2,
            codec=codec,
            pix_fmt_out=pixels,
            output_params=flags,
            ffmpeg_log_level="error",
        )
        writer.send(None)
        try:
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(frame[:rows, :columns]))
        finally:
            writer.close()


def names_a_file(out: Path) -> bool:
    """As opposed to a folder."""
    if not out.suffix or out.is_dir():
        return False
    if out.suffix.lower() not in (*VIDEO_SUFFIXES, BAG_SUFFIX):
        raise UserError(f"{out}: the name must end in .mp4 or .gif, or for a ROS 2 bag in .mcap")
    return True


def write_footage(path: Path, footage: Footage) -> None:
    if path.suffix.lower() == BAG_SUFFIX:
        from f110_sb3.render.bags import write_bag

        write_bag(path, footage.scenario, footage.trajectory)
    else:
        write_video(path, footage.frames())


def add_to_folder(wanted: Path, label: str, write: Callable[[Path], None]) -> Path:
    """Write a file under the name ``wanted``, to which ``label`` is added if another has it."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    labelled = f"{wanted.stem}_{slug(label)}"
    numbered = (f"{labelled}_{number}" for number in itertools.count(2))
    with tempfile.TemporaryDirectory(dir=wanted.parent) as folder:
        new = Path(folder, wanted.name)
        write(new)
        paths = map(wanted.with_stem, itertools.chain([wanted.stem, labelled], numbered))
        path = next(one for one in paths if not one.exists() or filecmp.cmp(one, new, False))
        return new.replace(path)
