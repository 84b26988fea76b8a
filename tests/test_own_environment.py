"""A controller in its team's own interpreter, under a debugger, and the files that it uses."""

import io
import os
import subprocess
import sys
import types
import venv
from pathlib import Path

import numpy as np
import pytest
from driving import batch_of, commands, controller, matchup, rows
from support import EXAMPLES, write

from f110_sb3 import UserError
from f110_sb3.config import trust
from f110_sb3.controllers.debugging import foreground, observe_calls
from f110_sb3.engine.make_driver import source_files
from f110_sb3.evaluation.controller_argument import controller_scenario

pytestmark = pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")
IN_WORKERS = {"training.workers": None}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """An environment with NumPy, a library of the team's, and none of ours.

    Set F110_SB3_TEST_PYTHON to an environment of another Python to use that instead.
    """
    if folder := os.environ.get("F110_SB3_TEST_PYTHON"):
        return folder
    folder = tmp_path_factory.mktemp("team")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return str(folder)


@pytest.mark.slow
def test_a_controller_runs_and_rewinds_in_an_interpreter_that_has_none_of_ours(team):
    controller("""
    import importlib.util, sys
    assert importlib.util.find_spec("pydantic") is None
    class Smoothing:
        def __init__(self, line, where):
            assert sys.prefix == where and line.shape[1] == 2
            self.history = np.zeros(300)
            self.latest = self.history[:3]
            self.mean = lambda: self.latest.mean()
        def plan(self, obs):
            self.history[:] = np.roll(self.history, 1)
            self.history[0] = obs["speed"] + np.random.random()
            return centre(obs["scan"]), 1 + self.mean() / 3
    """)
    car = {"params": {"line": "$centerline", "where": team}, "controller": {"python": team}}
    batch = batch_of("mine.py:Smoothing", 2, **car)
    commands(batch, 3)
    saved = batch.save()
    assert "memory" in saved.arrays["car_1/driver_0/controller"][0]
    expected = commands(batch, 6)
    resumed = batch_of("mine.py:Smoothing", 2, **car)
    resumed.load(saved)
    assert (commands(resumed, 6) == expected).all()


@pytest.mark.slow
def test_a_ros_node_drives_there_as_it_does_here(team):
    node = f"{EXAMPLES}/gap_node.py:GapNode"
    batch = batch_of(node, 2, controller={"python": f"{team}/bin/python"})
    assert commands(batch, 4) == pytest.approx(commands(batch_of(node, 2), 4), abs=1e-5)
    batch.fork(0, np.array([1]))
    asked = commands(batch, 4)
    assert (asked[:, 0] == asked[:, 1]).all()


def test_a_bare_file_is_looked_into_by_the_interpreter_that_is_set(team):
    controller(
        f"import sys\nassert sys.prefix == {team!r}\ndef drive(scan, speed): return 0.0, 1.0"
    )
    scenario = controller_scenario("mine.py", overrides={"agents.car_1.controller.python": team})
    assert scenario.agents["car_1"].algorithm.endswith("mine.py:drive")


def test_with_no_workers_it_may_use_what_the_running_script_has_set_up(monkeypatch):
    monkeypatch.setitem(sys.modules, "mocked_sdk", types.SimpleNamespace(TOP=1.75))
    controller("import mocked_sdk\ndef drive(scan, speed): return 0.0, mocked_sdk.TOP")
    with pytest.raises(UserError, match="mocked_sdk"):
        batch_of("mine.py:drive", overrides=IN_WORKERS)
    assert commands(batch_of("mine.py:drive"))[0, 0, 1] == 1.75


def test_an_interpreter_that_cannot_be_used_is_named(tmp_path):
    controller("def drive(scan, speed): return 0.0, 1.0")
    with pytest.raises(UserError, match="'nowhere' is neither a program nor an environment"):
        matchup("mine.py:drive", controller={"python": "nowhere"})
    venv.create(tmp_path / "bare", symlinks=True)
    with pytest.raises(UserError, match=r"bare/bin/python cannot run.*No module named 'numpy'"):
        matchup("mine.py:drive", controller={"python": "bare"})
    refusal = pytest.raises(UserError, match=r"theirs.zip names code to run: .*bare")
    with trust.command("mine.py:drive"), trust.reading("theirs.zip"), refusal:
        matchup("mine.py:drive", controller={"python": "bare"})


