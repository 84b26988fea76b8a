"""Opening model zips without unpickling, and without running code that they name.

SB3's own ``load`` does both, and reseeds the global generators. Here the network is built from
plain data and given the saved tensors.
"""

import copy
import io
import json
import pickle
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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

from f110_sb3 import limits
from f110_sb3.config import algorithms, gate, paths
from f110_sb3.config.layers import dig
from f110_sb3.config.lookup import find_part
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.environment import Environment, MapOptions
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.yaml_io import dump_yaml, read_yaml
from f110_sb3.envs.vec_env import with_state
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.models.build import build_model
from f110_sb3.models.manifest import ATTRIBUTE, ZIP_FORMAT, Manifest, describe_spaces
from f110_sb3.models.params import algorithm_class, check_params
from f110_sb3.models.policy import Policy
from f110_sb3.sim.maps.load import load_track
from f110_sb3.sim.maps.track import digest_of
from f110_sb3.storage import atomic, cache_dir, check_format
from f110_sb3.task.observation_terms import OBSERVATION_TERMS

_TRAINING_ONLY = ("buffer_size", "device", "train_freq", "updates_per_transition", "verbose")


@contextmanager
def reading(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip, turning every kind of damage found while it is open into one plain error."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path}: its weights hold more than tensors, so it is not opened"
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path} is not a whole SB3 model zip: it is truncated, damaged or another kind of "
            f"file ({str(error)[:120]}). Copy it again, or use a checkpoint of its run."
        ) from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > limits.ZIP_MEMBER_BYTES:
        raise UserError(f"{archive.filename}: {name} is over {limits.ZIP_MEMBER_BYTES:,} bytes")
    return archive.read(name)


def read_tensors(archive: zipfile.ZipFile, name: str) -> Any:
    return torch.load(io.BytesIO(_member(archive, f"{name}.pth")), "cpu", weights_only=True)


