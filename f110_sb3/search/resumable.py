"""A search that keeps what it finds in a folder, and goes on from there when it is run again."""

import enum
import itertools
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.analysis import verdicts
from f110_sb3.analysis.cases import Case, CaseMaker, conduct_in, read_case, write_cases
from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import NEVER, Deadline
from f110_sb3.engine.scenario.stored import StoredScenario, fingerprint_of
from f110_sb3.errors import warn
from f110_sb3.monitors.conduct import Conduct
from f110_sb3.monitors.kinds import Kind
from f110_sb3.search.report import (
    REPORT_NAME,
    Entry,
    SearchReport,
    SearchRow,
    calls_needed,
    case_files,
    median_calls,
    read_report,
    severity,
    weaknesses,
)
from f110_sb3.search.search import Search, SeedCases, Start
from f110_sb3.store.fingerprint import Fingerprint, digest
from f110_sb3.store.folders import OtherResults, OutputFolder
from f110_sb3.store.versions import SEARCH

CASES = "cases"
_SAVE_SECONDS = 1.0
_CASES_AT_ONCE = 16
_SEARCH_SHARE = 0.7
"""The search's share of a time limit. The rest is for the verdicts, if any are wanted."""
_MOST_ALONE_CASES = 20
_MOST_WAITING_ROWS = 1000
"""Beyond this many, a start has no row until it is begun. There may be a million."""


class Judging(enum.Enum):
    """Which cases get a verdict."""

    NONE = enum.auto()
    EXAMPLES = enum.auto()
    """One of each group."""
    ALL = enum.auto()


def _empty_row(seed: int) -> SearchRow:
    return SearchRow(
        seed=seed,
        failure=None,
        conduct=None,
        calls=0,
        case=None,
        found=[],
        spent=0,
        finished=False,
        fails_alone=None,
        nearest_miss=None,
    )


def _stored_scenario(folder: Path) -> StoredScenario:
    return StoredScenario.of(read_report(folder)["scenario"], folder / CASES / REPORT_NAME)


def under_rules_of(folder: Path, scenario: Scenario) -> Scenario:
    """The scenario to search. A search that an earlier release began keeps that release's rules."""
    if not (folder / REPORT_NAME).is_file():
        return scenario
    return _stored_scenario(folder).under_its_rules(scenario)


