"""The defender's weaknesses: those that a search finds, and those that the policy exploits."""

import contextlib
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from f110_sb3.analysis import verdicts
from f110_sb3.analysis.cases import Case, Moves, judged_case, read_case
from f110_sb3.analysis.groups import Group, group_of
from f110_sb3.analysis.staging import seated, staged
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.stored import store
from f110_sb3.evaluation.evaluate import Played
from f110_sb3.evaluation.summary import Report
from f110_sb3.monitors.episode_specs import EpisodeSpec, recorded_tape
from f110_sb3.monitors.kinds import CRASHES, SEQUEL_SECONDS, Kind
from f110_sb3.monitors.monitor import Monitor
from f110_sb3.search.campaign import (
    EXAMPLE_SECONDS,
    REPORT_NAME,
    Campaign,
    Judging,
    read_report,
)
from f110_sb3.search.report import SearchReport, Weakness, gravity, weaknesses
from f110_sb3.search.search import Method, Search, Settings
from f110_sb3.store.folders import OtherResults

SEARCH_FOLDER = "search"
_POLICY_FOLDER = "policy"
_MOST_STARTS = 20
_FEWEST_STARTS = 4
_USUAL_CALLS = 4000
"""What breaking one start takes, roughly."""
_JUDGING_WORLDS = 64


@dataclass(frozen=True)
class Weaknesses:
    scenario: Scenario
    """As the cases need it."""
    figures: Report
    """The keys `search` and `weaknesses` of audit.json."""
    examples: dict[str, Case]
    """By group."""


def _settings_of(report: SearchReport) -> Settings:
    kinds = tuple(map(Kind, report["kinds"]))
    return Settings(report["budget"], kinds, Method(report["method"]), Moves(report["moves"]))


def _search(
    scenario: Scenario, seeds: Sequence[int], out: Path, seconds: float, say: Callable[[str], None]
) -> tuple[Path, SearchReport, Scenario]:
    """Go on with the search in ``out`` if it is of this scenario, as `attack` leaves one."""
    names = (f"{SEARCH_FOLDER}-{number}" for number in itertools.count(2))
    for name in itertools.chain([SEARCH_FOLDER], names):
        folder = out / name
        settings = Settings()
        starts = seeds
        if (folder / REPORT_NAME).is_file():
            earlier = read_report(folder)
            settings = _settings_of(earlier)
            starts = [row["seed"] for row in earlier["rows"]]
        with Search(scenario, settings, len(starts)) as search, contextlib.suppress(OtherResults):
            report = Campaign(search, starts, folder, say=say).run(Judging.EXAMPLES, seconds)
            return folder, report, search.scenario
    raise AssertionError("unreachable")


def _script_of(monitor: Monitor, played: Played) -> EpisodeSpec:
    trajectory, failure = played
    assert failure is not None
    tapes = {car: recorded_tape(trajectory, car) for car in monitor.attackers}
    until = int(trajectory.steps[failure.moment])
    if failure.kind in (*CRASHES, Kind.CONTROLLER_ERROR):
        until += monitor.batch.arena.steps_in(SEQUEL_SECONDS)
    return EpisodeSpec(trajectory.seed, tapes, until)


def _policy_cases(
    scenario: Scenario, examples: dict[Group, Played], folder: Path, deadline: float
) -> dict[str, tuple[Path, Case]]:
    """Episodes of the policy as cases, by the group that it showed them in."""
    if not examples:
        return {}
    deadline = max(deadline, time.monotonic() + EXAMPLE_SECONDS)
    groups = list(examples)
    stored = store(scenario, folder)
    cases = {}
    with contextlib.closing(seated(scenario, _JUDGING_WORLDS)) as batch:
        monitor = Monitor(batch)
        inquiries = [
            verdicts.verdict_on(
                batch.arena, _script_of(monitor, played), group.kind, simplify_until=0
            )
            for group, played in examples.items()
        ]
        for index, verdict in verdicts.answers(monitor, inquiries, deadline):
            if verdict is not None:
                case = judged_case(scenario, stored, verdict)
                path = folder / f"{case.failure}_{case.seed}.json"
                case.write(path)
                cases[groups[index].name] = (path, case)
    return cases


def _unseen_by_search(group: Group) -> Report:
    """An entry that has no example yet."""
    unknown = dict.fromkeys(Weakness.__annotations__)
    named = {"group": group.name, "failure": group.kind.value, "description": group.description}
    return unknown | named | {"starts": 0}


def find_weaknesses(
    scenario: Scenario,
    played: Sequence[Played],
    out: Path,
    deadline: float,
    call_seconds: float,
    say: Callable[[str], None],
) -> Weaknesses:
    """``played`` are the policy's episodes. Cases are written under ``out``."""
    seconds = 0.75 * max(deadline - time.monotonic(), 0.0)
    affordable = seconds / (_USUAL_CALLS * call_seconds) / 2
    count = int(min(max(affordable, _FEWEST_STARTS), _MOST_STARTS))
    seeds = [trajectory.seed for trajectory, _ in played[:count]]
    folder, report, searched = _search(scenario, seeds, out, seconds, say)
    entries: dict[str, Report] = {}
    examples = {}
    for weakness in report["groups"]:
        examples[weakness["group"]] = read_case(folder / weakness["example"])
        file = f"{folder.name}/{weakness['example']}"
        entries[weakness["group"]] = {**weakness, "example": file, "policy_episodes": 0}

    unseen: dict[Group, Played] = {}
    for episode in played:
        if episode.failure is not None:
            group = group_of(scenario, episode.trajectory, episode.failure)
            if group.name not in entries:
                entries[group.name] = _unseen_by_search(group) | {"policy_episodes": 0}
                unseen[group] = episode
            entries[group.name]["policy_episodes"] += 1
    own = _policy_cases(staged(scenario), unseen, folder / _POLICY_FOLDER, deadline)
    for name, (path, case) in own.items():
        (weakness,) = weaknesses({path.relative_to(out).as_posix(): case})
        entries[name] |= {**weakness, "starts": 0}
        examples[name] = case

    def rank(entry: Report) -> tuple[int, float]:
        share = entry["starts"] / report["episodes"] + entry["policy_episodes"] / len(played)
        return gravity(entry["failure"]), -share

    summary = {key: value for key, value in report.items() if key not in ("scenario", "groups")}
    figures = {
        "search": summary | {"folder": folder.name},
        "weaknesses": sorted(entries.values(), key=rank),
    }
    return Weaknesses(searched, figures, examples)
