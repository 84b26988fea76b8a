"""The CPU time of whole commands on your controllers, beside that of another installation."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

THIS_PROGRAM = Path(sys.executable).with_name("f110-sb3")


class Cost(NamedTuple):
    seconds: float
    """User and system time, of the command and of all its workers."""
    calls: int | None
    """Those that a search made. Two releases can finish the same starts after different numbers."""


def _falsify(options: argparse.Namespace) -> list[str]:
    size = ["--episodes", str(options.starts), "--budget", str(options.budget)]
    return ["falsify", *size, "--no-verdicts", "--out", "out"]


def _train(options: argparse.Namespace) -> list[str]:
    """The stand-in for `attack`, which stops by the clock and so has no fixed amount of work."""
    settings = [
        "training.n_envs=64",
        "agents.car_0.params={n_steps: 64, batch_size: 512, n_epochs: 4}",
        f"training.eval_every={options.steps}",
        f"training.eval_episodes={options.episodes}",
        "environment.max_steps=1000",
    ]
    flags = [word for setting in settings for word in ("--set", setting)]
    return ["train", "--algo", "ppo", "--timesteps", str(options.steps), "--out", "out", *flags]


JOBS = {"falsify": _falsify, "train": _train}


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: Path, arguments: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        began = _children_seconds()
        run = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
        seconds = _children_seconds() - began
        if run.returncode:
            sys.exit(f"{program} {' '.join(arguments)} failed:\n{run.stderr}")
        if arguments[0] != "falsify":
            return Cost(seconds, None)
        report = json.loads(Path(folder, "out", "falsify.json").read_text())
        return Cost(seconds, sum(row["spent"] for row in report["rows"]))


def _describe(cost: Cost) -> str:
    return f"{cost.seconds:.1f}" + (f" for {cost.calls:,} calls" if cost.calls else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("other", type=Path, help="the f110-sb3 program to compare with")
    parser.add_argument("scenarios", type=Path, nargs="+", help="each with a controller as car_1")
    parser.add_argument("--starts", type=int, default=8, help="of a search")
    parser.add_argument("--budget", type=int, default=3000, help="calls for each start")
    parser.add_argument("--steps", type=int, default=16384, help="of training")
    parser.add_argument("--episodes", type=int, default=32, help="of each evaluation in training")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each, taken in turn")
    options = parser.parse_args()
    print("| Scenario | The other, CPU s | This, CPU s | Ratio | Ratio for each call |")
    print("| --- | --- | --- | --- | --- |")
    programs = (options.other.absolute(), THIS_PROGRAM)
    for scenario in options.scenarios:
        arguments = [*JOBS[options.job](options), "--scenario", str(scenario.absolute())]
        rounds = [[measure(one, arguments) for one in programs] for _ in range(options.rounds)]
        # Cold caches and other programs only add time, so the least is the truest.
        other, this = map(min, zip(*rounds, strict=True))
        ratio = this.seconds / other.seconds
        per_call = f"{ratio * other.calls / this.calls:.2f}" if other.calls and this.calls else ""
        cells = [scenario.stem, _describe(other), _describe(this), f"{ratio:.2f}", per_call]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
