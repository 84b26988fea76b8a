"""Seeded simulations of how often each interval holds the truth, and how figures are written."""

import csv
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from f110_sb3.evaluation import tables
from f110_sb3.evaluation.compare.plots import median_curve
from f110_sb3.evaluation.compare.report import group_row, significance_rows
from f110_sb3.evaluation.compare.runs import LearningCurve, ScoredRun
from f110_sb3.evaluation.intervals import median_over_seeds, paired_difference, wilson

TRIALS = 2000
EPISODES = 200
BY_WINS = np.array([wilson(wins, EPISODES) for wins in range(EPISODES + 1)])
LEARNERS = {
    "always wins": lambda rng, size: np.ones(size),
    "near 100%": lambda rng, size: rng.beta(300, 1, size),
    "middling": lambda rng, size: rng.beta(5, 5, size),
    "three in ten fail": lambda rng, size: rng.beta(100, 1, size) * (rng.random(size) > 0.3),
    "half nearly fail": lambda rng, size: rng.beta(0.1, 0.1, size),
}


def covered(low, truth, high):
    return np.mean((low <= truth) & (truth <= high))


def test_wilsons_interval_covers_95_percent_on_average_and_dips_only_beside_100():
    rng = np.random.default_rng(0)
    rates = np.linspace(0.5, 1, 101)
    coverage = []
    for rate in rates:
        low, high = BY_WINS[rng.binomial(EPISODES, rate, TRIALS)].T
        coverage.append(covered(low, rate, high))
    assert np.mean(coverage) == pytest.approx(0.95, abs=0.005)
    assert min(coverage) > 0.91


@pytest.mark.parametrize("seeds", [1, 2, 3, 5, 6, 10, 20])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_median_over_seeds_is_covered_as_often_as_is_claimed(learner, seeds):
    rng = np.random.default_rng(seeds)
    truths = LEARNERS[learner](rng, (seeds, TRIALS))
    wins = rng.binomial(EPISODES, truths)
    median = median_over_seeds(wins / EPISODES, BY_WINS[wins])
    assert covered(median.low, median.value, median.high) == 1
    these = covered(median.low, np.median(truths, axis=0), median.high)
    assert these > (0.94 if seeds > 1 else 0.92)
    of_all = np.median(LEARNERS[learner](rng, 100_000))
    assert covered(median.low, of_all, median.high) > median.confidence - 0.02
    assert median.confidence == {1: 0, 2: 0.5, 3: 0.75, 5: 0.9375}.get(seeds, 0.95)


@pytest.mark.parametrize(
    ("only_ours", "only_theirs"),
    [(0, 0), (0.01, 0), (0.012, 0), (0.03, 0), (0.06, 0), (0.1, 0.1), (0.5, 0.02), (0.99, 0)],
)
def test_a_paired_difference_is_covered(only_ours, only_theirs):
    rng = np.random.default_rng(0)
    drawn = rng.multinomial(EPISODES, [only_ours, only_theirs, 0], 20_000)
    hits = 0
    for counts, times in zip(*np.unique(drawn, axis=0, return_counts=True), strict=True):
        ours = np.repeat([True, False, True], counts).tolist()
        theirs = np.repeat([False, True, True], counts).tolist()
        paired = paired_difference(ours, theirs)
        low, high = paired["interval"]
        assert low <= paired["difference"] <= high
        hits += times * (low <= only_ours - only_theirs <= high)
    assert hits / len(drawn) > 0.93


def test_the_formulas_match_their_sources():
    for wins in (0, 7, 50):
        exact = stats.binomtest(wins, 50).proportion_ci(method="wilson")
        assert wilson(wins, 50) == pytest.approx([exact.low, exact.high])
    paired = paired_difference([True] * 60 + [False] * 40, [True] * 50 + [False] * 50)
    assert paired == {"difference": 0.1, "interval": pytest.approx([0.037, 0.159], abs=0.001)}
    repeated = paired_difference([True] * 50, [False] * 50, distinct=1)
    assert repeated == paired_difference([True], [False])


