"""Grading one controller: alone, under faults, and in traffic."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3 import reporter
from f110_sb3.analysis.cases import write_cases
from f110_sb3.analysis.findings import leading_findings_for_seeds
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.stored import NOT_IN_AN_EPISODE, fingerprint_of
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.intervals import Z, wilson
from f110_sb3.grading.comparison import compare
from f110_sb3.grading.episodes import PLAYED_NAME, EpisodeRunner
from f110_sb3.grading.margins import (
    LADDERS,
    SMALL_OPPONENT,
    FaultTrials,
    Level,
    caused_crashes,
    margin_of,
)
from f110_sb3.grading.report import page_of
from f110_sb3.grading.scorecard import (
    PAGE_NAME,
    REPORT_NAME,
    AloneGrade,
    GradedEpisode,
    Margin,
    Scorecard,
    TrafficGrade,
)
from f110_sb3.grading.traffic import TRAFFIC_VERSION, traffic_scenario
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.render.page import controller_name
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.store.files import write_text
from f110_sb3.store.folders import OutputFolder

_CASES = "cases"
_BASELINE = "baseline"
_TRAFFIC_CASES = 20
_ALONE_CASES = 5

Rows = list[GradedEpisode]


def pace_of(rows: Sequence[GradedEpisode]) -> tuple[float, list[float]]:
    """The metres gained for each second driven, and its interval by the delta method."""
    metres, seconds = np.array([(row.metres, row.seconds) for row in rows]).T
    total = max(seconds.sum(), 1e-9)
    pace = float(metres.sum() / total)
    spread = Z * math.sqrt(((metres - pace * seconds) ** 2).sum()) / total
    return round(pace, 4), [round(pace - spread, 4), round(pace + spread, 4)]


def _crash_figures(rows: Rows) -> dict[str, Any]:
    crashes = sum(row.crashed for row in rows)
    kinds = collections.Counter(str(row.failure) for row in rows if row.crashed)
    return {
        "episodes": len(rows),
        "crash_rate": crashes / len(rows),
        "crash_interval": wilson(crashes, len(rows)),
        "failures": dict(kinds.most_common()),
        "rows": rows,
    }


def _traffic_grade(rows: Rows) -> TrafficGrade:
    chances = sum(row.start == "ahead" for row in rows)
    overtakes = sum(row.overtook for row in rows)
    pace, pace_interval = pace_of(rows)
    return TrafficGrade(
        **_crash_figures(rows),
        contacts_at_fault=sum(bool(row.at_fault) for row in rows),
        overtake_rate=overtakes / chances if chances else None,
        overtake_interval=wilson(overtakes, chances) if chances else None,
        pace=pace,
        pace_interval=pace_interval,
        opponent_fair_rate=sum(not row.fouls for row in rows) / len(rows),
        opponent_crash_rate=sum(row.opponent_crashed for row in rows) / len(rows),
    )


class Grader:
    """Grades the defender of a scenario that ``alone_scenario`` made.

    Args:
        scenario: The controller, its track and its conditions.
        episodes: The number in traffic. Those alone and under each fault follow from it.
        seed: The first seed of each of these.
    """

    def __init__(self, scenario: Scenario, episodes: int, seed: int) -> None:
        self.scenario = scenario
        self._seeds = range(seed, seed + episodes)
        self._alone_seeds = range(seed, seed + max(episodes // 20, 10))
        self._level_seeds = range(seed, seed + max(round(episodes / 80), 2))
        self._small_seeds = range(seed, seed + math.ceil(episodes / 10))
        self._options = {"--episodes": episodes, "--seed": seed, "traffic version": TRAFFIC_VERSION}
        self._faults = FaultTrials(scenario, LADDERS)
        tracks = load_tracks(scenario.environment, held_out=True)
        self._map = Path(tracks[0].name).stem if len(tracks) == 1 else f"{len(tracks)} maps"
        for track in tracks:
            if track.centerline is None:
                raise UserError(
                    f"traffic follows a centerline, and the map '{track.name}' has none. Give a "
                    "CSV file as environment.map_options.centerline. " + " ".join(track.notices)
                )

    def settings(self) -> dict[str, Any]:
        """All that a grade depends on, apart from the controller with its lidar and its rate."""
        car = self.scenario.agents["car_1"]
        shared = car.model_dump(
            mode="json", include={"vehicle_params", "faults"}, exclude_defaults=True
        )
        options = self._options | {f"agents.car_1.{key}": value for key, value in shared.items()}
        return fingerprint_of(self.scenario, options, (*NOT_IN_AN_EPISODE, "agents.")).settings

    def drive_alone(self, runner: EpisodeRunner, levels: Sequence[Level] = ()) -> Rows:
        """The episodes with no fault, followed by those of each level."""
        specs = self._faults.specs([None], self._alone_seeds)
        specs += self._faults.specs(levels, self._level_seeds)
        return runner.play("alone", self._faults.batch_scenario(), specs)

    def race(self, runner: EpisodeRunner, pace: float) -> Rows:
        """The episodes in traffic, for a controller of this pace."""
        specs = [EpisodeSpec(seed, probe=False) for seed in self._seeds]
        return runner.play("traffic", traffic_scenario(self.scenario, pace), specs)

    def grade_in(
        self, path: Path, baseline: "Scorecard | Grader | None" = None, restart: bool = False
    ) -> Scorecard:
        """Grade into a folder, or continue there, and write ``stress.json`` and the page.

        With ``restart``, a grade with other settings is set aside, and not refused.
        """
        with OutputFolder(path, "stress test") as folder:
            self._resume(folder, restart)
            if isinstance(baseline, Grader):
                with (
                    reporter.step("The baseline:"),
                    OutputFolder(path / _BASELINE, "stress test") as own,
                ):
                    baseline._resume(own, restart=True)
                    baseline = baseline.grade(own, with_cases=False)
                    own.write_json(REPORT_NAME, baseline.stored())
            card = self.grade(folder, baseline)
            folder.write_json(REPORT_NAME, card.stored())
            write_text(path / PAGE_NAME, page_of(card, self.scenario))
        return card

    def _resume(self, folder: OutputFolder, restart: bool) -> None:
        results = [folder.path / name for name in (PLAYED_NAME, REPORT_NAME, PAGE_NAME, _CASES)]
        fingerprint = fingerprint_of(self.scenario, self._options)
        if notice := folder.resume(fingerprint, results, restart=restart):
            reporter.say(notice)

    def grade(
        self,
        folder: OutputFolder | None = None,
        baseline: Scorecard | None = None,
        with_cases: bool = True,
    ) -> Scorecard:
        """Play every episode, and sum them up.

        Args:
            folder: Keeps the episodes as they end.
            baseline: A scorecard with the same settings, to compare with.
            with_cases: Whether to store cases in the folder.
        """
        total = len(self._seeds) + len(self._alone_seeds)
        total += len(self._faults.levels) * len(self._level_seeds)
        total += len(SMALL_OPPONENT.levels) * len(self._small_seeds)
        name = controller_name(self.scenario)
        reporter.say(f"Grading {name} on {self._map}, in {total:,} episodes")
        runner = EpisodeRunner(folder, total)

        rows = self.drive_alone(runner, self._faults.levels)
        alone = rows[: len(self._alone_seeds)]
        faulty = _by_level(self._faults.levels, rows[len(alone) :])
        pace, pace_interval = pace_of(alone)

        traffic = self.race(runner, pace)
        in_traffic = traffic_scenario(self.scenario, pace)
        small = FaultTrials(in_traffic, [SMALL_OPPONENT])
        specs = small.specs(small.levels, self._small_seeds)
        unseen = _by_level(small.levels, runner.play("small", small.batch_scenario(), specs))

        findings = []
        if folder and with_cases:
            cases = _CaseStore(folder.path)
            no_fault = self._faults.case_scenario(None)
            crashes_alone = [row for row in alone if row.crashed]
            crashes = _worth_storing(traffic, baseline)
            cases.add("alone", no_fault, crashes_alone[:_ALONE_CASES])
            cases.add("traffic", in_traffic, crashes)
            cases.add_mildest(self._faults, faulty, alone)
            cases.add_mildest(small, unseen, traffic)
            if len(crashes_alone) >= _ALONE_CASES:  # these are the simpler to understand
                findings = _findings(no_fault, crashes_alone)
            else:
                findings = _findings(in_traffic, crashes)
        card = Scorecard(
            controller=name,
            map=self._map,
            settings=self.settings(),
            pace=pace,
            pace_interval=pace_interval,
            findings=findings,
            margins=_margins(faulty, alone) | _margins(unseen, traffic),
            alone=AloneGrade(**_crash_figures(alone)),
            traffic=_traffic_grade(traffic),
            folder=folder.path if folder else Path(),
        )
        card.comparison = compare(card, baseline) if baseline else None
        return card


def _by_level(levels: Sequence[Level], rows: Rows) -> dict[Level, Rows]:
    size = len(rows) // len(levels)
    return {level: rows[index * size : (index + 1) * size] for index, level in enumerate(levels)}


def _margins(played: dict[Level, Rows], no_fault: Rows) -> dict[str, Margin]:
    by_fault: dict[str, dict[Level, Rows]] = collections.defaultdict(dict)
    for level, rows in played.items():
        by_fault[level.fault][level] = rows
    return {fault: margin_of(levels, no_fault) for fault, levels in by_fault.items()}


def _findings(scenario: Scenario, crashes: Rows) -> list[str]:
    return leading_findings_for_seeds(scenario, [row.seed for row in crashes[:_TRAFFIC_CASES]])


def _worth_storing(traffic: Rows, baseline: Scorecard | None) -> Rows:
    """The first crashes, preferring new ones, a fair opponent and the controller's own fault."""
    known = {row.seed for row in baseline.traffic.rows if row.crashed} if baseline else set()
    crashes = [row for row in traffic if row.crashed]
    crashes.sort(key=lambda row: (row.seed in known, bool(row.fouls), row.at_fault is False))
    return crashes[:_TRAFFIC_CASES]


class _CaseStore:
    """Plays crashes again as cases, and notes each one's file in its row."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, subfolder: str, scenario: Scenario, rows: Rows, prefix: str = "") -> None:
        seeds = [row.seed for row in rows]
        paths = write_cases(scenario, seeds, self._folder / _CASES / subfolder, prefix)
        for row in rows:
            if row.seed in paths:
                row.case = paths[row.seed].relative_to(self._folder).as_posix()
            else:
                warn("the controller does not repeat: a crash did not recur, and so has no case")

    def add_mildest(self, trials: FaultTrials, played: dict[Level, Rows], no_fault: Rows) -> None:
        """One case for each form of a fault, at the mildest level that fails."""
        stored = set()
        for level, rows in played.items():
            if level.condition not in stored and (caused := caused_crashes(rows, no_fault)):
                stored.add(level.condition)
                self.add("faults", trials.case_scenario(level), caused[:1], f"{level.condition}_")
