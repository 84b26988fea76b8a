"""``evaluate``: count a policy's outcomes on fixed seeds."""

from dataclasses import replace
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
    PolicyOrModelArgument,
    ScenarioOption,
    SeedOption,
    verb,
)

if TYPE_CHECKING:
    from f110_sb3.evaluation.summary import CarFigures, Evaluation


def _show(result: "Evaluation") -> None:
    from f110_sb3.evaluation.intervals import span
    from f110_sb3.evaluation.tables import print_table

    last = result.seed + result.episodes - 1
    print(f"{result.policy}: {result.episodes} episodes, seeds {result.seed} to {last}")
    for title, counts in ("outcome", result.outcomes), ("failure of the defender", result.failures):
        rows = []
        for name, count in counts.items():
            interval = result.interval(count)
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
    if result.failure_interval is not None:
        print(f"failure rate {result.failure_rate:.1%} ({span(result.failure_interval)})")
    spread = f"{result.mean_return:.2f} (sd {result.std_return:.2f})"
    print(f"return {spread}, {result.mean_steps:.1f} steps an episode")


def _car_row(name: str, car: "CarFigures") -> list[object]:
    lap = "-" if car["mean_lap_time"] is None else f"{car['mean_lap_time']:.2f}"
    rates = [f"{car['success_rate']:.1%}", f"{car['crash_rate']:.1%}"]
    return [f"{name} ({car['role']})", *rates, f"{car['pace']:.2f}", car["laps"], lap]


@verb(_show, uses_torch=True)
def evaluate(
    policy: PolicyOrModelArgument = None,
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
) -> "Evaluation":
    """Count a policy's outcomes on fixed seeds, with intervals.

    Args:
        policy: A zip, a run folder, a shipped attacker, or a driver such as random, parked, ftg,
            cut_in or absent. By default, the newest run. From Python, also a live SB3 model.
        scenario: A file or a built-in name. By default, the one that the policy trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The VecNormalize statistics of a zip that is not ours.
        episodes: How many episodes to play.
        seed: Episode i uses this seed plus i.
        json: Also write the full report to this file.
        trajectories: Also write every car's path to this file. From Python, True puts the paths in
            the result and writes no file.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.api.policy import open_policy
    from f110_sb3.engine.trajectory import require_npz, write_trajectories
    from f110_sb3.evaluation import evaluate as scoring
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.files import write_json

    file = None if isinstance(trajectories, bool | None) else Path(trajectories)
    if file is not None:
        require_npz(file)
    with one_torch_thread():
        matchup = open_policy(policy, scenario, overrides, algo, allow_plugins, vecnormalize)
        with scoring.Scorer(matchup) as scorer:
            chosen = range(seed, seed + episodes)
            result, played = scoring.evaluate(scorer, chosen, bool(trajectories))
    kept = [trajectory.until(trajectory.end) for trajectory, _ in played]
    if json is not None:
        write_json(Path(json), result.to_dict())
    if file is not None:
        write_trajectories(file, kept)
    return replace(result, trajectories=kept)
