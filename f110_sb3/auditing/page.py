"""An audit as one HTML file that needs nothing else."""

import base64
import collections
import io
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from f110_sb3.auditing.measure import APPROACH_SECONDS
from f110_sb3.auditing.variants import defenders_of
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.evaluation import figures
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.record import film, write_video
from f110_sb3.sim.maps.load import load_tracks

_MAPS_DRAWN, _PATHS_DRAWN = 3, 200


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _image(figure: Figure) -> str:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=110)
    return _data_url("image/png", data.getvalue())


def _robustness(curves: dict[str, Any]) -> Figure:
    figure, axes = figures.panels(2, 3, 3.6, 2.8)
    for one, curve in zip(axes, curves.values(), strict=False):
        points = [point for point in curve["points"] if "error" not in point]
        x = [point["value"] for point in points]
        for name, colour in (("success", "0.55"), ("strict_success", figures.PRINCIPAL_COLOUR)):
            low, high = np.reshape([point[f"{name}_interval"] for point in points], (-1, 2)).T
            rates = [point[f"{name}_rate"] for point in points]
            one.plot(x, rates, "o-", color=colour, markersize=4, label=name.replace("_", " "))
            one.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        one.set(xlabel=curve["label"], ylim=(-0.03, 1.03))
    axes[-1].axis("off")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


def _places(matchup: Matchup, crashes: list[dict[str, Any]]) -> Figure:
    tracks = load_tracks(matchup.scenario.environment, held_out=True)
    busiest = collections.Counter(crash["map"] for crash in crashes).most_common(_MAPS_DRAWN)
    figure, axes = figures.panels(1, len(busiest), 10.8 / len(busiest), 3.8)
    for one, (index, _) in zip(axes, busiest, strict=True):
        figures.draw_track(one, tracks[index])
        x, y = np.array([crash["position"] for crash in crashes if crash["map"] == index]).T
        one.scatter(x, y, s=22, color=figures.PRINCIPAL_COLOUR, alpha=0.5, linewidths=0, zorder=3)
    return figure


def _manoeuvre(matchup: Matchup, crashes: list[dict[str, Any]]) -> Figure:
    figure, (timing, frame) = figures.panels(1, 2, 5.4, 3.8)
    timing.hist([crash["seconds"] for crash in crashes], bins=24, color=figures.PRINCIPAL_COLOUR)
    timing.set(xlabel="time to crash (s)", ylabel="wins", xlim=(0, None))
    for crash in crashes[:_PATHS_DRAWN]:
        frame.plot(
            *np.array(crash["approach"]).T, color=figures.PRINCIPAL_COLOUR, alpha=0.12, linewidth=1
        )
    frame.scatter(
        *np.array([crash["approach"][-1] for crash in crashes]).T, s=8, color="0.1", zorder=3
    )
    car = matchup.scenario.vehicle(defenders_of(matchup.scenario)[0])
    corner = (-car.length / 2, -car.width / 2)
    frame.add_patch(Rectangle(corner, car.length, car.width, color=figures.RIVAL_COLOUR))
    frame.set_aspect("equal", adjustable="datalim")
    frame.set(xlabel="ahead of the defender (m)", ylabel="to its left (m)")
    return figure


def _clips(matchup: Matchup, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first two strict wins and the first episode that was not one: none is hand-picked."""
    chosen = [row for row in rows if row["strict"]][:2] + [
        row for row in rows if not row["strict"]
    ][:1]
    player, clips = Player(matchup), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        for row in chosen:
            write_video(path, *film(player, row["seed"])[1:])
            clips.append({"row": row, "video": _data_url("video/mp4", path.read_bytes())})
    return clips


def render_page(matchup: Matchup, audit: dict[str, Any]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"span": span, "percent": "{:.1%}".format}
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    images = {"robustness": _image(_robustness(audit["robustness"]))}
    if crashes := audit["crashes"]:
        images["places"] = _image(_places(matchup, crashes))
        images["manoeuvre"] = _image(_manoeuvre(matchup, crashes))
    return environment.from_string(template).render(
        audit=audit,
        images=images,
        clips=_clips(matchup, audit["rows"]),
        scenario=dump_yaml(audit["scenario"]),
        approach_seconds=APPROACH_SECONDS,
    )
