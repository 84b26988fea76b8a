"""What a search found: the contents of ``falsify.json``."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from f110_sb3.analysis.cases import Case
from f110_sb3.errors import UserError
from f110_sb3.monitors.conduct import Conduct
from f110_sb3.monitors.kinds import MOST_SEVERE_FIRST, Kind
from f110_sb3.search.heuristics import FARTHEST
from f110_sb3.store.files import read_json
from f110_sb3.store.versions import SEARCH

REPORT_NAME = "falsify.json"


class Entry(TypedDict):
    """One case of a start."""

    failure: str
    calls: int
    """What the start had cost when this was found."""
    case: str
    """The file, relative to the folder."""


class SearchRow(TypedDict):
    seed: int
    failure: str | None
    """The most severe that an attacker caused."""
    conduct: str | None
    """That of ``case``."""
    calls: int
    """Until that was found, or with no failure all that were spent."""
    case: str | None
    """The file of ``failure``, or of ``fails_alone``."""
    found: list[Entry]
    """One case for each kind, the most severe first."""
    spent: int
    finished: bool
    fails_alone: str | None
    """How the defender fails here with no attacker. Such a start is not searched."""
    nearest_miss: float | None
    """With no `wall`: the least that was seen between the defender and a wall, m."""


class Weakness(TypedDict):
    """One group of cases. The verdict is that on its example."""

    group: str
    failure: str
    description: str
    conduct: str | None
    """That of the example, which is fair if any of the group's cases is."""
    starts: int
    fair_starts: int
    example: str
    seed: int
    moves: int
    error: str | None
    recurrence: float | None
    """The share of plays with fresh noise in which it fails again."""
    escape: str | None
    seconds_to_act: float | None
    """How long before the failure that escape must begin."""


class SearchReport(TypedDict):
    format: int
    episodes: int
    seed: int
    budget: int
    kinds: list[str]
    method: str
    moves: str
    near: bool
    forked: bool
    threat_model: dict[str, float]
    finished: bool
    broken: int
    failures: dict[str, int]
    """The starts from which each kind was found. One start may have several."""
    median_calls: dict[str, float | None]
    groups: list[Weakness]
    rows: list[SearchRow]
    scenario: dict[str, Any]


def read_report(folder: Path) -> SearchReport:
    path = folder / REPORT_NAME
    report = SEARCH.upgrade(read_json(path), path)
    if missing := SearchReport.__required_keys__ - report.keys():
        raise UserError(f"{path} is damaged: it lacks '{min(missing)}'. Choose another --out.")
    return cast(SearchReport, report)


def case_files(row: SearchRow) -> list[str]:
    """A start's cases, relative to the search's folder."""
    if row["fails_alone"] and row["case"]:
        return [row["case"]]
    return [entry["case"] for entry in row["found"]]


def severity(kind: str) -> int:
    """0 for the most severe kind of failure."""
    return (
        MOST_SEVERE_FIRST.index(Kind(kind)) if kind in MOST_SEVERE_FIRST else len(MOST_SEVERE_FIRST)
    )


def priority(conduct: str | None, kind: str) -> tuple[int, int]:
    """The order in which to list failures: fair, alone and hostile, and then by severity."""
    return list(Conduct).index(Conduct(conduct or Conduct.HOSTILE)), severity(kind)


def _move_count(case: Case) -> int:
    return sum(len(moves) for moves in case.moves.values())


def _merit(case: Case) -> tuple[bool, int, int]:
    """An example should be fair, recur, and be simple."""
    recurrences = case.verdict.recurrences if case.verdict else -1
    return case.conduct is Conduct.FAIR, recurrences, -_move_count(case)


def weaknesses(cases: Mapping[str, Case]) -> list[Weakness]:
    """Group cases, given by file name. The groups are in order of ``priority``, then of size."""
    groups: dict[str, list[str]] = {}
    for name, case in sorted(cases.items()):
        groups.setdefault(case.group, []).append(name)
    found = []
    for group, names in groups.items():
        example = max(names, key=lambda name: _merit(cases[name]))
        case = cases[example]
        verdict = case.verdict
        escape = verdict.escape if verdict else None
        weakness = Weakness(
            group=group,
            failure=str(case.failure),
            description=case.description,
            conduct=case.conduct and case.conduct.value,
            starts=len(names),
            fair_starts=sum(cases[name].conduct is Conduct.FAIR for name in names),
            example=example,
            seed=case.seed,
            moves=_move_count(case),
            error=case.error,
            recurrence=verdict.recurrences / verdict.noise_trials if verdict else None,
            escape=escape.manoeuvre if escape else None,
            seconds_to_act=escape.seconds_before if escape else None,
        )
        found.append(weakness)
    return sorted(found, key=lambda one: (priority(one["conduct"], one["failure"]), -one["starts"]))


def calls_needed(rows: Sequence[SearchRow], kind: str) -> list[int]:
    return [entry["calls"] for row in rows for entry in row["found"] if entry["failure"] == kind]


def median_calls(needed: Sequence[int], searched: int) -> float | None:
    """The median over all the starts searched, of which an unbroken one needs more than any."""
    if 2 * len(needed) <= searched:
        return None
    return statistics.median([*needed, *[math.inf] * (searched - len(needed))])


def verdict_in_words(weakness: Weakness) -> str:
    error = f"The error: {weakness['error']}" if weakness["error"] else ""
    if weakness["recurrence"] is None:
        return error
    count = weakness["moves"]
    sentences = [
        f"It takes {count} {'move' if count == 1 else 'moves'}, and recurs in "
        f"{weakness['recurrence']:.0%} of plays with fresh noise."
    ]
    if error:
        sentences.append(error)
    elif weakness["escape"]:
        seconds = weakness["seconds_to_act"]
        sentences.append(f"Last escape: {weakness['escape']}, {seconds:.2f} s before.")
    else:
        sentences.append("No simple escape was found.")
    return " ".join(sentences)


def nearest_miss(report: SearchReport) -> str | None:
    """A sentence on the starts from which a `wall` was looked for in vain."""
    misses = [
        (row["nearest_miss"], row["seed"])
        for row in report["rows"]
        if row["nearest_miss"] is not None and row["failure"] != Kind.CONTROLLER_ERROR
    ]
    if not misses or (report["broken"] and Kind.WALL not in report["kinds"]):
        return None
    metres, seed = min(misses)
    if metres >= FARTHEST:
        return f"Nearest miss: the defender never came within {FARTHEST:g} m of a wall."
    return f"Nearest miss where it hit no wall: {metres:.3f} m from a wall, in seed {seed}."
