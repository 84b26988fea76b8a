"""``harden``: train attackers and defenders against each other in turn."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3 import reporter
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
    conclusion: Sequence[str]
    """What the last defender has gained, if anything."""


def _show(result: Hardened) -> None:
    from f110_sb3.evaluation.tables import print_rows

    print_rows(result.rows)
    print("\n".join(result.conclusion))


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

    A defender also learns against fair traffic, and against the failures that a search finds.
    Running it again continues.

    Args:
        scenario: A file or a built-in name.
        overrides: Changes to the scenario, by dotted key.
        rounds: How many rounds, in all.
        attacker: Start from this attacker, in place of training one.
        timesteps: Decisions for each training.
        episodes: Episodes for each cell of the table.
        budget: The most calls of the defender for each start of a search.
        allow_plugins: Run the code that the attacker's zip names.
        out: The folder to write or to continue.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.engine.scenario.load import load_request
    from f110_sb3.evaluation import tables
    from f110_sb3.evaluation.controller_argument import find_zip
    from f110_sb3.grading.scorecard import REPORT_NAME
    from f110_sb3.host import one_torch_thread
    from f110_sb3.models.params import check_params
    from f110_sb3.store.files import write_text
    from f110_sb3.store.folders import OutputFolder
    from f110_sb3.tuning.harden import Hardening, conclusion, require_hardenable

    changes = dict(overrides or {})
    if timesteps:
        changes["experiment.timesteps"] = timesteps
    request = load_request(scenario, changes, check_params=check_params)
    require_hardenable(request.scenario)
    folder = Path(out)
    first_attacker = find_zip(os.fspath(attacker)) if attacker else None
    with OutputFolder(folder, "hardening") as output:
        hardening = Hardening(output, request, first_attacker, budget, allow_plugins)
        reporter.say(f"Hardening in {folder}. The same command continues it.")
        hardening.train(rounds)
        with (
            reporter.step("Grading each defender, and searching it for failures"),
            one_torch_thread(),
        ):
            rows, card = hardening.measure(rounds, episodes)
        write_text(folder / "table.md", tables.markdown(rows))
        write_text(folder / "table.csv", tables.as_csv(rows))
        if card is not None:
            output.write_json(REPORT_NAME, card.stored())
    return Hardened(folder, rows, conclusion(rows, card, budget))
