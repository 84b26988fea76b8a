"""The defender's weaknesses: those that a search finds, and those that the policy exploits."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from f110_sb3.analysis import verdicts
from f110_sb3.analysis.cases import Case, CaseMaker, Moves, open_own_cases
from f110_sb3.analysis.findings import (
    MOST_EPISODES,
    failures_in_cases,
    leading_findings,
    play_failures,
)
from f110_sb3.analysis.incidents import Group, Incident, group_of
from f110_sb3.analysis.staging import open_monitor, staged
from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import Deadline
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.evaluation.evaluate import Played
from f110_sb3.evaluation.summary import Report
from f110_sb3.monitors.conduct import Conduct, conduct_of
from f110_sb3.monitors.episode_specs import EpisodeSpec, recorded_actions
from f110_sb3.monitors.kinds import SEQUEL_SECONDS, Kind
from f110_sb3.monitors.monitor import Monitor, Solo
from f110_sb3.search.report import (
    REPORT_NAME,
    SearchReport,
    Weakness,
    case_files,
    priority,
    read_report,
    weaknesses,
)
from f110_sb3.search.resumable import Judging, ResumableSearch, under_rules_of
from f110_sb3.search.search import Method, Search, SearchSettings
from f110_sb3.store.folders import OtherResults

SEARCH_FOLDER = "search"
_POLICY_FOLDER = "policy"
_MOST_STARTS = 20
_FEWEST_STARTS = 4
_USUAL_CALLS = 4000
"""What breaking one start takes, roughly."""
_JUDGING_WORLDS = 64
_SEARCH_SHARE = 0.75


@dataclass(frozen=True)
class Weaknesses:
    figures: Report
    """The keys `search`, `conduct`, `findings` and `weaknesses` of audit.json."""
    examples: dict[str, Path]
    """A case for each group, by the group's name."""


@dataclass(frozen=True)
class _PolicyFailure:
    trajectory: Trajectory
    incident: Incident
    group: Group
    conduct: Conduct

    def spec(self, monitor: Monitor) -> EpisodeSpec:
        """The episode, with the policy's commands as scripted moves."""
        actions = {car: recorded_actions(self.trajectory, car) for car in monitor.attackers}
        until = int(self.trajectory.steps[self.incident.moment])
        if self.incident.is_crash or self.incident.kind is Kind.CONTROLLER_ERROR:
            until += monitor.batch.steps_in(SEQUEL_SECONDS)
        return EpisodeSpec(self.trajectory.seed, actions, until)


def find_weaknesses(
    scenario: Scenario,
    played: Sequence[Played],
    solos: Sequence[Solo],
    out: Path,
    deadline: Deadline,
    grace: float,
    call_seconds: float,
) -> Weaknesses:
    """Search the defender, and group what is found together with the policy's own failures.

    Args:
        scenario: The one that the policy played in.
        played: The policy's episodes.
        solos: The same seeds with no attacker.
        out: The audit's folder. The cases are written below it.
        deadline: Fewer starts are searched if the time is short.
        grace: The seconds that judging the examples gets, even after the deadline.
        call_seconds: What one call of the defender takes.
    """
    searching = deadline.share(_SEARCH_SHARE)
    affordable = searching.left / (_USUAL_CALLS * call_seconds) / 2
    count = int(min(max(affordable, _FEWEST_STARTS), _MOST_STARTS))
    seeds = [one.trajectory.seed for one in played[:count]]
    first_round = 2 * call_seconds * sum(solo.calls for solo in solos[:count])
    if first_round > searching.left and not grace:
        searching = Deadline(0)
    folder, report = _search(scenario, seeds, out, searching, grace)
    entries: dict[str, Report] = {
        weakness["group"]: {**weakness, "example": f"{folder.name}/{weakness['example']}"}
        for weakness in report["groups"]
    }

    failures = _policy_failures(scenario, played, solos)
    new_examples: dict[str, _PolicyFailure] = {}
    for failure in sorted(failures, key=lambda one: one.conduct is not Conduct.FAIR):
        name = failure.group.name
        is_fairer = failure.conduct is Conduct.FAIR and not entries.get(name, {}).get("fair_starts")
        if name not in entries or is_fairer:
            new_examples.setdefault(name, failure)
    for name, failure in new_examples.items():
        entries.setdefault(name, _entry_without_example(failure))
    for name, path, case in _policy_cases(scenario, new_examples, folder, deadline.at_least(grace)):
        (weakness,) = weaknesses({path.relative_to(out).as_posix(): case})
        entries[name] |= weakness | {key: entries[name][key] for key in ("starts", "fair_starts")}
    for name, entry in entries.items():
        entry["policy_episodes"] = sum(failure.group.name == name for failure in failures)

    def rank(entry: Report) -> tuple[tuple[int, int], float]:
        share = entry["starts"] / report["episodes"] + entry["policy_episodes"] / len(played)
        return priority(entry["conduct"], entry["failure"]), -share

    cases = [folder / name for row in report["rows"] for name in case_files(row)]
    findings = _findings(scenario, failures[: 2 * count], cases) if grace or deadline.left else []
    summary = {key: value for key, value in report.items() if key not in ("scenario", "groups")}
    figures = {
        "search": summary | {"folder": folder.name},
        "conduct": {
            conduct.value: sum(failure.conduct is conduct for failure in failures)
            for conduct in (Conduct.FAIR, Conduct.HOSTILE)
        },
        "findings": findings,
        "weaknesses": sorted(entries.values(), key=rank),
    }
    examples = {name: out / entry["example"] for name, entry in entries.items() if entry["example"]}
    return Weaknesses(figures, examples)


