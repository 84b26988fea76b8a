"""``compare``: curves and a table across runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3 import seeds
from f110_sb3.api.options import EpisodesOption, PathLike, Positive, Several, Text, as_list, verb
from f110_sb3.errors import UserError


@dataclass(frozen=True)
class Comparison:
    folder: Path
    """Holds table.md, the plots as PNG, SVG and PDF, and their data as CSV."""
    table: str
    """The contents of table.md."""


def _show(result: Comparison) -> None:
    print(result.table)
    print(
        f"Wrote table.md, the plots as PNG, SVG and PDF, and their data as CSV in {result.folder}"
    )


@verb(_show, uses_torch=True)
def compare(
    runs: Annotated[PathLike | Sequence[PathLike], Several(Text("RUN"), positional=True)],
    *,
    episodes: EpisodesOption = 500,
    threshold: Annotated[float, Positive("RATE")] = 0.9,
    allow_plugins: bool = False,
    out: Annotated[PathLike, Text("PATH")] = "comparison",
) -> Comparison:
    """Draw learning curves and a table across runs.

    Args:
        runs: Run folders, or folders of them.
        episodes: Unseen episodes for each run's best model.
        threshold: The rate of wins, up to 1, to count the training steps to.
        allow_plugins: Run the code that the runs name.
        out: The folder to write.
    """
    from f110_sb3.evaluation.compare import report

    if threshold > 1:
        raise UserError(f"threshold is a rate up to 1, such as 0.9, not {threshold:g}")
    folders = [Path(run) for run in as_list(runs)]
    chosen = range(seeds.UNSEEN, seeds.UNSEEN + episodes)
    table = report.compare(folders, chosen, Path(out), threshold, allow_plugins)
    return Comparison(Path(out), table)
