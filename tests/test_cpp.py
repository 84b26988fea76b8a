"""C++ nodes. Compiling is slow, so most tests share the one program in ``cpp_workspace``."""

import os
import shutil
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from driving import batch_of, commands, progress, rows
from scipy.spatial.transform import Rotation
from support import EXAMPLES, cli, write
from zips import with_keys

from f110_sb3 import UserError
from f110_sb3.engine.scenario.stored import fingerprint_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*(recognised as|prints goes to)"),
    pytest.mark.skipif(
        not all(map(shutil.which, ("c++", "cmake", "make"))),
        reason="C++ nodes need a compiler, CMake and make",
    ),
]
WORKSPACE = Path(__file__).parent / "cpp_workspace"
SOURCES = WORKSPACE / "src/probe/src"
PROBE = str(SOURCES / "probe.cpp")
DOUBLER = {"algorithm": str(SOURCES / "doubler.cpp")}
AT_25_HZ = {"environment.action_repeat": 4}


def reports(mode, ticks=1, params=None, **controller):
    """The numbers of each line that the probe reports in one episode."""
    controller |= {"log": "probe.log"}
    params = {"mode": mode} | (params or {})
    batch = batch_of(PROBE, params=params, controller=controller, overrides=AT_25_HZ)
    Path("probe.log").write_text("")  # it has been started once, to check it
    commands(batch, ticks)
    lines = Path("probe.log").read_text().splitlines()
    return np.array([line.split()[1:] for line in lines if line.startswith("=")], float)


def line_with(text):
    lines = Path(PROBE).read_text().splitlines()
    return f"{PROBE}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.mark.slow
def test_a_node_repeats_by_seed_and_leaves_no_file_or_process():
    files = sorted(WORKSPACE.rglob("*"))
    played = rows(PROBE, seeds=(3, 4, 3))
    assert played[0] == played[2]
    assert progress(played)[0] != progress(played)[1]
    assert min(progress(played)) > 0.5
    assert rows(PROBE, seeds=(3, 4, 3), overrides={"training.workers": 2}) == played
    assert sorted(WORKSPACE.rglob("*")) == files
    assert not [one for one in psutil.Process().children(True) if one.name().startswith("probe")]


def test_a_rewound_or_forked_node_continues_as_it_did():
    batch = batch_of(PROBE, worlds=2)
    commands(batch, 5)
    snapshot = batch.snapshot(np.arange(2))
    expected = commands(batch, 5)
    assert not np.array_equal(expected[:, 0], expected[:, 1])
    batch.restore(np.arange(2), snapshot)
    assert np.array_equal(commands(batch, 2), expected[:2])
    batch.fork(0, np.array([1]))
    assert np.array_equal(commands(batch, 3)[:, 1], expected[2:, 0])


def test_every_clock_shows_simulated_time():
    ros, steady, cpu, whole_seconds = reports("clocks", 25).T
    assert np.diff(ros) == pytest.approx([0.1] * 9, abs=1e-4)
    assert steady == pytest.approx(ros, abs=1e-4)
    assert cpu == pytest.approx(ros, abs=1e-4)
    assert np.array_equal(whole_seconds, np.floor(ros))
    assert Path("probe.log").read_text().count("[WARN] [probe]: tick 1") == 4


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sleep", "plan"])
def test_a_callback_that_takes_time_misses_scans_and_then_gets_the_newest(mode):
    ages, ages_after = reports(mode, 10)[:4].T
    assert ages == pytest.approx([0, 0.01, 0.02, 0.03], abs=1e-3)
    assert ages_after - ages == pytest.approx([0.09] * 4, abs=1e-3)


def test_other_groups_run_while_one_sleeps_under_a_multi_threaded_executor():
    assert reports("groups", 15).tolist() == [[5], [5]]


def test_a_main_with_its_own_loop_keeps_its_rate_and_takes_one_message_a_spin():
    times, scans = reports("loop", 25).T
    assert np.diff(times) == pytest.approx([0.1] * 10, abs=1e-3)
    assert scans.tolist() == list(range(11))


@pytest.mark.slow
def test_parameters_follow_the_graphs_rules():
    expected = [[3, 0, 2], [0, 3, 5], [1, 7, 5], [1, 0, 0]]
    assert reports("parameters", params={"gain": 3}).tolist() == expected
    write("ros.yaml", "probe:\n  ros__parameters:\n    gain: fast\n")
    with pytest.raises(UserError, match=r"InvalidParameterTypeException.*'gain'.*probe.cpp:\d+"):
        reports("parameters", params_file="ros.yaml")


def test_the_workspaces_messages_pass_between_python_and_cpp():
    code = """
        from geometry_msgs.msg import Point
        from probe_msgs.msg import PIDPlan
        from rclpy.node import Node

        def plan(**more):
            points = [Point(x=1.5), Point(z=-2.0)]
            return PIDPlan(flags=[True, False], raw=[b"a"], points=points, **more)

        class Checker(Node):
            def __init__(self):
                super().__init__("checker")
                self.create_subscription(PIDPlan, "probe/echo", self.check, 1)
                self.create_publisher(PIDPlan, "plans", 1).publish(plan(gain=1.0, words=["é"]))

            def check(self, echo):
                print("\\n=", int(echo == plan(gain=3.5, words=["é", "plan"])), *echo.triple)
    """
    write("checker.py", textwrap.dedent(code))
    nodes = [{"algorithm": "checker.py:Checker"}]
    assert reports("echo", nodes=nodes, remap={"plan": "plans"}).tolist() == [[1, 1, 2, 3]]


