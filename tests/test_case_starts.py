"""Training episodes that begin on the search's cases."""

import numpy as np
import pytest
from support import cli, read_csv, read_json, read_metrics, sets, tiny

from f110_sb3.seeds import CASE_STARTS, TRAINING
from f110_sb3.training.case_starts import practice_weights

CASES = {"searches": 3, "budget": 5000, "seconds": 0.3, "share": 0.6}
FLAGS = sets({"environment.max_steps": 600, "training.case_starts": CASES})


def test_practice_goes_to_the_moment_before_those_that_are_won():
    learned, unlearned = [0, 0, 1, 1], [0, 0, 0, 0]
    is_last = np.tile([False, False, False, True], 2)
    weights = practice_weights(np.array(unlearned + learned), is_last)
    assert np.flatnonzero(weights > 0.1 * weights.max()).tolist() == [3, 5]
    assert weights.min() > 0


@pytest.mark.slow
def test_cases_give_wins_that_no_figure_counts_and_the_run_resumes_exactly(tmp_path):
    flat = sets({"agents.car_0.params.learning_rate": 1e-4})
    assert cli("train", *tiny(timesteps=1024), *FLAGS, *flat, "--out=whole") == 0
    rates = [row["rollout/case_success_rate"] for row in read_metrics("whole")[1:-1]]
    episodes = read_csv("whole/episodes.csv")
    seeds = [int(row["seed"]) for row in episodes]
    assert rates[-1] > 0.3 > sum(int(row["success"]) for row in episodes) / len(episodes)
    assert len(set(seeds)) == len(seeds)
    assert min(seeds) >= TRAINING > CASE_STARTS

    assert cli("train", *tiny(timesteps=512), *FLAGS, *flat, "--out=halves") == 0
    assert cli("train", "--resume=halves", "--timesteps=1024") == 0
    assert read_csv("halves/episodes.csv") == episodes


@pytest.mark.slow
def test_a_search_that_finds_nothing_says_so_and_training_goes_on(capsys):
    parked = {"agents.car_1.algorithm": "parked", "training.case_starts.budget": 200}
    assert cli("train", *tiny(timesteps=64), *FLAGS, *sets(parked), "--out=run") == 0
    assert "found no crash" in capsys.readouterr().err
    assert read_json("run/run.json")["timesteps"] == 64


@pytest.mark.parametrize(
    ("scenario", "complaint"),
    [("racing", "gaplock task"), ("two_attackers", "one attacker"), ("limo", "curriculum")],
)
def test_a_scenario_that_cannot_use_cases_is_refused(scenario, complaint, capsys):
    flags = sets({"training.case_starts": {}, "training.n_envs": 2})
    assert cli("train", "--scenario", scenario, *flags, "--timesteps=64") == 2
    assert complaint in capsys.readouterr().err
