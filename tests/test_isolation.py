"""An episode has its controller to itself: alone, in a batch, forked, resumed or in a worker."""

import json
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from driving import batch_of, commands, controller, matchup, progress, rows
from support import EXAMPLES, evaluation, sets, write

from f110_sb3.controllers.debugging import foreground
from f110_sb3.errors import Notice
from f110_sb3.evaluation.episodes import Player, unrepeatable

pytestmark = pytest.mark.filterwarnings("ignore:.*recognised as")

REMEMBERS = """
import collections, dataclasses, datetime, enum, functools, random, time
from random import gauss
import helper

previous = 0.0
BIAS = {bias}

def with_global(scan, speed):
    global previous
    change, previous = centre(scan) - previous, centre(scan)
    return centre(scan) + change, 2.5

class WithAttribute:
    previous = 0.0
    def __call__(self, scan, speed):
        change, self.previous = centre(scan) - self.previous, centre(scan)
        return centre(scan) + change, 2.5

class Mode(enum.Enum):
    SLOW = 1
    FAST = 2

@dataclasses.dataclass
class Tally:
    calls: "int" = 0

def counted(function):
    calls = 0
    @functools.wraps(function)
    def wrapper(*given):
        nonlocal calls
        calls += 1
        return function(*given) + calls
    return wrapper

@counted
def remembered(value, seen=[]):
    seen.append(value)
    remembered.last = getattr(remembered, "last", 0) + 1
    return sum(seen) + remembered.last

class Everywhere:
    shared = []
    count = 0
    def __init__(self):
        self.born = time.time()
        self.table = np.arange(4000.0)
        {slowly}
    def __call__(self, scan, speed):
        import lately
        if not hasattr(self, "history"):
            self.history = collections.deque(maxlen=3)
            self.generators = [random.Random(), np.random.default_rng()]
            self.tally, self.mode = Tally(), Mode.SLOW
        Everywhere.count += 1
        helper.calls += 1
        lately.calls += 1
        self.tally.calls += 1
        self.table[:2] += speed
        self.mode = Mode.FAST if self.mode is Mode.SLOW else Mode.SLOW
        self.shared.append(speed)
        self.history.append(speed)
        parts = [BIAS, self.count, helper.calls, lately.calls, self.tally.calls, self.mode.value]
        parts += [sum(self.shared), sum(self.history), remembered(speed), self.table[0]]
        parts += [gauss(0, 1), np.random.normal(), *(g.random() for g in self.generators)]
        parts += [time.time() - self.born, datetime.datetime.now().microsecond / 1e6]
        return centre(scan), 2 + np.sin(sum(parts)) / 2

def noisy(scan, speed):
    return centre(scan) + np.random.normal(0, 0.27), 2.5
"""


def remembering(bias="0", slowly=""):
    write("helper.py", "calls = 0")
    write("lately.py", "import random\ncalls = random.random()")
    controller(REMEMBERS.format(bias=bias, slowly=slowly))


VARIANTS = [{}, {"bias": "random.random()"}, {"slowly": "sum(range(200_000))"}]


@pytest.mark.slow
def test_a_global_and_an_attribute_give_the_same_rows():
    remembering()
    flags = ["gaplock_general", "--scenario", "gaplock", "--episodes", 12]
    reports = [
        evaluation(
            *flags,
            *sets({"agents.car_1.algorithm": f"mine.py:{name}", "environment.max_steps": 400}),
        )
        for name in ("with_global", "WithAttribute")
    ]
    assert reports[0]["rows"] == reports[1]["rows"]


