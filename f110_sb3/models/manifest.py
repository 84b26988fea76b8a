"""What a zip of ours says about itself, and writing such zips."""

import functools
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from gymnasium import spaces
from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3.config import paths
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import learners, map_names
from f110_sb3.engine.scenario.stored import origin_of
from f110_sb3.models.internals import PATCHED
from f110_sb3.models.policy import normalization_of
from f110_sb3.sim.maps.load import load_track, map_files
from f110_sb3.store.files import atomic
from f110_sb3.store.versions import ZIP

ATTRIBUTE = "f110_sb3"
"""The manifest is this attribute of the model, so it survives a stock load and save."""
_PACKAGES = ("f110-sb3", "stable-baselines3", "sb3-contrib", "torch", "gymnasium", "numpy", "numba")


class Selection(BaseModel):
    """The evaluation that made a model its run's best."""

    first_seed: int
    episodes: int
    success_rate: float
    mean_return: float
    strict_success_rate: float | None = None


class PackedMap(BaseModel):
    digest: str
    members: dict[str, str]
    """The zip member that holds each of the map's files."""


class Manifest(BaseModel):
    format: int = ZIP.version
    algorithm: str
    agent: str
    scenario: dict[str, Any]
    timesteps: int
    spaces: str
    state_size: int = 0
    normalization: dict[str, Any] | None = None
    selection: Selection | None = None
    maps: dict[str, PackedMap] = {}
    versions: dict[str, str] = {}
    origin: dict[str, Any] | None = None
    """Where the zip and the user's files were, so that they are found after a move."""


@functools.cache
def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _PACKAGES}


def describe_spaces(observation: spaces.Space[Any], action: spaces.Space[Any]) -> str:
    kind = "discrete" if isinstance(action, spaces.Discrete) else "continuous"
    return f"{spaces.flatdim(observation)} observations and {spaces.flatdim(action)} {kind} actions"


class ZipWriter:
    """Saves one run's models, each with its manifest and the user's map files."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario.resolved()
        self._agent = f"car_{learners(scenario)[0]}"
        self._origin = origin_of(scenario)
        self._maps: dict[str, PackedMap] = {}
        self._files: dict[str, bytes] = {}
        options = scenario.environment.map_options
        for name in map_names(scenario) if scenario.environment.id is None else ():
            digest = load_track(name, options).digest
            members = {}
            if not name.startswith(paths.ZOO_PREFIX):
                for kind, file in map_files(paths.require(name, "map"), options).items():
                    members[kind] = f"maps/{digest[:16]}/{file.name}"
                    self._files[members[kind]] = file.read_bytes()
            self._maps[name] = PackedMap(digest=digest, members=members)

    @property
    def map_hashes(self) -> dict[str, str]:
        return {name: packed.digest for name, packed in self._maps.items()}

    def save(
        self,
        model: BaseAlgorithm,
        path: Path,
        selection: Selection | None = None,
        add: Callable[[zipfile.ZipFile], None] | None = None,
    ) -> None:
        """``add`` may write further members."""
        manifest = Manifest(
            algorithm=self._scenario["agents"][self._agent]["algorithm"],
            agent=self._agent,
            scenario=self._scenario,
            timesteps=model.num_timesteps,
            spaces=describe_spaces(model.observation_space, model.action_space),
            state_size=getattr(model.policy, "state_size", 0),
            normalization=normalization_of(model),
            selection=selection,
            maps=self._maps,
            versions=versions(),
            origin=self._origin.at(path.parent),
        )
        setattr(model, ATTRIBUTE, manifest.model_dump(mode="json"))
        with atomic(path) as scratch:
            with scratch.open("wb") as file:
                model.save(file, exclude=[*PATCHED, "ep_info_buffer", "ep_success_buffer"])
            with zipfile.ZipFile(scratch, "a") as archive:
                for member, data in self._files.items():
                    archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
                if add is not None:
                    add(archive)
