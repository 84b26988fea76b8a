"""Converting scenarios in F110_MARL's format. The files here are our own."""

import copy
from pathlib import Path

import pytest
import yaml
from support import cli, read_csv, room, write, write_map

import f110_sb3
from f110_sb3.config.trees import merge
from f110_sb3.engine.scenario.load import load_scenario, stage_scenario

GAP_FOLLOWER = """
from pathlib import Path

Path(__file__).with_name("imported").touch()


class FollowTheGapPolicy:
    @classmethod
    def from_config(cls, params):
        policy = cls()
        policy.speed = params["max_speed"]
        return policy

    def act(self, obs, deterministic=False):
        assert len(obs["scans"]) == 30
        return 0.0, self.speed
"""
STARTS = {
    "left": {"car_0": [3.0, 2.0, 0.0], "car_1": [1.5, 1.5, 0.0]},
    "right": {"car_0": [3.0, 1.0, 0.0], "car_1": [1.5, 1.5, 0.0]},
    "unused": {"car_0": [4.0, 1.5, 0.0], "car_1": [1.5, 1.5, 0.0]},
}
INCLUDED = {
    "environment": {
        "map": "maps/hall.yaml",
        "max_steps": 60,
        "lidar_beams": 30,
        "spawn_configs": STARTS,
        "visualization": {"heatmap": {"enabled": False}},
        "vehicle_params": {"v_min": -1.0, "v_max": 1.0, "a_max": 2.0},
    },
    "agents": {
        "car_1": {"algorithm": "ftg", "params": {"max_speed": 0.7, "bubble_radius": 3}},
    },
    "evaluation": {"num_episodes": 2, "spawn_points": ["right"], "spawn_speeds": [0.0]},
}
REWARD = {
    "terminal": {"target_crash": 150},
    "heading": {"coefficient": 0.002},
    "speed": {"bonus_coef": 0.004, "target_speed": 0.5},
    "pressure": {"bonus": 0.01, "bonus_interval": 4},
    "forcing": {"pinch_pockets": {"weight": 0.003, "floor": -1}},
    "distance": {"enabled": False},
    "step_reward": -0.005,
}
PHASES = [
    {
        "name": "rolling",
        "criteria": {"success_rate": 0.0, "min_episodes": 2, "patience": 9},
        "spawn": {"points": ["left"], "speed_range": [0.4, 0.5]},
        "lock_speed_steps": 80,
        "ftg": {"max_speed": 0.2},
    },
    {
        "name": "standing",
        "criteria": {"success_rate": 0.6, "min_episodes": 30},
        "spawn": {"points": ["right"], "speed_range": [0, 0]},
        "keep_foundation": 0.25,
    },
]
SCENARIO = {
    "includes": ["../configs/common.yaml"],
    "experiment": {"name": "mine", "episodes": 4, "seed": 3},
    "environment": {"action_repeat": 2},
    "agents": {
        "car_0": {
            "role": "attacker",
            "algorithm": "sb3_td3",
            "params": {
                "hidden_dims": [4],
                "buffer_size": 500,
                "batch_size": 8,
                "pi_hidden_dims": None,
                "action_noise_sigma": 0.2,
                "per": {"enabled": True},
                "invented": 1,
            },
            "observation": {"preset": "gaplock"},
            "reward": {"preset": "gaplock_full", "overrides": REWARD},
        }
    },
    "curriculum": {"type": "phased", "phases": PHASES},
    "wandb": {"enabled": True, "entity": "somebody", "mode": "online", "tags": ["kept"]},
}


def checkout(changes=None):
    write("theirs/src/agents/ftg.py", GAP_FOLLOWER)
    write("theirs/configs/common.yaml", yaml.safe_dump(INCLUDED))
    Path("theirs/maps").mkdir(exist_ok=True)
    write_map(room(20, 3), "hall")
    for name in ("hall.yaml", "hall.png"):
        Path(name).replace(Path("theirs/maps", name))
    return write("theirs/scenarios/s.yaml", yaml.safe_dump(merge(SCENARIO, changes or {})))


def converted(changes=None):
    assert cli("convert", checkout(changes), "--out=new.yaml") == 0
    return load_scenario("new.yaml")


@pytest.mark.slow
def test_a_converted_scenario_passes_check_and_trains_against_the_checkouts_own_ftg():
    assert cli("convert", checkout(), "--out=new.yaml") == 0
    assert not Path("theirs/src/agents/imported").exists()
    assert cli("check", "new.yaml") == 0
    assert cli("train", "--scenario=new.yaml", "--out=run") == 0
    assert len(read_csv("run/episodes.csv")) == 4
    env = f110_sb3.make_vec_env("new.yaml")
    env.reset()
    for _ in range(29):
        env.step([[0.0, 0.0]])
    assert env.arena.states[1].speed[0] == pytest.approx(0.7, abs=0.01)
    env.close()


def test_rewards_for_each_step_become_rates_and_only_their_parameters_apply():
    scenario = converted()
    attacker = scenario.agents["car_0"]
    reward = attacker.reward
    assert (reward["terminal"]["target_crash"], reward["terminal"]["self_crash"]) == (150, -90)
    assert reward["heading"]["coefficient"] == 0.2
    assert reward["speed"]["bonus_coef"] == 0.2
    assert reward["pressure"]["bonus"] == 0.25
    assert reward["forcing"]["pinch_pockets"]["weight"] == 0.3
    assert reward["time"]["cost"] == 0.5
    assert "distance" not in reward
    assert attacker.params == {
        "policy_kwargs": {"net_arch": [4]},
        "buffer_size": 500,
        "batch_size": 8,
        "noise_std": 0.2,
    }
    assert (attacker.action.min_speed, attacker.action.max_speed) == (-1, 1)
    assert (scenario.training.n_envs, scenario.experiment.seed) == (1, 3)


