import copy
import multiprocessing
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from support import drive, room, world, write_map

import f110_sb3
from f110_sb3 import UserError
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.envs.choice import training_env

VARIED = {
    "environment.map": ["circuit", "line_map"],
    "environment.randomize": {
        "friction": [0.7, 1.2],
        "latency": [0, 0.05],
        "lidar_dropout": [0, 0.1],
    },
    "environment.action_repeat": 5,
    "agents.car_0": {"frame_stack": 3, "action": {"decision_rate": 10, "noise": 0.1}},
    "agents.car_1.algorithm": "pool",
    "agents.car_1.params.members": [
        {"algorithm": "ftg", "randomize": {"speed": [2, 3]}},
        {"algorithm": "pure_pursuit"},
    ],
}


def make(**overrides):
    return gymnasium.make("F110Gaplock-v0", overrides=overrides)


def actions(steps, rows):
    return np.random.default_rng(0).uniform(-1, 1, (steps, 1, 2)).astype("f4").repeat(rows, 1)


@pytest.mark.slow
def test_the_libraries_own_checks_pass():
    with warnings.catch_warnings(action="error"):
        sb3_check_env(make().unwrapped)
    check_env(make().unwrapped, skip_render_check=True)
    check_env(make(**{"agents.car_0.algorithm": "dqn"}).unwrapped, skip_render_check=True)
    parallel_api_test(f110_sb3.parallel_env(), num_cycles=300)
    parallel_seed_test(f110_sb3.parallel_env)
    env = f110_sb3.parallel_env(overrides={"environment.num_agents": 4})
    env.reset(seed=0)
    assert env.state_space.contains(env.state())


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{}, VARIED, {"environment.max_steps": 45}])
def test_the_vec_env_and_the_wrapped_env_play_identical_episodes(overrides):
    batch, single = f110_sb3.make_vec_env(n_envs=3, overrides=overrides), make(**overrides)
    seed = batch.seed(11)[2]
    assert np.array_equal(batch.reset()[2], single.reset(seed=seed)[0])
    episodes = 0
    for action in actions(120, 3):
        observations, rewards, dones, infos = batch.step(action)
        observation, reward, terminated, truncated, info = single.step(action[2])
        assert (rewards[2], dones[2]) == (np.float32(reward), terminated or truncated)
        if dones[2]:
            episodes += 1
            assert info.items() <= infos[2].items()
            assert infos[2]["TimeLimit.truncated"] == truncated
            assert np.array_equal(infos[2]["terminal_observation"], observation)
            observation, _ = single.reset()
        assert np.array_equal(observations[2], observation)
    assert episodes >= 3


def rollout(worlds, threads, rows=5):
    env = f110_sb3.make_vec_env("gaplock", worlds, 3, VARIED | {"training.threads": threads})
    env.reset()
    return np.array([env.step(action)[0][:rows] for action in actions(60, worlds)])


@pytest.mark.slow
def test_one_seed_gives_one_result_whatever_the_batch_or_threads():
    assert np.array_equal(rollout(5, 1), rollout(70, 1)[:, :5])
    assert np.array_equal(rollout(70, 1, 70), rollout(70, 3, 70))
    assert np.array_equal(rollout(700, 2, 300), rollout(300, 1, 300))  # in chunks of 21 and of 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_step_a_threaded_env():
    env = f110_sb3.make_vec_env("gaplock", 64, 0, {"training.threads": 2})
    env.reset()
    env.step(np.zeros((64, 2)))
    child = multiprocessing.get_context("fork").Process(target=env.step, args=[np.zeros((64, 2))])
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_neighbouring_seeds_share_no_episodes():
    env = f110_sb3.make_vec_env(n_envs=50)
    assert not set(env.seed(0)) & set(env.seed(1))
    assert not np.array_equal(env.reset(), env.reset()), "a seed is used once"


def test_steps_return_fresh_objects():
    env = f110_sb3.make_vec_env(n_envs=2, seed=0)
    env.reset()
    first, second = env.step(np.ones((2, 2))), env.step(np.ones((2, 2)))
    assert not any(np.shares_memory(a, b) for a, b in zip(first[:3], second[:3], strict=True))
    assert len({id(info) for info in first[3] + second[3]}) == 4
    assert first[2].dtype == bool
    with pytest.raises(AttributeError):
        env.get_attr("no_such_thing")


def test_nothing_survives_a_reset():
    def straight_run(env):
        return [env.reset(seed=5)[0], *(env.step(np.array([0, 0.5]))[0] for _ in range(5))]

    used = make(**VARIED)
    used.reset(seed=1)
    for _ in range(3):
        used.step(np.array([1.0, 1.0]))
    assert np.array_equal(straight_run(used), straight_run(make(**VARIED)))


@pytest.mark.slow
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])  # noqa: S301
def test_a_copy_carries_on_as_the_original_does(clone):
    action = np.array([0.1, 0.5], "f4")
    single, multi = make(**VARIED), f110_sb3.parallel_env(overrides=VARIED)
    batch = f110_sb3.make_vec_env(n_envs=2, seed=0, overrides=VARIED)
    single.reset(seed=0), multi.reset(seed=0), batch.reset()
    steppers = [
        (single, lambda env: env.step(action)[0]),
        (multi, lambda env: env.step(dict.fromkeys(env.agents, action))[0]["car_1"]),
        (batch, lambda env: env.step(np.tile(action, (2, 1)))[0]),
    ]
    for env, step in steppers:
        step(env)
        twin = clone(env)
        ours, theirs = ([step(one) for _ in range(3)] for one in (env, twin))
        assert np.array_equal(ours, theirs)
        assert not np.array_equal(theirs[0], theirs[2])


