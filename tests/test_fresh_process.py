"""Whatever a controller remembers, and wherever, it drives as it would in a fresh process."""

import json
import random
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
import torch
from driving import batch_of, commands, controller
from stable_baselines3 import A2C
from support import cli, sets, tiny, write

from f110_sb3.controllers.state.capturing import CannotCopy, Capturing
from f110_sb3.controllers.state.restoring import Restoring

# Each kind of state is the body of a function `make`, which sets it up and defines `step(x)`.
COPIED = {
    "strided view": """
        buffer = np.zeros(8)
        windows = np.lib.stride_tricks.sliding_window_view(buffer[1:], 3)
        def step(x):
            buffer[:] = np.roll(buffer, 1); buffer[0] = x
            return windows.sum()""",
    "transposed view": """
        table = np.asfortranarray(np.zeros((40, 5)))
        column = table.T[2, ::-2]
        def step(x):
            column[0] += x
            return table[-1, 2]""",
    "matrix": """
        held = [np.matrix([[1.0, 0.1], [0.0, 1.0]]), np.ma.array([1.0, 2.0], mask=[0, 1])]
        def step(x):
            held[0][0, 1] += x; held[1][0] += x
            return (held[0] * held[0])[0, 1] + held[1].sum()""",
    "signed zero": """
        signs = np.zeros(200)
        def step(x):
            signs[0] *= -1
            return np.copysign(1.0, signs[0])""",
    "aliases": """
        ticks = itertools.count()
        held = {"a": ticks, "b": ticks, "recent": collections.deque(maxlen=2)}
        def step(x):
            held["recent"].append(x)
            return next(held["a"]) * next(held["b"]) + sum(held["recent"])""",
    "two lambdas on a line": """
        moves = [lambda x: x + 1, lambda x: x * 3]
        def step(x):
            moves.reverse()
            return moves[0](x)""",
    "rebuilt tree": """
        from scipy.spatial import cKDTree
        held = [cKDTree([[0.0]])]
        def step(x):
            held[0] = cKDTree([[held[0].query([9.0])[0] / 2 + x]])
            return held[0].data[0, 0]""",
    "rebuilt polygon": """
        from shapely.geometry import Point
        held = [Point(0, 0).buffer(1).exterior]
        def step(x):
            held[0] = Point(x, 0).buffer(held[0].length / 6).exterior
            return held[0].length""",
    "enum attribute": """
        Gear.LOW.used = 0.0
        def step(x):
            Gear.LOW.used += x
            return Gear.LOW.used""",
    "decorated method": """
        smoother = Smoother()
        def step(x):
            return smoother.callback(x)""",
    "seeded generators": """
        own = random.Random(3), np.random.default_rng(3), threading.Lock()
        def step(x):
            with own[2]:
                return own[0].gauss(0, 1) + own[1].normal()""",
    "numpy's error handling": """
        np.seterr(divide="raise")
        def step(x):
            try:
                return float(np.float64(x + 1) / 0 > 0)
            except FloatingPointError:
                return 0.5""",
}
REPLAYED = {
    "array on a bytearray": """
        raw = bytearray(16)
        numbers = np.frombuffer(raw, np.uint8)
        def step(x):
            raw[3] += 1
            return float(numbers[3])""",
    "matrix on an array": """
        gains = np.ones((2, 2))
        matrix = np.asmatrix(gains)
        def step(x):
            gains[0, 0] += x
            return matrix[0, 0]""",
    "file": """
        file = open(__file__)
        def step(x):
            return ord(file.read(1))""",
    "StringIO": """
        text = io.StringIO()
        def step(x):
            text.write("x" * int(1 + x))
            return text.tell()""",
    "lru_cache": """
        def step(x):
            LATEST[0] = x
            return first_seen(round(x)) + first_seen.cache_info().hits""",
    "generator": """
        ramp = (n * n for n in itertools.count())
        def step(x):
            return next(ramp)""",
    "local class": """
        class Counter:
            total = 0.0
        def step(x):
            Counter.total += x
            return Counter.total""",
    "set with a history": """
        cells = set(range(0, 640, 8))
        cells -= set(range(24, 600, 8))
        def step(x):
            cells.add(next(iter(cells)) + 17); cells.pop()
            return next(iter(cells))""",
}
IN_A_LIBRARY = """
        import json
        def step(x):
            json.calls = getattr(json, "calls", 0) + 1
            return json.calls"""
