"""What all our plots share. They use no pyplot, so they need no display and keep no state."""

from pathlib import Path
from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from f110_sb3.errors import UserError, suggest
from f110_sb3.sim.maps.track import Track
from f110_sb3.store.files import atomic

PRINCIPAL_COLOUR, RIVAL_COLOUR = "#e4572e", "#1f77b4"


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
