import os

import pytest
import torch
from support import cli, tiny

os.environ.update(ORT_DISABLE_TELEMETRY="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
for setting in ("STATS", "META", "MACHINE_INFO", "VIEWER"):
    os.environ[f"WANDB_X_DISABLE_{setting}"] = "true"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A function from an algorithm and any flags to a short run's folder. Do not change it."""
    folders = {}

    def train(algorithm="ppo", *flags):
        if (algorithm, flags) not in folders:
            folder = tmp_path_factory.mktemp("run")
            assert cli("train", *tiny(algorithm), "--out", folder, *flags) == 0
            folders[algorithm, flags] = folder
        return folders[algorithm, flags]

    return train
