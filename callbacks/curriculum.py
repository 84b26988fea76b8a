"""Advancing through a scenario's stages by rolling success rate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from f110_sb3.callbacks.base import Callback
from f110_sb3.callbacks.outcomes import WINDOW, OutcomeCallback
from f110_sb3.config.schema import Scenario
from f110_sb3.envs.choice import TrainingEnv
from f110_sb3.scenario.load import stage_scenario


def restart_episodes(model: Any) -> None:
    """Reset the model's envs between two rollouts, as if every episode had been truncated."""
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, bool)
    if (normalizer := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normalizer.get_original_obs()
    if (buffer := getattr(model, "replay_buffer", None)) is not None and buffer.size():
        last = buffer.pos - 1  # so that no n-step return runs across the join
        buffer.timeouts[last][buffer.dones[last] == 0] = 1
        buffer.dones[last] = 1


def fresh_seed(scenario: Scenario, timesteps: int) -> int:
    """A seed for envs that restart partway through a run."""
    state = np.random.SeedSequence([scenario.experiment.seed, timesteps]).generate_state(
        1, np.uint64
    )
    return int(state[0] >> np.uint64(2)) | 1 << 61


class CurriculumCallback(Callback):
    def __init__(
        self,
        scenario: Scenario,
        env: TrainingEnv,
        outcomes: OutcomeCallback,
        announce: Callable[[str], None],
    ) -> None:
        super().__init__(stage=0, since=0)
        self._scenario, self._env, self._outcomes, self._announce = (
            scenario,
            env,
            outcomes,
            announce,
        )

    def _passed(self) -> bool:
        stages, played = self._scenario.curriculum, self._outcomes.episodes - self.state["since"]
        if self.state["stage"] == len(stages):
            return False
        stage = stages[self.state["stage"]]
        if stage.until_success is None or played < stage.min_episodes:
            return False
        return self._outcomes.success_rate(min(played, WINDOW)) >= stage.until_success

    def _on_rollout_start(self) -> None:
        if self._passed():
            index, steps = self.state["stage"] + 1, self.model.num_timesteps
            self.state |= {"stage": index, "since": self._outcomes.episodes}
            self._env.switch(
                stage_scenario(self._scenario, index), fresh_seed(self._scenario, steps)
            )
            restart_episodes(self.model)
            names = [stage.name or "unnamed" for stage in self._scenario.curriculum]
            self._announce(
                f"Stage {index} ({[*names, 'the final task'][index]}) at {steps:,} steps"
            )
        self._record()

    def finish(self) -> None:
        self._record()

    def _record(self) -> None:
        self.logger.record("curriculum/stage", self.state["stage"])
