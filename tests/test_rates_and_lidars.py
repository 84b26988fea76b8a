"""Each car has its own lidar and its own control rate."""

import gymnasium
import numpy as np
import pytest
from support import cli, room, world, write, write_map

import f110_sb3
from f110_sb3.engine.trajectory import Detail
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import open_matchup

SHORT = {"environment.max_steps": 100}


def trajectory(overrides, policy="cut_in"):
    with Player(open_matchup(policy, overrides=SHORT | overrides)) as player:
        return player.episodes([0], detail=Detail.MOTION)[0].trajectory


@pytest.mark.parametrize(
    ("rate", "first_times"),
    [(40, [0, 0.03, 0.05, 0.08, 0.1]), (25, [0, 0.04, 0.08, 0.12]), (4, [0, 0.25, 0.5, 0.75])],
)
def test_a_car_decides_at_its_own_rate_beside_a_car_at_ten_hertz(rate, first_times):
    played = trajectory({"agents.car_1.action.decision_rate": rate})
    times = played.time[played.decided[:, 1]]
    assert times[: len(first_times)] == pytest.approx(first_times)
    assert len(times) == rate
    assert played.time[played.decided[:, 0]] == pytest.approx(np.arange(10) / 10)
    changed = np.diff(played.commands[:, 1], axis=0).any(axis=1)
    assert changed.any()
    assert not (changed & ~played.decided[1:, 1]).any()


@pytest.mark.slow
def test_the_same_rates_give_the_same_episode_whatever_the_control_period():
    rates = {"agents.car_0.action.decision_rate": 10, "agents.car_1.action.decision_rate": 25}
    ends = [trajectory(rates | {"environment.action_repeat": n}).states[-1] for n in (1, 4, 10)]
    assert np.array_equal(ends, [ends[0]] * 3)


def test_a_learners_step_is_one_decision_and_its_rewards_are_rates():
    rewards = {"time": {"cost": 1.0}} | dict.fromkeys(
        ("terminal", "pressure", "distance", "heading", "speed", "forcing", "penalties"), False
    )
    learner = {"action": {"decision_rate": 12.5}, "reward": rewards}
    overrides = {"agents.car_0": learner, "agents.car_1.action.decision_rate": 40}
    env = gymnasium.make("F110Gaplock-v0", overrides=overrides)
    env.reset(seed=0)
    assert [env.step(np.zeros(2))[1] for _ in range(6)] == pytest.approx([-0.08] * 6)


def test_worlds_whose_defenders_differ_in_rate_keep_step_with_single_ones():
    members = [{"algorithm": "ftg", "decision_rate": rate} for rate in (7, 10, 40)]
    overrides = {"agents.car_1": {"algorithm": "pool", "params": {"members": members}}}
    batch = f110_sb3.make_vec_env(n_envs=8, overrides=overrides)
    seeds = batch.seed(0)
    batch.reset()
    assert set(batch.batch._pools[1].chosen) == {0, 1, 2}
    together = [batch.step(np.zeros((8, 2)))[0] for _ in range(7)][-1]
    single = gymnasium.make("F110Gaplock-v0", overrides=overrides)
    for seed, expected in zip(seeds, together, strict=True):
        single.reset(seed=seed)
        assert np.array_equal([single.step(np.zeros(2))[0] for _ in range(7)][-1], expected)


def test_every_key_of_a_cars_own_lidar_applies_to_that_car_alone():
    own = {"beams": 201, "range": 5, "fov": np.pi, "offset": 0.25, "noise": 0}
    poses = [[2, 2, 0], [2, 4, np.pi]]
    env = world(write_map(room(12, 10)), poses, {"agents.car_1.lidar": own}, lidar_noise=0.02)
    usual, special = env.scans
    assert (len(usual), len(special)) == (108, 201)
    assert special[[0, 100, 200]] == pytest.approx([5, 1.75, 1.845], abs=1e-3)
    alike = world(write_map(room(12, 10)), poses, lidar_noise=0.02)
    assert alike.scans.shape == (2, 108)
    assert np.array_equal(alike.scans[0], usual)


@pytest.mark.slow
def test_a_batched_plug_in_is_told_of_its_own_lidar_and_asked_only_in_live_worlds():
    write(
        "probe.py",
        "import numpy as np\n"
        "class Probe:\n"
        "    def act(self, state):\n"
        "        assert state.scan.shape[1] == len(state.angles) == 1080\n"
        "        assert state.environment.lidar_beams == 1080\n"
        "        assert not state.due[state.outcome >= 0].any()\n"
        "        return np.tile([0.0, 3.0], (state.n, 1))\n",
    )
    overrides = {"agents.car_1": {"algorithm": "probe.py:Probe", "lidar": {"beams": 1080}}}
    rows = Player(open_matchup("random", overrides=overrides)).play(range(8))
    assert len({row["seconds"] for row in rows}) > 1


@pytest.mark.slow
def test_the_advice_for_a_zip_at_another_rate_works(capsys):
    flags = ["gaplock_general", "--scenario=gaplock", "--episodes=4"]
    flags.append("--set=environment.action_repeat=4")
    assert cli("evaluate", *flags) == 0
    advice = capsys.readouterr().err.split("set ")[-1].split()[0].rstrip(".")
    assert advice == "agents.car_0.action.decision_rate=10"
    assert cli("evaluate", *flags, "--set", advice) == 0
    assert "decisions a second" not in capsys.readouterr().err
