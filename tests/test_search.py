"""falsify and replay: the budget, the cases, their verdicts, and carrying on."""

import contextlib
import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import cli, read_json, room, sets, write, write_map

import f110_sb3
from f110_sb3.analysis.cases import open_cases, read_case
from f110_sb3.analysis.staging import staged_batch
from f110_sb3.analysis.verdicts import with_escape
from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.monitors.episode_specs import action_sequence
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Monitor
from f110_sb3.search import resumable
from f110_sb3.search.breakage import breakage
from f110_sb3.search.report import weaknesses
from f110_sb3.search.search import Method

DEFENDER = "agents.car_1.algorithm"
EASY = {DEFENDER: "disparity_extender"}
SHORT = {"environment.max_steps": 400, "training.workers": 0}
SHY = """
import numpy as np

def drive(scan, speed):
    right, left = np.array_split(np.minimum(scan, 3.0)[27:-27], 2)
    return 0.3 * (left.mean() - right.mean()), 2.5

def straight(scan, speed):
    return 0.0, 2.5

class Unforkable:
    def setup(self, state):
        self.count = np.zeros(state.n)

    def reset(self, ids):
        self.count[ids] = 0

    def act(self, state):
        self.count += state.due & (state.scan[:, 50:58].min(axis=1) < 1.0)
        return np.stack([-0.5 * state.yaw + 0.4 * (self.count > 1), np.full(state.n, 2.0)], axis=1)
"""


TABLED = """
from pathlib import Path

class Tabled:
    def __init__(self, **settings):
        self.limit = None

    def __call__(self, scan, speed):
        if scan[50:58].min() < 1.5:
            self.limit = float(Path("limit.txt").read_text())
            assert scan[50:58].min() > self.limit
        return 0.1 * (min(scan[70], 2) - min(scan[37], 2)), 2.0
"""


def search(out="out", overrides=EASY, **settings):
    settings = {"episodes": 3, "kinds": ["wall"], "verdicts": False} | settings
    return f110_sb3.falsify(overrides=overrides, out=out, **settings)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """A search of ftg, with verdicts. Do not change its folder."""
    return search(tmp_path_factory.mktemp("search"), {}, verdicts=True)


def moves_of(path):
    return read_json(path)["moves"]["car_0"]


@pytest.mark.slow
def test_every_case_fails_again_in_a_fresh_process_that_loads_no_torch(judged):
    assert judged.broken == len(judged.cases) == 3
    shutil.copytree(judged.folder / "cases", "moved")
    program = (
        "import sys; from f110_sb3.cli import main; import f110_sb3.search.resumable;"
        "status = main(['replay', 'moved', '--junit=r.xml']);"
        "sys.exit(9 if 'torch' in sys.modules else status)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 1
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "3")
    stored = [f"wall at {read_json(case)['seconds']:.2f} s" for case in judged.cases]
    assert [failure.get("message") for failure in suite.iter("failure")] == stored
    assert max(case.stat().st_size for case in judged.cases) < 12_000


def test_a_verdict_has_a_simpler_form_an_escape_that_works_and_a_group(judged):
    found = search(overrides={})
    assert sum(len(moves_of(case)) for case in judged.cases) < sum(
        map(len, map(moves_of, found.cases))
    )
    assert sum(group["starts"] for group in judged.groups) == 3
    for opened in open_cases(judged.cases, None, {}, False):
        case = opened.case
        escape = with_escape(opened.spec, 1, case.escape(opened.scenario).actions, crash=True)
        next_decision = escape.actions[1]["step"][0] + 10
        later = [action_sequence([(next_decision, lock, 0, 1)]) for lock in (-0.4189, 0.4189)]
        later_specs = [
            dataclasses.replace(escape, actions=escape.actions | {1: moves}) for moves in later
        ]
        with contextlib.closing(staged_batch(opened.scenario, 3)) as batch:
            in_time, *too_late = Monitor(batch).examine([escape, *later_specs])
        assert not in_time.trajectory.contact[:, 1].any()
        assert in_time.trajectory.time[-1] > case.seconds + 1
        assert all(late.failure or late.trajectory.contact[:, 1].any() for late in too_late)
        assert case.verdict.escape.moves[
            0
        ].at + case.verdict.escape.seconds_before == pytest.approx(case.seconds)
    assert min(read_json(case)["verdict"]["recurrences"] for case in judged.cases) < 20


