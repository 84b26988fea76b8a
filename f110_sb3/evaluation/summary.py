"""From the rows of some episodes to their figures."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from f110_sb3.config.schema import Scenario
from f110_sb3.envs.choice import outcome_names
from f110_sb3.evaluation.intervals import wilson
from f110_sb3.evaluation.rows import Row
from f110_sb3.monitors.kinds import Kind

REPORT_FORMAT = 1
Report = dict[str, Any]
"""What ``evaluate --json`` writes."""


class CarFigures(TypedDict):
    role: str
    success_rate: float
    crash_rate: float
    mean_return: float
    pace: float
    laps: int
    mean_lap_time: float | None
    best_lap_time: float | None


def distinct_episodes(scenario: Scenario, rows: Sequence[Row]) -> int:
    """Fixed starts without noise repeat an episode exactly, and a repeat is no new evidence.

    Another package's returns may be too coarse to tell, so all of its episodes count.
    """
    if scenario.environment.id is not None:
        return len(rows)
    moved = [row for row in rows if row["steps"]]
    marks = {repr((row["outcome"], row["steps"], row["return"], row.get("cars"))) for row in moved}
    return len(marks) + len(rows) - len(moved)


def share_interval(count: int, episodes: int, distinct: int) -> list[float]:
    """The 95% interval of ``count`` in ``episodes``, of which only ``distinct`` differ."""
    return wilson(count * distinct / episodes, distinct)


def car_figures(scenario: Scenario, name: str, rows: Sequence[Row]) -> CarFigures:
    own = [row["cars"][name] for row in rows]
    laps = [time for car in own for time in car["lap_times"]]
    seconds = sum(row["seconds"] for row in rows)
    return {
        "role": scenario.agents[name].role,
        "success_rate": float(np.mean([car["is_success"] for car in own])),
        "crash_rate": float(np.mean([car["contact"] != "none" for car in own])),
        "mean_return": float(np.mean([car["return"] for car in own])),
        "pace": sum(car["progress"] for car in own) / seconds if seconds else 0.0,
        "laps": len(laps),
        "mean_lap_time": float(np.mean(laps)) if laps else None,
        "best_lap_time": min(laps, default=None),
    }


def failure_figures(rows: Sequence[Row], distinct: int) -> Report:
    """For rows that the classifier has seen."""
    found = [row["failure"] for row in rows]
    counts = {kind.value: found.count(kind) for kind in Kind}
    total = sum(counts.values())
    return {
        "failures": counts,
        "failure_intervals": {
            kind: share_interval(count, len(rows), distinct) for kind, count in counts.items()
        },
        "failure_rate": total / len(rows),
        "failure_interval": share_interval(total, len(rows), distinct),
    }


def summarise(scenario: Scenario, rows: list[Row]) -> Report:
    distinct = distinct_episodes(scenario, rows)
    report: Report = {
        "format": REPORT_FORMAT,
        "episodes": len(rows),
        "distinct_episodes": distinct,
        "seed": rows[0]["seed"],
    }
    wins = {"success": sum(row["is_success"] for row in rows)}
    if "strict" in rows[0]:
        wins["strict_success"] = sum(row["strict"] for row in rows)
    for name, count in wins.items():
        report[f"{name}_rate"] = count / len(rows)
        report[f"{name}_interval"] = share_interval(count, len(rows), distinct)
    outcomes = [row["outcome"] for row in rows]
    names = dict.fromkeys([*outcome_names(scenario), *outcomes])
    returns = [row["return"] for row in rows]
    report["outcomes"] = {name: outcomes.count(name) for name in names}
    report["mean_return"] = float(np.mean(returns))
    report["std_return"] = float(np.std(returns))
    report["mean_steps"] = float(np.mean([row["steps"] for row in rows]))
    if "cars" in rows[0]:
        report["cars"] = {name: car_figures(scenario, name, rows) for name in scenario.agents}
    return report | {"rows": rows}
