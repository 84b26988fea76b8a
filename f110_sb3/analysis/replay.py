"""Playing stored cases again: as regression tests, and as footage."""

import dataclasses
import enum
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from f110_sb3.analysis.cases import Case, OpenedCase, by_scenario
from f110_sb3.analysis.incidents import CONTACT, IncidentKind, incident_in
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.analysis.verdicts import with_escape
from f110_sb3.config.yaml_io import read_yaml
from f110_sb3.engine.batch import describe_error
from f110_sb3.engine.trajectory import Detail
from f110_sb3.errors import UserError, warn
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding, Monitor
from f110_sb3.render.video import Footage
from f110_sb3.store.files import write_text
from f110_sb3.store.junit import JUnitTest, write_junit
from f110_sb3.store.versions import KNOWN

CAVEAT = "A pass covers these cases only: the attacker repeats its moves, and does not adapt."
_CAPTIONS: dict[IncidentKind, str] = {
    Kind.WALL: "the defender crashes",
    Kind.REAR_END: "the defender runs into it",
    CONTACT: "the cars touch",
    Kind.STALL: "left alone, it stays stuck",
    Kind.WRONG_WAY: "it drives the wrong way",
    Kind.CONTROLLER_ERROR: "its controller fails",
}


class CaseStatus(enum.StrEnum):
    """What became of a case. Only FAIL fails the job."""

    FAIL = "FAIL"
    KNOWN = "known"
    """It fails as the list of known failures says."""
    CONTACT = "contact"
    """The stored failure is gone, but the cars touch, so the episode shows nothing further."""
    FIXED = "fixed"
    """It is on that list, and passes."""
    PASS = "pass"


@dataclass(frozen=True)
class CaseResult:
    opened: OpenedCase = dataclasses.field(repr=False)
    status: CaseStatus
    failure: str | None
    """The kind, if the status is FAIL or KNOWN."""
    message: str
    seconds: float = 0.0
    """Of real time."""


def describe_incident(finding: Finding) -> str | None:
    """The kind of an episode's incident with its time, or with the controller's error."""
    incident = incident_in(finding)
    if incident is None:
        return None
    if incident.kind is Kind.CONTROLLER_ERROR and finding.episode.error:
        return f"{incident.kind}: {describe_error(finding.episode.error, finding.episode.seed)}"
    return f"{incident.kind} at {finding.trajectory.time[incident.moment]:.2f} s"


def _result(opened: OpenedCase, monitor: Monitor, finding: Finding) -> CaseResult:
    """The status of a played case. Failing without the attacker's help is no pass."""
    trajectory = finding.trajectory
    incident = incident_in(finding)
    message = describe_incident(finding) or ""
    is_alone = trajectory.absent[monitor.attackers].all()
    if incident and (finding.failure or is_alone):
        return CaseResult(opened, CaseStatus.FAIL, incident.kind, message)
    alone = None if is_alone else monitor.alone([opened.case.seed])[0].failure
    if alone:
        return CaseResult(opened, CaseStatus.FAIL, alone, f"{alone} even with no attacker")
    if incident is None:
        message = f"whole after {trajectory.time[trajectory.end]:.2f} s, and drives on"
        return CaseResult(opened, CaseStatus.PASS, None, message)
    if incident.kind != CONTACT:
        message += ", though the attacker crashes too"
    elif opened.case.moves and opened.case.failure != CONTACT:
        # A scripted attacker does not give way, as one in traffic does.
        when = trajectory.time[incident.moment]
        message = f"the cars touch at {when:.2f} s, and the defender is not to blame"
        return CaseResult(opened, CaseStatus.CONTACT, None, message)
    return CaseResult(opened, CaseStatus.FAIL, incident.kind, message)


def replay_cases(cases: Sequence[OpenedCase]) -> list[CaseResult]:
    results = []
    for alike in by_scenario(cases):
        began = time.monotonic()
        with open_monitor(alike[0].scenario, len(alike)) as monitor:
            monitor.alone([opened.case.seed for opened in alike])  # in one batch, not one by one
            findings = monitor.examine([opened.spec for opened in alike])
            seconds = (time.monotonic() - began) / len(alike)
            results += [
                dataclasses.replace(_result(opened, monitor, finding), seconds=seconds)
                for opened, finding in zip(alike, findings, strict=True)
            ]
    return results


