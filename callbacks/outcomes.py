"""Counting finished episodes, and rolling figures over the last hundred."""

from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from f110_sb3.callbacks.base import Callback, Status, Stop
from f110_sb3.config.schema import Scenario
from f110_sb3.envs.choice import outcome_names
from f110_sb3.models.internals import abandon_rollout
from f110_sb3.task.rules import TASKS
from f110_sb3.tracking.stream import Stream

WINDOW = 100
COMPONENT = "reward/"
COLUMNS = ["episode", "timesteps", "seed", "outcome", "success", "steps", "return"]
_MEANS = {
    "rollout/success_rate": "success",
    "rollout/ep_rew_mean": "return",
    "rollout/ep_len_mean": "steps",
}
"""Each metric, and the column of `episodes.csv` that it averages."""


class OutcomeCallback(Callback):
    """An episode counts once, however many learning cars were in it. Their rewards are averaged."""

    def __init__(self, scenario: Scenario, stream: Stream, rows_per_world: int) -> None:
        super().__init__(episodes=0, recent=[])
        self._stream = stream
        self._rows_per_world = rows_per_world
        self._names = outcome_names(scenario)
        self._budget = scenario.experiment.episodes
        self._wins = {} if scenario.environment.id else TASKS[scenario.environment.task].wins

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
        infos = self.locals["infos"]
        width = self._rows_per_world
        rows = []
        for world in self.locals["dones"][::width].nonzero()[0].tolist():
            if not self.spent:
                rows.append(self._row(infos[world * width : (world + 1) * width]))
        if rows:
            self._stream.episodes(rows)
            self.state["recent"] = (self.state["recent"] + rows)[-WINDOW:]
        if self.spent and not isinstance(self.model, OffPolicyAlgorithm):
            # The rest of a rollout could be hundreds of episodes, so the part collected is dropped.
            abandon_rollout(self.model, self.locals)
            raise Stop(Status.FINISHED)
        return True

    def _on_rollout_start(self) -> None:
        if self.spent:
            raise Stop(Status.FINISHED)

    def figures(self) -> dict[str, float]:
        recent = self.state["recent"]
        if not recent:
            return {}
        outcomes = [row["outcome"] for row in recent]
        figures: dict[str, float] = {
            f"outcomes/{name}": outcomes.count(name) for name in self._names
        }
        components = {name: name for name in recent[-1] if name.startswith(COMPONENT)}
        for name, column in (_MEANS | components).items():
            figures[name] = sum(row.get(column, 0.0) for row in recent) / len(recent)
        for role, wins in self._wins.items():
            figures[f"rollout/{role}_success_rate"] = sum(map(outcomes.count, wins)) / len(recent)
        return figures
