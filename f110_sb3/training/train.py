"""One training run, from a scenario to a folder of saved models."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from f110_sb3.callbacks.base import Callback, Status
from f110_sb3.callbacks.checkpoint import CheckpointCallback
from f110_sb3.callbacks.controller_errors import ControllerErrorsCallback
from f110_sb3.callbacks.curriculum import CurriculumCallback
from f110_sb3.callbacks.early_stop import EarlyStopCallback
from f110_sb3.callbacks.evaluation import EvaluationCallback, check_finite
from f110_sb3.callbacks.live_view import LiveViewCallback
from f110_sb3.callbacks.metrics import MetricsCallback
from f110_sb3.callbacks.outcomes import COLUMNS, COMPONENT, OutcomeCallback
from f110_sb3.callbacks.time_limit import TimeLimitCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import Request, learners, stage_scenario
from f110_sb3.errors import UserError
from f110_sb3.evaluation.check import check_fairness
from f110_sb3.models.shared_settings import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.folders import holding
from f110_sb3.tracking import console, files
from f110_sb3.tracking.weights_and_biases import WandbRun
from f110_sb3.training import run_folder
from f110_sb3.training.checkpoints import Checkpoint
from f110_sb3.training.result import Interrupted, TrainedRun
from f110_sb3.training.run import Run, shared_learner

__all__ = ["ExtraCallback", "Run", "Session", "shared_learner", "train", "train_or_continue"]

ExtraCallback = Callable[[EvaluationCallback], Callback]
_SOLO_EPISODES = 50
"""At most this many, so that the look at the defender costs less than an evaluation."""


@dataclass(frozen=True)
class Session:
    """What belongs to one call of ``train``, and not to the scenario."""

    start: ModelZip | None = None
    """The weights that a new run begins with."""
    seconds: float | None = None
    """Stop early once this much wall-clock time has been spent training."""
    extra: ExtraCallback | None = None
    quiet: bool = True
    check_defender: bool = False
    """Whether a new run first sees if its defender crashes by itself."""

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, flush=True)


def train(scenario: Scenario, folder: Path | None, session: Session) -> TrainedRun:
    """Train in ``folder`` from wherever its run has got to, or in a new folder under ``runs``.

    The scenario for a folder that is already begun comes from ``run_folder.continued``.
    """
    with ExitStack() as stack:
        stack.enter_context(borrowed_torch(scenario.training.torch_threads))
        checkpoint = None
        begun = folder is not None and run_folder.is_begun(folder)
        if folder is not None and begun:
            stack.enter_context(holding(folder))
            checkpoint = run_folder.checkpoint_to_resume(folder)
        run = stack.enter_context(closing(Run(scenario, checkpoint)))
        if checkpoint is None:
            _begin(run, session, folder)
        if folder is None:
            folder = run_folder.new_run_folder(scenario, run.algorithm)
        if not begun:  # only now, so that a scenario that cannot train leaves nothing behind
            stack.enter_context(holding(folder))
            run_folder.require_unused(folder)
        session.say(_opening(run, folder, session, checkpoint))

        watch = _add_callbacks(run, folder, session)
        for callback in run.callbacks.values():
            stack.callback(callback.close)
        if checkpoint is not None:
            run.restore(checkpoint)
        run_id = run_folder.mark_running(folder, run, session.start)
        stack.enter_context(closing(run.stream))
        stack.enter_context(watch.saver.catching_signals())
        try:
            _open_logs(run, folder, run_id, checkpoint, session.quiet)
            status = run.learn(watch.metrics.progress)
            if status != Status.INTERRUPTED:
                for callback in run.callbacks.values():
                    callback.finish()
            _save(run, folder, watch)
        except BaseException:
            run.stream.fail()
            run_folder.update_record(folder, status=Status.FAILED)
            raise
        record = run_folder.update_record(folder, status=status, stop_reason=run.stop_reason)
        trained = TrainedRun.of(folder, record)
    if status == Status.INTERRUPTED:
        raise Interrupted(trained)
    return trained


def train_or_continue(
    scenario: Scenario,
    folder: Path,
    start: ModelZip | None = None,
    extra: ExtraCallback | None = None,
) -> TrainedRun:
    """Quietly bring the run in ``folder`` to its end, unless it has already got there."""
    if (ended := run_folder.ended_run(folder)) is not None:
        return ended
    if run_folder.is_begun(folder):
        scenario = run_folder.continued(folder, Request(scenario))
    return train(scenario, folder, Session(start=start, extra=extra))


def _begin(run: Run, session: Session, folder: Path | None) -> None:
    """What a run with no checkpoint needs."""
    start = session.start
    if start is None and folder is not None:
        start = run_folder.starting_zip(folder)
    if start is not None:
        run.start_from(start)
    training = run.scenario.training
    if session.check_defender and run.scenario.environment.id is None:
        with borrowed_torch(training.torch_threads):  # the learner's generators are seeded by now
            check_fairness(run.scenario, min(training.eval_episodes, _SOLO_EPISODES))


def _opening(run: Run, folder: Path, session: Session, checkpoint: Checkpoint | None) -> str:
    if checkpoint is not None:
        return f"Resuming {folder} from {checkpoint.path.name}"
    if run_folder.read_record(folder):
        return f"Resuming {folder} from its start"
    if session.seconds is not None:
        return f"Training {run.algorithm} for up to {session.seconds:.0f} s in {folder}"
    budget = run.scenario.experiment
    if budget.episodes:
        return f"Training {run.algorithm} for {budget.episodes:,} episodes in {folder}"
    limit = "up to " if run.scenario.training.steady_success else ""
    return f"Training {run.algorithm} for {limit}{budget.timesteps:,} steps in {folder}"


@dataclass(frozen=True)
class _Watch:
    """The callbacks that every run has."""

    outcomes: OutcomeCallback
    errors: ControllerErrorsCallback
    evaluation: EvaluationCallback
    metrics: MetricsCallback
    saver: CheckpointCallback


def _add_callbacks(run: Run, folder: Path, session: Session) -> _Watch:
    """They are called in this order, and checkpoints hold their state under these names."""
    scenario = run.scenario
    training = scenario.training
    outcomes = OutcomeCallback(scenario, run.stream, run.env.rows_per_world)
    watch = _Watch(
        outcomes,
        ControllerErrorsCallback(run.env.rows_per_world),
        EvaluationCallback(scenario, run.stream, run.writer, folder),
        MetricsCallback(scenario, outcomes),
        CheckpointCallback(training.checkpoint_seconds, lambda: run.save_checkpoint(folder)),
    )
    callbacks = run.callbacks
    callbacks["controller_errors"] = watch.errors
    callbacks["outcomes"] = outcomes
    if scenario.curriculum:
        callbacks["curriculum"] = CurriculumCallback(scenario, run.env, outcomes, session.say)
    callbacks["evaluation"] = watch.evaluation
    callbacks["metrics"] = watch.metrics
    if training.stop_at_success is not None:
        callbacks["early_stop"] = EarlyStopCallback(training.stop_at_success, watch.evaluation)
    if training.steady_success is not None:
        callbacks["steady_stop"] = EarlyStopCallback(
            training.steady_success, watch.evaluation, training.steady_evaluations
        )
    if session.extra is not None:
        callbacks["extra"] = session.extra(watch.evaluation)
    if session.seconds is not None:
        callbacks["time_limit"] = TimeLimitCallback(session.seconds)
    if scenario.rendering.enabled:
        callbacks["view"] = LiveViewCallback()
    callbacks["checkpoint"] = watch.saver
    return watch


def _reward_columns(scenario: Scenario) -> list[str]:
    """Of every term that pays a learner in any stage."""
    stages = [stage_scenario(scenario, index) for index in range(len(scenario.curriculum) + 1)]
    rewards = [stage.agents[f"car_{car}"].reward for stage in stages for car in learners(stage)]
    names = (name for reward in rewards for name in reward if reward[name]["enabled"])
    return [COMPONENT + name for name in dict.fromkeys(names)]


def _open_logs(
    run: Run, folder: Path, run_id: str, checkpoint: Checkpoint | None, quiet: bool
) -> None:
    scenario = run.scenario
    stream = run.stream
    positions = {"episodes": 0, "metrics": 0}
    if checkpoint is not None:  # a log that had failed by then has no position, and is kept whole
        positions = checkpoint.state["run"]["logs"]
    columns = [*COLUMNS, *_reward_columns(scenario)]
    episodes = folder / "episodes.csv"
    stream.open("episodes", files.EpisodesFile, episodes, positions.get("episodes"), columns)
    stream.open("metrics", files.MetricsFile, folder / "metrics.jsonl", positions.get("metrics"))
    timesteps = run.model.num_timesteps
    stream.open("tensorboard", files.TensorBoardFile, folder / "tensorboard", timesteps)
    if scenario.wandb.enabled:
        stream.open("wandb", WandbRun, scenario, folder, run_id)
    if not quiet and sys.stdout.isatty():
        stream.open("console", console.LiveDisplay, Console(), scenario.experiment.name)
    elif not quiet:
        stream.open("console", console.PlainLines)


def _save(run: Run, folder: Path, watch: _Watch) -> None:
    """The model first: a checkpoint with a replay buffer may not fit where the model does."""
    check_finite(run.model.policy)
    run.writer.save(run.model, folder / "model.zip")
    run_folder.update_record(
        folder,
        timesteps=run.model.num_timesteps,
        episodes=watch.outcomes.episodes,
        seconds=round(watch.metrics.state["seconds"], 1),
        evaluations=watch.evaluation.history,
        strict_evaluations=watch.evaluation.strict_history,
        controller_errors=watch.errors.state["count"],
    )
    try:
        run.save_checkpoint(folder)
    except OSError as error:
        raise UserError(
            f"{folder / 'model.zip'} is saved, but the last checkpoint is not ({error}). Make room "
            "before you resume: that goes back to the checkpoint before it."
        ) from error
