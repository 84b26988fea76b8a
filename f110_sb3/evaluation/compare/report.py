"""The tables of a comparison, and writing all its files."""

import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from f110_sb3.errors import UserError
from f110_sb3.evaluation import tables
from f110_sb3.evaluation.compare.plots import UNITS, median_curve, plot_curves, plot_outcomes
from f110_sb3.evaluation.compare.runs import Groups, ScoredRun, find_runs, group, measure
from f110_sb3.evaluation.intervals import Median, median_over_seeds
from f110_sb3.evaluation.tables import Interval, Share
from f110_sb3.store.files import write_text

_RELEASED_THRESHOLD = 0.9
"""The success rate of the column `seconds_to_90`, which scripts may read from table.csv."""
_RESAMPLES = 20_000
"""Up to this many ways to divide the seeds, a test tries them all and is exact."""
_HEADINGS = {
    "group": "runs",
    "success_by_seed": "success of each seed",
    "success_interval": "its interval",
    "strict_success_interval": "its interval",
    "timesteps": "training steps",
    "seconds": "training time (s)",
    "seconds_to_threshold": "time to threshold (s)",
    "p_adjusted": "p, adjusted",
    "confidence_for_new_seeds": "confidence for new seeds",
    "success_rate": "success",
    "crash_rate": "crashed",
    "pace": "pace (m/s)",
    "mean_lap_time": "mean lap (s)",
}
_READING_ORDER = (
    *("group", "seeds", "success_by_seed", "median_success", "success_interval"),
    *("median_strict_success", "strict_success_interval", "confidence_for_new_seeds"),
    *("timesteps", "seconds", "seeds_at_threshold", "steps_to_threshold", "seconds_to_threshold"),
)
_ON_INTERVALS = (
    "Each interval is a 95% interval for the median of these models. That it also holds the median "
    'of all seeds is only as sure as "confidence for new seeds" says: 95% takes six seeds.'
)
_ON_TESTS = (
    "Each pair of groups, by a two-sided Mann-Whitney test on their seeds. Chance first is better "
    "is how often a seed of the first beats one of the second, with a tie as half. The adjusted p "
    "allows for all the tests in this table, by Holm's method. Three seeds a group can give no p "
    "below 0.1."
)


def _median(runs: list[ScoredRun], figure: str) -> Median | None:
    rates = [getattr(run.report, f"{figure}_rate") for run in runs]
    if None in rates:
        return None
    return median_over_seeds(rates, [getattr(run.report, f"{figure}_interval") for run in runs])


def _interval(median: Median) -> Interval:
    return Interval(float(median.low), float(median.high))


def _seconds_to_90(run: ScoredRun) -> float:
    reached = run.curve.seconds[run.curve.success_rate >= _RELEASED_THRESHOLD]
    return float(reached[0]) if len(reached) else np.inf


def _whole_median(values: list[float]) -> int | None:
    """None if the median seed never got there."""
    median = statistics.median(values)
    return round(median) if np.isfinite(median) else None


def group_row(label: str, runs: list[ScoredRun], threshold: float) -> dict[str, object]:
    """A row of table.csv. New columns go last, so that scripts which count columns still work."""
    success = _median(runs, "success")
    assert success is not None
    strict = _median(runs, "strict_success")
    steps, seconds = ([run.curve.first_reaching(threshold, unit) for run in runs] for unit in UNITS)
    return {
        "group": label,
        "seeds": [run.seed for run in runs],
        "success_by_seed": [Share(run.report.success_rate) for run in runs],
        "median_success": Share(success.value),
        "success_interval": _interval(success),
        "median_strict_success": strict and Share(strict.value),
        "timesteps": int(statistics.median(run.curve.timesteps[-1] for run in runs)),
        "seconds": round(statistics.median(run.curve.seconds[-1] for run in runs)),
        "seconds_to_90": _whole_median([_seconds_to_90(run) for run in runs]),
        "strict_success_interval": strict and _interval(strict),
        "confidence_for_new_seeds": Share(success.confidence),
        "threshold": Share(threshold),
        "seeds_at_threshold": int(np.isfinite(steps).sum()),
        "steps_to_threshold": _whole_median(steps),
        "seconds_to_threshold": _whole_median(seconds),
    }


