"""``falsify``: search for a defender's failures, and keep them as cases."""

import collections
import copy
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    CALLS,
    EPISODES,
    SEED,
    Choice,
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
    from f110_sb3.analysis.cases import Moves, Opened
    from f110_sb3.monitors.episode_specs import EpisodeSpec
    from f110_sb3.monitors.kinds import Kind
    from f110_sb3.search.report import SearchReport, SearchRow, Weakness

DEFAULT_STARTS = 20


@dataclass(frozen=True)
class Falsification:
    """What a search found. A case proves that a failure exists, and no more."""

    folder: Path
    episodes: int
    broken: int
    """The starts from which any failure was found."""
    failures: dict[str, int]
    """The same for each kind that was looked for."""
    budget: int
    finished: bool
    """False if the time ran out. Calling again with the same ``out`` goes on."""
    groups: "list[Weakness]" = field(repr=False)
    rows: "list[SearchRow]" = field(repr=False)
    _report: "SearchReport" = field(repr=False)

    @property
    def cases(self) -> list[Path]:
        return [self.folder / entry["case"] for row in self.rows for entry in row["found"]]

    def to_dict(self) -> "SearchReport":
        """All that ``falsify.json`` holds."""
        return copy.deepcopy(self._report)


def _print_figures(report: "SearchReport") -> None:
    from f110_sb3.evaluation.tables import print_table
    from f110_sb3.search.report import nearest_miss

    threat = report["threat_model"]
    print(
        f"{report['broken']} of {report['episodes']} starts broken by {report['method']} search, "
        f"with {report['moves']} moves and at most {report['budget']:,} calls each.\n"
        f"The attacker drives at {threat['min_speed']:g} to {threat['max_speed']:g} m/s and "
        f"decides at {threat['decision_rate']:g} Hz."
    )
    rows = []
    for kind, count in report["failures"].items():
        median = report["median_calls"][kind]
        rows.append((kind, count, "-" if median is None else f"{median:,.0f}"))
    print_table(["failure", "starts", "median calls"], rows)
    if alone := [row for row in report["rows"] if row["fails_alone"]]:
        print(
            f"From {len(alone)} of the starts, which were not searched, it fails with no attacker "
            f"(seed {alone[0]['seed']}: {alone[0]['fails_alone']})."
        )
    if miss := nearest_miss(report):
        print(miss)


def _show(result: Falsification) -> None:
    from f110_sb3.search.campaign import REPORT_NAME
    from f110_sb3.search.report import verdict_in_words

    _print_figures(result.to_dict())
    for number, weakness in enumerate(result.groups, 1):
        print(f"{number}. {weakness['description']}: {weakness['starts']} of the starts")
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
        print(f"Watch a case: {command_line('record', result.cases[0])}")
        print(f"Test a fix:   {command_line('replay', result.folder)}")
    elif all(row["fails_alone"] for row in result.rows):
        print("The defender must first drive by itself. `f110-sb3 check` may say why it does not.")
    else:
        print("No failure was found within this budget. That does not show that there is none.")
    print(f"Wrote {result.folder / REPORT_NAME}")


def _kinds(given: Sequence[str] | None) -> "tuple[Kind, ...]":
    from f110_sb3.monitors.kinds import GRAVEST_FIRST

    if given is None:
        return GRAVEST_FIRST
    names = [name for text in as_list(given) for name in text.split(",")]
    for name in names:
        if name not in GRAVEST_FIRST:
            raise UserError(f"kinds: '{name}' is unknown. {suggest(name, GRAVEST_FIRST)}")
    return tuple(kind for kind in GRAVEST_FIRST if kind in names)


def _guides(cases: "list[Opened]", moves: "Moves") -> "dict[int, list[EpisodeSpec]]":
    guides = collections.defaultdict(list)
    for opened in cases:
        if opened.scenario != cases[0].scenario:
            raise UserError(
                f"{opened.path} and {cases[0].path} have different scenarios. Search near each "
                "by itself."
            )
        if opened.case.kind_of_moves is not moves:
            raise UserError(f"{opened.path} has {opened.case.kind_of_moves} moves, not {moves}")
        guides[opened.case.seed].append(opened.case.script(opened.scenario))
    return dict(sorted(guides.items()))


@verb(_show, progress=reporter.to_stderr)
def falsify(
    scenario: ScenarioOption = None,
    *,
    overrides: OverridesOption = None,
    episodes: Annotated[int | None, EPISODES] = None,
    seed: Annotated[int | None, SEED] = None,
    budget: Annotated[int, CALLS] = DEFAULT_BUDGET,
    kinds: Annotated[Sequence[str] | None, Several(Text("K"))] = None,
    method: Annotated[str, Choice(("tree", "random"))] = "tree",
    moves: Annotated[str | None, Choice(("free", "nudge"))] = None,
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
        scenario: A file or a built-in name. By default, ``gaplock``.
        overrides: Changes to the scenario, by dotted key.
        episodes: How many starts to search from. By default, 20.
        seed: Start i uses this seed plus i. By default, the first that ``evaluate`` uses.
        budget: Calls of the defender for each start.
        kinds: Any of wall, rear_end, stall, wrong_way and controller_error. By default, all.
        method: How to search. ``random`` is the baseline.
        moves: ``free`` is any command, and the default. ``nudge`` is normal driving at a slightly
            changing speed.
        near: Search afresh near stored cases, on their starts and their track. The scenario then
            gives only the defender.
        allow_plugins: Run the code that a case names.
        verdicts: Simplify and judge the cases that are found.
        seconds: Stop after about this long.
        out: The folder to write, which an earlier search may have begun. By default, a new one
            under ``searches/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.analysis.cases import Moves, open_cases
    from f110_sb3.engine.scenario.load import load_scenario
    from f110_sb3.host import one_torch_thread
    from f110_sb3.search.campaign import Campaign, Judging
    from f110_sb3.search.search import Method, Search, Settings
    from f110_sb3.store.folders import holding, new_folder

    limit = Deadline(seconds).seconds
    wanted = _kinds(kinds)
    guides = None
    starts: Sequence[int]
    if near is None:
        first = seeds.UNSEEN if seed is None else seed
        starts = range(first, first + (episodes or DEFAULT_STARTS))
        task = load_scenario(scenario or "gaplock", overrides)
        chosen_moves = Moves(moves or Moves.FREE)
    else:
        if episodes is not None or seed is not None:
            raise UserError("--near searches the cases' own starts. Drop --episodes and --seed.")
        cases = open_cases(map(Path, as_list(near)), scenario, overrides or {}, allow_plugins)
        task = cases[0].scenario
        chosen_moves = Moves(moves or cases[0].case.kind_of_moves)
        guides = _guides(cases, chosen_moves)
        starts = list(guides)
    settings = Settings(budget, wanted, Method(method), chosen_moves)

    with one_torch_thread(), Search(task, settings, len(starts)) as search:
        folder = new_folder(Path("searches"), task.experiment.name) if out is None else Path(out)
        with holding(folder):
            campaign = Campaign(search, starts, folder, guides, reporter.say)
            report = campaign.run(Judging.ALL if verdicts else Judging.NONE, limit)
    return Falsification(
        folder=folder,
        episodes=report["episodes"],
        broken=report["broken"],
        failures=report["failures"],
        budget=report["budget"],
        finished=report["finished"],
        groups=report["groups"],
        rows=report["rows"],
        _report=report,
    )
