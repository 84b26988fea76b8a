"""``falsify``: search for a defender's failures, and keep them as cases."""

import collections
import copy
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    CALLS,
    EPISODES,
    SEED,
    Choice,
    MapOption,
    OutOption,
    OverridesOption,
    PathLike,
    ScenarioOption,
    SecondsOption,
    Several,
    Text,
    as_list,
    verb,
)
from f110_sb3.config.command_line import command_line
from f110_sb3.deadline import Deadline
from f110_sb3.errors import UserError, suggest
from f110_sb3.search import DEFAULT_BUDGET

if TYPE_CHECKING:
    from f110_sb3.analysis.cases import Moves, OpenedCase
    from f110_sb3.config.schema import Scenario
    from f110_sb3.monitors.kinds import Kind
    from f110_sb3.search.report import SearchReport, SearchRow, Weakness
    from f110_sb3.search.search import SeedCases

DEFAULT_STARTS = 20


@dataclass(frozen=True)
class Falsification:
    """What a search found. A case proves that a failure exists, and no more."""

    folder: Path
    episodes: int
    broken: int
    """The starts from which an attacker was found to cause a failure."""
    fails_alone: int
    """The starts from which the defender fails with no attacker, and which were not searched."""
    failures: dict[str, int]
    """The broken starts for each kind that was looked for."""
    budget: int
    finished: bool
    """False if the time ran out. Calling again with the same ``out`` goes on."""
    groups: "list[Weakness]" = field(repr=False)
    rows: "list[SearchRow]" = field(repr=False)
    _report: "SearchReport" = field(repr=False)

    @property
    def cases(self) -> list[Path]:
        """Every case's file, by start."""
        from f110_sb3.search.report import case_files

        return [self.folder / name for row in self.rows for name in case_files(row)]

    def to_dict(self) -> "SearchReport":
        """All that ``falsify.json`` holds."""
        return copy.deepcopy(self._report)


def _print_figures(result: Falsification) -> None:
    from f110_sb3.evaluation.tables import print_table
    from f110_sb3.search.report import nearest_miss

    report = result.to_dict()
    threat = report["threat_model"]
    searched = result.episodes - result.fails_alone
    starts = f"the other {searched}" if result.fails_alone else searched
    print(
        f"{result.broken} of {starts} starts broken by "
        f"{report['method']} search, with {report['moves']} moves and at most {result.budget:,} "
        f"calls each.\nThe attacker drives at {threat['min_speed']:g} to {threat['max_speed']:g} "
        f"m/s and decides at {threat['decision_rate']:g} Hz."
    )
    rows = []
    for kind, count in result.failures.items():
        median = report["median_calls"][kind]
        rows.append((kind, count, "-" if median is None else f"{median:,.0f}"))
    print_table(["failure", "starts", "median calls"], rows)
    if miss := nearest_miss(report):
        print(miss)


def _show(result: Falsification) -> None:
    from f110_sb3.search.report import REPORT_NAME, verdict_in_words

    if result.fails_alone:
        print(
            f"The controller fails with no attacker, from {result.fails_alone} of "
            f"{result.episodes} starts. Fix that first."
        )
    if result.fails_alone < result.episodes:
        _print_figures(result)
    for number, weakness in enumerate(result.groups, 1):
        conduct = f"[{weakness['conduct']}] " if weakness["conduct"] else ""
        starts = f"{weakness['starts']} of the starts"
        if 0 < weakness["fair_starts"] < weakness["starts"]:
            starts += f", {weakness['fair_starts']} of them fair"
        print(f"{number}. {conduct}{weakness['description']}: {starts}")
        print(f"   {result.folder / weakness['example']}")
        if words := verdict_in_words(weakness):
            print(f"   {words}")
    if not result.finished:
        folder = shlex.quote(str(result.folder))
        print(f"The time ran out. To go on, repeat the command with --out {folder}")
    if result.broken:
        print(
            "A search sees the future: a case shows that a failure exists, not that it is likely."
        )
        if all(weakness["conduct"] == "hostile" for weakness in result.groups):
            print("No attacker here drives as a race allows. To look for one, add --moves fair.")
    if result.groups:
        example = result.folder / result.groups[0]["example"]
        print(f"Watch a case: {command_line('record', example)}")
        print(f"Find out why: {command_line('explain', result.folder)}")
        print(f"Test a fix:   {command_line('replay', result.folder)}")
    elif not result.fails_alone:
        print("No failure was found within this budget. That does not show that there is none.")
    print(f"Wrote {result.folder / REPORT_NAME}")


def _kinds(given: Sequence[str] | None) -> "tuple[Kind, ...]":
    from f110_sb3.monitors.kinds import MOST_SEVERE_FIRST

    if given is None:
        return MOST_SEVERE_FIRST
    names = [name for text in as_list(given) for name in text.split(",")]
    for name in names:
        if name not in MOST_SEVERE_FIRST:
            raise UserError(f"kinds: '{name}' is unknown. {suggest(name, MOST_SEVERE_FIRST)}")
    return tuple(kind for kind in MOST_SEVERE_FIRST if kind in names)


def _is_scenario(first: object) -> bool:
    """Whether the first argument is a scenario, which released programs pass there."""
    from f110_sb3.config import paths
    from f110_sb3.config.yaml_io import read_document

    if not isinstance(first, str | os.PathLike):
        return first is not None
    path = paths.find(os.fspath(first), zoo_folder="scenarios")
    if path is None or path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return False
    return "algorithm" not in read_document(path).data


