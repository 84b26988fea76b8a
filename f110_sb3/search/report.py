"""What a search found: the contents of ``falsify.json``."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from f110_sb3.analysis.cases import Case
from f110_sb3.monitors.kinds import GRAVEST_FIRST, Kind
from f110_sb3.search.breakage import median_calls
from f110_sb3.search.heuristics import FARTHEST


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
    """The gravest that was found."""
    calls: int
    """Until that was found, or with no failure all that were spent."""
    case: str | None
    found: list[Entry]
    """One case for each kind, gravest first."""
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
    starts: int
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


def gravity(kind: str) -> int:
    return GRAVEST_FIRST.index(Kind(kind))


def _move_count(case: Case) -> int:
    return sum(len(moves) for moves in case.moves.values())


def _merit(case: Case) -> tuple[int, int]:
    """An example should recur, and be simple."""
    return (case.verdict.recurrences if case.verdict else -1), -_move_count(case)


def weaknesses(cases: Mapping[str, Case]) -> list[Weakness]:
    """``cases`` are by file name. The gravest kind comes first, and within it the largest group."""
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
            failure=case.failure.value,
            description=case.description,
            starts=len(names),
            example=example,
            seed=case.seed,
            moves=_move_count(case),
            error=case.error,
            recurrence=verdict.recurrences / verdict.noise_trials if verdict else None,
            escape=escape.manoeuvre if escape else None,
            seconds_to_act=escape.seconds_before if escape else None,
        )
        found.append(weakness)
    return sorted(found, key=lambda weakness: (gravity(weakness["failure"]), -weakness["starts"]))


def calls_needed(rows: Sequence[SearchRow], kind: str) -> list[int]:
    return [entry["calls"] for row in rows for entry in row["found"] if entry["failure"] == kind]


def median_calls_for(rows: Sequence[SearchRow], kind: str) -> float | None:
    searched = sum(not row["fails_alone"] for row in rows)
    return median_calls(calls_needed(rows, kind), searched)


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
    return f"Nearest miss where no `wall` was found: {metres:.3f} m from a wall, in seed {seed}."
