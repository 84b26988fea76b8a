"""Trained policies as drivers, so that they take any seat on the batched path."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config import paths
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.errors import UserError
from f110_sb3.models.policy import Policy
from f110_sb3.models.zips import ModelZip
from f110_sb3.task.actions import Decoder
from f110_sb3.task.observations import Observer
from f110_sb3.task.state import State


class PolicyDriver:
    """Observes and acts as the scenario says that its car does."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def setup(self, state: State) -> None:
        self._equip(state, state.agent, state.vehicle)
        self.memory = self.policy.new_memory(state.n)

    def _equip(self, state: State, agent: Agent, vehicle: Vehicle) -> None:
        self.observer, self.decoder = Observer(state, agent), Decoder(agent, vehicle)

    def reset(self, ids: NDArray) -> None:
        self.observer.reset(ids)
        self.memory[:, :, ids] = 0.0

    def act(self, state: State) -> NDArray:
        due = state.due
        if not due.any():
            return state.command
        actions, memory = self.policy.act(self.observer.observe(), self.memory)
        np.copyto(self.memory, memory, where=due[:, None])
        return self.decoder.decode(actions, (state.n,), f"the policy of {state.name}")


class ZipDriver(PolicyDriver):
    """A model zip, observing and acting as it was trained to."""

    def __init__(self, path: str, allow_plugins: bool = False) -> None:
        self._path, self._allow_plugins = path, allow_plugins

    def setup(self, state: State) -> None:
        path: Path = paths.require(self._path, "model zip")
        archive = ModelZip(path, self._allow_plugins)
        if archive.manifest is None or archive.manifest.scenario["training"]["wrappers"]:
            raise UserError(
                f"{path}: only a zip of ours, trained without wrappers, can drive a car"
            )
        self._equip(state, *archive.learner())
        archive.warn_of_differences(state.environment, state.agent, state.name)
        self.policy = archive.policy(self.observer.space, self.decoder.space)
        self.memory = self.policy.new_memory(state.n)
