import numpy as np
import pytest
from support import EXAMPLES, cli, evaluation, read_csv, sets, write

import f110_sb3
from f110_sb3 import UserError
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import open_matchup


def batch(overrides, worlds=8):
    env = f110_sb3.make_vec_env(n_envs=worlds, seed=0, overrides=overrides)
    env.reset()
    return env


def commands(env):
    """What car_1's driver asks for in the present state."""
    env.batch._decide_again([1], True)
    env.batch.ask_drivers()
    return env.arena.commands[1].copy()


def ftg_by_the_book(scan, angles):
    front = abs(angles) <= np.pi / 2
    scan, angles = scan[front], angles[front]
    nearest = scan.argmin()
    free = (scan >= 1.5) & (abs(angles - angles[nearest]) > np.arctan2(0.4, scan[nearest]))
    starts, ends = np.flatnonzero(np.diff(np.r_[0, free, 0])).reshape(-1, 2).T
    widest = (ends - starts).argmax() if free.any() else None
    steer = 0 if widest is None else 0.5 * (angles[starts[widest]] + angles[ends[widest] - 1]) / 2
    return steer, 3 * (0.6 if abs(steer) >= 0.17 else 1)


@pytest.mark.parametrize("beams", [9, 49, 108, 1080])
def test_ftg_follows_its_definition_at_any_beam_count(beams):
    env = batch({"environment.lidar_beams": beams, "environment.map": "circuit"}, 200)
    scans = env.arena.simulator.worlds.scans[:, 1]
    scans[100:] = np.random.default_rng(0).uniform(0.2, 6, scans[100:].shape)
    scans[-1] = 1.0
    scans[-2] = 12.0
    expected = [ftg_by_the_book(scan, env.arena.states[1].angles) for scan in scans]
    assert commands(env) == pytest.approx(np.array(expected))


def test_the_braking_defender_limits_its_speed_by_the_free_lane():
    starts = {"environment.spawn_points": [[1.5, 0, 0], [0, 0, 0]], "environment.lidar_noise": 0}
    env = batch(
        starts | {"agents.car_1.algorithm": "ftg_braking", "agents.car_1.params.corner_factor": 1}
    )
    assert commands(env)[:, 1] == pytest.approx(np.sqrt(2 * 4 * (1.5 - 0.58 - 0.35)), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "driver",
    [
        "ftg",
        "ftg_braking",
        "disparity_extender",
        "pure_pursuit",
        f"{EXAMPLES}/wall_follower.py:WallFollower",
    ],
)
def test_each_defender_laps_the_circuit_alone(driver):
    changes = {
        "environment": {"map": "circuit", "max_steps": 7000},
        "agents.car_1.algorithm": driver,
    }
    rows = Player(open_matchup("absent", overrides=changes)).play(range(10))
    assert {row["outcome"] for row in rows} == {"target_finish"}


@pytest.mark.slow
def test_cut_in_is_a_real_attack():
    assert evaluation("cut_in", "--episodes", 50)["strict_success_rate"] > 0.5


def test_pools_and_ranges_are_drawn_for_each_episode():
    members = [
        {"algorithm": "pure_pursuit", "weight": 3, "randomize": {"speed": [1, 2]}},
        {"algorithm": "parked"},
    ]
    ranges = {"friction": [0.5, 0.8], "latency": [0, 0.1], "lidar_noise": [0.1, 0.2]}
    env = batch(
        {
            "agents.car_1": {"algorithm": "pool", "params": {"members": members}},
            "environment.randomize": ranges,
        },
        1000,
    )
    speeds, worlds = commands(env)[:, 1], env.arena.simulator.worlds
    assert (speeds > 0).mean() == pytest.approx(0.75, abs=0.05)
    drawn = [
        speeds[speeds > 0],
        worlds.vehicle["mu"],
        worlds.world["latency"],
        worlds.world["lidar_noise"],
    ]
    for values, bounds in zip(drawn, [[1, 2], *ranges.values()], strict=True):
        assert [values.min(), values.max()] == pytest.approx(bounds, abs=0.01)
    env.reset()
    assert not np.array_equal(speeds, commands(env)[:, 1])


CONTROLLERS = """
class Count:
    calls = 0
    def __call__(self, scan, speed):
        self.calls += 1
        return 0.0, self.calls / 100

def steady(scan, speed, pace=1.0):
    return 0, pace

class Acts:
    def act(self, scan, speed):
        return 0, 1.5
"""


