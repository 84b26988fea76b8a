"""Counting how training episodes end, with rolling figures over the last hundred."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

from f110_sb3.callbacks.base import Callback
from f110_sb3.engine.batch import describe_error
from f110_sb3.envs.choice import outcome_names
from f110_sb3.errors import UserError, warn
from f110_sb3.task.rules import TASKS

WINDOW = 100
"""Episodes in a rolling figure."""
REWARD_PREFIX = "reward/"
COLUMNS = ["episode", "timesteps", "seed", "outcome", "success", "steps", "return"]
"""The first columns of `episodes.csv`. One for each reward term follows."""
_MEANS = {
    "rollout/success_rate": "success",
    "rollout/ep_rew_mean": "return",
    "rollout/ep_len_mean": "steps",
    "rollout/wrong_way_rate": "wrong_way",
}
"""Each metric, and the key of an episode's row that it averages."""

Info = dict[str, Any]
EpisodeRow = dict[str, Any]


class _EpisodeCallback(Callback):
    """A callback that looks at each episode once, however many learning cars were in it."""

    def _init_callback(self) -> None:
        self._rows_per_world = self.env_attribute("rows_per_world", 1)

    def ended(self) -> Iterator[list[Info]]:
        """The last info of each learning car, for each episode that this step ended."""
        width = self._rows_per_world
        for world in self.locals["dones"][::width].nonzero()[0].tolist():
            yield self.locals["infos"][world * width : (world + 1) * width]


def _return(info: Info) -> float:
    """A Gymnasium environment that has no ``Monitor`` around it gives only the reward's terms."""
    return info["episode"]["r"] if "episode" in info else sum(info["reward_components"].values())


class OutcomeCallback(_EpisodeCallback):
    """Counts the outcomes of training episodes, and logs those of the last 100.

    It logs ``outcomes/NAME``, ``reward/TERM`` and the rolling success of each role. An episode with
    several learning cars counts once, and their rewards are averaged.

    Args:
        on_episodes: Called with a row for each episode that has just ended.
    """

    def __init__(self, on_episodes: Callable[[list[EpisodeRow]], None] | None = None) -> None:
        super().__init__(episodes=0, recent=[], counts={})
        self._on_episodes = on_episodes
        self._logged_at = 0
        self.logs_every_rollout = True
        """If not, the owner calls ``log`` before each dump, which is cheaper."""
        self.limit: int | None = None
        """Episodes that end after this many are not counted."""

    @property
    def counts(self) -> dict[str, int]:
        """The number of episodes that have ended in each outcome."""
        return self.state["counts"]

    @property
    def episodes(self) -> int:
        """The number of episodes that have ended."""
        return self.state["episodes"]

    @property
    def recent(self) -> list[EpisodeRow]:
        """The last 100 episodes, as `episodes.csv` has them."""
        return self.state["recent"]

    def success_rate(self, last: int = WINDOW) -> float:
        """The learner's share of wins in the ``last`` episodes, of at most 100."""
        rows = self.recent[-last:]
        return sum(row["success"] for row in rows) / max(len(rows), 1)

    def _on_training_start(self) -> None:
        scenario = self.env_attribute("scenario")
        is_ours = scenario is not None and scenario.environment.id is None
        self._wins = TASKS[scenario.environment.task].wins if is_ours else {}
        names = outcome_names(scenario) if scenario is not None else ()
        self.state["counts"] = dict.fromkeys(names, 0) | self.counts

    def _on_step(self) -> bool:
        # An episode that began just before a crash would flatter every figure.
        ordinary = (infos for infos in self.ended() if "from_case" not in infos[0])
        rows = [self._count(infos) for infos in ordinary if not self.is_at_limit]
        if rows:
            self.state["recent"] = (self.recent + rows)[-WINDOW:]
            if self._on_episodes is not None:
                self._on_episodes(rows)
        return True

    @property
    def is_at_limit(self) -> bool:
        return self.limit is not None and self.episodes >= self.limit

    def _count(self, infos: list[Info]) -> EpisodeRow:
        first = infos[0]
        if "outcome" not in first:
            raise UserError(
                "OutcomeCallback: an episode ended with no outcome in its info. Use one of our "
                "environments, and set environment.max_steps in place of a TimeLimit wrapper."
            )
        self.state["episodes"] += 1
        self.counts[first["outcome"]] = self.counts.get(first["outcome"], 0) + 1
        row = {
            "episode": self.episodes,
            "timesteps": self.model.num_timesteps,
            "seed": first.get("episode_seed"),
            "outcome": first["outcome"],
            "success": int(first["is_success"]),
            "steps": first["episode"]["l"] if "episode" in first else first["steps"],
            "return": round(sum(map(_return, infos)) / len(infos), 6),
        }
        if "wrong_way" in first:
            row["wrong_way"] = int(first["wrong_way"])
        for info in infos:
            for term, value in info.get("reward_components", {}).items():
                column = REWARD_PREFIX + term
                row[column] = round(row.get(column, 0) + value / len(infos), 6)
        return row

    def _on_rollout_end(self) -> None:
        # An off-policy learner's rollout is one step, and most steps end no episode.
        if self.logs_every_rollout and self.episodes > self._logged_at:
            self.log()

    def log(self) -> None:
        """Record the rolling figures, for the logger's next dump."""
        self._logged_at = self.episodes
        recent = self.recent
        if not recent:
            return
        outcomes = collections.Counter(row["outcome"] for row in recent)
        for name in self.counts:
            self.logger.record(f"outcomes/{name}", outcomes[name])
        terms = {column: column for column in recent[-1] if column.startswith(REWARD_PREFIX)}
        for name, column in (_MEANS | terms).items():
            if column in recent[-1]:
                self.logger.record(name, sum(row.get(column, 0) for row in recent) / len(recent))
        for role, wins in self._wins.items():
            won = sum(outcomes[name] for name in wins)
            self.logger.record(f"rollout/{role}_success_rate", won / len(recent))


class ControllerErrorsCallback(_EpisodeCallback):
    """Warns of the first episode that a controller's error ends, and of their number at the end."""

    def __init__(self) -> None:
        super().__init__(count=0, first_seed=None)

    def _on_step(self) -> bool:
        for info, *_ in self.ended():
            if "controller_error" not in info:
                continue
            self.state["count"] += 1
            if self.state["first_seed"] is None:
                seed = self.state["first_seed"] = info["episode_seed"]
                failure = describe_error(info["controller_error"], seed)
                warn(f"an episode ended in a controller_error, and training goes on: {failure}")
        return True

    def close(self) -> None:
        if self.state["count"]:
            warn(
                f"{self.state['count']:,} training episodes ended in a controller_error, the first "
                f"with seed {self.state['first_seed']}. To stop at one, set the car's "
                "controller.on_error to raise."
            )
