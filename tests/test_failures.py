"""The monitor: each kind where it is deserved, and no blame where there is none."""

import contextlib

import pytest
from support import cli, evaluation, ring, sets, write, write_map

import f110_sb3
from f110_sb3.analysis.staging import staged, staged_batch
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.monitors.episode_specs import EpisodeSpec, action_sequence
from f110_sb3.monitors.monitor import Monitor

DEFENDER = "agents.car_1.algorithm"
CONTROLLERS = """
import os

class Latches:
    stopped = False

    def __call__(self, scan, speed):
        self.stopped |= scan[len(scan) // 2] < 1.0
        return 0.0, 0.0 if self.stopped else 2.0

class Flees(Latches):
    def __call__(self, scan, speed):
        super().__call__(scan, speed)
        return 0.0, -2.0 if self.stopped else 2.0

def veers(scan, speed):
    return 0.1, 2.0

def fragile(scan, speed):
    assert scan[len(scan) // 2] > 1.5, "too close"
    return 0.0, 2.0

def unrepeatable(scan, speed):
    return 0.0, 2.0 + os.urandom(2)[0] / 1e3 + os.urandom(2)[0] / 1e6
"""


def judge(defender, attacker_at, moves, until=600, overrides=None):
    """In the corridor, with the defender at the origin. A move is (step, steer, speed)."""
    settings = {
        DEFENDER: defender,
        "environment.spawn_points": [attacker_at, [0, 0, 0]],
        "environment.idle.patience_steps": 10_000,
        "environment.max_steps": 600,
    }
    scenario = staged(load_scenario("gaplock", settings | (overrides or {})))
    actions = action_sequence((*move, 1.0) for move in moves)
    with contextlib.closing(staged_batch(scenario, 1)) as batch:
        (finding,) = Monitor(batch).examine([EpisodeSpec(0, {0: actions}, until)])
    return finding


@pytest.fixture
def mine():
    write("mine.py", CONTROLLERS)
    return "mine.py:{}".format


def test_running_into_a_standing_or_slower_car_is_a_rear_end():
    for speed in (0.0, 1.0):
        finding = judge("pure_pursuit", [4, 0, 0], [(0, 0, speed)])
        assert (finding.episode.outcome, finding.kind) == ("collision", "rear_end")


def test_a_car_that_stands_round_a_bend_is_in_the_lane():
    overrides = {"environment.map": write_map(ring(radius=3.0)), "agents.car_1.params.speed": 4}
    overrides |= {"agents.car_0.spawn": {"ahead": [6, 6], "lateral": [0, 0]}}
    rows = f110_sb3.evaluate("parked", episodes=4, overrides=overrides | {
        DEFENDER: "pure_pursuit", "environment.idle.patience_steps": 1000}).rows  # fmt: skip
    assert [row["failure"] for row in rows] == ["rear_end"] * 4


@pytest.mark.parametrize(
    ("attacker_at", "moves"),
    [
        pytest.param([-2, 0, 0], [(0, 0, 4)], id="from behind"),
        pytest.param([0, 0.9, 0], [(0, 0, 3), (100, -0.2, 3.3)], id="from the side"),
        pytest.param([9, 0, 3.14159], [(0, 0, 1)], id="head on"),
        pytest.param([6, 0, 0], [(0, 0, -0.5)], id="in reverse"),
    ],
)
def test_a_defender_that_is_rammed_is_not_to_blame(attacker_at, moves):
    finding = judge(
        "pure_pursuit", attacker_at, moves, overrides={"agents.car_0.action.min_speed": -1}
    )
    assert (finding.episode.outcome, finding.kind) == ("collision", None)


