"""``replay --debug``: one case in the foreground, for the user's own prints and debugger."""

import contextlib

from f110_sb3 import reporter
from f110_sb3.analysis.cases import OpenedCase
from f110_sb3.analysis.incidents import CONTACT, incident_in
from f110_sb3.analysis.replay import CaseResult, CaseStatus, describe_incident
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.controllers.debugging import foreground, observe_calls
from f110_sb3.errors import UserError
from f110_sb3.explaining.explanation import WORLDS, find_decisions, has_python
from f110_sb3.explaining.tracing import StopObserver, ignore_breakpoints
from f110_sb3.monitors.episode_specs import rollout
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding, trajectory_of


def debug_case(opened: OpenedCase, stop: bool) -> CaseResult:
    """Play a case exactly once, with no time limit. With ``stop``, pdb opens at its deciding call.

    Nothing is played again to settle blame, since that would repeat the prints and breakpoints.
    """
    with contextlib.ExitStack() as stack:
        if stop:
            stack.enter_context(observe_calls(StopObserver(_deciding_time(opened))))
        stack.enter_context(foreground())
        monitor = stack.enter_context(open_monitor(opened.scenario, 1))
        (episode,) = rollout(monitor.batch, [opened.spec])
        first_failure = monitor.first_failure(episode)
    finding = Finding(episode, trajectory_of(episode), None, None, 0, first_failure)
    incident = incident_in(finding)
    message = describe_incident(finding)
    if incident is None or message is None:
        return CaseResult(opened, CaseStatus.PASS, None, "nothing goes wrong")
    if incident.kind == CONTACT and opened.case.failure not in (CONTACT, Kind.REAR_END):
        return CaseResult(opened, CaseStatus.CONTACT, None, message)
    return CaseResult(opened, CaseStatus.FAIL, incident.kind, message)


def _deciding_time(opened: OpenedCase) -> float:
    if not has_python(opened.scenario):
        raise UserError(f"--stop needs a controller written in Python, and {opened.path} has none")
    with observe_calls(ignore_breakpoints), open_monitor(opened.scenario, WORLDS) as monitor:
        decisions = find_decisions(monitor, [opened])
    if not decisions:
        raise UserError(f"{opened.path} no longer fails, so it has no deciding call to stop at")
    (decision,) = decisions
    failure, escape = describe_incident(decision.failure.finding), decision.escape
    reporter.say(f"Stopping in the call at {decision.time:.2f} s. What follows is {failure}.")
    if escape is not None:
        reporter.say(f"This is the last chance to {escape.manoeuvre}.")
    return decision.time
