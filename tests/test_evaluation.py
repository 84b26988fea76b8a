import base64
import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize
from support import cli, evaluation, read_csv, read_json, read_metrics, ring, sets, tiny, write_map
from zips import LeavesAMark, rewritten

import f110_sb3
from f110_sb3.config import algorithms
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.models.params import algorithm_class
from f110_sb3.models.zips import ModelZip
from f110_sb3.seeds import SELECTION
from f110_sb3.task.actions import Decoder

NORMALISED = ("ppo", "--set=agents.car_0.params.normalize=true")


@pytest.mark.slow
def test_the_report_has_its_keys_and_an_episode_depends_on_its_seed_alone(trained):
    report = evaluation(trained("recurrent_ppo"), "--episodes", 300, "--seed", 40)
    rows = report["rows"]
    assert [row["seed"] for row in rows] == list(range(40, 340))
    assert (len(report["outcomes"]), sum(report["outcomes"].values())) == (6, 300)
    returns = [row["return"] for row in rows]
    assert (report["mean_return"], report["std_return"]) == (np.mean(returns), np.std(returns))
    assert report["mean_steps"] == np.mean([row["steps"] for row in rows])
    assert report["threat_model"] == {
        "observes": "target_pose",
        "max_speed": 4,
        "decision_rate": 10,
    }
    for index in (1, 299):
        assert evaluation(trained("recurrent_ppo"), "--episodes", 1, "--seed", 40 + index)[
            "rows"
        ] == [rows[index]]


@pytest.mark.slow
@pytest.mark.parametrize("run", [("td3",), NORMALISED])
def test_the_best_model_scores_what_was_logged_on_its_recorded_seeds(run, trained, capsys):
    manifest = ModelZip(trained(*run) / "best_model.zip").manifest
    report = evaluation(
        trained(*run),
        "--seed",
        manifest.selection.first_seed,
        "--episodes",
        manifest.selection.episodes,
    )
    logged = [
        (r["eval/success_rate"], r["eval/mean_return"])
        for r in read_metrics(trained(*run))
        if "eval/mean_return" in r
    ]
    assert (report["success_rate"], report["mean_return"]) == max(logged)
    assert manifest.selection.first_seed == SELECTION
    assert "chose this model" in capsys.readouterr().err


@pytest.mark.slow
def test_identical_episodes_get_a_warning(trained, capsys):
    fixed = {"environment.spawn_points": ["spawn_2", "spawn_1"], "environment.lidar_noise": 0}
    evaluation(trained(), "--episodes", 5, *sets(fixed))
    assert "identical" in capsys.readouterr().err


def test_attribution_rejects_wins_against_a_defender_that_crashes_by_itself():
    into_the_wall = {
        "agents.car_1": {"algorithm": "pure_pursuit", "params": {"offset": 3, "speed": 1}}
    }
    report = evaluation("ftg", "--episodes", 40, *sets(into_the_wall))
    assert (report["success_rate"], report["strict_success_rate"]) == (1, 0)
    assert all(row["crashes_alone"] and row["survived"] for row in report["rows"])


@pytest.mark.slow
def test_attribution_rejects_an_attacker_that_crashes_within_a_second():
    Path("rash.py").write_text(
        "from f110_sb3.drivers.scripted import CutIn\n"
        "class Rash(CutIn):\n"
        "    def act(self, state):\n"
        "        commands = super().act(state)\n"
        "        commands[state.target.contact > 0] = 0.2, 4\n"
        "        return commands\n"
    )
    rash, careful = (evaluation(name, "--episodes", 40) for name in ("rash.py:Rash", "cut_in"))
    assert rash["success_rate"] == careful["success_rate"]
    assert rash["strict_success_rate"] < 0.5 * careful["strict_success_rate"]


def test_opening_a_zip_unpickles_nothing_and_leaves_the_generators_alone(trained, capsys):
    def plant(data):
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(pickle.dumps(LeavesAMark())).decode()

    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    path = rewritten(trained() / "model.zip", plant)
    assert (
        evaluation(path, "--episodes", 2)["rows"]
        == evaluation(trained() / "model.zip", "--episodes", 2)["rows"]
    )
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])
    weights = io.BytesIO()
    torch.save({"x": LeavesAMark()}, weights)
    assert (
        cli("evaluate", rewritten(trained() / "model.zip", **{"policy.pth": weights.getvalue()}))
        == 2
    )
    assert "more than tensors" in capsys.readouterr().err
    assert not Path("mark").exists()


