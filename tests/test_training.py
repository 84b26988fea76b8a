import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from support import (
    EXAMPLES,
    SHARED,
    cli,
    evaluation,
    needs_shared,
    read_csv,
    read_json,
    read_metrics,
    sets,
    tiny,
    tiny_settings,
    write,
)

import f110_sb3
from f110_sb3.config import algorithms, paths
from f110_sb3.engine.scenario.load import learners, load_scenario
from f110_sb3.models.params import check_params
from f110_sb3.models.rainbow import Rainbow
from f110_sb3.training.run import Run

STOCK = {name.lower(): getattr(sb3, name) for name in ("PPO", "TD3", "SAC", "DQN", "A2C", "DDPG")}
STOCK |= {"recurrent_ppo": sb3_contrib.RecurrentPPO, "qrdqn": sb3_contrib.QRDQN}
STOCK |= {"tqc": sb3_contrib.TQC, "rainbow": Rainbow}


def build(source="gaplock", algorithm=None, **params):
    overrides = {"agents.car_0.params": params}
    return Run(load_scenario(source, overrides, algorithm, check_params))


def widths(network):
    return [layer.out_features for layer in network if isinstance(layer, torch.nn.Linear)]


@pytest.mark.parametrize("algorithm", algorithms.names())
@pytest.mark.slow
def test_every_algorithm_trains_evaluates_and_loads_with_its_stock_class(algorithm, trained):
    folder = trained(algorithm)
    model = STOCK[algorithm].load(folder / "model.zip")
    assert (model.num_timesteps, model._n_updates > 0) == (512, True)
    env = gymnasium.make("F110Gaplock-v0", scenario=folder / "scenario.yaml")
    assert env.action_space.contains(model.predict(env.reset(seed=0)[0])[0][()])
    Path("alone.zip").write_bytes((folder / "best_model.zip").read_bytes())
    assert sum(evaluation("alone.zip", "--episodes", 3)["outcomes"].values()) == 3


@pytest.mark.parametrize("name", paths.shipped("scenarios"))
@pytest.mark.slow
def test_every_shipped_scenario_trains_and_evaluates(name):
    scenario = load_scenario(name)
    cars = [f"car_{car}" for car in learners(scenario)]
    short = tiny_settings(scenario.agents[cars[0]].algorithm, cars)
    if getattr(scenario.environment.map, "generate", None):
        short["environment.map.generate.count"] = 3
    if name == "gaplock_general":
        short["curriculum"] = [{"overrides": scenario.curriculum[-1].overrides}]
    assert cli("train", "--scenario", name, "--timesteps", 128, "--out", "run", *sets(short)) == 0
    assert evaluation("run", "--episodes", 2)["cars"].keys() == scenario.agents.keys()


def test_params_reach_the_model():
    model = build(
        algorithm="sac",
        lr_actor=1e-4,
        lr_critic="lin_2e-3",
        lr_alpha=3e-5,
        alpha="auto_0.5",
        pi_hidden_dims=[7],
        qf_hidden_dims=[9, 5],
        activation="elu",
        learning_starts=0,
    ).model
    model.learn(64)
    optimizers = (model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer)
    assert [o.param_groups[0]["lr"] for o in optimizers] == pytest.approx([1e-4, 0, 3e-5])
    assert (widths(model.actor.latent_pi), widths(model.critic.qf0)) == ([7], [9, 5, 1])
    assert isinstance(model.actor.latent_pi[1], torch.nn.ELU)
    assert model.log_ent_coef.exp().item() == pytest.approx(0.5, abs=0.01)
    model = build(vf_hidden_dims=[3], entropy_coef=0.02, value_loss_coef=0.7, lr="lin_3e-4").model
    assert (model.ent_coef, model.vf_coef, model.lr_schedule(0.5)) == pytest.approx(
        (0.02, 0.7, 1.5e-4)
    )
    assert widths(model.policy.mlp_extractor.value_net) == [3]


@pytest.mark.parametrize("kind", ["normal", "ornstein-uhlenbeck"])
def test_noise_std_is_the_noises_standard_deviation(kind):
    noise = build(algorithm="td3", noise_type=kind, noise_std=0.2).model.action_noise
    assert np.std([noise() for _ in range(10_000)]) == pytest.approx(0.2, rel=0.07)