def test_without_noise_a_case_always_recurs():
    result = search(overrides=EASY | {"environment.lidar_noise": 0}, episodes=1, verdicts=True)
    assert result.groups[0]["recurrence"] == 1


def test_a_start_depends_on_its_seed_alone():
    together = search("all", episodes=4, seed=7)
    alone = search("one", episodes=1, seed=9)
    assert alone.rows == together.rows[2:3]
    assert moves_of(alone.cases[0]) == moves_of(together.cases[2])


@pytest.mark.parametrize(
    ("method", "name"), [("tree", "straight"), ("random", "straight"), ("tree", "drive")]
)
def test_the_calls_are_those_that_the_controller_got_and_within_the_budget(
    method, name, monkeypatch
):
    write("mine.py", SHY)
    calls = []
    close = ControllerDriver.close
    monkeypatch.setattr(
        ControllerDriver, "close", lambda self: (calls.append(self.calls), close(self))
    )
    overrides = SHORT | {DEFENDER: f"mine.py:{name}", "agents.car_1.spawn.yaw": [0, 0]}
    result = search(overrides=overrides, episodes=2, budget=701, method=method, kinds=None)
    assert result.broken >= 1
    assert sum(row["spent"] for row in result.rows) == calls[-1]
    assert all(row["calls"] <= row["spent"] <= 701 for row in result.rows)


def test_a_search_that_finds_nothing_says_how_near_it_came(capsys):
    flags = [f"--set={DEFENDER}=pure_pursuit", "--kinds", "wall", "--budget=400", "--episodes=2"]
    assert cli("falsify", *flags, "--out=out") == 0
    for row in read_json("out/falsify.json")["rows"]:
        assert (row["failure"], row["case"], row["calls"]) == (None, None, 400)
        assert 0.7 < row["nearest_miss"] <= 1
    printed = capsys.readouterr().out
    assert "Nearest miss" in printed
    assert "does not show that there is none" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defender", "kind"), [("ftg_braking", "stall"), ("pure_pursuit", "rear_end")]
)
def test_the_other_kinds_are_found_and_fail_again(defender, kind, capsys):
    result = search(overrides={DEFENDER: defender}, kinds=[kind], episodes=2, verdicts=True)
    assert [row["failure"] for row in result.rows] == [kind, kind]
    assert result.groups[0]["escape"] is not None
    assert cli("replay", "out") == 1
    assert capsys.readouterr().out.count(f": {kind} at ") == 2


@pytest.mark.slow
def test_the_tree_beats_random_search():
    scenario = load_scenario()
    tree, random = (
        breakage(scenario, range(6), 3000, method=method, kinds=[Kind.WALL]) for method in Method
    )
    assert tree.broken >= 5 > 3 >= random.broken


def test_moves_stay_within_the_threat_model():
    table = [[-0.2, 1.0], [0.0, 3.0], [0.2, 2.0], [0.0, 0.0]]
    limited = search("a", EASY | {"agents.car_0.action": {"max_speed": 2.5, "decision_rate": 2}})
    moves = [move for case in limited.cases for move in moves_of(case)[:-1]]
    assert all(0 <= move["speed"] <= 2.5 and move["at"] % 0.5 == 0 for move in moves)
    tabled = search(
        "b", EASY | {"agents.car_0.action.action_set": table}, episodes=1, verdicts=True
    )
    assert all([move["steer"], move["speed"]] in table for move in moves_of(tabled.cases[0]))
    assert moves


def test_nudges_only_scale_a_normal_drivers_speed():
    result = search(
        overrides={DEFENDER: "pure_pursuit"}, moves="nudge", kinds=["rear_end"], verdicts=True
    )
    moves = [move for case in result.cases for move in moves_of(case)]
    assert moves
    assert all(move.keys() == {"at", "factor"} and move["factor"] in (0.8, 1.2) for move in moves)
    assert cli("replay", "out") == 1