@pytest.mark.slow
def test_two_maps_work_in_one_process():
    small = world(write_map(room(4, 4), "small"), [[2, 2, 0], [0.5, 0.5, 0]], lidar_beams=9)
    large = world(write_map(room(9, 4), "large"), [[2, 2, 0], [0.5, 0.5, 0]], lidar_beams=5)
    for env in (small, large):
        drive(env, [(0, 0), (0, 0)], 1)
    assert (small.scans[0, 4], large.scans[0, 2]) == pytest.approx((2, 7))


def test_frames_are_a_decision_apart_and_start_as_copies():
    env = make(**{"agents.car_0": {"frame_stack": 3, "action": {"decision_rate": 5}}})
    first = env.reset(seed=0)[0].reshape(3, -1)
    second, third = (env.step(np.array([0, 1.0]))[0].reshape(3, -1) for _ in range(2))
    assert np.array_equal(first, first[[0, 0, 0]])
    assert np.array_equal(third[:2], [first[0], second[2]])
    assert env.unwrapped.parallel.unwrapped.arena.states[0].time[0] == pytest.approx(0.4)


@pytest.mark.slow
def test_lidar_only_reveals_nothing_of_a_target_out_of_sight():
    def seen(preset, y):
        env = world("line_map", [[5, 0, 0], [0, y, 0]], {"agents.car_0.observation.preset": preset})
        return drive(env, [(0, 0), (0, 0)], 1)[0]["car_0"]

    assert np.array_equal(seen("lidar_only", 0), seen("lidar_only", 0.5))
    for preset, size in (("minimal", 22), ("gaplock", 40), ("full", 47)):
        assert len(seen(preset, 0)) == size
        assert not np.array_equal(seen(preset, 0), seen(preset, 0.5))


def test_track_is_of_the_car_itself_and_target_track_of_its_target():
    terms = {f"agents.car_0.observation.{name}.enabled": True for name in ("track", "target_track")}
    env = world("line_map", [[5, 0.3, 0], [2, -0.2, 0.1]], terms)
    own, target = drive(env, [(0, 0), (0, 0)], 1)[0]["car_0"][-8:].reshape(2, 4)
    assert own[:3] == pytest.approx([0.3, 0, 1], abs=0.02)
    assert target[:3] == pytest.approx([-0.2, np.sin(0.1), np.cos(0.1)], abs=0.02)
    assert target[3] - own[3] == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize(
    ("action_keys", "action", "command"),
    [
        ({}, [1, -1], (0.4189, 0)),
        ({"min_speed": -1, "max_speed": 3}, [-7, 0], (-0.4189, 1)),
        ({"discrete": True}, 19, (0.4189, 4)),
        ({"discrete": True, "steer_bins": 3, "speed_bins": 2}, 2, (0, 2)),
        ({"action_set": [[0, 1], [0.2, 2.5]]}, 1, (0.2, 2.5)),
    ],
)
def test_actions_map_to_commands(action_keys, action, command):
    env = make(**{"agents.car_0.action": action_keys})
    env.reset(seed=0)
    env.step(action)
    assert env.unwrapped.parallel.unwrapped.arena.simulator.commands[0, 0] == pytest.approx(command)


@pytest.mark.slow
@pytest.mark.parametrize("action", [[np.nan, 0], [0, np.inf], [0, 0, 0], 1.0, "left"])
def test_a_bad_action_names_its_source(action):
    env = make().unwrapped
    env.reset(seed=0)
    with pytest.raises(UserError, match="car_0"):
        env.step(action)
    batch = f110_sb3.make_vec_env(n_envs=1, seed=0)
    batch.reset()
    with pytest.raises(UserError, match="car_0"):
        batch.step([action])


@pytest.mark.slow
def test_misuse_is_explained():
    with pytest.raises(UserError, match="reset"):
        f110_sb3.parallel_env().step({})
    with pytest.raises(UserError, match="poses"):
        f110_sb3.parallel_env().reset(options={"poses": [[0, 0, 0]]})
    with pytest.raises(UserError, match="n_envs"):
        f110_sb3.make_vec_env(n_envs=10**7)
    with pytest.raises(UserError, match="one learning car"):
        gymnasium.make("F110Gaplock-v0", scenario="two_attackers")


@pytest.mark.slow
@pytest.mark.parametrize("central", [False, True])
def test_supersuit_and_the_native_batch_agree_on_a_shared_policy(central):
    common = {"training.n_envs": 2, "training.central_critic": central, "environment.max_steps": 90}
    native, suited = (
        training_env(*[load_scenario("two_attackers", common | {"training.vec_env": kind})] * 2)
        for kind in ("native", "supersuit")
    )
    assert native.seed(4) == suited.seed(4)
    assert np.array_equal(native.reset(), suited.reset())
    endings = set()
    for action in np.random.default_rng(0).uniform(-1, 1, (80, 4, 2)).astype("f4"):
        ours, theirs = native.step(action), suited.step(action)
        assert all(
            np.array_equal(a, b) and a.dtype == b.dtype
            for a, b in zip(ours[:3], theirs[:3], strict=True)
        )
        for row in np.flatnonzero(ours[2]):
            for key in ("terminal_observation", "TimeLimit.truncated", "outcome", "episode_seed"):
                assert np.array_equal(ours[3][row][key], theirs[3][row][key])
            assert ours[3][row]["episode"] == pytest.approx(theirs[3][row]["episode"])
            endings.add(ours[3][row]["TimeLimit.truncated"])
    assert endings == {True, False}