def test_the_update_ratio_does_not_depend_on_the_number_of_envs():
    for count in (1, 8, 64):
        overrides = {"training.n_envs": count, "agents.car_0.params.updates_per_transition": 1 / 16}
        model = Run(load_scenario("gaplock_td3", overrides)).model
        assert model.gradient_steps / (model.train_freq.frequency * count) == 1 / 16


@pytest.mark.slow
@needs_shared
def test_the_shared_scenarios_parameters_all_arrive():
    assert build(SHARED / "scenarios/minimal.yaml").model.lr_schedule(0.3) == 5e-4
    run = build(SHARED / "scenarios/explicit_ppo.yaml")
    model, arena = run.model, run.env.arena
    assert (model.lr_schedule(0), model.gamma, model.gae_lambda, model.clip_range(0)) == (
        3e-4,
        0.995,
        0.95,
        0.2,
    )
    assert (widths(model.policy.mlp_extractor.policy_net), model.seed) == ([256, 128], 42)
    assert (arena.episodes["deadline"][0], arena.rules.patience, arena.states[0].x[0]) == (
        5000,
        120,
        1.8,
    )
    assert arena.rewards[0].terms["terminal"].instance.payments["target_crash"] == 100
    assert "forcing" not in arena.rewards[0].terms

    run = build(SHARED / "scenarios/real_map_td3.yaml")
    model, arena = run.model, run.env.arena
    assert (model.gamma, model.target_policy_noise, model.target_noise_clip) == (0.99, 0.2, 0.5)
    assert (model.policy_delay, model.buffer_size, model.learning_starts, model.seed) == (
        2,
        10**6,
        10_000,
        7,
    )
    assert widths(model.actor.mu) == [400, 300, 2]
    assert np.std([model.action_noise() for _ in range(10_000)]) == pytest.approx(0.1, rel=0.07)
    model.learn(10_100)
    assert [part.optimizer.param_groups[0]["lr"] for part in (model.actor, model.critic)] == [
        3e-4,
        1e-3,
    ]
    lidar, pressure = (
        arena.observers[0].terms["lidar"].instance,
        arena.rewards[0].terms["pressure"].instance,
    )
    assert (arena.states[0].scan.shape[1], lidar.size, lidar.max_range) == (720, 360, 12)
    assert (pressure.distance_threshold, pressure.bonus, arena.simulator.tracks[0].name) == (
        1.5,
        0.15,
        "line2",
    )


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("name", ["minimal", "explicit_ppo", "real_map_td3"])
def test_the_shared_scenarios_train(name):
    scenario = SHARED / f"scenarios/{name}.yaml"
    assert (
        cli("train", "--scenario", scenario, "--episodes", 5, "--set=training.eval_episodes=2") == 0
    )
    (folder,) = Path("runs").iterdir()
    assert len(read_csv(folder / "episodes.csv")) == 5


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.slow
def test_a_budget_of_episodes_is_exact_drives_schedules_and_can_be_extended(algorithm):
    assert (
        cli(
            "train",
            "--algo",
            algorithm,
            "--episodes",
            30,
            "--out",
            "run",
            *sets(tiny_settings(algorithm)),
        )
        == 0
    )
    assert len(read_csv("run/episodes.csv")) == 30
    rates = [
        row["train/learning_rate"] for row in read_metrics("run") if "train/learning_rate" in row
    ]
    assert rates[-1] < 0.5 * rates[0]
    assert cli("train", "--resume", "run", "--episodes", 40) == 0
    assert [int(row["episode"]) for row in read_csv("run/episodes.csv")] == list(range(1, 41))


def test_a_buffer_that_cannot_fit_is_refused_with_its_size(capsys):
    assert cli("train", "--algo", "td3", "--set=agents.car_0.params.buffer_size=1e11") == 2
    assert "35,200.0 GB" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_divergence_is_a_plain_error(capsys):
    assert (
        cli("train", *tiny(), "--out", "run", "--set=agents.car_0.reward.heading.coefficient=1e38")
        == 2
    )
    assert "NaN" in capsys.readouterr().err
    assert read_json("run/run.json")["status"] == "failed"


@pytest.mark.slow
def test_a_curriculum_advances_is_logged_and_is_not_evaluated_on():
    stages = [
        {"overrides": {"environment.max_steps": 20}, "until_success": 0, "min_episodes": 40},
        {"overrides": {"environment.max_steps": 30}, "until_success": 0.9, "min_episodes": 1},
    ]
    assert cli("train", *tiny(), "--out", "run", *sets({"curriculum": stages})) == 0
    steps, metrics = (
        [int(row["steps"]) for row in read_csv("run/episodes.csv")],
        read_metrics("run"),
    )
    assert (set(steps[:40]), set(steps[-40:])) == ({2}, {3})
    assert (metrics[0]["curriculum/stage"], metrics[-1]["curriculum/stage"]) == (0, 1)
    assert metrics[-1]["eval/mean_steps"] > 3


