"""``f110_sb3.evaluate``."""

import copy
from dataclasses import dataclass, field
from pathlib import Path

from f110_sb3 import seeds
from f110_sb3.api.arguments import Overrides, PathLike, one_torch_thread, seed_range
from f110_sb3.api.common import matchup_for
from f110_sb3.config import trust
from f110_sb3.engine.trajectory import Trajectory, require_npz, write_trajectories
from f110_sb3.evaluation import evaluate as scoring
from f110_sb3.evaluation.rows import Row
from f110_sb3.evaluation.summary import CarFigures, Report
from f110_sb3.store.files import write_json

Interval = tuple[float, float]


@dataclass(frozen=True)
class Evaluation:
    """A policy's figures. Intervals are 95%, and the strict figures are for attackers alone."""

    policy: str
    episodes: int
    seed: int
    success_rate: float
    success_interval: Interval
    strict_success_rate: float | None
    strict_success_interval: Interval | None
    outcomes: dict[str, int]
    failures: dict[str, int]
    """Episodes with each kind of failure. Empty where the task has no defender."""
    mean_return: float
    cars: dict[str, CarFigures] = field(repr=False)
    rows: list[Row] = field(repr=False)
    trajectories: list[Trajectory] = field(repr=False)
    """One for each row, if they were asked for."""
    _report: Report = field(repr=False)

    @classmethod
    def _of(cls, report: Report, trajectories: list[Trajectory]) -> "Evaluation":
        strict = report.get("strict_success_interval")
        return cls(
            policy=report["policy"],
            episodes=report["episodes"],
            seed=report["seed"],
            success_rate=report["success_rate"],
            success_interval=tuple(report["success_interval"]),
            strict_success_rate=report.get("strict_success_rate"),
            strict_success_interval=strict and tuple(strict),
            outcomes=report["outcomes"],
            failures=report.get("failures", {}),
            mean_return=report["mean_return"],
            cars=report.get("cars", {}),
            rows=report["rows"],
            trajectories=trajectories,
            _report=report,
        )

    def to_dict(self) -> Report:
        """All that ``evaluate --json`` writes."""
        return copy.deepcopy(self._report)


def evaluate(
    policy: PathLike | None = None,
    *,
    scenario: PathLike | None = None,
    overrides: Overrides | None = None,
    algo: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: PathLike | None = None,
    episodes: int = 500,
    seed: int = seeds.UNSEEN,
    json: PathLike | None = None,
    trajectories: PathLike | bool = False,
) -> Evaluation:
    """Play ``episodes`` seeds from ``seed`` on, as ``f110-sb3 evaluate`` does.

    ``policy`` is a zip, a run folder, a shipped attacker or a driver; by default the newest run.
    ``trajectories`` is True to have them in the result, or an .npz file to write them to as well.
    """
    chosen = seed_range(seed, episodes)
    file = None if isinstance(trajectories, bool | None) else Path(trajectories)
    if file is not None:
        require_npz(file)
    with trust.command(), one_torch_thread():
        matchup = matchup_for(policy, scenario, overrides, algo, allow_plugins, vecnormalize)
        with scoring.Scorer(matchup) as scorer:
            report, played = scoring.evaluate(scorer, chosen, bool(trajectories))
    kept = [trajectory.until(trajectory.end) for trajectory, _ in played]
    if json is not None:
        write_json(Path(json), report)
    if file is not None:
        write_trajectories(file, kept)
    return Evaluation._of(report, kept)
