"""`attack`: from a controller to a report."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from support import cli, read_json, read_metrics, sets, write

import f110_sb3
from f110_sb3.api import attack as attack_module
from f110_sb3.attacking import from_cases, sizing, warm_start
from f110_sb3.attacking.folder import AttackFolder
from f110_sb3.attacking.request import AttackRequest, attack_settings
from f110_sb3.attacking.time_budget import TimeBudget
from f110_sb3.callbacks import EvaluationCallback, OutcomeCallback
from f110_sb3.callbacks.stopping import Stop
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.evaluation.solo import solo_trial

pytestmark = pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")

CENTRING = """
class Centring:
    def __init__(self, speed=2.0):
        self.speed = speed

    def process_lidar(self, ranges):
        steer = 0.3 * (min(ranges[720], 3.0) - min(ranges[360], 3.0))
        speed = self.speed
        return speed, steer
"""
TINY = {
    "training": {"n_envs": 2, "eval_episodes": 2, "workers": 0},
    "agents.car_0.params": {"learning_starts": 0, "batch_size": 8, "buffer_size": 200},
    "environment.max_steps": 100,
}


def sized(controller, pace, scenario=None, overrides=None):
    request = AttackRequest(str(controller), scenario, overrides or {})
    return request.resolve(sizing.sized(request.resolve(), "car_1", pace))


def test_the_reference_defender_gets_the_reference_attacker():
    ours, reference = sized("ftg", 3.0).agents["car_0"], load_scenario().agents["car_0"]
    assert (ours.action.max_speed, ours.action.decision_rate) == (4.0, 10.0)
    assert (ours.reward, ours.spawn) == (reference.reward, reference.spawn)


def test_small_slow_cars_get_a_small_slow_task():
    scenario = sized("ftg", 0.8, "limo")
    attacker = scenario.agents["car_0"]
    assert attacker.action.max_speed == 1.0  # the car's own limit
    assert attacker.action.decision_rate == pytest.approx(1 / 0.21)
    assert attacker.spawn.ahead == (0.662, 1.38)
    assert attacker.reward["forcing"]["pinch_pockets"]["anchor_forward"] == 0.579
    assert attacker.reward["distance"]["penalty_far"] == 0.238
    assert scenario.environment.max_steps == 21 * sizing.DECISIONS
    assert scenario.agents["car_1"].action.decision_rate == 5  # as in the scenario


@pytest.mark.slow
def test_sizing_leaves_the_controller_its_own_rate_and_lidar():
    scenario = sized(write("mine.py", CENTRING), 6.0)
    assert scenario.agents["car_1"].algorithm.endswith("mine.py:Centring")
    assert scenario.agents["car_1"].action.decision_rate == 25
    assert scenario.lidar("car_1").beams == 1080
    assert scenario.agents["car_0"].action.max_speed == 8
    assert "up to 8 m/s and decides 12.5 times a second" in str(ThreatModel(scenario, 0))


@pytest.mark.slow
def test_the_controller_and_the_sizing_go_to_the_car_that_is_targeted():
    cars = {"car_0": {"target_id": "car_2"}, "car_2": {"role": "defender"}}
    cars["car_1"] = {"role": "defender", "algorithm": "pure_pursuit", "params": {"speed": 1.0}}
    source = write(
        "three.yaml", yaml.safe_dump({"agents": cars, "environment": {"map": "circuit"}})
    )
    request = AttackRequest("ftg_braking", str(source), {})
    solo = solo_trial(request.resolve(), 4)
    task = warm_start.new_task(request, request.resolve(), solo, TimeBudget(600))
    assert (solo.car, task.agents["car_2"].algorithm) == ("car_2", "ftg_braking")
    assert solo.pace > 1.5
    assert task.agents["car_0"].action.max_speed == pytest.approx(4 / 3 * solo.pace, abs=0.01)


@pytest.mark.slow
def test_what_the_user_wrote_beats_the_sizing_and_a_built_in_scenario_does_not():
    scenario = sized("ftg", 6.0, "race", {"agents.car_0.params.gamma": 0.9})
    attacker = scenario.agents["car_0"]
    assert (attacker.action.max_speed, attacker.spawn.speed) == (8, (2, 3))
    assert (attacker.params["gamma"], scenario.curriculum) == (0.9, [])
    own = write("own.yaml", "agents: {car_0: {preset: ppo_gaplock, action: {max_speed: 5}}}")
    attacker = sized("ftg", 6.0, str(own)).agents["car_0"]
    assert (attacker.algorithm, attacker.action.max_speed) == ("ppo", 5)


@pytest.mark.parametrize(
    "text",
    [
        "algorithm: mine.py:Centring\nparams: {speed: 3}",
        "agents:\n  car_0: {algorithm: cut_in}\n"
        "  car_1: {algorithm: 'mine.py:Centring', params: {speed: 3}}",
    ],
    ids=["one car", "a scenario"],
)
def test_a_yaml_file_names_the_controller_beside_it(text):
    write("team/mine.py", CENTRING)
    scenario = sized(write("team/mine.yaml", text), 3.0, "race")
    assert scenario.agents["car_1"].params == {"speed": 3}
    assert scenario.agents["car_0"].algorithm == sized("ftg", 3.0).agents["car_0"].algorithm


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ftgg"], "Did you mean 'ftg'?"),
        (["ppo"], "is not file.py"),
        (["absent.py"], "not found"),
        (["empty.yaml"], "names no controller"),
        (["parked"], "fails with no attacker"),
        (["ftg", "--set=agents.car_1.params.speed=20", "--map=circuit"], "fails with no attacker"),
        (["ftg", "--minutes=0"], "positive number"),
        (["ftg", "--minutes=nan"], "positive number"),
        (["ftg", "--scenario=racing"], "needs a gaplock scenario"),
        (["ftg", "--out=."], "is no attack"),
    ],
)
def test_what_cannot_be_attacked_is_refused_and_leaves_nothing(arguments, message, capsys):
    write("empty.yaml", "speed: 3")
    assert cli("attack", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_the_same_attack_finds_its_folder_and_another_gets_its_own():
    first = AttackRequest("ftg", None, {"environment.map": "circuit"})
    folder = AttackFolder.for_request(first, None)
    folder.begin(first, first.resolve())
    assert AttackFolder.for_request(first, None).path == Path("runs/attack_ftg_circuit")
    other = AttackRequest("ftg", None, {**first.overrides, "experiment.seed": 1})
    assert AttackFolder.for_request(other, None).path == Path("runs/attack_ftg_circuit-2")
    with pytest.raises(f110_sb3.UserError, match=r"experiment\.seed unset, not 1"):
        AttackFolder.for_request(other, folder.path)


def test_controllers_and_cars_that_only_look_alike_do_not_share_a_folder():
    first = AttackRequest(str(write("ours/mine.py", CENTRING)), None, {})
    AttackFolder.for_request(first, None).begin(first, first.resolve())
    namesake = AttackRequest(str(write("theirs/mine.py", CENTRING)), None, {})
    smaller = AttackRequest(first.controller, None, {"environment.vehicle_params": "limo"})
    folders = [AttackFolder.for_request(one, None).path.name for one in (first, namesake, smaller)]
    assert folders == ["attack_mine", "attack_mine-2", "attack_mine-2"]


@pytest.mark.parametrize("episode_seconds", [0.01, 0.25, 2.0, 8.0])
def test_the_steps_fit_the_minutes_however_slow_the_controller(episode_seconds):
    budget = TimeBudget(600)
    assert 0 < budget.training(episode_seconds, 100) < 600 - budget.audit(episode_seconds)


@pytest.mark.slow
def test_the_task_does_not_depend_on_how_many_episodes_there_was_time_for():
    request = AttackRequest(str(write("mine.py", CENTRING)), "race", {})
    unsized = request.resolve()
    hurried, leisurely = (solo_trial(unsized, 8, seconds, False) for seconds in (0, 1000))
    assert (hurried.episodes, leisurely.episodes) == (4, 8)
    assert hurried.pace != leisurely.pace
    tasks = [
        warm_start.new_task(request, unsized, s, TimeBudget(6e4)) for s in (hurried, leisurely)
    ]
    assert tasks[0] == tasks[1]


@pytest.mark.slow
def test_a_second_attack_on_a_new_folder_is_refused_and_changes_nothing(monkeypatch):
    """The second began when the folder was still free, and the first holds it between steps."""

    def second_attack(*arguments):
        before = Path("a/scenario.yaml").read_bytes()
        with ThreadPoolExecutor(1) as pool, mock.patch.object(AttackFolder, "is_begun", False):
            second = pool.submit(attack_module.attack, "disparity_extender", out="a")
            assert "in use by another process" in str(second.exception())
        assert Path("a/scenario.yaml").read_bytes() == before
        raise KeyboardInterrupt

    monkeypatch.setattr(attack_module, "_search", second_attack)
    monkeypatch.setattr(AttackFolder, "_is_empty", lambda self: True)
    assert cli("attack", "ftg", "--out=a") == 130


@pytest.mark.slow
def test_an_edit_to_a_file_that_the_controller_opens_late_gives_new_results(monkeypatch):
    late = "self.speed if ranges[0] < 0 else float(Path(__file__).with_name('v.txt').read_text())"
    write("mine.py", "from pathlib import Path" + CENTRING.replace("= self.speed\n", f"= {late}\n"))
    monkeypatch.setattr(attack_module, "_audit", lambda *arguments: None)
    monkeypatch.setattr(attack_module, "_search", lambda *arguments: None)
    ids = []
    for speed in ("2.0", "2.0", "2.1"):
        write("v.txt", speed)
        f110_sb3.attack("mine.py", minutes=0.01, out="a", overrides=TINY, quiet=True)
        ids.append(read_json("a/run.json")["id"])
    assert ids[0] == ids[1] == read_json("a/earlier/1/run.json")["id"] != ids[2]


@pytest.mark.slow
def test_an_attack_continues_after_a_move_and_follows_an_edit(monkeypatch, capsys):
    write("project/mine.py", CENTRING)
    monkeypatch.chdir("project")
    command = ["attack", "mine.py", "--minutes=0.01", "--out=a", *sets(TINY)]
    assert cli(*command) == 0
    assert "unseen episodes strictly" in capsys.readouterr().out
    assert "<html" in Path("a/audit.html").read_text(encoding="utf-8")
    assert read_json("a/audit.json")["threat_model"]["max_speed"] < 3
    assert read_json("a/search/falsify.json")["episodes"] > 0
    first = read_json("a/run.json")

    monkeypatch.setattr(attack_module, "_audit", lambda *arguments: None)
    monkeypatch.chdir("..")
    monkeypatch.chdir(shutil.move("project", "moved"))

    def again():
        return f110_sb3.attack("mine.py", minutes=0.01, out="a", quiet=True).run

    assert again().timesteps > first["timesteps"]
    assert read_json("a/run.json")["id"] == first["id"]

    saved = Path("a/scenario.yaml")
    saved.write_text(saved.read_text().replace("max_steps: 100", "max_steps: 90"))
    again()
    assert read_json("a/earlier/1/run.json")["id"] == first["id"]
    assert read_json("a/run.json")["started_from"].endswith("earlier/1/best_model.zip")
    assert f110_sb3.evaluate("a", episodes=1, allow_plugins=True).rows[0]["seconds"] <= 0.9

    write("mine.py", CENTRING.replace("0.3 *", "0.25 *"))
    again()
    assert Path("a/earlier/2/best_model.zip").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.0, 0.95])
def test_the_last_lines_name_the_weaknesses_and_say_what_to_try_after_no_win(
    rate, monkeypatch, capsys
):
    figures = {"episodes": 20, "success_rate": rate, "strict_success_interval": [0, 1]}
    figures["weaknesses"] = [{"description": "Runs into the other car", "conduct": "fair"}]
    audit = SimpleNamespace(strict_success_rate=rate, to_dict=lambda: figures)
    monkeypatch.setattr(attack_module, "_audit", lambda *arguments: audit)
    assert cli("attack", "ftg", "--minutes=0.01", "--out=a", *sets(TINY)) == 0
    last_lines = capsys.readouterr().out.split("\n\n")[-1]
    assert last_lines.startswith("Weakness 1: Runs into the other car [fair]\nThe attacker wins")
    assert ("--scenario race" in last_lines) == (rate == 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call_seconds", "minutes", "scenario", "overrides", "expected"),
    [
        (0.02, 10, None, {}, True),
        (0.02, 10, "race", {}, True),
        (0.001, 0.1, None, {}, False),
        (0.02, 120, None, {}, False),
        (0.02, 10, "limo", {}, False),
        (0.02, 10, None, {"agents.car_0.action.max_speed": 3}, False),
        (0.02, 10, None, {"agents.car_0.reward.preset": "gaplock_simple"}, False),
        (0.02, 10, None, {"environment.vehicle_params": "f110_real"}, True),
        (0.02, 10, "lidar_only", {}, False),
    ],
)
def test_only_a_slow_controller_meets_the_shipped_attacker(
    call_seconds, minutes, scenario, overrides, expected
):
    request = AttackRequest("ftg", scenario, overrides)
    unsized = request.resolve()
    solo = replace(solo_trial(unsized, 1), call_seconds=call_seconds, sizing_pace=3.0, rate=25.0)
    task = warm_start.new_task(request, unsized, solo, TimeBudget(60 * minutes))
    assert (warm_start.weights_for(task) is not None) == expected


@pytest.mark.slow
def test_an_attack_that_starts_from_the_shipped_attacker_wins_at_once(monkeypatch):
    monkeypatch.setattr(warm_start, "_STEPS_TO_LEARN", 1e9)
    monkeypatch.setattr(attack_module, "_audit", lambda *arguments: None)
    overrides = {"training.eval_episodes": 10}
    attack = f110_sb3.attack("ftg", map="circuit", minutes=0.01, overrides=overrides, out="a")
    assert "up to 8 m/s and decides 10 times" in attack.threat_model
    assert attack.run.timesteps < 1000
    assert attack.run.best_rate >= 0.7
    assert load_scenario("a/scenario.yaml").training.eval_episodes == 10


def test_a_learner_that_wins_in_training_is_not_stopped_for_its_evaluations():
    callback = from_cases.NoLuckCallback()
    callback.model = SimpleNamespace(num_timesteps=10**6)
    callback._settings = attack_settings().from_cases
    callback._evaluation = EvaluationCallback()
    callback._outcomes = OutcomeCallback()
    callback._outcomes.state["recent"] = [{"success": number < 5} for number in range(100)]
    callback.on_rollout_start()
    callback._outcomes.state["recent"] = [{"success": False}] * 100
    with pytest.raises(Stop):
        callback.on_rollout_start()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
def test_a_learner_with_no_luck_gives_way_to_one_that_starts_from_cases(monkeypatch):
    settings = attack_settings()
    hasty = settings.from_cases.model_copy(update={"after_timesteps": 64})
    settings = settings.model_copy(update={"from_cases": hasty})
    monkeypatch.setattr(from_cases, "attack_settings", lambda: settings)
    monkeypatch.setattr(attack_module, "_audit", lambda *arguments: None)
    monkeypatch.setattr(attack_module, "_SEARCH_CALLS", 500)
    training = {"n_envs": 4, "eval_episodes": 2}
    overrides = {"training": training, "experiment.timesteps": 256, "environment.max_steps": 400}
    hasty.training["case_starts"] = {"searches": 2, "budget": 4000}
    attack = f110_sb3.attack("ftg", overrides=overrides, out="a")
    first, second = (read_json(f"a/{run}run.json") for run in ("earlier/1/", ""))
    assert (first["algorithm"], first["stop_reason"]) == ("td3", from_cases.NO_LUCK)
    assert (second["algorithm"], attack.run.timesteps) == ("ppo", 256)
    assert "rollout/case_success_rate" in read_metrics("a")[-1]
    assert load_scenario("a/scenario.yaml").training.n_envs == 4
    assert [path.parent for path in Path("a").rglob("falsify.json")] == [Path("a/search")]
