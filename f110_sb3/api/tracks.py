"""``tracks``: write generated tracks as ROS maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from f110_sb3 import limits
from f110_sb3.api.options import TRAINING_SEED, PathLike, Positive, Range, Text, Whole, verb


def _show(maps: list[Path]) -> None:
    print(*maps, sep="\n")


@verb(_show)
def tracks(
    *,
    count: Annotated[int, Whole(1, limits.MAPS)] = 1,
    seed: Annotated[int, TRAINING_SEED] = 0,
    width: Annotated[Sequence[float] | None, Range()] = None,
    length: Annotated[Sequence[float] | None, Range()] = None,
    corners: Annotated[Sequence[int] | None, Range()] = None,
    extent: Annotated[float | None, Positive("M")] = None,
    out: Annotated[PathLike, Text("PATH")] = "tracks",
) -> list[Path]:
    """Write generated tracks as ROS maps.

    Args:
        count: How many tracks.
        seed: Track i depends on this seed and on i alone.
        width: The range of widths, in metres.
        length: The range of lap lengths, in metres.
        corners: The range of the number of corners.
        extent: The side of a square that each track must fit in, in metres.
        out: The folder to write.

    Returns:
        The YAML file of each map.
    """
    from f110_sb3.config.problems import Problems
    from f110_sb3.config.schema.environment import Generate
    from f110_sb3.sim.maps.generate import export_track, generate_track

    shape = {"width": width, "length": length, "corners": corners, "extent": extent}
    given = {key: value for key, value in shape.items() if value is not None}
    problems = Problems(lambda key: "tracks")
    spec = problems.validate(Generate, {"count": count, "seed": seed} | given)
    problems.raise_any()
    assert spec is not None
    return [export_track(generate_track(spec, index), Path(out)) for index in range(count)]
