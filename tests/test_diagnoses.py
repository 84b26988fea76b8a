"""`check` names the likely mistake of a controller that drives badly alone."""

import re
import sys

import pytest
from driving import controller, matchup
from support import cli, write

from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.evaluation.solo import solo_trial

pytestmark = pytest.mark.filterwarnings("ignore:.*recognised as")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "2.5, centre(scan)",
            ["no progress", "swapped: with agents.car_1.controller.returns: [speed, steer]"],
        ),
        ("np.degrees(centre(scan)), 3.0", ["controller.steer_unit: deg"]),
        (
            "centre(np.pad(scan, (0, 1080 - len(scan)))), 2.5",
            ["lidar.beams: 1080"],
        ),
        ("0.0, 0.0", ["never moves"]),
        ("centre(scan), 2.5", []),
    ],
)
def test_check_finds_the_likely_mistake(body, words):
    controller(f"def drive(scan, speed): return {body}")
    scenario = matchup("mine.py:drive", 8, {"environment.map": "circuit"}).scenario
    trial = solo_trial(scenario, 4)
    assert len(trial.mistakes) == len(words), trial.lines()
    assert all(word in line for word, line in zip(words, trial.mistakes, strict=True))


@pytest.mark.slow
def test_check_finds_that_a_controller_needs_f1tenth_gyms_rate():
    controller(
        "steer = 0.0\n"
        "def drive(scan, speed):\n"
        "    global steer\n"
        "    steer += np.clip(centre(scan) - steer, -0.006, 0.006)\n"
        "    return steer, 2.5"
    )
    overrides = {"environment.map": "circuit", "agents.car_1.action.decision_rate": 25}
    (mistake,) = solo_trial(matchup("mine.py:drive", 12, overrides).scenario, 8).mistakes
    assert "decision_rate: 100 it drives" in mistake


@pytest.mark.slow
def test_check_says_where_and_how_a_controller_crashes_alone():
    controller("def drive(scan, speed): return -0.1, 2.0")
    trial = solo_trial(matchup("mine.py:drive", 4).scenario, 8)
    side, place, speed = trial.findings
    assert "steers right in 8 of 8 failures" in side
    assert re.search(r"m of \(.*\) on line_map in 8 of 8", place)
    assert "typically comes in at 2.0 m/s" in speed
    assert f"  {place}" in trial.lines()


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [True, False])
def test_check_prints_its_findings_and_gives_the_yaml_only_to_a_file(
    is_terminal, monkeypatch, capsys
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert cli("check", "ftg_braking", "--set=agents.car_0.algorithm=parked") == 0
    out, err = capsys.readouterr()
    assert "ftg_braking is valid.\nthreat model: The attacker" in err
    assert len(err.splitlines()) < 10
    if is_terminal:
        assert (out, "--yaml" in err) == ("", True)
    else:
        assert load_scenario(write("copy.yaml", out)).agents["car_1"].algorithm == "ftg_braking"