COMMON = """
import collections, enum, functools, io, itertools, random, threading

class Gear(enum.Enum):
    LOW = 1

def summing(method):
    total = 0.0
    def wrapper(self, x):
        nonlocal total
        total += x
        return method(self, total)
    return wrapper

class Smoother:
    def __init__(self):
        self.callback = self.__feed
    @summing
    def __feed(self, x):
        return x / 2

LATEST = [0.0]

@functools.lru_cache
def first_seen(key):
    return LATEST[0]
"""
PLACES = ("global", "class", "instance", "first call")
REFERENCE = """
import json, sys, numpy, mine
drive = mine.Composed()
print(json.dumps([drive(numpy.array(scan), speed) for scan, speed in json.load(sys.stdin)]))
"""


def composed(kinds, dice):
    """Write a controller whose speed depends on each kind of state, made in a random place."""
    makers = [f"def make_{n}():{kind}\n        return step\n" for n, kind in enumerate(kinds)]
    made = {place: [] for place in PLACES}
    for n in range(len(kinds)):
        made[dice.choice(PLACES)].append(f"make_{n}()")
    listed = {place: f"[{', '.join(calls)}]" for place, calls in made.items()}
    body = f"""
    STEPS = {listed["global"]}
    class Composed:
        shared = {listed["class"]}
        late = None
        def __init__(self):
            self.own = {listed["instance"]}
        def __call__(self, scan, speed):
            if self.late is None:
                self.late = {listed["first call"]}
            parts = [step(speed) for step in STEPS + self.shared + self.own + self.late]
            return centre(scan), float(2 + np.sin(sum(parts)) / 2)
    """
    controller(COMMON + "".join(makers) + textwrap.dedent(body))


def drive_and_record(batch, world, ticks):
    inputs, asked = [], []
    for _ in range(ticks):
        state = batch.states[1]
        inputs.append([state.scan[world].tolist(), float(state.speed[world])])
        asked.append(commands(batch)[0, world].tolist())
    return inputs, asked


def compare_with_a_fresh_process(dice, workers):
    """Returns the notices, and whether the snapshot was a copy and not a list of inputs."""
    with warnings.catch_warnings(record=True, action="always") as notices:
        batch = batch_of("mine.py:Composed", 3, overrides={"training.workers": workers})
        commands(batch, dice.randint(2, 5))
        batch.reset(np.array([0]), np.array([7]))  # in a used world, beside running ones
        inputs, early = drive_and_record(batch, 0, dice.randint(1, 5))
        snapshot = batch.snapshot(np.array([0]))
        later_inputs, late = drive_and_record(batch, 0, 4)
        batch.restore(np.array([0, 1]), snapshot)
        saved = batch.save()
        forks = commands(batch, 4)
        resumed = batch_of("mine.py:Composed", 3, overrides={"training.workers": workers})
        resumed.load(saved)
        again = commands(resumed, 4)
        batch.close()
        resumed.close()
    given = json.dumps(inputs + later_inputs)
    fresh = subprocess.run(
        [sys.executable, "-c", REFERENCE], input=given, text=True, capture_output=True, check=True
    )
    truth = json.loads(fresh.stdout)
    assert early + late == truth
    for continued in (forks[:, 0], forks[:, 1], again[:, 0]):
        assert continued.tolist() == truth[len(early) :]
    (row,) = snapshot["car_1/driver_0/controller"]
    return " ".join(str(notice.message) for notice in notices), "inputs" not in row


@pytest.mark.slow
@pytest.mark.parametrize("share", range(3))
def test_copies_of_awkward_state_continue_as_a_fresh_process_does(share):
    dice = random.Random(share)
    composed(list(COPIED.values())[share::3], dice)
    assert compare_with_a_fresh_process(dice, workers=share) == ("", True)


@pytest.mark.slow
@pytest.mark.parametrize("name", REPLAYED)
def test_state_that_cannot_be_copied_is_found_and_replayed(name):
    dice = random.Random(name)
    quick = [kind for kind in COPIED.values() if "import" not in kind]
    composed([REPLAYED[name], *dice.sample(quick, 3)], dice)
    notices, is_copy = compare_with_a_fresh_process(dice, workers=dice.choice([0, 1, 2]))
    assert not is_copy
    assert "cannot be copied" in notices
    assert "did not behave" not in notices  # it was seen, and not left for the check to find


def test_a_network_is_copied_unless_its_tensors_share_memory():
    def copied(value):
        capturing = Capturing(strict=True)
        tree = capturing.take(value, "self")
        capturing.finish()
        return Restoring(exact=True).give(None, tree)

    network = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    network(torch.eye(2))
    copy = copied(network)
    for one in (network, copy):
        one(torch.eye(2) * 3)
    assert copy[1].running_mean is not network[1].running_mean
    assert copy.eval()(torch.ones(1, 2)).equal(network.eval()(torch.ones(1, 2)))
    history = np.zeros(4, np.float32)
    tensor = torch.zeros(4)
    for sharing in ([history, torch.from_numpy(history)[1:]], [tensor, tensor.view(2, 2)]):
        with pytest.raises(CannotCopy, match="that shares its memory"):
            copied(sharing)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cannot be copied")
