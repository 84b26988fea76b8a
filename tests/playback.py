"""Playing fixed actions and keeping what comes back.

The expected values in ``tests/stored`` are what these functions returned under release 64756e8.
"""

import json

import gymnasium
import numpy as np
import pytest

import f110_sb3

ROUNDING = 2e-5
"""Another CPU's vector instructions round the last digits of a float32 differently."""
_SUMMARY = ("outcome", "is_success", "episode_seed", "steps", "contact", "TimeLimit.truncated")


def _ending(info):
    kept = {key: info[key] for key in _SUMMARY if key in info}
    return kept | {key: info[key] for key in ("seconds", "progress", "reward_components")}


def step_batch(venv, actions):
    """Step a VecEnv from where it stands."""
    observations, rewards, dones, last_observations, endings = [], [], [], [], []
    for action in actions:
        observation, reward, done, infos = venv.step(action)
        observations.append(observation)
        rewards.append(reward)
        dones.append(done)
        for row in np.flatnonzero(done):
            last_observations.append(infos[row]["terminal_observation"])
            endings.append(_ending(infos[row]))
    return {
        "observations": np.array(observations),
        "rewards": np.array(rewards),
        "dones": np.array(dones),
        "last_observations": np.array(last_observations),
        "endings": np.array(json.dumps(endings)),
    }


def play_batch(scenario, actions):
    venv = f110_sb3.make_vec_env(scenario, n_envs=actions.shape[1], seed=7)
    return {"first_observations": venv.reset()} | step_batch(venv, actions)


def play_single(scenario, actions):
    """Through Gymnasium, with the defender embedded."""
    env = gymnasium.make("F110Gaplock-v0", scenario=scenario)
    observations, rewards, endings = [env.reset(seed=7)[0]], [], []
    for action in actions[:, 0]:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        if terminated or truncated:
            endings.append(_ending(info) | {"truncated": truncated})
            observations.append(env.reset()[0])
    return {
        "observations": np.array(observations),
        "rewards": np.array(rewards),
        "endings": np.array(json.dumps(endings)),
    }


def play_both_cars(scenario, actions):
    """Through PettingZoo, which shows the cars' states and scans."""
    env = f110_sb3.parallel_env(scenario)
    env.reset(seed=7)
    states, scans, outcomes = [], [], []
    for action in actions[:40]:
        *_, infos = env.step({"car_0": action[0], "car_1": action[3]})
        states.append(env.unwrapped.car_states)
        scans.append(env.unwrapped.scans)
        if not env.agents:
            outcomes.append(infos["car_0"]["outcome"])
            env.reset()
    return {
        "states": np.array(states),
        "scans": np.array(scans),
        "endings": np.array(json.dumps(outcomes)),
    }


def assert_holds(found, expected, where="", tolerance=ROUNDING):
    """Everything in ``expected`` is in ``found``. A mapping may have gained keys."""
    if isinstance(expected, np.ndarray) and expected.dtype.kind == "U":
        assert_holds(json.loads(found.item()), json.loads(expected.item()), where, tolerance)
    elif isinstance(expected, np.ndarray):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), where
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=where)
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where}/{key}"
            assert_holds(found[key], value, f"{where}/{key}", tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}/{index}", tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), where
    else:
        assert found == expected, where
