"""The steps of an attack that come before training."""

from contextlib import closing
from pathlib import Path

from f110_sb3 import reporter
from f110_sb3.attacking import sizing, warm_start
from f110_sb3.attacking.request import AttackRequest
from f110_sb3.attacking.time_budget import TimeBudget
from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.solo import SoloTrial, solo_trial
from f110_sb3.models.shared_settings import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.training import run_folder
from f110_sb3.training.run import Run


def drive_alone(scenario: Scenario, budget: TimeBudget) -> SoloTrial:
    reporter.say("Driving the controller alone")
    solo = solo_trial(scenario, seconds=budget.solo)
    if not solo.drives:
        found = "\n  ".join(solo.lines())
        raise UserError(
            f"the controller fails with no attacker, so there is nothing to attack:\n  {found}"
        )
    for line in solo.lines():
        reporter.say(f"  {line}")
    if solo.crashes or solo.errors:
        warn(
            f"the controller fails by itself in {solo.crashes + len(solo.errors)} of "
            f"{solo.episodes} episodes. Such an episode is never a strict win."
        )
    return solo


def sized(
    request: AttackRequest, unsized: Scenario, solo: SoloTrial, budget: TimeBudget
) -> Scenario:
    sizes = sizing.sized(unsized, solo.car, solo.pace)
    scenario = request.resolve(sizes)
    if warm_start.pays(request, scenario, solo, budget):
        return warm_start.seated(request).resolve(sizes)
    return scenario


def earlier_model(scenario: Scenario, earlier: Path | None) -> ModelZip | None:
    """The best model for the task as it was before an edit, if it fits the task as it is now."""
    if earlier is None or not (earlier / "best_model.zip").is_file():
        return None
    archive = ModelZip(earlier / "best_model.zip")
    with borrowed_torch(1), closing(Run(scenario)) as run:
        try:
            run.start_from(archive)
        except UserError as error:
            reporter.say(f"Training starts afresh: {error}")
            return None
    reporter.say("Training starts from the earlier attacker")
    return archive


def shipped_model(scenario: Scenario, folder: Path) -> ModelZip | None:
    archive = warm_start.weights_for(scenario)
    if archive is not None and not run_folder.read_record(folder):
        reporter.say("Training starts from gaplock_universal, as there is no time to learn afresh")
    return archive
