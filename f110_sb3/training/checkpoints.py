"""Checkpoints: a model zip that also holds everything needed to carry on bit for bit.

The extra state is JSON and ``.npy`` members. Nothing in it is pickled.
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from f110_sb3.errors import UserError, warn
from f110_sb3.models.archive import read_tensors, reading
from f110_sb3.models.manifest import ZipWriter
from f110_sb3.store.chain import Data
from f110_sb3.store.versions import CHECKPOINT

_STATE = "checkpoint/state.json"
_LOOSE_TENSORS = "pytorch_variables"
"""SB3's name for the tensors that belong to no network, such as SAC's entropy coefficient."""


def _write_state(archive: zipfile.ZipFile, state: Data) -> None:
    def store(array: np.ndarray | np.generic) -> object:
        if isinstance(array, np.generic):
            return array.item()
        if array.dtype == object:
            return {"objects": array.tolist()}
        name = f"checkpoint/{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
        return {"npy": name}

    archive.writestr(_STATE, json.dumps(state, default=store))


def _read_state(archive: zipfile.ZipFile) -> Data:
    def load(entry: Data) -> object:
        if entry.keys() == {"objects"}:
            return np.fromiter(entry["objects"], object)
        if entry.keys() == {"npy"}:
            with archive.open(entry["npy"]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        return entry

    return dict(json.loads(archive.read(_STATE), object_hook=load))


def list_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted((folder / "checkpoints").glob("step_*.zip"), reverse=True)


def save_checkpoint(
    folder: Path, writer: ZipWriter, model: BaseAlgorithm, state: Data, keep: int
) -> None:
    path = folder / "checkpoints" / f"step_{model.num_timesteps:012d}.zip"
    writer.save(model, path, add=lambda archive: _write_state(archive, CHECKPOINT.stamped(state)))
    so_far = [other for other in list_checkpoints(folder) if other <= path]
    for old in so_far[keep:]:
        old.unlink()


@dataclass
class Checkpoint:
    path: Path
    state: Data
    """``learner``, ``random``, and ``run``: the batch, the callbacks and the logs."""
    tensors: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """As it is stored, in whichever version."""
        with reading(path) as archive:
            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"bad checksum in {damaged}")
            names = [Path(name).stem for name in archive.namelist() if name.endswith(".pth")]
            tensors = {name: read_tensors(archive, name) for name in names}
            return cls(path, _read_state(archive), tensors)

    def restore_tensors(self, model: BaseAlgorithm) -> None:
        tensors = dict(self.tensors)
        for name, value in (tensors.pop(_LOOSE_TENSORS, None) or {}).items():
            if value is not None:
                recursive_getattr(model, name).data = value.data.to(model.device)
        model.set_parameters(tensors, device=model.device)


def latest_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint, in today's format."""
    for path in list_checkpoints(folder):
        try:
            checkpoint = Checkpoint.read(path)
        except (UserError, OSError) as error:
            warn(f"passing over a damaged checkpoint: {error}")
            continue
        checkpoint.state = CHECKPOINT.upgrade(checkpoint.state, path)
        return checkpoint
    return None
