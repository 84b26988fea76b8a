"""Time `train` from its start to a 95% attacker, here and in a checkout of an earlier release.

Each side trains with its own shipped settings, and stops at its first evaluation of 95% or more.
The sides take turns, so that a change in the machine's load meets both. This checkout then scores
every model by its strict wins on unseen episodes.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import Timing, timed

from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.evaluation.tables import markdown
from f110_sb3.seeds import UNSEEN
from f110_sb3.store.files import cache_dir
from f110_sb3.tuning.objectives import TARGET

HERE = Path(__file__).parent.parent
SEEDS = [11, 12, 13, 14, 15]
"""None of these played a part in choosing the settings of either side."""
EPISODES = range(UNSEEN, UNSEEN + 500)


class Result(NamedTuple):
    timing: Timing
    strict_wins: float


def train(side: dict[str, str], algorithm: str, *flags: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        stop = f"--set=training.stop_at_success={TARGET}"
        timing = timed(["train", f"--algo={algorithm}", f"--out={folder}", stop, *flags], side)
        report = score(open_matchup(folder), EPISODES)
    return Result(timing, report.win_rate)


def _medians(results: list[Result]) -> Timing:
    return Timing(
        statistics.median(result.timing.seconds for result in results),
        statistics.median(result.timing.cpu_seconds for result in results),
    )


def table(algorithm: str, results: dict[str, list[Result]]) -> list[dict[str, str]]:
    release = _medians(results["release"])
    rows = []
    for side, found in results.items():
        median = _medians(found)
        row = {
            "Algorithm": algorithm,
            "Version": side,
            "Seconds, by seed": ", ".join(f"{one.timing.seconds:.0f}" for one in found),
            "Median seconds": f"{median.seconds:.1f}",
            "Share of the release's": f"{median.seconds / release.seconds:.2f}",
            "Median CPU seconds": f"{median.cpu_seconds:.1f}",
            "Share of the release's CPU": f"{median.cpu_seconds / release.cpu_seconds:.2f}",
            "Strict wins, by seed": ", ".join(f"{one.strict_wins:.1%}" for one in found),
        }
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="CHECKOUT", type=Path, required=True)
    parser.add_argument("--algo", nargs="+", default=["ppo", "td3"])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    if not (options.release / "f110_sb3").is_dir():
        parser.error(f"--release: {options.release} is not a checkout of f110-sb3")
    sides = {
        "release": {
            "PYTHONPATH": str(options.release.absolute()),
            "F110_SB3_CACHE": str(cache_dir() / "release"),
        },
        "this": {"PYTHONPATH": str(HERE.absolute())},
    }
    for side in sides.values():
        train(side, "ppo", "--timesteps=1")  # compiles the kernels, which happens once
    rows = []
    for algorithm in options.algo:
        results: dict[str, list[Result]] = {name: [] for name in sides}
        for seed in options.seeds:
            for name, side in sides.items():
                results[name].append(train(side, algorithm, f"--seed={seed}"))
        rows += table(algorithm, results)
    print(markdown(rows))


if __name__ == "__main__":
    main()
