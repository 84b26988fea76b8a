"""``grid``: train every scenario with every algorithm and seed."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter
from f110_sb3.api.options import (
    TRAINING_SEED,
    CountOption,
    OverridesOption,
    PathLike,
    SchedulerOption,
    Several,
    Text,
    WorkersOption,
    as_list,
    at_most_one,
    verb,
)
from f110_sb3.config.command_line import command_line
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.training.run_folder import TrainedRun


@dataclass(frozen=True)
class Grid:
    folder: Path
    runs: "list[TrainedRun]"
    """By scenario, then algorithm, then seed."""


def _show(result: Grid) -> None:
    print(f"Compare them with: {command_line('compare', result.folder)}")


@verb(_show, uses_torch=True)
def grid(
    scenario: Annotated[PathLike | Sequence[PathLike], Several(Text("NAME_OR_FILE"))] = "gaplock",
    *,
    overrides: OverridesOption = None,
    algo: Annotated[str | Sequence[str] | None, Several(Text("ALGO"))] = None,
    seeds: Annotated[int | Sequence[int], Several(TRAINING_SEED, last_wins=True)] = (0, 1, 2),
    timesteps: CountOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    out: Annotated[PathLike, Text("PATH")] = "runs/grid",
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> Grid:
    """Train every scenario with every algorithm and seed.

    Running it again continues the runs that have not finished.

    Args:
        scenario: Files or built-in names.
        overrides: Changes to every scenario, by dotted key.
        algo: Algorithms, as for ``train``. By default, each scenario's own.
        seeds: Training seeds.
        timesteps: Decisions for each run.
        workers: Local processes. By default, up to 2.
        scheduler: A Dask scheduler to send the work to, in place of local processes.
        out: The folder that holds the runs.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.tuning.grid import plan, set_stale_runs_aside, train_one
    from f110_sb3.tuning.launcher import Launcher

    at_most_one(workers=workers, scheduler=scheduler)
    changes = dict(overrides or {})
    if timesteps:
        changes["experiment.timesteps"] = timesteps
    sources = [os.fspath(source) for source in as_list(scenario)]
    arguments = (sources, as_list(algo), as_list(seeds), changes, Path(out))
    planned = plan(*arguments)
    if set_stale_runs_aside(planned, Path(out)):
        planned = plan(*arguments)  # the first plan names the maps that those runs kept
    reporter.say(f"Training {len(planned)} runs in {out}. The same command continues them.")
    jobs = [(task, folder) for folder, task in planned.items()]
    runs, failures = {}, []
    with closing(Launcher(workers, scheduler)) as launcher:
        for index, run in launcher.run(train_one, jobs):
            if isinstance(run, UserError):
                failures.append(str(run))
            else:
                runs[index] = run
                figures = f"best evaluation {run.best_rate:.1%}, {run.seconds:.0f} s"
                reporter.say(f"{run.folder.name}: {figures}")
    if failures:
        raise UserError("\n".join(failures))
    return Grid(Path(out), [runs[index] for index in sorted(runs)])
