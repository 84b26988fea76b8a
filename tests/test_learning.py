"""That the shipped settings learn, and that the right model is kept."""

import subprocess
import sys
from dataclasses import replace

import pytest
from support import cli, evaluation, read_json, read_metrics, sets, tiny, tiny_settings, write

import f110_sb3
from f110_sb3.callbacks import evaluation as evaluation_callback
from f110_sb3.engine.scenario.load import load_scenario, stage_scenario
from f110_sb3.errors import Notice
from f110_sb3.evaluation.evaluate import Scorer
from f110_sb3.models.zips import ModelZip
from f110_sb3.seeds import SELECTION


@pytest.mark.slow
def test_ppo_learns_gaplock():
    goal = {"training.stop_at_success": 0.5, "training.eval_episodes": 20}
    assert cli("train", "--algo=ppo", "--seed=0", "--out=run", *sets(goal)) == 0
    assert read_json("run/run.json")["status"] == "stopped_early"
    assert evaluation("run", "--episodes=50")["strict_success_rate"] > 0.3  # random wins none


@pytest.mark.slow
def test_strict_wins_choose_the_best_model_and_stop_training(monkeypatch, tmp_path):
    rates = iter([(1.0, 0.25), (0.5, 0.5), (1.0, 0.25), (0.75, 0.75)])
    real = evaluation_callback.EvaluationCallback._play

    def play(self):
        plain, strict = next(rates)
        return replace(real(self), success_rate=plain, strict_success_rate=strict)

    monkeypatch.setattr(evaluation_callback.EvaluationCallback, "_play", play)
    settings = sets({"training.eval_every": 64, "training.stop_at_success": 0.7})
    assert cli("train", *tiny("ppo", 640), *settings, "--out=run") == 0
    record = read_json("run/run.json")
    assert record["status"] == "stopped_early"
    assert record["evaluations"] == [[64, 1.0], [128, 0.5], [192, 1.0], [256, 0.75]]
    last = read_metrics("run")[-1]
    assert (last["eval/best_success_rate"], last["eval/best_strict_success_rate"]) == (1.0, 0.75)
    manifest = ModelZip(tmp_path / "run" / "best_model.zip").manifest
    assert (manifest.timesteps, manifest.selection.strict_success_rate) == (256, 0.75)


def script_strict_rates(monkeypatch, rates):
    real, rates = evaluation_callback.EvaluationCallback._play, iter(rates)

    def play(self):
        return replace(real(self), strict_success_rate=next(rates))

    monkeypatch.setattr(evaluation_callback.EvaluationCallback, "_play", play)


@pytest.mark.slow
def test_a_run_with_no_budget_ends_once_it_wins_steadily(monkeypatch, capsys):
    script_strict_rates(monkeypatch, [1.0, 0.98, 0.99, 0.995, 1.0, 1.0, 1.0])
    settings = sets(tiny_settings("ppo")) + sets({"training.eval_every": 64})
    assert cli("train", "--algo=ppo", *settings, "--out=run") == 0
    assert "because 2 evaluations in a row won 99% or more" in capsys.readouterr().out
    assert read_json("run/run.json")["timesteps"] == 256
    assert cli("train", "--resume=run", "--timesteps=448") == 0
    record = read_json("run/run.json")
    assert (record["status"], record["timesteps"], record["stop_reason"]) == ("finished", 448, None)