def _search(
    scenario: Scenario, seeds: Sequence[int], out: Path, deadline: Deadline, grace: float
) -> tuple[Path, SearchReport]:
    """Go on with the search in ``out`` if it is of this scenario, as `attack` leaves one."""
    names = (f"{SEARCH_FOLDER}-{number}" for number in itertools.count(2))
    for name in itertools.chain([SEARCH_FOLDER], names):
        folder = out / name
        settings = SearchSettings()
        starts = seeds
        if (folder / REPORT_NAME).is_file():
            earlier = read_report(folder)
            kinds = tuple(map(Kind, earlier["kinds"]))
            method, moves = Method(earlier["method"]), Moves(earlier["moves"])
            settings = SearchSettings(earlier["budget"], kinds, method, moves)
            starts = [row["seed"] for row in earlier["rows"]]
        task = under_rules_of(folder, scenario)
        with Search(task, settings, len(starts)) as search, contextlib.suppress(OtherResults):
            resumable = ResumableSearch(search, starts, folder)
            return folder, resumable.run(Judging.EXAMPLES, deadline, grace)
    raise AssertionError("unreachable")


def _policy_failures(
    scenario: Scenario, played: Sequence[Played], solos: Sequence[Solo]
) -> list[_PolicyFailure]:
    failures = []
    for (trajectory, failure), solo in zip(played, solos, strict=True):
        if failure is not None:
            incident = Incident.of(failure, trajectory)
            group = group_of(scenario, trajectory, incident)
            conduct = conduct_of(scenario, trajectory.until(incident.moment), solo.pace)
            failures.append(_PolicyFailure(trajectory, incident, group, conduct))
    return failures


def _findings(
    scenario: Scenario, policy_failures: Sequence[_PolicyFailure], cases: Sequence[Path]
) -> list[str]:
    """What the policy's failures and the search's cases have in common."""
    failed = failures_in_cases(open_own_cases(cases[:MOST_EPISODES]))
    if policy_failures:
        with open_monitor(staged(scenario), len(policy_failures)) as monitor:
            specs = [one.spec(monitor) for one in policy_failures]
            failed += play_failures(monitor, specs, [f"seed {spec.seed}" for spec in specs])
    return leading_findings(failed)


def _entry_without_example(failure: _PolicyFailure) -> Report:
    return dict.fromkeys(Weakness.__annotations__) | {
        "group": failure.group.name,
        "failure": str(failure.group.kind),
        "description": failure.group.description,
        "conduct": failure.conduct.value,
        "starts": 0,
        "fair_starts": 0,
    }


def _policy_cases(
    scenario: Scenario, examples: dict[str, _PolicyFailure], folder: Path, deadline: Deadline
) -> list[tuple[str, Path, Case]]:
    """Judge some of the policy's episodes, and store them as cases. Each comes with its group."""
    if not examples or deadline.passed:
        return []
    cases = []
    with open_monitor(staged(scenario), _JUDGING_WORLDS) as monitor:
        maker = CaseMaker(monitor, folder / _POLICY_FOLDER)
        # They are not shrunk, so that they still show what the policy did.
        queries = [
            verdicts.verdict_on(monitor.batch, one.spec(monitor), one.group.kind, Deadline(0))
            for one in examples.values()
        ]
        for index, verdict in verdicts.run_queries(monitor, queries, deadline):
            if verdict is not None:
                case = maker.judged_case(verdict)
                path = folder / _POLICY_FOLDER / f"{case.failure}_{case.seed}.json"
                case.write(path)
                cases.append((list(examples)[index], path, case))
    return cases
