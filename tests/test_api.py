"""``evaluate``, ``load_policy`` and trajectories, from Python."""

import contextlib
import io
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from support import cli, evaluation, read_json

import f110_sb3
from f110_sb3 import UserError
from f110_sb3.envs.driven import Command
from f110_sb3.errors import Notice


def play(policy, env, seed):
    observation, _ = env.reset(seed=seed)
    state = None
    info = {}
    while not info:
        action, state = policy.predict(observation, state)
        observation, *_, info = env.step(action)
    return info["outcome"], info["steps"], info["progress"]


def told(result):
    return [(r["outcome"], r["steps"], r["cars"]["car_0"]["progress"]) for r in result.rows]


@pytest.mark.slow
def test_evaluate_gives_the_commands_report_and_leaves_torch_as_it_was():
    torch.set_num_threads(2)
    generator = torch.get_rng_state()
    try:
        result = f110_sb3.evaluate("gaplock_general", scenario="gaplock", episodes=5, seed=7)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert torch.equal(generator, torch.get_rng_state())
    report = evaluation("gaplock_general", "--scenario=gaplock", "--episodes=5", "--seed=7")
    assert result.to_dict() == report
    assert (result.rows, result.success_rate) == (report["rows"], report["success_rate"])


@pytest.mark.slow
def test_the_loaded_shipped_attacker_plays_the_episodes_that_evaluate_reports():
    result = f110_sb3.evaluate("gaplock_general", scenario="gaplock", episodes=4)
    policy = f110_sb3.load_policy("gaplock_general")
    env = gymnasium.make("F110Gaplock-v0")
    assert [play(policy, env, row["seed"]) for row in result.rows] == told(result)
    assert result.success_rate == 1
    mean, _ = evaluate_policy(policy, f110_sb3.make_vec_env(n_envs=4, seed=0), 4)
    assert mean > 10


@pytest.mark.slow
def test_a_loaded_recurrent_policy_keeps_its_memory_and_says_when_it_is_dropped(trained):
    folder = trained("recurrent_ppo")
    result = f110_sb3.evaluate(folder, episodes=2)
    policy = f110_sb3.load_policy(folder)
    env = gymnasium.make("F110Gaplock-v0", scenario=folder / "scenario.yaml")
    assert [play(policy, env, row["seed"]) for row in result.rows] == told(result)
    observation = env.reset(seed=0)[0]
    first, state = policy.predict(observation)
    assert not np.array_equal(policy.predict(observation, state)[0], first)
    assert np.array_equal(policy.predict(observation, state, episode_start=[True])[0], first)
    assert not np.array_equal(policy.predict(observation, deterministic=False)[0], first)
    with pytest.warns(Notice, match="has memory"):
        policy.predict(observation)


def test_bad_arguments_are_refused_by_name():
    with pytest.raises(UserError, match="episodes"):
        f110_sb3.evaluate("parked", episodes=0)
    with pytest.raises(UserError, match="seed"):
        f110_sb3.evaluate("parked", seed=1.5)
    with pytest.raises(UserError, match="npz"):
        f110_sb3.evaluate("parked", trajectories="paths.csv")
    with pytest.raises(UserError, match="scripted"):
        f110_sb3.load_policy("ftg")
    with pytest.raises(UserError, match=r"shape \(40,\)"):
        f110_sb3.load_policy("gaplock_general").predict(np.zeros(80))


@pytest.mark.slow
def test_the_trajectory_file_holds_what_the_environment_does_under_its_commands():
    rows = evaluation("cut_in", "--episodes=3", "--trajectories=paths.npz")["rows"]
    with np.load("paths.npz") as file:
        stored = dict(file)
    assert stored["format"] == 1
    assert stored["seed"].tolist() == [row["seed"] for row in rows]
    assert stored["outcome"].tolist() == [row["outcome"] for row in rows]
    assert np.bincount(stored["episode"]).tolist() == [row["steps"] + 1 for row in rows]
    own = stored["episode"] == 2
    assert stored["time"][own][-1] == pytest.approx(rows[2]["seconds"])
    env = f110_sb3.parallel_env()
    env.reset(seed=rows[2]["seed"])
    for state, commands in zip(stored["states"][own], stored["commands"][own], strict=True):
        assert np.array_equal(env.car_states, state)
        if env.agents:
            env.step({"car_0": Command(*commands[0]), "car_1": Command(*commands[1])})
    assert not env.agents


@pytest.mark.slow
def test_repeated_episodes_have_the_interval_of_the_distinct_ones():
    exact = {"environment": {"spawn_points": ["spawn_2", "spawn_1"], "lidar_noise": 0}}
    with pytest.warns(Notice, match="all 50 episodes are identical"):
        many = f110_sb3.evaluate("cut_in", overrides=exact, episodes=50)
    one = f110_sb3.evaluate("cut_in", overrides=exact, episodes=1)
    assert many.success_interval == one.success_interval
    assert many.strict_success_interval == one.strict_success_interval


def test_the_report_is_written_though_nobody_reads_the_output():
    class ClosedPipe(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

        def fileno(self):
            return sink.fileno()

    with Path("sink").open("w") as sink, contextlib.redirect_stdout(ClosedPipe()):
        assert cli("evaluate", "parked", "--episodes=2", "--json=report.json") == 1
    assert read_json("report.json")["episodes"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_live_model_scores_as_its_zip_does_with_its_statistics_and_frame_stack(algorithm):
    env = f110_sb3.make_vec_env(n_envs=2, overrides={"agents.car_0.algorithm": algorithm})
    if algorithm == "ppo":
        env = VecFrameStack(VecNormalize(env), 2)
    else:  # a replay buffer needs the normalisation outermost
        env = VecNormalize(VecFrameStack(env, 2))
    learner, settings = (PPO, {"n_steps": 32}) if algorithm == "ppo" else (DQN, {"buffer_size": 99})
    model = learner("MlpPolicy", env, seed=0, **settings).learn(64)
    model.save("model.zip")
    model.get_vec_normalize_env().save("statistics.pkl")
    live = f110_sb3.evaluate(model, scenario="gaplock", episodes=3)
    saved = f110_sb3.evaluate(
        "model.zip", scenario="gaplock", vecnormalize="statistics.pkl", episodes=3
    )
    assert (live.policy, live.rows) == (algorithm.upper(), saved.rows)
    with pytest.raises(UserError, match="the scenario has"):
        f110_sb3.evaluate(model, scenario="lidar_only")


@pytest.mark.slow
def test_a_zip_of_ours_keeps_its_scenario_through_a_stock_load_and_is_recorded(trained):
    folder = trained("ppo")
    model = PPO.load(folder / "best_model.zip")
    rows = f110_sb3.evaluate(folder, episodes=2).rows
    assert f110_sb3.evaluate(model, episodes=2).rows == rows
    (recorded,) = f110_sb3.record(model, out="one.mcap")
    assert recorded.ending.startswith(rows[0]["outcome"])
    assert recorded.path.stat().st_size > 1000
    with pytest.raises(UserError, match="not a Stable-Baselines3 model"):
        f110_sb3.evaluate(model.policy)
