"""A search that keeps what it finds in a folder, and goes on from there when it is run again."""

import enum
import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from f110_sb3.analysis import verdicts
from f110_sb3.analysis.cases import Case, case_of, judged_case, read_case
from f110_sb3.engine.scenario.stored import StoredScenario, fingerprint_of, store
from f110_sb3.errors import UserError, warn
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import Kind
from f110_sb3.search.report import (
    Entry,
    SearchReport,
    SearchRow,
    calls_needed,
    gravity,
    median_calls_for,
    weaknesses,
)
from f110_sb3.search.search import Search, Start
from f110_sb3.store.files import read_json
from f110_sb3.store.fingerprint import Fingerprint, digest
from f110_sb3.store.folders import OtherResults, OutputFolder
from f110_sb3.store.versions import SEARCH

REPORT_NAME = "falsify.json"
CASES = "cases"
EXAMPLE_SECONDS = 10.0
"""The examples may take this long to judge, even when the time is up."""
_SAVE_SECONDS = 1.0
_SAY_SECONDS = 3.0
_CASES_AT_ONCE = 16
_SEARCH_SHARE = 0.7
"""Of a time limit, where verdicts have to follow."""


class Judging(enum.Enum):
    """Which cases get a verdict."""

    NONE = enum.auto()
    EXAMPLES = enum.auto()
    ALL = enum.auto()


def read_report(folder: Path) -> SearchReport:
    path = folder / REPORT_NAME
    report = SEARCH.upgrade(read_json(path), path)
    if missing := SearchReport.__required_keys__ - report.keys():
        raise UserError(f"{path} is damaged: it lacks '{min(missing)}'. Choose another --out.")
    return cast(SearchReport, report)


def _empty_row(seed: int) -> SearchRow:
    return SearchRow(
        seed=seed,
        failure=None,
        calls=0,
        case=None,
        found=[],
        spent=0,
        finished=False,
        fails_alone=None,
        nearest_miss=None,
    )


