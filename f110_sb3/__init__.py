"""Find out how an F1TENTH driving controller can be made to fail.

The names in ``__all__`` and the Gymnasium id ``F110Gaplock-v0`` are the public Python interface.
Each verb of the command line is a function of the same name, whose keywords are its flags. Each
name is imported when it is first used, so that importing the package stays quick.
"""

import importlib
from typing import TYPE_CHECKING

import gymnasium

from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.api.attack import attack
    from f110_sb3.api.audit import audit
    from f110_sb3.api.check import check
    from f110_sb3.api.compare import compare
    from f110_sb3.api.convert import convert
    from f110_sb3.api.environments import make_vec_env, parallel_env
    from f110_sb3.api.evaluate import evaluate
    from f110_sb3.api.explain import explain
    from f110_sb3.api.export import export
    from f110_sb3.api.falsify import falsify
    from f110_sb3.api.grid import grid
    from f110_sb3.api.harden import harden
    from f110_sb3.api.opponents import OpponentWrapper
    from f110_sb3.api.policy import load_policy
    from f110_sb3.api.record import record
    from f110_sb3.api.replay import replay
    from f110_sb3.api.stress import stress
    from f110_sb3.api.tracks import tracks
    from f110_sb3.api.train import train
    from f110_sb3.api.tune import tune

__version__ = "0.3.0"
__all__ = [
    "OpponentWrapper",
    "UserError",
    "attack",
    "audit",
    "check",
    "compare",
    "convert",
    "evaluate",
    "explain",
    "export",
    "falsify",
    "grid",
    "harden",
    "load_policy",
    "make_vec_env",
    "parallel_env",
    "record",
    "replay",
    "stress",
    "tracks",
    "train",
    "tune",
]

# As `--help` lists them. Each is defined in api/VERB.py.
VERBS = {
    "Test a controller": ("check", "stress", "attack", "falsify", "explain", "replay"),
    "Train with Stable-Baselines3": ("train", "tune", "grid", "harden"),
    "Measure and show a policy": ("evaluate", "audit", "compare", "record", "export"),
    "Make inputs": ("tracks", "convert"),
}
_OTHER_MODULES = {
    "OpponentWrapper": "api.opponents",
    "load_policy": "api.policy",
    "make_vec_env": "api.environments",
    "parallel_env": "api.environments",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'f110_sb3' has no attribute '{name}'")
        module = _OTHER_MODULES.get(name, f"api.{name}")
        return getattr(importlib.import_module(f"f110_sb3.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _gymnasium_env(**settings: object) -> object:
    """Stored Gymnasium specs name this function."""
    return importlib.import_module("f110_sb3.api.environments").gymnasium_env(**settings)


_gymnasium_env.metadata = {"render_modes": ["rgb_array", "human"]}  # type: ignore[attr-defined]
gymnasium.register(
    "F110Gaplock-v0",
    entry_point="f110_sb3:_gymnasium_env",
    vector_entry_point="f110_sb3.api.environments:vector_env",
)
