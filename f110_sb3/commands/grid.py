"""``f110-sb3 grid``."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from f110_sb3.config.layers import parse_assignments
from f110_sb3.errors import UserError
from f110_sb3.training import grid
from f110_sb3.training.launcher import Launcher


def run(options: Namespace) -> None:
    out, overrides = options.out or Path("runs/grid"), parse_assignments(options.set)
    if options.timesteps:
        overrides["experiment.timesteps"] = options.timesteps
    sources, algorithms = options.scenario or ["gaplock"], options.algo or [None]
    runs = grid.plan(sources, algorithms, options.seeds, overrides, out)
    print(f"Training {len(runs)} runs in {out}. The same command continues them.", flush=True)
    jobs, failures = [(scenario, folder) for folder, scenario in runs.items()], []
    with closing(Launcher(options.workers, options.scheduler)) as launcher:
        for index, record in launcher.run(grid.train_one, jobs):
            name = jobs[index][1].name
            if record["status"] == "failed":
                failures.append(f"{name}: {record['error']}")
            else:
                best = max(rate for _, rate in record["evaluations"])
                print(f"{name}: best evaluation {best:.1%}, {record['seconds']:.0f} s", flush=True)
    if failures:
        raise UserError("\n".join(failures))
    print(f"Compare them with: f110-sb3 compare {out}")
