import os
import signal
import subprocess
import time
import uuid
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import optuna
import psutil
import pytest
import sqlalchemy
from matplotlib.figure import Figure
from optuna.trial import TrialState
from support import COMMAND, cli, read_csv, read_json, sets, tiny_settings, write

from f110_sb3.config import algorithms, paths
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice
from f110_sb3.evaluation.compare.runs import find_runs
from f110_sb3.tuning import launcher, objectives, tune
from f110_sb3.tuning.objectives import DefenderObjective, LearnerObjective, Measure, Score
from f110_sb3.tuning.search_space import load_space
from f110_sb3.tuning.study import Database, Study, url_in

POSTGRES, DASK = os.getenv("F110_TEST_POSTGRES"), os.getenv("F110_TEST_DASK")
SAVEFIG = Figure.savefig
SHORT = sets(tiny_settings("ppo"))
SPACE = """
parameters:
  tuned.params.lr: {low: 1e-4, high: 1e-2, log: true}
  tuned.params.hidden_dims: {choices: [[8], [16, 16]]}
  agents.car_0.reward.terminal.target_crash: {low: 10, high: 20, integer: true}
"""


@pytest.fixture
def in_process(monkeypatch):
    """Workers cost seconds to start, and plots to draw. Both have tests of their own."""
    monkeypatch.setattr(Figure, "savefig", lambda self, path, **_: path.write_bytes(b""))
    monkeypatch.setattr(objectives, "_FINAL_SEEDS", 1)
    monkeypatch.setattr(objectives, "FRESH_SEEDS", objectives.FRESH_SEEDS[:20])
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
        "--set=environment.max_steps=30",
        *flags,
    ]


@pytest.mark.slow
def test_a_study_continues_and_its_best_yaml_trains_with_the_tuned_values(
    in_process, capsys, monkeypatch
):
    real = LearnerObjective.score

    def later_is_better(self, overrides, trial):
        return replace(real(self, overrides, trial), success_rate=trial.number / 10)

    monkeypatch.setattr(LearnerObjective, "score", later_is_better)
    assert cli(*tuning(), "--trials=2", "--seeds=2") == 0
    monkeypatch.setattr(Figure, "savefig", SAVEFIG)
    stored = ["--scenario=study/scenario.yaml", "--space=study/space.yaml", "--timesteps=128"]
    assert cli("tune", *stored, "--out=study", "--finalists=1", "--trials=1", "--seeds=2") == 0
    rows = read_csv("study/trials.csv")
    assert len({row["tuned.params.lr"] for row in rows}) == len(rows) == 3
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


@pytest.mark.slow
def test_the_settings_as_given_are_a_trial_and_no_wins_are_not_recommended(in_process, capsys):
    given = {"agents.car_0.params.lr": 0.5}
    assert cli(*tuning(SPACE, *sets(given)), "--trials=1") == 0
    (row,) = read_csv("study/trials.csv")
    assert (row["tuned.params.lr"], row["note"]) == ("0.5", "the settings as given")
    assert load_scenario("study/best.yaml") == load_scenario("study/scenario.yaml")
    printed = capsys.readouterr()
    assert "scores 0% on fresh seeds" in printed.err
    assert "train with the best" not in printed.out


BONUS = "import numpy as np\n\ndef term(state):\n    return np.full(state.n, {})\n"


@pytest.mark.slow
def test_a_study_and_a_grid_set_results_aside_when_a_plugin_is_edited(in_process, monkeypatch):
    monkeypatch.setattr(LearnerObjective, "score", lambda *_: Score(0.5))
    monkeypatch.setattr(LearnerObjective, "confirm", lambda *_: Score(0.5))
    bonus = sets({"agents.car_0.reward.bonus.type": "bonus.py:term", "environment.max_steps": 30})
    for value in (1, 1, 2):
        write("bonus.py", BONUS.format(value))
        assert cli(*tuning(SPACE, *bonus), "--trials=1") == 0
        assert cli("grid", "--seeds=0", "--timesteps=64", "--out=grid", *SHORT, *bonus) == 0
    assert [len(read_csv(f"study/{at}trials.csv")) for at in ("earlier/1/", "")] == [2, 1]
    old, new = (read_csv(f"grid/{at}gaplock_ppo_seed0/episodes.csv") for at in ("earlier/1/", ""))
    assert float(new[0]["reward/bonus"]) == pytest.approx(2 * float(old[0]["reward/bonus"]))
    assert find_runs([Path("grid")]) == [Path("grid/gaplock_ppo_seed0")]