class KnownFailures:
    """A YAML file that lists the cases which are allowed to fail, each with its kind of failure.

    Cases are named relative to the file, so that both can be committed.
    """

    def __init__(self, path: Path, may_be_new: bool = False) -> None:
        self.path = path
        self._kinds: dict[str, str] = {}
        if path.exists():
            self._kinds = self._read()
        elif not may_be_new:
            raise UserError(f"--known {path}: there is no such file. --write-known makes it.")

    def _read(self) -> dict[str, str]:
        data = read_yaml(self.path)
        kinds = data.get("known") or {}
        is_list = isinstance(kinds, dict) and all(isinstance(one, str) for one in kinds.values())
        if data.keys() != {KNOWN.key, "known"} or not is_list:
            raise UserError(
                f"{self.path} is not a list of known failures. It needs `{KNOWN.key}: 1`, and "
                "under `known:` a line such as `cases/wall_7.json: wall` for each."
            )
        KNOWN.upgrade(data, self.path)
        return {Path(str(name)).as_posix(): kind for name, kind in kinds.items()}

    def _name(self, result: CaseResult) -> str:
        return Path(os.path.relpath(result.opened.path.resolve(), self._folder)).as_posix()

    @property
    def _folder(self) -> Path:
        return self.path.resolve().parent

    def apply(self, results: Sequence[CaseResult]) -> list[CaseResult]:
        """The results, with the listed cases marked as known or fixed."""
        for name in self._kinds:
            if not (self._folder / name).is_file():
                warn(f"{self.path} lists {name}, and there is no such case")
        return [self._marked(result) for result in results]

    def _marked(self, result: CaseResult) -> CaseResult:
        listed = self._kinds.get(self._name(result))
        if listed is None or result.status is CaseStatus.CONTACT:
            return result
        if result.failure is None:
            return dataclasses.replace(result, status=CaseStatus.FIXED)
        if result.failure == listed:
            return dataclasses.replace(result, status=CaseStatus.KNOWN)
        return dataclasses.replace(result, message=f"{result.message}, where {listed} is known")

    def write(self, results: Sequence[CaseResult]) -> None:
        """List the failures in ``results``. Entries for cases that were not played are kept."""
        kinds: dict[str, str | None] = {
            name: kind for name, kind in self._kinds.items() if (self._folder / name).is_file()
        }
        kinds |= {self._name(result): result.failure for result in results}
        self._kinds = {name: str(kind) for name, kind in sorted(kinds.items()) if kind}
        data = KNOWN.stamped({"known": self._kinds})
        # One case to a line, so that a change reads well in a review.
        write_text(self.path, yaml.safe_dump(data, default_flow_style=False, allow_unicode=True))


def write_report(path: Path, results: Sequence[CaseResult]) -> None:
    """Write JUnit XML, in which a known failure and a case that ends in contact are skipped."""
    tests = [
        JUnitTest(
            name=result.opened.path.as_posix(),
            group=result.opened.case.failure,
            message=result.message,
            failure=result.failure if result.status is CaseStatus.FAIL else None,
            skipped=result.status in (CaseStatus.KNOWN, CaseStatus.CONTACT),
            details=f"Stored as: {result.opened.case.description} (seed {result.opened.case.seed})",
            seconds=result.seconds,
        )
        for result in results
    ]
    write_junit(path, "f110-sb3 replay", tests, CAVEAT)


def film_case(monitor: Monitor, case: Case) -> tuple[Footage, Finding]:
    scenario = monitor.batch.scenario
    (finding,) = monitor.examine([case.spec(scenario)], Detail.SENSORS)
    incident = incident_in(finding)
    if incident is None:
        return Footage(scenario, finding.trajectory, "no failure", finding.trajectory.end), finding
    return Footage(scenario, finding.trajectory, _CAPTIONS[incident.kind], incident.moment), finding


def film_escape(monitor: Monitor, case: Case) -> tuple[Footage, Finding] | None:
    """None if the case has no stored escape."""
    scenario = monitor.batch.scenario
    escape = case.escape(scenario)
    if escape is None:
        return None
    spec = with_escape(case.spec(scenario), escape.car, escape.actions, case.is_crash)
    (finding,) = monitor.examine([spec], Detail.SENSORS)
    begins = int(np.searchsorted(finding.trajectory.steps, escape.actions["step"][0]))
    return Footage(scenario, finding.trajectory, f"escape: {escape.manoeuvre}", begins), finding
