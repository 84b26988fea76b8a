"""``f110-sb3 train``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from f110_sb3.config.layers import flatten, parse_assignments
from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.matchup import find_zip, scenario_for
from f110_sb3.models.params import check_params
from f110_sb3.models.zips import ModelZip
from f110_sb3.scenario.load import load_scenario
from f110_sb3.training import run_folder
from f110_sb3.training.checkpoints import latest_checkpoint
from f110_sb3.training.train import Run, shared_learner

_MAY_CHANGE = (
    *("experiment.timesteps", "experiment.episodes", "wandb.", "rendering."),
    *("training.threads", "training.torch_threads", "training.log_every", "training.eval_every"),
    *("training.stop_at_success", "training.checkpoint_seconds", "training.keep_checkpoints"),
)
"""The settings that may differ when a run is resumed."""


def _overrides(options: Namespace) -> dict[str, Any]:
    flags = {
        f"experiment.{key}": getattr(options, key) for key in ("timesteps", "episodes", "seed")
    }
    flags |= {"wandb.enabled": options.wandb or None, "rendering.enabled": options.render or None}
    return parse_assignments(options.set) | {key: v for key, v in flags.items() if v is not None}


def _start(options: Namespace) -> tuple[Path, dict[str, Any]]:
    if options.out is not None:
        run_folder.require_unused(options.out)
    archive = None
    if options.checkpoint is None:
        source = options.scenario or "gaplock"
        scenario = load_scenario(source, _overrides(options), options.algo, check_params)
    else:
        archive = ModelZip(find_zip(options.checkpoint), options.allow_plugins, options.algo)
        scenario = scenario_for(archive, options.scenario, _overrides(options))
    run, algorithm = Run(scenario), shared_learner(scenario)[0]
    if archive is not None:
        run.start_from(archive)
    name = f"{scenario.experiment.name}_{algorithm.rpartition(':')[2]}"
    folder = options.out or run_folder.new_folder(run_folder.RUNS, name)
    with run_folder.holding(folder):
        run_folder.require_unused(folder)
        experiment = scenario.experiment
        budget = (
            f"{experiment.episodes:,} episodes"
            if experiment.episodes
            else f"{experiment.timesteps:,} steps"
        )
        print(f"Training {algorithm} for {budget} in {folder}", flush=True)
        if archive is not None:
            run_folder.update_record(folder, started_from=str(archive.path))
        return folder, run.train(folder)


def _resumed_scenario(folder: Path, options: Namespace) -> Scenario:
    """The run's scenario with the flags applied. The original flags may be repeated."""
    if not (folder / "scenario.yaml").is_file():
        raise UserError(f"--resume: {folder} is not a run folder. It has no scenario.yaml.")
    source = options.scenario or folder / "scenario.yaml"
    scenario = load_scenario(source, _overrides(options), options.algo, check_params)
    old, new = (
        flatten(one.resolved()) for one in (load_scenario(folder / "scenario.yaml"), scenario)
    )
    changed = [k for k in old | new if old.get(k) != new.get(k) and not k.startswith(_MAY_CHANGE)]
    if options.out is not None and options.out.resolve() != folder.resolve():
        changed.insert(0, "--out")
    if changed:
        raise UserError(
            f"--resume continues a run as it was, so it cannot take another {changed[0]}. To "
            f"change that, start a new run with --checkpoint {folder}"
        )
    return scenario


def _resume(options: Namespace) -> tuple[Path, dict[str, Any]]:
    folder, scenario = options.resume, _resumed_scenario(options.resume, options)
    with run_folder.holding(folder):
        record = run_folder.read_record(folder)
        checkpoint = latest_checkpoint(folder)
        run = Run(scenario, checkpoint)
        if record.get("map_hash", run.writer.map_hashes) != run.writer.map_hashes:
            warn("the map has changed since this run began")
        if checkpoint is None and "started_from" in record:
            run.start_from(ModelZip(Path(record["started_from"]), options.allow_plugins))
        print(
            f"Resuming {folder} from {checkpoint.path.name if checkpoint else 'its start'}",
            flush=True,
        )
        return folder, run.train(folder)


def run(options: Namespace) -> None:
    folder, record = _resume(options) if options.resume else _start(options)
    done = f"{record['timesteps']:,} steps and {record['episodes']:,} episodes"
    done += f" in {record['seconds']:.0f} s"
    if record["status"] == "interrupted":
        print(f"Saved after {done}. Continue with: f110-sb3 train --resume {folder}")
        return
    best = max(rate for _, rate in record["evaluations"])
    print(f"{'Stopped early' if record['status'] == 'stopped_early' else 'Finished'}: {done}.")
    print(f"best_model.zip won {best:.1%} on the seeds that chose it. For a figure to report:")
    print(f"  f110-sb3 evaluate {folder}")
