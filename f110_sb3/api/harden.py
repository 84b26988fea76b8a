"""``harden``: train attackers and defenders against each other in turn."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    CALLS,
    SCENARIO,
    CountOption,
    EpisodesOption,
    OverridesOption,
    PathLike,
    Text,
    Whole,
    verb,
)
from f110_sb3.search import DEFAULT_BUDGET


@dataclass(frozen=True)
class Hardened:
    folder: Path
    rows: Sequence[Mapping[str, object]]
    """The rows of table.csv: one for each defender."""


def _show(result: Hardened) -> None:
    from f110_sb3.evaluation.tables import print_rows

    print_rows(result.rows)


@verb(_show, uses_torch=True)
def harden(
    scenario: Annotated[PathLike, SCENARIO] = "harden",
    *,
    overrides: OverridesOption = None,
    rounds: Annotated[int, Whole(1, 100)] = 1,
    attacker: Annotated[PathLike | None, Text("POLICY")] = None,
    timesteps: CountOption = None,
    episodes: EpisodesOption = 500,
    budget: Annotated[int, CALLS] = DEFAULT_BUDGET,
    allow_plugins: bool = False,
    out: Annotated[PathLike, Text("PATH")] = "runs/harden",
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> Hardened:
    """Train attackers and defenders against each other in turn.

    Running it again continues.

    Args:
        scenario: A file or a built-in name.
        overrides: Changes to the scenario, by dotted key.
        rounds: How many rounds, in all.
        attacker: Start from this attacker, in place of training one.
        timesteps: Decisions for each training.
        episodes: Episodes for each cell of the table.
        budget: Calls of the defender for each start of the table's search.
        allow_plugins: Run the code that the attacker's zip names.
        out: The folder to write or to continue.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.engine.scenario.load import load_request
    from f110_sb3.evaluation import tables
    from f110_sb3.evaluation.controller_argument import find_zip
    from f110_sb3.models.params import check_params
    from f110_sb3.store.files import write_text
    from f110_sb3.store.folders import holding
    from f110_sb3.tuning.harden import Hardening, claim, require_hardenable

    changes = dict(overrides or {})
    if timesteps:
        changes["experiment.timesteps"] = timesteps
    request = load_request(scenario, changes, check_params=check_params)
    require_hardenable(request.scenario)
    folder = Path(out)
    first_attacker = find_zip(os.fspath(attacker)) if attacker else None
    with holding(folder):
        task = claim(folder, request, first_attacker)
        reporter.say(f"Hardening in {folder}. The same command continues it.")
        hardening = Hardening(task, folder, allow_plugins)
        hardening.train(rounds)
        reporter.say("Scoring each defender, and searching it for failures")
        rows = hardening.table(rounds, range(seeds.UNSEEN, seeds.UNSEEN + episodes), budget)
        write_text(folder / "table.md", tables.markdown(rows))
        write_text(folder / "table.csv", tables.as_csv(rows))
    return Hardened(folder, rows)