class ResumableSearch:
    """Runs a search, and writes its cases and ``falsify.json`` as it goes.

    Args:
        search: The search to run.
        seeds: Its starts, in rising order.
        folder: Where to write. If it holds the same search, finished starts are kept.
        seed_cases: Stored cases to look near first.
    """

    def __init__(
        self,
        search: Search,
        seeds: Sequence[int],
        folder: Path,
        seed_cases: SeedCases | None = None,
    ) -> None:
        self._search = search
        self._seeds = seeds
        self._folder = folder
        self._seed_cases = seed_cases
        self._output = OutputFolder(folder, "search")
        self._rows = {seed: _empty_row(seed) for seed in seeds[:_MOST_WAITING_ROWS]}
        self._cases: dict[str, Case] = {}
        """By the file's path from the folder."""
        self._next_save = Deadline(_SAVE_SECONDS)

    def run(self, judging: Judging, deadline: Deadline = NEVER, grace: float = 0.0) -> SearchReport:
        """Search, then judge. What has been found is saved however this ends.

        Judging gets ``grace`` seconds even if the deadline has passed. The search plays at least
        one round, unless it is given no time at all.
        """
        with self._output:
            self._open()
            try:
                self._save()
                if deadline.seconds > 0 or grace:
                    self._find(deadline.share(1.0 if judging is Judging.NONE else _SEARCH_SHARE))
                self._store_failures_alone()
                if judging is not Judging.NONE:
                    self._judge(judging, deadline.at_least(grace))
            except KeyboardInterrupt:
                place = shlex.quote(str(self._folder))
                reporter.say(f"What was found is kept. To go on, repeat with --out {place}")
                raise
            finally:
                report = self._save()
        return report

    def _options(self) -> dict[str, Any]:
        """What a resumed search must share. Its budget and its starts may grow."""
        settings = self._search.settings
        seed_cases = [
            (case.seed, case.until, {car: moves.tolist() for car, moves in case.actions.items()})
            for cases in (self._seed_cases or {}).values()
            for case in cases
        ]
        return {
            "kinds": [kind.value for kind in settings.kinds],
            "method": settings.method.value,
            "moves": settings.moves.value,
            "near": self._seed_cases is not None,
            "the cases": digest(json.dumps(seed_cases).encode()),
        }

    def _released_fingerprint(self) -> Fingerprint | None:
        """Release 9d3839f stored no fingerprint, but its report has the settings."""
        if not (self._folder / REPORT_NAME).is_file():
            return None
        report = read_report(self._folder)
        options = {key: report.get(key, value) for key, value in self._options().items()}
        return _stored_scenario(self._folder).fingerprint(options)

    def _open(self) -> None:
        """Take over what the folder holds, if that still belongs to this search."""
        report, cases = self._folder / REPORT_NAME, self._folder / CASES
        results = [report, cases] if report.exists() or any(cases.glob("*.json")) else []
        fingerprint = fingerprint_of(self._search.scenario, self._options())
        notice = self._output.resume(fingerprint, results, unrecorded=self._released_fingerprint)
        if notice:
            reporter.say(notice)
        self._maker = CaseMaker(self._search.monitor, cases)
        if report.exists():
            self._continue(read_report(self._folder))

    def _refuse(self, reason: str) -> OtherResults:
        return OtherResults(f"{self._folder} holds another search: {reason}. Choose another --out.")

    def _continue(self, earlier: SearchReport) -> None:
        settings = self._search.settings
        begun = [row for row in earlier["rows"] if row["spent"] or row["finished"]]
        if earlier["budget"] > settings.budget:
            raise self._refuse(f"its budget is {earlier['budget']}, which can only be raised")
        if any(row["seed"] not in self._seeds for row in begun):
            raise self._refuse(f"it has {earlier['episodes']} starts from seed {earlier['seed']}")
        for row in begun:
            files = {name: self._folder / name for name in case_files(row)}
            if not all(path.is_file() for path in files.values()):
                continue  # a case was deleted, so its start is searched again
            self._cases |= {name: read_case(path) for name, path in files.items()}
            is_met = settings.is_met_by([entry["failure"] for entry in row["found"]])
            if earlier["budget"] < settings.budget and not (is_met or row["fails_alone"]):
                row["finished"] = False
            self._rows[row["seed"]] = row
        done = sum(row["finished"] for row in self._rows.values())
        reporter.say(f"Continuing {self._folder}: {done} of {len(self._seeds)} starts are done")

    def _find(self, deadline: Deadline) -> None:
        done = {seed for seed, row in self._rows.items() if row["finished"]}
        seeds = (seed for seed in self._seeds if seed not in done)
        for starts in self._search.rounds(seeds, self._seed_cases):
            for start in starts:
                self._note(start)
            self._save_occasionally()
            rows = self._rows.values()
            reporter.say_occasionally(
                f"{sum(row['finished'] for row in rows)} of {len(self._seeds)} starts done, "
                f"{sum(row['failure'] is not None for row in rows)} broken, "
                f"{sum(row['spent'] for row in rows):,} calls"
            )
            if deadline.passed:
                break

    def _note(self, start: Start) -> None:
        """Bring a start's row up to date, and write its new cases."""
        row = self._rows.setdefault(start.seed, _empty_row(start.seed))
        for kind, found in start.found.items():
            name = f"{CASES}/{kind}_{start.seed}.json"
            if name in self._cases:
                continue
            case = self._maker.case(found.spec, found.finding)
            if all(other.failure != kind for other in self._cases.values()):
                reporter.say(f"First {kind}, in seed {start.seed}: {case.description}")
            self._write(name, case)
            row["found"].append(Entry(failure=kind.value, calls=found.calls, case=name))
            row["found"].sort(key=lambda entry: severity(entry["failure"]))
        row["spent"] = row["calls"] = start.calls
        row["finished"] = start.finished
        row["fails_alone"] = start.fails_alone and start.fails_alone.value
        has_wall = any(entry["failure"] == Kind.WALL for entry in row["found"])
        row["nearest_miss"] = (
            None if has_wall or start.fails_alone else round(start.nearest_wall, 3)
        )
        if row["found"]:
            row["failure"] = row["found"][0]["failure"]
            row["calls"] = row["found"][0]["calls"]
            row["case"] = row["found"][0]["case"]

    def _store_failures_alone(self) -> None:
        failing = (row for row in self._rows.values() if row["fails_alone"])
        rows = itertools.islice(failing, _MOST_ALONE_CASES)
        seeds = [row["seed"] for row in rows if row["case"] is None]
        folder = self._folder / CASES
        paths = write_cases(self._search.scenario, seeds, folder, "alone_", alone=True)
        for seed, path in paths.items():
            name = self._rows[seed]["case"] = f"{CASES}/{path.name}"
            self._cases[name] = read_case(path)

    def _write(self, name: str, case: Case) -> None:
        case.write(self._folder / name)
        self._cases[name] = case

    def _judge(self, judging: Judging, deadline: Deadline) -> None:
        monitor = self._search.monitor
        # A failure with no attacker has no moves to shrink, and another scenario.
        attacked = [name for name, case in self._cases.items() if case.conduct is not Conduct.ALONE]
        waiting = sorted(name for name in attacked if self._cases[name].verdict is None)
        while not deadline.passed and (names := self._next_to_judge(waiting, judging)):
            waiting = [name for name in waiting if name not in names]
            shrink_until = deadline.share(0.5)  # the escape matters more than a short form
            queries = [self._verdict_on(self._cases[name], shrink_until) for name in names]
            for index, verdict in verdicts.run_queries(monitor, queries, deadline):
                if verdict is None:
                    path = self._folder / names[index]
                    warn(f"{path} did not fail in the same way when it was played again")
                else:
                    self._write(names[index], self._maker.judged_case(verdict))
                self._save_occasionally()
                judged = sum(case.verdict is not None for case in self._cases.values())
                reporter.say_occasionally(f"{judged} of {len(attacked)} cases judged")

    def _next_to_judge(self, waiting: list[str], judging: Judging) -> list[str]:
        """One case of each group that has no verdict yet comes before all the others."""
        covered = {case.group for case in self._cases.values() if case.verdict}
        fair_first = sorted(waiting, key=lambda name: self._cases[name].conduct is not Conduct.FAIR)
        firsts = {self._cases[name].group: name for name in reversed(fair_first)}
        examples = [name for group, name in firsts.items() if group not in covered]
        return (examples or waiting * (judging is Judging.ALL))[:_CASES_AT_ONCE]

    def _verdict_on(
        self, case: Case, shrink_until: Deadline
    ) -> verdicts.Query[verdicts.Verdict | None]:
        """A fair case must stay fair as it is shrunk."""
        monitor = self._search.monitor
        return verdicts.verdict_on(
            monitor.batch,
            case.spec(self._search.scenario),
            case.failure,
            shrink_until,
            lambda finding: (
                case.conduct is not Conduct.FAIR or conduct_in(monitor, finding) is Conduct.FAIR
            ),
        )

    def _save_occasionally(self) -> None:
        if self._next_save.passed:
            self._save()

    def _save(self) -> SearchReport:
        report = self._report()
        self._output.write_json(REPORT_NAME, report)
        self._next_save = Deadline(_SAVE_SECONDS)
        return report

    def _report(self) -> SearchReport:
        settings = self._search.settings
        rows = [self._rows[seed] for seed in sorted(self._rows)]
        for row in rows:
            row["conduct"] = self._cases[row["case"]].conduct if row["case"] else None
        kinds = [kind.value for kind in settings.kinds]
        needed = {kind: calls_needed(rows, kind) for kind in kinds}
        searched = len(self._seeds) - sum(bool(row["fails_alone"]) for row in rows)
        return SearchReport(
            format=SEARCH.version,
            episodes=len(self._seeds),
            seed=self._seeds[0],
            budget=settings.budget,
            kinds=kinds,
            method=settings.method.value,
            moves=settings.moves.value,
            near=self._seed_cases is not None,
            forked=self._search.forks,
            threat_model=self._search.threat_model(),
            finished=sum(row["finished"] for row in rows) == len(self._seeds),
            broken=sum(row["failure"] is not None for row in rows),
            failures={kind: len(calls) for kind, calls in needed.items()},
            median_calls={kind: median_calls(calls, searched) for kind, calls in needed.items()},
            groups=weaknesses(self._cases),
            rows=rows,
            scenario=self._maker.stored_scenario,
        )
