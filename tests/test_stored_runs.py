"""What release 64756e8 stored still opens, evaluates and continues as it did there.

``tests/stored/project_v1`` was made in a folder that no longer exists, so each test here also moves
it. Its runs were interrupted halfway, and ``expected_v1`` holds what that release did next.
"""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import playback
import pytest
from support import ROOT, cli, evaluation, read_csv, read_json
from training_support import jobs_in_this_process  # noqa: F401

from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.versions import CHECKPOINT
from f110_sb3.training import batch_state, run_folder
from f110_sb3.training.checkpoints import Checkpoint, latest_checkpoint, list_checkpoints
from f110_sb3.training.run import Run

PROJECT = ROOT / "tests/stored/project_v1"
EXPECTED = ROOT / "tests/stored/expected_v1"
RUNS = sorted(path.name for path in (PROJECT / "runs").iterdir())
BATCHED = [name for name in RUNS if name != "supersuit"]
COMMANDS = read_json(EXPECTED / "commands.json")
TRAINED_ROUNDING = 2e-3
"""Rounding that differs from one CPU to another grows over the updates."""

pytestmark = pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")


@pytest.fixture(autouse=True)
def _in_a_moved_project(_outside_the_checkout):
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)


def restored(name):
    folder = Path("runs", name)
    checkpoint = latest_checkpoint(folder)
    with borrowed_torch(1):
        run = Run(load_scenario(run_folder.stored_scenario(folder).document()), checkpoint)
    run.restore(checkpoint)
    return closing(run)


def assert_continues_as_released(name):
    expected = dict(np.load(EXPECTED / f"{name}_steps.npz"))
    with restored(name) as run:
        seen = run.env.arena.states[0]
        assert np.array_equal(seen.car_states, expected.pop("car_states"))
        assert np.array_equal(seen.scans, expected.pop("scans"))
        played = playback.step_batch(run.model.env, expected.pop("actions"))
    playback.assert_holds(played, expected)


def assert_weights(path, expected):
    weights = {name: tensor.numpy() for name, tensor in ModelZip(Path(path)).weights.items()}
    playback.assert_holds(weights, dict(np.load(EXPECTED / expected)), "", TRAINED_ROUNDING)


def numbers(rows):
    words = ("outcome", "seed")
    return [{k: v if k in words else float(v or 0) for k, v in row.items()} for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", BATCHED)
def test_a_checkpoint_restores_its_worlds_and_they_play_on_as_released(name):
    assert_continues_as_released(name)


def test_that_check_fails_if_the_worlds_are_not_restored(monkeypatch):
    monkeypatch.setattr(batch_state, "restore", lambda env, saved, source: True)
    with pytest.raises(AssertionError):
        assert_continues_as_released("td3")


def test_a_checkpoint_restores_its_learner_exactly():
    stored = Checkpoint.read(list_checkpoints(Path("runs/td3"))[0])
    with restored("td3") as run:
        model = run.model
    assert model.num_timesteps == 192
    for name in ("observations", "actions", "rewards"):
        saved = stored.state["learner"]["buffer"][name]
        assert np.array_equal(getattr(model.replay_buffer, name)[: len(saved)], saved)
    for name, tensor in model.policy.state_dict().items():
        assert tensor.equal(stored.tensors["policy"][name])


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_evaluates_and_resumes_as_released(name):
    report = read_json(EXPECTED / f"{name}.json")
    found = evaluation(f"runs/{name}", "--allow-plugins", "--episodes=3")
    playback.assert_holds(found["rows"], report["rows"], "", TRAINED_ROUNDING)
    assert cli("train", "--resume", f"runs/{name}") == 0
    assert_weights(f"runs/{name}/model.zip", f"{name}_weights.npz")
    episodes = numbers(read_csv(f"runs/{name}/episodes.csv"))
    expected = numbers(read_csv(EXPECTED / f"{name}_episodes.csv"))
    playback.assert_holds(episodes, expected, "", TRAINED_ROUNDING)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["limo", "curriculum"])
