"""``audit``: the evidence report on an attack."""

import copy
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    AlgoOption,
    EpisodesOption,
    FileOption,
    OutOption,
    OverridesOption,
    PathLike,
    PolicyArgument,
    ScenarioOption,
    SecondsOption,
    SeedOption,
    Several,
    Text,
    as_list,
    verb,
)
from f110_sb3.config.command_line import command_line
from f110_sb3.deadline import Deadline

if TYPE_CHECKING:
    from f110_sb3.evaluation.rows import Row
    from f110_sb3.evaluation.summary import Report

_PAGE_SECONDS = 20.0
"""Kept back for the plots and clips, but never more than a quarter of the time."""


@dataclass(frozen=True)
class Audit:
    """An audit's main figures. Intervals are 95%."""

    page: Path
    """``audit.html``. ``audit.json`` lies beside it."""
    episodes: int
    success_rate: float
    success_interval: tuple[float, float]
    strict_success_rate: float | None
    """None for a controller whose episodes do not repeat."""
    strict_success_interval: tuple[float, float] | None
    failures: dict[str, int]
    weaknesses: list[str]
    """Each in a sentence, gravest first."""
    rows: "list[Row]" = field(repr=False)
    _report: "Report" = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.page.parent

    def to_dict(self) -> "Report":
        """All that ``audit.json`` holds."""
        return copy.deepcopy(self._report)


def print_weaknesses(result: Audit) -> None:
    for number, weakness in enumerate(result.weaknesses, 1):
        print(f"Weakness {number}: {weakness}")


def _show(result: Audit) -> None:
    from f110_sb3.evaluation.intervals import span

    report = result.to_dict()
    print_weaknesses(result)
    for name in ("success", "strict_success", "failure"):
        if f"{name}_rate" in report:
            print(f"{name}_rate {report[f'{name}_rate']:.1%} ({span(report[f'{name}_interval'])})")
    if left_out := report["budget"]["left_out"]:
        print(f"{len(left_out)} comparisons were left out for lack of time. See --seconds.")
    print(f"Wrote {result.page} and audit.json")


@verb(_show, uses_torch=True)
def audit(
    policy: PolicyArgument = None,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    allow_plugins: bool = False,
    vecnormalize: FileOption = None,
    episodes: EpisodesOption = 200,
    seed: SeedOption = seeds.UNSEEN,
    defender: Annotated[
        PathLike | Sequence[PathLike], Several(Text("DRIVER"), repeat_flag=True)
    ] = (),
    map: Annotated[PathLike | Sequence[PathLike], Several(Text("MAP"), repeat_flag=True)] = (),
    seconds: SecondsOption = 300.0,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> Audit:
    """Write the evidence report on an attack.

    Args:
        policy: A zip, a run folder, a shipped attacker, or a driver such as random, parked, ftg,
            cut_in or absent. By default, the newest run.
        scenario: A file or a built-in name. By default, the one that the policy trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The VecNormalize statistics of a zip from elsewhere.
        episodes: How many episodes the main figures are measured on.
        seed: Episode i uses this seed plus i.
        defender: Add a defender to the transfer matrix: a name, a zip or file.py:Name.
        map: Add a map to the transfer matrix.
        seconds: Fit all but the main figures into about this long. From Python, None is no limit.
        out: The folder to write. It may be a run folder, and a search of the same scenario in its
            ``search/`` is continued. By default, a new one under ``audits/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.api.policy import policy_name
    from f110_sb3.auditing.measure import check_request, measure
    from f110_sb3.auditing.page import render_page
    from f110_sb3.evaluation.matchup import open_matchup
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.files import write_json, write_text
    from f110_sb3.store.folders import new_folder

    limit = Deadline(seconds).seconds
    deadline = time.monotonic() + limit
    chosen = range(seed, seed + episodes)
    defenders = [os.fspath(name) for name in as_list(defender)]
    maps = [os.fspath(name) for name in as_list(map)]
    with one_torch_thread():
        matchup = open_matchup(
            policy_name(policy), scenario, overrides, algo, allow_plugins, vecnormalize
        )
        check_request(matchup, chosen[0], defenders, maps)
        name = matchup.scenario.experiment.name
        folder = new_folder(Path("audits"), name) if out is None else Path(out)
        folder.mkdir(parents=True, exist_ok=True)
        measuring_until = deadline - min(_PAGE_SECONDS, limit / 4)
        measured = measure(matchup, chosen, defenders, maps, folder, measuring_until, reporter.say)

        report = measured.figures
        flags = {"scenario": scenario, "algo": algo, "vecnormalize": vecnormalize}
        report["replay"] = command_line(
            "record",
            matchup.label,
            overrides=overrides,
            **flags,
            allow_plugins=allow_plugins,
            seed="SEED",
        )
        write_json(folder / "audit.json", report)
        reporter.say("Plots and clips")
        given = [*flags.values(), *(overrides or {}).values(), matchup.label, *defenders, *maps]
        named = [os.fspath(one) for one in given if isinstance(one, str | os.PathLike)]
        write_text(folder / "audit.html", render_page(matchup, measured, named, deadline))
    strict = report.get("strict_success_interval")
    return Audit(
        page=folder / "audit.html",
        episodes=report["episodes"],
        success_rate=report["success_rate"],
        success_interval=tuple(report["success_interval"]),
        strict_success_rate=report.get("strict_success_rate"),
        strict_success_interval=strict and tuple(strict),
        failures=report.get("failures", {}),
        weaknesses=[weakness["description"] for weakness in report.get("weaknesses", ())],
        rows=report["rows"],
        _report=report,
    )
