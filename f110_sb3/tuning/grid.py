"""Training every combination of scenarios, algorithms and seeds."""

import functools
import glob
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import Request, load_request, load_scenario
from f110_sb3.engine.scenario.stored import OtherSettings, fingerprint_of
from f110_sb3.errors import UserError
from f110_sb3.models.params import check_params
from f110_sb3.store.files import slug
from f110_sb3.store.folders import OutputFolder
from f110_sb3.training import run_folder
from f110_sb3.training.run import shared_learner
from f110_sb3.training.run_folder import TrainedRun
from f110_sb3.training.train import train_or_continue

ONE_THREAD = {"training.threads": 1, "training.workers": 0}
"""For a run that shares the machine with others. Results do not depend on it."""


def plan(
    sources: Sequence[str],
    algorithms: Sequence[str | None],
    seeds: Sequence[int],
    overrides: Mapping[str, Any],
    out: Path,
) -> dict[Path, Scenario]:
    """Each run's folder and scenario, all validated before any is trained."""
    runs: dict[Path, Scenario] = {}
    for source, algorithm, seed in itertools.product(sources, algorithms, seeds):
        changes = ONE_THREAD | dict(overrides) | {"experiment.seed": seed}
        request = load_request(source, changes, algorithm, check_params)
        learner = shared_learner(request.scenario)[0].rpartition(":")[2]
        stem = f"{slug(Path(source).stem)}_{slug(learner)}_seed"
        folder = out.absolute() / f"{stem}{seed}"
        if folder in runs:
            raise UserError(f"two runs of the grid would share {folder}. Name each thing once.")
        other_seeds = [
            path for path in out.glob(f"{glob.escape(stem)}*") if path.name != folder.name
        ]
        request = _like_older_seeds(request, sorted(other_seeds)) or request
        runs[folder] = _scenario_in(folder, request)
    return runs


def set_stale_runs_aside(runs: Mapping[Path, Scenario], out: Path) -> bool:
    """Move the runs whose controller or plug-ins were edited to ``out/earlier``. True if any."""
    moved = False
    for folder, scenario in runs.items():
        if run_folder.is_begun(folder):
            stored = run_folder.stored_scenario(folder)
            with OutputFolder(folder, "run"), OutputFolder(out, folder.name, wait=True) as grid:
                earlier = functools.partial(stored.fingerprint, {})
                notice = grid.resume(fingerprint_of(scenario, {}), [folder], unrecorded=earlier)
            if notice:
                reporter.say(f"{folder.name} is trained again: {notice}")
                moved = True
    return moved


def _like_older_seeds(request: Request, other_seeds: list[Path]) -> Request | None:
    """A seed that joins those of an earlier release takes their settings, to be comparable."""
    for folder in filter(run_folder.is_begun, other_seeds):
        stored = run_folder.stored_scenario(folder)
        if not stored.is_outdated:
            continue
        try:
            scenario = run_folder.continued(
                folder, request, ("experiment.seed", "training.workers")
            )
        except OtherSettings:  # that run asked another question
            continue
        return Request(
            load_scenario(stored.with_original_maps(scenario.resolved())), request.layers
        )
    return None


def _scenario_in(folder: Path, request: Request) -> Scenario:
    if not run_folder.is_begun(folder):
        return request.scenario
    try:
        return run_folder.continued(folder, request, may_change=("training.workers",))
    except OtherSettings as other:
        raise UserError(
            f"{folder} holds a run with other settings: {other}. Choose another --out."
        ) from other


def train_one(scenario: Scenario, folder: Path) -> TrainedRun | UserError:
    """A job for the launcher. A run that fails does not stop the others."""
    try:
        with reporter.reporting(quiet=True):
            return train_or_continue(scenario, folder)
    except UserError as error:
        return UserError(f"{folder.name}: {error}")