class _Spaces(gymnasium.Env[Any, Any]):
    def __init__(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> None:
        self.observation_space, self.action_space = observation, action


class ModelZip:
    def __init__(
        self, path: Path, allow_plugins: bool = False, algorithm: str | None = None
    ) -> None:
        """``algorithm`` is needed only for a zip without a manifest."""
        self.path = path
        shipped = paths.portable(path).startswith(paths.ZOO_PREFIX)
        self.allowed = shipped or (allow_plugins and gate.is_permitted(path))
        self.manifest: Manifest | None = None
        with reading(path) as archive:
            self._data = dict(json.loads(_member(archive, "data")))
            self.weights = read_tensors(archive, "policy")
            if ATTRIBUTE in self._data:
                check_format(dig(self._data, (ATTRIBUTE, "format")), ZIP_FORMAT, path)
                self.manifest = Manifest.model_validate(self._data[ATTRIBUTE])
                self.agent: dict[str, Any] = self.manifest.scenario["agents"][self.manifest.agent]
        self._given = algorithm and algorithms.canonical(algorithm)
        if self.manifest and self._given not in (None, self.manifest.algorithm):
            raise UserError(f"{path} was trained with {self.manifest.algorithm}, not {algorithm}")

    @property
    def algorithm(self) -> str:
        name = self._given or (self.manifest and self.manifest.algorithm)
        if not name:
            raise UserError(
                f"{self.path} was not written by f110-sb3, so it names neither its algorithm nor "
                "its scenario. Give --algo and --scenario."
            )
        with gate.reading(self.path, self.allowed or bool(self._given)):
            known = algorithms.is_learner(name)
        if not known:
            raise UserError(f"unknown algorithm '{name}'. {suggest(name, algorithms.names())}")
        return str(name)

    def trusting(self) -> AbstractContextManager[None]:
        """Build what the zip describes inside this. Its code runs only if the user allowed it."""
        return gate.reading(self.path, self.allowed)

    def learner(self) -> tuple[Agent, Vehicle]:
        """How the policy's car observed and acted in training."""
        assert self.manifest is not None
        needed = copy.deepcopy({k: v for k, v in self.agent.items() if k != "reward"})
        with self.trusting():
            for name, term in needed.get("observation", {}).items():
                find_part(term.get("type") or name, OBSERVATION_TERMS, "observation term")
        try:
            vehicle = (
                self.manifest.scenario["environment"]["vehicle_params"] | needed["vehicle_params"]
            )
            return Agent.model_validate(needed), Vehicle.model_validate(vehicle)
        except (ValidationError, KeyError) as error:
            raise UserError(f"{self.path} was not trained on the F1TENTH simulator") from error

    def warn_of_differences(self, environment: Environment, agent: Agent, name: str) -> None:
        """Warn of changes that leave the spaces alone but change what the numbers mean."""
        assert self.manifest is not None
        trained = self.manifest.scenario["environment"]
        period = trained["timestep"] * trained["action_repeat"]
        then = self.agent["action"]["decision_rate"] or 1 / period
        now = 1 / (environment.period * agent.action.interval(environment))
        if abs(now / then - 1) > 0.02:
            warn(
                f"{self.path} was trained at {then:g} decisions a second and now makes {now:g}. "
                f"To keep its rate, set agents.{name}.action.decision_rate={then:g}"
            )
        if trained["lidar_fov"] != environment.lidar_fov:
            warn(f"{self.path} was trained with lidar_fov {trained['lidar_fov']}")

    def scenario_data(self) -> dict[str, Any]:
        """The scenario. A map that has moved or changed is unpacked."""
        assert self.manifest is not None
        data = copy.deepcopy(self.manifest.scenario)
        environment = data["environment"]
        for name, packed in self.manifest.maps.items():
            options = MapOptions.model_validate(environment["map_options"])
            if packed.members and not _still_there(name, options, packed.digest):
                unpacked = str(self._unpack(packed.members))
                if environment["map"] == name:
                    environment["map"] = unpacked
                else:
                    pool = environment["map"]["pool"]
                    pool[:] = [unpacked if entry == name else entry for entry in pool]
                if "centerline" in packed.members:
                    environment["map_options"]["centerline"] = None
        return data

    def _unpack(self, members: dict[str, str]) -> Path:
        """Write a packed map into the cache, under names of our own. Returns its YAML file."""
        with reading(self.path) as archive:
            contents = {kind: _member(archive, member) for kind, member in members.items()}
            meta, stem = contents.pop("yaml"), paths.slug(Path(members["yaml"]).stem)
        folder = cache_dir() / "unpacked" / digest_of(meta, *contents.values())[:16]
        path, names = (
            folder / f"{stem}.yaml",
            {"image": "image", "centerline": f"{stem}_centerline.csv"},
        )
        for kind in names.keys() & contents.keys():
            with atomic(folder / names[kind]) as scratch:
                scratch.write_bytes(contents[kind])
        with atomic(path) as scratch:
            scratch.write_bytes(meta)
            scratch.write_text(dump_yaml(read_yaml(scratch) | {"image": "image"}), encoding="utf-8")
        return path

    def params(self) -> dict[str, Any]:
        """The parameters that shape the network."""
        if self.manifest is not None:
            params = copy.deepcopy(self.agent["params"])
        else:
            params = {"policy_kwargs": _plain_policy_kwargs(self._data.get("policy_kwargs") or {})}
            params |= {"use_sde": True} if self._data.get("use_sde") else {}
            head = params["policy_kwargs"].pop("_head", None)
            params |= (
                {"dueling": head["dueling"], "noisy": bool(head["noise_sigma"])} if head else {}
            )
        problems = Problems(lambda key: f"{self.path} (as {self.algorithm})")
        with gate.command(self._given), self.trusting():
            check_params(problems, (), self.algorithm, params)
        problems.raise_any()
        return dict(params)

    def policy(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> Policy:
        state_size = self.manifest.state_size if self.manifest else 0
        if state_size and isinstance(observation, spaces.Box):
            observation = with_state(observation, spaces.Box(-np.inf, np.inf, (state_size,)))
        params = self.params()
        small = (
            {"buffer_size": 1}
            if issubclass(algorithm_class(self.algorithm), OffPolicyAlgorithm)
            else {}
        )
        params = {key: value for key, value in params.items() if key not in _TRAINING_ONLY} | small
        env = DummyVecEnv([lambda: _Spaces(observation, action)])
        self.check_spaces(observation, action)
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            # SB3 warns about batch sizes, which do not matter to a model that will not train.
            model = build_model(self.algorithm, params, env, None, state_size)
        self.load_into(model)
        return Policy(model.policy, self.manifest.normalization if self.manifest else None)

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
        try:
            model.policy.load_state_dict(self.weights)
        except (RuntimeError, TypeError) as error:
            reason = str(error).split("\n")[:2][-1].strip()[:200]
            raise UserError(
                f"{self.path} does not fit a {type(model).__name__} network for "
                f"{describe_spaces(model.observation_space, model.action_space)}. Check the "
                f"algorithm, the layer sizes and the scenario's observation. ({reason})"
            ) from error


def _still_there(name: str, options: MapOptions, digest: str) -> bool:
    try:
        return load_track(name, options).digest == digest
    except UserError:  # moved, or no longer a map: the packed copy takes its place
        return False


def _plain_policy_kwargs(saved: dict[str, Any]) -> dict[str, Any]:
    """Beside its pickle, SB3 writes each value as JSON, or as ``<class 'module.Name'>``."""
    unused = ("optimizer_class", "optimizer_kwargs", "use_sde")
    kwargs = {key: value for key, value in saved.items() if key[0] != ":" and key not in unused}
    for key, value in kwargs.items():
        if isinstance(value, str) and (named := re.fullmatch(r"<class '(.+)\.(\w+)'>", value)):
            kwargs[key] = named[2] if named[1].startswith("torch.nn.") else f"{named[1]}:{named[2]}"
    return kwargs