def test_users_code_is_not_imported_in_the_main_process():
    controller("""
    import os
    open(f"{os.getpid()}.seen", "w").close()
    def drive(scan, speed, pace: float = 1.0): return 0.0, pace
    """)
    batch = batch_of("mine.py:drive", params={"pace": 2}, overrides=IN_WORKERS)
    assert commands(batch)[0, 0, 1] == 2
    assert list(Path().glob("*.seen"))
    assert not Path(f"{os.getpid()}.seen").exists()


@pytest.mark.slow
def test_training_starts_where_posix_names_are_missing():
    program = """
import os, select, signal, sys
for module, names in ((os, "fork register_at_fork killpg setpgid"), (select, "poll")):
    [delattr(module, name) for name in names.split()]
[delattr(signal, name) for name in "SIGURG SIGUSR1 SIGKILL SIGXCPU pthread_kill".split()]
sys.modules["fcntl"] = sys.modules["resource"] = None
from f110_sb3.config.schema.controller import Controller
from f110_sb3.engine.make_driver import inspect_controller
print(inspect_controller("mine.py:drive", Controller()).describe())
"""
    controller("def drive(scan, speed): return 0.0, 1.0")
    # filelock and the standard library choose their own modules by the platform's name.
    preamble = "import filelock, psutil, subprocess, numba, multiprocessing.connection, random\n"
    said = subprocess.check_output([sys.executable, "-c", preamble + program], text=True)
    assert said.startswith("scan: drive(scan, speed)")


STOPS = """
import time
def drive(scan, speed):
    print("asked at", round(speed, 1))
    time.sleep(0.15)
    if speed > 0:
        breakpoint()
    return 0.0, float(input())
"""


def test_in_the_foreground_it_has_the_terminal_and_no_time_limit(monkeypatch, capsys):
    path = controller(STOPS)
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_code))
    monkeypatch.setattr(sys, "stdin", io.StringIO("1.5\n2.5\n"))
    with foreground():
        batch = batch_of("mine.py:drive", controller={"time_limit": 0.01}, overrides=IN_WORKERS)
    assert commands(batch, 2)[:, 0, 1].tolist() == [1.5, 2.5]
    assert [code.co_filename for code in stops] == [str(path)]
    assert "asked at 0.0" in capsys.readouterr().out


@pytest.mark.parametrize("stop", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_with_no_debugger_a_breakpoint_is_named(stop):
    controller(f"def drive(scan, speed):\n    if speed > 1: {stop}\n    return 0.0, 2.0")
    (row,) = rows("mine.py:drive", [0], overrides=IN_WORKERS)
    assert row["error"]["message"].startswith("stopped at breakpoint()")
    assert "replay --debug" in row["error"]["message"]


def test_an_observer_surrounds_each_call_in_its_worker(monkeypatch):
    write(
        "site-packages/watching.py",
        "import contextlib, os\n@contextlib.contextmanager\ndef watch(seed, time, files):\n"
        "    note = [*files]\n    yield note\n    note.append(os.getpid())",
    )
    monkeypatch.syspath_prepend("site-packages")
    path = controller("def drive(scan, speed): return 0.0, 2.0")
    with observe_calls(__import__("watching").watch) as notes:
        commands(batch_of("mine.py:drive", 2, overrides=IN_WORKERS), 2)
    assert [(note.seed, note.time) for note in notes] == [(0, 0), (1, 0), (0, 0.1), (1, 0.1)]
    assert all(note.note[0] == str(path) and note.note[1] != os.getpid() for note in notes)


def test_its_files_are_all_that_it_imports_or_reads_however_late():
    for name in ("early.txt", "late.txt", "native.bin", "lately.py", "unused.txt"):
        write(name, "")
    controller("""
    import ctypes, os, yaml
    open("early.txt").close()
    class Reader:
        def __init__(self):
            path = os.path.join(".", "native" + ".bin".lower())
            ctypes.CDLL(None).open(path.encode(), 0)
            open("output.txt", "w").close(), open("output.txt").close()
        def __call__(self, scan, speed):
            if speed > 2.7:
                import lately
                open("LATE.txt".lower()).close()
                try:
                    open("absent.txt")
                except OSError:
                    pass
            return 0.0, 3.0
    """)
    batch = batch_of("mine.py:Reader", overrides=IN_WORKERS)
    (member,) = batch.arena.scenario.agents["car_1"].members()
    early = {"mine.py", "early.txt", "native.bin"}
    assert {file.name for file in source_files(member)} == early
    commands(batch, 15)
    late = {"lately.py", "late.txt", "absent.txt"}
    assert {file.name for file in source_files(member)} == early | late
    assert "yaml" in {file.parent.name for file in source_files(member, libraries=True)}
