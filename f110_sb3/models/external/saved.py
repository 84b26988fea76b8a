"""What the ``data`` member of any SB3 zip says about its model."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from f110_sb3.config import algorithms
from f110_sb3.config.layers import leaves
from f110_sb3.errors import UserError
from f110_sb3.models.external import safe_unpickle
from f110_sb3.models.params import unwrapped

_BY_POLICY = {
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    "sb3_contrib.ars.policies": "ars",
    "sb3_contrib.common.maskable.policies": "maskable_ppo",
    "sb3_contrib.common.recurrent.policies": "recurrent_ppo",
    "sb3_contrib.crossq.policies": "crossq",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.tqc.policies": "tqc",
    "f110_sb3.models.rainbow": "rainbow",
}
"""The algorithm that goes with the module of a policy's class."""
_ACTOR_CRITIC = "stable_baselines3.common.policies"
_TRAINING_ONLY = ("optimizer_class", "optimizer_kwargs", "use_sde", "sde_net_arch")
_STOCK_MODULES = ("torch.nn.", "stable_baselines3.")


@dataclass(frozen=True)
class Bounds:
    """The limits of a Box, flattened."""

    low: NDArray
    high: NDArray

    @classmethod
    def of(cls, space: spaces.Box) -> "Bounds":
        return cls(space.low.ravel(), space.high.ravel())

    @property
    def size(self) -> int:
        return len(self.low)

    def matches(self, other: "Bounds") -> bool:
        if self.size != other.size:
            return False
        return np.allclose(self.low, other.low) and np.allclose(self.high, other.high)

    def contains(self, rows: NDArray) -> bool:
        return bool(((rows >= self.low - 1e-4) & (rows <= self.high + 1e-4)).all())

    def repeated(self, count: int) -> "Bounds":
        """As ``VecFrameStack`` states them: each limit ``count`` times in a row."""
        return Bounds(np.repeat(self.low, count), np.repeat(self.high, count))

    def tiled(self, count: int) -> "Bounds":
        """As they really are for ``count`` frames."""
        return Bounds(np.tile(self.low, count), np.tile(self.high, count))


class SavedModel:
    def __init__(self, path: Path, data: dict[str, Any]) -> None:
        self.path = path
        self._data = data

    def value(self, key: str) -> Any:
        """One attribute of the model as plain data."""
        entry = self._data.get(key)
        if isinstance(entry, dict) and ":serialized:" in entry:
            return safe_unpickle.load(
                base64.b64decode(entry[":serialized:"]), f"{self.path}: {key}"
            )
        return entry

    def bounds(self, key: str) -> Bounds | None:
        """Those of ``observation_space`` or ``action_space``, if it is a Box."""
        space = self.value(key)
        if not isinstance(space, safe_unpickle.Record) or not space.name.endswith(":Box"):
            return None
        return Bounds(space.attribute("low").ravel(), space.attribute("high").ravel())

    def algorithm(self) -> str | None:
        """The stock algorithm that the policy belongs to, if any does."""
        module = str(self.value("policy_class")).partition(":")[0]
        if module != _ACTOR_CRITIC:
            name = _BY_POLICY.get(module)
        elif "clip_range" in self._data:
            name = "ppo"
        elif "cg_max_steps" in self._data:
            name = "trpo"
        else:
            name = "a2c"
        return name and algorithms.canonical(name)

    def params(self, cls: type[BaseAlgorithm]) -> dict[str, Any]:
        """The `params` from which ``cls`` builds the same network."""
        params: dict[str, Any] = {"policy": self._policy_name(cls)}
        kwargs = self._policy_kwargs()
        layers = unwrapped(kwargs.get("net_arch"))
        if isinstance(layers, dict) and not issubclass(cls, OffPolicyAlgorithm):
            kwargs["net_arch"] = {"pi": [], "vf": []} | layers
        if self._data.get("use_sde"):
            params["use_sde"] = True
        if head := kwargs.pop("_head", None):  # Rainbow's
            params["dueling"] = head["dueling"]
            params["noisy"] = bool(head["noise_sigma"])
        return params | {"policy_kwargs": kwargs}

    def _policy_name(self, cls: type[BaseAlgorithm]) -> str:
        saved = self.value("policy_class")
        for name, policy in cls.policy_aliases.items():
            if saved == f"{policy.__module__}:{policy.__name__}":
                return name
        if stock := self.algorithm():
            raise UserError(
                f"{self.path} does not fit {cls.__name__}: it holds a policy of {stock}. "
                "Leave out --algo."
            )
        raise UserError(
            f"{self.path} has a policy class of its own, which may act otherwise than its weights "
            f"do in {cls.__name__}'s. Subclass {cls.__name__} in a file, with that class in its "
            "policy_aliases, and give --algo file.py:Name."
        )

    def _policy_kwargs(self) -> dict[str, Any]:
        saved = self.value("policy_kwargs") or {}
        kwargs = {key: value for key, value in saved.items() if key not in _TRAINING_ONLY}
        for key, value in leaves(kwargs):
            if isinstance(value, safe_unpickle.Record):
                raise UserError(
                    f"{self.path}: policy_kwargs.{key[0]} is pickled code, such as a lambda, a "
                    "partial or a class of the training script, and that is never run. Make it a "
                    "class in a module that can be imported, and save the model again."
                )
        for key, value in kwargs.items():
            if isinstance(value, str) and value.startswith(_STOCK_MODULES):
                kwargs[key] = value.rpartition(":")[2]
        return kwargs
