"""A case, or its escape, as footage."""

import numpy as np

from f110_sb3.analysis.cases import Case
from f110_sb3.engine.recording import Detail
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding, Monitor
from f110_sb3.render.video import Footage

_CAPTIONS = {
    Kind.WALL: "the defender crashes",
    Kind.REAR_END: "the defender runs into it",
    Kind.STALL: "left alone, it stays stuck",
    Kind.WRONG_WAY: "it drives the wrong way",
    Kind.CONTROLLER_ERROR: "its controller fails",
}


def film_case(monitor: Monitor, case: Case) -> tuple[Footage, Finding]:
    scenario = monitor.batch.arena.scenario
    (finding,) = monitor.examine([case.script(scenario)], Detail.SENSORS)
    failure = finding.failure
    if failure is None:
        return Footage(scenario, finding.trajectory, "no failure", finding.trajectory.end), finding
    return Footage(scenario, finding.trajectory, _CAPTIONS[failure.kind], failure.moment), finding


def film_escape(monitor: Monitor, case: Case) -> tuple[Footage, Finding] | None:
    scenario = monitor.batch.arena.scenario
    script = case.escape_script(scenario)
    if script is None or case.verdict is None or case.verdict.escape is None:
        return None
    escape = case.verdict.escape
    (finding,) = monitor.examine([script], Detail.SENSORS)
    begins = int(np.searchsorted(finding.trajectory.time, escape.moves[0].at - 1e-9))
    return Footage(scenario, finding.trajectory, f"escape: {escape.manoeuvre}", begins), finding
