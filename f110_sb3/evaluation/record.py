"""Videos of episodes, as mp4 or gif."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from f110_sb3.envs.choice import fits_batch, outcome_names
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.rows import Row, row_of
from f110_sb3.evaluation.wrapped import play_wrapped
from f110_sb3.replay import video
from f110_sb3.replay.recording import Detail
from f110_sb3.replay.video import FPS
from f110_sb3.storage import atomic

SEARCH_LIMIT = 2000
"""Seeds tried when looking for episodes with a given outcome."""
_GIF_FILTER = (
    "scale=640:-1:flags=area,split[a][b];[a]palettegen=max_colors=96[p];"
    "[b][p]paletteuse=dither=none"
)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UserError(f"{path}: a video's name must end in .mp4 or .gif")


def write_video(path: Path, frames: Iterable[NDArray], fps: float = FPS) -> None:
    """Encode with the ffmpeg that imageio-ffmpeg ships."""
    check_suffix(path)
    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[0] // 2 * 2, first.shape[1] // 2 * 2  # H.264 needs even sizes
    options = {"output_params": ["-preset", "veryfast", "-crf", "21", "-movflags", "+faststart"]}
    if path.suffix.lower() == ".gif":
        options = {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-vf", _GIF_FILTER]}  # type: ignore[dict-item]
    with atomic(path) as scratch:
        writer = imageio_ffmpeg.write_frames(
            str(scratch.absolute()),
            (width, height),
            fps=fps,
            quality=None,
            macro_block_size=2,
            **options,
        )
        writer.send(None)
        try:
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(frame[:height, :width]))
        finally:
            writer.close()


def film(player: Player, seed: int) -> tuple[Row, Iterable[NDArray], float]:
    """Play one episode. Returns its row, its frames and their rate."""
    matchup = player.matchup
    scenario = matchup.scenario
    if not fits_batch(scenario):
        rendered: list[NDArray] = []
        (row,) = play_wrapped(matchup, [seed], rendered.append)
        return row, rendered, 30 if scenario.environment.id else 1 / scenario.environment.period
    (episode,) = player.episodes([seed], detail=Detail.SENSORS)
    assert episode.trajectory is not None
    return row_of(episode, matchup.cars), video.frames(scenario, episode.trajectory), FPS


def pick_seeds(matchup: Matchup, first: int, count: int, outcome: str | None) -> Sequence[int]:
    """The first ``count`` seeds from ``first`` on whose episodes end in ``outcome``."""
    if outcome is None:
        return range(first, first + count)
    if outcome not in (names := outcome_names(matchup.scenario)):
        raise UserError(f"--outcome: unknown outcome '{outcome}'. {suggest(outcome, names)}")
    found: list[int] = []
    player, end = Player(matchup), first + max(SEARCH_LIMIT, count)
    for start in range(first, end, 250):
        rows = player.play(range(start, min(start + 250, end)))
        found += [row["seed"] for row in rows if row["outcome"] == outcome]
        if len(found) >= count:
            return found[:count]
    shortfall = f"only {len(found)} of seeds {first} to {end - 1} end in {outcome}"
    if not found:
        raise UserError(f"--outcome: {shortfall.replace('only 0', 'none')}")
    warn(shortfall)
    return found


def record(matchup: Matchup, seeds: Sequence[int], out: Path) -> Iterator[tuple[Path, Row]]:
    """Write a file for each seed. ``out`` is a folder, or a file name that gains the seeds."""
    player = Player(matchup)
    if out.suffix and not out.is_dir():
        check_suffix(out)
    for seed in seeds:
        row, frames, fps = film(player, seed)
        if out.suffix and not out.is_dir():
            path = out if len(seeds) == 1 else out.with_stem(f"{out.stem}_{seed}")
        else:
            path = out / f"seed_{seed}_{row['outcome']}.mp4"
        write_video(path, frames, fps)
        yield path, row
