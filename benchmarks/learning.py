"""Train every algorithm with its shipped settings, and rewrite the table and curves in the docs.

Each is a default run, which ends once it wins steadily or at its budget. Finished runs are kept, so
the command continues after an interruption.
"""

import argparse
import statistics
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pages import DOCS, publish

from f110_sb3.config.schema import Scenario
from f110_sb3.evaluation import figures
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.seeds import UNSEEN
from f110_sb3.training.run_folder import Evaluations
from f110_sb3.training.train import train_or_continue
from f110_sb3.tuning import grid
from f110_sb3.tuning.launcher import Launcher
from f110_sb3.tuning.objectives import TARGET

SEEDS = [1, 2, 3, 4, 5]
"""None of these played a part in choosing the settings."""
EPISODES = range(UNSEEN, UNSEEN + 500)
MAIN = ["ppo", "td3", "dqn", "qrdqn", "rainbow", "sac", "recurrent_ppo"]


class Result(NamedTuple):
    strict_wins: float
    curve: Evaluations


def train_and_score(scenario: Scenario, folder: Path) -> Result:
    run = train_or_continue(scenario, folder)
    report = score(open_matchup(str(folder)), EPISODES)
    return Result(report.win_rate, run.strict_evaluations)


def _steps_to_target(curve: Evaluations) -> str:
    return next((f"{steps / 1000:.0f}" for steps, rate in curve if rate >= TARGET), "never")


def row(label: str, results: list[Result]) -> dict[str, str]:
    rates = [result.strict_wins for result in results]
    return {
        "Algorithm": label,
        "Strict wins, by seed": ", ".join(f"{rate:.1%}" for rate in rates),
        "Median": f"{statistics.median(rates):.1%}",
        "Thousands of steps to 95%": ", ".join(_steps_to_target(one.curve) for one in results),
        "Thousands of steps in all": ", ".join(f"{one.curve[-1][0] / 1000:.0f}" for one in results),
    }


def plot(results: dict[str, list[Result]], path: Path) -> None:
    """A panel for each row, and a line for each seed."""
    columns = min(len(results), 4)
    figure, panels = figures.panels(-(-len(results) // columns), columns, 3.2, 2.6)
    for axes, (label, runs) in zip(panels, results.items(), strict=False):
        for run in runs:
            axes.plot([steps / 1000 for steps, _ in run.curve], [rate for _, rate in run.curve])
        axes.set(title=label, xlabel="thousands of steps", ylabel="strict wins", ylim=(-0.03, 1.03))
    for unused in panels[len(results) :]:
        unused.axis("off")
    figures.save(figure, path)


def measure(algorithm: str, options: argparse.Namespace, launcher: Launcher) -> list[Result]:
    runs = grid.plan(["gaplock"], [algorithm], options.seeds, {}, options.out)
    jobs = [(scenario, folder) for folder, scenario in runs.items()]
    return [result for _, result in sorted(launcher.run(train_and_score, jobs))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--algo", nargs="+", default=MAIN, help="the rows of the table")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    results = {}
    with closing(Launcher(options.workers)) as launcher:
        for algorithm in options.algo:
            results[algorithm] = measure(algorithm, options, launcher)
            print(*row(algorithm, results[algorithm]).values(), sep=" | ", flush=True)
    publish("learning.md", "algorithms", [row(name, found) for name, found in results.items()])
    plot(results, DOCS / "images" / "algorithms.png")


if __name__ == "__main__":
    main()
