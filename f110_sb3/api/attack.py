"""``f110_sb3.attack``."""

import math
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from f110_sb3.api.arguments import Overrides, PathLike
from f110_sb3.api.audit import Audit, audit
from f110_sb3.api.falsify import falsify
from f110_sb3.attacking import sizing, warm_start
from f110_sb3.attacking.folder import SCENARIO, AttackFolder
from f110_sb3.attacking.request import AttackRequest
from f110_sb3.attacking.time_budget import TimeBudget, episode_seconds
from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.solo import SoloTrial, solo_trial
from f110_sb3.models.shared_settings import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.training import run_folder
from f110_sb3.training.result import TrainedRun
from f110_sb3.training.run import Run
from f110_sb3.training.train import Session, train

DEFAULT_MINUTES = 10.0
_SEARCH_STARTS = 4
_SEARCH_CALLS = 10_000
_SEARCH_FOLDER = "search"

Say = Callable[[str], None]


@dataclass(frozen=True)
class Attack:
    folder: Path
    """A run folder, which also holds audit.html and audit.json."""
    solo: SoloTrial
    """How the controller drives with no attacker."""
    threat_model: str
    """What the attacker was allowed, in words."""
    run: TrainedRun
    audit: Audit
    seconds: float

    @property
    def strict_success_rate(self) -> float | None:
        """On unseen episodes. None if the controller does not repeat."""
        return self.audit.strict_success_rate


def _drive_alone(scenario: Scenario, budget: TimeBudget, say: Say) -> SoloTrial:
    say("Driving the controller alone")
    solo = solo_trial(scenario, seconds=budget.solo)
    if not solo.drives:
        found = "\n  ".join(solo.lines())
        raise UserError(
            f"the controller fails with no attacker, so there is nothing to attack:\n  {found}"
        )
    for line in solo.lines():
        say(f"  {line}")
    if solo.crashes or solo.errors:
        warn(
            f"the controller fails by itself in {solo.crashes + len(solo.errors)} of "
            f"{solo.episodes} episodes. Such an episode is never a strict win."
        )
    return solo


def _sized(
    request: AttackRequest, unsized: Scenario, solo: SoloTrial, budget: TimeBudget
) -> Scenario:
    sizes = sizing.sized(unsized, solo.car, solo.pace)
    scenario = request.resolve(sizes)
    if warm_start.pays(request, scenario, solo, budget):
        return warm_start.seated(request).resolve(sizes)
    return scenario


def _search(scenario: Scenario, folder: Path, budget: TimeBudget, say: Say) -> None:
    say(f"Searching for a first failure, for up to {budget.search:.0f} s")
    found = falsify(
        scenario,
        episodes=_SEARCH_STARTS,
        budget=_SEARCH_CALLS,
        verdicts=False,
        seconds=budget.search,
        out=folder,
        say=lambda line: say(f"  {line}"),
    )
    if found.cases:
        say(f"  To watch one: f110-sb3 record {found.cases[0]}")
    else:
        say("  None yet. Training often finds what so short a search does not.")


def _earlier_model(scenario: Scenario, earlier: Path | None, say: Say) -> ModelZip | None:
    """The best model for the task as it was before an edit, if it fits the task as it is now."""
    if earlier is None or not (earlier / "best_model.zip").is_file():
        return None
    archive = ModelZip(earlier / "best_model.zip")
    with borrowed_torch(1), closing(Run(scenario)) as run:
        try:
            run.start_from(archive)
        except UserError as error:
            say(f"Training starts afresh: {error}")
            return None
    say("Training starts from the earlier attacker")
    return archive


def _shipped_model(scenario: Scenario, folder: Path, say: Say) -> ModelZip | None:
    archive = warm_start.weights_for(scenario)
    if archive is not None and not run_folder.read_record(folder):
        say("Training starts from gaplock_universal, as there is no time to learn afresh")
    return archive


@trust.command()
def attack(
    controller: PathLike,
    *,
    map: PathLike | None = None,
    minutes: float = DEFAULT_MINUTES,
    out: PathLike | None = None,
    scenario: PathLike | None = None,
    overrides: Overrides | None = None,
    quiet: bool = False,
) -> Attack:
    """Find out how a controller can be made to fail, as ``f110-sb3 attack`` does.

    ``controller`` is ``file.py``, ``file.py:Name``, a YAML file, a zip or a built-in driver.
    Calling again continues, with any edits to the folder's ``scenario.yaml``.
    """
    if (
        isinstance(minutes, bool)
        or not isinstance(minutes, int | float)
        or not 0 < minutes < math.inf
    ):
        raise UserError(f"minutes must be a positive number, not {minutes!r}")
    budget = TimeBudget(60 * minutes)
    changes = dict(overrides or {})
    if map is not None:
        changes["environment.map"] = os.fspath(map)
    source = None if scenario is None else os.fspath(scenario)
    request = AttackRequest(os.fspath(controller), source, changes)

    def say(line: str) -> None:
        if not quiet:
            print(line, flush=True)

    folder = AttackFolder.for_request(request, None if out is None else Path(out))
    if folder.is_begun:
        say(f"Continuing the attack in {folder.path}")
        solo = _drive_alone(folder.scenario(), budget, say)
    else:
        unsized = request.resolve()
        solo = _drive_alone(unsized, budget, say)
        folder.begin(request, _sized(request, unsized, solo, budget))
    task = folder.scenario()
    threat_model = sizing.threat_model(task)
    say(f"Threat model, which {folder.path / SCENARIO} lets you edit\n  {threat_model}")
    earlier = folder.adopt(task)
    if earlier is not None:
        say(f"The scenario or the controller has changed. The earlier results are in {earlier}")

    if not run_folder.read_record(folder.path):
        _search(task, folder.path / _SEARCH_FOLDER, budget, say)

    episode = episode_seconds(task, solo)
    start = _earlier_model(task, earlier, say) or _shipped_model(task, folder.path, say)
    seconds = budget.training(episode, task.training.eval_episodes)
    run = train(task, folder.path, Session(start, seconds, quiet=quiet))

    say("Auditing the best attacker on unseen episodes")
    report = audit(
        folder.path,
        episodes=budget.audit_episodes(episode),
        out=folder.path,
        seconds=budget.audit(episode),
        allow_plugins=True,  # the zip is our own, and names the code that the user did
        say=lambda line: say(f"  {line}"),
    )
    return Attack(folder.path, solo, threat_model, run, report, budget.spent)
