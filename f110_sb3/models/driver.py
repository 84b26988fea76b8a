"""Trained policies as batched drivers, so that they can drive any car."""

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


class ObservingDriver:
    """A batched driver that observes and acts as the scenario says that its car does."""

    def setup(self, state: State) -> None:
        self._equip(state, state.agent, state.vehicle)

    def _equip(self, state: State, agent: Agent, vehicle: Vehicle) -> None:
        self.source = f"the policy of {state.name}"
        self.observer = Observer(state, agent)
        self.decoder = Decoder(agent, vehicle)
        self._observing = Pipeline(self.observer.steps(state.due), KernelThreads(state.n, 1))

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {f"observation/{name}": rows for name, rows in self.observer.state_arrays().items()}

    def reset(self, ids: NDArray) -> None:
        self.observer.reset(ids)

    def actions(self, ids: NDArray, observations: NDArray) -> object:
        """An action for each of the worlds ``ids``."""
        raise NotImplementedError

    def act(self, state: State) -> NDArray:
        commands = np.zeros((state.n, 2))
        if len(ids := state.due.nonzero()[0]):
            self._observing.run()
            chosen = np.empty((len(ids), 2))
            actions = self.actions(ids, self.observer.frames[ids])
            self.decoder.decode(actions, (len(ids),), chosen, self.source)
            commands[ids] = chosen
        return commands


class PolicyDriver(ObservingDriver):
    """Drives with a trained network, and keeps its memory for each world."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def setup(self, state: State) -> None:
        super().setup(state)
        self.memory = self.policy.new_memory(state.n)

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {**super().state_arrays(), "memory": np.moveaxis(self.memory, 2, 0)}

    def reset(self, ids: NDArray) -> None:
        super().reset(ids)
        self.memory[:, :, ids] = 0.0

    def actions(self, ids: NDArray, observations: NDArray) -> object:
        actions, self.memory[:, :, ids] = self.policy.act(observations, self.memory[:, :, ids])
        return actions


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
