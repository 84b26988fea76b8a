"""`check` names the likely mistake of a controller that drives badly alone."""

import pytest
from driving import controller, matchup

from f110_sb3.evaluation.solo import solo_trial

pytestmark = pytest.mark.filterwarnings("ignore:.*recognised as")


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
