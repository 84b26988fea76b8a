import gymnasium
import pytest
from stable_baselines3 import PPO

import f110_sb3
from f110_sb3.config import paths
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.scenario.load import load_scenario

ZIP = paths.ZOO / "pretrained" / "gaplock_universal.zip"


def test_it_wins_strictly_against_a_defender_too_slow_for_gaplock_general():
    overrides = {"agents.car_1.params.speed": 2, "environment.map": "circuit"}
    report = f110_sb3.evaluate(ZIP, scenario="gaplock", episodes=40, overrides=overrides)
    assert report.to_dict()["strict_success_rate"] > 0.8


@pytest.mark.slow
def test_it_wins_under_stock_load_with_no_side_file():
    model = PPO.load(ZIP)
    overrides = {
        "environment.map": "circuit",
        "agents.car_1.params.members": [{"algorithm": "ftg"}],
    }
    env = gymnasium.make("F110Gaplock-v0", scenario="gaplock_universal", overrides=overrides)
    wins = 0
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        while "outcome" not in info:
            action, _ = model.predict(observation, deterministic=True)
            observation, *_, info = env.step(action)
        wins += info["is_success"]
    assert wins > 10


def test_the_broad_attacker_beats_a_slow_defender_that_aims_at_the_farthest_point():
    defender = {"algorithm": "ftg_farthest", "params": {"speed": 2}}
    overrides = {"agents.car_1": defender, "environment.map": "circuit"}
    report = f110_sb3.evaluate(
        "gaplock_broad", scenario="gaplock", episodes=40, overrides=overrides
    )
    assert report.to_dict()["strict_success_rate"] > 0.7


@pytest.mark.parametrize("scenario", ["gaplock_universal", "gaplock_broad_polish"])
def test_its_scenario_holds_only_our_own_drivers(scenario):
    members = load_scenario(scenario).agents["car_1"].members()
    assert {member.algorithm for member in members} < DRIVERS.keys()