ORPHAN = """
import os, pathlib, signal, time
from f110_sb3.tuning.launcher import Launcher

def job():
    signal.signal(signal.SIGTERM, lambda *_: None)  # as a run does, to save a checkpoint
    print(os.getpid(), flush=True)
    time.sleep(100)

if __name__ == "__main__":
    list(Launcher(1).run(job, [()]))
"""


@pytest.mark.slow
def test_a_worker_ends_soon_after_its_command_is_killed():
    script = write("orphan.py", ORPHAN)
    with subprocess.Popen([COMMAND[0], script], stdout=subprocess.PIPE, text=True) as command:
        assert psutil.Process(int(command.stdout.readline())).ppid() == command.pid
        command.kill()
        command.communicate(timeout=15)  # the pipe closes once the worker is gone too


@pytest.mark.slow
def test_a_diverging_trial_fails_alone(in_process):
    space = "parameters:\n  tuned.reward.heading.coefficient: {choices: [0.01, 1e38]}"
    assert cli(*tuning(space), "--trials=6") == 0
    rows = read_csv("study/trials.csv")
    assert {row["state"] for row in rows} == {"complete", "fail", "pruned"}
    assert all("NaN" in row["note"] for row in rows if row["state"] == "fail")


def scripted_training(monkeypatch, *seeds):
    """Trials whose seeds, in turn, go through these evaluations, a CPU second apart."""
    queue = list(seeds)

    def train(self, overrides, seed, folder, trial):
        rates = [[step, rate] for step, rate in enumerate(queue.pop(0), 1)]
        for count in range(1, len(rates)):
            trial.clock = SimpleNamespace(seconds=count)
            trial.report(rates[count - 1][1], count)
            if trial.should_prune():
                raise optuna.TrialPruned
        return self._judge(rates, len(rates))

    monkeypatch.setattr(LearnerObjective, "_train", train)


def states_of(objective, trials):
    study = optuna.create_study(direction="maximize", pruner=objective.pruner())
    study.optimize(lambda trial: objective.score({}, trial).value, trials)
    return study.trials


@pytest.mark.parametrize("usual", [[0.9] * 8, [0.5, 1.0]], ids=["steady", "perfect early"])
def test_a_trial_is_pruned_on_the_mean_of_its_seeds(usual, monkeypatch):
    good = [max(usual)] * 8
    scripted_training(monkeypatch, *[usual] * 8, good, [0.0] * 8, good, good)
    *_, mixed, steady = states_of(LearnerObjective(load_scenario("gaplock"), 2), 6)
    assert (mixed.state, mixed.last_step) == (TrialState.PRUNED, 1004)
    assert mixed.value == pytest.approx(max(usual) / 2)
    assert steady.state == TrialState.COMPLETE


def test_a_timed_trial_is_pruned_once_it_cannot_reach_the_median(monkeypatch):
    quick = [0, 0, 0.96]
    scripted_training(monkeypatch, *[quick] * 8, [0, 0.5], [0.96], quick, [0] * 9)
    trials = states_of(LearnerObjective(load_scenario("gaplock"), 2, Measure.TIME), 6)
    assert [trial.value for trial in trials[:5]] == [-3, -3, -3, -3, -(2 * 2 / 0.5 + 1) / 2]
    assert (trials[5].state, trials[5].last_step) == (TrialState.PRUNED, 1004)


@pytest.mark.slow
def test_a_timed_study_reports_seconds_in_any_folder(in_process, capsys):
    folder = "q?x%20{y}#"
    assert cli(*tuning(), "--trials=2", "--objective=time", f"--out={folder}") == 0
    assert sorted(path.name for path in Path().iterdir()) == [folder, "space.yaml"]
    assert Path(folder, "study.db").is_file()
    rows = read_csv(f"{folder}/trials.csv")
    (best,) = (row for row in rows if row["fresh_cpu_seconds"])
    timed = [float(row["cpu_seconds"]) for row in rows if row["state"] == "complete"]
    assert float(best["cpu_seconds"]) == min(timed) > 0
    assert cli(*tuning(), f"--out={folder}") == 2
    assert "began with objective time" in capsys.readouterr().err


