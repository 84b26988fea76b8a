"""What all our plots share, and the plot of a scenario's maps and starts.

They use no pyplot, so they need no display and keep no state.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from f110_sb3.errors import UserError, suggest
from f110_sb3.sim.maps.track import Track
from f110_sb3.store.files import atomic
from f110_sb3.task.arena import Arena

EGO_COLOUR, OPPONENT_COLOUR = "#e4572e", "#1f77b4"
_MAPS_DRAWN = 3
_STARTS_DRAWN = 60


def plain(text: str) -> str:
    """User text that Matplotlib will neither typeset as mathematics nor hide from a legend."""
    return text.replace("$", r"\$").lstrip("_")


def panels(rows: int, columns: int, width: float = 5.0, height: float = 3.6) -> tuple[Figure, Any]:
    """A figure and a flat array of its axes."""
    figure = Figure((columns * width, rows * height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(alpha=0.2)
    return figure, axes


def draw_track(axes: Any, track: Track) -> None:
    axes.add_collection(LineCollection(list(track.walls()), colors="0.15", linewidths=0.8))
    if track.finish is not None:
        axes.plot(*track.finish.T, color="goldenrod", linewidth=3, label="finish")
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(title=plain(track.name), xlabel="x (m)", ylabel="y (m)")


def save(figure: Figure, path: Path) -> None:
    kinds = [f".{kind}" for kind in ("png", "pdf", "svg", "jpg")]
    if path.suffix.lower() not in kinds:
        raise UserError(f"{path}: cannot draw to this kind of file. {suggest('', kinds)}")
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=120)


def _draw_starts(axes: Axes, poses: NDArray, names: list[str], size: float) -> None:
    others = [f"C{car}" for car in range(2, len(names))]
    colours = [EGO_COLOUR, OPPONENT_COLOUR, *others]
    arrow: dict[str, Any] = {"scale": size, "width": 0.003, "angles": "xy", "alpha": 0.7}
    for car, name in enumerate(names):
        x, y, yaw = poses[:, car].T
        axes.quiver(x, y, np.cos(yaw), np.sin(yaw), color=colours[car], label=name, **arrow)


def _draw_boxes(axes: Axes, boxes: NDArray) -> None:
    for x, y, yaw, half_length, half_width in boxes[boxes[:, 3] > 0].tolist():
        corner = (x - half_length, y - half_width)
        size = (2 * half_length, 2 * half_width)
        turn = math.degrees(yaw)
        axes.add_patch(Rectangle(corner, *size, angle=turn, rotation_point="center", color="peru"))


def _draw_map(axes: Axes, track: Track) -> None:
    draw_track(axes, track)
    if (line := track.centerline) is not None:
        axes.plot(*line.points.T, color="seagreen", linewidth=0.8, label="centerline")
        at = np.linspace(0, len(line.tangents) - 1, 14).astype(int)[1:-1]
        arrow: dict[str, Any] = {"scale": 25, "width": 0.005, "angles": "xy", "pivot": "mid"}
        axes.quiver(*line.points[at].T, *line.tangents[at].T, color="seagreen", **arrow)
    for pose in track.spawns.values():
        axes.plot(*pose[:2], "k+")


def _close_in(axes: Axes, track: Track, places: NDArray) -> None:
    for name, pose in track.spawns.items():
        axes.annotate(plain(name), pose[:2], fontsize=8, annotation_clip=True)
    x, y = places.mean(axis=0)
    reach = 3.0 + np.ptp(places, axis=0).max()
    axes.set_aspect("equal", adjustable="box")
    axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), title="starts, close up")


def plot_tracks(tracks: list[Track], arena: Arena | None, path: Path) -> None:
    """Each map whole, beside a close view of one start. ``arena`` supplies the starts.

    The obstacles drawn are those of that one start.
    """
    shown = tracks[:_MAPS_DRAWN]
    figure, axes = panels(len(shown), 2, 6.5, 5.0)
    maps = np.empty(0)
    if arena is not None:
        arena.reset(np.arange(arena.n), np.arange(arena.n))
        maps = arena.states[0].map
    for index, track in enumerate(shown):
        whole, close = axes[2 * index : 2 * index + 2]
        _draw_map(whole, track)
        here = np.flatnonzero(maps == index)[:_STARTS_DRAWN]
        if arena is None or not len(here):
            close.remove()
            continue
        _draw_map(close, track)
        starts = arena.spawner.draw(here)
        names = [f"{state.agent.role} {state.name}" for state in arena.states]
        for view, size in ((whole, 60), (close, 25)):
            _draw_starts(view, starts.poses, names, size)
            _draw_boxes(view, starts.boxes[0])
        _close_in(close, track, starts.poses[0, :, :2])
        whole.legend(fontsize=8)
    save(figure, path)
