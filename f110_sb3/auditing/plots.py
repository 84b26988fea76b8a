"""The audit's plots."""

import collections
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from f110_sb3.auditing.measure import Crash
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.evaluation.figures import EGO_COLOUR, OPPONENT_COLOUR, panels, plain
from f110_sb3.evaluation.summary import Report
from f110_sb3.sim.maps.track import Track

_WIDTH = 10.8
"""Inches."""
_MAPS_DRAWN = 3
_PATHS_DRAWN = 200
_VERGE = 2.0
"""m around the centerline."""
_SERIES = {"success": ("wins", "0.55"), "strict_success": ("strict wins", EGO_COLOUR)}


def _curve(axes: Axes, curve: Report) -> None:
    points = [point for point in curve["points"] if "error" not in point]
    values = [point["value"] for point in points]
    names = [point["name"] for point in points if "name" in point]
    for name, (label, colour) in _SERIES.items():
        if not points or f"{name}_rate" not in points[0]:
            continue
        rates = [100 * point[f"{name}_rate"] for point in points]
        lows, highs = 100 * np.array([point[f"{name}_interval"] for point in points]).T
        axes.plot(values, rates, "o" if names else "o-", color=colour, markersize=4, label=label)
        axes.vlines(values, lows, highs, color=colour, alpha=0.4)
    if names:
        axes.set_xticks(values, names)
        axes.set_xlim(min(values) - 0.5, max(values) + 0.5)
    if not points:
        axes.set_xticks([])
        axes.text(0.5, 0.5, "not measured", ha="center", color="0.4", transform=axes.transAxes)
    axes.set(xlabel=curve["label"].replace(", ", ",\n"), ylim=(-3, 103))


def robustness(curves: Report) -> Figure:
    figure, axes = panels(2, 4, _WIDTH / 4, 2.7)
    for one, curve in zip(axes, curves.values(), strict=False):
        _curve(one, curve)
    for one in axes[::4]:
        one.set_ylabel("episodes (%)")
    axes[-1].axis("off")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


def track_bounds(track: Track, places: np.ndarray) -> np.ndarray:
    """(2, 2): the lowest and the highest x and y of the track, without the rest of its image."""
    line = track.centerline
    outline = track.walls().reshape(-1, 2) if line is None else line.points
    points = np.vstack([outline, places])
    return np.array([points.min(axis=0) - _VERGE, points.max(axis=0) + _VERGE])


def places(tracks: Sequence[Track], crashes: Sequence[Crash]) -> Figure:
    """The maps with the most crashes."""
    busiest = collections.Counter(crash["map"] for crash in crashes).most_common(_MAPS_DRAWN)
    spots = {
        index: np.array([crash["position"] for crash in crashes if crash["map"] == index])
        for index, _ in busiest
    }
    bounds = {index: track_bounds(tracks[index], spots[index]) for index in spots}
    sizes = np.array([high - low for low, high in bounds.values()])
    tallest = float((sizes[:, 1] / sizes[:, 0]).max())
    width = min(_WIDTH / len(spots), 5.0 / tallest + 1.0)
    figure, axes = panels(1, len(spots), width, (width - 0.8) * tallest + 0.9)
    for one, index in zip(axes, spots, strict=True):
        track = tracks[index]
        one.add_collection(LineCollection(list(track.walls()), colors="0.15", linewidths=0.8))
        if track.finish is not None:
            one.plot(*track.finish.T, color="goldenrod", linewidth=3)
        one.scatter(*spots[index].T, s=22, color=EGO_COLOUR, alpha=0.5, lw=0, zorder=3)
        one.set(xlim=bounds[index][:, 0], ylim=bounds[index][:, 1], aspect="equal")
        one.set(title=plain(track.name.rpartition("/")[2]), xlabel="x (m)", ylabel="y (m)")
    return figure


def manoeuvre(defender: Vehicle, crashes: Sequence[Crash]) -> Figure:
    figure, (timing, frame) = panels(1, 2, _WIDTH / 2, 3.6)
    timing.hist([crash["seconds"] for crash in crashes], bins=24, color=EGO_COLOUR)
    timing.set(xlabel="time to crash (s)", ylabel="wins", xlim=(0, None))
    for crash in crashes[:_PATHS_DRAWN]:
        frame.plot(*np.array(crash["approach"]).T, color=EGO_COLOUR, alpha=0.12, linewidth=1)
    lasts = np.array([crash["approach"][-1] for crash in crashes])
    frame.scatter(*lasts.T, s=8, color="0.1", zorder=3)
    corner = (-defender.length / 2, -defender.width / 2)
    frame.add_patch(Rectangle(corner, defender.length, defender.width, color=OPPONENT_COLOUR))
    frame.set_aspect("equal", adjustable="datalim")
    frame.set(xlabel="ahead of the defender (m)", ylabel="to its left (m)")
    return figure
