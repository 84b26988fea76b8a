"""The callbacks that end one of ``train``'s runs: at a target, a budget, a deadline or Ctrl-C.

``training.train`` chooses among them. For a scenario that sets no budget,
``engine.scenario.defaults.learner_settings`` gives the target and the most timesteps.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from types import FrameType

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from f110_sb3.callbacks.base import Callback, DependentCallback
from f110_sb3.callbacks.evaluation import EvaluationCallback, share_of_winnable
from f110_sb3.callbacks.outcomes import OutcomeCallback
from f110_sb3.deadline import Deadline
from f110_sb3.errors import warn
from f110_sb3.models.internals import abandon_rollout, restart_episodes


class Status(StrEnum):
    """How far a run has got, as `run.json` spells it."""

    RUNNING = "running"
    FINISHED = "finished"
    STOPPED_EARLY = "stopped_early"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


class Stop(Exception):
    """Ends ``learn`` between two rollouts, where a run can be saved and resumed exactly.

    Returning False from ``on_step`` would end it before the last transition is stored.
    """

    def __init__(self, status: Status, reason: str | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.reason = reason


class TargetCallback(Callback):
    """Stops when ``in_a_row`` evaluations each reach the rate of wins ``target``.

    A defender that crashes by itself can put the target out of reach, so winning all the other
    episodes also counts.
    """

    def __init__(self, evaluation: EvaluationCallback, target: float, in_a_row: int = 1) -> None:
        super().__init__(streak=0)
        self._evaluation = evaluation
        self._target = target
        self._in_a_row = in_a_row
        self._judged = evaluation.last

    def _on_rollout_start(self) -> None:
        result = self._evaluation.last
        if result is not None and result is not self._judged:
            self._judged = result
            reached = self._evaluation.win_rates[-1][1] >= self._target
            counts = reached or share_of_winnable(result) == 1
            self.state["streak"] = self.state["streak"] + 1 if counts else 0
            if self.state["streak"] >= self._in_a_row:
                raise Stop(Status.STOPPED_EARLY, self._reason(reached))

    def _reason(self, reached: bool) -> str:
        who = "an evaluation" if self._in_a_row == 1 else f"{self._in_a_row} evaluations in a row"
        if reached:
            return f"{who} won {100 * self._target:g}% or more"
        return f"{who} won all but the episodes in which the defender crashes by itself"


class EpisodeBudgetCallback(Callback):
    """Stops after exactly ``episodes`` episodes."""

    def __init__(self, outcomes: OutcomeCallback, episodes: int) -> None:
        super().__init__()
        self._outcomes = outcomes
        outcomes.limit = episodes

    def _on_step(self) -> bool:
        if self._outcomes.is_at_limit and not isinstance(self.model, OffPolicyAlgorithm):
            # The rest of a rollout could be hundreds of episodes, so the part collected is dropped.
            abandon_rollout(self.model, self.locals)
            raise Stop(Status.FINISHED)
        return True

    def _on_rollout_start(self) -> None:
        if self._outcomes.is_at_limit:
            raise Stop(Status.FINISHED)


class DeadlineCallback(Callback):
    """Stops once a deadline has passed. Every run gets at least one rollout."""

    def __init__(self, deadline: Deadline) -> None:
        super().__init__()
        self._deadline = deadline

    def _on_rollout_start(self) -> None:
        if self.n_calls and self._deadline.passed:
            raise Stop(Status.STOPPED_EARLY, "its time was up")


class UsersCallbacks(DependentCallback):
    """Runs the user's own callbacks. One that returns False stops the run so that it can resume."""

    def __init__(self, callbacks: list[BaseCallback]) -> None:
        super().__init__()
        self.callbacks = callbacks

    def _on_step(self) -> bool:
        if not super()._on_step():
            # The envs have taken a step that the model has not stored, so neither can go on as is.
            restart_episodes(self.model)
            raise Stop(Status.STOPPED_EARLY, "a callback returned False")
        return True


class CheckpointCallback(Callback):
    """Saves a checkpoint every ``seconds``, and turns Ctrl-C and SIGTERM into a clean stop.

    It goes last in the list, so that it saves what the other callbacks have just done.
    """

    def __init__(self, seconds: float, save: Callable[[], None]) -> None:
        super().__init__()
        self._save = save
        self._next_save = Deadline(seconds)
        self._interrupted = False

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """The first signal asks for a stop at the next rollout. A second Ctrl-C stops at once."""

        def ask_to_stop(number: int, frame: FrameType | None) -> None:
            if self._interrupted and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._interrupted = True

        before = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before[number] = signal.signal(number, ask_to_stop)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_rollout_start(self) -> None:
        if self._interrupted:
            raise Stop(Status.INTERRUPTED)
        if self.model.num_timesteps and self._next_save.passed:
            try:
                self._save()
            except OSError as error:
                warn(f"no checkpoint was saved ({error.strerror}). The previous one is whole.")
            self._next_save = Deadline(self._next_save.seconds)
