"""The tables of a comparison, and writing all its files."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3.errors import UserError
from f110_sb3.evaluation import tables
from f110_sb3.evaluation.compare.plots import plot_curves, plot_outcomes
from f110_sb3.evaluation.compare.runs import Result, find_runs, group, measure
from f110_sb3.evaluation.intervals import Median, median_over_seeds
from f110_sb3.evaluation.tables import Interval, Share
from f110_sb3.store.files import write_text

MILESTONE = 0.9
_HEADINGS = {
    "group": "runs",
    "success_by_seed": "success of each seed",
    "success_interval": "its interval",
    "strict_success_interval": "its interval",
    "timesteps": "training steps",
    "seconds": "training time (s)",
    "seconds_to_90": "time to 90% (s)",
    "confidence_for_new_seeds": "confidence for new seeds",
    "success_rate": "success",
    "crash_rate": "crashed",
    "pace": "pace (m/s)",
    "mean_lap_time": "mean lap (s)",
}
_READING_ORDER = (
    *("group", "seeds", "success_by_seed", "median_success", "success_interval"),
    *("median_strict_success", "strict_success_interval", "confidence_for_new_seeds"),
    *("timesteps", "seconds", "seconds_to_90"),
)
_ON_INTERVALS = (
    "Each interval is a 95% interval for the median of these models. That it also holds the median "
    'of all seeds is only as sure as "confidence for new seeds" says: 95% takes six seeds.'
)


def _median(runs: list[Result], figure: str) -> Median | None:
    rates = [getattr(run.report, f"{figure}_rate") for run in runs]
    if None in rates:
        return None
    return median_over_seeds(rates, [getattr(run.report, f"{figure}_interval") for run in runs])


def _interval(median: Median) -> Interval:
    return Interval(float(median.low), float(median.high))


def _seconds_to_milestone(run: Result) -> float:
    reached = run.curve.seconds[run.curve.success_rate >= MILESTONE]
    return float(reached[0]) if len(reached) else np.inf


def group_row(label: str, runs: list[Result]) -> dict[str, object]:
    """In the order of the CSV file's columns, where later ones go last."""
    success = _median(runs, "success")
    assert success is not None
    strict = _median(runs, "strict_success")
    soon = statistics.median(map(_seconds_to_milestone, runs))
    return {
        "group": label,
        "seeds": [run.seed for run in runs],
        "success_by_seed": [Share(run.report.success_rate) for run in runs],
        "median_success": Share(success.value),
        "success_interval": _interval(success),
        "median_strict_success": strict and Share(strict.value),
        "timesteps": int(statistics.median(run.curve.timesteps[-1] for run in runs)),
        "seconds": round(statistics.median(run.curve.seconds[-1] for run in runs)),
        "seconds_to_90": round(soon) if np.isfinite(soon) else None,
        "strict_success_interval": strict and _interval(strict),
        "confidence_for_new_seeds": Share(success.confidence),
    }


def _car_rows(label: str, runs: list[Result]) -> list[dict[str, object]]:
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
    folders: Sequence[Path], seeds: Sequence[int], out: Path, allow_plugins: bool = False
) -> str:
    """Write the plots and tables into ``out``. Returns the Markdown."""
    results = [measure(folder, seeds, allow_plugins) for folder in find_runs(folders)]
    groups = group([result for result in results if result is not None])
    if not groups:
        raise UserError("none of these runs has been evaluated yet")
    rows = [group_row(label, runs) for label, runs in groups.items()]
    cars = [row for label, runs in groups.items() for row in _car_rows(label, runs)]
    shown = [{name: row[name] for name in _READING_ORDER} for row in rows]
    parts = [
        f"Each run's best model on {len(seeds)} unseen episodes.\n",
        tables.markdown(shown, _HEADINGS),
        f"{_ON_INTERVALS}\n",
    ]
    if cars:
        parts += ["Each car, as the mean over seeds.\n", tables.markdown(cars, _HEADINGS)]
        write_text(out / "cars.csv", tables.as_csv(cars))
    text = "\n".join(parts)
    write_text(out / "table.md", text)
    write_text(out / "table.csv", tables.as_csv(rows))
    plot_curves(groups, out / "curves.png")
    plot_outcomes(groups, out / "outcomes.png")
    return text
