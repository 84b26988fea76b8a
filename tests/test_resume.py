import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from stable_baselines3 import DQN
from support import EXAMPLES, cli, read_csv, read_json, read_metrics, sets, tiny, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_support import OFTEN, assert_same_weights, checkpoints, rewind

from f110_sb3.models.zips import ModelZip
from f110_sb3.store.files import PARTIAL
from f110_sb3.store.folders import new_folder
from f110_sb3.training.checkpoints import Checkpoint

LATE_STATE = """
import collections
import random

import numpy as np


class Controller:
    history = None

    def __call__(self, scan, speed):
        if self.history is None:
            self.history = collections.deque(maxlen=3)
            self.own = random.Random(0)
            self.generator = np.random.default_rng(0)
        self.history.append(0.1 * (scan[70] - scan[37]) + self.own.gauss(0, 0.02))
        return np.mean(self.history) + self.generator.normal(0, 0.02), 2.5


class Unsaveable:
    def __call__(self, scan, speed):
        self.speeds = getattr(self, "speeds", (2 + n % 2 for n in range(10**6)))
        return 0.0, next(self.speeds)
"""
SMALL = ["--set=agents.car_0.params.hidden_dims=[8]"]
SDE = {"agents.car_0.params.use_sde": True}
STATEFUL = {
    "agents.car_0": {"frame_stack": 2, "params": {"normalize": True}},
    "agents.car_1.algorithm": f"{EXAMPLES}/wall_follower.py:WallFollower",
    "curriculum": [
        {"overrides": {"environment.latency": 0.05}, "until_success": 0, "min_episodes": 3},
        {"overrides": {"environment.map": "circuit"}},
    ],
}


def assert_same_run(first, second):
    assert_same_weights(first, second)
    assert read_csv(f"{first}/episodes.csv") == read_csv(f"{second}/episodes.csv")
    untimed = [
        [
            {k: v for k, v in row.items() if k not in ("time/seconds", "time/fps")}
            for row in read_metrics(f)
        ]
        for f in (first, second)
    ]
    assert untimed[0] == untimed[1]
    events = EventAccumulator(f"{second}/tensorboard").Reload().Scalars("time/episodes")
    assert [event.step for event in events] == [row["timesteps"] for row in untimed[0]]


