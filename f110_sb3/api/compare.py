"""``compare``: curves and a table across runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3 import seeds
from f110_sb3.api.options import EpisodesOption, PathLike, Several, Text, as_list, verb


@dataclass(frozen=True)
class Comparison:
    folder: Path
    """Holds curves.png, outcomes.png, table.md and table.csv."""
    table: str
    """The contents of table.md."""


def _show(result: Comparison) -> None:
    print(result.table)
    print(f"Wrote curves.png, outcomes.png, table.md and table.csv in {result.folder}")


@verb(_show, uses_torch=True)
def compare(
    runs: Annotated[PathLike | Sequence[PathLike], Several(Text("RUN"), positional=True)],
    *,
    episodes: EpisodesOption = 500,
    allow_plugins: bool = False,
    out: Annotated[PathLike, Text("PATH")] = "comparison",
) -> Comparison:
    """Draw learning curves and a table across runs.

    Args:
        runs: Run folders, or folders of them.
        episodes: Unseen episodes for each run's best model.
        allow_plugins: Run the code that the runs name.
        out: The folder to write.
    """
    from f110_sb3.evaluation.compare import report

    folders = [Path(run) for run in as_list(runs)]
    chosen = range(seeds.UNSEEN, seeds.UNSEEN + episodes)
    return Comparison(Path(out), report.compare(folders, chosen, Path(out), allow_plugins))