def quick_study(monkeypatch, score):
    monkeypatch.setattr(LearnerObjective, "score", lambda self, overrides, trial: score(trial))
    objective = LearnerObjective(load_scenario("gaplock"), 1)
    space = load_space(str(write("space.yaml", SPACE)))
    return Study(url_in(Path()), "study", objective, space).create()


@pytest.mark.slow
def test_the_heartbeat_goes_on_after_one_fails(in_process, monkeypatch):
    beats = []

    def beat(storage, trial_id):
        beats.append(trial_id)
        if len(beats) == 1:
            raise sqlalchemy.exc.OperationalError("beat", {}, OSError("database is locked"))

    def wait_for_a_beat(trial):
        deadline = time.monotonic() + 10
        while len(beats) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return Score(0.5)

    monkeypatch.setattr(optuna.storages.RDBStorage, "record_heartbeat", beat)
    study = quick_study(monkeypatch, wait_for_a_beat)
    with pytest.warns(Notice, match="database is locked"):
        assert study.run_trial(0, 1).state == TrialState.COMPLETE
    assert len(beats) >= 2


@pytest.mark.slow
def test_a_stalled_trial_is_run_again(in_process, monkeypatch):
    def stall_once(trial):
        if trial.number == 0:  # another worker finds it stale
            with monkeypatch.context() as patch:
                patch.setattr(Database, "_get_stale_trial_ids", lambda *_: [trial._trial_id])
                optuna.storages.fail_stale_trials(study.open())
        return Score(0.5)

    study = quick_study(monkeypatch, stall_once)
    with pytest.warns(Notice, match="trial 0 stalled"):
        study.add_trials(2, launcher.Launcher(1), lambda trial: None)
    trials = study.open().trials
    assert [trial.state.name for trial in trials] == ["FAIL", "COMPLETE", "COMPLETE"]
    assert trials[0].params == trials[1].params


def test_an_error_in_a_trial_is_not_taken_for_a_stall(monkeypatch):
    study = quick_study(monkeypatch, lambda trial: int("no number"))
    with pytest.raises(ValueError, match="no number"):
        study.run_trial(0, 1)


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


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*paths.shipped("search_spaces"), *algorithms.names()}))
def test_every_shipped_space_is_legal_at_its_extremes(name):
    if name in algorithms.names():
        objective = LearnerObjective(load_scenario(algorithm=name), 1)
    else:
        objective = DefenderObjective(
            load_scenario(overrides={"agents.car_1.algorithm": name}), "cut_in", False
        )
    study = Study("", "", objective, load_space(name))
    extremes = {key: dimension.extremes() for key, dimension in study.space.parameters.items()}
    for index in range(max(map(len, extremes.values()))):
        chosen = {key: values[index % len(values)] for key, values in extremes.items()}
        scenario = objective.apply(study.overrides(chosen))
        assert study.space.values_in(scenario, objective.cars[0]) == chosen


@pytest.mark.slow
def test_a_scripted_defender_is_tuned_and_may_not_crawl(in_process, monkeypatch):
    monkeypatch.setattr(tune, "SEARCHED_STARTS", 3)
    write("space.yaml", "parameters:\n  tuned.params.speed: {choices: [1.0, 3.3]}")
    flags = ["--space=space.yaml", "--trials=5", "--finalists=1", "--set=training.eval_episodes=60"]
    assert cli("tune", "--against=cut_in", "--out=study", *flags) == 0
    given, tuned = read_csv("study/search.csv")
    assert (given["defender"], given["starts_broken"]) == ("as given", "3")
    assert float(given["median_calls"]) > 0
    assert tuned["defender"].startswith("trial ")
    scores = {
        r["tuned.params.speed"]: float(r["success_rate"])
        for r in read_csv("study/trials.csv")
        if r["success_rate"]
    }
    assert scores["1.0"] == 0 < scores["3.3"]
    assert load_scenario("study/best.yaml").agents["car_1"].params["speed"] == 3.3


