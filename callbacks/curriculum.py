"""Advancing through the stages of a curriculum by rolling success rate."""

from collections.abc import Mapping, Sequence
from typing import Any

from f110_sb3 import reporter
from f110_sb3.callbacks.base import DependentCallback
from f110_sb3.callbacks.outcomes import WINDOW, OutcomeCallback
from f110_sb3.engine.scenario.load import load_scenario, stage_scenario
from f110_sb3.errors import UserError
from f110_sb3.models.internals import restart_episodes


class CurriculumCallback(DependentCallback):
    """Trains on easier stages first, and moves on once the learner wins often enough.

    After the last stage comes the environment's own scenario. Each change of stage rebuilds the
    environments, and starts new episodes. It logs ``curriculum/stage``.

    Args:
        stages: As under a scenario's `curriculum` key: each has ``overrides``, ``until_success``
            and ``min_episodes``. By default, those of the environment's scenario.
    """

    def __init__(self, stages: Sequence[Mapping[str, Any]] | None = None) -> None:
        super().__init__(stage=0, since=0)
        self._given_stages = stages

    @property
    def stage(self) -> int:
        """The present stage, counted from 0. One past the last is the scenario itself."""
        return self.state["stage"]

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._outcomes = self.require(OutcomeCallback)
        self._scenario = self.env_scenario()
        if self._given_stages is not None:
            self._scenario = load_scenario(self._scenario, {"curriculum": self._given_stages})
        if not self._scenario.curriculum:
            raise UserError("CurriculumCallback needs stages, or a scenario with a curriculum")
        if self.env_attribute("task") != stage_scenario(self._scenario, self.stage):
            self._enter_stage()

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        if self._has_passed():
            self.state |= {"stage": self.stage + 1, "since": self._outcomes.episodes}
            self._enter_stage()
            names = [stage.name or "unnamed" for stage in self._scenario.curriculum]
            name = [*names, "the final task"][self.stage]
            reporter.say(f"Stage {self.stage} ({name}) at {self.model.num_timesteps:,} steps")
        self.logger.record("curriculum/stage", self.stage)

    def _on_training_end(self) -> None:
        self.logger.record("curriculum/stage", self.stage)

    def _has_passed(self) -> bool:
        if self.stage == len(self._scenario.curriculum):
            return False
        stage = self._scenario.curriculum[self.stage]
        played = self._outcomes.episodes - self.state["since"]
        if stage.until_success is None or played < stage.min_episodes:
            return False
        return self._outcomes.success_rate(min(played, WINDOW)) >= stage.until_success

    def _enter_stage(self) -> None:
        self.training_env.env_method("switch_to", stage_scenario(self._scenario, self.stage))
        restart_episodes(self.model)
