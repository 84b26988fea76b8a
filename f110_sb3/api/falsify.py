"""``f110_sb3.falsify``."""

import collections
import copy
import enum
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from f110_sb3 import seeds
from f110_sb3.analysis.cases import Moves, Opened, open_cases
from f110_sb3.api.arguments import (
    Overrides,
    PathLike,
    one_torch_thread,
    seed_range,
    time_limit,
    whole_number,
)
from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError, suggest
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import GRAVEST_FIRST, Kind
from f110_sb3.search.campaign import Campaign, Judging
from f110_sb3.search.report import SearchReport, SearchRow, Weakness
from f110_sb3.search.search import DEFAULT_BUDGET, Method, Search, Settings
from f110_sb3.store.folders import holding, new_folder

DEFAULT_STARTS = 20
_Choice = TypeVar("_Choice", bound=enum.StrEnum)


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
    groups: list[Weakness] = field(repr=False)
    rows: list[SearchRow] = field(repr=False)
    _report: SearchReport = field(repr=False)

    @property
    def cases(self) -> list[Path]:
        return [self.folder / entry["case"] for row in self.rows for entry in row["found"]]

    def to_dict(self) -> SearchReport:
        """All that ``falsify.json`` holds."""
        return copy.deepcopy(self._report)


def _choice(name: str, value: str, choices: type[_Choice]) -> _Choice:
    if value not in list(choices):
        raise UserError(f"{name}: '{value}' is unknown. {suggest(value, choices)}")
    return choices(value)


def _kinds(given: Sequence[str] | None) -> tuple[Kind, ...]:
    if given is None:
        return GRAVEST_FIRST
    names = [given] if isinstance(given, str) else given
    wanted = {_choice("kinds", name, Kind) for text in names for name in text.split(",")}
    if not wanted:
        raise UserError(f"kinds: name at least one. {suggest('', Kind)}")
    return tuple(kind for kind in GRAVEST_FIRST if kind in wanted)


def _guides(cases: list[Opened], moves: Moves) -> dict[int, list[EpisodeSpec]]:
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


@trust.command()
def falsify(
    scenario: PathLike | Scenario | None = None,
    *,
    overrides: Overrides | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    budget: int = DEFAULT_BUDGET,
    kinds: Sequence[str] | None = None,
    method: str = "tree",
    moves: str | None = None,
    near: PathLike | Sequence[PathLike] | None = None,
    allow_plugins: bool = False,
    verdicts: bool = True,
    seconds: float | None = None,
    out: PathLike | None = None,
    say: Callable[[str], None] | None = None,
) -> Falsification:
    """Search for failures of the scenario's defender, as ``f110-sb3 falsify`` does.

    Each of the ``episodes`` starts may cost ``budget`` calls of the defender. With ``near``, the
    starts and the track are those of stored cases, and ``scenario`` gives only the defender.
    ``say`` is told of the progress.
    """
    budget = whole_number("budget", budget, 1, 10**12)
    limit = time_limit(seconds)
    wanted = _kinds(kinds)
    guides = None
    starts: Sequence[int]
    if near is None:
        first = seeds.UNSEEN if seed is None else seed
        starts = seed_range(first, DEFAULT_STARTS if episodes is None else episodes)
        task = load_scenario(scenario or "gaplock", overrides)
        chosen_moves = _choice("moves", moves or Moves.FREE, Moves)
    else:
        if episodes is not None or seed is not None:
            raise UserError("--near searches the cases' own starts. Drop --episodes and --seed.")
        places = [near] if isinstance(near, str | os.PathLike) else near
        if not places:
            raise UserError("near: name at least one case")
        cases = open_cases(map(Path, places), scenario, overrides or {}, allow_plugins)
        task = cases[0].scenario
        chosen_moves = _choice("moves", moves or cases[0].case.kind_of_moves, Moves)
        guides = _guides(cases, chosen_moves)
        starts = list(guides)
    settings = Settings(budget, wanted, _choice("method", method, Method), chosen_moves)

    with one_torch_thread(), Search(task, settings, len(starts)) as search:
        folder = new_folder(Path("searches"), task.experiment.name) if out is None else Path(out)
        with holding(folder):
            campaign = Campaign(search, starts, folder, guides, say)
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
