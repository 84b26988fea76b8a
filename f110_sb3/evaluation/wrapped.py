"""Playing through the PettingZoo interface: for wrappers, and other packages' environments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.envs.shared import learners_env
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.rows import Row


def _row(seed: int, infos: list[dict[str, Any]]) -> Row:
    """From the last info of each agent."""
    turned_round = infos[0]["outcome"] == "target_crash" and infos[0].get("wrong_way")
    return {
        "seed": int(seed),
        "outcome": infos[0]["outcome"],
        "steps": max(info["episode"]["l"] for info in infos),
        "is_success": all(info["is_success"] for info in infos) and not turned_round,
        "return": sum(info["episode"]["r"] for info in infos) / len(infos),
    }


def play_wrapped(
    matchup: Matchup, seeds: Sequence[int], on_frame: Callable[[NDArray], None] | None = None
) -> list[Row]:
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
    return [_row(seed, [*infos.values()]) for seed, infos in zip(seeds, last, strict=True)]