@pytest.mark.slow
def test_noise_of_its_own_gives_an_absent_attacker_no_strict_win():
    remembering()
    flags = ["absent", "--episodes", 40, *sets({"agents.car_1.algorithm": "mine.py:noisy"})]
    report = evaluation(*flags)
    assert report["success_rate"] > report["strict_success_rate"] == 0
    assert evaluation(*flags) == report


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_an_episode_depends_on_its_seed_alone(variant):
    remembering(**variant)
    together = rows("mine.py:Everywhere", range(3))
    assert len(set(progress(together))) == 3
    with Player(matchup("mine.py:Everywhere")) as player:
        assert [player.play([seed])[0] for seed in (2, 1, 0, 2)] == [*together[::-1], together[2]]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::f110_sb3.errors.Notice")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_fork_and_a_resume_continue_exactly(variant):
    remembering(**variant)
    batch = batch_of("mine.py:Everywhere", 3)
    commands(batch, 5)
    saved = batch.save()
    json.dumps(
        saved.arrays["car_1/driver_0/controller"].tolist(),
        allow_nan=False,
        default=np.ndarray.tolist,
    )
    start = batch.snapshot(np.array([0]))
    expected = commands(batch, 4)
    batch.restore(np.arange(3), start)
    assert (commands(batch, 4) == expected[:, :1]).all()
    fresh = batch_of("mine.py:Everywhere", 3)
    fresh.load(saved)
    assert (commands(fresh, 4) == expected).all()


def test_a_ros_node_forks_exactly():
    stack = {"nodes": [{"algorithm": f"{EXAMPLES}/brake_node.py:BrakeNode"}]}
    batch = batch_of(
        f"{EXAMPLES}/gap_node.py:GapNode", 2, randomize={"speed": [1, 3]}, controller=stack
    )
    before = commands(batch, 3)
    batch.fork(0, np.array([1]))
    after = commands(batch, 5)
    assert before[-1, 0, 1] != before[-1, 1, 1]
    assert (after[:, 0] == after[:, 1]).all()
    assert batch.forkable


def test_the_hosts_generators_folder_and_modules_are_left_alone(monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)  # other tests import one so named
    controller("""
    import os, random, sys
    random.seed(1); np.random.seed(1); np.seterr(all="raise"); os.chdir("/"); sys.path.append("/x")
    def drive(scan, speed):
        return np.random.normal() + random.gauss(0, 1), 1.0
    """)

    def host():
        return repr([random.getstate(), np.random.get_state(), np.geterr(), os.getcwd(), sys.path])

    np.random.normal()
    before = host()
    steers = commands(batch_of("mine.py:drive"), 3)[:, 0, 0]
    assert host() == before
    assert "mine" not in sys.modules
    own = random.Random(1)
    assert list(steers) == [
        draw + own.gauss(0, 1) for draw in np.random.RandomState(1).normal(size=3)
    ]


def test_two_projects_may_use_the_same_names():
    for folder, speed in (("slow", 1.0), ("fast", 3.0)):
        write(f"{folder}/settings.py", f"SPEED = {speed}")
        write(
            f"{folder}/driver.py",
            "import settings\ndef drive(scan, speed): return 0.0, settings.SPEED",
        )
    batch = batch_of(
        "slow/driver.py:drive", overrides={"agents.car_0.algorithm": "fast/driver.py:drive"}
    )
    batch.ask_drivers()
    assert batch.arena.commands[:, 0, 1].tolist() == [3, 1]


@pytest.mark.slow
def test_numba_functions_are_compiled_once_and_draw_from_the_episode():
    controller("""
    from random import uniform
    from numba import njit
    @njit
    def jitter():
        return (np.random.random() + uniform(0, 1)) / 2
    def drive(scan, speed):
        print("code", id(jitter.overloads))
        return jitter() / 100, 1.0
    """)
    asked = commands(batch_of("mine.py:drive", 3, controller={"log": "said.log"}), 2)
    assert len(set(re.findall(r"code \d+", Path("said.log").read_text()))) == 1
    assert len(set(asked[..., 0].flat)) == 6
    assert (commands(batch_of("mine.py:drive", 2), 2) == asked[:, :2]).all()


@pytest.mark.slow
def test_each_of_numbas_decorators_works_and_the_controller_may_be_one():
    controller("""
    import numba
    from numba.experimental import jitclass
    shape = []  # not the attribute below
    @numba.vectorize(["f8(f8)"])
    def half(x):
        return x / 2
    @numba.njit("f8(i8)")
    def down(n):
        return 1.0 if n == 0 else down(n - 1) + 1
    @jitclass([("gain", numba.float64)])
    class Scale:
        def __init__(self, gain):
            self.gain = gain
    @numba.njit
    def drive(scan, speed):
        return 0.0, Scale(half(down(2))).gain * scan.shape[0] / 108
    """)
    with foreground():  # which spares the test a second compilation
        assert commands(batch_of("mine.py:drive", 2))[0, :, 1].tolist() == [1.5, 1.5]