def test_a_driver_that_cannot_be_forked_is_replayed_from_the_start():
    write("mine.py", SHY)
    result = search(overrides=SHORT | {DEFENDER: "mine.py:Unforkable"}, episodes=2)
    assert (result.to_dict()["forked"], result.broken) == (False, 2)
    assert cli("replay", "out", "--allow-plugins") == 1


def test_a_defender_that_fails_alone_is_the_headline_and_has_a_case(capsys):
    assert cli("falsify", "parked", "--map=circuit", "--episodes=2", "--out=out", *sets(SHORT)) == 0
    assert capsys.readouterr().out.startswith("The controller fails with no attacker, from 2 of 2")
    report = read_json("out/falsify.json")
    row = report["rows"][0]
    assert (row["failure"], row["fails_alone"], row["conduct"]) == (None, "stall", "alone")
    assert "circuit" in read_json(Path("out", row["case"]))["scenario"]["environment"]["map"]
    assert cli("replay", "out") == 1
    assert cli("replay", "out", f"--set={DEFENDER}=ftg") == 0


@pytest.mark.slow
def test_a_fair_search_keeps_only_fair_failures_and_they_come_first():
    overrides = {DEFENDER: "pure_pursuit", "agents.car_1.params.speed": 3}
    fair = search("fair", overrides, moves="fair", kinds=["rear_end"], verdicts=True)
    assert fair.broken == 3
    for opened in open_cases(fair.cases):
        assert opened.case.conduct == "fair"
        with contextlib.closing(staged_batch(opened.scenario, 1)) as batch:
            (finding,) = Monitor(batch).examine([opened.spec])
        speeds = finding.trajectory.states[: finding.failure.moment, 0, 3]
        assert speeds[10:].min() > 1.3, "about half of the defender's pace"
        assert (speeds[:-2] - speeds[2:]).max() / 0.2 < 3.2, "a real car's brakes"
    hostile = read_case(search(episodes=1).cases[0])
    assert (hostile.conduct, hostile.failure) == ("hostile", "wall")
    groups = weaknesses({"a": hostile, "b": read_case(fair.cases[0])})
    assert [group["conduct"] for group in groups] == ["fair", "hostile"]


@pytest.mark.slow
def test_a_search_is_begun_again_when_a_file_that_the_controller_reads_has_changed(capsys):
    write("tabled.py", TABLED)
    write("limit.txt", "0.8")
    flags = ["tabled.py", "--episodes=1", "--budget=800", "--no-verdicts", *sets(SHORT), "--out=o"]
    assert cli("falsify", *flags, "--set=agents.car_1.params.gain=1") == 0
    assert read_json("o/falsify.json")["failures"]["controller_error"] == 1
    assert cli("falsify", *flags) == 2
    assert "params.gain 1, not unset" in capsys.readouterr().err
    write("limit.txt", "0.0")
    assert cli("falsify", *flags, "--set=agents.car_1.params.gain=1") == 0
    assert "limit.txt has changed" in capsys.readouterr().err
    assert read_json("o/falsify.json")["failures"]["controller_error"] == 0
    assert list(Path("o/earlier/1/cases").glob("controller_error_*"))


@pytest.mark.slow
def test_starts_that_there_was_no_time_for_cost_nothing():
    result = search(overrides=SHORT | EASY, episodes=900_000, seconds=1e-3, budget=200)
    assert (result.episodes, result.finished) == (900_000, False)
    assert Path("out/falsify.json").stat().st_size < 400_000