@pytest.mark.slow
def test_a_defender_is_tuned_as_the_run_met_it(in_process):
    task = {"environment.map": "circuit", "agents.car_1.algorithm": "disparity_extender"}
    assert cli("train", "--timesteps=64", "--out=run", *SHORT, *sets(task)) == 0
    assert (
        cli("tune", "--against=run", "--budget=50", "--trials=1", "--finalists=1", "--out=study")
        == 0
    )
    best = load_scenario("study/best.yaml")
    assert "circuit" in best.environment.map
    assert best.agents["car_1"].algorithm == "disparity_extender"
    assert "tuned.params.horizon" in read_csv("study/trials.csv")[0]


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
@pytest.mark.slow
def test_killing_a_worker_in_mid_trial_loses_nothing(where, capfd, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("scratch").absolute()))
    flags = (
        ["--workers=1"] if where == "local" else [f"--storage={POSTGRES}", f"--scheduler={DASK}"]
    )
    term = {"type": f"{write('victim.py', VICTIM)}:term", "folder": str(Path.cwd())}
    flags += sets({"agents.car_0.reward.victim": term, "experiment.name": uuid.uuid4().hex})
    with subprocess.Popen(
        [*COMMAND, *tuning(SPACE, *flags, "--trials=3")], stdout=subprocess.PIPE, text=True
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
    assert sorted(row["state"] for row in rows) == ["complete"] * 3 + ["fail"]
    assert not list(Path("scratch").glob("f110-trial-*"))
    assert "ExperimentalWarning" not in capfd.readouterr().err
    (killed,) = (row for row in rows if row["state"] == "fail")
    assert sum(row["tuned.params.lr"] == killed["tuned.params.lr"] for row in rows) == 2


@pytest.mark.slow
def test_a_grid_feeds_compare_and_does_not_repeat_finished_runs(in_process, capsys, monkeypatch):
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
    monkeypatch.setattr(Figure, "savefig", SAVEFIG)
    assert cli("compare", "runs/grid", "--episodes=2") == 0
    evaluations = read_csv("comparison/evaluations.csv")
    assert [(row["seed"], row["timesteps"]) for row in evaluations] == [
        ("0", "64"),
        ("1", "64"),
    ] * 2
    assert {row["axis"] for row in read_csv("comparison/curves.csv")} == {"timesteps", "seconds"}
    assert len(read_csv("comparison/tests.csv")) == 2
    assert Path("comparison/curves.pdf").read_bytes().startswith(b"%PDF")
    assert [row["role"] for row in read_csv("comparison/cars.csv")] == [
        "blocker",
        "challenger",
        "racer",
    ]
    assert cli(*command, "--set=environment.laps=2") == 2
    assert "other settings" in capsys.readouterr().err


@pytest.mark.slow
def test_hardening_alternates_against_growing_pools_and_resumes(capsys):
    command = ["harden", "--timesteps=64", "--episodes=3", "--budget=400", "--out=h", *SHORT]
    assert cli(*command) == 0
    first = read_json("h/defender_1/run.json")
    assert cli(*command, "--rounds=2") == 0
    assert read_json("h/defender_1/run.json") == first

    def pool(run, car):
        members = load_scenario(f"h/{run}/scenario.yaml").agents[car].params["members"]
        return [Path(member["algorithm"]).parent.name or member["algorithm"] for member in members]

    assert pool("attacker_2", "car_1") == ["ftg", "defender_1"]
    assert pool("defender_1", "car_0") == ["attacker_1", "absent", "traffic", *["repeater"] * 2]
    brake_checker = load_scenario("h/defender_1/scenario.yaml").agents["car_0"].members()[3]
    for path in brake_checker.params["paths"]:
        speeds = [speed for speed, *_ in path]
        assert sum(before > 0 and after == 0 for before, after in pairwise(speeds)) == 4
    assert pool("defender_2", "car_0")[:4] == ["attacker_1", "attacker_2", "absent", "traffic"]
    assert read_json("h/stress.json")["comparison"]["verdict"] == "worse"
    said = capsys.readouterr().out
    assert "Hardening gained nothing. Keep ftg" in said
    assert "% alone, " in said  # the change in pace
    rows = read_csv("h/table.csv")
    assert [row["defender"] for row in rows] == ["ftg", "defender_1", "defender_2"]
    assert list(rows[0])[1:] == [
        "pace_alone",
        "crash_rate_alone",
        "attacker_1_success",
        "attacker_2_success",
        "starts_searched",
        "starts_broken",
        "starts_failed_alone",
        "median_calls",
        "crash_rate_in_traffic",
        "verdict",
    ]
    assert float(rows[0]["pace_alone"]) > 2
