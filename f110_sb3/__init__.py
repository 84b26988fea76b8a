"""Learn attacks on F1TENTH driving controllers with Stable-Baselines3.

The names in ``__all__`` and the Gymnasium id ``F110Gaplock-v0`` are the public Python interface.
The functions import what they need when called, so that importing the package stays quick.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium

from f110_sb3 import limits
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv
    from stable_baselines3.common.vec_env import VecEnv

__version__ = "0.1.0"
__all__ = ["UserError", "make_vec_env", "parallel_env"]


def make_vec_env(
    scenario: str | os.PathLike[str] = "gaplock",
    n_envs: int = 1,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
) -> "VecEnv":
    """An SB3 VecEnv of ``n_envs`` worlds, with a row for each learning car of each.

    ``scenario`` is a built-in name or a file. ``overrides`` has dotted keys, as ``--set`` does.
    """
    from f110_sb3.envs.vec_env import ArenaVecEnv
    from f110_sb3.scenario.load import load_scenario

    if not hasattr(n_envs, "__index__") or not 1 <= n_envs <= limits.ENVS:
        raise UserError(f"n_envs must be from 1 to the limit of {limits.ENVS:,}, not {n_envs!r}")
    return ArenaVecEnv(load_scenario(scenario, overrides), int(n_envs), seed, render_mode)


def parallel_env(
    scenario: str | os.PathLike[str] = "gaplock",
    overrides: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
) -> "ParallelEnv":
    """A PettingZoo ``ParallelEnv`` in which the caller drives every car."""
    from f110_sb3.envs.parallel import ArenaParallelEnv
    from f110_sb3.scenario.load import load_scenario

    return ArenaParallelEnv(load_scenario(scenario, overrides), render_mode)


def _gymnasium_env(
    scenario: str | os.PathLike[str] = "gaplock",
    overrides: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
) -> gymnasium.Env[Any, Any]:
    from f110_sb3.envs.opponents import OpponentWrapper
    from f110_sb3.scenario.load import load_scenario

    return OpponentWrapper(load_scenario(scenario, overrides), render_mode)


_gymnasium_env.metadata = {"render_modes": ["rgb_array", "human"]}  # type: ignore[attr-defined]
gymnasium.register("F110Gaplock-v0", "f110_sb3:_gymnasium_env")