def test_a_run_resumes_with_its_original_command_and_its_stored_values(name):
    assert cli("train", "--scenario", f"{name}.yaml", "--resume", f"runs/{name}") == 0
    assert_weights(f"runs/{name}/model.zip", f"{name}_weights.npz")


def test_a_run_whose_map_was_edited_goes_on_with_the_one_in_its_zips(capsys):
    path = Path("maps/ring.yaml")
    path.write_text(path.read_text().replace("0.05", "0.04"))
    assert cli("train", "--resume=runs/own_map") == 0
    assert "ring.yaml has changed" in capsys.readouterr().err
    assert_weights("runs/own_map/model.zip", "own_map_weights.npz")


def test_missing_or_unknown_state_is_an_error():
    def damaged(change):
        state = Checkpoint.read(list_checkpoints(Path("runs/td3"))[0]).state
        change(state["run"]["env"]["object"]["arena"]["object"])
        return CHECKPOINT.upgrade(state, "it")

    with pytest.raises(UserError, match="it: the saved arena lacks episodes"):
        damaged(lambda arena: arena.pop("episodes"))
    with pytest.raises(UserError, match="unknown state: fuel"):
        damaged(lambda arena: arena.update(fuel=np.ones(4)))
    with pytest.raises(UserError, match="format version 3, and this release reads up to version 2"):
        CHECKPOINT.upgrade({"format": 3}, "it")
    batch = damaged(lambda arena: None)["run"]["batch"]
    del batch["arrays"]["arena/car_0/reward/pressure/streak"]
    with restored("td3") as run, pytest.raises(UserError, match=r"lacks .*pressure/streak"):
        batch_state.restore(run.env, batch, Path("it"))


@pytest.mark.slow
@pytest.mark.usefixtures("jobs_in_this_process")
def test_a_grid_continues_and_a_new_seed_joins_its_old_ones():
    assert cli(*COMMANDS["grid"], "--timesteps=192") == 2
    assert cli(*COMMANDS["grid"]) == 0
    assert_weights("grid/limo_ppo_seed0/model.zip", "grid_weights.npz")
    for _ in range(2):
        assert cli(*COMMANDS["grid"], "--seeds", 0, 1) == 0
    for stem in ("limo", "mine"):
        old, new = (
            run_folder.stored_scenario(Path(f"grid/{stem}_ppo_seed{seed}")).settings()
            for seed in (0, 1)
        )
        assert new == old | {"experiment.seed": 1, "training.workers": 0}
    assert cli("compare", "grid", "--episodes=2", "--allow-plugins", "--out=compared") == 0


@pytest.mark.slow
def test_a_hardening_continues_into_its_second_round():
    assert cli(*COMMANDS["harden"], "--timesteps=64") == 2
    assert cli(*COMMANDS["harden"], "--rounds=2", "--budget=300") == 0
    table = read_csv("hardened/table.csv")
    for found, expected in zip(table, read_csv(EXPECTED / "hardened_round_2.csv"), strict=True):
        assert found["defender"] == expected.pop("defender")
        for name, value in expected.items():
            assert float(found[name]) == pytest.approx(float(value), abs=0.01)
        assert found["starts_searched"] == "2"


@pytest.mark.slow
@pytest.mark.usefixtures("jobs_in_this_process")
@pytest.mark.parametrize("name", ["study", "own_study", "defender_study"])
def test_a_study_takes_more_trials_with_its_original_command(name, monkeypatch):
    for module in ("objectives", "tune"):
        monkeypatch.setattr(f"f110_sb3.tuning.{module}.FRESH_SEEDS", range(2))
    (before,) = read_csv(f"{name}/trials.csv")
    assert cli(*COMMANDS[name]) == 0
    first, second = read_csv(f"{name}/trials.csv")
    tuned = [key for key in before if key.startswith("tuned.")]
    assert [first[key] for key in tuned] == [before[key] for key in tuned]
    assert second["state"] == "complete"