def spawn(*arguments):
    """The command in a process that has its code loaded, so that a test can afford dozens."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warm_server"])
    process = context.Process(target=exit_with, args=arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        process.start()
    return process


def exit_with(*arguments):
    raise SystemExit(cli(*arguments))


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("algorithm", "extra"),
    [
        ("ppo", STATEFUL),
        ("td3", STATEFUL),
        ("sac", {}),
        ("ppo", SDE),
        ("sac", SDE),
        ("ppo", {"agents.car_1.algorithm": "late.py:Controller"}),
        ("dqn", {}),
        ("rainbow", {}),
        ("recurrent_ppo", {}),
    ],
)
@pytest.mark.slow
def test_a_resumed_run_ends_exactly_as_an_uninterrupted_one(algorithm, extra):
    write("late.py", LATE_STATE)
    arguments = [*tiny(algorithm), *sets(extra), "--set=training.n_envs=16", *SMALL]
    if "ppo" in algorithm:  # it saves between rollouts, so it needs several
        arguments.append("--set=training.n_envs=8")
    assert cli("train", *arguments, "--out", "whole") == 0
    assert cli("train", *arguments, "--out", "resumed", *OFTEN) == 0
    rewind("resumed")
    assert cli("train", "--resume", "resumed", "--set=training.checkpoint_seconds=99") == 0
    assert_same_run("whole", "resumed")


@pytest.mark.slow
def test_a_finished_run_with_sde_extends_as_if_it_had_never_stopped():
    steady = [*sets(SDE | {"agents.car_0.params.learning_rate": 1e-3}), *SMALL]
    assert cli("train", *tiny("ppo", 128), *steady, "--out=whole") == 0
    assert cli("train", *tiny("ppo", 64), *steady, "--out=run") == 0
    assert cli("train", "--resume=run", "--timesteps=128") == 0
    assert_same_weights("whole", "run")


@pytest.mark.slow
def test_state_that_cannot_be_saved_is_warned_of(capsys):
    write("late.py", LATE_STATE)
    assert cli("train", *tiny(timesteps=64), "--set=agents.car_1.algorithm=late.py:Unsaveable") == 0
    warning = capsys.readouterr().err
    assert "speeds" in warning
    assert "replays its inputs" in warning


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_nothing():
    arguments, rng, mid_save = tiny("td3", 2400), random.Random(0), 0
    assert cli("train", *arguments, "--out", "whole") == 0
    command = ["train", *arguments, "--out", "killed", "--set=training.checkpoint_seconds=0.03"]
    for kill in range(20):
        process, before = spawn(*command), checkpoints("killed")[-1:]
        if kill % 2:
            mine = f"{PARTIAL}{process.pid}-*"
            wait_for(lambda mine=mine: any(Path("killed/checkpoints").glob(mine)), process)
        else:
            wait_for(lambda before=before: checkpoints("killed")[-1:] != before, process)
            time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        mid_save += any(Path("killed/checkpoints").glob(f"{PARTIAL}*"))
        command = ["train", "--resume", "killed"]
    assert mid_save >= 3
    assert cli(*command, "--set=training.checkpoint_seconds=99") == 0
    assert_same_run("whole", "killed")
    assert len(checkpoints("killed")) == 3


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_cleanly_and_the_folder_is_locked_until_then(number, capsys):
    process = spawn("train", *tiny("ppo", 10**8), "--out", "run")
    try:
        wait_for(Path("run/best_model.zip").exists, process)
        assert cli("train", "--resume", "run") == 2
        assert "in use by another process" in capsys.readouterr().err
        os.kill(process.pid, number)
        process.join(60)
    finally:
        process.kill()
    record = read_json("run/run.json")
    assert (process.exitcode, record["status"]) == (0, "interrupted")
    assert ModelZip(checkpoints("run")[-1]).manifest.timesteps == record["timesteps"]


@pytest.mark.slow
def test_dqn_carries_on_with_its_counters_schedules_and_buffer():
    params = {
        "learning_rate": "lin_1e-3",
        "train_freq": 8,
        "gradient_steps": 1,
        "exploration_fraction": 1,
        "exploration_final_eps": 0.05,
    }
    pinned = sets({"agents.car_0.params": params})
    assert cli("train", *tiny("dqn"), *OFTEN, *pinned, *SMALL, "--out=run") == 0
    for later in checkpoints("run")[8:]:
        later.unlink()
    buffer = Checkpoint.read(checkpoints("run")[-1]).state["learner"]["buffer"]
    assert (buffer["pos"], len(buffer["observations"])) == (64, 65)
    assert cli("train", "--resume=run") == 0
    after = DQN.load(checkpoints("run")[8])
    assert (after.num_timesteps, after._n_calls) == (288, 72)
    assert after.exploration_rate == pytest.approx(1 - 0.95 * 288 / 512)
    assert after.policy.optimizer.param_groups[0]["lr"] == pytest.approx(1e-3 * (1 - 288 / 512))


@pytest.mark.slow
def test_saving_and_loading_three_times_drifts_no_hyperparameter():
    def settings():
        model = DQN.load("run/model.zip")
        names = (
            "target_update_interval",
            "train_freq",
            "gradient_steps",
            "buffer_size",
            "gamma",
            "n_envs",
        )
        return [getattr(model, name) for name in names]

    assert cli("train", *tiny("dqn", 128), "--out=run") == 0
    first = settings()
    for total in (192, 256, 320):
        assert cli("train", "--resume=run", "--timesteps", total) == 0
        assert (settings(), read_json("run/run.json")["timesteps"]) == (first, total)


@pytest.mark.slow
def test_resume_falls_back_past_a_damaged_checkpoint_and_never_starts_over(capsys):
    assert cli("train", *tiny(), "--out=whole") == 0
    assert cli("train", *tiny(), "--out=run", *OFTEN) == 0
    *_, flipped, cut = checkpoints("run")
    cut.write_bytes(cut.read_bytes()[:1000])
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 0xFF
    flipped.write_bytes(data)
    assert cli("train", "--resume=run") == 0
    assert capsys.readouterr().err.count("damaged checkpoint") == 2
    assert_same_run("whole", "run")
    for path in checkpoints("run"):
        path.write_bytes(b"")
    assert cli("train", "--resume=run") == 2
    assert read_csv("run/episodes.csv") == read_csv("whole/episodes.csv")


@pytest.mark.slow
def test_a_run_killed_before_its_first_checkpoint_starts_again(trained):
    Path("run").mkdir()
    Path("run/scenario.yaml").write_bytes((trained() / "scenario.yaml").read_bytes())
    Path("run/episodes.csv").write_text("episode,timesteps\n1,")
    assert cli("train", "--resume=run") == 0
    assert_same_run(trained(), "run")


@pytest.mark.slow
def test_a_full_disk_leaves_the_previous_checkpoint_whole(capsys):
    assert cli("train", *tiny(), "--out=run") == 0
    before = {path: path.read_bytes() for path in Path("run").rglob("*.zip")}
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (100_000, limit[1])
    )  # writes fail partway, as when full
    try:
        status = cli(
            "train", "--resume=run", "--timesteps=640", "--set=training.checkpoint_seconds=0"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert (status, "previous one is whole" in capsys.readouterr().err) == (2, True)
    assert {path: path.read_bytes() for path in Path("run").rglob("*.zip")} == before
    assert cli("train", "--resume=run") == 0
    assert read_json("run/run.json")["timesteps"] == 640


@pytest.mark.slow
def test_a_new_run_overwrites_nothing_and_a_resumed_one_changes_nothing(trained, capsys):
    assert cli("train", *tiny(), "--out", trained()) == 2
    for flag in ("--seed=5", "--algo=a2c", "--set=environment.laps=2", "--set=training.n_envs=2"):
        assert cli("train", "--resume", trained(), flag) == 2
        assert "cannot take" in capsys.readouterr().err
    shutil.copytree(trained(), "copy")
    assert cli("train", *tiny(), "--resume=copy") == 0, (
        "repeating the first command's flags is fine"
    )
    assert new_folder(Path("runs"), "x") != new_folder(Path("runs"), "x")


@pytest.mark.slow
def test_a_new_run_can_start_from_a_zips_weights(trained):
    frozen = "--set=agents.car_0.params.lr=1e-20"
    assert (
        cli(
            "train",
            "--checkpoint",
            trained() / "model.zip",
            "--seed=9",
            "--timesteps=64",
            "--out=run",
            frozen,
        )
        == 0
    )
    ours, theirs = (ModelZip(Path(folder, "model.zip")).weights for folder in ("run", trained()))
    assert all(torch.allclose(ours[name], theirs[name]) for name in ours)
    assert read_json("run/run.json")["timesteps"] == 64
