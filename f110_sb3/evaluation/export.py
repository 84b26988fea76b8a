"""A policy as ONNX, from observation to command, with its layout for a car's own software."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from gymnasium import spaces

from f110_sb3.config.lookup import blame
from f110_sb3.envs.choice import fits_batch, policy_spaces
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.models.policy import Policy, StackedPolicy
from f110_sb3.store.files import atomic, write_json
from f110_sb3.task.actions import Decoder
from f110_sb3.task.arena import Arena

LAYOUT_FORMAT = 1
OPSET = 13
_IR_VERSION = 7
"""The file format that goes with that opset. onnxruntime 1.11, on JetPack 4, reads both."""


def _tensor(values: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class _Actor(torch.nn.Module):
    """The deterministic path alone: SB3's distributions do not export."""

    def __init__(self, policy: Policy, decoder: Decoder | None) -> None:
        super().__init__()
        self.network: Any = policy.network
        self.stats = policy.normalization
        self.state_size = policy.state_size
        self.decoder = decoder

    def _raw_action(self, x: torch.Tensor, memory: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
        network = self.network
        if hasattr(network, "mlp_extractor"):  # the actor-critic family
            x = network.pi_features_extractor(x)
            if memory:
                x, memory = network.lstm_actor(x[None], memory)
                x = x[0]
            out = network.action_net(network.mlp_extractor.forward_actor(x))
            if isinstance(network.action_space, spaces.Discrete):
                return out.argmax(dim=1), *memory
            return (out.tanh() if network.squash_output else out), *memory
        if hasattr(getattr(network, "actor", None), "latent_pi"):  # SAC and TQC
            actor = network.actor
            return (actor.mu(actor.latent_pi(actor.features_extractor(x))).tanh(),)
        return (network._predict(x, deterministic=True),)

    def forward(self, observation: torch.Tensor, *memory: torch.Tensor) -> tuple[Any, ...]:
        x = observation
        stats = self.stats
        space = self.network.action_space
        if self.state_size:
            x = torch.nn.functional.pad(x, (0, self.state_size))
        if stats:
            deviation = np.sqrt(np.add(stats["var"], stats["epsilon"]))
            x = (x - _tensor(stats["mean"])) / _tensor(deviation)
            x = x.clamp(-stats["clip"], stats["clip"])
        action, *state = self._raw_action(x, memory)
        if isinstance(space, spaces.Box):
            low = _tensor(space.low)
            high = _tensor(space.high)
            if self.network.squash_output:
                action = (high + low) / 2 + action * (high - low) / 2
            action = torch.minimum(torch.maximum(action, low), high)
        if self.decoder is None:
            return action, *state
        if self.decoder.table is not None:
            return _tensor(self.decoder.table)[action], action, *state
        return _tensor(self.decoder.middle) + _tensor(self.decoder.half) * action, action, *state


def _layout(matchup: Matchup) -> tuple[dict[str, Any], Decoder | None]:
    scenario = matchup.scenario
    car = matchup.cars[0]
    layout: dict[str, Any] = {"format": LAYOUT_FORMAT}
    if scenario.environment.id is not None:
        return layout | {"environment": scenario.environment.id}, None
    arena = Arena(scenario, 1, [car], held_out=True)
    state = arena.states[car]
    observer = arena.observers[car]
    size = len(observer.columns)
    bounds = zip(
        observer.space.low[:size].tolist(), observer.space.high[:size].tolist(), strict=True
    )
    layout |= {
        "command": ["steer (rad)", "speed (m/s)"],
        "seconds_between_decisions": state.decision_period,
        "lidar": state.environment.model_dump(
            include={f"lidar_{key}" for key in ("beams", "fov", "range", "offset")}
        ),
        "frame_stack": observer.stack,
        "frame": [
            {"index": index, "value": column, "clip": list(pair)}
            for index, (column, pair) in enumerate(zip(observer.columns, bounds, strict=True))
        ],
    }
    if not fits_batch(scenario):
        layout["wrappers_to_apply"] = scenario.training.wrappers
    return layout, arena.decoders[car]


def _trace(policy: Policy, decoder: Decoder | None, size: int) -> onnx.ModelProto:
    memory = tuple(_tensor(part) for part in policy.new_memory(1) if part.size)
    inputs = ["observation"]
    outputs = ["action"] if decoder is None else ["command", "action"]
    axes = {name: {0: "batch"} for name in inputs + outputs}
    if memory:
        inputs += ["h", "c"]
        outputs += ["h_next", "c_next"]
        axes |= {name: {1: "batch"} for name in ("h", "c", "h_next", "c_next")}
    file: Any = io.BytesIO()
    # The tracing exporter needs no further packages. It warns of its age, and of each constant.
    with warnings.catch_warnings(action="ignore"), blame(f"exporting to ONNX opset {OPSET}"):
        torch.onnx.export(
            _Actor(policy, decoder).eval(),
            (torch.zeros(1, size), *memory),
            file,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.ir_version = _IR_VERSION
    return model


def export(matchup: Matchup, path: Path) -> Path:
    """Write the model, and beside it the layout that is also in its metadata. Returns that path."""
    if matchup.policy is None:
        raise UserError(
            f"'{matchup.label}' is a scripted driver. Only a trained zip can be exported."
        )
    if path.suffix != ".onnx":
        raise UserError(f"{path}: the name must end in .onnx")
    observation_space, action_space = policy_spaces(matchup.scenario)
    if not isinstance(observation_space, spaces.Box) or len(observation_space.shape) != 1:
        raise UserError("only policies that observe a flat vector can be exported")
    if not isinstance(action_space, spaces.Box | spaces.Discrete):
        raise UserError("only policies with Box or Discrete actions can be exported")
    layout, decoder = _layout(matchup)
    policy = matchup.policy
    size = observation_space.shape[0]
    if isinstance(policy, StackedPolicy):
        layout["outer_stack"] = {"observations": policy.frames, "padding": list(policy.padding)}
        size *= policy.frames
        policy = policy.on_stacks
    model = _trace(policy, decoder, size)
    onnx.helper.set_model_props(model, {"f110_sb3.layout": json.dumps(layout)})
    onnx.checker.check_model(model)
    with atomic(path) as scratch:
        onnx.save(model, scratch)
    write_json(path.with_suffix(".layout.json"), layout)
    return path.with_suffix(".layout.json")
