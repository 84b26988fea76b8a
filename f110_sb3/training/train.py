"""One training run, from a scenario to a folder of saved models."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from f110_sb3 import reporter
from f110_sb3.callbacks import CurriculumCallback, EvaluationCallback, OutcomeCallback, stopping
from f110_sb3.callbacks.monitoring import MetricsCallback, VideoCallback, WindowCallback
from f110_sb3.callbacks.outcomes import COLUMNS, REWARD_PREFIX, ControllerErrorsCallback
from f110_sb3.callbacks.stopping import Status
from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import NEVER, Deadline
from f110_sb3.engine.scenario.load import Request, learners, stage_scenario
from f110_sb3.envs.vec_env import ArenaVecEnv
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.check import check_fairness
from f110_sb3.evaluation.summary import Evaluation
from f110_sb3.models.internals import check_finite
from f110_sb3.models.manifest import Selection
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.folders import OutputFolder
from f110_sb3.tracking import sinks
from f110_sb3.training import run_folder
from f110_sb3.training.case_starts import CaseStartsCallback
from f110_sb3.training.checkpoints import Checkpoint
from f110_sb3.training.run import Run
from f110_sb3.training.run_folder import Interrupted, TrainedRun
from f110_sb3.training.standardize import StandardizeCallback

_SOLO_EPISODES = 50
"""At most this many, so that driving the defender alone costs less than an evaluation."""


@dataclass(frozen=True)
class Session:
    """What belongs to one call of ``train``, and not to the scenario."""

    start: ModelZip | None = None
    """The weights that a new run begins with."""
    deadline: Deadline = NEVER
    """Training stops at this, and the last evaluation follows."""
    evaluation_deadline: Deadline = NEVER
    """An evaluation plays fewer episodes rather than end after this."""
    callbacks: Sequence[BaseCallback] = ()
    """The caller's own."""
    check_defender: bool = False
    """Whether a new run first sees if its defender crashes by itself."""


def train(scenario: Scenario, folder: Path | None, session: Session) -> TrainedRun:
    """Train in ``folder`` from wherever its run has got to, or in a new folder under ``runs``.

    The scenario for a folder that is already begun comes from ``run_folder.continued``.
    """
    with ExitStack() as stack:
        stack.enter_context(borrowed_torch(scenario.training.torch_threads))
        checkpoint = None
        begun = folder is not None and run_folder.is_begun(folder)
        if folder is not None and begun:
            stack.enter_context(OutputFolder(folder, "run"))
            checkpoint = run_folder.checkpoint_to_resume(folder)
        run = stack.enter_context(closing(Run(scenario, checkpoint)))
        if checkpoint is None:
            _begin(run, session, folder)
        if folder is None:
            folder = run_folder.new_run_folder(scenario, run.algorithm)
        if not begun:  # only now, so that a scenario that cannot train leaves nothing behind
            stack.enter_context(OutputFolder(folder, "run"))
            run_folder.require_unused(folder)
        reporter.say(_opening(run, folder, session, checkpoint))
        trained = _train_in(folder, run, session, checkpoint)
    if trained.status == Status.INTERRUPTED:
        raise Interrupted(trained)
    return trained


def train_or_continue(scenario: Scenario, folder: Path) -> TrainedRun:
    """Bring the run in ``folder`` to its end, unless it has already got there."""
    if (ended := run_folder.ended_run(folder)) is not None:
        return ended
    if run_folder.is_begun(folder):
        scenario = run_folder.continued(folder, Request(scenario))
    return train(scenario, folder, Session())


def _begin(run: Run, session: Session, folder: Path | None) -> None:
    """Load the starting weights and check the defender, for a run that has no checkpoint."""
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
    budget = run.scenario.experiment
    length = f"{budget.episodes:,} episodes" if budget.episodes else f"{budget.timesteps:,} steps"
    if session.deadline is not NEVER:
        length = f"up to {session.deadline.left:.0f} s"
    elif run.scenario.training.steady_success:
        length = f"up to {length}"
    return f"Training {run.algorithm} for {length} in {folder}"


def _train_in(
    folder: Path, run: Run, session: Session, checkpoint: Checkpoint | None
) -> TrainedRun:
    """Train and save, in a folder that the caller holds."""
    callbacks = _Callbacks(run, folder, session)
    if checkpoint is not None:
        run.restore(checkpoint)
        if run_folder.has_stale_best(folder):
            best = folder / "best_model.zip"  # it names only the code that the run is using
            callbacks.evaluation.stale_best = ModelZip(best, allow_plugins=True)
    if run.scenario.environment.wrong_way == "paid":
        warn(
            "this run still pays for a crash that follows the defender's turning round, although "
            "that is no strict win. A new run with environment.wrong_way: unpaid does not."
        )
    run_id = run_folder.mark_running(
        folder, run.scenario, run.algorithm, run.writer.map_hashes, session.start
    )
    with closing(run.stream), callbacks.checkpoint.catching_signals():
        try:
            _open_logs(run, folder, run_id, checkpoint)
            ending = run.learn(callbacks.metrics.progress)
            _save(run, folder, callbacks)
        except BaseException:
            run.stream.fail()
            run_folder.update_record(folder, status=Status.FAILED)
            raise
        record = run_folder.update_record(folder, status=ending.status, stop_reason=ending.reason)
    return TrainedRun.of(folder, record)