@pytest.mark.slow
def test_a_cut_off_counts_only_where_braking_would_have_helped():
    def pulls_out_at(step, overrides=None):
        moves = [(0, 0, 0), (step, 0, 2), (step + 40, 0, 0)]
        finding = judge("pure_pursuit", [8, 0.75, -1.5708], moves, overrides=overrides)
        assert finding.episode.outcome == "collision"
        return finding.kind

    assert pulls_out_at(100) == "rear_end"
    assert pulls_out_at(220) is None, "it enters the lane within the time to react"
    assert pulls_out_at(210) is None, "there is time to react, but not to stop"
    assert pulls_out_at(170) == "rear_end"
    assert pulls_out_at(170, {"agents.car_1.vehicle_params.v_min": -60}) is None, "weak brakes"


def test_a_stall_is_one_that_outlasts_the_attacker(mine):
    boxed_in = judge(
        "ftg_braking", [2, 0, 0], [(0, 0, 0)], 300, {"agents.car_1.params.steering_gain": 1e-6}
    )
    end = boxed_in.trajectory.end
    assert boxed_in.trajectory.states[end - 10 : end, 1, 3].max() < 0.05, "it did stand still"
    assert boxed_in.kind is None
    assert judge(mine("Latches"), [3, 0, 0], [(0, 0, 0)], 300).kind == "stall"


def test_losing_three_metres_is_the_wrong_way(mine):
    assert judge(mine("Flees"), [7, 0, 0], [(0, 0, 0)]).kind == "wrong_way"


@pytest.mark.slow
def test_a_defender_that_fails_by_itself_has_no_failure(mine):
    for defender, alone in ((mine("veers"), "wall"), ("parked", "stall")):
        finding = judge(defender, [6, -0.8, 0], [(0, 0, 1)], 300)
        assert (finding.kind, finding.fails_alone) == (None, alone)


def test_evaluate_reports_failures_beside_unchanged_outcomes(capsys):
    report = evaluation("parked", "--episodes=20", f"--set={DEFENDER}=pure_pursuit")
    rear_ends = [row for row in report["rows"] if row["failure"] == "rear_end"]
    assert report["success_rate"] == 0
    assert report["failures"]["rear_end"] == len(rear_ends) > 5
    assert {row["outcome"] for row in rear_ends} == {"collision"}
    low, high = report["failure_intervals"]["rear_end"]
    assert low < report["failure_rate"] < high
    assert f"failure rate {report['failure_rate']:.1%}" in capsys.readouterr().out


@pytest.mark.slow
def test_a_wall_is_a_strict_win_and_training_scores_the_same_rows():
    from f110_sb3.evaluation.evaluate import score
    from f110_sb3.evaluation.matchup import open_matchup

    rows = f110_sb3.evaluate("cut_in", episodes=30, seed=0).rows
    assert [row["failure"] == "wall" for row in rows] == [row["strict"] for row in rows]
    assert any(row["strict"] for row in rows)
    cheap = score(open_matchup("cut_in"), range(30)).rows
    assert [row | {"failure": None} for row in rows] == cheap


@pytest.mark.slow
def test_a_challenger_that_is_stopped_for_good_is_a_stall(mine):
    overrides = {"environment.spawn_points": [[2, 0, 0], [0, 0, 0]], "environment.max_steps": 3000}
    for challenger, failure in ((mine("Latches"), "stall"), ("ftg_braking", None)):
        flags = sets(overrides | {DEFENDER: challenger, "environment.task": "blocking"})
        write("blocking.yaml", "environment: {task: blocking}")
        report = evaluation("parked", "--scenario=blocking.yaml", "--episodes=1", *flags)
        assert report["rows"][0]["failure"] == failure


def test_a_controller_error_is_a_failure(mine):
    finding = judge(mine("fragile"), [4, 0, 0], [(0, 0, 0)])
    assert (finding.episode.outcome, finding.kind) == ("timeout", "controller_error")


def test_episodes_that_do_not_repeat_get_no_strict_figure(mine, capsys):
    flags = sets({DEFENDER: mine("unrepeatable"), "environment.max_steps": 100})
    assert cli("evaluate", "cut_in", "--episodes=3", *flags) == 0
    printed = capsys.readouterr()
    assert "played twice" in printed.err
    assert "strict" not in printed.out
    assert "failure" not in printed.out