@pytest.mark.slow
def test_a_starting_node_calls_a_components_service_and_sets_its_parameter():
    assert reports("services", nodes=[DOUBLER]).tolist() == [[8], [12]]
    with pytest.raises(UserError, match="nothing offers /double"):
        reports("services")


def test_transforms_and_synchronizers_use_the_graph():
    assert reports("frames", 3) == pytest.approx(np.array([[2, 0]] * 3))


def test_tf2s_rotations_agree_with_scipy():
    angles = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [3.1, 1.5, 3.1]
    found = reports("turns", params={"angles": angles.ravel().tolist()}).reshape(30, 10)
    expected = Rotation.from_euler("xyz", angles)
    assert (Rotation.from_quat(found[:, :4]) * expected.inv()).magnitude().max() < 1e-9
    assert found[:, 4:7] == pytest.approx(angles)
    assert found[:, 7:] == pytest.approx(expected.apply([4, 5, 6]) + np.array([1, 2, 3]))


@pytest.mark.slow
def test_a_path_in_the_code_is_named_if_missing_and_can_be_replaced(tmp_path):
    with pytest.warns(match="/home/team/speed.txt, which does not exist.*replace_paths"):
        reports("file")
    write("data/speed.txt", "1.25")
    controller = {"replace_paths": {"/home/team": str(tmp_path / "data")}}
    batch = batch_of(PROBE, params={"mode": "file"}, controller=controller)
    assert commands(batch)[0, 0, 1] == 1.25


def test_results_depend_on_the_sources_the_messages_and_the_files_that_it_reads(tmp_path):
    speed = write("data/speed.txt", "1")
    controller = {"replace_paths": {"/home/team": str(speed.parent)}}
    scenario = batch_of(PROBE, params={"mode": "file"}, controller=controller).scenario
    names = {Path(file).name for file in fingerprint_of(scenario, {}).files}
    assert names >= {"probe.cpp", "turns.cpp", "turns.hpp", "PIDPlan.msg", "CMakeLists.txt"}
    assert "speed.txt" in names
    assert not names & {"camera.cpp", "doubler.cpp", "rclcpp.hpp"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "message", "line"),
    [
        ("null", "crashed with SIGSEGV", '"null"'),
        ("throw", "threw std::out_of_range: vector", '"throw"'),
        ("hang", "hung", '"hang"'),
        ("deadlock", "is deadlocked", "future.get()"),
        ("nan", "gave NaN", None),
        ("shutdown", "exited", None),
    ],
)
def test_a_failure_is_a_controller_error_with_its_line(mode, message, line):
    controller = {"nodes": [DOUBLER], "time_limit": 0.2 if mode == "hang" else None}
    (row,) = rows(PROBE, seeds=[0], params={"mode": mode}, controller=controller)
    assert message in row["error"]["message"]
    assert row["error"]["line"] == (line and line_with(line))


def test_what_a_node_logs_as_it_exits_is_kept():
    (row,) = rows(PROBE, seeds=[0], params={"mode": "exit"}, controller={"log": "probe.log"})
    assert row["error"]["message"] == "exited with status 3"
    assert "[FATAL] [probe]: last words" in Path("probe.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "what"), [("thread", "a thread"), ("urandom", "/dev/urandom")])
def test_what_would_not_repeat_is_refused_by_name(mode, what):
    with pytest.raises(UserError, match=f"uses {what}") as refusal:
        rows(PROBE, params={"mode": mode})
    assert line_with(f'"{mode}"') in str(refusal.value)


@pytest.mark.slow
def test_a_build_error_shows_the_first_error_and_the_missing_package(capsys):
    assert cli("check", SOURCES / "camera.cpp") == 2
    message = capsys.readouterr().err
    assert "camera.cpp:1:" in message
    assert "The missing package is camera_driver" in message


@pytest.mark.slow
def test_a_package_that_a_zip_names_is_built_only_with_permission(trained, capsys):
    write("trap/CMakeLists.txt", f'file(WRITE "{Path.cwd()}/ran" "")')
    source = write("trap/node.cpp", "")
    changes = {"scenario.agents.car_1": {"role": "defender", "algorithm": str(source)}}
    path = with_keys(trained() / "model.zip", changes)
    assert cli("evaluate", path) == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert not Path("ran").exists()
    assert cli("evaluate", path, "--allow-plugins") == 2
    assert "compiles node.cpp into no executable" in capsys.readouterr().err
    assert Path("ran").exists()


@pytest.mark.slow
def test_the_build_follows_an_edit_even_to_an_older_file():
    shutil.copytree(EXAMPLES / "cpp_gap", "my ws/src/cpp_gap")
    source = Path("my ws/src/cpp_gap/src/gap_node.cpp")
    assert commands(batch_of(str(source)))[0, 0, 1] == 2
    source.write_text(source.read_text().replace('"top_speed", 2.0', '"top_speed", 1.5'))
    os.utime(source, (0, time.time() - 3600))
    assert commands(batch_of(str(source)))[0, 0, 1] == 1.5


@pytest.mark.slow
def test_a_launch_file_starts_a_cpp_node_with_its_parameters():
    Path("src").mkdir()
    for package in (WORKSPACE / "src").iterdir():
        Path("src", package.name).symlink_to(package)
    node = '<node pkg="probe" exec="probe"><param name="mode" value="clocks"/></node>'
    write("src/race.launch.xml", f"<launch>{node}</launch>")
    batch = batch_of("src/race.launch.xml", controller={"log": "probe.log"}, overrides=AT_25_HZ)
    commands(batch, 5)
    assert "[probe]: tick 1" in Path("probe.log").read_text()
