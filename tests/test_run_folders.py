"""A run folder keeps what it needs, can be moved, and says when something that it names changed."""

import copy
import errno
import random
import re
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize
from support import cli, evaluation, read_csv, read_json, read_metrics, ring, tiny, write, write_map
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from training_support import (
    OFTEN,
    assert_same_weights,
    checkpoints,
    jobs_in_this_process,  # noqa: F401
    rewind,
)

import f110_sb3
from f110_sb3 import seeds
from f110_sb3.config.trees import merge
from f110_sb3.deadline import Deadline
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice
from f110_sb3.store.files import cache_dir
from f110_sb3.training import checkpoints as checkpoint_files
from f110_sb3.training.train import Session, train

FOLLOWER = """
import numpy as np


def drive(scan, speed):
    near = np.minimum(scan, 3.0)
    return 0.3 * (near[61:81].mean() - near[27:47].mean()), 2.0
"""
SMALL = {
    "experiment": {"timesteps": 128},
    "environment": {"max_steps": 80},
    "training": {"n_envs": 2, "eval_every": 64, "eval_episodes": 2, "log_every": 32},
    "agents": {
        "car_0": {
            "algorithm": "ppo",
            "params": {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "hidden_dims": [4]},
        }
    },
}
ON_THE_RING = {"environment": {"map": "ring.yaml"}}
AGAINST_THE_PLUGIN = {"agents": {"car_1": {"algorithm": "follower.py:drive"}}}


def scenario(*changes, name="s.yaml"):
    data = copy.deepcopy(SMALL)
    for change in changes:
        data = merge(data, change)
    write(name, yaml.safe_dump(data))
    return name


def project(*changes):
    write_map(ring(4.0, 2.6), "ring")
    write("follower.py", FOLLOWER)
    return scenario(*changes)


def edit(name, old, new):
    write(name, Path(name).read_text().replace(old, new))


def halfway(source, *flags):
    """Leaves the run in ``run`` with half of its training to do, and the whole one in ``whole``."""
    assert cli("train", *source, "--out=run", *OFTEN, *flags) == 0
    shutil.copytree("run", "whole")
    rewind("run")


@pytest.mark.slow
def test_a_run_goes_on_with_the_map_that_it_stored_and_says_that_the_file_differs(capsys):
    halfway(["--scenario", project(ON_THE_RING)])
    rows = evaluation("run", "--episodes=2")["rows"]
    edit("ring.yaml", "0.05", "0.04")
    capsys.readouterr()
    assert evaluation("run", "--episodes=2")["rows"] == rows
    assert "ring.yaml has changed" in capsys.readouterr().err
    for flags in ([], ["--scenario=s.yaml"]):
        assert cli("train", "--resume=run", *flags) == 0
        assert "ring.yaml has changed" in capsys.readouterr().err
        assert_same_weights("whole", "run")


@pytest.mark.slow
def test_the_maps_of_a_curriculum_are_kept_too():
    stage = {"overrides": {"environment.map": "ring.yaml"}}
    halfway(["--scenario", project({"curriculum": [stage]})])
    for name in ("ring.yaml", "ring.png"):
        Path(name).unlink()
    assert cli("train", "--resume=run") == 0
    assert_same_weights("whole", "run")
    assert load_scenario("run/scenario.yaml").curriculum


@pytest.mark.slow
@pytest.mark.usefixtures("jobs_in_this_process")
def test_everything_works_after_the_folder_around_it_is_renamed(tmp_path, monkeypatch, capsys):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    halfway(["--scenario", project(ON_THE_RING, AGAINST_THE_PLUGIN)])
    grid = ["grid", "--scenario=s.yaml", "--timesteps=32", "--out=grid", "--seeds", 0]
    harden = ["harden", "--scenario=s.yaml", "--timesteps=32", "--episodes=1", "--out=h"]
    harden.append("--budget=50")
    assert cli(*grid) == cli(*harden) == 0
    rows = evaluation("run", "--episodes=2", "--allow-plugins")["rows"]

    monkeypatch.chdir(tmp_path)
    Path("before").rename("after")
    capsys.readouterr()
    assert evaluation("after/run", "--episodes=2", "--allow-plugins")["rows"] == rows
    assert evaluation("after/h/defender_1/model.zip", "--episodes=1")["episodes"] == 1
    assert cli("train", "--resume=after/run") == 0
    assert_same_weights("after/whole", "after/run")
    monkeypatch.chdir("after")
    assert cli(*grid, 1) == cli(*harden) == 0
    assert cli("compare", "grid", "--episodes=2", "--allow-plugins", "--out=compared") == 0
    assert len(read_csv("compared/table.csv")) == 1
    assert not re.search("is gone|has changed", capsys.readouterr().err)


