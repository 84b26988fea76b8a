"""Writing a row of metrics every so many timesteps."""

import time

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.outcomes import OutcomeCallback
from f110_sb3.config.schema import Scenario


class MetricsCallback(Callback):
    """SB3's own ``log_interval`` counts episodes or rollouts, depending on the algorithm."""

    def __init__(self, scenario: Scenario, outcomes: OutcomeCallback) -> None:
        super().__init__(seconds=0.0, written=-1)
        self._every = scenario.training.log_every
        self._experiment = scenario.experiment
        self._outcomes = outcomes
        self._ticked = time.monotonic()

    def progress(self) -> float:
        """The share of the budget used."""
        if self._experiment.episodes:
            return self._outcomes.episodes / self._experiment.episodes
        return min(self.model.num_timesteps / (self._experiment.timesteps or 1), 1.0)

    def tick(self) -> None:
        now = time.monotonic()
        self.state["seconds"] += now - self._ticked
        self._ticked = now

    def _on_training_start(self) -> None:
        self._ticked = time.monotonic()

    def _on_rollout_start(self) -> None:
        self.tick()
        if self.is_due(self._every) or "eval/success_rate" in self.logger.name_to_value:
            self._write()

    def finish(self) -> None:
        self.tick()
        self._write()

    def _write(self) -> None:
        steps = self.model.num_timesteps
        if steps == self.state["written"]:
            return
        self.state["written"] = steps
        seconds = self.state["seconds"]
        clock = {
            "time/seconds": round(seconds, 3),
            "time/fps": round(steps / max(seconds, 1e-9)),
            "time/episodes": self._outcomes.episodes,
            "time/progress": self.progress(),
        }
        for name, value in (clock | self._outcomes.figures()).items():
            self.logger.record(name, value)
        self.logger.dump(steps)