@pytest.mark.slow
def test_phases_become_stages_with_their_starts_speeds_and_ftg():
    scenario = converted()
    rolling, standing = (stage_scenario(scenario, index) for index in range(2))
    (start,) = rolling.environment.spawn_pool
    assert (start.name, start.speeds) == ("left", [(0.4, 0.5), (0, 0)])
    assert rolling.agents["car_1"].params == {"max_speed": 0.2, "bubble_radius": 3}
    assert {s.name: s.weight for s in standing.environment.spawn_pool} == {
        "right": 0.75,
        "left": 0.25,
    }
    assert [(s.until_success, s.min_episodes) for s in scenario.curriculum] == [(0, 2), (0.6, 30)]
    assert [start.name for start in scenario.environment.spawn_pool] == ["right"]
    assert scenario.agents["car_1"].params["max_speed"] == 0.7


def test_without_phases_it_trains_and_evaluates_where_it_did_there():
    points = [[5.0, 1.5, 0.0], [2.0, 1.5, 0.0]]
    changes = {"curriculum": None, "environment": {"spawn_points": points}}
    scenario = converted(changes | {"evaluation": {"ftg_override": {"max_speed": 1.0}}})
    (stage,) = scenario.curriculum
    training = stage_scenario(scenario, 0)
    assert stage.until_success is None
    assert [list(pose) for pose in training.environment.spawn_pool[0].points] == points
    assert [s.agents["car_1"].params["max_speed"] for s in (training, scenario)] == [0.7, 1.0]


def test_exactly_the_keys_left_behind_are_listed_and_wandb_is_off(capsys):
    scenario = converted()
    printed = capsys.readouterr().out
    listing = printed.partition("Not carried over:\n")[2].partition("\n\n")[0].splitlines()
    assert listing[0].startswith("  Because ")
    assert {line.strip() for line in listing if line.startswith("    ")} == {
        "environment.spawn_configs.unused",
        "environment.visualization",
        "agents.car_0.params.per",
        "agents.car_0.params.invented",
        "agents.car_0.reward.overrides.forcing.pinch_pockets.floor",
        "agents.car_0.reward.overrides.distance.gradient",
        "curriculum.phases.*.criteria.patience",
        "curriculum.phases.*.lock_speed_steps",
        "wandb.enabled",
        "wandb.entity",
        "wandb.mode",
    }
    assert "W&B is turned off" in printed
    assert "ftg is not ours" in printed
    assert (scenario.wandb.enabled, scenario.wandb.tags) == (False, ["kept"])
    assert "somebody" not in Path("new.yaml").read_text()


@pytest.mark.slow
def test_an_action_set_written_speed_first_is_swapped_and_said_to_be(capsys):
    learner = {"algorithm": "sb3_dqn", "params": {"action_set": [[1.0, -0.3], [0.6, 0.3]]}}
    scenario = converted({"agents": {"car_0": learner}})
    assert scenario.agents["car_0"].action.action_set == [(-0.3, 1.0), (0.3, 0.6)]
    assert "columns were swapped" in capsys.readouterr().out


def _with_phase(**changes):
    return {"curriculum": {"phases": [copy.deepcopy(PHASES[0]) | changes]}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"environment": {"map": "maps/none.yaml"}}, "environment.map: "),
        ({"environment": {"timestep": "fast"}}, "environment.timestep"),
        ({"agents": {"car_0": {"algorithm": "sb3_tdd3"}}}, "Did you mean 'td3'"),
        ({"agents": {"car_0": {"params": {"gamma": 2}}}}, "params.gamma"),
        ({"agents": {"car_0": {"reward": {"overrides": {"step_reward": "x"}}}}}, "a number"),
        (_with_phase(spawn={"points": ["lft"]}), "'lft' is not in environment.spawn_configs"),
        (_with_phase(criteria=5), "phases.0.criteria: expected 'key: value' lines"),
        ({"includes": ["s.yaml"]}, "include cycle"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(changes, message, capsys):
    assert cli("convert", checkout(changes), "--out=new.yaml") == 2
    assert message in capsys.readouterr().err
    assert not Path("new.yaml").exists()


def test_our_ftg_never_stands_in_and_nothing_is_overwritten(capsys):
    source = checkout()
    before = source.read_text()
    assert cli("convert", source, "--out", source) == 2
    assert source.read_text() == before
    Path("theirs/src").rename("src")
    assert cli("convert", source, "--out=new.yaml", "--checkout=theirs") == 2
    assert "a different controller from ours" in capsys.readouterr().err


def test_an_unconverted_file_is_refused_with_a_pointer(capsys):
    assert cli("check", checkout()) == 2
    lines = capsys.readouterr().err.splitlines()
    for key in ("spawn_configs", "evaluation", "curriculum", "params.per", "bubble_radius"):
        assert any(f"{key}: " in line and "f110-sb3 convert" in line for line in lines), key
