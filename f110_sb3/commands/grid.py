"""``f110-sb3 grid``."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from f110_sb3.config.layers import parse_assignments
from f110_sb3.errors import UserError
from f110_sb3.tuning import grid
from f110_sb3.tuning.launcher import Launcher


def run(options: Namespace) -> None:
    out = options.out or Path("runs/grid")
    overrides = parse_assignments(options.set)
    if options.timesteps:
        overrides["experiment.timesteps"] = options.timesteps
    sources = options.scenario or ["gaplock"]
    runs = grid.plan(sources, options.algo or [None], options.seeds, overrides, out)
    print(f"Training {len(runs)} runs in {out}. The same command continues them.", flush=True)
    jobs = [(scenario, folder) for folder, scenario in runs.items()]
    failures = []
    with closing(Launcher(options.workers, options.scheduler)) as launcher:
        for _, result in launcher.run(grid.train_one, jobs):
            if isinstance(result, UserError):
                failures.append(str(result))
            else:
                figures = f"best evaluation {result.best_rate:.1%}, {result.seconds:.0f} s"
                print(f"{result.folder.name}: {figures}", flush=True)
    if failures:
        raise UserError("\n".join(failures))
    print(f"Compare them with: f110-sb3 compare {out}")
