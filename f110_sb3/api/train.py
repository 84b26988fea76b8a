"""``f110_sb3.train``."""

import os
from pathlib import Path
from typing import Any

from f110_sb3.api.arguments import Overrides, PathLike
from f110_sb3.config import algorithms, trust
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import Source, load_request, load_scenario
from f110_sb3.engine.scenario.stored import OtherSettings, StoredScenario
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import find_zip, scenario_for
from f110_sb3.models.params import check_params
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.folders import holding
from f110_sb3.training import run_folder
from f110_sb3.training import train as training
from f110_sb3.training.result import TrainedRun


@trust.command()
def train(
    scenario: PathLike | None = None,
    *,
    algo: str | None = None,
    timesteps: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overrides: Overrides | None = None,
    resume: PathLike | None = None,
    checkpoint: PathLike | None = None,
    wandb: bool = False,
    render: bool = False,
    allow_plugins: bool = False,
    quiet: bool = False,
) -> TrainedRun:
    """Train a policy, as ``f110-sb3 train`` does. The arguments are named as its flags are.

    ``scenario`` is a built-in name or a file, ``gaplock`` by default. ``overrides`` has dotted
    keys, as ``--set`` does. ``quiet`` turns the progress lines off. Ctrl-C saves the run, and then
    raises ``KeyboardInterrupt``.
    """
    if timesteps is not None and episodes is not None:
        raise UserError("give timesteps or episodes, not both")
    if resume is not None and checkpoint is not None:
        raise UserError("give resume or checkpoint, not both")
    flags = {
        "experiment.timesteps": timesteps,
        "experiment.episodes": episodes,
        "experiment.seed": seed,
        "wandb.enabled": wandb or None,
        "rendering.enabled": render or None,
    }
    changes = dict(overrides or {})
    changes |= {key: value for key, value in flags.items() if value is not None}
    trust.allow(changes, algo)

    start = None
    folder = None if out is None else Path(out)
    if resume is not None:
        task = _resumed(Path(resume), folder, scenario, changes, algo)
        folder = Path(resume)
    else:
        if folder is not None:
            run_folder.require_unused(folder)
        if checkpoint is None:
            task = load_scenario(scenario or "gaplock", changes, algo, check_params)
        else:
            start = ModelZip(find_zip(os.fspath(checkpoint)), allow_plugins, algo)
            task = scenario_for(start, scenario, changes)
    return training.train(task, folder, training.Session(start, quiet=quiet, check_defender=True))


def _resumed(
    folder: Path, out: Path | None, source: Source | None, changes: dict[str, Any], algo: str | None
) -> Scenario:
    """The run's scenario with the changes applied. The original arguments may be repeated."""
    stored = run_folder.stored_scenario(folder)
    with holding(folder):  # a folder in use is refused before its code is imported
        run_folder.read_record(folder)
    try:
        if out is not None and out.resolve() != folder.resolve():
            raise OtherSettings("--out", folder, out)
        if source is None:
            stored.refuse_changes(changes, run_folder.MAY_CHANGE)
            _refuse_another_algorithm(stored, algo)
            trust.announce(folder)
            source = stored.document()
        return run_folder.continued(folder, load_request(source, changes, algo, check_params))
    except OtherSettings as other:
        raise UserError(
            f"--resume continues a run as it was, so it cannot take another {other.key}: {other}. "
            f"To change that, start a new run with --checkpoint {folder}"
        ) from other


def _refuse_another_algorithm(stored: StoredScenario, algo: str | None) -> None:
    used = [agent["algorithm"] for agent in stored.data["agents"].values()]
    if algo is not None and not is_plugin(algo) and algorithms.canonical(algo) not in used:
        raise OtherSettings("--algo", " against ".join(used), algo)
