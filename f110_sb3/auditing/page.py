"""``audit.html``, and the short videos in it."""

import dataclasses
import io
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from f110_sb3.analysis.cases import by_scenario, open_own_cases
from f110_sb3.analysis.incidents import incident_in
from f110_sb3.analysis.replay import film_case, film_escape
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.auditing import plots
from f110_sb3.auditing.comparisons import NO_TIME
from f110_sb3.auditing.measure import APPROACH_SECONDS, Measured
from f110_sb3.auditing.variants import defenders_of
from f110_sb3.auditing.weaknesses import Weaknesses
from f110_sb3.config.command_line import command_line
from f110_sb3.deadline import Deadline
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.record import footage_of
from f110_sb3.evaluation.summary import Row
from f110_sb3.render import page
from f110_sb3.render.video import Footage, write_video
from f110_sb3.search.report import nearest_miss, verdict_in_words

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


def _weakness_clips(found: Weaknesses, deadline: Deadline, fewest: int) -> dict[str, list[Clip]]:
    """For each group, as far as the time allows: its example, and then the escape from it."""
    groups = [entry["group"] for entry in found.figures["weaknesses"] if entry["example"]]
    group_of_file = {found.examples[group]: group for group in groups}
    clips: dict[str, list[Clip]] = {}
    for alike in by_scenario(open_own_cases(group_of_file)):
        with open_monitor(alike[0].scenario, 1) as monitor:
            for opened in alike:
                if len(clips) >= fewest and deadline.passed:
                    return clips
                footage, finding = film_case(monitor, opened.case)
                if (incident := incident_in(finding)) is None:
                    continue
                end = opened.case.seconds + (_SEQUEL_SECONDS if incident.is_crash else 1.5)
                onset = finding.trajectory.time[incident.onset(finding.trajectory)]
                start = max(onset - _LEAD_IN_SECONDS, end - _LONGEST_SECONDS)
                escape = film_escape(monitor, opened.case)
                shown = [footage] if escape is None else [footage, escape[0]]
                clips[group_of_file[opened.path]] = [_clip(each, start, end) for each in shown]
    return clips


def _episode_clips(matchup: Matchup, rows: Sequence[Row]) -> list[tuple[Row, Clip]]:
    """The ends of the first two strict wins and of the first other episode, in order of seed."""
    wins = [row for row in rows if row.get("strict")]
    others = [row for row in rows if not row.get("strict")]
    clips = []
    with Player(matchup) as player:
        for row in wins[:2] + others[:1]:
            _, footage = footage_of(player, row["seed"])
            end = float(footage.trajectory.time[-1])
            clips.append((row, _clip(footage, end - _EPISODE_SECONDS, end)))
    return clips


def _case_commands(found: Weaknesses) -> list[str]:
    examples = [entry["example"] for entry in found.figures["weaknesses"] if entry["example"]]
    if not examples:
        return []
    return [
        command_line("record", examples[0]),
        command_line("replay", found.figures["search"]["folder"]),
    ]


def render_page(
    matchup: Matchup, measured: Measured, named: Iterable[object], deadline: Deadline, is_firm: bool
) -> str:
    """``named`` is what the user gave the command. Past ``deadline``, fewer clips are made.

    If it ``is_firm``, there may be none.
    """
    audit = measured.figures
    scenario = matchup.scenario
    figures = {"robustness": plots.robustness(audit["robustness"])}
    if crashes := audit["crashes"]:
        figures["places"] = plots.places(measured.tracks, crashes)
        figures["manoeuvre"] = plots.manoeuvre(scenario.vehicle(defenders_of(scenario)[0]), crashes)
    found = measured.weaknesses
    fewest = 0 if is_firm else _GROUPS_ALWAYS_SHOWN
    return page.render_page(
        "auditing/report.html",
        scenario,
        named,
        {"span": span, "verdict": verdict_in_words, "nearest_miss": nearest_miss},
        audit=audit,
        plots=figures,
        weakness_clips={} if found is None else _weakness_clips(found, deadline, fewest),
        episode_clips=[] if is_firm and deadline.passed else _episode_clips(matchup, audit["rows"]),
        commands=[] if found is None else _case_commands(found),
        no_time=NO_TIME,
        approach_seconds=APPROACH_SECONDS,
    )
