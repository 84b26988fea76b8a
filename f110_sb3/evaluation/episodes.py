"""Playing a fixed list of seeds to the end. Each episode has a world to itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from f110_sb3.drivers.crew import Crew
from f110_sb3.envs.choice import fits_batch
from f110_sb3.envs.shared import learners_env
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.models.driver import PolicyDriver
from f110_sb3.scenario.load import learners
from f110_sb3.task.arena import Arena
from f110_sb3.task.referee import PRINCIPAL

AFTERMATH = 1.0
"""Seconds for which an attacker must stay whole after the crash, for a strict win."""
_MOST_WORLDS, _MOST_RANGES, _MOST_COPIES = 1024, 20_000_000, 16

Row = dict[str, Any]
Watcher = Callable[[Crew], None]
"""Called after the reset and after every control period."""


def seat(matchup: Matchup, worlds: int) -> Crew:
    """An arena with a driver in every car."""
    scenario = matchup.scenario
    if idle := set(learners(scenario)) - set(matchup.cars):
        raise UserError(f"car_{min(idle)} has a learning algorithm and no policy to drive it")
    arena = Arena(scenario, worlds, held_out=True)
    policy, cars = matchup.policy, range(len(arena.states))
    return Crew(
        arena, {c: PolicyDriver(policy) if policy and c in matchup.cars else None for c in cars}
    )


def _run(crew: Crew, watch: Watcher | None, aftermath: float) -> None:
    arena = crew.arena
    state = arena.states[0]
    win = arena.task.outcomes.index("target_crash") if aftermath > 0 else None
    while True:
        if watch is not None:
            watch(crew)
        if win is not None:
            arena.play_on(np.flatnonzero(state.ended & (state.outcome == win)), aftermath)
        if not arena.moving.any():
            return
        crew.drive()
        arena.step()


class _Recorder:
    """Writes each world's row at the moment that its episode ends."""

    def __init__(self, cars: list[int], watch: Watcher | None) -> None:
        self.rows: dict[int, Row] = {}
        self._cars, self._watch = cars, watch

    def __call__(self, crew: Crew) -> None:
        arena = crew.arena
        for world in arena.states[0].ended.nonzero()[0].tolist():
            cars = {state.name: arena.summary(world, state.car) for state in arena.states}
            for figures in cars.values():
                figures["return"] = sum(figures["reward_components"].values())
            ours = [cars[f"car_{car}"] for car in self._cars]
            shared = ("outcome", "steps", "seconds", "is_success")
            own = ("is_success", "return", "contact", "progress", "lap_times")
            self.rows[world] = {"seed": ours[0]["episode_seed"]} | {k: ours[0][k] for k in shared}
            self.rows[world] |= {
                "return": sum(figures["return"] for figures in ours) / len(ours),
                "map": arena.simulator.tracks[arena.states[0].map[world]].name,
                "cars": {
                    name: {key: figures[key] for key in own} for name, figures in cars.items()
                },
            }
        if self._watch is not None:
            self._watch(crew)


class Player:
    """Plays a matchup's episodes, keeping its arenas between calls."""

    def __init__(self, matchup: Matchup) -> None:
        self.matchup = matchup
        self._crews: dict[int, Crew] = {}

    def play(
        self, seeds: Sequence[int], watch: Watcher | None = None, aftermath: bool = False
    ) -> list[Row]:
        """With ``aftermath``, wins are played on, and rows say whether the leads ``survived``."""
        scenario = self.matchup.scenario
        if not fits_batch(scenario):
            chunks = (seeds[i : i + _MOST_COPIES] for i in range(0, len(seeds), _MOST_COPIES))
            return [row for chunk in chunks for row in play_wrapped(self.matchup, chunk)]
        ranges = len(scenario.agents) * scenario.environment.lidar_beams
        size = max(min(_MOST_WORLDS, _MOST_RANGES // ranges), 1)
        extra = AFTERMATH - scenario.environment.survive_time if aftermath else 0.0
        rows = []
        for first in range(0, len(seeds), size):
            chunk = np.array(seeds[first : first + size], np.int64)
            if len(chunk) not in self._crews:
                self._crews[len(chunk)] = seat(self.matchup, len(chunk))
            crew, recorder = self._crews[len(chunk)], _Recorder(self.matchup.cars, watch)
            crew.reset(np.arange(len(chunk)), chunk)
            _run(crew, recorder, extra)
            contact = crew.arena.simulator.worlds.car["contact"]
            whole: Any = ~contact[:, crew.arena.rules.sides == PRINCIPAL].any(axis=1)
            for world in range(len(chunk)):
                rows.append(
                    recorder.rows[world] | ({"survived": bool(whole[world])} if aftermath else {})
                )
        return rows


def play_wrapped(
    matchup: Matchup, seeds: Sequence[int], on_frame: Callable[[Any], None] | None = None
) -> list[Row]:
    """Play through the PettingZoo interface: for wrappers, and other packages' environments."""
    policy = matchup.policy
    assert policy is not None, "baselines drop the wrappers and refuse other environments"
    envs = [learners_env(matchup.scenario, "rgb_array" if on_frame else None) for _ in seeds]
    names = envs[0].possible_agents
    seen = [dict(env.reset(seed=int(seed))[0]) for env, seed in zip(envs, seeds, strict=True)]
    last: list[dict[str, Any]] = [{} for _ in envs]
    memory = policy.new_memory(len(envs) * len(names))
    while live := [i for i, env in enumerate(envs) if env.agents]:
        actions, memory = policy.act(np.array([own[n] for own in seen for n in names]), memory)
        for i in live:
            chosen = {name: actions[i * len(names) + names.index(name)] for name in envs[i].agents}
            observations, *_, infos = envs[i].step(chosen)
            seen[i] |= observations
            last[i] |= {name: info for name, info in infos.items() if "episode" in info}
            if on_frame is not None:
                on_frame(envs[i].render())
    for env in envs:
        env.close()
    rows = []
    for seed, infos in zip(seeds, last, strict=True):
        episodes, first = [info["episode"] for info in infos.values()], next(iter(infos.values()))
        row = {
            "seed": int(seed),
            "outcome": first["outcome"],
            "steps": max(e["l"] for e in episodes),
        }
        row["is_success"] = all(info["is_success"] for info in infos.values())
        rows.append(row | {"return": sum(episode["r"] for episode in episodes) / len(episodes)})
    return rows
