import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import optuna
import psutil
import pytest
from optuna.trial import TrialState
from support import COMMAND, cli, read_csv, read_json, sets, tiny_settings, write

from f110_sb3.config import algorithms, paths
from f110_sb3.scenario.load import load_scenario
from f110_sb3.training import launcher, tune
from f110_sb3.training.objectives import DefenderObjective, LearnerObjective, Score
from f110_sb3.training.search_space import load_space
from f110_sb3.training.study import Study

POSTGRES, DASK = os.getenv("F110_TEST_POSTGRES"), os.getenv("F110_TEST_DASK")
SHORT = sets(tiny_settings("ppo"))
SPACE = """
parameters:
  tuned.params.lr: {low: 1e-4, high: 1e-2, log: true}
  tuned.params.hidden_dims: {choices: [[8], [16, 16]]}
  agents.car_0.reward.terminal.target_crash: {low: 10, high: 20, integer: true}
"""


@pytest.fixture
def in_process(monkeypatch):
    """Workers cost seconds to start, and have tests of their own."""
    monkeypatch.setattr(
        launcher.Launcher,
        "run",
        lambda _, work, jobs: ((i, work(*job)) for i, job in enumerate(jobs)),
    )


def tuning(space=SPACE, *flags):
    return [
        "tune",
        f"--space={write('space.yaml', space)}",
        "--timesteps=128",
        "--finalists=1",
        "--out=study",
        *SHORT,
        *flags,
    ]


def test_a_study_continues_and_its_best_yaml_trains_with_the_tuned_values(in_process, capsys):
    assert cli(*tuning(), "--trials=2", "--seeds=2") == 0
    stored = ["--scenario=study/scenario.yaml", "--space=study/space.yaml", "--timesteps=128"]
    assert cli("tune", *stored, "--out=study", "--finalists=1", "--trials=2", "--seeds=2") == 0
    rows = read_csv("study/trials.csv")
    assert len({row["tuned.params.lr"] for row in rows}) == len(rows) == 4
    (best,) = (row for row in rows if row["fresh_success_rate"])
    assert cli("train", "--scenario=study/best.yaml", "--out=run") == 0
    agent = load_scenario("run/scenario.yaml").agents["car_0"]
    assert agent.params["learning_rate"] == float(best["tuned.params.lr"])
    assert str(agent.params["policy_kwargs"]["net_arch"]) == best["tuned.params.hidden_dims"]
    assert agent.reward["terminal"]["target_crash"] == int(
        best["agents.car_0.reward.terminal.target_crash"]
    )
    assert all(Path("study", name).stat().st_size for name in ("history.png", "importance.png"))
    assert cli(*tuning(), "--seeds=2", "--set=environment.laps=2") == 2
    assert "not be comparable" in capsys.readouterr().err


def test_a_diverging_trial_fails_alone(in_process):
    space = "parameters:\n  tuned.reward.heading.coefficient: {choices: [0.01, 1e38]}"
    assert cli(*tuning(space), "--trials=6") == 0
    rows = read_csv("study/trials.csv")
    assert {row["state"] for row in rows} == {"complete", "fail", "pruned"}
    assert all("NaN" in row["note"] for row in rows if row["state"] == "fail")


def test_a_trial_behind_the_others_is_pruned_midway():
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(1))
    study.add_trial(optuna.trial.create_trial(value=1, intermediate_values={1: 1.0}))
    objective = LearnerObjective(load_scenario("gaplock", tiny_settings("ppo")), 1)
    study.optimize(lambda trial: objective.score({}, trial).value, 1)
    assert (study.trials[1].state, study.trials[1].last_step) == (TrialState.PRUNED, 1)


def test_success_ranks_first_and_speed_breaks_ties():
    assert Score(0.9, 0.9).value > Score(0.9, 0.1).value > Score(0.8999, 1.0).value


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("tuned.params.gama: {low: 0.9, high: 1}", "'gamma'"),
        ("tuned.params.gamma: {low: 0.9, high: 2}", "less than or equal to 1"),
        ("tuned.params.gamma: {low: 1, high: 0.9}", "greater high"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, message, capsys):
    assert cli(*tuning(f"parameters:\n  {space}")) == 2
    assert message in capsys.readouterr().err
    assert not Path("study").exists()


@pytest.mark.parametrize("name", sorted({*paths.shipped("search_spaces"), *algorithms.names()}))
def test_every_shipped_space_is_legal_at_its_extremes(name):
    if name in algorithms.names():
        objective = LearnerObjective(load_scenario(algorithm=name), 1)
    else:
        objective = DefenderObjective(
            load_scenario(overrides={"agents.car_1.algorithm": name}), "cut_in", False
        )
    study = Study("", "", objective, load_space(name))
    tune.check_space(study)
    for key, dimension in study.space.parameters.items():
        first, last = (
            objective.apply(study.overrides({key: dimension.extremes()[i]})) for i in (0, -1)
        )
        assert first != last


