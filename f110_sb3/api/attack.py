"""``attack``: try a controller alone, search it, train an attacker against it, and audit that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter
from f110_sb3.api.audit import Audit, audit, print_weaknesses
from f110_sb3.api.falsify import falsify
from f110_sb3.api.options import (
    ControllerArgument,
    MapOption,
    OutOption,
    OverridesOption,
    Positive,
    ScenarioOption,
    verb,
)
from f110_sb3.config.command_line import command_line

if TYPE_CHECKING:
    from f110_sb3.config.schema import Scenario
    from f110_sb3.evaluation.solo import SoloTrial
    from f110_sb3.training.result import TrainedRun

_SEARCH_STARTS = 4
_SEARCH_CALLS = 10_000
_SEARCH_FOLDER = "search"
_GOOD_ENOUGH = 0.9


@dataclass(frozen=True)
class Attack:
    folder: Path
    """A run folder, which also holds audit.html and audit.json."""
    solo: "SoloTrial"
    """How the controller drives with no attacker."""
    threat_model: str
    """What the attacker was allowed, in words."""
    run: "TrainedRun"
    audit: Audit
    seconds: float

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
    if (strict or 0.0) < _GOOD_ENOUGH:
        print("A low rate does not show that the controller is safe. Run this again to train on.")
    if report["success_rate"] == 0:
        print("With no win to learn from, bends may help: try a tighter --map, or --scenario race.")


def _search(scenario: "Scenario", folder: Path, seconds: float) -> None:
    with reporter.step(f"Searching for a first failure, for up to {seconds:.0f} s"):
        found = falsify(
            scenario,  # type: ignore[arg-type]
            episodes=_SEARCH_STARTS,
            budget=_SEARCH_CALLS,
            verdicts=False,
            seconds=seconds,
            out=folder,
            quiet=False,
        )
        if found.cases:
            reporter.say(f"To watch one: {command_line('record', found.cases[0])}")
        else:
            reporter.say("None yet. Training often finds what so short a search does not.")


@verb(_show, uses_torch=True)
def attack(
    controller: ControllerArgument,
    *,
    map: MapOption = None,
    minutes: Annotated[float, Positive()] = 10.0,
    out: OutOption = None,
    scenario: ScenarioOption = None,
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
    from f110_sb3.attacking import steps
    from f110_sb3.attacking.folder import SCENARIO, AttackFolder
    from f110_sb3.attacking.request import AttackRequest
    from f110_sb3.attacking.time_budget import TimeBudget, episode_seconds
    from f110_sb3.engine.threat_model import ThreatModel
    from f110_sb3.evaluation.controller_argument import with_map
    from f110_sb3.task.roles import roles_of
    from f110_sb3.training import run_folder
    from f110_sb3.training.result import Interrupted
    from f110_sb3.training.train import Session, train

    budget = TimeBudget(60 * minutes)
    source = None if scenario is None else os.fspath(scenario)
    request = AttackRequest(os.fspath(controller), source, with_map(overrides, map))
    folder = AttackFolder.for_request(request, None if out is None else Path(out))
    if folder.is_begun:
        reporter.say(f"Continuing the attack in {folder.path}")
        solo = steps.drive_alone(folder.scenario(), budget)
    else:
        unsized = request.resolve()
        solo = steps.drive_alone(unsized, budget)
        folder.begin(request, steps.sized(request, unsized, solo, budget))
    task = folder.scenario()
    threat_model = str(ThreatModel(task, roles_of(task).attackers[0]))
    reporter.say(f"Threat model, which {folder.path / SCENARIO} lets you edit\n  {threat_model}")
    earlier = folder.adopt(task)
    if earlier is not None:
        reporter.say(
            f"The scenario or the controller has changed. The earlier results are in {earlier}"
        )

    if not run_folder.read_record(folder.path):
        _search(task, folder.path / _SEARCH_FOLDER, budget.search)

    episode = episode_seconds(task, solo)
    start = steps.earlier_model(task, earlier) or steps.shipped_model(task, folder.path)
    seconds = budget.training(episode, task.training.eval_episodes)
    try:
        run = train(task, folder.path, Session(start, seconds, quiet=quiet or say is not None))
    except Interrupted as interruption:
        interruption.add_note(f"Saved in {folder.path}. Run the same command again to continue.")
        raise

    with reporter.step("Auditing the best attacker on unseen episodes"):
        report = audit(
            folder.path,
            episodes=budget.audit_episodes(episode),
            out=folder.path,
            seconds=budget.audit(episode),
            allow_plugins=True,  # the zip is our own, and names the code that the user did
            quiet=False,
        )
    return Attack(folder.path, solo, threat_model, run, report, budget.spent)
