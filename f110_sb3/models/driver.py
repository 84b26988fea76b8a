"""Trained policies as drivers, so that they take any seat on the batched path."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config import paths
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.errors import UserError
from f110_sb3.models.policy import Policy
from f110_sb3.models.zips import ModelZip
from f110_sb3.sim.pipeline import KernelThreads, Pipeline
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
        self.observer = Observer(state, agent)
        self.decoder = Decoder(agent, vehicle)
        self._observing = Pipeline(self.observer.steps(state.due), KernelThreads(state.n, 1))

    def state_arrays(self) -> Mapping[str, NDArray]:
        seen = {f"observation/{name}": rows for name, rows in self.observer.state_arrays().items()}
        return seen | {"memory": np.moveaxis(self.memory, 2, 0)}

    def reset(self, ids: NDArray) -> None:
        self.observer.reset(ids)
        self.memory[:, :, ids] = 0.0

    def act(self, state: State) -> NDArray:
        commands = np.zeros((state.n, 2))
        if len(ids := state.due.nonzero()[0]):
            self._observing.run()
            actions, memory = self.policy.act(self.observer.frames[ids], self.memory[:, :, ids])
            self.memory[:, :, ids] = memory
            chosen = np.empty((len(ids), 2))
            self.decoder.decode(actions, (len(ids),), chosen, f"the policy of {state.name}")
            commands[ids] = chosen
        return commands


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
