"""A zip from RL Zoo or a user's script gives its true score, or is refused with the reason."""

import functools
import pickle
from collections import OrderedDict
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from sb3_contrib import ARS, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import cli, evaluation, read_json, write
from zips import LeavesAMark

from f110_sb3.config.yaml_io import python_literal
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import open_matchup

SHORT = {"environment.max_steps": 150}
GAPLOCK = ("--scenario=gaplock", "--set=environment.max_steps=150")
SEEDS = (5, 6)


def vec_env(wrapper=lambda env: env, overrides=SHORT):
    return DummyVecEnv([lambda: wrapper(gymnasium.make("F110Gaplock-v0", overrides=overrides))])


def learned(cls, env, path="own.zip", policy="MlpPolicy", **settings):
    if cls in (SAC, TD3, DQN, CrossQ):
        settings |= {"buffer_size": 100}
    else:
        settings |= {"n_steps": 24} | ({} if cls is A2C else {"batch_size": 24})
    model = cls(policy, env, seed=0, **settings).learn(24)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    return model


def stock_returns(model, env):
    """The returns that SB3's own classes give."""
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = normalizer.norm_reward = False
    returns = []
    for seed in SEEDS:
        env.seed(seed)
        seen, state, done, total = env.reset(), None, [False], 0.0
        while not done[0]:
            action, state = model.predict(seen, state, deterministic=True)
            seen, reward, done, _ = env.step(action)
            total += float(reward[0])
        returns.append(total)
    return pytest.approx(returns, abs=1e-4)


def our_returns(policy, *flags):
    report = evaluation(policy, f"--episodes={len(SEEDS)}", f"--seed={SEEDS[0]}", *flags)
    return [row["return"] for row in report["rows"]]


def refusal(capsys, *arguments):
    assert cli("evaluate", *arguments, "--episodes=1") == 2
    return capsys.readouterr().err


def zoo_folder(config, env_kwargs=None):
    """Settings as RL Zoo dumps them. Returns the folder for the statistics."""
    folder = "zoo/F110Gaplock-v0"
    arguments = OrderedDict(algo="ppo", env="F110Gaplock-v0", env_kwargs=env_kwargs)
    write(f"{folder}/args.yml", yaml.dump(arguments))
    write(f"{folder}/config.yml", yaml.dump(OrderedDict(config, callback=torch.nn.ReLU)))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (PPO, {"policy_kwargs": {"activation_fn": torch.nn.PReLU}}),
        (PPO, {"policy_kwargs": {"net_arch": [{"pi": [np.int64(9)], "vf": [7]}]}}),
        (A2C, {"policy_kwargs": {"net_arch": {"pi": [5]}, "activation_fn": torch.nn.Hardswish}}),
        (SAC, {"policy_kwargs": {"net_arch": [9]}, "use_sde": True}),
        (CrossQ, {"policy_kwargs": {"net_arch": [9]}}),
        (TRPO, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:As shared layers")
def test_any_stock_network_scores_as_it_does_in_sb3(cls, settings):
    env = vec_env()
    model = learned(cls, env, **settings)
    assert our_returns("own.zip", *GAPLOCK) == stock_returns(model, env)


def test_a_linear_policy_of_ars_is_recognised():
    env = vec_env()
    model = ARS("LinearPolicy", env, zero_policy=False)
    model.save("own.zip")
    assert our_returns("own.zip", *GAPLOCK) == stock_returns(model, env)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "wrap"),
    [
        (PPO, VecNormalize),
        (TD3, VecNormalize),
        (PPO, lambda env: VecFrameStack(VecNormalize(env), 3)),
        (PPO, lambda env: VecNormalize(VecFrameStack(env, 3))),
        (RecurrentPPO, lambda env: VecFrameStack(VecNormalize(env), 2)),
    ],
)
def test_normalisation_is_applied_or_its_absence_refused(cls, wrap, capsys):
    env = wrap(vec_env())
    policy = "MlpLstmPolicy" if cls is RecurrentPPO else "MlpPolicy"
    model = learned(cls, env, policy=policy, policy_kwargs={"net_arch": [8]})
    assert "--vecnormalize FILE" in refusal(capsys, "own.zip", *GAPLOCK)
    model.get_vec_normalize_env().save("elsewhere.pkl")
    expected = stock_returns(model, env)
    assert our_returns("own.zip", *GAPLOCK, "--vecnormalize=elsewhere.pkl") == expected
    Path("elsewhere.pkl").rename("vec_normalize.pkl")
    assert our_returns("own.zip", *GAPLOCK) == expected
    Path("vecnormalize_2.pkl").touch()
    assert "several files" in refusal(capsys, "own.zip", *GAPLOCK)


@pytest.mark.parametrize("cls", [PPO, TD3])
def test_a_model_on_raw_observations_takes_no_statistics(cls, capsys):
    VecNormalize(vec_env()).save("vecnormalize.pkl")  # another model's
    env = VecNormalize(vec_env(), norm_obs=False) if cls is PPO else VecFrameStack(vec_env(), 2)
    model = learned(cls, env, policy_kwargs={"net_arch": [8]})
    assert our_returns("own.zip", *GAPLOCK) == stock_returns(model, env)
    assert not capsys.readouterr().err
    assert "raw" in refusal(capsys, "own.zip", *GAPLOCK, "--vecnormalize=vecnormalize.pkl")


