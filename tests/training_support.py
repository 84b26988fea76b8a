"""Helpers for the tests that stop a run and continue it."""

from pathlib import Path

import pytest
import torch
from support import sets

from f110_sb3.models.zips import ModelZip

OFTEN = sets({"training.checkpoint_seconds": 0, "training.keep_checkpoints": 1000})


def checkpoints(folder):
    return sorted(Path(folder).glob("checkpoints/step_*.zip"))


def rewind(folder):
    """Leave a run that was trained with ``OFTEN`` as if it had been killed halfway."""
    saved = checkpoints(folder)
    for later in [*saved[len(saved) // 2 :], Path(folder, "model.zip")]:
        later.unlink()


def assert_same_weights(first, second):
    ours, theirs = (ModelZip(Path(folder, "model.zip")).weights for folder in (first, second))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """A worker's imports cost more than these jobs do."""

    def run(self, function, jobs):
        return ((index, function(*job)) for index, job in enumerate(jobs))

    monkeypatch.setattr("f110_sb3.tuning.launcher.Launcher.run", run)
