"""One training run, from a scenario and a folder to saved models."""

import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console

from f110_sb3.callbacks.base import Callback, Stop
from f110_sb3.callbacks.checkpoint import CheckpointCallback
from f110_sb3.callbacks.curriculum import CurriculumCallback, fresh_seed, restart_episodes
from f110_sb3.callbacks.early_stop import EarlyStopCallback
from f110_sb3.callbacks.evaluation import EvaluationCallback, check_finite
from f110_sb3.callbacks.live_view import LiveViewCallback
from f110_sb3.callbacks.metrics import MetricsCallback
from f110_sb3.callbacks.outcomes import COLUMNS, COMPONENT, OutcomeCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.envs.choice import TrainingEnv
from f110_sb3.envs.vec_env import ArenaVecEnv
from f110_sb3.errors import UserError, import_extra
from f110_sb3.models.build import build_model, normalized
from f110_sb3.models.manifest import ZipWriter, versions
from f110_sb3.models.zips import ModelZip
from f110_sb3.scenario.load import learners, stage_scenario
from f110_sb3.storage import write_text
from f110_sb3.task import memory
from f110_sb3.tracking import console, files
from f110_sb3.tracking.stream import Stream
from f110_sb3.tracking.weights_and_biases import WandbRun
from f110_sb3.training import run_folder
from f110_sb3.training.checkpoints import Checkpoint, latest_checkpoint, save_checkpoint

_UNLIMITED = 10**15
ExtraCallback = Callable[[EvaluationCallback], Callback]


def shared_learner(scenario: Scenario) -> tuple[str, dict[str, Any]]:
    """The algorithm and params of the learning cars, which share one policy."""
    agents = [scenario.agents[f"car_{car}"] for car in learners(scenario)]
    if not agents:
        raise UserError(
            "no car has a learning algorithm. Give --algo, or set agents.car_0.algorithm."
        )
    if any((a.algorithm, a.params) != (agents[0].algorithm, agents[0].params) for a in agents):
        raise UserError(
            "the learning cars share one policy, so their algorithm and params must be the same. "
            "To train against another learner, use `f110-sb3 harden`."
        )
    return agents[0].algorithm, agents[0].params


class _OnStart(Callback):
    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self._action = action

    def _on_training_start(self) -> None:
        self._action()


