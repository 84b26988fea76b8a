"""The parts of a training run, and saving and restoring them together."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.stopping import Status, Stop
from f110_sb3.config.lookup import blame, is_plugin, load_object
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.run import named_entries
from f110_sb3.engine.scenario.load import learners, stage_scenario
from f110_sb3.envs.choice import training_env
from f110_sb3.errors import UserError, import_extra
from f110_sb3.models import internals
from f110_sb3.models.build import build_model, normalized
from f110_sb3.models.manifest import ZipWriter
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.chain import Data
from f110_sb3.tracking.stream import Stream
from f110_sb3.training import batch_state, checkpoints
from f110_sb3.training.case_starts import require_case_starts
from f110_sb3.training.checkpoints import Checkpoint

_UNLIMITED = 10**15
_HOOKS = (
    *("init_callback", "on_training_start", "on_rollout_start"),
    *("on_step", "on_rollout_end", "on_training_end"),
)


def shared_learner(scenario: Scenario) -> tuple[str, dict[str, Any]]:
    """The algorithm and params of the learning cars, which share one policy."""
    if scenario.agent_groups:
        raise UserError("this command trains one policy, so it cannot take agent_groups")
    if scenario.training.rounds is not None:
        raise UserError("training.rounds has no effect without agent_groups")
    agents = [scenario.agents[f"car_{car}"] for car in learners(scenario)]
    if not agents:
        raise UserError(
            "no car has a learning algorithm. Give --algo, or set agents.car_0.algorithm."
        )
    if any((a.algorithm, a.params) != (agents[0].algorithm, agents[0].params) for a in agents):
        raise UserError(
            "the learning cars share one policy, so their algorithm and params must be the same. "
            "To give them a policy each, put them in different agent_groups."
        )
    return agents[0].algorithm, agents[0].params


def _named_callback(name: str, arguments: dict[str, Any]) -> BaseCallback:
    """One of `training.callbacks`. An error in it is reported with its name and line."""
    source = f"training.callbacks: {name}"
    if not is_plugin(name):
        raise UserError(f"{source}: name a callback as file.py:Name or package.module:Name")
    with blame(source):
        callback = load_object(name)(**arguments)
    if not isinstance(callback, BaseCallback):
        raise UserError(f"{source} must be a subclass of Stable-Baselines3's BaseCallback")
    for hook in _HOOKS:
        setattr(callback, hook, blame(source)(getattr(callback, hook)))
    return callback


class _RestoreRandomness(Callback):
    """Restores a checkpoint's generators once ``learn`` has begun.

    Any sooner would be undone: ``learn`` resets the action noise, and each rollout draws anew.
    """

    def __init__(self, saved: Data) -> None:
        super().__init__()
        self._saved = saved

    def _on_training_start(self) -> None:
        checkpoints.restore_randomness(self.model, self._saved)

    def _on_rollout_start(self) -> None:
        if self.n_calls == 0 and self._saved["exploration"]:
            checkpoints.restore_randomness(self.model, self._saved)


class Run:
    """A run's env, model and callbacks. Building them writes nothing.

    Args:
        scenario: What to train.
        checkpoint: Chooses the stage of the curriculum. ``restore`` does the rest.
    """

    def __init__(self, scenario: Scenario, checkpoint: Checkpoint | None = None) -> None:
        self.scenario = scenario
        self.algorithm, params = shared_learner(scenario)
        self.params = params
        self.is_untrained = True
        """False once it has taken a zip's weights."""
        if scenario.wandb.enabled:
            import_extra("wandb", "wandb")
        entries = named_entries(scenario.training.callbacks)
        self.named_callbacks = [_named_callback(*entry) for entry in entries]
        self.callbacks: dict[str, Callback] = {}
        """In the order that they are called. Checkpoints hold their state under these names."""
        self.stream = Stream()
        self._saved_randomness: Data | None = None
        self._rollout_begun = True

        stage = 0
        if checkpoint is not None and scenario.curriculum:
            stage = checkpoint.state["run"]["callbacks"]["curriculum"]["stage"]
        self.env = training_env(scenario, stage_scenario(scenario, stage))
        try:
            if scenario.training.case_starts is not None:
                require_case_starts(scenario, self.env)
            state_size = self.env.state_size if scenario.training.central_critic else 0
            seen = normalized(self.env, params)
            seed = scenario.experiment.seed
            self.model = build_model(self.algorithm, params, seen, seed, state_size)
            self.model.set_logger(self.stream)
            internals.seed_episodes(self.model)
            self.env.reset()  # a map with no room for the cars fails here, before a folder is made
            self.writer = ZipWriter(scenario)
        except BaseException:
            self.env.close()
            raise

    def close(self) -> None:
        for callback in self.callbacks.values():
            callback.close()
        self.env.close()

    def start_from(self, archive: ModelZip) -> None:
        """Take a zip's weights, and the normalisation that they expect."""
        archive.load_into(self.model)
        self.is_untrained = False
        stats = archive.normalization(self.model.observation_space)
        normalizer: Any = self.model.get_vec_normalize_env()
        if bool(stats) != bool(normalizer and normalizer.norm_obs):
            raise UserError(f"{archive.path} was trained with params.normalize: {bool(stats)}")
        if stats:
            normalizer.obs_rms.mean = np.array(stats["mean"])
            normalizer.obs_rms.var = np.array(stats["var"])
            normalizer.obs_rms.count = stats["count"]

    def save_checkpoint(self, folder: Path) -> None:
        internals.check_finite(self.model)
        state = {
            "learner": checkpoints.capture_learner(self.model),
            "random": checkpoints.capture_randomness(self.model, self._rollout_begun),
            "run": {
                "callbacks": {name: callback.state for name, callback in self.callbacks.items()},
                "logs": self.stream.positions(),
                "pending": self.stream.pending(),
                "batch": batch_state.capture(self.env),
            },
        }
        keep = self.scenario.training.keep_checkpoints
        checkpoints.save_checkpoint(folder, self.writer, self.model, state, keep)

    def restore(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore_tensors(self.model)
        checkpoints.restore_learner(self.model, checkpoint.state["learner"])
        self._saved_randomness = checkpoint.state["random"]
        saved = checkpoint.state["run"]
        for name in saved["callbacks"].keys() & self.callbacks.keys():
            self.callbacks[name].state |= saved["callbacks"][name]
        for name, value in saved["pending"].items():
            self.stream.record(name, value)
        if not batch_state.restore(self.env, saved["batch"], checkpoint.path):
            internals.restart_episodes(self.model)

    def learn(self, share_done: Callable[[], float]) -> Stop:
        """Train until the budget is spent or a callback stops it. Returns how it ended.

        Args:
            share_done: Gives the share of a budget of episodes that is used, for the schedules.
        """
        callbacks: list[Any] = list(self.callbacks.values())
        if self._saved_randomness is not None:
            callbacks.insert(0, _RestoreRandomness(self._saved_randomness))
        budget = self.scenario.experiment
        if budget.episodes:
            internals.drive_schedules(self.model, share_done)
        left = (budget.timesteps or _UNLIMITED) - self.model.num_timesteps
        never: Any = None  # our own callback writes the metrics
        try:
            self.model.learn(left, callbacks, log_interval=never, reset_num_timesteps=False)
        except Stop as stop:
            if stop.status != Status.INTERRUPTED:
                for callback in callbacks:
                    callback.on_training_end()
            return stop
        except (ValueError, RuntimeError):
            # NaN weights are the likeliest cause, and say more than torch's own message.
            internals.check_finite(self.model)
            raise
        self._rollout_begun = False
        return Stop(Status.FINISHED)


def dry_run(scenario: Scenario) -> None:
    """Build all that training would and make one update, to raise what training would raise."""
    with borrowed_torch(scenario.training.torch_threads), closing(Run(scenario)) as run:
        internals.dry_run(run.model, run.algorithm)
