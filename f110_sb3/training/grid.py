"""Training every combination of scenarios, algorithms and seeds."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from f110_sb3.config.paths import slug
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import read_yaml
from f110_sb3.errors import UserError
from f110_sb3.models.params import check_params
from f110_sb3.scenario.load import load_scenario
from f110_sb3.training.train import shared_learner, train_or_continue

ONE_THREAD = {"training.threads": 1}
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
        scenario = load_scenario(source, changes, algorithm, check_params)
        learner = shared_learner(scenario)[0].rpartition(":")[2]
        folder = out.absolute() / f"{slug(Path(source).stem)}_{slug(learner)}_seed{seed}"
        stored = folder / "scenario.yaml"
        if folder in runs:
            raise UserError(f"two runs of the grid would share {folder}. Name each thing once.")
        if stored.is_file() and read_yaml(stored) != scenario.resolved():
            raise UserError(f"{folder} holds a run with other settings. Choose another --out.")
        runs[folder] = scenario
    return runs


def train_one(scenario: Scenario, folder: Path) -> dict[str, Any]:
    """A job for the launcher. A run that fails does not stop the others."""
    try:
        return train_or_continue(scenario, folder)
    except UserError as error:
        return {"status": "failed", "error": str(error)}