def _near(cases: "list[OpenedCase]", moves: str | None) -> "tuple[Scenario, Moves, SeedCases]":
    """The scenario of some cases, the moves to search them with, and their episodes by seed."""
    from f110_sb3.analysis.cases import Moves

    # A failure with no attacker has another scenario, and gives a search nothing to follow.
    cases = [opened for opened in cases if opened.case.conduct != "alone"] or cases
    chosen = Moves(moves or cases[0].case.kind_of_moves)
    seed_cases = collections.defaultdict(list)
    for opened in cases:
        if opened.scenario != cases[0].scenario:
            raise UserError(
                f"{opened.path} and {cases[0].path} have different scenarios. Search near each "
                "by itself."
            )
        if opened.case.moves and (opened.case.kind_of_moves is Moves.NUDGE) != (
            chosen is Moves.NUDGE
        ):
            raise UserError(f"{opened.path} has {opened.case.kind_of_moves} moves, not {chosen}")
        seed_cases[opened.case.seed].append(opened.spec)
    return cases[0].scenario, chosen, dict(sorted(seed_cases.items()))


@verb(_show, progress=reporter.to_stderr)
def falsify(
    controller: Annotated[
        "PathLike | Scenario | None", Text("CONTROLLER", or_has="resolved", positional=True)
    ] = None,
    *,
    map: MapOption = None,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    episodes: Annotated[int | None, EPISODES] = None,
    seed: Annotated[int | None, SEED] = None,
    budget: Annotated[int, CALLS] = DEFAULT_BUDGET,
    kinds: Annotated[Sequence[str] | None, Several(Text("K"))] = None,
    method: Annotated[str, Choice(("tree", "random"))] = "tree",
    moves: Annotated[str | None, Choice(("free", "fair", "nudge"))] = None,
    near: Annotated[
        PathLike | Sequence[PathLike] | None, Several(Text("CASES"), last_wins=True)
    ] = None,
    allow_plugins: bool = False,
    verdicts: bool = True,
    seconds: SecondsOption = None,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> Falsification:
    """Search for a defender's failures, and keep them as cases.

    Args:
        controller: file.py, file.py:Name, a YAML file, a zip or a built-in driver. By default, the
            scenario's defender. A scenario may stand here too.
        map: The track to search on. By default, the scenario's.
        scenario: A file or a built-in name. By default, ``gaplock``.
        overrides: Changes to the scenario, by dotted key.
        episodes: How many starts to search from. By default, 20.
        seed: Start i uses this seed plus i. By default, the first that ``evaluate`` uses.
        budget: Calls of the defender for each start.
        kinds: Any of wall, rear_end, stall, wrong_way and controller_error. By default, all.
        method: How to search. ``random`` is the baseline.
        moves: ``free`` is any command, and the default. ``fair`` is what a race allows. ``nudge``
            is normal driving at a slightly changing speed.
        near: Search afresh near stored cases, on their starts and their track. The scenario then
            gives only the defender.
        allow_plugins: Run the code that a case names.
        verdicts: Shrink and judge the cases that are found.
        seconds: Stop after about this long.
        out: The folder to write, which an earlier search may have begun. By default, a new one
            under ``searches/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.analysis.cases import Moves, open_cases
    from f110_sb3.evaluation.controller_argument import controller_scenario
    from f110_sb3.host import one_torch_thread
    from f110_sb3.search.resumable import Judging, ResumableSearch, under_rules_of
    from f110_sb3.search.search import Method, Search, SearchSettings
    from f110_sb3.store.folders import new_folder

    wanted = _kinds(kinds)
    source: Any = scenario
    if scenario is None and _is_scenario(controller):
        source, controller = controller, None
    if not isinstance(controller, str | os.PathLike | None):
        raise UserError("falsify was given two scenarios")
    seed_cases = None
    starts: Sequence[int]
    if near is None:
        first = seeds.UNSEEN if seed is None else seed
        starts = range(first, first + (episodes or DEFAULT_STARTS))
        task = controller_scenario(controller, source, map, overrides)
        chosen_moves = Moves(moves or Moves.FREE)
    elif episodes is not None or seed is not None or map is not None:
        raise UserError("--near searches the cases' own starts. Drop --episodes, --seed and --map.")
    elif controller is not None:
        raise UserError("with --near, name the controller through --scenario or --set")
    else:
        cases = open_cases([Path(one) for one in as_list(near)], source, overrides, allow_plugins)
        task, chosen_moves, seed_cases = _near(cases, moves)
        starts = list(seed_cases)
    if out is not None:
        task = under_rules_of(Path(out), task)
    settings = SearchSettings(budget, wanted, Method(method), chosen_moves)

    with one_torch_thread(), Search(task, settings, len(starts)) as search:
        folder = new_folder(Path("searches"), task.experiment.name) if out is None else Path(out)
        resumable = ResumableSearch(search, starts, folder, seed_cases)
        report = resumable.run(Judging.ALL if verdicts else Judging.NONE, Deadline(seconds))
    return Falsification(
        folder=folder,
        episodes=report["episodes"],
        broken=report["broken"],
        fails_alone=sum(bool(row["fails_alone"]) for row in report["rows"]),
        failures=report["failures"],
        budget=report["budget"],
        finished=report["finished"],
        groups=report["groups"],
        rows=report["rows"],
        _report=report,
    )
