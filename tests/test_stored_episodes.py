"""The episodes of release 64756e8 are the episodes of today."""

import numpy as np
import playback
import pytest
from support import ROOT, evaluation, read_json

from f110_sb3.engine.scenario.load import load_scenario

STORED = ROOT / "tests/stored/episodes_v1"
CASES = ("reference", "slow_noisy_survivor", "circuit_randomized")
ADAPTERS = {
    "batch": playback.play_batch,
    "single": playback.play_single,
    "both_cars": playback.play_both_cars,
}
ACTIONS = np.load(STORED / "actions.npy")


def expected(case, adapter):
    return dict(np.load(STORED / f"{case}_{adapter}.npz"))


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("case", CASES)
def test_fixed_actions_give_the_released_episodes(case, adapter):
    played = ADAPTERS[adapter](STORED / f"{case}.yaml", ACTIONS)
    playback.assert_holds(played, expected(case, adapter))


def test_the_shipped_gaplock_is_still_the_reference_task():
    """Its rewards and observations may be tuned. Its physics, defender and rules may not."""
    gaplock = load_scenario("gaplock", {"environment.lidar_noise_model": "correlated"})
    cars = playback.play_both_cars(gaplock, ACTIONS)
    playback.assert_holds(cars, expected("reference", "both_cars"))
    dones = playback.play_batch(gaplock, ACTIONS)["dones"]
    assert np.array_equal(dones, expected("reference", "batch")["dones"])


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_a_baseline_scores_the_released_rows(path):
    report = read_json(path)
    scenario = STORED / f"{path.stem.partition('-')[0]}.yaml"
    flags = ("--scenario", scenario, "--episodes", report["episodes"], "--trajectories", "all.npz")
    found = evaluation(report["policy"], *flags)

    # That release called a crash after a turn round a strict win.
    played = np.load("all.npz")
    for index, row in enumerate(report["rows"]):
        progress = played["progress"][played["episode"] == index, 1]
        row["strict"] &= bool((np.maximum.accumulate(progress) - progress).max() < 3)
    strict = np.mean([row["strict"] for row in report["rows"]])
    if strict != report["strict_success_rate"]:
        report["strict_success_rate"] = strict
        del report["strict_success_interval"]
    playback.assert_holds(found, report)