def test_a_run_resumes_exactly_with_a_controller_that_is_replayed():
    composed([REPLAYED["generator"]], random.Random(0))
    steady = {"agents.car_0.params.learning_rate": 1e-3}  # a schedule depends on the run's length
    flags = sets({"agents.car_1.algorithm": "mine.py:Composed"} | steady)
    assert cli("train", *tiny("a2c", 256), *flags, "--out", "whole") == 0
    assert cli("train", *tiny("a2c", 128), *flags, "--out", "parts") == 0
    assert cli("train", "--resume", "parts", "--timesteps", 256) == 0
    whole, parts = (A2C.load(f"{run}/model.zip").policy.state_dict() for run in ("whole", "parts"))
    assert all(whole[name].equal(parts[name]) for name in whole)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_state_in_a_library_gets_a_process_for_each_episode(workers, monkeypatch):
    monkeypatch.setattr(json, "calls", 0, raising=False)
    dice = random.Random(workers)
    composed([IN_A_LIBRARY, COPIED["aliases"]], dice)
    notices, _ = compare_with_a_fresh_process(dice, workers)
    assert "Each episode now has a process of its own" in notices


def test_two_settings_of_one_controller_do_not_meet_in_a_library():
    controller("""
    import json
    class Tuned:
        def __init__(self, pace):
            json.pace = pace
        def plan(self, obs):
            return 0.0, json.pace + 0 * obs["speed"]
    """)
    settings = {"controller": {"interface": "obs"}, "overrides": {"training.workers": 1}}
    batches = [batch_of("mine.py:Tuned", params={"pace": pace}, **settings) for pace in (1, 2)]
    assert [commands(batch, 4)[-1, 0, 1] for batch in batches * 2] == [1, 2, 1, 2]


@pytest.mark.slow
def test_hooks_that_leave_something_out_are_found_out():
    controller("""
    class Composed:
        near = calls = 0
        def __call__(self, scan, speed):
            self.calls += 1
            self.near += bool(scan[40:68].min() < 2.2) + (speed > 0.2)
            return centre(scan), float(2 + np.sin(self.calls + self.near) / 2)
        def get_state(self):
            return self.calls
        def set_state(self, state):
            self.calls = state
    """)
    notices, is_copy = compare_with_a_fresh_process(random.Random(0), workers=1)
    assert "when it was copied" in notices
    assert not is_copy


@pytest.mark.slow
def test_the_order_of_a_set_is_the_same_whatever_the_main_process_has(monkeypatch):
    code = (
        "def drive(scan, speed): return 0.0, ord(''.join(set('abcdefghij'))[int(speed * 9)]) / 99"
    )
    write("mine.py", code)
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    program = f"{code}\nprint(drive(None, 0)[1])"
    truth = float(subprocess.check_output([sys.executable, "-c", program]))
    monkeypatch.setenv("PYTHONHASHSEED", "5")
    for workers in (None, 0):
        with warnings.catch_warnings(action="ignore"):
            batch = batch_of("mine.py:drive", overrides={"training.workers": workers})
            assert commands(batch)[0, 0, 1] == truth


@pytest.mark.slow
def test_numba_sees_each_episodes_globals_and_no_stale_cache():
    write("tuning.py", "SCALE = 1.0")
    controller("""
    import numba, tuning
    LINE = np.zeros(2)
    @numba.njit(cache=True)
    def inner():
        return LINE[1] * tuning.SCALE
    @numba.njit(cache=True)
    def outer():
        return inner()
    class Planner:
        def __init__(self, seed):
            LINE[1] = 1 + seed % 2
        def __call__(self, scan, speed):
            return 0.0, outer()
    """)
    settings = {"params": {"seed": "$seed"}, "overrides": {"training.workers": 1}}
    with warnings.catch_warnings(action="error", category=UserWarning):
        batch = batch_of("mine.py:Planner", 3, **settings)
        assert commands(batch)[0, :, 1].tolist() == [1, 2, 1]
        batch.fork(1, np.array([0]))
        assert commands(batch)[0, :, 1].tolist() == [2, 2, 1]
        write("tuning.py", "SCALE = 1.25")
        assert commands(batch_of("mine.py:Planner", 2, **settings))[0, :, 1].tolist() == [1.25, 2.5]
