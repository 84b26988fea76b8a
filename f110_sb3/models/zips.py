"""Opening model zips without unpickling, and without running code that they name.

SB3's own ``load`` does both, and reseeds the global generators. Here the network is built from
plain data and given the saved tensors.
"""

import copy
import json
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pydantic import ValidationError
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from f110_sb3.config import algorithms, paths, trust
from f110_sb3.config.lookup import find_part, is_plugin, load_object
from f110_sb3.config.origin import reopen_manifest
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import dig
from f110_sb3.envs.driven import with_state
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.models.build import build_model
from f110_sb3.models.external.saved import SavedModel
from f110_sb3.models.external.training import ExternalTraining
from f110_sb3.models.manifest import Manifest, read_member, read_tensors, reading, restore_maps
from f110_sb3.models.params import algorithm_class, check_params
from f110_sb3.models.policy import ATTRIBUTE, Policy, describe_spaces, stacked
from f110_sb3.task.observations import OBSERVATION_TERMS

_TRAINING_ONLY = ("buffer_size", "device", "train_freq", "updates_per_transition", "verbose")


class _Spaces(gymnasium.Env[Any, Any]):
    def __init__(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> None:
        self.observation_space = observation
        self.action_space = action


class ModelZip:
    """A model zip, ours or from elsewhere, opened as data."""

    def __init__(
        self,
        path: Path,
        allow_plugins: bool = False,
        algorithm: str | None = None,
        vecnormalize: Path | None = None,
    ) -> None:
        """``algorithm`` and ``vecnormalize`` are for a zip that was trained elsewhere."""
        self.path = path
        shipped = paths.portable(path).startswith(paths.ZOO_PREFIX)
        self.allowed = shipped or (allow_plugins and trust.is_permitted(path))
        self.manifest: Manifest | None = None
        with reading(path) as archive:
            data = dict(json.loads(read_member(archive, "data")))
            self.weights = read_tensors(archive, "policy")
            if ATTRIBUTE in data:
                manifest, self._stored_paths = reopen_manifest(data[ATTRIBUTE], path)
                self.manifest = Manifest.model_validate(manifest)
                self.agent: dict[str, Any] = self.manifest.scenario["agents"][self.manifest.agent]
        self._saved = SavedModel(path, data)
        self._given = algorithm and algorithms.canonical(algorithm)
        if self.manifest and self._given not in (None, self.manifest.algorithm):
            raise UserError(f"{path} was trained with {self.manifest.algorithm}, not {algorithm}")
        self.external: ExternalTraining | None = None
        # A manifest survives a stock load and save, and is stale if the model learned in between.
        if self.manifest is None or self.manifest.timesteps != data.get("num_timesteps"):
            self.external = ExternalTraining(self._saved, vecnormalize)
        elif vecnormalize is not None:
            raise UserError(f"{path} holds its own normalisation. Leave out --vecnormalize.")

    @property
    def algorithm(self) -> str:
        name = self._given or (self.manifest and self.manifest.algorithm) or self._saved.algorithm()
        if not name:
            raise UserError(
                f"{self.path} was not written by f110-sb3, and its policy is of no stock "
                "algorithm. Give --algo."
            )
        with trust.reading(self.path, self.allowed or bool(self._given)):
            if is_plugin(name):
                load_object(name)
            known = algorithms.is_learner(name)
        if not known:
            raise UserError(f"unknown algorithm '{name}'. {suggest(name, algorithms.names())}")
        return str(name)

    def trusting(self) -> AbstractContextManager[None]:
        """Build what the zip describes inside this. Its code runs only if the user allowed it."""
        return trust.reading(self.path, self.allowed)

    def learner(self) -> tuple[Agent, Vehicle]:
        """How the policy's car observed and acted in training."""
        assert self.manifest is not None
        needed = copy.deepcopy({k: v for k, v in self.agent.items() if k != "reward"})
        with self.trusting():
            for name, term in needed.get("observation", {}).items():
                find_part(term.get("type") or name, OBSERVATION_TERMS, "observation term")
        try:
            shared = self.manifest.scenario["environment"]["vehicle_params"]
            vehicle = Vehicle.model_validate(shared | needed["vehicle_params"])
            return Agent.model_validate(needed), vehicle
        except (ValidationError, KeyError) as error:
            raise UserError(f"{self.path} was not trained on the F1TENTH simulator") from error

    def warn_of_differences(self, environment: Environment, agent: Agent, name: str) -> None:
        """Warn of changes that leave the spaces alone but change what the numbers mean."""
        assert self.manifest is not None
        trained = self.manifest.scenario["environment"]
        period = trained["timestep"] * trained["action_repeat"]
        then = self.agent["action"]["decision_rate"] or 1 / period
        now = agent.action.rate(environment)
        if abs(now / then - 1) > 0.02:
            warn(
                f"{self.path} was trained at {then:g} decisions a second and now makes {now:g}. "
                f"To keep its rate, set agents.{name}.action.decision_rate={then:g}"
            )
        for key in ("fov", "offset"):
            before = dig(self.agent, ("lidar", key))
            if before is None:
                before = trained[f"lidar_{key}"]
            after = getattr(agent.lidar, key)
            if after is None:
                after = getattr(environment, f"lidar_{key}")
            if before != after:
                warn(f"{self.path} was trained with lidar_{key} {before}")

    def scenario_data(self) -> dict[str, Any]:
        """The scenario. A map that has moved or changed is unpacked."""
        assert self.manifest is not None
        data = copy.deepcopy(self.manifest.scenario)
        self._stored_paths.warn_of_changes(data, f"{self.path} was trained")
        for name in restore_maps(self.path, self.manifest.maps, data["environment"]):
            if Path(name).is_file():
                warn(f"the map {name} has changed since {self.path} was trained on its own copy")
        return data

    def params(self) -> dict[str, Any]:
        """The parameters that shape the network."""
        algorithm = self.algorithm
        problems = Problems(lambda key: f"{self.path} (as {algorithm})")
        with trust.command(self._given), self.trusting():
            if self.manifest is not None:
                params = copy.deepcopy(self.agent["params"])
            else:
                params = self._saved.params(algorithm_class(algorithm))
            check_params(problems, (), algorithm, params)
        problems.raise_any()
        return dict(params)

    def normalization(self, observation: spaces.Space[Any]) -> dict[str, Any] | None:
        """The statistics that the network expects ``observation`` to be normalised with."""
        if self.external is not None:
            return self.external.normalization(observation)
        return self.manifest.normalization if self.manifest else None

    def policy(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> Policy:
        state_size = self.manifest.state_size if self.manifest else 0
        if state_size and isinstance(observation, spaces.Box):
            observation = with_state(observation, spaces.Box(-np.inf, np.inf, (state_size,)))
        frames = self.external.frames(observation) if self.external else 1
        size = spaces.flatdim(observation)
        inputs = observation if frames == 1 else spaces.Box(-np.inf, np.inf, (frames * size,))
        self.check_spaces(inputs, action)
        model = self._empty_model(inputs, action, state_size)
        self._load_weights(model)
        if self.external is not None:
            self.external.check_bounds(observation, action)
        policy = Policy(model.policy, self.normalization(observation))
        return policy if frames == 1 else stacked(policy, frames, size)

    def _empty_model(
        self, observation: spaces.Space[Any], action: spaces.Space[Any], state_size: int
    ) -> BaseAlgorithm:
        params = {key: value for key, value in self.params().items() if key not in _TRAINING_ONLY}
        if issubclass(algorithm_class(self.algorithm), OffPolicyAlgorithm):
            params["buffer_size"] = 1
        env = DummyVecEnv([lambda: _Spaces(observation, action)])
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            # SB3 warns about batch sizes, which do not matter to a model that will not train.
            return build_model(self.algorithm, params, env, None, state_size, training=False)

    def check_spaces(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> None:
        wanted = describe_spaces(observation, action)
        if self.manifest is not None and self.manifest.spaces != wanted:
            raise UserError(
                f"{self.path} does not fit the scenario: it was trained with "
                f"{self.manifest.spaces}, and the scenario has {wanted}. Use its own observation "
                "and action settings."
            )

    def load_into(self, model: BaseAlgorithm) -> None:
        self.check_spaces(model.observation_space, model.action_space)
        self._load_weights(model)
        if self.external is not None:
            self.external.check_bounds(model.observation_space, model.action_space)

    def _load_weights(self, model: BaseAlgorithm) -> None:
        try:
            model.policy.load_state_dict(self.weights)
        except (RuntimeError, TypeError) as error:
            reason = str(error).split("\n")[:2][-1].strip()[:200]
            raise UserError(
                f"{self.path} does not fit a {type(model).__name__} network for "
                f"{describe_spaces(model.observation_space, model.action_space)}. Check the "
                f"algorithm, the layer sizes and the scenario's observation. ({reason})"
            ) from error
