"""Snapshots of worlds, and copies of whole environments."""

import copy
import dataclasses

import gymnasium
import numpy as np
import pytest
from support import write

import f110_sb3
from f110_sb3 import UserError
from f110_sb3.drivers.table import DRIVERS

PLUGINS = """
import numpy as np

def plain(scan, speed):
    return 0.1 * (min(scan[70:90]) - min(scan[18:38])), 2.5

class Smoothing:
    steer = 0.0

    def __call__(self, scan, speed):
        self.steer = 0.8 * self.steer + 0.2 * plain(scan, speed)[0]
        return self.steer, 2.5

class Undeclared:
    def setup(self, state):
        self.calls = np.zeros(state.n)

    def reset(self, ids):
        self.calls[ids] = 0

    def act(self, state):
        self.calls += state.due
        return np.stack([0.05 * np.sin(self.calls), np.full(state.n, 2.0)], axis=1)

class Declared(Undeclared):
    def state_arrays(self):
        return {"calls": self.calls}

class Misdeclared(Undeclared):
    def state_arrays(self):
        return {"calls": self.calls[:1]}
"""
REQUIRED = {"repeater": {"paths": [[[2.0, 0.0, 1.0], [3.0, 0.3, 1.5], [1.0, -0.3, 1.0]]]}}
EVERY_DRIVER = [
    {"algorithm": name, "params": REQUIRED.get(name, {})} for name in DRIVERS if name != "pool"
]
VARIED = {
    "environment.map": ["circuit", "line_map"],
    "environment.randomize": {"friction": [0.7, 1.2], "latency": [0, 0.05]},
    "agents.car_0": {"frame_stack": 2, "action": {"noise": 0.05}},
}
CRUISE = np.array([0.0, 0.3], "f4")


def batch(defender, worlds=4, **more):
    write("mine.py", PLUGINS)
    driver = {"agents.car_1": defender if isinstance(defender, dict) else {"algorithm": defender}}
    env = f110_sb3.make_vec_env("gaplock", worlds, 0, VARIED | driver | more)
    env.reset()
    return env


def play(env, steps):
    """(steps, worlds, values): all that the learner gets, and every car's state."""
    seen = []
    for _ in range(steps):
        observations, rewards, dones, _ = env.step(np.tile(CRUISE, (env.num_envs, 1)))
        states = env.arena.simulator.worlds.state.reshape(env.num_envs, -1)
        seen.append(np.column_stack([observations, rewards, dones, states]))
    return np.array(seen)


def assert_forks_continue_as_their_sources(env):
    worlds = np.arange(env.num_envs)
    play(env, 5)
    before = env.batch.snapshot(worlds)
    expected = play(env, 25)
    assert expected[:, :, -15].any(), "some episodes end, and the next ones follow"
    for source in worlds:
        env.batch.restore(worlds, before)
        env.batch.fork(source, worlds)
        assert np.array_equal(play(env, 25), expected[:, [source] * len(worlds)])


@pytest.mark.parametrize(
    "defender",
    [
        {"algorithm": "ftg", "randomize": {"speed": [2, 3]}, "action": {"decision_rate": 40}},
        "mine.py:Smoothing",
        "mine.py:Declared",
    ],
)
def test_a_forked_world_continues_as_its_source(defender):
    assert_forks_continue_as_their_sources(batch(defender, **{"environment.max_steps": 200}))


def test_every_built_in_driver_is_forked_with_its_memory():
    members = [member | {"lidar": {"beams": 100 + k}} for k, member in enumerate(EVERY_DRIVER)]
    env = batch({"algorithm": "pool", "params": {"members": members}}, 128)
    play(env, 5)
    assert set(env.batch._pools[1].chosen) == set(range(len(members)))
    worlds = np.arange(128)
    before = env.batch.snapshot(worlds)
    expected = play(env, 10)
    env.batch.restore(worlds[::-1], before)
    assert np.array_equal(play(env, 10), expected[:, ::-1])


def test_a_zip_is_forked_with_its_lstm(trained):
    defender = str(trained("recurrent_ppo") / "model.zip")
    assert_forks_continue_as_their_sources(batch(defender, 3, **{"environment.max_steps": 200}))


def test_fresh_noise_changes_the_scans_and_nothing_else():
    env = batch("pure_pursuit", **{"agents.car_0.action.noise": 0})
    play(env, 3)
    env.batch.fork(0, np.arange(1, 4), fresh_noise=True)
    play(env, 2)
    worlds = env.arena.simulator.worlds
    assert np.array_equal(worlds.state, worlds.state[[0] * 4])
    assert len({scans.tobytes() for scans in worlds.scans}) == 4
    assert np.abs(worlds.scans - worlds.scans[0]).max() < 0.1


def test_a_plug_in_that_declares_nothing_is_copied_whole_but_not_forked():
    env = batch("mine.py:Undeclared")
    play(env, 4)
    twin = copy.deepcopy(env)
    assert np.array_equal(play(twin, 6), play(env, 6))
    with pytest.raises(UserError, match=r"Undeclared.*state_arrays"):
        env.batch.fork(0, np.array([1]))


def test_declared_state_needs_a_row_for_each_world():
    with pytest.raises(UserError, match=r"Misdeclared.*'calls'"):
        batch("mine.py:Misdeclared").batch.save()


def test_saved_state_that_is_missing_unknown_or_misshapen_is_refused():
    played = batch("ftg").batch
    saved = played.save()
    rest = {name: array for name, array in saved.arrays.items() if name != "arena/history"}
    for arrays, complaint in (
        (rest, "lacks arena/history"),
        (saved.arrays | {"arena/walls": np.zeros(4)}, "arena/walls"),
        (rest | {"arena/history": np.zeros((4, 2))}, "history is float64 of shape"),
    ):
        with pytest.raises(UserError, match=complaint):
            played.load(dataclasses.replace(saved, arrays=arrays))


@pytest.mark.parametrize("name", ["plain", "Smoothing"])
def test_a_deep_copy_with_a_one_car_controller_continues_identically(name):
    write("mine.py", PLUGINS)
    env = gymnasium.make("F110Gaplock-v0", overrides={"agents.car_1.algorithm": f"mine.py:{name}"})
    env.reset(seed=0)
    for _ in range(3):
        env.step(CRUISE)
    twin = copy.deepcopy(env)
    ours, theirs = ([one.step(CRUISE)[0] for _ in range(5)] for one in (env, twin))
    assert np.array_equal(ours, theirs)