@pytest.mark.slow
def test_an_interrupted_search_keeps_what_it_found_and_continues(monkeypatch, capsys):
    flags = ["--episodes=4", "--kinds=wall", "--no-verdicts"]
    assert cli("falsify", *flags, "--out=whole") == 0

    def interrupt(self):
        if self._cases:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(resumable.ResumableSearch, "_save_occasionally", interrupt)
        assert cli("falsify", *flags, "--out=out") == 130
    assert "--out out" in capsys.readouterr().err
    assert 0 < read_json("out/falsify.json")["broken"] < 4
    kept = {path: path.stat().st_mtime_ns for path in Path("out/cases").iterdir()}
    assert cli("falsify", *flags, "--out=out") == 0
    assert read_json("out/falsify.json")["rows"] == read_json("whole/falsify.json")["rows"]
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
    assert cli("falsify", *flags, "--out=out", "--set=agents.car_1.params.speed=2") == 2
    assert "agents.car_1.params.speed 3.0, not 2.0" in capsys.readouterr().err


@pytest.mark.slow
def test_replay_tells_a_fix_from_a_controller_that_only_fails_otherwise(capsys):
    search(overrides={DEFENDER: "pure_pursuit"}, kinds=["rear_end"], episodes=1, verdicts=True)
    write("fixed.yaml", "agents: {car_1: {algorithm: ftg_braking, params: {speed: 1}}}")
    assert cli("replay", "out", "--scenario=fixed.yaml", "--junit=r.xml") == 0
    assert "these cases only" in capsys.readouterr().out
    assert ElementTree.parse("r.xml").getroot().get("failures") == "0"
    assert cli("replay", "out", f"--set={DEFENDER}=parked") == 1
    assert "stall even with no attacker" in capsys.readouterr().out


@pytest.mark.slow
def test_a_search_near_cases_breaks_a_small_fix_sooner(judged):
    fix = {"agents.car_1.params.steering_gain": 0.47}
    near = f110_sb3.falsify(
        near=judged.folder, overrides=fix, kinds=["wall"], verdicts=False, out="near"
    )
    afresh = search(overrides=fix)
    assert [row["seed"] for row in near.rows] == [row["seed"] for row in judged.rows]
    assert near.broken == 3
    assert np.median([r["calls"] for r in near.rows]) < np.median([r["calls"] for r in afresh.rows])


@pytest.mark.slow
def test_cases_move_with_their_map_and_controller_whose_code_needs_permission(monkeypatch, capsys):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    write("mine.py", SHY + "\nopen(__file__ + '.ran', 'w').close()")
    overrides = SHORT | {DEFENDER: "mine.py:straight", "environment.map": write_map(room(30, 3))}
    overrides["environment.spawn_points"] = [[4, 1.5, 0], [2, 1.5, 0]]
    assert search(overrides=overrides, episodes=1, kinds=None, budget=2000).broken == 1
    monkeypatch.chdir("..")
    Path("old").rename("new")
    for name in ("map.png", "map.yaml", "mine.py.ran"):
        Path("new", name).unlink()
    assert cli("replay", "new/out") == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert not Path("new/mine.py.ran").exists()
    assert cli("replay", "new/out", "--allow-plugins") == 1
    assert cli("replay", "new/out", f"--set={DEFENDER}=new/mine.py:straight") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"case_format": 2}, "Upgrade f110-sb3"),
        ({"failure": "dent"}, "failure: Input should be"),
        ({"moves": {"car_0": [{"at": 1}, {"at": 0}]}}, "in order of time"),
        ({"moves": {"car_5": [{"at": 0}]}}, "no such car"),
        ({"until": float("nan")}, "until"),
    ],
)
def test_a_damaged_case_is_refused(judged, change, message, capsys):
    write("case.json", json.dumps(read_json(judged.cases[0]) | change))
    assert cli("replay", "case.json") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["replay", "."], "holds no cases"),
        (["falsify", "--kinds", "wal"], "Did you mean 'wall'"),
        (["falsify", "--scenario=racing"], "needs an attacker and a defender"),
        (["falsify", *sets({DEFENDER: "ppo"})], "needs a driver there"),
        (["falsify", "--seconds=0"], "positive"),
        (["falsify", "--near=x", "--seed=1"], "own starts"),
    ],
)
def test_bad_requests_are_refused(command, message, capsys):
    assert cli(*command) == 2
    assert message in capsys.readouterr().err
    assert not Path("searches").exists()
