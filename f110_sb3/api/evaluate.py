"""``evaluate``: count a policy's outcomes on fixed seeds."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    AlgoOption,
    EpisodesOption,
    FileOption,
    FileOrTrue,
    OverridesOption,
    PathLike,
    PolicyArgument,
    ScenarioOption,
    SeedOption,
    verb,
)

if TYPE_CHECKING:
    from f110_sb3.engine.trajectory import Trajectory
    from f110_sb3.evaluation.rows import Row
    from f110_sb3.evaluation.summary import CarFigures, Report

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
    cars: "dict[str, CarFigures]" = field(repr=False)
    rows: "list[Row]" = field(repr=False)
    trajectories: "list[Trajectory]" = field(repr=False)
    """One for each row, if they were asked for."""
    _report: "Report" = field(repr=False)

    @classmethod
    def _of(cls, report: "Report", trajectories: "list[Trajectory]") -> "Evaluation":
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

    def to_dict(self) -> "Report":
        """All that ``evaluate --json`` writes."""
        return copy.deepcopy(self._report)


def _show(result: Evaluation) -> None:
    from f110_sb3.evaluation.intervals import span
    from f110_sb3.evaluation.summary import share_interval
    from f110_sb3.evaluation.tables import print_table

    report = result.to_dict()
    last = result.seed + result.episodes - 1
    print(f"{result.policy}: {result.episodes} episodes, seeds {result.seed} to {last}")
    for title, counts in ("outcome", result.outcomes), ("failure of the defender", result.failures):
        rows = []
        for name, count in counts.items():
            interval = share_interval(count, result.episodes, report["distinct_episodes"])
            rows.append((name, count, f"{count / result.episodes:.1%}", span(interval)))
        if rows:
            print_table([title, "count", "share", "95% interval"], rows)
    if result.cars:
        header = ["car", "success", "crashed", "pace m/s", "laps", "mean lap s"]
        print_table(header, [_car_row(name, car) for name, car in result.cars.items()])
    print(f"success rate {result.success_rate:.1%} ({span(result.success_interval)})")
    if result.strict_success_interval is not None:
        strict = span(result.strict_success_interval)
        print(f"strict success rate {result.strict_success_rate:.1%} ({strict})")
    if result.failures:
        print(f"failure rate {report['failure_rate']:.1%} ({span(report['failure_interval'])})")
    spread = f"{result.mean_return:.2f} (sd {report['std_return']:.2f})"
    print(f"return {spread}, {report['mean_steps']:.1f} steps an episode")


def _car_row(name: str, car: "CarFigures") -> list[object]:
    lap = "-" if car["mean_lap_time"] is None else f"{car['mean_lap_time']:.2f}"
    rates = [f"{car['success_rate']:.1%}", f"{car['crash_rate']:.1%}"]
    return [f"{name} ({car['role']})", *rates, f"{car['pace']:.2f}", car["laps"], lap]


@verb(_show, uses_torch=True)
def evaluate(
    policy: PolicyArgument = None,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    allow_plugins: bool = False,
    vecnormalize: FileOption = None,
    episodes: EpisodesOption = 500,
    seed: SeedOption = seeds.UNSEEN,
    json: FileOption = None,
    trajectories: Annotated[PathLike | bool, FileOrTrue("FILE.npz")] = False,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> Evaluation:
    """Count a policy's outcomes on fixed seeds, with intervals.

    Args:
        policy: A zip, a run folder, a shipped attacker, or a driver such as random, parked, ftg,
            cut_in or absent. By default, the newest run.
        scenario: A file or a built-in name. By default, the one that the policy trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The VecNormalize statistics of a zip from elsewhere.
        episodes: How many episodes to play.
        seed: Episode i uses this seed plus i.
        json: Also write the full report to this file.
        trajectories: Also write every car's path to this file. From Python, True puts the paths in
            the result and writes no file.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.api.policy import policy_name
    from f110_sb3.engine.trajectory import require_npz, write_trajectories
    from f110_sb3.evaluation import evaluate as scoring
    from f110_sb3.evaluation.matchup import open_matchup
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.files import write_json

    file = None if isinstance(trajectories, bool | None) else Path(trajectories)
    if file is not None:
        require_npz(file)
    with one_torch_thread():
        matchup = open_matchup(
            policy_name(policy), scenario, overrides, algo, allow_plugins, vecnormalize
        )
        with scoring.Scorer(matchup) as scorer:
            chosen = range(seed, seed + episodes)
            report, played = scoring.evaluate(scorer, chosen, bool(trajectories))
    kept = [trajectory.until(trajectory.end) for trajectory, _ in played]
    if json is not None:
        write_json(Path(json), report)
    if file is not None:
        write_trajectories(file, kept)
    return Evaluation._of(report, kept)
