import array
import collections
import dataclasses
import enum
import itertools
import json
import random
import warnings

import numpy as np
import pytest

from f110_sb3.controllers.state.attributes import capture, restore
from f110_sb3.errors import Notice

Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    CRUISE = 1
    BRAKE = 2


@dataclasses.dataclass(slots=True)
class Filter:
    level: float

    def feed(self, value):
        self.level = 0.5 * self.level + value
        return self.level


def tally():
    total = 0

    def add(value):
        nonlocal total
        total += value
        return total

    return add


class Late:
    history = None

    def start(self):
        self.history = collections.deque(maxlen=3)
        self.alias = self.history
        self.own = random.Random(1)
        self.generator = np.random.default_rng(1)
        self.legacy = np.random.RandomState(1)
        self.seen = set()
        self.cells = collections.defaultdict(list)
        self.ranges = array.array("f", [1.5])
        self.table = np.zeros((4, 3))
        self.column = self.table[1:, 1]
        self.smooth = Filter(0.0).feed
        self.add = tally()
        self.ticks = itertools.count(5)
        self.odd = [float("nan"), -np.inf, np.float32(0.1), Pair(1, Mode.BRAKE), range(3), b"a"]

    def __call__(self):
        if self.history is None:
            self.start()
        tick = next(self.ticks)
        self.alias.append(self.own.gauss(0, 1) + self.generator.normal() + self.legacy.normal())
        self.seen.add((tick % 3, 0.5))
        self.cells[tick % 2, "key"].append(tick)
        self.ranges.append(tick)
        self.column += tick
        parts = [self.history, sorted(self.seen), self.cells, self.ranges, self.table, self.odd]
        return repr([*parts, self.smooth(tick), self.add(tick)])


def through_json(tree):
    text = json.dumps(
        tree, allow_nan=False, default=lambda a: {"npy": a.tolist(), "dtype": a.dtype.str}
    )
    return json.loads(
        text, object_hook=lambda d: np.array(d["npy"], d["dtype"]) if "npy" in d else d
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("calls_before", [0, 7])
def test_state_made_late_continues_exactly(calls_before):
    source = Late()
    copy = Late()
    for _ in range(3):
        source()
    for _ in range(calls_before):
        copy()
    saved = capture(source)
    expected = [source() for _ in range(5)]
    for tree in (saved, through_json(saved), saved):
        assert restore(copy, tree) is copy
        assert [copy() for _ in range(5)] == expected


def test_what_cannot_be_saved_is_named_once():
    holder = Late()
    holder.plan = (step for step in range(9))
    with pytest.warns(Notice, match=r"mine: self.plan \(a generator\) cannot be saved"):
        capture(holder, "mine")
    with warnings.catch_warnings(action="error"):
        capture(holder, "mine")


@pytest.mark.filterwarnings("error")
def test_hooks_replace_attributes():
    class Hooked:
        def __init__(self):
            self.set_state({"next": 0})

        def get_state(self):
            return {"next": self.next}

        def set_state(self, state):
            self.next = state["next"]
            self.plan = (step for step in range(self.next, 9))

    source = Hooked()
    source.next = 4
    assert next(restore(Hooked(), capture(source)).plan) == 4


def test_a_released_tree_is_restored():
    live = Late()
    live.history = collections.deque(maxlen=2)
    live.helper = print
    attributes = {"history": {"deque": [1.0, 2.0]}, "helper": {"kept": True}, "gain": np.ones(2)}
    restore(live, {"object": attributes})
    assert live.history == collections.deque([1.0, 2.0])
    assert live.history.maxlen == 2
    assert live.helper is print
    assert live.gain.tolist() == [1, 1]