@pytest.mark.slow
def test_a_zoo_folder_supplies_the_scenario_and_the_statistics(capsys):
    overrides = SHORT | {"agents.car_0.action.max_speed": 2.0}
    folder = zoo_folder({"normalize": True, "frame_stack": 2}, {"overrides": overrides})
    env = VecFrameStack(VecNormalize(vec_env(overrides=overrides)), 2)
    model = learned(PPO, env, "zoo/F110Gaplock-v0.zip")
    model.get_vec_normalize_env().save(f"{folder}/vecnormalize.pkl")
    expected = stock_returns(model, env)
    assert our_returns("zoo") == expected
    assert our_returns("zoo/F110Gaplock-v0.zip", "--algo=ppo", *GAPLOCK) == expected

    assert cli("export", "zoo", "--out=policy.onnx") == 0
    layout = read_json("policy.layout.json")["outer_stack"]
    seen = env.reset()
    raw = np.append(layout["padding"], env.get_original_obs()).astype("f4")[None]
    action = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": raw})[0]
    assert action == pytest.approx(model.predict(seen, deterministic=True)[0], abs=1e-3)

    zoo_folder({"env_wrapper": [{"rl_zoo3.wrappers.ActionSmoothingWrapper": {"coef": 0.5}}]})
    assert "ActionSmoothingWrapper" in refusal(capsys, "zoo")
    write("mine.py", "open('mark', 'w').close()")
    zoo_folder({}, {"overrides": {"agents.car_1.algorithm": "mine.py:drive"}})
    assert "--allow-plugins" in refusal(capsys, "zoo")
    assert not Path("mark").exists()


@pytest.mark.slow
def test_one_of_our_zips_trained_further_under_vecnormalize_needs_the_statistics(trained, capsys):
    env = VecNormalize(vec_env())
    model = PPO.load(trained() / "model.zip", env).learn(16)
    model.save("own.zip")
    assert "--vecnormalize FILE" in refusal(capsys, "own.zip")
    env.save("own_vecnormalize.pkl")
    assert our_returns("own.zip", GAPLOCK[1]) == stock_returns(model, env)
    assert "its own" in refusal(capsys, trained(), "--vecnormalize=own_vecnormalize.pkl")


class OwnPolicy(ActorCriticPolicy):
    pass


@pytest.mark.slow
def test_what_cannot_be_reproduced_is_refused_with_the_reason(capsys):
    wrappers = gymnasium.wrappers
    leaky = functools.partial(torch.nn.LeakyReLU, 0.3)
    cases = {
        "NormalizeObservation": (vec_env(wrappers.NormalizeObservation), {}),
        "RescaleAction": (vec_env(lambda env: wrappers.RescaleAction(env, 0.0, 1.0)), {}),
        "frame_stack=2": (vec_env(overrides={"agents.car_0.frame_stack": 2}), {}),
        "activation_fn is pickled code": (vec_env(), {"policy_kwargs": {"activation_fn": leaky}}),
        "policy class of its own": (vec_env(), {"policy": OwnPolicy}),
    }
    for reason, (env, settings) in cases.items():
        learned(PPO, env, **settings)
        assert reason in refusal(capsys, "own.zip", "--algo=ppo", *GAPLOCK)
    learned(PPO, VecFrameStack(vec_env(), 2))
    twice = "--set=agents.car_0.frame_stack=2"
    assert "Remove frame_stack" in refusal(capsys, "own.zip", *GAPLOCK, twice)


def test_statistics_are_read_without_running_their_pickle(capsys):
    env = VecNormalize(vec_env())
    learned(PPO, env)
    env.planted = LeavesAMark()
    env.save("stats.pkl")
    policy = open_matchup("own.zip", "gaplock", vecnormalize="stats.pkl").policy
    assert policy.normalization["var"] == env.obs_rms.var.tolist()
    Path("other.pkl").write_bytes(pickle.dumps(LeavesAMark()))
    Path("cut.pkl").write_bytes(Path("stats.pkl").read_bytes()[:900])
    VecNormalize(vec_env(overrides={"agents.car_0.frame_stack": 2})).save("wide.pkl")
    for name, reason in {"other": "not written by", "cut": "damaged", "wide": "for 80"}.items():
        assert reason in refusal(capsys, "own.zip", *GAPLOCK, f"--vecnormalize={name}.pkl")
    assert not Path("mark").exists()


def test_a_run_named_like_a_baseline_gets_a_message(capsys):
    write("ftg/scenario.yaml", "")
    assert cli("evaluate", "ftg", "--episodes=1") == 0
    assert "write ./ftg" in capsys.readouterr().err


def test_the_zoos_expressions_are_parsed_and_never_evaluated():
    text = "dict(net_arch=dict(pi=(8,), vf=[]), activation_fn=nn.ReLU,\n log_std_init=-2, a=None)"
    layers = {"pi": [8], "vf": []}
    expected = {"net_arch": layers, "activation_fn": "nn.ReLU", "log_std_init": -2, "a": None}
    assert python_literal(text) == expected
    for code in ("dict(a=open('mark', 'w'))", "dict(**b)", "dict(a=lambda: 1)", "dict(a="):
        with pytest.raises(UserError, match="never evaluated"):
            python_literal(code)
    assert not Path("mark").exists()
