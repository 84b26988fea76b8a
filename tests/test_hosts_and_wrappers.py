"""Containers' limits, SuperSuit's wrappers, and learners that could never start."""

import gymnasium
import numpy as np
import pytest
from support import cli, read_csv, sets, write

from f110_sb3 import host
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.envs.wrapped import WrappedVecEnv

GB = 10**9


@pytest.fixture
def groups(monkeypatch, tmp_path):
    """Stands in for the kernel's files on a host with eight cores."""
    monkeypatch.setattr(host, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(host.os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in ("CPUS_PER_TASK", "CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)

    def make(own, files):
        write("own", own)
        for name, text in files.items():
            write(f"groups/{name}", f"{text}\n")

    return make


def test_the_limits_of_cgroups_2_are_read_from_every_level(groups):
    assert host.usable_cores() == 8
    files = {
        "job/step/cpu.max": "max 100000",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "max",
        "job/memory.max": GB,
        "job/memory.current": 9 * GB // 10,
        "job/memory.stat": f"anon 5\ninactive_file {GB // 10}",
    }
    groups("0::/job/step\n", files)
    assert (host.usable_cores(), host.free_memory()) == (2, GB // 5)


def test_the_limits_of_cgroups_1_are_read_where_a_container_sees_only_its_own(groups):
    files = {
        "cpu/cpu.cfs_quota_us": 50_000,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": GB // 2,
        "memory/memory.usage_in_bytes": GB // 4,
    }
    groups("4:cpu,cpuacct:/docker/abc\n5:memory:/docker/abc\n", files)
    assert (host.usable_cores(), host.free_memory()) == (1, GB // 4)


def test_the_limits_of_a_slurm_job(groups, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "10")
    assert (host.usable_cores(), host.free_memory()) == (3, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "params", "message"),
    [
        ("sb3_contrib:MaskablePPO", {}, "action masks"),
        ("td3", {"batch_size": 1e9}, "batch_size"),
        ("ppo", {"batch_size": 1e9}, "batch_size"),
        ("sac", {"hidden_dims": [16384, 16384]}, "hidden_dims"),
        ("recurrent_ppo", {"policy_kwargs": {"lstm_hidden_size": 16384}}, "weights"),
    ],
)
def test_a_learner_that_could_not_start_is_refused(algorithm, params, message, groups, capsys):
    groups("0::/\n", {"memory.max": 8 * GB})
    flags = sets({"agents.car_0.algorithm": algorithm, "agents.car_0.params": params})
    for verb in (["check", "gaplock"], ["train", "--out=run"]):
        assert cli(*verb, *flags, "--set=training.n_envs=2") == 2
        assert message in capsys.readouterr().err


def test_check_tries_an_update(capsys):
    optimiser = {"agents.car_0.params.policy_kwargs.optimizer_class": "LBFGS"}
    assert cli("check", "gaplock", *sets(optimiser | {"training.n_envs": 2})) == 2
    assert "closure" in capsys.readouterr().err


@pytest.mark.slow
def test_lr_alpha_beside_a_fixed_alpha_is_a_warning(capsys):
    params = {"alpha": 0.2, "lr_alpha": 1e-3, "buffer_size": 100}
    flags = sets({"agents.car_0.params": params, "training.n_envs": 2})
    assert cli("check", "gaplock_sac", *flags) == 0
    assert "warning: lr_alpha has no effect" in capsys.readouterr().err


def test_policy_kwargs_as_rl_zoo_writes_them():
    text = "dict(net_arch=[dict(pi=[64], vf=[64])], activation_fn=nn.ReLU)"
    scenario = load_scenario(overrides={"agents.car_0.params.policy_kwargs": text})
    assert scenario.agents["car_0"].params["policy_kwargs"]["activation_fn"] == "nn.ReLU"


@pytest.mark.parametrize(
    "wrapper",
    [
        {"frame_skip_v0": {"num_frames": 2}},
        {"frame_skip_v0": {"num_frames": [1, 4]}},
        {"sticky_actions_v0": {"repeat_action_probability": 0.5}},
    ],
)
def test_random_wrappers_follow_the_seed_through_many_episodes(wrapper):
    scenario = load_scenario(
        overrides={"training.wrappers": [wrapper], "environment.max_steps": 80}
    )

    def observed(seed):
        env = WrappedVecEnv(scenario, 1)
        env.seed(seed)
        env.reset()
        steps = [env.step(np.array([[np.sin(step), 1.0]])) for step in range(30)]
        assert sum(done.item() for _, _, done, _ in steps) > 2
        return np.array([step[0] for step in steps])

    assert np.array_equal(observed(1), observed(1))
    assert not np.array_equal(observed(1), observed(2))


def test_a_wrapper_that_cannot_work_is_refused_by_name(capsys):
    assert cli("check", "gaplock", "--set=training.wrappers=[black_death_v3]") == 2
    assert "black_death_v3 cannot be used" in capsys.readouterr().err


class AlwaysWins(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.zeros(1, "f4"), {"is_success": False}

    def step(self, action):
        return np.zeros(1, "f4"), 0.0, True, False, {"is_success": True}


def test_success_in_training_is_the_last_steps_and_not_the_next_resets():
    settings = {
        "environment.id": f"{__name__}:AlwaysWins",
        "agents.car_0.params": {"n_steps": 8, "batch_size": 8, "n_epochs": 1},
        "training": {"n_envs": 1, "eval_episodes": 1},
    }
    write("mine.yaml", "experiment: {timesteps: 8}")
    assert cli("train", "--scenario=mine.yaml", "--out=run", *sets(settings)) == 0
    assert {row["success"] for row in read_csv("run/episodes.csv")} == {"1"}
