"""`stress`: the scorecard, the margins, and the comparison of two versions."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from support import ROOT, cli, read_csv, read_json, room, write, write_map

import f110_sb3
from f110_sb3.analysis.cases import read_case
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice, UserError
from f110_sb3.grading import episodes
from f110_sb3.grading.comparison import compare, detectable_difference, sign_test
from f110_sb3.grading.grade import Grader
from f110_sb3.grading.margins import Level, margin_of
from f110_sb3.grading.scorecard import GradedEpisode, read_scorecard
from f110_sb3.grading.traffic import alone_scenario
from f110_sb3.tuning.search_space import space_around

FAULTS = ["latency", "friction", "dropout", "bad_returns", "pose_error", "small_opponent"]
EPISODES = 160
CENTRING = """
def drive(scan, speed):
    near = scan.clip(0, 2.5)
    steer = 0.012 * float(near[58:80].sum() - near[28:50].sum())
    return steer, SPEED
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """The folder of a grade of `ftg`. Do not change it."""
    folder = tmp_path_factory.mktemp("grade")
    assert cli("stress", "ftg", "--episodes", EPISODES, "--out", folder) == 0
    return folder


def card_of(overrides, count=EPISODES):
    scenario = load_scenario("gaplock", {"environment.map": "hall"} | overrides)
    return Grader(alone_scenario(scenario), count, 1_000_000).grade()


@pytest.mark.slow
def test_the_scorecard_adds_up_and_each_of_its_cases_replays(graded):
    report = read_json(graded / "stress.json")
    traffic = report["traffic"]
    assert [row["seed"] for row in traffic["rows"]] == list(range(1_000_000, 1_000_000 + EPISODES))
    assert traffic["crash_rate"] == np.mean([row["crashed"] for row in traffic["rows"]]) > 0
    assert traffic["crash_interval"][0] < traffic["crash_rate"] < traffic["crash_interval"][1]
    assert 0.5 < traffic["overtake_rate"] < 1
    assert 1.8 < report["pace"] < 3
    assert list(report["margins"]) == FAULTS
    assert report["margins"]["pose_error"]["fails_at"] is None
    assert "comparison" not in report

    latency = report["margins"]["latency"]
    case = read_case(graded / latency["case"])
    assert case.conduct == "alone"
    assert case.scenario["environment"]["latency"] == latency["fails_at"] > 0
    stored = [row["case"] for row in traffic["rows"] if "case" in row]
    assert {read_case(graded / name).conduct for name in stored} == {"fair"}
    results = f110_sb3.replay(graded / "cases").results
    assert len(results) > len(stored) > 0
    assert all(result.failure for result in results)


@pytest.mark.slow
def test_a_fix_is_better_undoing_it_is_worse_and_a_copy_is_no_different(graded, capsys):
    def run(controller, baseline, out):
        flags = ["--episodes", EPISODES, "--baseline", baseline, "--junit", f"{out}.xml"]
        status = cli("stress", controller, *flags, "--out", out)
        failures = ElementTree.parse(f"{out}.xml").findall(".//failure")
        return status, bool(failures), read_json(f"{out}/stress.json")["comparison"]

    status, failed, fix = run("ftg_braking", graded, "fix")
    assert (status, failed, fix["verdict"]) == (0, False, "better")
    shutil.copy("fix/stress.json", "committed.json")
    status, failed, undone = run("ftg", "committed.json", "undone")
    assert (status, failed, undone["verdict"]) == (1, True, "worse")
    assert (undone["new"], undone["known"]) == (fix["fixed"], fix["known"])
    status, failed, copy = run("ftg", "ftg", "undone")
    assert (status, failed, copy["verdict"]) == (0, False, "no_difference")
    assert copy["new"] == copy["fixed"] == []
    assert "points could have been missed" in capsys.readouterr().out


@pytest.mark.slow
def test_a_controller_cannot_improve_by_slowing_down(graded):
    old = read_scorecard(graded)
    braking = {"agents.car_1.algorithm": "ftg_braking"}
    slower = compare(card_of(braking | {"agents.car_1.params.speed": 2.6}), old)
    assert (slower.tests[0].change, slower.verdict) == ("better", "no_difference")
    assert slower.pace_change == pytest.approx(-0.13, abs=0.03)
    assert compare(card_of(braking | {"agents.car_1.params.speed": 1.5}), old).verdict == "worse"