def test_what_cannot_be_copied_is_named_and_replayed_unless_hooks_save_it():
    controller("""
    class Lazy:
        steps = None
        calls = 0
        def __call__(self, scan, speed):
            self.steps = self.steps or (step / 10 for step in range(self.calls, 99))
            self.calls += 1
            return 0.0, next(self.steps)
    class Hooked(Lazy):
        def get_state(self):
            return self.calls
        def set_state(self, state):
            self.calls, self.steps = state, None
    """)
    batch = batch_of("mine.py:Lazy", 2)
    commands(batch, 2)
    with pytest.warns(Notice, match=r"self.steps \(a generator\) cannot be copied"):
        start = batch.snapshot(np.array([0]))
    commands(batch, 3)
    batch.restore(np.array([1]), start)
    assert commands(batch)[0, :, 1].tolist() == [0.5, 0.2]
    batch = batch_of("mine.py:Hooked", 2)
    commands(batch, 2)
    start = batch.snapshot(np.array([0]))
    commands(batch, 3)
    batch.restore(np.array([1]), start)
    assert commands(batch)[0, :, 1].tolist() == [0.5, 0.2]


@pytest.mark.slow
def test_an_episode_that_does_not_repeat_is_noticed():
    remembering()
    with Player(matchup("mine.py:Everywhere")) as player:
        assert unrepeatable(player, [0, 1]) is None
    controller(
        "import os\ndef drive(scan, speed): return 0.0, 1 + os.urandom(1)[0] / 255", "odd.py"
    )
    with Player(matchup("odd.py:drive")) as player:
        assert "seed 0 was played twice" in unrepeatable(player, [0, 1])


def test_only_live_worlds_are_asked():
    controller("def drive(scan, speed, seed=0): return (0.4 if seed else centre(scan)), 2.5")
    with Player(matchup("mine.py:drive", seconds=4, params={"seed": "$seed"})) as player:
        played = player.play(range(5))
        assert played[0]["steps"] > 2 * played[1]["steps"]
        assert player.batch(1).drivers(1)[0].calls == sum(row["steps"] for row in played)


@pytest.mark.slow
def test_results_do_not_depend_on_workers():
    remembering()
    expected = rows("mine.py:Everywhere", range(5))
    assert rows("mine.py:Everywhere", range(5), overrides={"training.workers": 2}) == expected
    batch = batch_of("mine.py:Everywhere", 3, overrides={"training.workers": 2})
    commands(batch, 3)
    batch.fork(0, np.array([1, 2]))
    asked = commands(batch, 3)
    assert (asked == asked[:, :1]).all()
    batch.close()


def test_no_child_outlives_a_killed_parent():
    parent = """
import time
from f110_sb3.controllers.runners import children
print(children.start(["sleep", "60"]).pid, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        process.send_signal(signal.SIGKILL)
        assert process.stdout.read() == b""  # which returns once the child has let go of the pipe
    assert not child.is_running() or child.status() != psutil.STATUS_SLEEPING


@pytest.mark.slow
def test_a_controllers_torch_settings_do_not_reach_the_learner():
    controller("""
    import torch
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    def drive(scan, speed):
        return 0.0, float(torch.ones(1).element_size() + torch.is_grad_enabled())
    """)
    with foreground():  # in this process, and with no second one that would import torch
        assert commands(batch_of("mine.py:drive"), 2)[:, 0, 1].tolist() == [8, 8]
    assert torch.is_grad_enabled()
    assert torch.get_default_dtype() is torch.float32


def test_randomness_that_only_a_near_opponent_brings_out_is_noticed():
    controller("""
    import secrets
    def drive(scan, speed):
        return centre(scan), 2.5 - (scan[30:78].min() < 0.5) * secrets.randbelow(1000) / 1000
    """)
    with Player(matchup("mine.py:drive")) as player, pytest.warns(Notice, match="does not repeat"):
        assert "two fresh processes" in unrepeatable(player, [0, 1])