@pytest.mark.slow
def test_a_copied_project_uses_its_own_plugin_and_a_run_moved_alone_the_original(tmp_path):
    write("one/follower.py", FOLLOWER)
    assert (
        cli("train", "--scenario", scenario(AGAINST_THE_PLUGIN, name="one/s.yaml"), "--out=one/run")
        == 0
    )
    shutil.copytree("one", "two")
    shutil.copytree("one/run", "far/away/run")
    for folder, owner in (("two/run", "two"), ("far/away/run", "one")):
        defender = load_scenario(f"{folder}/scenario.yaml").agents["car_1"]
        assert defender.algorithm == f"{tmp_path / owner / 'follower.py'}:drive"


@pytest.mark.slow
def test_the_cache_is_safe_to_delete_under_a_run_begun_from_a_zip():
    assert cli("train", "--scenario", project(ON_THE_RING), "--out=first") == 0
    Path("ring.yaml").unlink()
    halfway(["--checkpoint=first"])
    unpacked = Path(yaml.safe_load(Path("run/scenario.yaml").read_text())["environment"]["map"])
    assert unpacked.is_relative_to(cache_dir())
    shutil.rmtree(unpacked.parent)
    assert cli("train", "--resume=run") == 0
    assert_same_weights("whole", "run")


@pytest.mark.slow
def test_an_edited_plugin_is_warned_of(capsys):
    halfway(["--scenario", project(AGAINST_THE_PLUGIN)])
    commands = (["evaluate", "run", "--episodes=1", "--allow-plugins"], ["train", "--resume=run"])
    assert cli(*commands[0]) == 0
    assert "has changed" not in capsys.readouterr().err
    edit("follower.py", "2.0", "2.5")
    for command in commands:
        assert cli(*command) == 0
        assert "follower.py has changed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_folders_code_is_named_before_it_runs_and_a_refusal_runs_none(capsys):
    marker = f"open({str(Path('imported').absolute())!r}, 'w').close()\n"
    assert cli("train", "--scenario", project(AGAINST_THE_PLUGIN), "--out=run") == 0
    harden = ["harden", "--timesteps=32", "--episodes=1", "--budget=50", "--out=h"]
    assert cli(*harden, "--scenario=s.yaml") == 0
    write("follower.py", marker + FOLLOWER)
    scenario(name="other.yaml")
    for refused in (
        ["train", "--resume=run", "--seed=4"],
        ["train", "--resume=run", "--algo=td3"],
        ["train", "--resume=run", "--out=elsewhere"],
        ["train", "--resume=run", "--scenario=other.yaml"],
        [*harden, "--scenario=other.yaml"],
    ):
        assert cli(*refused) == 2
        assert not Path("imported").exists()

    imported_when_named = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", Notice)
        warnings.showwarning = lambda message, *rest: imported_when_named.extend(
            [Path("imported").exists()] * ("follower.py:drive" in str(message))
        )
        f110_sb3.train(resume="run", quiet=True)
    assert (imported_when_named, Path("imported").exists()) == ([False], True)


@pytest.mark.slow
def test_the_model_is_saved_before_a_checkpoint_that_does_not_fit(monkeypatch, capsys):
    def full_disk(archive, state):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoint_files, "_write_state", full_disk)
    assert cli("train", "--scenario", scenario(), "--out=run") == 2
    assert "checkpoints/step_000000000128.zip" in capsys.readouterr().err
    assert PPO.load("run/model.zip").num_timesteps == 128
    assert checkpoints("run") == []


@pytest.mark.slow
def test_a_running_tensorboard_follows_a_resumed_run():
    halfway(["--scenario", scenario()])
    board = EventAccumulator("run/tensorboard")
    assert board.Reload().Tensors("time/episodes")[-1].step == 128
    assert cli("train", "--resume=run", "--timesteps=192") == 0
    steps = [event.step for event in board.Reload().Tensors("time/episodes")]
    assert steps == [row["timesteps"] for row in read_metrics("run")] == list(range(32, 193, 32))


