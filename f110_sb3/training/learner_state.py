"""What a model remembers beyond its weights and optimisers, as plain data."""

import random
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.running_mean_std import RunningMeanStd

from f110_sb3.models import internals
from f110_sb3.store.chain import Data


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
