"""A case, or its escape, as footage."""

import numpy as np

from f110_sb3.failures.cases import Case
from f110_sb3.failures.classifier import Classifier, Finding
from f110_sb3.failures.kinds import Kind
from f110_sb3.replay.recording import Detail
from f110_sb3.replay.video import Footage

_CAPTIONS = {
    Kind.WALL: "the defender crashes",
    Kind.REAR_END: "the defender runs into it",
    Kind.STALL: "left alone, it stays stuck",
    Kind.WRONG_WAY: "it drives the wrong way",
    Kind.CONTROLLER_ERROR: "its controller fails",
}


def film_case(classifier: Classifier, case: Case) -> tuple[Footage, Finding]:
    scenario = classifier.crew.arena.scenario
    (finding,) = classifier.examine([case.script(scenario)], Detail.SENSORS)
    failure = finding.failure
    if failure is None:
        return Footage(scenario, finding.trajectory, "no failure", finding.trajectory.end), finding
    return Footage(scenario, finding.trajectory, _CAPTIONS[failure.kind], failure.moment), finding


def film_escape(classifier: Classifier, case: Case) -> tuple[Footage, Finding] | None:
    scenario = classifier.crew.arena.scenario
    script = case.escape_script(scenario)
    if script is None or case.verdict is None or case.verdict.escape is None:
        return None
    escape = case.verdict.escape
    (finding,) = classifier.examine([script], Detail.SENSORS)
    begins = int(np.searchsorted(finding.trajectory.time, escape.moves[0].at - 1e-9))
    return Footage(scenario, finding.trajectory, f"escape: {escape.manoeuvre}", begins), finding
