"""The parts of a training run, and saving and restoring them together."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3.callbacks.base import Callback, Status, Stop
from f110_sb3.callbacks.curriculum import fresh_seed
from f110_sb3.callbacks.evaluation import check_finite
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import learners, stage_scenario
from f110_sb3.envs.choice import TrainingEnv
from f110_sb3.errors import UserError, import_extra
from f110_sb3.models import internals
from f110_sb3.models.build import build_model, normalized
from f110_sb3.models.shared_settings import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.chain import Data
from f110_sb3.tracking.stream import Stream
from f110_sb3.training import batch_state, learner_state
from f110_sb3.training.checkpoints import Checkpoint, save_checkpoint
from f110_sb3.training.run_zips import RunZips

_UNLIMITED = 10**15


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


class _RestoreRandomness(Callback):
    """``learn`` resets the action noise, and each rollout draws anew, so this comes after both."""

    def __init__(self, saved: Data) -> None:
        super().__init__()
        self._saved = saved

    def _on_training_start(self) -> None:
        learner_state.restore_randomness(self.model, self._saved)

    def _on_rollout_start(self) -> None:
        if self.n_calls == 0 and self._saved["exploration"]:
            learner_state.restore_randomness(self.model, self._saved)


class Run:
    """The env, the model and the callbacks. Building them writes nothing."""

    def __init__(self, scenario: Scenario, checkpoint: Checkpoint | None = None) -> None:
        """``checkpoint`` chooses the stage of the curriculum. ``restore`` does the rest."""
        self.scenario = scenario
        self.algorithm, params = shared_learner(scenario)
        if scenario.wandb.enabled:
            import_extra("wandb", "wandb")
        self.callbacks: dict[str, Callback] = {}
        self.stream = Stream()
        self._saved_randomness: Data | None = None
        self._rollout_begun = True
        self.stop_reason: str | None = None

        stage = 0
        if checkpoint is not None and scenario.curriculum:
            stage = checkpoint.state["run"]["callbacks"]["curriculum"]["stage"]
        self.env = TrainingEnv(stage_scenario(scenario, stage))
        try:
            state_size = self.env.state_size if scenario.training.central_critic else 0
            seen = normalized(self.env, params)
            seed = scenario.experiment.seed
            self.model = build_model(self.algorithm, params, seen, seed, state_size)
            self.model.set_logger(self.stream)
            self.env.seed(fresh_seed(scenario, 0))
            self.env.reset()  # a map with no room for the cars fails here, before a folder is made
            self.writer = RunZips(scenario)
        except BaseException:
            self.env.close()
            raise

    def close(self) -> None:
        self.env.close()

    def start_from(self, archive: ModelZip) -> None:
        """Take a zip's weights, and the normalisation that they expect."""
        archive.load_into(self.model)
        stats = archive.normalization(self.model.observation_space)
        normalizer: Any = self.model.get_vec_normalize_env()
        if bool(stats) != bool(normalizer and normalizer.norm_obs):
            raise UserError(f"{archive.path} was trained with params.normalize: {bool(stats)}")
        if stats:
            normalizer.obs_rms.mean = np.array(stats["mean"])
            normalizer.obs_rms.var = np.array(stats["var"])
            normalizer.obs_rms.count = stats["count"]

    def save_checkpoint(self, folder: Path) -> None:
        check_finite(self.model.policy)
        state = {
            "learner": learner_state.capture_learner(self.model),
            "random": learner_state.capture_randomness(self.model, self._rollout_begun),
            "run": {
                "callbacks": {name: callback.state for name, callback in self.callbacks.items()},
                "logs": self.stream.positions(),
                "pending": self.stream.pending(),
                "batch": batch_state.capture(self.env),
            },
        }
        keep = self.scenario.training.keep_checkpoints
        save_checkpoint(folder, self.writer, self.model, state, keep)

    def restore(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore_tensors(self.model)
        learner_state.restore_learner(self.model, checkpoint.state["learner"])
        self._saved_randomness = checkpoint.state["random"]
        saved = checkpoint.state["run"]
        for name in saved["callbacks"].keys() & self.callbacks.keys():
            self.callbacks[name].state = saved["callbacks"][name]
        for name, value in saved["pending"].items():
            self.stream.record(name, value)
        if not batch_state.restore(self.env, saved["batch"], checkpoint.path):
            self.env.seed(fresh_seed(self.scenario, self.model.num_timesteps))
            internals.restart_episodes(self.model)

    def learn(self, share_done: Callable[[], float]) -> Status:
        """Train until the budget is spent or a callback stops it."""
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
            self.stop_reason = stop.reason
            return stop.status
        except (ValueError, RuntimeError):
            check_finite(self.model.policy)  # the likeliest cause, and the clearest way to say it
            raise
        self._rollout_begun = False
        return Status.FINISHED


def try_out(scenario: Scenario) -> None:
    """Build all that training would, and raise what it would raise."""
    with borrowed_torch(scenario.training.torch_threads):
        Run(scenario).close()
