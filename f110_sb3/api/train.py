"""``train``: train a policy with Stable-Baselines3."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from f110_sb3 import reporter
from f110_sb3.api.options import (
    TRAINING_SEED,
    AlgoOption,
    CountOption,
    OutOption,
    OverridesOption,
    PathLike,
    ScenarioOption,
    Text,
    as_list,
    at_most_one,
    verb,
)
from f110_sb3.config import trust
from f110_sb3.config.command_line import command_line
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

    from f110_sb3.config.schema import Scenario
    from f110_sb3.engine.scenario.load import Source
    from f110_sb3.engine.scenario.stored import StoredScenario
    from f110_sb3.training.run_folder import TrainedRun


def _work_done(run: "TrainedRun") -> str:
    return f"{run.timesteps:,} steps and {run.episodes:,} episodes in {run.seconds:.0f} s"


def _show(run: "TrainedRun") -> None:
    ending = "Stopped early" if run.status == "stopped_early" else "Finished"
    reason = f", because {run.stop_reason}" if run.stop_reason else ""
    print(f"{ending}: {_work_done(run)}{reason}.")
    if run.groups:
        print("Each group's zip plays against the other groups' last models. For their figures:")
        for path in run.groups.values():
            print(f"  {command_line('evaluate', path)}")
        return
    won = f"won {run.best_rate:.1%}"
    if run.strict_evaluations:
        won += " strictly"
    print(f"best_model.zip {won} on the seeds that chose it. For a figure to report:")
    print(f"  {command_line('evaluate', run.folder)}")


@verb(_show, uses_torch=True)
def train(
    scenario: ScenarioOption = None,
    *,
    algo: AlgoOption = None,
    timesteps: CountOption = None,
    episodes: CountOption = None,
    seed: Annotated[int | None, TRAINING_SEED] = None,
    out: OutOption = None,
    overrides: OverridesOption = None,
    resume: Annotated[PathLike | None, Text("DIR")] = None,
    checkpoint: Annotated[PathLike | None, Text("ZIP")] = None,
    callback: object = None,
    wandb: bool = False,
    render: bool = False,
    allow_plugins: bool = False,
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> "TrainedRun":
    """Train a policy.

    Ctrl-C saves the run. From Python, it then raises ``KeyboardInterrupt``.

    Args:
        scenario: A file or a built-in name. By default, ``gaplock``.
        algo: ppo, td3, sac, dqn, recurrent_ppo, qrdqn, rainbow, a2c, ddpg, tqc or file.py:Name.
        timesteps: Decisions to train for, in all. With no budget, a run ends once it wins steadily.
        episodes: Episodes to train for, in all.
        seed: Seeds the model and its training episodes.
        out: The run folder. By default, a new one under ``runs/``.
        overrides: Changes to the scenario, by dotted key.
        resume: A run folder to continue or extend.
        checkpoint: Start a new run from these weights.
        callback: Your own SB3 callback, or a list of them, as ``learn`` takes.
        wandb: Log to Weights & Biases.
        render: Show training in a window.
        allow_plugins: Run the code that the checkpoint names.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.engine.scenario.load import load_scenario
    from f110_sb3.evaluation.matchup import find_zip, scenario_for
    from f110_sb3.models.params import check_params
    from f110_sb3.models.zips import ModelZip
    from f110_sb3.training import run_folder
    from f110_sb3.training import train as training
    from f110_sb3.training.run_folder import Interrupted
    from f110_sb3.training.turns import train_groups

    at_most_one(timesteps=timesteps, episodes=episodes)
    at_most_one(resume=resume, checkpoint=checkpoint)
    flags = {
        "experiment.timesteps": timesteps,
        "experiment.episodes": episodes,
        "experiment.seed": seed,
        "wandb.enabled": wandb or None,
        "rendering.enabled": render or None,
    }
    changes = dict(overrides or {})
    changes |= {key: value for key, value in flags.items() if value is not None}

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
    session = training.Session(start, callbacks=_callbacks(callback), check_defender=True)
    trainer = train_groups if task.agent_groups else training.train
    try:
        return trainer(task, folder, session)
    except Interrupted as interruption:
        again = command_line("train", resume=interruption.run.folder)
        interruption.add_note(f"Saved after {_work_done(interruption.run)}. Continue with: {again}")
        raise


def _callbacks(given: object) -> "list[BaseCallback]":
    from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

    callbacks = []
    for one in () if given is None else as_list(given):
        if isinstance(one, type) or not (isinstance(one, BaseCallback) or callable(one)):
            raise UserError(f"callback must be an instance of SB3's BaseCallback, not {one!r}")
        callbacks.append(one if isinstance(one, BaseCallback) else ConvertCallback(one))
    return callbacks


def _resumed(
    folder: Path,
    out: Path | None,
    source: "Source | None",
    changes: dict[str, Any],
    algo: str | None,
) -> "Scenario":
    """The run's scenario with the changes applied. The original arguments may be repeated."""
    from f110_sb3.engine.scenario.load import load_request
    from f110_sb3.engine.scenario.stored import OtherSettings
    from f110_sb3.models.params import check_params
    from f110_sb3.store.folders import OutputFolder
    from f110_sb3.training import run_folder

    stored = run_folder.stored_scenario(folder)
    with OutputFolder(folder, "run"):  # a folder in use is refused before its code is imported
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
            f"To change that, start a new run with --checkpoint {shlex.quote(str(folder))}"
        ) from other


def _refuse_another_algorithm(stored: "StoredScenario", algo: str | None) -> None:
    from f110_sb3.config import algorithms
    from f110_sb3.config.lookup import is_plugin
    from f110_sb3.engine.scenario.stored import OtherSettings

    used = [agent["algorithm"] for agent in stored.data["agents"].values()]
    if algo is not None and not is_plugin(algo) and algorithms.canonical(algo) not in used:
        raise OtherSettings("--algo", " against ".join(used), algo)
