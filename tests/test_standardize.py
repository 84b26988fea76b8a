"""`params.standardize` and `params.reward_scale`, which change what a learner sees and no more."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, SAC, TD3
from support import cli, sets, tiny
from training_support import assert_same_weights

import f110_sb3
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.models.build import normalized
from f110_sb3.training.standardize import Standardization, first_layers

PARAMS = "agents.car_0.params"


def weights(folder):
    return torch.nn.utils.parameters_to_vector(TD3.load(f"{folder}/model.zip").actor.parameters())


def test_a_network_on_raw_inputs_learns_what_a_stock_one_learns_on_standardised_inputs():
    settings = {"net_arch": [8], "optimizer_kwargs": {"weight_decay": 0.01}}
    stock = TD3("MlpPolicy", "Pendulum-v1", policy_kwargs=settings, seed=0, buffer_size=1).policy
    ours = copy.deepcopy(stock)
    mean, deviation = torch.tensor([3.0, -1.0, 0.5]), torch.tensor([0.1, 2.0, 0.5])
    standardization = Standardization(mean, deviation)
    standardization.to_raw(first_layers(ours))
    standardization.attach(ours)
    standard, actions = torch.randn(32, 3), torch.randn(32, 1)
    before = stock.critic(standard, actions)[0]
    outputs = []
    for policy, inputs in ((stock, standard), (ours, mean + deviation * standard)):
        for _ in range(20):
            policy.critic.optimizer.zero_grad()
            sum(
                ((q - standard[:, :1]) ** 2).mean() for q in policy.critic(inputs, actions)
            ).backward()
            policy.critic.optimizer.step()
        outputs.append(policy.critic(inputs, actions)[0])
    assert not torch.allclose(outputs[0], before, atol=1e-2)
    assert torch.allclose(*outputs, atol=1e-3)


@pytest.mark.parametrize(
    ("learner", "env", "settings", "inputs"),
    [
        (SAC, "Pendulum-v1", {"use_sde": True}, [3, 4, 4, 4, 4]),
        (TD3, "Pendulum-v1", {}, [3, 3, 4, 4, 4, 4]),
        (DQN, "CartPole-v1", {}, [4, 4]),
    ],
)
def test_each_network_has_one_first_layer(learner, env, settings, inputs):
    policy = learner("MlpPolicy", env, buffer_size=1, **settings).policy
    assert sorted(layer.in_features for layer in first_layers(policy)) == inputs


@pytest.mark.slow
def test_a_standardised_run_resumes_exactly_and_its_zip_takes_raw_observations():
    own = {"learning_rate": 1e-3, "learning_starts": 400}
    flags = sets({PARAMS: own})
    assert cli("train", *tiny("td3", 768), *flags, "--out=whole") == 0
    assert cli("train", *tiny("td3", 512), *flags, "--out=halves") == 0
    assert cli("train", "--resume=halves", "--timesteps=768") == 0
    assert_same_weights("whole", "halves")

    raw = sets({PARAMS: own | {"standardize": False}})
    assert cli("train", *tiny("td3", 768), *raw, "--out=raw") == 0
    assert not torch.allclose(weights("raw"), weights("whole"), atol=0.1)

    (row,) = f110_sb3.evaluate("whole/model.zip", episodes=1, seed=3).rows
    model = TD3.load("whole/model.zip")
    env = gymnasium.make("F110Gaplock-v0", overrides={"environment.max_steps": 300})
    observation, info = env.reset(seed=3)
    while "outcome" not in info:
        observation, *_, info = env.step(model.predict(observation, deterministic=True)[0])
    assert (info["outcome"], info["steps"]) == (row["outcome"], row["steps"])


@pytest.mark.slow
def test_the_weights_of_a_starting_zip_are_kept(trained):
    start = trained("td3")
    still = sets({PARAMS: {"learning_rate": 1e-12, "learning_starts": 400}})
    assert cli("train", *tiny("td3"), *still, f"--checkpoint={start}/model.zip", "--out=run") == 0
    assert torch.allclose(weights("run"), weights(start), atol=1e-4)


def test_the_learner_gets_scaled_rewards_and_the_logs_do_not():
    def episodes(scale):
        env = normalized(f110_sb3.make_vec_env(n_envs=1, seed=0), {"reward_scale": scale})
        env.reset()
        total, done = 0.0, False
        while not done:
            _, (reward,), (done,), (info,) = env.step(np.ones((1, 2)))
            total += reward
        return total, info["episode"]["r"]

    (scaled, logged), (plain, _) = episodes(0.1), episodes(1)
    assert (scaled, logged) == pytest.approx((0.1 * plain, plain))
    assert abs(plain) > 1


def test_normalize_replaces_the_shipped_settings_and_is_refused_beside_standardize(
    capsys,
):
    params = load_scenario("gaplock", {f"{PARAMS}.normalize": True}, "sac").agents["car_0"].params
    assert not params.keys() & {"standardize", "reward_scale"}
    both = sets({PARAMS: {"normalize": True, "standardize": True}})
    assert cli("train", *tiny("sac"), *both) == 2
    assert "not both" in capsys.readouterr().err
