"""The format of our model zips: reading members safely, the manifest, packed maps, and writing."""

import functools
import io
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3 import limits
from f110_sb3.config import paths
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.yaml_io import dump_yaml, read_yaml
from f110_sb3.engine.scenario.load import learners, map_names
from f110_sb3.engine.scenario.stored import origin_of
from f110_sb3.errors import UserError
from f110_sb3.models.policy import ATTRIBUTE, describe_spaces, normalization_of
from f110_sb3.sim.maps.load import load_track, map_files
from f110_sb3.sim.maps.track import digest_of
from f110_sb3.store.files import atomic, cache_dir, slug
from f110_sb3.store.versions import ZIP

_PACKAGES = ("f110-sb3", "stable-baselines3", "sb3-contrib", "torch", "gymnasium", "numpy", "numba")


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


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > limits.ZIP_MEMBER_BYTES:
        raise UserError(f"{archive.filename}: {name} is over {limits.ZIP_MEMBER_BYTES:,} bytes")
    return archive.read(name)


def read_tensors(archive: zipfile.ZipFile, name: str) -> Any:
    return torch.load(io.BytesIO(read_member(archive, f"{name}.pth")), "cpu", weights_only=True)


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
    """What a zip of ours says about itself."""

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


def save_model(
    model: BaseAlgorithm,
    path: Path,
    add: Callable[[zipfile.ZipFile], None] | None = None,
    statistics: bool = True,
) -> None:
    """Write a zip whole or not at all.

    Args:
        model: The model to save.
        path: The zip.
        add: May write further members.
        statistics: Whether a normalising model also gets the file for ``VecNormalize.load``.
    """
    with ExitStack() as stack:
        normalizer = model.get_vec_normalize_env()
        if statistics and normalizer is not None:
            # Entered first, so that they replace the old ones only once their zip has.
            prefix = "" if path.stem == "best_model" else f"{path.stem}_"
            scratch = stack.enter_context(atomic(path.with_name(f"{prefix}vecnormalize.pkl")))
            normalizer.save(str(scratch))
        scratch = stack.enter_context(atomic(path))
        with scratch.open("wb") as file:
            model.save(file, exclude=["ep_info_buffer", "ep_success_buffer"])
        if add is not None:
            with zipfile.ZipFile(scratch, "a") as archive:
                add(archive)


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
        """``add`` writes a checkpoint's members. These include any normalisation statistics."""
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

        def add_members(archive: zipfile.ZipFile) -> None:
            for member, data in self._files.items():
                archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
            if add is not None:
                add(archive)

        save_model(model, path, add_members, statistics=add is None)


def restore_maps(
    zip_path: Path, maps: dict[str, PackedMap], environment: dict[str, Any]
) -> dict[str, str]:
    """Point ``environment`` at an unpacked copy of each map that is no longer as it was.

    Returns the copy of each such map.
    """
    copies = {}
    for name, packed in maps.items():
        options = MapOptions.model_validate(environment["map_options"])
        if not packed.members or _still_there(name, options, packed.digest):
            continue
        unpacked = copies[name] = str(_unpack(zip_path, packed.members))
        if environment["map"] == name:
            environment["map"] = unpacked
        else:
            pool = environment["map"]["pool"]
            pool[:] = [unpacked if entry == name else entry for entry in pool]
        if "centerline" in packed.members:
            environment["map_options"]["centerline"] = None
    return copies


def _still_there(name: str, options: MapOptions, digest: str) -> bool:
    try:
        return load_track(name, options).digest == digest
    except UserError:  # moved, or no longer a map: the packed copy takes its place
        return False


def _unpack(zip_path: Path, members: dict[str, str]) -> Path:
    """Write a packed map into the cache, under names of our own. Returns its YAML file."""
    with reading(zip_path) as archive:
        contents = {kind: read_member(archive, member) for kind, member in members.items()}
        description = contents.pop("yaml")
    stem = slug(Path(members["yaml"]).stem)
    folder = cache_dir() / "unpacked" / digest_of(description, *contents.values())[:16]
    names = {"image": "image", "centerline": f"{stem}_centerline.csv"}
    for kind in names.keys() & contents.keys():
        with atomic(folder / names[kind]) as scratch:
            scratch.write_bytes(contents[kind])
    path = folder / f"{stem}.yaml"
    with atomic(path) as scratch:
        scratch.write_bytes(description)
        scratch.write_text(dump_yaml(read_yaml(scratch) | {"image": "image"}), encoding="utf-8")
    return path
