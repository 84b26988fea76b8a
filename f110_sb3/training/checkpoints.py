"""Checkpoints: a model zip that also holds everything needed to carry on bit for bit.

That is the learner's counters and buffers, and every random generator. ``batch_state`` adds the
worlds. The extra state is JSON and ``.npy`` members, and nothing in it is pickled.
"""

import json
import random
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import recursive_getattr

from f110_sb3.errors import UserError, warn
from f110_sb3.models import internals
from f110_sb3.models.manifest import ZipWriter, read_tensors, reading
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


def _buffer_state(buffer: ReplayBuffer) -> Data:
    """Only the filled rows: an empty buffer's arrays are already full size."""
    state: Data = {}
    for name, value in vars(buffer).items():
        if isinstance(value, np.ndarray) and len(value) == buffer.buffer_size:
            state[name] = value[: buffer.size() + 1]
        elif isinstance(value, np.ndarray | bool | int | float):
            state[name] = value
    return state


def _restore_buffer(buffer: ReplayBuffer, state: Data) -> None:
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            getattr(buffer, name)[: len(value)] = value
        else:
            setattr(buffer, name, value)


def _statistics(model: BaseAlgorithm) -> dict[str, RunningMeanStd]:
    normalizer = model.get_vec_normalize_env()
    if normalizer is None:
        return {}
    present = vars(normalizer)
    return {name: present[name] for name in ("obs_rms", "ret_rms") if name in present}


def capture_learner(model: BaseAlgorithm) -> Data:
    state: Data = {
        "attributes": internals.progress(model),
        "statistics": {name: vars(moments) for name, moments in _statistics(model).items()},
    }
    if (normalizer := model.get_vec_normalize_env()) is not None:
        state["returns"] = normalizer.returns
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        state["buffer"] = _buffer_state(buffer)
    if (lstm := internals.lstm_states(model)) is not None:
        state["lstm"] = lstm
    return state


def restore_learner(model: Any, state: Data) -> None:
    """The replay buffer is taken out of ``state``, so that memory never holds it twice."""
    internals.set_progress(model, state["attributes"])
    for name, moments in _statistics(model).items():
        vars(moments).update(state["statistics"][name])
    if "returns" in state:
        model.get_vec_normalize_env().returns = state["returns"]
    if "buffer" in state:
        _restore_buffer(model.replay_buffer, state.pop("buffer"))
    if "lstm" in state:
        internals.set_lstm_states(model, state["lstm"])


def capture_randomness(model: BaseAlgorithm, rollout_begun: bool) -> Data:
    """``rollout_begun`` says that SB3 has already drawn the next rollout's exploration noise."""
    state: Data = {
        "python": list(random.getstate()[1]),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state().numpy(),
        "cuda": None,
        "actions": model.action_space.np_random.bit_generator.state,
        "noise": [noise.noise_prev for noise in internals.remembering_noises(model)],
        "exploration": {},
    }
    if model.device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(model.device).numpy()
    if rollout_begun:
        state["exploration"] = internals.exploration_matrices(model)
    return state


def restore_randomness(model: BaseAlgorithm, state: Data) -> None:
    random.setstate((random.getstate()[0], tuple(state["python"]), None))
    np.random.set_state(state["numpy"])
    torch.set_rng_state(torch.from_numpy(state["torch"].copy()))
    if state["cuda"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(torch.from_numpy(state["cuda"].copy()), model.device)
    model.action_space.np_random.bit_generator.state = state["actions"]
    for noise, previous in zip(internals.remembering_noises(model), state["noise"], strict=True):
        noise.noise_prev = previous
    internals.set_exploration_matrices(model, state["exploration"])
