"""Playing stored cases again, as tests of the same controller or of a changed one."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from f110_sb3.analysis.cases import Opened
from f110_sb3.analysis.staging import seated
from f110_sb3.engine.batch import describe_error
from f110_sb3.monitors.monitor import Finding, Monitor, crash_moment
from f110_sb3.sim.contact import WALL
from f110_sb3.store.files import write_text

CAVEAT = "A pass covers these cases only: the attacker repeats its moves, and does not adapt."
_MOST_WORLDS = 128
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Result:
    opened: Opened
    failure: str | None
    """The kind, or None if the defender passes."""
    message: str
    seconds: float
    """Of real time."""


def _judged(monitor: Monitor, finding: Finding) -> tuple[str | None, str]:
    """A defender does not pass by failing in a way that cannot be blamed on the attacker."""
    episode = finding.episode
    trajectory = finding.trajectory
    if finding.failure is not None:
        kind = finding.failure.kind
        if episode.error is not None:
            return kind, f"{kind}: {describe_error(episode.error, episode.seed)}"
        return kind, f"{kind} at {trajectory.time[finding.failure.moment]:.2f} s"
    (solo,) = monitor.alone([episode.seed])
    if solo.failure is not None:
        return solo.failure, f"{solo.failure} even with no attacker"
    for car in monitor.defenders:
        moment = crash_moment(trajectory, car)
        if moment is not None and moment <= trajectory.end:
            time = trajectory.time[moment]
            if trajectory.contact[moment, car] == WALL:
                return "wall", f"wall at {time:.2f} s, though the attacker crashes too"
            return None, f"the cars touch at {time:.2f} s, and the defender is not to blame"
    return None, f"whole after {trajectory.time[trajectory.end]:.2f} s, and drives on"


def replay(cases: Sequence[Opened]) -> Iterator[Result]:
    for scenario in {id(opened.scenario): opened.scenario for opened in cases}.values():
        own = [opened for opened in cases if opened.scenario is scenario]
        began = time.monotonic()
        with contextlib.closing(seated(scenario, min(len(own), _MOST_WORLDS))) as batch:
            monitor = Monitor(batch)
            monitor.alone([opened.case.seed for opened in own])
            findings = monitor.examine([opened.case.script(scenario) for opened in own])
            seconds = (time.monotonic() - began) / len(own)
            for opened, finding in zip(own, findings, strict=True):
                yield Result(opened, *_judged(monitor, finding), seconds)


def write_junit(path: Path, results: Sequence[Result]) -> None:
    totals = {
        "name": "f110-sb3 replay",
        "tests": str(len(results)),
        "failures": str(sum(result.failure is not None for result in results)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for result in results:
        case = result.opened.case
        test = ElementTree.SubElement(
            suite,
            "testcase",
            name=result.opened.path.as_posix(),
            classname=f"f110_sb3.{case.failure}",
            time=f"{result.seconds:.3f}",
        )
        if result.failure is not None:
            failure = ElementTree.SubElement(
                test, "failure", type=str(result.failure), message=result.message
            )
            failure.text = f"Stored as: {case.description} (seed {case.seed})"
    ElementTree.SubElement(suite, "system-out").text = CAVEAT
    ElementTree.indent(root)
    text = _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')