def result(seed, wins, rates=None, stopped_early=False):
    """A run that wins ``wins`` unseen episodes, after evaluations 100 steps apart."""
    rate = wins / EPISODES
    rates = np.array(rates or [0, rate])
    steps = 100 * np.arange(1, len(rates) + 1)
    curve = LearningCurve(steps, steps / 10, np.full(len(rates), EPISODES), rates, rates)
    report = SimpleNamespace(success_rate=rate, success_interval=wilson(wins, EPISODES))
    vars(report).update(win_rate=rate, strict_success_rate=None)
    return ScoredRun({"experiment.seed": seed}, "ppo", curve, report, stopped_early)


@pytest.mark.parametrize("wins", [(200, 200, 200), (200, 198, 0)])
def test_tables_and_curves_show_the_median_with_its_own_interval(wins):
    runs = [result(seed, count) for seed, count in enumerate(wins)]
    row = group_row("a", runs, 0.9)
    interval = (wilson(min(wins), EPISODES)[0], 1)
    assert (row["median_success"], row["success_interval"]) == (wins[1] / EPISODES, interval)
    _, curve = median_curve(runs, "timesteps")
    assert (curve.value[-1], curve.low[-1], curve.high[-1]) == (wins[1] / EPISODES, *interval)


def test_a_seed_that_stops_early_hides_no_slow_seed():
    curves = ([1.0], [0.1, 0.2, 0.8], [0.0, 0.0, 0.0, 0.5])
    runs = [result(seed, 0, rates, stopped_early=seed < 2) for seed, rates in enumerate(curves)]
    steps, median = median_curve(runs, "timesteps")
    assert (steps.tolist(), median.value.tolist()) == ([100, 200, 300, 400], [0.1, 0.2, 0.8, 0.8])
    rows = [group_row("a", runs, threshold) for threshold in (0.8, 0.9)]
    assert [(r["seeds_at_threshold"], r["steps_to_threshold"]) for r in rows] == [
        (2, 300),
        (1, None),
    ]


def test_groups_are_tested_on_their_seeds_exactly_and_with_ties():
    groups = {
        "good": [result(seed, 200) for seed in range(4)],
        "bad": [result(seed, 100 + seed) for seed in range(4)],
        "also good": [result(seed, 200) for seed in range(4)],
        "one seed": [result(0, 0)],
    }
    rows = significance_rows(groups, 0.9)
    assert [row["chance_first_is_better"] for row in rows] == [1, 1, 0.5, 0.5, 0, 0]
    apart = 2 / math.comb(8, 4)
    assert [row["p"] for row in rows] == pytest.approx([apart, apart, 1, 1, apart, apart])
    assert [row["p_adjusted"] for row in rows] == pytest.approx(
        [6 * apart] * 2 + [1, 1] + [6 * apart] * 2
    )


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    row = {"=a": "=1+1 ppo", "b": "@SUM(1)", "c": ["-x", "y"], "d": -1.5, "e": "-2", "f": "\t+1+1"}
    header, values = csv.reader(tables.as_csv([row]).splitlines())
    assert header[0] == "'=a"
    assert values == ["'=1+1 ppo", "'@SUM(1)", "'-x y", "-1.5", "-2", "'\t+1+1"]


def test_a_values_type_and_not_its_column_says_how_it_is_shown():
    row = {"reward.success": 0.5, "won_alone": tables.Share(0.5), "b": tables.Interval(0, 0.25)}
    lines = tables.markdown([row], {"b": "95% interval"}).splitlines()
    assert lines[0] == "| reward.success | won alone | 95% interval |"
    assert lines[2] == "| 0.5 | 50.0% | 0.0% to 25.0% |"
    assert tables.as_csv([row]) == "reward.success,won_alone,b\n0.5,0.5,0 0.25\n"
