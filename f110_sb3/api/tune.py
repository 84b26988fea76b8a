"""``tune``: search for better settings of a learner or of a scripted defender, with Optuna."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter
from f110_sb3.api.options import (
    CALLS,
    TRAINING_SEED,
    AlgoOption,
    Choice,
    CountOption,
    MapOption,
    OutOption,
    OverridesOption,
    PathLike,
    SchedulerOption,
    Text,
    Whole,
    WorkersOption,
    at_most_one,
    verb,
)
from f110_sb3.config.command_line import command_line
from f110_sb3.errors import UserError
from f110_sb3.search import DEFAULT_BUDGET

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

    from f110_sb3.grading.scorecard import Scorecard

_SHOWN = ("trial", "success_rate", "fresh_success_rate", "cpu_seconds", "fresh_cpu_seconds")


@dataclass(frozen=True)
class Tuning:
    folder: Path
    finalists: Sequence[Mapping[str, object]]
    """Their rows of trials.csv, best first."""
    searches: Sequence[Mapping[str, object]]
    """The rows of search.csv. Empty unless a defender was tuned against an attacker."""
    proof: "Scorecard | None" = None
    """Against traffic: the grade of the best settings, compared with the given ones."""

    @property
    def best(self) -> Path:
        """A scenario file with the best settings."""
        return self.folder / "best.yaml"


def _show(result: Tuning) -> None:
    from f110_sb3.evaluation.tables import print_rows

    print_rows([{key: row[key] for key in _SHOWN if key in row} for row in result.finalists])
    if result.proof:
        from f110_sb3.grading.report import scorecard_lines

        print("\n".join(scorecard_lines(result.proof)))
        if result.proof.comparison and result.proof.comparison.verdict != "better":
            print(
                "Tuning gained nothing that fresh seeds confirm. Keep the settings that you have."
            )
        print(f"Wrote {result.best}, trials.csv, plots, and the grade in {result.proof.folder}.")
    elif result.searches:
        print_rows(result.searches)
        print("Wrote best.yaml, trials.csv, search.csv and plots. To attack the best defender:")
        print(f"  {command_line('falsify', scenario=result.best)}")
    elif not result.finalists[0]["fresh_success_rate"]:
        print("Wrote best.yaml, trials.csv and plots. No finalist won a fresh episode.")
    else:
        print("Wrote best.yaml, trials.csv and plots. To train with the best settings:")
        print(f"  {command_line('train', scenario=result.best)}")


def _report(trial: "FrozenTrial") -> None:
    found = trial.user_attrs
    result = trial.state.name.lower()
    if "success_rate" in found:
        result = f"{found['success_rate']:.1%}"
    if "cpu_seconds" in found:
        result += f", scored as {found['cpu_seconds']:.1f} CPU seconds,"
    seconds = trial.duration.total_seconds() if trial.duration else 0
    line = f"trial {trial.number}: {result} in {seconds:.0f} s {found.get('note', '')}"
    reporter.say(line.rstrip())


@verb(_show, uses_torch=True)
def tune(
    scenario: Annotated[PathLike | None, Text("NAME_OR_FILE")] = None,
    *,
    controller: Annotated[PathLike | None, Text("CONTROLLER", positional=True)] = None,
    map: MapOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    objective: Annotated[str, Choice(("wins", "time"))] = "wins",
    trials: CountOption = None,
    timesteps: CountOption = None,
    space: Annotated[PathLike | None, Text("NAME_OR_FILE")] = None,
    seeds: Annotated[int, Whole(1, 100)] = 1,
    finalists: Annotated[int, Whole(1, 100)] = 3,
    seed: Annotated[int | None, TRAINING_SEED] = None,
    against: Annotated[PathLike | None, Text("POLICY")] = None,
    budget: Annotated[int | None, CALLS] = None,
    episodes: Annotated[int | None, Whole(1, 100_000)] = None,
    storage: Annotated[str | None, Text("URL")] = None,
    allow_plugins: bool = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> Tuning:
    """Search for better settings, with Optuna.

    The first trial keeps the scenario's own settings. Running it again adds trials to the study.

    Args:
        scenario: A file or a built-in name. By default, ``gaplock``.
        controller: With ``--against traffic``, the controller to tune, as for ``stress``.
        map: Replaces the scenario's map.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm to tune.
        objective: The best rate of wins, or the fewest CPU seconds to 95% of them.
        trials: How many trials to add. By default, the search space says.
        timesteps: Decisions for each trial. By default, the search space says.
        space: A search space. By default, the algorithm's.
        seeds: Training seeds for each trial.
        finalists: How many of the best trials to try again on fresh seeds.
        seed: Seeds the sampler and the trials.
        against: Tune the scripted defender against this attacker, or ``traffic`` for the fewest
            crashes at its pace.
        budget: When a defender is tuned, its calls for each start of the final search. By default,
            as for ``falsify``.
        episodes: Against traffic, the episodes of the final comparison, by default 1000. A trial
            gets half as many.
        storage: A database URL. By default, SQLite in the folder.
        allow_plugins: Run the code that the attacker's zip names.
        workers: Local processes. By default, up to 2.
        scheduler: A Dask scheduler to send the work to, in place of local processes.
        out: The study's folder. By default, one under ``studies/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.evaluation.controller_argument import with_map
    from f110_sb3.tuning import tune as tuning
    from f110_sb3.tuning.launcher import Launcher
    from f110_sb3.tuning.objectives import Measure
    from f110_sb3.tuning.study_folder import (
        StudyOptions,
        defender_study,
        learner_study,
        traffic_study,
    )

    at_most_one(workers=workers, scheduler=scheduler)
    changes = with_map(overrides, map)
    if seed is not None:
        changes["experiment.seed"] = seed
    source = None if scenario is None else os.fspath(scenario)
    space_name = None if space is None else os.fspath(space)
    options = StudyOptions(
        source, changes, algo, space_name, None if out is None else Path(out), storage
    )
    in_traffic = against == "traffic"
    if against and (timesteps or seeds > 1 or objective != Measure.WINS):
        raise UserError(
            "--against trains nothing, so --timesteps, --seeds and --objective do not apply"
        )
    if in_traffic:
        if budget or algo:
            raise UserError(
                "--against traffic has no attacker, so --algo and --budget do not apply"
            )
        named = None if controller is None else os.fspath(controller)
        study, folder = traffic_study(options, named, episodes or 1000)
    elif controller or episodes:
        raise UserError("CONTROLLER and --episodes are for --against traffic")
    elif against:
        study, folder = defender_study(options, os.fspath(against), allow_plugins)
    elif budget:
        raise UserError("--budget is for the search that --against ends with")
    else:
        study, folder = learner_study(options, timesteps, seeds, Measure(objective))
    tuning.check_space(study)

    with closing(Launcher(workers, scheduler)) as launcher:
        study = folder.begin(study)
        count = trials or study.space.trials
        reporter.say(f"Adding {count} trials to study {study.name}, in {folder.path}")
        study.add_trials(count, launcher, _report)
        reporter.say("Trying the best again on fresh seeds")
        fresh = tuning.confirm_finalists(study, finalists, launcher)
        rows = tuning.write_results(study, fresh, folder.path)
        if in_traffic:
            reporter.say("Comparing the best with the given settings, on unseen seeds")
            return Tuning(folder.path, rows, [], tuning.prove(study, rows[0]["trial"], folder.path))
        searches = []
        if against:
            reporter.say("Searching for failures of each defender")
            numbers = [row["trial"] for row in rows]
            calls = budget or DEFAULT_BUDGET
            searches = tuning.search_defenders(study, numbers, calls, launcher, folder.path)
    return Tuning(folder.path, rows, searches)