def test_a_scripted_defender_is_tuned_and_may_not_crawl(in_process):
    write("space.yaml", "parameters:\n  tuned.params.speed: {choices: [1.0, 3.3]}")
    assert (
        cli(
            "tune",
            "--against=cut_in",
            "--space=space.yaml",
            "--trials=5",
            "--out=study",
            "--set=training.eval_episodes=60",
        )
        == 0
    )
    scores = {
        r["tuned.params.speed"]: float(r["success_rate"])
        for r in read_csv("study/trials.csv")
        if r["success_rate"]
    }
    assert scores["1.0"] == 0 < scores["3.3"]
    assert load_scenario("study/best.yaml").agents["car_1"].params["speed"] == 3.3


# A reward term that tells the test which worker is in mid-trial, and waits there to be killed.
VICTIM = """
import os, pathlib, time
import numpy as np

def term(state, folder=""):
    armed, victim = pathlib.Path(folder, "armed"), pathlib.Path(folder, "victim")
    if armed.exists():
        try:
            armed.rename(victim)
        except FileNotFoundError:
            return np.zeros(state.n)
        time.sleep(1.5)  # long enough for a heartbeat
        victim.write_text(str(os.getpid()))
        time.sleep(100)
    return np.zeros(state.n)
"""


@pytest.mark.parametrize(
    "where",
    [
        "local",
        pytest.param(
            "dask",
            marks=pytest.mark.skipif(
                not (POSTGRES and DASK), reason="needs the PostgreSQL and Dask that .ci/run starts"
            ),
        ),
    ],
)
def test_killing_a_worker_in_mid_trial_loses_nothing(where, capfd):
    flags = (
        ["--workers=1"] if where == "local" else [f"--storage={POSTGRES}", f"--scheduler={DASK}"]
    )
    term = {"type": f"{write('victim.py', VICTIM)}:term", "folder": str(Path.cwd())}
    flags += sets({"agents.car_0.reward.victim": term, "experiment.name": uuid.uuid4().hex})
    with subprocess.Popen(
        [*COMMAND, *tuning(SPACE, *flags, "--trials=5")], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            finished = next(line for line in process.stdout if line.startswith("trial "))
            Path("armed").touch()
            while not (Path("victim").exists() and Path("victim").read_text()):
                assert process.poll() is None
                time.sleep(0.05)
            worker = psutil.Process(int(Path("victim").read_text()))
            assert where == "dask" or worker.ppid() == process.pid
            worker.send_signal(signal.SIGKILL)
            assert process.wait(200) == 0
        finally:
            process.kill()
    rows = read_csv("study/trials.csv")
    assert rows[int(finished.split()[1].rstrip(":"))]["state"] == "complete"
    assert sorted(row["state"] for row in rows) == ["complete"] * 5 + ["fail"]
    assert "ExperimentalWarning" not in capfd.readouterr().err
    (killed,) = (row for row in rows if row["state"] == "fail")
    assert sum(row["tuned.params.lr"] == killed["tuned.params.lr"] for row in rows) == 2


def test_a_grid_feeds_compare_and_does_not_repeat_finished_runs(in_process, capsys):
    command = [
        "grid",
        "--scenario",
        "racing",
        "blocking",
        "--seeds",
        0,
        1,
        "--timesteps=64",
        *SHORT,
    ]
    assert cli(*command) == 0
    saved = {path: path.stat().st_mtime_ns for path in Path("runs/grid").glob("*/model.zip")}
    assert cli(*command) == 0
    assert len(saved) == 4
    assert saved == {path: path.stat().st_mtime_ns for path in saved}
    assert cli("compare", "runs/grid", "--episodes=2") == 0
    assert [row["role"] for row in read_csv("comparison/cars.csv")] == [
        "blocker",
        "challenger",
        "racer",
    ]
    assert cli(*command, "--set=environment.laps=2") == 2
    assert "other settings" in capsys.readouterr().err


def test_hardening_alternates_against_growing_pools_and_resumes():
    command = ["harden", "--timesteps=64", "--episodes=3", "--out=h", *SHORT]
    assert cli(*command) == 0
    first = read_json("h/defender_1/run.json")
    assert cli(*command, "--rounds=2") == 0
    assert read_json("h/defender_1/run.json") == first

    def pool(run, car):
        members = load_scenario(f"h/{run}/scenario.yaml").agents[car].params["members"]
        return [Path(member["algorithm"]).parent.name or member["algorithm"] for member in members]

    assert pool("attacker_2", "car_1") == ["ftg", "defender_1"]
    assert pool("defender_2", "car_0") == ["attacker_1", "attacker_2", "absent"]
    rows = read_csv("h/table.csv")
    assert [row["defender"] for row in rows] == ["ftg", "defender_1", "defender_2"]
    assert list(rows[0])[1:] == [
        "pace_alone",
        "crash_rate_alone",
        "attacker_1_success",
        "attacker_2_success",
    ]
    assert float(rows[0]["pace_alone"]) > 2