@pytest.mark.slow
def test_a_one_car_controller_has_its_own_memory_in_each_episode():
    write(
        "mine.py",
        CONTROLLERS,
    )
    env = batch({"agents.car_1.algorithm": "mine.py:Count"}, 2)
    actions = np.array([[1, 1], [0, 0]])  # world 0 crashes again and again
    ended = [env.step(actions)[2][0] for _ in range(25)]
    assert commands(env)[:, 1] * 100 == pytest.approx([ended[::-1].index(True) + 1, 26])
    env = batch({"agents.car_1": {"algorithm": "mine.py:steady", "params": {"pace": 2}}})
    assert (commands(env) == [0, 2]).all()
    env = batch({"agents.car_1.algorithm": "mine.py:Acts"})
    assert (commands(env) == [0, 1.5]).all()


@pytest.mark.slow
def test_the_example_plugins_train_together_and_need_permission_afterwards(capsys):
    short = {"training": {"n_envs": 4, "eval_episodes": 2}, "environment.max_steps": 200}
    assert (
        cli(
            "train",
            "--scenario",
            EXAMPLES / "plugins.yaml",
            "--timesteps",
            600,
            "--out",
            "run",
            *sets(short),
        )
        == 0
    )
    assert any(float(row["reward/squeeze"]) > 0 for row in read_csv("run/episodes.csv"))
    assert cli("evaluate", "run") == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert evaluation("run", "--allow-plugins", "--episodes", 2)["episodes"] == 2
    assert cli("export", "run", "--allow-plugins") == 0


BROKEN = """
import numpy as np
def nan_reward(state): return np.full(state.n, np.nan)
def scalar_reward(state): return 1.0
def writes(state): state.speed[:] = 0
class Wide:
    size, low, high = 1, 0, 1
    def __call__(self, state, car): return np.zeros((state.n, 2))
class Undeclared:
    def __call__(self, state, car): return np.zeros((state.n, 1))
def nan_driver(scan, speed): return np.nan, 1
def raises(scan, speed): return 1 / 0
class Flat:
    def act(self, state): return np.zeros(2)
class Neither: pass
shared = Wide()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("car_0.reward.x.type", "bad.py:nan_reward", "nan_reward.*NaN"),
        ("car_0.reward.x.type", "bad.py:scalar_reward", r"scalar_reward.*shape \(\)"),
        ("car_0.reward.x.type", "bad.py:writes", "writes.*read-only"),
        ("car_0.reward.x", {"type": "bad.py:nan_reward", "gain": 1}, "gain: unknown key"),
        ("car_0.reward", {"bad.py:nan_rewad": {}}, "'nan_reward'"),
        ("car_0.observation.x.type", "bad.py:Wide", "Wide.*shape"),
        ("car_0.observation.x.type", "bad.py:Undeclared", "Undeclared.*declare"),
        ("car_1.algorithm", "bad.py:nan_driver", "nan_driver.*NaN"),
        ("car_1.algorithm", "bad.py:raises", r"ZeroDivisionError.*bad.py:12"),
        ("car_1.algorithm", "bad.py:Flat", "Flat.*shape"),
        ("car_1.algorithm", "bad.py:Neither", r"needs act\(state\)"),
        ("car_0.observation.x.type", "bad.py:shared", "Name its class"),
        ("car_1.algorithm", "gone.py:X", "gone.py' not found"),
        ("car_1.algorithm", "no_such_package.module:X", "no_such_package"),
    ],
)
def test_a_faulty_plugin_is_named(key, value, message):
    write("bad.py", BROKEN)
    with pytest.raises(UserError, match=message):
        batch({f"agents.{key}": value, "agents.car_1.controller.on_error": "raise"}, 3).step(
            np.zeros((3, 2))
        )


@pytest.mark.slow
def test_a_zip_drives_an_opponent_as_it_drives_in_evaluation(trained):
    with_zip = {"agents.car_0.algorithm": str(trained("recurrent_ppo") / "best_model.zip")}
    matchup = open_matchup(str(trained("recurrent_ppo")))
    as_opponent = open_matchup("parked", overrides={"environment.max_steps": 300}).changed(with_zip)
    assert Player(as_opponent).play(range(5)) == Player(matchup).play(range(5))
