"""``f110-sb3 tune``."""

import shlex
from argparse import Namespace
from contextlib import closing

from optuna.trial import FrozenTrial

from f110_sb3.commands.common import print_rows
from f110_sb3.config.layers import parse_assignments
from f110_sb3.errors import UserError
from f110_sb3.search.search import DEFAULT_BUDGET
from f110_sb3.tuning import tune
from f110_sb3.tuning.launcher import Launcher
from f110_sb3.tuning.objectives import Measure
from f110_sb3.tuning.study import Study
from f110_sb3.tuning.study_folder import Asked, StudyFolder, defender_study, learner_study

_SHOWN = ("trial", "success_rate", "fresh_success_rate", "cpu_seconds", "fresh_cpu_seconds")


def _set_up(options: Namespace) -> tuple[Study, StudyFolder]:
    overrides = parse_assignments(options.set)
    if options.seed is not None:
        overrides["experiment.seed"] = options.seed
    asked = Asked(
        options.scenario, overrides, options.algo, options.space, options.out, options.storage
    )
    if not options.against:
        if options.budget:
            raise UserError("--budget is for the search that --against ends with")
        return learner_study(asked, options.timesteps, options.seeds, Measure(options.objective))
    if options.timesteps or options.seeds > 1 or options.objective != Measure.WINS:
        raise UserError(
            "--against trains nothing, so --timesteps, --seeds and --objective do not apply"
        )
    return defender_study(asked, options.against, options.allow_plugins)


def _report(trial: FrozenTrial) -> None:
    found = trial.user_attrs
    result = trial.state.name.lower()
    if "success_rate" in found:
        result = f"{found['success_rate']:.1%}"
    if "cpu_seconds" in found:
        result += f", scored as {found['cpu_seconds']:.1f} CPU seconds,"
    seconds = trial.duration.total_seconds() if trial.duration else 0
    line = f"trial {trial.number}: {result} in {seconds:.0f} s {found.get('note', '')}"
    print(line.rstrip(), flush=True)


def run(options: Namespace) -> None:
    study, folder = _set_up(options)
    tune.check_space(study)
    with closing(Launcher(options.workers, options.scheduler)) as launcher:
        study = folder.begin(study)
        count = options.trials or study.space.trials
        print(f"Adding {count} trials to study {study.name}, in {folder.path}", flush=True)
        study.add_trials(count, launcher, _report)
        print("Trying the best again on fresh seeds", flush=True)
        fresh = tune.confirm_finalists(study, options.finalists, launcher)
        finalists = tune.write_results(study, fresh, folder.path)
        print_rows([{key: row[key] for key in _SHOWN if key in row} for row in finalists])
        if options.against:
            print("Searching for failures of each defender", flush=True)
            numbers = [row["trial"] for row in finalists]
            budget = options.budget or DEFAULT_BUDGET
            print_rows(tune.search_defenders(study, numbers, budget, launcher, folder.path))
    best = shlex.quote(str(folder.path / "best.yaml"))
    if options.against:
        print("Wrote best.yaml, trials.csv, search.csv and plots. To attack the best defender:")
        print(f"  f110-sb3 falsify --scenario {best}")
    else:
        print("Wrote best.yaml, trials.csv and plots. To train with the best settings:")
        print(f"  f110-sb3 train --scenario {best}")
