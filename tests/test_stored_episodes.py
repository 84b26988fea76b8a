"""The episodes of release 64756e8 are the episodes of today."""

import numpy as np
import playback
import pytest
from support import ROOT, evaluation, read_json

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
    cars = playback.play_both_cars("gaplock", ACTIONS)
    playback.assert_holds(cars, expected("reference", "both_cars"))
    dones = playback.play_batch("gaplock", ACTIONS)["dones"]
    assert np.array_equal(dones, expected("reference", "batch")["dones"])


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_a_baseline_scores_the_released_rows(path):
    report = read_json(path)
    scenario = STORED / f"{path.stem.partition('-')[0]}.yaml"
    found = evaluation(report["policy"], "--scenario", scenario, "--episodes", report["episodes"])
    playback.assert_holds(found, report)