def test_a_central_critic_sees_the_state_and_the_actor_does_not():
    policy = Run(load_scenario("two_attackers", {"training.central_critic": True})).model.policy
    seen = torch.rand(1, 40 + 25).repeat(2, 1)
    seen[1, 40:] += 1
    actions, values, _ = policy(seen, deterministic=True)
    assert torch.allclose(actions[0], actions[1], atol=1e-7)
    assert abs(values[0] - values[1]) > 1e-3


@pytest.mark.slow
def test_supersuit_wrappers_apply_in_training_and_evaluation(capsys):
    short = tiny_settings("ppo", ["car_0", "car_2"]) | {"training.central_critic": True}
    short["training.wrappers"] = [{"frame_stack_v2": {"stack_size": 2}}, "agent_indicator_v0"]
    assert (
        cli("train", "--scenario=two_attackers", "--timesteps=256", "--out=run", *sets(short)) == 0
    )
    assert sb3.PPO.load("run/model.zip").observation_space.shape == (2 * 40 + 2 + 25,)
    assert len(read_csv("run/episodes.csv")) > 0
    assert evaluation("run", "--episodes", 2)["episodes"] == 2
    assert cli("train", "--resume=run", "--timesteps=512") == 0
    assert cli("train", "--set=training.wrappers=[frame_stak_v2]") == 2
    assert "frame_stack_v2" in capsys.readouterr().err


def test_a_defender_can_learn_against_a_zip(trained):
    pools = {"agents.car_0.algorithm": trained() / "model.zip", "agents.car_1.algorithm": "ppo"}
    assert (
        cli("train", "--timesteps=256", "--out=run", *sets(pools | tiny_settings("ppo", ["car_1"])))
        == 0
    )
    report = evaluation("run", "--episodes", 6)
    assert report["success_rate"] == report["cars"]["car_1"]["success_rate"]
    assert "reward/progress" in read_csv("run/episodes.csv")[0]


RAINBOW = {
    "lr": 2e-3,
    "batch_size": 64,
    "learning_starts": 500,
    "buffer_size": 50_000,
    "n_steps": 5,
}
RAINBOW |= {
    "updates_per_transition": 0.125,
    "target_update_interval": 400,
    "exploration_fraction": 0.1,
}
RAINBOW |= {"policy_kwargs": {"n_quantiles": 8}}


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [("ppo", {}), ("rainbow", RAINBOW), (f"{EXAMPLES}/reinforce.py:Reinforce", {})],
)
@pytest.mark.slow
def test_the_pipeline_learns_cartpole(algorithm, params):
    goal = {
        "environment.success_return": 150,
        "training.stop_at_success": 0.9,
        "training.eval_every": 2000,
    }
    arguments = [
        "--scenario",
        EXAMPLES / "cartpole.yaml",
        "--algo",
        algorithm,
        "--timesteps",
        60_000,
    ]
    assert (
        cli("train", *arguments, "--out", "run", *sets(goal | {"agents.car_0.params": params})) == 0
    )
    assert read_json("run/run.json")["status"] == "stopped_early"
    assert evaluation("run", "--episodes", 16, "--allow-plugins")["mean_return"] > 140


def test_another_packages_pettingzoo_environment_trains():
    scenario = {"environment": {"id": "classic/rps-v2", "kwargs": {"max_cycles": 5}}}
    scenario["agents"] = {"car_0": {"params": {"n_steps": 16, "batch_size": 32}}}
    write("s.yaml", json.dumps(scenario))
    assert (
        cli(
            "train",
            "--scenario=s.yaml",
            "--timesteps=256",
            "--out=run",
            "--set=training.eval_episodes=2",
        )
        == 0
    )
    assert evaluation("run", "--episodes", 2)["mean_steps"] == 5


def test_a_users_own_script_can_train_on_the_vec_env():
    model = sb3.PPO(
        "MlpPolicy", f110_sb3.make_vec_env(n_envs=4), n_steps=64, n_epochs=1, seed=0
    ).learn(256)
    assert len(model.ep_info_buffer) == len(model.ep_success_buffer) > 0
