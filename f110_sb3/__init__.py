"""Find out how an F1TENTH driving controller can be made to fail.

The names in ``__all__`` and the Gymnasium id ``F110Gaplock-v0`` are the public Python interface.
Each function is imported when it is first used, so that importing the package stays quick.
"""

import importlib
from typing import TYPE_CHECKING

import gymnasium

from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.api.attack import attack
    from f110_sb3.api.audit import audit
    from f110_sb3.api.environments import make_vec_env, parallel_env
    from f110_sb3.api.evaluate import evaluate
    from f110_sb3.api.falsify import falsify
    from f110_sb3.api.policy import load_policy
    from f110_sb3.api.train import train

__version__ = "0.2.0"
__all__ = [
    "UserError",
    "attack",
    "audit",
    "evaluate",
    "falsify",
    "load_policy",
    "make_vec_env",
    "parallel_env",
    "train",
]

_MODULES = {
    "attack": "attack",
    "audit": "audit",
    "evaluate": "evaluate",
    "falsify": "falsify",
    "load_policy": "policy",
    "make_vec_env": "environments",
    "parallel_env": "environments",
    "train": "train",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'f110_sb3' has no attribute '{name}'")
        return getattr(importlib.import_module(f"f110_sb3.api.{_MODULES[name]}"), name)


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
