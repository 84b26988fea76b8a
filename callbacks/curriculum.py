"""Advancing through a scenario's stages by rolling success rate."""

from collections.abc import Callable

import numpy as np

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.outcomes import WINDOW, OutcomeCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import stage_scenario
from f110_sb3.envs.choice import TrainingEnv
from f110_sb3.models.internals import restart_episodes


def fresh_seed(scenario: Scenario, timesteps: int) -> int:
    """A seed for envs that start, or restart partway through a run."""
    sequence = np.random.SeedSequence([scenario.experiment.seed, timesteps])
    drawn = sequence.generate_state(1, np.uint64)[0]
    return int(drawn >> np.uint64(2)) | 1 << 61


class CurriculumCallback(Callback):
    def __init__(
        self,
        scenario: Scenario,
        env: TrainingEnv,
        outcomes: OutcomeCallback,
        announce: Callable[[str], None],
    ) -> None:
        super().__init__(stage=0, since=0)
        self._scenario = scenario
        self._env = env
        self._outcomes = outcomes
        self._announce = announce

    def _passed(self) -> bool:
        stages = self._scenario.curriculum
        if self.state["stage"] == len(stages):
            return False
        stage = stages[self.state["stage"]]
        played = self._outcomes.episodes - self.state["since"]
        if stage.until_success is None or played < stage.min_episodes:
            return False
        return self._outcomes.success_rate(min(played, WINDOW)) >= stage.until_success

    def _advance(self) -> None:
        index = self.state["stage"] + 1
        steps = self.model.num_timesteps
        self.state |= {"stage": index, "since": self._outcomes.episodes}
        self._env.switch(stage_scenario(self._scenario, index), fresh_seed(self._scenario, steps))
        restart_episodes(self.model)
        names = [stage.name or "unnamed" for stage in self._scenario.curriculum]
        names.append("the final task")
        self._announce(f"Stage {index} ({names[index]}) at {steps:,} steps")

    def _on_rollout_start(self) -> None:
        if self._passed():
            self._advance()
        self._record()

    def finish(self) -> None:
        self._record()

    def _record(self) -> None:
        self.logger.record("curriculum/stage", self.state["stage"])