@pytest.mark.slow
def test_stock_sb3_reproduces_a_normalising_runs_score_from_its_folder():
    source = scenario({"agents": {"car_0": {"params": {"normalize": True}}}})
    assert cli("train", "--scenario", source, "--out=run") == 0
    for name, statistics in (("best_model", "vecnormalize"), ("model", "model_vecnormalize")):
        (row,) = evaluation(f"run/{name}.zip", "--episodes=1")["rows"]
        env = f110_sb3.make_vec_env("run/scenario.yaml", seed=seeds.UNSEEN)
        env = VecNormalize.load(f"run/{statistics}.pkl", env)
        env.training = False
        model = PPO.load(f"run/{name}.zip")
        observation = env.reset()
        done = False
        while not done:
            observation, _, (done,), (info,) = env.step(
                model.predict(observation, deterministic=True)[0]
            )
        assert info["episode"]["r"] == pytest.approx(row["return"], abs=1e-5)


def _globals():
    validating = torch.distributions.Normal(0, 1)._validate_args
    generators = (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    return torch.get_num_threads(), validating, generators


@pytest.mark.slow
def test_the_python_function_trains_as_the_command_does_and_leaves_the_process_as_it_was(capsys):
    assert cli("train", "--scenario", scenario(), "--seed=5", "--out=command") == 0
    capsys.readouterr()
    torch.set_num_threads(2)
    try:
        before = _globals()
        run = f110_sb3.train("s.yaml", seed=5, out="function", quiet=True)
        assert _globals() == before
    finally:
        torch.set_num_threads(1)
    assert before[1] is True
    assert capsys.readouterr().out == ""
    assert_same_weights("command", "function")
    assert (run.folder, run.status, run.timesteps) == (Path("function"), "finished", 128)
    assert [steps for steps, _ in run.strict_evaluations] == [64, 128]
    assert run.best_model.is_file()
    assert f110_sb3.train(resume=run.folder, timesteps=160, quiet=True).timesteps == 160
    with pytest.raises(f110_sb3.UserError, match="not both"):
        f110_sb3.train(timesteps=1, episodes=1)


@pytest.mark.slow
def test_a_time_limit_stops_a_run_that_can_then_go_on():
    task = load_scenario(scenario())
    first = train(task, Path("run"), Session(deadline=Deadline(0)))
    assert (first.status, first.timesteps, first.best_model.is_file()) == (
        "stopped_early",
        32,
        True,
    )
    assert train(task, Path("run"), Session()).timesteps == 128


@pytest.mark.slow
def test_training_warns_of_a_defender_that_crashes_by_itself(capsys):
    write("veering.py", "def drive(scan, speed):\n    return 0.2, 3.0\n")
    veering = scenario({"agents": {"car_1": {"algorithm": "veering.py:drive"}}})
    edit(veering, "max_steps: 80", "max_steps: 300")
    assert cli("train", "--scenario", veering, "--timesteps=32") == 0
    assert "crashes by itself" in capsys.readouterr().err
    assert cli("train", "--scenario", scenario(), "--timesteps=32") == 0
    assert "crashes by itself" not in capsys.readouterr().err


@pytest.mark.slow
def test_training_counts_the_episodes_that_a_controller_ends(capsys):
    write("fragile.py", "def drive(scan, speed):\n    return None if speed > 1 else (0.0, 2.0)\n")
    fragile = scenario({"agents": {"car_1": {"algorithm": "fragile.py:drive"}}})
    assert cli("train", "--scenario", fragile, "--timesteps=32", "--out=run") == 0
    episodes = read_csv("run/episodes.csv")
    count = read_json("run/run.json")["controller_errors"]
    assert count == len(episodes) > 2
    said = f"{count} training episodes ended in a controller_error, the first with seed "
    assert said + episodes[0]["seed"] in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("coefficient", "status"), [(0.01, 0), (1e38, 2)])
def test_wandb_is_told_whether_the_run_failed(coefficient, status, monkeypatch):
    class Wandb:
        def init(self, **settings):
            return self

        def log(self, *row, **options):
            pass

        define_metric = Histogram = log

        def finish(self, exit_code=0):
            self.failed = exit_code != 0

    monkeypatch.setitem(sys.modules, "wandb", wandb := Wandb())
    reward = {"agents": {"car_0": {"reward": {"heading": {"coefficient": coefficient}}}}}
    assert cli("train", "--scenario", scenario(reward), "--wandb") == status
    assert wandb.failed == bool(status)


@pytest.mark.slow
def test_a_run_goes_on_without_a_curriculum_that_was_shipped_after_it_began(monkeypatch, capsys):
    assert cli("train", *tiny("dqn", 128), "--set=curriculum=[]", "--out=run") == 0
    monkeypatch.setattr("f110_sb3.config.origin.shipped_digest", lambda: "a later release's")
    assert cli("train", *tiny("dqn", 256), "--scenario=gaplock", "--resume=run") == 0
    assert "goes on with the settings that it stored" in capsys.readouterr().err
    assert load_scenario("run/scenario.yaml").curriculum == []