class Run:
    """The env, the model and the callbacks. Building them writes nothing."""

    def __init__(self, scenario: Scenario, checkpoint: Checkpoint | None = None) -> None:
        self.scenario, self._checkpoint, training = scenario, checkpoint, scenario.training
        self._saved: dict[str, Any] = checkpoint.state["run"] if checkpoint else {}
        algorithm, params = shared_learner(scenario)
        if scenario.wandb.enabled:
            import_extra("wandb", "wandb")
        torch.set_num_threads(training.torch_threads)
        # Checking every sample costs a fifth of PPO's time. `check_finite` does that job.
        torch.distributions.Distribution.set_default_validate_args(False)
        stage = self._saved.get("callbacks", {}).get("curriculum", {}).get("stage", 0)
        self.env = TrainingEnv(stage_scenario(scenario, stage))
        state_size = self.env.state_size if training.central_critic else 0
        env, seed = normalized(self.env, params), scenario.experiment.seed
        self.model = build_model(algorithm, params, env, seed, state_size)
        self.env.seed(fresh_seed(scenario, 0))
        self.env.reset()  # so that a map with no room for the cars fails before a folder is made
        self.writer, self.stream = ZipWriter(scenario), Stream()
        self.model.set_logger(self.stream)
        self.callbacks: dict[str, Callback] = {}

    def start_from(self, archive: ModelZip) -> None:
        """Take a zip's weights, and the normalisation that they expect."""
        archive.load_into(self.model)
        stats = archive.manifest and archive.manifest.normalization
        normalizer: Any = self.model.get_vec_normalize_env()
        if bool(stats) != bool(normalizer and normalizer.norm_obs):
            raise UserError(f"{archive.path} was trained with params.normalize: {bool(stats)}")
        if stats:
            moments = normalizer.obs_rms
            moments.mean, moments.var = np.array(stats["mean"]), np.array(stats["var"])
            moments.count = stats["count"]

    def _add_callbacks(
        self, folder: Path, say: Callable[[str], None], extra: ExtraCallback | None
    ) -> None:
        scenario, training, callbacks = self.scenario, self.scenario.training, self.callbacks
        outcomes = OutcomeCallback(scenario, self.stream, self.env.rows_per_world)
        self.evaluation = EvaluationCallback(scenario, self.stream, self.writer, folder)
        self.metrics = MetricsCallback(scenario, outcomes)
        self.saver = CheckpointCallback(training.checkpoint_seconds, lambda: self._save(folder))
        callbacks["outcomes"] = outcomes
        if scenario.curriculum:
            callbacks["curriculum"] = CurriculumCallback(scenario, self.env, outcomes, say)
        callbacks |= {"evaluation": self.evaluation, "metrics": self.metrics}
        if training.stop_at_success is not None:
            callbacks["early_stop"] = EarlyStopCallback(training.stop_at_success, self.evaluation)
        if extra is not None:
            callbacks["extra"] = extra(self.evaluation)
        if scenario.rendering.enabled:
            callbacks["view"] = LiveViewCallback()
        callbacks["checkpoint"] = self.saver
        if scenario.experiment.episodes:  # schedules then follow episodes, not timesteps

            def follow_episodes(*ignored: int) -> None:
                self.model._current_progress_remaining = 1.0 - self.metrics.progress()

            vars(self.model)["_update_current_progress_remaining"] = follow_episodes

    def _open_logs(self, folder: Path, run_id: str, quiet: bool) -> None:
        stream, scenario = self.stream, self.scenario
        # A log that had failed by the time of the checkpoint has no position, and is kept whole.
        at = self._saved["logs"].get if self._saved else lambda name: 0
        stages = [stage_scenario(scenario, i) for i in range(len(scenario.curriculum) + 1)]
        rewards = [stage.agents[f"car_{car}"].reward for stage in stages for car in learners(stage)]
        terms = {COMPONENT + n: 0 for reward in rewards for n in reward if reward[n]["enabled"]}
        columns = [*COLUMNS, *terms]
        stream.open(
            "episodes", files.EpisodesFile, folder / "episodes.csv", at("episodes"), columns
        )
        stream.open("metrics", files.MetricsFile, folder / "metrics.jsonl", at("metrics"))
        stream.open("tensorboard", files.TensorBoardFile, folder / "tensorboard", at("tensorboard"))
        if scenario.wandb.enabled:
            stream.open("wandb", WandbRun, scenario, folder, run_id)
        if not quiet and sys.stdout.isatty():
            stream.open("console", console.LiveDisplay, Console(), scenario.experiment.name)
        elif not quiet:
            stream.open("console", console.PlainLines)

    def _batch(self) -> Any:
        """The part of the env that a checkpoint can hold: only our own batch has one."""
        return self.env.venv.crew if isinstance(self.env.venv, ArenaVecEnv) else None

    def _save(self, folder: Path) -> None:
        check_finite(self.model.policy)
        run = {
            "callbacks": {name: callback.state for name, callback in self.callbacks.items()},
            "logs": self.stream.positions(),
            "pending": self.stream.pending(),
            "env": memory.capture(self._batch()),
        }
        save_checkpoint(
            folder, self.writer, self.model, run, self.scenario.training.keep_checkpoints
        )

    def _restore(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore_learner(self.model)
        for name, state in self._saved["callbacks"].items():
            if name in self.callbacks:
                self.callbacks[name].state = state
        for name, value in self._saved["pending"].items():
            self.stream.record(name, value)
        if self._batch() is not None:
            memory.restore(self._batch(), self._saved["env"])
        else:
            self.env.seed(fresh_seed(self.scenario, self.model.num_timesteps))
            restart_episodes(self.model)

    def _learn(self) -> str:
        """Returns the run's status."""
        model, checkpoint = self.model, self._checkpoint
        callbacks = list(self.callbacks.values())
        if checkpoint is not None:
            self._restore(checkpoint)
            callbacks.insert(0, _OnStart(lambda: checkpoint.restore_randomness(model)))
        left = (self.scenario.experiment.timesteps or _UNLIMITED) - model.num_timesteps
        try:
            model.learn(left, callbacks, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        except Stop as stop:
            return stop.status
        except (ValueError, RuntimeError):
            check_finite(model.policy)  # the likeliest cause, and the clearest way to say it
            raise
        return "finished"

    def train(
        self, folder: Path, quiet: bool = False, extra: ExtraCallback | None = None
    ) -> dict[str, Any]:
        """Train in a folder that the caller holds. Returns the contents of `run.json`."""
        self._add_callbacks(folder, (lambda text: None) if quiet else print, extra)
        write_text(folder / "scenario.yaml", dump_yaml(self.scenario.resolved()))
        before = run_folder.read_record(folder)
        record = run_folder.update_record(
            folder,
            id=before.get("id", uuid.uuid4().hex[:12]),
            command=before.get("command", sys.argv),
            algorithm=shared_learner(self.scenario)[0],
            versions=versions() | {"python": sys.version.split()[0]},
            map_hash=self.writer.map_hashes,
            status="running",
        )
        status = "failed"
        with ExitStack() as stack:
            stack.callback(lambda: run_folder.update_record(folder, status=status))
            stack.enter_context(closing(self.env))
            stack.enter_context(closing(self.stream))
            stack.enter_context(self.saver.catching_signals())
            if isinstance(view := self.callbacks.get("view"), LiveViewCallback):
                stack.enter_context(closing(view))
            self._open_logs(folder, record["id"], quiet)
            ending = self._learn()
            if ending != "interrupted":
                for callback in self.callbacks.values():
                    callback.finish()
            self._save(folder)
            self.writer.save(self.model, folder / "model.zip")
            status = ending
        return run_folder.update_record(
            folder,
            timesteps=self.model.num_timesteps,
            episodes=self.callbacks["outcomes"].state["episodes"],
            seconds=round(self.metrics.state["seconds"], 1),
            evaluations=self.evaluation.history,
        )


def train_or_continue(
    scenario: Scenario,
    folder: Path,
    start: ModelZip | None = None,
    extra: ExtraCallback | None = None,
) -> dict[str, Any]:
    """Quietly bring the run in ``folder`` to its end, from wherever it had got to."""
    with run_folder.holding(folder):
        record = run_folder.read_record(folder)
        if record.get("status") in ("finished", "stopped_early") and "evaluations" in record:
            return record
        checkpoint = latest_checkpoint(folder)
        run = Run(scenario, checkpoint)
        if start is not None and checkpoint is None:
            run.start_from(start)
        record = run.train(folder, quiet=True, extra=extra)
    if record["status"] == "interrupted":
        raise KeyboardInterrupt
    return record
