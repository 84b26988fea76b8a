"""Playing through the PettingZoo interface: for wrappers, and other packages' environments."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.rollout import Episode, finished_episode, play, play_aftermath
from f110_sb3.engine.scenario.load import variant
from f110_sb3.envs.parallel import LearnersParallelEnv
from f110_sb3.envs.wrapped import learners_env
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Row
from f110_sb3.monitors.strict_win import crashes_alone, is_strict_win
from f110_sb3.task.arena import Summary
from f110_sb3.task.roles import roles_of


class _WorldWithAftermath(LearnersParallelEnv):
    """Plays on after a win, as ``play`` does, so that the wrapped policy must survive it too."""

    summaries: list[Summary] | None = None
    """Each car's episode, once the outcome is given."""

    def _has_ended(self) -> bool:
        if self.summaries is None and super()._has_ended():
            self.summaries = [self.arena.summary(0, state.car) for state in self.batch.states]
            play_aftermath(self.batch, 0)
        return not self.batch.active[0]


class _WrappedEpisode:
    """One seed, in its own copy of the wrapped environment."""

    def __init__(self, matchup: Matchup, seed: int, render_mode: str | None) -> None:
        scenario = matchup.scenario
        self.seed = int(seed)
        self.world = None
        if scenario.environment.id is None and matchup.cars == roles_of(scenario).attackers:
            self.world = _WorldWithAftermath(scenario, render_mode, held_out=True)
        self.env = learners_env(scenario, render_mode, world=self.world)
        self.observations = dict(self.env.reset(seed=self.seed)[0])
        self._returns = dict.fromkeys(self.env.possible_agents, 0.0)
        self._steps = 0
        self._last_infos: dict[str, Any] = {}

    def step(self, actions: dict[str, Any]) -> None:
        in_aftermath = self.world is not None and self.world.summaries is not None
        observations, rewards, *_, infos = self.env.step({k: actions[k] for k in self.env.agents})
        self.observations |= observations
        self._last_infos |= {name: info for name, info in infos.items() if "episode" in info}
        if not in_aftermath:
            self._steps += 1
            for name, reward in rewards.items():
                self._returns[name] += float(reward)

    def row(self, cars: list[int]) -> Row:
        infos = list(self._last_infos.values())
        if self.world is not None and self.world.summaries is not None:
            infos = [self.world.summaries[car] for car in cars]
        return {
            "seed": self.seed,
            "outcome": infos[0]["outcome"],
            "steps": self._steps,
            "is_success": all(info["is_success"] for info in infos),
            "return": sum(self._returns.values()) / len(self._returns),
        }

    def whole(self) -> Episode | None:
        """The episode with its aftermath. None if a wrapper ended it before that was over."""
        world = self.world
        if world is None or world.summaries is None or world.batch.active[0]:
            return None
        return finished_episode(world.batch, 0, world.summaries)


def _judge_wins(matchup: Matchup, rows: list[Row], episodes: list[Episode | None]) -> None:
    """Say in each of an attacker's rows whether it is a strict win."""
    for row, episode in zip(rows, episodes, strict=True):
        row["survived"] = episode is not None and episode.survived
        row["strict"] = False
    wins = [
        (row, one) for row, one in zip(rows, episodes, strict=True) if one and row["is_success"]
    ]
    if not wins:
        return
    absent = {f"agents.car_{car}.algorithm": "absent" for car in matchup.cars}
    with closing(Batch(variant(matchup.scenario, absent), len(wins))) as batch:
        solos = play(batch, [row["seed"] for row, _ in wins])
    for (row, episode), solo in zip(wins, solos, strict=True):
        row["crashes_alone"] = crashes_alone(solo)
        row["strict"] = is_strict_win(episode, solo)


def play_wrapped(
    matchup: Matchup, seeds: Sequence[int], on_frame: Callable[[NDArray], None] | None = None
) -> list[Row]:
    """A row for each seed. ``on_frame`` receives a picture of every step."""
    policy = matchup.policy
    assert policy is not None, "baselines drop the wrappers and refuse other environments"
    episodes = [_WrappedEpisode(matchup, seed, "rgb_array" if on_frame else None) for seed in seeds]
    names = episodes[0].env.possible_agents
    memory = policy.new_memory(len(episodes) * len(names))
    while any(episode.env.agents for episode in episodes):
        seen = np.array([episode.observations[name] for episode in episodes for name in names])
        actions, memory = policy.act(seen, memory)
        for episode, own in zip(episodes, np.split(actions, len(episodes)), strict=True):
            if episode.env.agents:
                episode.step(dict(zip(names, own, strict=True)))
                if on_frame is not None:
                    on_frame(episode.env.render())
    rows = [episode.row(matchup.cars) for episode in episodes]
    played = [episode.whole() for episode in episodes]
    for episode in episodes:
        episode.env.close()
    if episodes[0].world is not None:
        _judge_wins(matchup, rows, played)
    return rows
