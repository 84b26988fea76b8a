"""The audit's short videos."""

import contextlib
import dataclasses
import io
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from f110_sb3.analysis.filming import film_case, film_escape
from f110_sb3.analysis.groups import onset
from f110_sb3.analysis.staging import seated
from f110_sb3.auditing.weaknesses import Weaknesses
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.record import footage_of
from f110_sb3.evaluation.rows import Row
from f110_sb3.monitors.kinds import CRASHES
from f110_sb3.monitors.monitor import Monitor
from f110_sb3.render.video import Footage, write_video

_WIDTH = 640
_LEAD_IN_SECONDS = 2.0
_SEQUEL_SECONDS = 0.5
_LONGEST_SECONDS = 7.0
_EPISODE_SECONDS = 3.0
_GROUPS_ALWAYS_SHOWN = 2


@dataclass(frozen=True)
class Clip:
    video: bytes
    poster: bytes
    """Its last frame, as a JPEG."""


def _clip(footage: Footage, start: float, end: float) -> Clip:
    trajectory = footage.trajectory
    cut = trajectory.until(int(np.searchsorted(trajectory.time, end - 1e-9)))
    footage = dataclasses.replace(footage, trajectory=cut)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        write_video(path, footage.frames(start, smooth=False), width=_WIDTH)
        video = path.read_bytes()
    image = Image.fromarray(next(footage.frames(cut.time[-1] - 1e-12)))
    poster = io.BytesIO()
    image.save(poster, "JPEG", quality=80)
    return Clip(video, poster.getvalue())


def weakness_clips(found: Weaknesses, deadline: float) -> dict[str, list[Clip]]:
    """For each group, as far as the time allows: its example, and then the escape from it."""
    clips: dict[str, list[Clip]] = {}
    with contextlib.closing(seated(found.scenario, 1)) as batch:
        monitor = Monitor(batch)
        for entry in found.figures["weaknesses"]:
            case = found.examples.get(entry["group"])
            if case is None or (len(clips) >= _GROUPS_ALWAYS_SHOWN and time.monotonic() > deadline):
                continue
            footage, finding = film_case(monitor, case)
            if finding.failure is None:
                continue
            times = finding.trajectory.time
            end = case.seconds + (_SEQUEL_SECONDS if case.failure in CRASHES else 1.5)
            start = times[onset(finding.trajectory, finding.failure)] - _LEAD_IN_SECONDS
            start = max(start, end - _LONGEST_SECONDS)
            escape = film_escape(monitor, case)
            shown = [footage] if escape is None else [footage, escape[0]]
            clips[entry["group"]] = [_clip(each, start, end) for each in shown]
    return clips


def episode_clips(matchup: Matchup, rows: Sequence[Row]) -> list[tuple[Row, Clip]]:
    """The ends of the first two strict wins and of the first other episode: none is picked."""
    wins = [row for row in rows if row.get("strict")]
    others = [row for row in rows if not row.get("strict")]
    clips = []
    with Player(matchup) as player:
        for row in wins[:2] + others[:1]:
            _, footage = footage_of(player, row["seed"])
            end = float(footage.trajectory.time[-1])
            clips.append((row, _clip(footage, end - _EPISODE_SECONDS, end)))
    return clips
