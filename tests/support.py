"""Builders shared by the tests."""

import csv
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml
from PIL import Image

import f110_sb3
from f110_sb3.cli import main
from f110_sb3.envs.driven import Command

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "f110_sb3"]
ON_POLICY = ("ppo", "a2c", "recurrent_ppo")
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="third-party maps and reference data in ../shared are absent"
)


def cli(*arguments):
    return main([str(argument) for argument in arguments])


def sets(overrides):
    return [f"--set={key}={json.dumps(value, default=str)}" for key, value in overrides.items()]


def tiny_settings(algorithm, cars=("car_0",)):
    """Overrides that make a run take a moment, and still update the network."""
    params = {"learning_starts": 64, "batch_size": 32, "buffer_size": 400}
    if algorithm in ("td3", "sac"):
        params["updates_per_transition"] = 1 / 32
    if algorithm in ON_POLICY:
        params = {"n_steps": 16} | ({} if algorithm == "a2c" else {"batch_size": 32, "n_epochs": 2})
    training = {"n_envs": 4, "eval_every": 256, "eval_episodes": 4, "log_every": 64}
    settings = {"training": training, "environment.max_steps": 300}
    return settings | {f"agents.{car}.params": params for car in cars}


def tiny(algorithm="ppo", timesteps=512):
    return ["--algo", algorithm, "--timesteps", timesteps, *sets(tiny_settings(algorithm))]


def evaluation(policy, *flags):
    assert cli("evaluate", policy, "--json", "report.json", *flags) == 0
    return read_json("report.json")


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def read_metrics(folder):
    return [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_map(free, name="map", **meta):
    """A ROS map from a boolean array whose row 0 is the bottom, or from a Pillow image."""
    image = free if isinstance(free, Image.Image) else Image.fromarray(free[::-1] * np.uint8(255))
    meta = {"image": f"{name}.png", "resolution": 0.05, "origin": [0, 0, 0]} | meta
    image.save(meta["image"])
    return str(write(f"{name}.yaml", yaml.safe_dump(meta)))


def room(width, height):
    """Free space whose walls are the image's edges, in metres."""
    return np.ones((round(height / 0.05), round(width / 0.05)), bool)


def ring(radius=6.0, width=2.2, wall=None):
    """A circular track. With ``wall``, thin walls with free space on both sides."""
    axis = np.arange(-radius - width, radius + width, 0.05)
    offset = abs(np.hypot(*np.meshgrid(axis, axis)) - radius)
    return (
        offset < width / 2 if wall is None else (offset < width / 2) | (offset > width / 2 + wall)
    )


def world(map_name, poses, overrides=None, **environment):
    """A noiseless PettingZoo env, reset to ``poses``."""
    environment = {
        "map": map_name,
        "lidar_noise": 0,
        "idle": {"patience_steps": 10**6},
    } | environment
    env = f110_sb3.parallel_env(overrides={"environment": environment} | (overrides or {}))
    place(env, poses)
    return env


def place(env, poses):
    """Reset to ``poses``, even where a car starts out crashed, which users are refused."""
    with mock.patch.object(env.arena.spawner, "_require_room"):
        env.reset(seed=0, options={"poses": poses})


def drive(env, commands, steps=10_000):
    """Hold a (steer, speed) for each car. Returns the last step's result."""
    actions = {
        name: Command(*pair) for name, pair in zip(env.possible_agents, commands, strict=True)
    }
    for _ in range(steps):
        result = env.step(actions)
        if not env.agents:
            break
    return result


def outcome(result):
    return result[4]["car_0"].get("outcome")