def _holm(p_values: list[float]) -> list[float]:
    """Each p, raised so that the chance of any false finding among them all stays below it."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def significance_rows(groups: Groups, threshold: float) -> list[dict[str, object]]:
    """Test each pair of groups that have two seeds or more. The seed is the unit of evidence."""
    measures = {
        "wins": lambda run: run.report.win_rate,
        "steps to threshold": lambda run: -run.curve.first_reaching(threshold, "timesteps"),
    }
    rows: list[dict[str, Any]] = []
    testable = [label for label, runs in groups.items() if len(runs) > 1]
    for first, second in itertools.combinations(testable, 2):
        for name, value_of in measures.items():
            ours, theirs = ([value_of(run) for run in groups[label]] for label in (first, second))
            # By permutation, because the usual tables are wrong with ties, as at 100%.
            method = stats.PermutationMethod(_RESAMPLES, random_state=np.random.default_rng(0))
            found = stats.mannwhitneyu(ours, theirs, method=method)
            chance = Share(found.statistic / (len(ours) * len(theirs)))
            row = {"first": first, "second": second, "measure": name}
            rows.append(row | {"chance_first_is_better": chance, "p": float(found.pvalue)})
    adjusted = _holm([row["p"] for row in rows])
    return [row | {"p_adjusted": p} for row, p in zip(rows, adjusted, strict=True)]


def _evaluation_rows(groups: Groups) -> list[dict[str, object]]:
    """Every evaluation of every run."""
    return [
        {"group": label, "seed": run.seed, "timesteps": int(steps), "seconds": seconds}
        | {"episodes": int(episodes), "success_rate": success, "win_rate": wins}
        for label, runs in groups.items()
        for run in runs
        for steps, seconds, episodes, success, wins in np.transpose(run.curve).tolist()
    ]


def _curve_rows(groups: Groups) -> list[dict[str, object]]:
    """The lines and bands as they are plotted."""
    rows: list[dict[str, object]] = []
    for (label, runs), unit in itertools.product(groups.items(), UNITS):
        x, median = median_curve(runs, unit)
        for at, value, low, high in np.transpose([x, *median[:3]]).tolist():
            rows.append(
                {"group": label, "axis": unit, "x": at, "median": value, "low": low, "high": high}
            )
    return rows


def _car_rows(label: str, runs: list[ScoredRun]) -> list[dict[str, object]]:
    def mean(car: str, key: str) -> float | None:
        values: list[Any] = [run.report.cars[car].get(key) for run in runs]
        known = [value for value in values if value is not None]
        return statistics.mean(known) if known else None

    return [
        {
            "group": label,
            "car": car,
            "role": figures["role"],
            "success_rate": tables.share(mean(car, "success_rate")),
            "crash_rate": tables.share(mean(car, "crash_rate")),
            "pace": mean(car, "pace"),
            "mean_lap_time": mean(car, "mean_lap_time"),
        }
        for car, figures in runs[0].report.cars.items()
    ]


def compare(
    folders: Sequence[Path], seeds: Sequence[int], out: Path, threshold: float, allow_plugins: bool
) -> str:
    """Write the plots and tables into ``out``. Returns the Markdown."""
    results = [measure(folder, seeds, allow_plugins) for folder in find_runs(folders)]
    groups = group([result for result in results if result is not None])
    if not groups:
        raise UserError("none of these runs has been evaluated yet")
    rows = [group_row(label, runs, threshold) for label, runs in groups.items()]
    cars = [row for label, runs in groups.items() for row in _car_rows(label, runs)]
    shown = [{name: row[name] for name in _READING_ORDER} for row in rows]
    parts = [
        f"Each run's best model on {len(seeds)} unseen episodes.\n",
        tables.markdown(shown, _HEADINGS),
        f"{_ON_INTERVALS} The threshold is an evaluation that wins {100 * threshold:g}% during "
        "training, strictly for an attacker. Its steps and time are the median seed's.\n",
    ]
    if tests := significance_rows(groups, threshold):
        parts += [f"{_ON_TESTS}\n", tables.markdown(tests, _HEADINGS)]
    if cars:
        parts += ["Each car, as the mean over seeds.\n", tables.markdown(cars, _HEADINGS)]
    text = "\n".join(parts)
    write_text(out / "table.md", text)
    files = {"table": rows, "cars": cars, "tests": tests}
    files |= {"curves": _curve_rows(groups), "evaluations": _evaluation_rows(groups)}
    for name, contents in files.items():
        if contents:
            write_text(out / f"{name}.csv", tables.as_csv(contents))
        else:
            (out / f"{name}.csv").unlink(missing_ok=True)  # it would be an earlier comparison's
    plot_curves(groups, threshold, out / "curves")
    plot_outcomes(groups, out / "outcomes")
    return text