@pytest.mark.slow
def test_the_best_model_is_scored_again_after_its_opponent_is_edited(monkeypatch):
    driver = "def drive(scan, speed):\n    return 0.0, {}\n"
    write("mine.py", driver.format(1.0))
    with monkeypatch.context() as patch:
        script_strict_rates(patch, [0.75])
        against = "--set=agents.car_1.algorithm=mine.py:drive"
        assert cli("train", *tiny("ppo", 64), against, "--out=run") == 0
    assert f110_sb3.train(resume="run", timesteps=128, quiet=True).best_rate == 0.75
    write("mine.py", driver.format(0.0))
    with pytest.warns(Notice, match="mine.py has changed"):
        assert f110_sb3.train(resume="run", timesteps=192, quiet=True).best_rate == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "overrides", "steady"),
    [
        ("gaplock", {}, 0.99),
        ("gaplock", {"experiment.timesteps": 1000}, None),
        ("gaplock", {"experiment.episodes": 10}, None),
        ("gaplock", {"training.stop_at_success": 1.0}, None),
        ("gaplock", {"training.steady_success": None}, None),
        ("gaplock", {"training.steady_success": 0.9, "experiment.timesteps": 1000}, 0.9),
        ("lidar_only", {}, None),
    ],
)
def test_only_a_budget_that_nobody_set_ends_at_steady_wins(source, overrides, steady):
    scenario = load_scenario(source, overrides, "td3")
    assert scenario.training.steady_success == steady
    assert load_scenario(scenario) == scenario


DEFERRED = """
import sys, torch
from f110_sb3.models.torch_setup import defer_compiler

defer_compiler()
import f110_sb3.training.train
assert "matplotlib" not in sys.modules
weight = torch.nn.Parameter(torch.ones(1))
optimiser = torch.optim.Adam([weight], lr=0.5, fused=True)
weight.sum().backward()
optimiser.step()
assert abs(weight.item() - 0.5) < 1e-4
assert "torch._dynamo.eval_frame" not in sys.modules
assert torch.compile(lambda x: 2 * x, backend="eager")(torch.ones(1)).item() == 2
"""


@pytest.mark.slow
def test_training_imports_neither_matplotlib_nor_torchs_compiler_until_they_are_used():
    subprocess.run([sys.executable, "-c", DEFERRED], check=True)


@pytest.mark.slow
def test_a_screened_evaluation_goes_on_only_while_it_may_be_the_best(monkeypatch):
    wins = iter([0, 1, 2, 1, 1, 2, 2])
    played = []
    real = Scorer.judged

    def judged(self, seeds, detail=None):
        rows, episodes = real(self, seeds, detail)
        count = next(wins)
        for index, row in enumerate(rows):
            row["is_success"] = row["strict"] = index < count
        played.append(seeds[0] - SELECTION)
        return rows, episodes

    monkeypatch.setattr(Scorer, "judged", judged)
    settings = sets({"training.eval_every": 64, "training.eval_screen": 2})
    assert cli("train", *tiny("ppo", 320), *settings, "--out=run") == 0
    expected = [0, 0.5, 0.75, 0.5, 1]
    assert played == [0, 0, 0, 2, 0, 0, 2]
    assert [rate for _, rate in read_json("run/run.json")["strict_evaluations"]] == expected


def test_training_stops_once_only_the_defenders_own_crashes_are_left(monkeypatch):
    real = Scorer.judged

    def judged(self, seeds, detail=None):
        rows, episodes = real(self, seeds, detail)
        for row in rows:
            alone = row["seed"] == SELECTION
            row |= {"is_success": True, "crashes_alone": alone, "strict": not alone}
        return rows, episodes

    monkeypatch.setattr(Scorer, "judged", judged)
    settings = {"eval_every": 64, "eval_screen": 2, "stop_at_success": 0.9}
    assert cli("train", *tiny("ppo", 320), *sets({"training": settings}), "--out=run") == 0
    assert read_json("run/run.json")["strict_evaluations"] == [[64, 0.75]]


@pytest.mark.parametrize(
    ("overrides", "in_training"),
    [
        ({}, 1),
        ({"environment.survive_time": 0}, 0),
        ({"curriculum": []}, 0),
        ({"environment.task": "racing", "environment.map": "circuit"}, 0),
    ],
)
def test_dqn_trains_for_strict_wins_on_a_task_that_stays_as_it_is(overrides, in_training):
    scenario = load_scenario("gaplock", overrides, "dqn")
    assert scenario.environment.survive_time == 0
    assert stage_scenario(scenario, 0).environment.survive_time == in_training
    assert load_scenario(scenario) == scenario
