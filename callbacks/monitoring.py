"""The callbacks that show how one of ``train``'s runs is going: metrics, videos and a window."""

import collections
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.evaluation import EvaluationCallback
from f110_sb3.callbacks.outcomes import OutcomeCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.errors import warn
from f110_sb3.evaluation.record import film, write_video
from f110_sb3.render.window import Window
from f110_sb3.seeds import SELECTION
from f110_sb3.tracking.stream import Stream

_ACTIONS_KEPT = 4096
"""About this many of the latest actions are in a histogram."""
_DRAWING_SHARE = 0.5
"""At most this share of the time goes to drawing the window."""
_FRAME_SECONDS = 1 / 30


class MetricsCallback(Callback):
    """Writes a row of metrics every `training.log_every` timesteps, and when a callback dumps.

    SB3's own ``log_interval`` counts episodes or rollouts, depending on the algorithm.
    """

    def __init__(self, scenario: Scenario, stream: Stream, outcomes: OutcomeCallback) -> None:
        super().__init__(seconds=0.0, written=-1)
        self._scenario = scenario
        self._stream = stream
        self._outcomes = outcomes
        outcomes.logs_every_rollout = False

    @property
    def seconds(self) -> float:
        """The time spent training, over all the times that the run was resumed."""
        return self.state["seconds"]

    def progress(self) -> float:
        """The share of the budget used."""
        budget = self._scenario.experiment
        if budget.episodes:
            return self._outcomes.episodes / budget.episodes
        return min(self.model.num_timesteps / (budget.timesteps or 1), 1.0)

    def _on_training_start(self) -> None:
        self._clock = time.monotonic()
        steps_kept = max(_ACTIONS_KEPT // self.model.n_envs, 1)
        self._actions: collections.deque[NDArray] = collections.deque(maxlen=steps_kept)

    def _on_step(self) -> bool:
        # An on-policy learner's `actions` are its samples, before it clips them for the env.
        actions = self.locals.get("clipped_actions", self.locals.get("actions"))
        if actions is not None:
            self._actions.append(actions)
        return True

    def _on_rollout_start(self) -> None:
        self._update_clock()
        if self.is_due(self._scenario.training.log_every) or self._stream.dump_requested:
            self._write()

    def _on_training_end(self) -> None:
        self._update_clock()
        self._write()

    def _update_clock(self) -> None:
        now = time.monotonic()
        self.state["seconds"] += now - self._clock
        self._clock = now

    def _write(self) -> None:
        steps = self.model.num_timesteps
        if steps == self.state["written"] and not self._stream.dump_requested:
            return
        self.state["written"] = steps
        self.logger.record("time/seconds", round(self.seconds, 3))
        self.logger.record("time/fps", round(steps / max(self.seconds, 1e-9)))
        self.logger.record("time/episodes", self._outcomes.episodes)
        self.logger.record("time/progress", self.progress())
        self._outcomes.log()
        self._stream.write_row(steps)
        self._stream.histograms(self._samples(), steps)

    def _samples(self) -> dict[str, NDArray]:
        """The values behind each histogram."""
        samples = {}
        if recent := self._outcomes.recent:
            samples["episode_length"] = np.array([row["steps"] for row in recent])
            samples["episode_return"] = np.array([row["return"] for row in recent])
        if self._actions:
            actions = np.concatenate(self._actions)
            columns = actions.reshape(len(actions), -1).T
            if isinstance(self.model.action_space, spaces.Discrete):
                names = ["action"]
            elif self._scenario.environment.id is None and len(columns) == 2:
                names = ["action_steer", "action_speed"]
            else:
                names = [f"action_{index}" for index in range(len(columns))]
            samples |= dict(zip(names, columns, strict=True))
        return {f"histograms/{name}": values for name, values in samples.items()}


class VideoCallback(Callback):
    """Records the first episode of each evaluation."""

    def __init__(self, evaluation: EvaluationCallback, stream: Stream, folder: Path) -> None:
        super().__init__()
        self._evaluation = evaluation
        self._stream = stream
        self._folder = folder
        self._recorded = evaluation.last

    def _on_rollout_start(self) -> None:
        if self._evaluation.last is self._recorded:
            return
        self._recorded = self._evaluation.last
        steps = self.model.num_timesteps
        path = self._folder / f"step_{steps}.mp4"
        try:
            write_video(path, *film(self._evaluation.scorer(), SELECTION)[1:])
            self._stream.video(path, steps)
        except OSError as error:
            warn(f"training goes on without {path}: {error}")

    def _on_training_end(self) -> None:
        self._on_rollout_start()


class WindowCallback(Callback):
    """Shows the first training world in a window, until the user closes it.

    Frames are skipped, so that training is never held to real time.
    """

    def __init__(self) -> None:
        super().__init__()
        self._window = Window()
        self._next_frame_at = 0.0

    def _on_step(self) -> bool:
        if not self._window.closed and (start := time.monotonic()) >= self._next_frame_at:
            frame = self.training_env.get_images()[0]
            assert frame is not None
            self._window.show(frame)
            spent = time.monotonic() - start
            self._next_frame_at = start + max(spent / _DRAWING_SHARE, _FRAME_SECONDS)
        return True

    def close(self) -> None:
        self._window.close()
