"""An evaluation's results: a row for each episode, and the figures of all the rows."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

import numpy as np

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import ControllerError
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.envs.choice import outcome_names
from f110_sb3.evaluation.intervals import wilson
from f110_sb3.monitors.kinds import Kind
from f110_sb3.task.arena import Summary

REPORT_FORMAT = 1
Report = dict[str, Any]
"""The contents of a JSON file."""
Bounds = tuple[float, float]


CarRow = TypedDict(
    "CarRow",
    {
        "is_success": bool,
        "return": float,
        "contact": str,
        "progress": float,
        "lap_times": list[float],
    },
)
Row = TypedDict(
    "Row",
    {
        "seed": int,
        "outcome": str,
        "steps": int,
        "is_success": bool,
        "return": float,
        # Without wrappers, on our simulator:
        "seconds": NotRequired[float],
        "map": NotRequired[str],
        "cars": NotRequired[dict[str, CarRow]],
        "failure": NotRequired[str | None],
        "fails_alone": NotRequired[str],
        "error": NotRequired[ControllerError],
        # For an attacker:
        "survived": NotRequired[bool],
        "crashes_alone": NotRequired[bool],
        "strict": NotRequired[bool],
    },
)


def _car_row(summary: Summary) -> CarRow:
    return {
        "is_success": summary["is_success"],
        "return": sum(summary["reward_components"].values()),
        "contact": summary["contact"],
        "progress": summary["progress"],
        "lap_times": summary["lap_times"],
    }


def row_of(episode: Episode, cars: list[int]) -> Row:
    """``cars`` are those that the figures are about."""
    first = episode.cars[cars[0]]
    each = [_car_row(summary) for summary in episode.cars]
    row: Row = {
        "seed": episode.seed,
        "outcome": episode.outcome,
        "steps": first["steps"],
        "seconds": first["seconds"],
        "is_success": first["is_success"],
        "return": sum(each[car]["return"] for car in cars) / len(cars),
        "map": episode.map,
        "cars": {f"car_{car}": figures for car, figures in enumerate(each)},
        "failure": None,
    }
    if episode.error is not None:
        row["failure"] = Kind.CONTROLLER_ERROR.value
        row["error"] = episode.error
    return row


class CarFigures(TypedDict):
    role: str
    success_rate: float
    crash_rate: float
    mean_return: float
    pace: float
    laps: int
    mean_lap_time: float | None
    best_lap_time: float | None


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A policy's figures on consecutive seeds. Intervals are 95%."""

    policy: str
    episodes: int
    distinct_episodes: int = field(repr=False)
    """How many episodes differ. Intervals count only these."""
    seed: int
    """The first seed."""
    success_rate: float
    success_interval: Bounds
    strict_success_rate: float | None = None
    """None unless the policy is an attacker, and the defender's episodes repeat."""
    strict_success_interval: Bounds | None = None
    outcomes: dict[str, int]
    mean_return: float
    std_return: float = field(repr=False)
    mean_steps: float = field(repr=False)
    cars: dict[str, CarFigures] = field(repr=False)
    """Empty for a policy that was trained with wrappers, or in another package's environment."""
    rows: list[Row] = field(repr=False)
    unrepeatable: str | None = field(default=None, repr=False)
    """Why strict wins and failures are left out, if the defender's episodes do not repeat."""
    failures: dict[str, int] = field(default_factory=dict)
    """Episodes with each kind of failure. Empty where the task has no defender."""
    failure_intervals: dict[str, Bounds] = field(default_factory=dict, repr=False)
    failure_rate: float | None = field(default=None, repr=False)
    failure_interval: Bounds | None = field(default=None, repr=False)
    threat_model: dict[str, Any] | None = field(default=None, repr=False)
    trajectories: list[Trajectory] = field(default_factory=list, repr=False, compare=False)
    """One for each row, if they were asked for."""

    @property
    def win_rate(self) -> float:
        """The rate that ranks policies: of strict wins where there is one, else of successes."""
        strict = self.strict_success_rate
        return self.success_rate if strict is None else strict

    def interval(self, count: int) -> Bounds:
        """The interval for the share that ``count`` of these episodes make."""
        return share_interval(count, self.episodes, self.distinct_episodes)

    def with_failures(self) -> "Evaluation":
        """These figures and the counts of failures, for rows that the monitor has classified."""
        found = [row["failure"] for row in self.rows]
        counts = {kind.value: found.count(kind) for kind in Kind}
        return dataclasses.replace(
            self,
            failures=counts,
            failure_intervals={kind: self.interval(count) for kind, count in counts.items()},
            failure_rate=sum(counts.values()) / self.episodes,
            failure_interval=self.interval(sum(counts.values())),
        )

    def to_dict(self) -> Report:
        """All that ``evaluate --json`` writes. Figures that do not apply are left out."""
        report: Report = {"format": REPORT_FORMAT}
        for name, value in vars(self).items():
            if name != "trajectories" and value is not None and value != {}:
                report[name] = list(value) if isinstance(value, tuple) else copy.deepcopy(value)
        for kind, bounds in self.failure_intervals.items():
            report["failure_intervals"][kind] = list(bounds)
        return report


def distinct_episodes(scenario: Scenario, rows: Sequence[Row]) -> int:
    """Fixed starts without noise repeat an episode exactly, and a repeat is no new evidence.

    Another package's returns may be too coarse to tell, so all of its episodes count.
    """
    if scenario.environment.id is not None:
        return len(rows)
    moved = [row for row in rows if row["steps"]]
    marks = {repr((row["outcome"], row["steps"], row["return"], row.get("cars"))) for row in moved}
    return len(marks) + len(rows) - len(moved)


def share_interval(count: int, episodes: int, distinct: int) -> Bounds:
    """The 95% interval of ``count`` in ``episodes``, of which only ``distinct`` differ."""
    low, high = wilson(count * distinct / episodes, distinct)
    return low, high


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


def summarise(scenario: Scenario, rows: list[Row], policy: str = "model") -> Evaluation:
    """The figures of some rows, without the counts of failures."""
    distinct = distinct_episodes(scenario, rows)
    bounds = functools.partial(share_interval, episodes=len(rows), distinct=distinct)
    wins = sum(row["is_success"] for row in rows)
    strict_wins = sum(row["strict"] for row in rows) if "strict" in rows[0] else None
    outcomes = [row["outcome"] for row in rows]
    names = dict.fromkeys([*outcome_names(scenario), *outcomes])
    returns = [row["return"] for row in rows]
    cars = scenario.agents if "cars" in rows[0] else {}
    return Evaluation(
        policy=policy,
        episodes=len(rows),
        distinct_episodes=distinct,
        seed=rows[0]["seed"],
        success_rate=wins / len(rows),
        success_interval=bounds(wins),
        strict_success_rate=None if strict_wins is None else strict_wins / len(rows),
        strict_success_interval=None if strict_wins is None else bounds(strict_wins),
        outcomes={name: outcomes.count(name) for name in names},
        mean_return=float(np.mean(returns)),
        std_return=float(np.std(returns)),
        mean_steps=float(np.mean([row["steps"] for row in rows])),
        cars={name: car_figures(scenario, name, rows) for name in cars},
        rows=rows,
    )
