"""The table of learning algorithms, which is the folder ``zoo_configs/algorithms``."""

import functools
from typing import Any, Literal

from f110_sb3.config import paths
from f110_sb3.config.ancestry import may_be_learner
from f110_sb3.config.fields import Section
from f110_sb3.config.lookup import STOCK_LEARNERS, is_plugin, load_object
from f110_sb3.config.yaml_io import read_yaml

_OTHER_NAMES = {
    "ppo_lstm": "recurrent_ppo",
    "rec_ppo": "recurrent_ppo",
    "recurrentppo": "recurrent_ppo",
    "qr_dqn": "qrdqn",
    **STOCK_LEARNERS,
}

PARAM_ALIASES = {
    "lr": ("learning_rate",),
    "clip_epsilon": ("clip_range",),
    "entropy_coef": ("ent_coef",),
    "alpha": ("ent_coef",),
    "value_loss_coef": ("vf_coef",),
    "policy_noise": ("target_policy_noise",),
    "noise_clip": ("target_noise_clip",),
    "exploration_noise": ("noise_std",),
    "hidden_dims": ("policy_kwargs", "net_arch"),
    "activation": ("policy_kwargs", "activation_fn"),
}
"""Other spellings of a learner's `params`, and where each belongs."""


class Entry(Section):
    """One file of the table: the class, and its settings for the reference task."""

    implementation: str
    actions: Literal["continuous", "discrete", "both"]
    timesteps: int
    training: dict[str, Any]
    params: dict[str, Any]
    trains_for_strict_wins: bool = False
    """Whether, as an attacker, it is paid in training only for the wins that it survives."""


@functools.cache
def names() -> list[str]:
    return paths.shipped("algorithms")


@functools.cache
def entry(name: str) -> Entry:
    return Entry.model_validate(read_yaml(paths.ZOO / "algorithms" / f"{name}.yaml"))


def canonical(name: str) -> str:
    """A built-in name in its usual spelling. Paths and plug-ins are left alone."""
    if any(mark in name for mark in ":./\\"):
        return name
    name = name.strip().lower().replace("-", "_").removeprefix("sb3_")
    return _OTHER_NAMES.get(name, name)


def _ancestors(name: str) -> set[str]:
    """Names of a plug-in's base classes, which tell what it is without importing torch."""
    if not may_be_learner(name):
        return set()
    return {base.__name__ for base in getattr(load_object(name), "__mro__", ())}


def is_learner(name: object) -> bool:
    return name in names() or (is_plugin(name) and "BaseAlgorithm" in _ancestors(str(name)))


def action_kind(name: str) -> str:
    """``continuous``, ``discrete`` or ``both``. Drivers take either."""
    if name in names():
        return entry(name).actions
    return "discrete" if is_plugin(name) and _ancestors(name) & {"DQN", "QRDQN"} else "both"