@pytest.mark.slow
def test_a_lost_margin_is_worse_even_if_traffic_is_the_same(graded):
    old = read_scorecard(graded)
    new = old.model_copy(deep=True)
    new.margins["pose_error"].ladder[0].crashed = [row.seed for row in old.traffic.rows[:9]]
    assert compare(new, old).verdict == "no_difference"  # p = 0.004 is too little among eight tests
    new.margins["pose_error"].ladder[1].crashed = [old.traffic.rows[9].seed]
    assert compare(new, old).reason == "it crashes more under pose_error"
    assert (compare(new, old).verdict, compare(old, new).verdict) == ("worse", "better")


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (0, 27), (12, 5), (1, 2), (700, 640)])
def test_the_paired_test_is_exact(worse, better):
    expected = stats.binomtest(worse, worse + better).pvalue if worse + better else 1.0
    assert sign_test(worse, better) == pytest.approx(expected)


@pytest.mark.parametrize("disagreements", [0, 40, 200])
def test_the_detectable_difference_is_found_nine_times_in_ten(disagreements):
    chance = disagreements / 2 / 1000
    rise = detectable_difference(disagreements, 1000)
    splits = np.random.default_rng(0).multinomial(1000, [chance + rise, chance, 0], 300)
    found = [sign_test(int(worse), int(better)) < 0.025 for worse, better, _ in splits]
    assert 0.84 < np.mean(found) < 0.98


def rows(count, crashed=()):
    return [
        GradedEpisode(seed=seed, crashed=seed in crashed, metres=1, seconds=1)
        for seed in range(count)
    ]


@pytest.mark.parametrize(
    ("no_fault", "ladder", "fails_at"),
    [
        ([], [[], [], []], None),
        ([], [[], [3], []], 2),
        ([0, 20, 30], [[0, 4], [1, 5], range(8)], 3),
        ([0, 20, 30], [[0], [1], [2]], None),
        (range(30), [[], [], []], 0),
    ],
)
def test_a_margin_is_the_mildest_level_whose_crashes_the_fault_explains(no_fault, ladder, fails_at):
    played = {
        Level("latency", "late commands", level, "latency", level): rows(12, crashed)
        for level, crashed in enumerate(ladder, 1)
    }
    assert margin_of(played, rows(50, no_fault)).fails_at == fails_at


@pytest.mark.slow
def test_levels_come_on_top_of_the_scenarios_own_conditions():
    card = card_of({"environment.randomize.latency": [0.15, 0.2]}, 40)
    latency = card.margins["latency"]
    assert 0 < latency.fails_at <= 0.15
    assert latency.setting == {"environment.latency": pytest.approx(0.15 + latency.fails_at)}