class Campaign:
    def __init__(
        self,
        search: Search,
        seeds: Sequence[int],
        folder: Path,
        guides: Mapping[int, Sequence[EpisodeSpec]] | None = None,
        say: Callable[[str], None] | None = None,
    ) -> None:
        """``say`` is told of the progress."""
        self._search = search
        self._folder = folder
        self._output = OutputFolder(folder, "search")
        self._guides = guides
        self._say = say or (lambda _: None)
        self._rows = {seed: _empty_row(seed) for seed in seeds}
        self._cases: dict[str, Case] = {}
        self._doubtful: set[str] = set()
        self._saved_at = self._said_at = time.monotonic()
        self._stored: dict[str, Any] = {}

    def _options(self) -> dict[str, Any]:
        """What a resumed search must share. Its budget and its starts may grow."""
        settings = self._search.settings
        seed_cases = [
            (case.seed, case.until, {car: moves.tolist() for car, moves in case.tapes.items()})
            for cases in (self._guides or {}).values()
            for case in cases
        ]
        return {
            "kinds": [kind.value for kind in settings.kinds],
            "method": settings.method.value,
            "moves": settings.moves.value,
            "near": self._guides is not None,
            "the cases": digest(json.dumps(seed_cases).encode()),
        }

    def _released_fingerprint(self) -> Fingerprint | None:
        """Release 9d3839f stored no fingerprint, but its report has the settings."""
        if not (self._folder / REPORT_NAME).is_file():
            return None
        report = read_report(self._folder)
        options = {key: report.get(key, value) for key, value in self._options().items()}
        stored = StoredScenario.of(report["scenario"], self._folder / CASES / REPORT_NAME)
        return stored.fingerprint(options)

    def _open(self) -> None:
        """Take over what the folder holds, if that still belongs to this search."""
        scenario = self._search.scenario
        report, cases = self._folder / REPORT_NAME, self._folder / CASES
        results = [report, cases] if report.exists() or any(cases.glob("*.json")) else []
        fingerprint = fingerprint_of(scenario, self._options())
        if moved := self._output.resume(
            fingerprint, results, unrecorded=self._released_fingerprint
        ):
            self._say(moved)
        self._stored = store(scenario, cases)
        if report.exists():
            self._continue(read_report(self._folder))

    def _continue(self, earlier: SearchReport) -> None:
        refusal = f"{self._folder} holds another search: {{}}. Choose another --out."
        if earlier["budget"] > self._search.settings.budget:
            reason = f"its budget is {earlier['budget']}, which can only be raised"
            raise OtherResults(refusal.replace("{}", reason))
        if any(row["seed"] not in self._rows for row in earlier["rows"]):
            reason = f"it has {earlier['episodes']} starts from seed {earlier['seed']}"
            raise OtherResults(refusal.replace("{}", reason))
        settings = self._search.settings
        for row in earlier["rows"]:
            files = {entry["case"]: self._folder / entry["case"] for entry in row["found"]}
            if all(path.is_file() for path in files.values()):
                self._cases |= {name: read_case(path) for name, path in files.items()}
                met = settings.is_met_by([entry["failure"] for entry in row["found"]])
                if earlier["budget"] < settings.budget and not (met or row["fails_alone"]):
                    row["finished"] = False
                self._rows[row["seed"]] = row
        done = sum(row["finished"] for row in self._rows.values())
        self._say(f"Continuing {self._folder}: {done} of {len(self._rows)} starts are done")

    def run(self, judging: Judging, seconds: float = math.inf) -> SearchReport:
        """Search, then judge. What has been found is saved however this ends."""
        with self._output:
            self._open()
            return self._run(judging, seconds)

    def _run(self, judging: Judging, seconds: float) -> SearchReport:
        began = time.monotonic()
        share = 1.0 if judging is Judging.NONE else _SEARCH_SHARE
        try:
            self._save()
            self._find(began + seconds * share)
            least = EXAMPLE_SECONDS * (judging is Judging.EXAMPLES)
            self._judge(judging, max(began + seconds, time.monotonic() + least))
        except KeyboardInterrupt:
            self._say(f"What was found is kept. To go on, repeat with --out {self._folder}")
            raise
        finally:
            report = self._save()
        return report

    def _find(self, deadline: float) -> None:
        seeds = [seed for seed, row in self._rows.items() if not row["finished"]]
        for starts in self._search.rounds(seeds, self._guides):
            for start in starts:
                self._note(start)
            self._keep_up(self._search_progress)
            if time.monotonic() >= deadline:
                break

    def _note(self, start: Start) -> None:
        row = self._rows[start.seed]
        for kind, found in start.found.items():
            name = f"{CASES}/{kind}_{start.seed}.json"
            if name in self._cases:
                continue
            case = case_of(self._search.scenario, self._stored, found.script, found.finding)
            if all(other.failure is not kind for other in self._cases.values()):
                self._say(f"First {kind}, in seed {start.seed}: {case.description}")
            self._write(name, case)
            row["found"].append(Entry(failure=kind.value, calls=found.calls, case=name))
            row["found"].sort(key=lambda entry: gravity(entry["failure"]))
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

    def _write(self, name: str, case: Case) -> None:
        case.write(self._folder / name)
        self._cases[name] = case

    def _next_to_judge(self, judging: Judging) -> list[str]:
        """One case of each group that has no verdict yet comes before all the others."""
        waiting = [name for name, case in sorted(self._cases.items()) if case.verdict is None]
        waiting = [name for name in waiting if name not in self._doubtful]
        covered = {case.group for case in self._cases.values() if case.verdict}
        firsts = {self._cases[name].group: name for name in reversed(waiting)}
        examples = [name for group, name in firsts.items() if group not in covered]
        return (examples or waiting * (judging is Judging.ALL))[:_CASES_AT_ONCE]

    def _judge(self, judging: Judging, deadline: float) -> None:
        scenario = self._search.scenario
        monitor = self._search.monitor
        while judging is not Judging.NONE and time.monotonic() < deadline:
            names = self._next_to_judge(judging)
            if not names:
                break
            halfway = (time.monotonic() + deadline) / 2  # the escape matters more than simplicity
            inquiries = [
                verdicts.verdict_on(
                    monitor.batch.arena, case.script(scenario), case.failure, halfway
                )
                for case in (self._cases[name] for name in names)
            ]
            for index, verdict in verdicts.answers(monitor, inquiries, deadline):
                name = names[index]
                if verdict is None:
                    self._doubtful.add(name)
                    warn(f"{self._folder / name} did not fail again: its episode does not repeat")
                else:
                    self._write(name, judged_case(scenario, self._stored, verdict))
                self._keep_up(self._verdict_progress)

    def _search_progress(self) -> str:
        rows = self._rows.values()
        done = sum(row["finished"] for row in rows)
        broken = sum(row["failure"] is not None for row in rows)
        calls = sum(row["spent"] for row in rows)
        return f"{done} of {len(rows)} starts done, {broken} broken, {calls:,} calls"

    def _verdict_progress(self) -> str:
        judged = sum(case.verdict is not None for case in self._cases.values())
        return f"{judged} of {len(self._cases)} cases judged"

    def _keep_up(self, progress: Callable[[], str]) -> None:
        now = time.monotonic()
        if now - self._saved_at >= _SAVE_SECONDS:
            self._save()
        if now - self._said_at >= _SAY_SECONDS:
            self._said_at = now
            self._say(progress())

    def _save(self) -> SearchReport:
        report = self.report()
        self._output.write_json(REPORT_NAME, report)
        self._saved_at = time.monotonic()
        return report

    def report(self) -> SearchReport:
        settings = self._search.settings
        rows = list(self._rows.values())
        kinds = [kind.value for kind in settings.kinds]
        return SearchReport(
            format=SEARCH.version,
            episodes=len(rows),
            seed=rows[0]["seed"],
            budget=settings.budget,
            kinds=kinds,
            method=settings.method.value,
            moves=settings.moves.value,
            near=self._guides is not None,
            forked=self._search.forks,
            threat_model=self._search.threat_model(),
            finished=all(row["finished"] for row in rows),
            broken=sum(row["failure"] is not None for row in rows),
            failures={kind: len(calls_needed(rows, kind)) for kind in kinds},
            median_calls={kind: median_calls_for(rows, kind) for kind in kinds},
            groups=weaknesses(self._cases),
            rows=rows,
            scenario=self._stored,
        )
