"""The environments, from a scenario's name or file. ``overrides`` has dotted keys, as ``--set``."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gymnasium.vector import AutoresetMode
from pettingzoo import ParallelEnv

from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.envs.driven import world_count
from f110_sb3.envs.gymnasium_envs import ArenaEnv, ArenaVectorEnv
from f110_sb3.envs.parallel import ArenaParallelEnv, LearnersParallelEnv

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


def make_vec_env(
    scenario: str | os.PathLike[str] = "gaplock",
    n_envs: int = 1,
    seed: int | None = None,
    overrides: Mapping[str, object] | None = None,
    render_mode: str | None = None,
) -> "VecEnv":
    """An SB3 VecEnv of ``n_envs`` worlds, with a row for each learning car of each."""
    from f110_sb3.envs.vec_env import ArenaVecEnv  # the only one that needs torch

    worlds = world_count(n_envs, "n_envs")
    return ArenaVecEnv(load_scenario(scenario, overrides), worlds, seed, render_mode)


def parallel_env(
    scenario: str | os.PathLike[str] = "gaplock",
    overrides: Mapping[str, object] | None = None,
    render_mode: str | None = None,
) -> ParallelEnv:
    """A PettingZoo ``ParallelEnv`` in which the caller drives every car."""
    return ArenaParallelEnv(load_scenario(scenario, overrides), render_mode)


def gymnasium_env(
    scenario: str | os.PathLike[str] = "gaplock",
    overrides: Mapping[str, object] | None = None,
    render_mode: str | None = None,
) -> ArenaEnv:
    """What ``gymnasium.make`` calls."""
    return ArenaEnv(LearnersParallelEnv(load_scenario(scenario, overrides), render_mode))


def vector_env(
    num_envs: int = 1,
    scenario: str | os.PathLike[str] = "gaplock",
    overrides: Mapping[str, object] | None = None,
    render_mode: str | None = None,
    autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
) -> ArenaVectorEnv:
    """What ``gymnasium.make_vec`` calls."""
    worlds = world_count(num_envs, "num_envs")
    return ArenaVectorEnv(load_scenario(scenario, overrides), worlds, render_mode, autoreset_mode)