@pytest.mark.slow
def test_a_killed_grade_continues_and_an_edit_starts_it_again(monkeypatch):
    write("mine.py", CENTRING.replace("SPEED", "3.0"))
    whole = f110_sb3.stress("mine.py", episodes=8, out="whole", quiet=True)
    assert (whole.margins["bad_returns"].failure, whole.folder) == (
        "controller_error",
        Path("whole"),
    )
    assert cli("replay", whole.folder / whole.margins["bad_returns"].case, "--allow-plugins") == 1

    def interrupted(*_):
        raise KeyboardInterrupt

    lines = []
    monkeypatch.setattr(episodes, "_WORTH_AN_ESTIMATE", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Grader, "race", interrupted)
        f110_sb3.stress("mine.py", episodes=8, out="cut", say=lines.append)
    f110_sb3.stress("mine.py", episodes=8, out="cut", say=lines.append)
    assert read_json("cut/stress.json") == read_json("whole/stress.json")
    assert "143 episodes need up to about" in lines[1]
    assert "Continuing: 132 of 143 episodes are done" in lines

    write("mine.py", CENTRING.replace("SPEED", "0.0"))
    parked = f110_sb3.stress("mine.py", episodes=8, baseline="whole", out="cut", quiet=True)
    assert (parked.pace, parked.alone.failures) == (0, {"stall": 10})
    assert (parked.margins["latency"].fails_at, parked.comparison.verdict) == (0, "worse")
    assert read_json("cut/earlier/1/stress.json") == read_json("whole/stress.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"episodes": 50}, "other settings: it began with --episodes 160, not 50"),
        ({"seed": 3}, "other settings.*--seed"),
        ({"map": "circuit"}, "other settings.*environment.map"),
        ({"overrides": {"environment.latency": 0.05}}, "other settings.*latency"),
        ({"overrides": {"agents.car_1.faults.dropout": 0.1}}, "other settings.*dropout"),
        ({"out": "old"}, "would replace the baseline"),
        ({"junit": "old/stress.json"}, "name the XML file"),
        ({"baseline": "none.json"}, "no such file"),
        ({"baseline": "old/episodes.json"}, "not a stress.json"),
    ],
)
def test_a_baseline_that_cannot_be_compared_is_refused_before_any_work(graded, keywords, message):
    shutil.copytree(graded, "old")
    with pytest.raises(UserError, match=message):
        f110_sb3.stress("ftg", **{"episodes": EPISODES, "baseline": "old"} | keywords)
    assert not Path("grades").exists()


def test_a_map_with_no_centerline_is_refused():
    with pytest.raises(UserError, match="traffic follows a centerline"):
        f110_sb3.stress("ftg", map=write_map(room(8, 8)))


@pytest.mark.slow
def test_a_key_that_grading_replaces_is_pointed_out():
    with pytest.warns(Notice, match="max_steps has no effect"):
        f110_sb3.stress("ftg", overrides={"environment.max_steps": 50}, episodes=1, quiet=True)


@pytest.mark.slow
def test_the_manuals_recipe_for_ci_passes_until_a_bug_arrives():
    section = (ROOT / "docs/stress.md").read_text().split("## In CI")[1]
    accept, check = (block.splitlines() for block in re.findall(r"```sh\n(.*?)```", section, re.S))

    def run(line):
        program, *words = shlex.split(line)
        if program == "f110-sb3":
            return cli(*words, "--episodes=10")
        return subprocess.call([program, *words])

    write("mine.py", CENTRING.replace("SPEED", "2.5"))
    assert [run(line) for line in accept + check] == [0, 0, 0]
    write("mine.py", CENTRING.replace("SPEED", "2.5").replace("0.012", "-0.012"))
    assert [run(line) for line in check] == [1]
    assert "crashes more" in ElementTree.parse("report.xml").find(".//failure").get("message")


@pytest.mark.slow
def test_tuning_against_traffic_ends_with_a_comparison_on_unseen_seeds(capsys):
    write("space.yaml", "parameters: {tuned.params.speed: {choices: [1.5, 3.0]}}")
    flags = ["--space=space.yaml", "--trials=4", "--episodes=20", "--workers=1", "--out=study"]
    assert cli("tune", "ftg_braking", "--against=traffic", *flags) == 0
    rates = {row["tuned.params.speed"]: row for row in reversed(read_csv("study/trials.csv"))}
    assert float(rates["1.5"]["success_rate"]) == 0 < float(rates["3.0"]["success_rate"])
    proof = read_scorecard(Path("study/proof"))
    assert (proof.comparison.verdict, proof.settings["--seed"]) == ("no_difference", 1_000_000)
    assert "Tuning gained nothing" in capsys.readouterr().out


def test_a_controller_with_no_search_space_is_tuned_around_its_numbers():
    space = space_around({"gain": 0.4, "beams": 5, "bias": -1.0, "on": True, "side": "left"}, "it")
    ranges = {key: (one.low, one.high, one.integer) for key, one in space.parameters.items()}
    assert ranges == {
        "tuned.params.gain": (0.2, 0.8, False),
        "tuned.params.beams": (3, 10, True),
        "tuned.params.bias": (-2, -0.5, False),
    }
    with pytest.raises(UserError, match="no numbers under `params`"):
        space_around({"side": "left"}, "it")