class _Callbacks:
    """Adds its callbacks to a run, and keeps at hand those that every run has."""

    def __init__(self, run: Run, folder: Path, session: Session) -> None:
        scenario = run.scenario
        training = scenario.training
        self.errors = ControllerErrorsCallback()
        self.outcomes = OutcomeCallback(run.stream.episodes)
        save = functools.partial(_save_best, run)
        self.evaluation = EvaluationCallback(best_model=folder / "best_model.zip", save=save)
        self.evaluation.deadline = session.evaluation_deadline
        self.metrics = MetricsCallback(scenario, run.stream, self.outcomes)
        self.checkpoint = stopping.CheckpointCallback(
            training.checkpoint_seconds, lambda: run.save_checkpoint(folder)
        )

        added = run.callbacks
        added["controller_errors"] = self.errors
        added["outcomes"] = self.outcomes
        if episodes := scenario.experiment.episodes:
            added["budget"] = stopping.EpisodeBudgetCallback(self.outcomes, episodes)
        if scenario.curriculum:
            added["curriculum"] = CurriculumCallback()
        if training.case_starts is not None:
            assert isinstance(run.env, ArenaVecEnv)
            added["case_starts"] = CaseStartsCallback(
                training.case_starts, run.env, session.deadline
            )
        if run.params.get("standardize"):
            added["standardize"] = StandardizeCallback(run.is_untrained)
        added["evaluation"] = self.evaluation
        if scenario.rendering.record_video:
            added["video"] = VideoCallback(self.evaluation, run.stream, folder / "videos")
        if users := [*run.named_callbacks, *session.callbacks]:
            added["users"] = stopping.UsersCallbacks(users)
        added["metrics"] = self.metrics
        if training.stop_at_success is not None:
            added["early_stop"] = stopping.TargetCallback(self.evaluation, training.stop_at_success)
        if training.steady_success is not None:
            added["steady_stop"] = stopping.TargetCallback(
                self.evaluation, training.steady_success, training.steady_evaluations
            )
        if session.deadline is not NEVER:
            added["deadline"] = stopping.DeadlineCallback(session.deadline)
        if scenario.rendering.enabled:
            added["window"] = WindowCallback()
        added["checkpoint"] = self.checkpoint


def _save_best(run: Run, model: BaseAlgorithm, path: Path, result: Evaluation) -> None:
    selection = Selection.model_validate(vars(result) | {"first_seed": result.seed})
    run.writer.save(model, path, selection)


def _reward_columns(scenario: Scenario) -> list[str]:
    """A column for every term that pays a learner in any stage."""
    stages = [stage_scenario(scenario, index) for index in range(len(scenario.curriculum) + 1)]
    rewards = [stage.agents[f"car_{car}"].reward for stage in stages for car in learners(stage)]
    names = (name for reward in rewards for name in reward if reward[name]["enabled"])
    return [REWARD_PREFIX + name for name in dict.fromkeys(names)]


def _open_logs(run: Run, folder: Path, run_id: str, checkpoint: Checkpoint | None) -> None:
    scenario = run.scenario
    stream = run.stream
    positions = {"episodes": 0, "metrics": 0}
    if checkpoint is not None:  # a log that had failed by then has no position, and is kept whole
        positions = checkpoint.state["run"]["logs"]
    columns = [*COLUMNS, *_reward_columns(scenario)]
    episodes = folder / "episodes.csv"
    stream.open("episodes", sinks.EpisodesFile, episodes, positions.get("episodes"), columns)
    stream.open("metrics", sinks.MetricsFile, folder / "metrics.jsonl", positions.get("metrics"))
    timesteps = run.model.num_timesteps
    stream.open("tensorboard", sinks.TensorBoardFile, folder / "tensorboard", timesteps)
    if scenario.wandb.enabled:
        stream.open("wandb", sinks.WandbRun, scenario, folder, run_id)
    if reporter.is_terminal():
        stream.open("console", sinks.LiveDisplay, Console(), scenario.experiment.name)
    else:
        stream.open("console", sinks.PlainLines)


def _save(run: Run, folder: Path, callbacks: _Callbacks) -> None:
    """Save the model first, because a checkpoint with a replay buffer may not fit on the disk."""
    check_finite(run.model)
    run.writer.save(run.model, folder / "model.zip")
    run_folder.update_record(
        folder,
        timesteps=run.model.num_timesteps,
        episodes=callbacks.outcomes.episodes,
        seconds=round(callbacks.metrics.seconds, 1),
        evaluations=callbacks.evaluation.success_rates,
        strict_evaluations=callbacks.evaluation.strict_rates,
        best_rate=callbacks.evaluation.best_rate,
        controller_errors=callbacks.errors.state["count"],
    )
    try:
        run.save_checkpoint(folder)
    except OSError as error:
        raise UserError(
            f"{folder / 'model.zip'} is saved, but the last checkpoint is not ({error}). Make room "
            "before you resume: that goes back to the checkpoint before it."
        ) from error
