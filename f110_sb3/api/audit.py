"""``audit``: the evidence report on an attack."""

import copy
import os
from collections.abc import Mapping, Sequence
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
    from f110_sb3.evaluation.matchup import Matchup
    from f110_sb3.evaluation.summary import Report, Row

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
    """Each in a sentence. Those that a fair attacker causes come first."""
    rows: "list[Row]" = field(repr=False)
    _report: "Report" = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.page.parent

    def to_dict(self) -> "Report":
        """All that ``audit.json`` holds."""
        return copy.deepcopy(self._report)


def print_weaknesses(result: Audit) -> None:
    """Print what the failures share, and then each group of them."""
    for sentence in result.to_dict().get("findings", ()):
        print(sentence)
    for number, weakness in enumerate(result.to_dict().get("weaknesses", ()), 1):
        conduct = f" [{weakness['conduct']}]" if weakness["conduct"] else ""
        print(f"Weakness {number}: {weakness['description']}{conduct}")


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
    from f110_sb3.auditing.measure import check_request
    from f110_sb3.evaluation.matchup import open_matchup
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.folders import new_folder

    deadline = Deadline(seconds)
    defenders = [os.fspath(name) for name in as_list(defender)]
    maps = [os.fspath(name) for name in as_list(map)]
    flags = {"scenario": scenario, "algo": algo, "vecnormalize": vecnormalize}
    with one_torch_thread():
        matchup = open_matchup(
            policy_name(policy), scenario, overrides, algo, allow_plugins, vecnormalize
        )
        check_request(matchup, seed, defenders, maps)
        name = matchup.scenario.experiment.name
        folder = new_folder(Path("audits"), name) if out is None else Path(out)
        options = {"overrides": overrides, **flags, "allow_plugins": allow_plugins}
        chosen = range(seed, seed + episodes)
        return write_audit(matchup, chosen, folder, deadline, options, defenders, maps)


def write_audit(
    matchup: "Matchup",
    chosen: Sequence[int],
    folder: Path,
    deadline: Deadline,
    options: Mapping[str, object],
    defenders: Sequence[str] = (),
    maps: Sequence[str] = (),
    is_firm: bool = False,
) -> Audit:
    """Measure, and write ``audit.json`` and ``audit.html``.

    Args:
        matchup: The attacker and its scenario.
        chosen: The seeds.
        folder: Where to write.
        deadline: When to be done.
        options: The keywords with which `record` would open the same matchup.
        defenders: More rows for the transfer matrix.
        maps: More columns for it.
        is_firm: Whether even the main figures give way to the deadline, as in `attack`.
    """
    from f110_sb3.auditing.measure import measure
    from f110_sb3.auditing.page import render_page
    from f110_sb3.config.trees import leaves
    from f110_sb3.store.files import write_text
    from f110_sb3.store.folders import OutputFolder

    with OutputFolder(folder, "audit") as output:
        measuring = deadline.minus(min(_PAGE_SECONDS, deadline.seconds / 4))
        measured = measure(matchup, chosen, defenders, maps, folder, measuring, is_firm)
        report = measured.figures
        report["replay"] = command_line("record", matchup.label, **options, seed="SEED")
        output.write_json("audit.json", report)
        reporter.say("Plots and clips")
        given = [*(value for _, value in leaves(dict(options))), matchup.label, *defenders, *maps]
        named = [os.fspath(one) for one in [*given, folder] if isinstance(one, str | os.PathLike)]
        write_text(folder / "audit.html", render_page(matchup, measured, named, deadline, is_firm))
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
