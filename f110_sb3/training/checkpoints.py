"""Checkpoints: a model zip that also holds everything needed to carry on bit for bit.

The extra state is JSON and ``.npy`` members. Nothing in it is pickled.
"""

import json
import random
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import recursive_getattr

from f110_sb3.errors import UserError, warn
from f110_sb3.models.manifest import ZipWriter
from f110_sb3.models.zips import read_tensors, reading
from f110_sb3.storage import check_format
from f110_sb3.task import memory

CHECKPOINT_FORMAT = 1
_STATE = "checkpoint/state.json"
_ATTRIBUTES = (
    *("num_timesteps", "_n_updates", "_episode_num", "_n_calls", "_current_progress_remaining"),
    *("exploration_rate", "_last_obs", "_last_original_obs", "_last_episode_starts"),
)


def _buffer_state(buffer: Any) -> dict[str, Any]:
    """Only the filled rows: an empty buffer's arrays are already full size."""
    state: dict[str, Any] = {}
    for name, value in vars(buffer).items():
        if isinstance(value, np.ndarray):
            state[name] = value[: buffer.size() + 1] if len(value) == buffer.buffer_size else value
        elif isinstance(value, bool | int | float):
            state[name] = value
    return state


def _statistics(model: Any) -> dict[str, Any]:
    normalizer = model.get_vec_normalize_env()
    named = (
        {name: vars(normalizer).get(name) for name in ("obs_rms", "ret_rms")} if normalizer else {}
    )
    return {name: moments for name, moments in named.items() if moments is not None}


def _noises(model: Any) -> list[Any]:
    noise = model.action_noise
    return [one for one in getattr(noise, "noises", [noise]) if hasattr(one, "noise_prev")]


def _learner_state(model: Any) -> dict[str, Any]:
    state = {
        "attributes": {n: memory.capture(vars(model)[n]) for n in _ATTRIBUTES if n in vars(model)}
    }
    state["statistics"] = {name: memory.capture(vars(m)) for name, m in _statistics(model).items()}
    more: dict[str, Any] = {"noise": [noise.noise_prev for noise in _noises(model)]}
    if (normalizer := model.get_vec_normalize_env()) is not None:
        more["returns"] = normalizer.returns
    if getattr(model, "replay_buffer", None) is not None:
        more["buffer"] = _buffer_state(model.replay_buffer)
    if (lstm := getattr(model, "_last_lstm_states", None)) is not None:
        more["lstm"] = [[tensor.cpu().numpy() for tensor in pair] for pair in lstm]
    return state | more


def _random_state(model: Any) -> dict[str, Any]:
    cuda = torch.cuda.get_rng_state(model.device).numpy() if model.device.type == "cuda" else None
    return {
        "python": list(random.getstate()[1]),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state().numpy(),
        "cuda": cuda,
        "actions": model.action_space.np_random.bit_generator.state,
    }


def _write_state(archive: zipfile.ZipFile, state: dict[str, Any]) -> None:
    def store(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        name = f"checkpoint/{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
        return {"npy": name}

    archive.writestr(_STATE, json.dumps(state, default=store))


def _listing(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted((folder / "checkpoints").glob("step_*.zip"), reverse=True)


def save_checkpoint(
    folder: Path, writer: ZipWriter, model: Any, run: dict[str, Any], keep: int
) -> None:
    """``run`` is the state of everything outside the model: env, callbacks and logs."""
    state = {"format": CHECKPOINT_FORMAT, "run": run, "learner": _learner_state(model)}
    state["random"] = _random_state(model)
    path = folder / "checkpoints" / f"step_{model.num_timesteps:012d}.zip"
    writer.save(model, path, add=lambda archive: _write_state(archive, state))
    for old in [other for other in _listing(folder) if other <= path][keep:]:
        old.unlink()


@dataclass
class Checkpoint:
    path: Path
    state: dict[str, Any]
    tensors: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with reading(path) as archive:

            def load(entry: dict[str, Any]) -> Any:
                if entry.keys() != {"npy"}:
                    return entry
                with archive.open(entry["npy"]) as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"bad checksum in {damaged}")
            names = [
                name.removesuffix(".pth") for name in archive.namelist() if name.endswith(".pth")
            ]
            tensors = {name: read_tensors(archive, name) for name in names}
            return cls(path, json.loads(archive.read(_STATE), object_hook=load), tensors)

    def restore_learner(self, model: Any) -> None:
        state = self.state["learner"]
        for name, value in (self.tensors.pop("pytorch_variables", None) or {}).items():
            if value is not None:
                recursive_getattr(model, name).data = value.data.to(model.device)
        model.set_parameters(self.tensors, device=model.device)
        vars(model).update({n: memory.restore(None, v) for n, v in state["attributes"].items()})
        for name, moments in _statistics(model).items():
            memory.restore(vars(moments), state["statistics"][name])
        if "returns" in state:
            model.get_vec_normalize_env().returns = state["returns"]
        for name, value in state.pop("buffer", {}).items():
            if isinstance(value, np.ndarray):
                getattr(model.replay_buffer, name)[: len(value)] = value
            else:
                setattr(model.replay_buffer, name, value)
        if "lstm" in state:
            pairs = [tuple(torch.tensor(a, device=model.device) for a in p) for p in state["lstm"]]
            model._last_lstm_states = type(model._last_lstm_states)(*pairs)

    def restore_randomness(self, model: Any) -> None:
        """To be called inside ``learn``, which begins by resetting the action noise."""
        for noise, previous in zip(_noises(model), self.state["learner"]["noise"], strict=True):
            noise.noise_prev = previous
        state = self.state["random"]
        random.setstate((random.getstate()[0], tuple(state["python"]), None))
        np.random.set_state(state["numpy"])
        torch.set_rng_state(torch.from_numpy(state["torch"].copy()))
        if state["cuda"] is not None and model.device.type == "cuda":
            torch.cuda.set_rng_state(torch.from_numpy(state["cuda"].copy()), model.device)
        model.action_space.np_random.bit_generator.state = state["actions"]


def latest_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint. None if the run was killed before it saved any."""
    paths = _listing(folder)
    for path in paths:
        try:
            checkpoint = Checkpoint.read(path)
        except (UserError, OSError) as error:
            warn(f"passing over a damaged checkpoint: {error}")
            continue
        check_format(checkpoint.state.get("format"), CHECKPOINT_FORMAT, path)
        return checkpoint
    if paths or (folder / "model.zip").exists():
        raise UserError(
            f"{folder} has no whole checkpoint, and starting again would erase its logs. Start a "
            "new run from its weights with --checkpoint."
        )
    return None
