"""Counting finished episodes, and rolling figures over the last hundred."""

from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from f110_sb3.callbacks.base import Callback, Stop
from f110_sb3.config.schema import Scenario
from f110_sb3.envs.choice import outcome_names
from f110_sb3.task.rules import TASKS
from f110_sb3.tracking.stream import Stream

WINDOW = 100
COMPONENT = "reward/"
COLUMNS = ["episode", "timesteps", "seed", "outcome", "success", "steps", "return"]


class OutcomeCallback(Callback):
    """An episode counts once, however many learning cars were in it. Their rewards are averaged."""

    def __init__(self, scenario: Scenario, stream: Stream, rows_per_world: int) -> None:
        super().__init__(episodes=0, recent=[])
        self._stream, self._width = stream, rows_per_world
        self._names, self._budget = outcome_names(scenario), scenario.experiment.episodes
        self._task = None if scenario.environment.id else TASKS[scenario.environment.task]

    @property
    def episodes(self) -> int:
        return int(self.state["episodes"])

    @property
    def spent(self) -> bool:
        return self._budget is not None and self.episodes >= self._budget

    def success_rate(self, last: int = WINDOW) -> float:
        return float(np.mean([row["success"] for row in self.state["recent"][-last:]]))

    def _row(self, infos: list[dict[str, Any]]) -> dict[str, Any]:
        self.state["episodes"] += 1
        first = infos[0]
        row = {
            "episode": self.state["episodes"],
            "timesteps": self.model.num_timesteps,
            "seed": first.get("episode_seed"),
            "outcome": first["outcome"],
            "success": int(first["is_success"]),
            "steps": first["episode"]["l"],
            "return": round(sum(info["episode"]["r"] for info in infos) / len(infos), 6),
        }
        for info in infos:
            for name, value in info.get("reward_components", {}).items():
                row[COMPONENT + name] = round(row.get(COMPONENT + name, 0) + value / len(infos), 6)
        return row

    def _on_step(self) -> bool:
        infos, width, rows = self.locals["infos"], self._width, []
        for world in self.locals["dones"][::width].nonzero()[0].tolist():
            if not self.spent:
                rows.append(self._row(infos[world * width : (world + 1) * width]))
        if rows:
            self._stream.episodes(rows)
            self.state["recent"] = (self.state["recent"] + rows)[-WINDOW:]
        if self.spent and not isinstance(self.model, OffPolicyAlgorithm):
            # The rest of a rollout could be hundreds of episodes, so the part collected is dropped.
            self.model._last_obs = self.locals["new_obs"]
            self.model._last_episode_starts = self.locals["dones"]
            raise Stop("finished")
        return True

    def _on_rollout_start(self) -> None:
        if self.spent:
            raise Stop("finished")

    def figures(self) -> dict[str, float]:
        recent = self.state["recent"]
        if not recent:
            return {}
        outcomes = [row["outcome"] for row in recent]
        figures: dict[str, float] = {
            f"outcomes/{name}": outcomes.count(name) for name in self._names
        }
        means = {"rollout/success_rate": "success", "rollout/ep_rew_mean": "return"}
        means |= {"rollout/ep_len_mean": "steps"} | {k: k for k in recent[-1] if COMPONENT in k}
        for name, column in means.items():
            figures[name] = sum(row.get(column, 0.0) for row in recent) / len(recent)
        for role, wins in self._task.wins.items() if self._task else ():
            figures[f"rollout/{role}_success_rate"] = sum(map(outcomes.count, wins)) / len(recent)
        return figures
