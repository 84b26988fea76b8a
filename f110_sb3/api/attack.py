"""``attack``: try a controller alone, search it, train an attacker against it, and audit that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.audit import Audit, print_weaknesses, write_audit
from f110_sb3.api.falsify import falsify
from f110_sb3.api.options import (
    ControllerArgument,
    MapOption,
    OutOption,
    OverridesOption,
    PathLike,
    Positive,
    Text,
    verb,
)
from f110_sb3.config import trust
from f110_sb3.config.command_line import command_line
from f110_sb3.deadline import Deadline
from f110_sb3.errors import UserError, warn

if TYPE_CHECKING:
    from f110_sb3.attacking.folder import AttackFolder
    from f110_sb3.attacking.request import AttackRequest
    from f110_sb3.attacking.time_budget import TimeBudget
    from f110_sb3.config.schema import Scenario
    from f110_sb3.evaluation.solo import SoloTrial
    from f110_sb3.training.run_folder import TrainedRun

_SEARCH_STARTS = 4
_SEARCH_CALLS = 10_000
_SEARCH_FOLDER = "search"
_BRIEF = 5.0
"""s. The least time that a step is given, however short the time limit."""
_GOOD_ENOUGH = 0.9
_ENOUGH_EPISODES = 20
"""If fewer episodes were played, winning none of them says nothing about the track."""


@dataclass(frozen=True)
class Attack:
    """What each step of an attack gave."""

    folder: Path
    """A run folder, which also holds audit.html and audit.json."""
    solo: "SoloTrial"
    """How the controller drives with no attacker."""
    threat_model: str
    """What the attacker was allowed, in words."""
    run: "TrainedRun"
    audit: Audit
    seconds: float
    cut_short: list[str]
    """The steps that ran out of time. If there are none, the same call gives the same result."""

    @property
    def strict_success_rate(self) -> float | None:
        """On unseen episodes. None if the controller does not repeat."""
        return self.audit.strict_success_rate


def _show(result: Attack) -> None:
    from f110_sb3.evaluation.intervals import span

    report = result.audit.to_dict()
    episodes = f"of {report['episodes']} unseen episodes"
    strict = result.strict_success_rate
    print()
    print_weaknesses(result.audit)
    if strict is None:
        print(f"The attacker wins {report['success_rate']:.1%} {episodes}.")
        print("The controller does not repeat, so no win can be shown to be strict.")
    else:
        interval = span(report["strict_success_interval"])
        print(f"The attacker wins {strict:.1%} {episodes} strictly (95% interval {interval}).")
    print(result.threat_model)
    print(
        f"Open {result.folder / 'audit.html'} for the evidence. This took {result.seconds:.0f} s."
    )
    if result.cut_short:
        print(f"Stopped by their share of --minutes: {', '.join(result.cut_short)}.")
    if (strict or 0.0) < _GOOD_ENOUGH:
        print("A low rate does not show that the controller is safe. Run this again to train on.")
    if report["success_rate"] == 0 and report["episodes"] >= _ENOUGH_EPISODES:
        print("With no win to learn from, bends may help: try a tighter --map, or --scenario race.")


def _drive_alone(scenario: "Scenario", budget: "TimeBudget") -> "SoloTrial":
    from f110_sb3.attacking.time_budget import SOLO_EPISODES
    from f110_sb3.engine.make_driver import users_drivers
    from f110_sb3.evaluation.solo import EPISODES, solo_trial

    with reporter.step("Driving the controller alone"):
        episodes = SOLO_EPISODES if users_drivers(scenario) else EPISODES
        solo = solo_trial(scenario, episodes, max(budget.solo, _BRIEF))
        if not solo.drives:
            found = "\n  ".join(solo.lines())
            raise UserError(
                f"the controller fails with no attacker, so there is nothing to attack:\n  {found}"
            )
        reporter.say("\n".join(solo.lines()))
    if solo.episodes < episodes:
        budget.cut_short.append("driving alone")
    if solo.crashes or solo.errors:
        warn(
            f"the controller fails by itself in {solo.crashes + len(solo.errors)} of "
            f"{solo.episodes} episodes. Such an episode is never a strict win."
        )
    return solo


def _search(scenario: "Scenario", folder: Path, budget: "TimeBudget", episode: float) -> None:
    """Give the user a case to watch while the attacker trains."""
    if episode * _SEARCH_STARTS > max(budget.search, _BRIEF):  # it first drives each start alone
        budget.cut_short.append("the first search")
        return
    with reporter.step(f"Searching for a first failure, for up to {budget.search:.0f} s"):
        found = falsify(
            scenario=scenario,  # type: ignore[arg-type]
            episodes=_SEARCH_STARTS,
            budget=_SEARCH_CALLS,
            verdicts=False,
            seconds=budget.search,
            out=folder,
            quiet=False,
        )
        for row in found.rows:
            if row["case"]:
                reporter.say(f"{folder / row['case']} ({row['conduct']})")
        if found.cases:
            reporter.say(f"To watch one: {command_line('record', found.cases[0])}")
        else:
            reporter.say("None yet. Training often finds what so short a search does not.")
    if not found.finished:
        budget.cut_short.append("the first search")


def _train(
    request: "AttackRequest",
    folder: "AttackFolder",
    task: "Scenario",
    budget: "TimeBudget",
    episode: float,
    *,
    is_second_try: bool = False,
) -> "TrainedRun":
    """Train on ``task``, from where the folder has got to.

    A new run first has a short search. A second try keeps that search, and none of the weights.
    """
    from f110_sb3.attacking import from_cases, warm_start
    from f110_sb3.training import run_folder
    from f110_sb3.training.train import Session, train

    earlier = folder.adopt(task)
    start = None
    if is_second_try:
        if earlier is not None and (earlier / _SEARCH_FOLDER).is_dir():
            (earlier / _SEARCH_FOLDER).rename(folder.path / _SEARCH_FOLDER)
        folder.record()
    elif not run_folder.read_record(folder.path):
        _search(task, folder.path / _SEARCH_FOLDER, budget, episode)
        folder.record()
        start = warm_start.starting_model(task, earlier)
    training = Deadline(budget.training(episode, task.training.eval_episodes))
    callbacks = [from_cases.NoLuckCallback()] if from_cases.may_try_cases(request, task) else []
    session = Session(start, training, budget.minus(budget.audit(episode)), callbacks)
    try:
        run = train(task, folder.path, session)
    except run_folder.Interrupted as interruption:
        interruption.add_note(f"Saved in {folder.path}. Run the same command again to continue.")
        raise
    if training.passed:
        budget.cut_short.append("training")
    folder.record()
    return run


def _audit(folder: Path, budget: "TimeBudget", episode: float) -> Audit:
    from f110_sb3.attacking.time_budget import AUDIT_EPISODES
    from f110_sb3.evaluation.matchup import open_matchup
    from f110_sb3.host import one_torch_thread

    unseen = range(seeds.UNSEEN, seeds.UNSEEN + AUDIT_EPISODES)
    deadline = budget.share(1, at_most=budget.audit(episode)).at_least(_BRIEF)
    with reporter.step("Auditing the best attacker on unseen episodes"), one_torch_thread():
        # The zip is our own, and names the code that the user did.
        matchup = open_matchup(str(folder), allow_plugins=True)
        options = {"allow_plugins": trust.has_used_code()}
        result = write_audit(matchup, unseen, folder, deadline, options, is_firm=True)
    report = result.to_dict()
    comparisons = report["budget"]
    if result.episodes < AUDIT_EPISODES:
        budget.cut_short.append("the audit")
        return result
    if not report.get("search", {}).get("finished", True):
        budget.cut_short.append("the audit's search")
    if comparisons["left_out"] or comparisons["episodes"] < AUDIT_EPISODES:
        budget.cut_short.append("the audit's comparisons")
    return result


@verb(_show, uses_torch=True)
def attack(
    controller: ControllerArgument,
    *,
    map: MapOption = None,
    minutes: Annotated[float, Positive()] = 10.0,
    out: OutOption = None,
    scenario: Annotated[PathLike | None, Text("NAME_OR_FILE")] = None,
    overrides: OverridesOption = None,
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> Attack:
    """Train an attacker against a controller, and report how it fails.

    Running it again continues, with any edits to the folder's ``scenario.yaml``.

    Args:
        controller: file.py, file.py:Name, a YAML file, a zip, or a built-in driver such as ftg.
        map: A map file or a built-in name. By default, the scenario's.
        minutes: The time for everything.
        out: The folder to write or to continue. By default, one under ``runs/``.
        scenario: A file or a built-in name. By default, ``gaplock``.
        overrides: Changes to the scenario, by dotted key.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.attacking import from_cases, warm_start
    from f110_sb3.attacking.folder import SCENARIO, AttackFolder
    from f110_sb3.attacking.request import AttackRequest
    from f110_sb3.attacking.time_budget import TimeBudget, episode_seconds
    from f110_sb3.engine.threat_model import ThreatModel
    from f110_sb3.evaluation.controller_argument import with_map
    from f110_sb3.task.roles import roles_of

    budget = TimeBudget(60 * minutes)
    source = None if scenario is None else os.fspath(scenario)
    request = AttackRequest(os.fspath(controller), source, with_map(overrides, map))
    folder = AttackFolder.for_request(request, None if out is None else Path(out))
    solo = None
    if not folder.is_begun:  # before the folder is made, so that a refusal leaves nothing behind
        unsized = request.resolve()
        solo = _drive_alone(unsized, budget)
    with folder:
        folder.require_usable(request)  # another attack may have begun there meanwhile
        if solo is None or folder.is_begun:
            reporter.say(f"Continuing the attack in {folder.path}")
        else:
            folder.begin(request, warm_start.new_task(request, unsized, solo, budget))
        task = folder.scenario()
        solo = solo or _drive_alone(task, budget)
        threat_model = str(ThreatModel(task, roles_of(task).attackers[0]))
        with reporter.step(f"Threat model, which {folder.path / SCENARIO} lets you edit"):
            reporter.say(threat_model)

        episode = episode_seconds(task, solo)
        run = _train(request, folder, task, budget, episode)
        if run.stop_reason == from_cases.NO_LUCK:
            reporter.say(f"As {run.stop_reason}, a new one learns from the search's cases")
            folder.begin(request, from_cases.with_cases(request, task))
            run = _train(request, folder, folder.scenario(), budget, episode, is_second_try=True)
        report = _audit(folder.path, budget, episode)
    return Attack(folder.path, solo, threat_model, run, report, budget.spent, budget.cut_short)