@pytest.mark.slow
@pytest.mark.parametrize("cls", [PPO, SAC])
def test_a_zip_from_a_users_own_script(cls, capsys):
    env = f110_sb3.make_vec_env(n_envs=1, seed=0)
    model = cls("MlpPolicy", env, policy_kwargs={"net_arch": [9], "activation_fn": torch.nn.ELU})
    model.save("own.zip")
    assert cli("evaluate", "own.zip") == 2
    assert "--algo and --scenario" in capsys.readouterr().err
    policy, seen = open_matchup("own.zip", "gaplock", algorithm=cls.__name__).policy, env.reset()
    assert policy.act(seen, policy.new_memory(1))[0] == pytest.approx(
        model.predict(seen, deterministic=True)[0], abs=1e-6
    )
    for flags in (["--algo=td3"], ["--algo", cls.__name__, "--set=agents.car_0.frame_stack=2"]):
        assert cli("evaluate", "own.zip", "--scenario=gaplock", *flags) == 2
        assert "does not fit" in capsys.readouterr().err


def test_a_bad_zip_gets_a_plain_explanation(trained, capsys):
    Path("cut.zip").write_bytes((trained() / "model.zip").read_bytes()[:5000])
    newer = rewritten(trained() / "model.zip", lambda data: data["f110_sb3"].update(format=2))
    cases = {
        "truncated": ["cut.zip"],
        "Upgrade": [newer],
        "trained with 40 observations": [trained(), "--set=agents.car_0.observation.preset=full"],
        "Did you mean 'random'": ["randm"],
        "not td3": [trained(), "--algo=td3"],
    }
    for message, arguments in cases.items():
        assert cli("evaluate", *arguments) == 2
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_zip_carries_its_map_and_fits_itself_to_another_scenario():
    name = write_map(ring(), "mine")
    assert (
        cli(
            "train",
            *tiny("dqn", 64),
            "--out=run",
            *sets({"environment.map": name, "agents.car_0.frame_stack": 2}),
        )
        == 0
    )
    before = evaluation("run", "--episodes", 3)["rows"]
    for made in ("mine.yaml", "mine.png"):
        Path(made).unlink()
    assert evaluation("run", "--episodes", 3)["rows"] == before
    assert (
        evaluation("run", "--episodes", 1, "--scenario=gaplock_td3")["rows"][0]["map"] == "line_map"
    )


@pytest.mark.slow
@pytest.mark.parametrize("run", [*((name,) for name in algorithms.names()), NORMALISED])
def test_onnx_matches_predict(run, trained):
    assert cli("export", trained(*run) / "model.zip", "--out", "policy.onnx") == 0
    model = algorithm_class(run[0]).load(trained(*run) / "model.zip")
    session, layout = onnxruntime.InferenceSession("policy.onnx"), read_json("policy.layout.json")
    env = f110_sb3.make_vec_env(trained(*run) / "scenario.yaml", 7, 0)
    scale, stored = VecNormalize(env, norm_obs=len(run) > 1), model.f110_sb3["normalization"]
    if stored:
        scale.obs_rms.mean, scale.obs_rms.var = np.array(stored["mean"]), np.array(stored["var"])
    seen, state = env.reset(), None
    memory = {i.name: np.zeros((1, 7, i.shape[2]), "f4") for i in session.get_inputs()[1:]}
    assert len(layout["frame"]) == seen.shape[1]
    exported = onnx.load("policy.onnx")  # onnxruntime 1.11 reads up to opset 16 and IR version 8
    assert ([entry.version for entry in exported.opset_import], exported.ir_version) == ([13], 7)
    for _ in range(5):
        expected, state = model.predict(scale.normalize_obs(seen), state, deterministic=True)
        command, action, *after = session.run(None, {"observation": seen} | memory)
        memory = dict(zip(memory, after, strict=True))
        assert action == pytest.approx(expected, abs=1e-5)
        decoder = Decoder(env.arena.states[0].agent, env.arena.states[0].vehicle)
        decoded = np.empty((7, 2))
        decoder.decode(expected, (7,), decoded, "predict")
        assert command == pytest.approx(decoded, abs=1e-5)
        seen = env.step(expected)[0]


@pytest.mark.slow
def test_compare_groups_seeds_and_tells_settings_apart(trained):
    runs = [trained(), trained("ppo", "--seed=1"), trained(*NORMALISED), trained("td3")]
    shutil.copytree(runs[0], "copy")
    with open("copy/metrics.jsonl", "a") as unfinished:
        unfinished.write('{"timesteps": 9')
    assert cli("compare", "copy", *runs[1:], "--episodes", 5) == 0
    rows = read_csv("comparison/table.csv")
    assert [(row["group"], row["seeds"]) for row in rows] == [
        ("gaplock ppo normalize=None", "0 1"),
        ("gaplock ppo normalize=True", "0"),
        ("gaplock td3", "0"),
    ]
    assert float(rows[2]["median_success"]) == evaluation(runs[3], "--episodes", 5)["success_rate"]
    assert all(
        Path("comparison", name).stat().st_size
        for name in ("curves.png", "outcomes.png", "table.md")
    )
    assert cli("compare", "comparison") == 2
