"""``f110-sb3 tune``."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from optuna.trial import FrozenTrial

from f110_sb3.commands.common import print_rows
from f110_sb3.config.layers import parse_assignments
from f110_sb3.config.paths import slug
from f110_sb3.errors import UserError
from f110_sb3.evaluation.evaluate import is_attack
from f110_sb3.evaluation.matchup import find_zip, open_matchup
from f110_sb3.models.params import check_params
from f110_sb3.scenario.load import load_scenario
from f110_sb3.training import tune
from f110_sb3.training.launcher import Launcher
from f110_sb3.training.objectives import DefenderObjective, LearnerObjective, Objective
from f110_sb3.training.search_space import SearchSpace, load_space
from f110_sb3.training.study import Study
from f110_sb3.training.train import Run, shared_learner

_EVALUATIONS = 8


def _learner(
    options: Namespace, overrides: dict[str, object]
) -> tuple[Objective, SearchSpace, str]:
    scenario = load_scenario(options.scenario, overrides, options.algo, check_params)
    algorithm = shared_learner(scenario)[0].rpartition(":")[2]
    space = load_space(options.space or algorithm)
    own_budget = {"experiment.timesteps", "experiment.episodes"} & overrides.keys()
    if steps := options.timesteps or (None if own_budget else space.timesteps):
        every = overrides.get("training.eval_every", max(steps // _EVALUATIONS, 1))
        scenario = load_scenario(
            scenario, {"experiment.timesteps": steps, "training.eval_every": every}
        )
    Run(scenario).env.close()  # what would fail every trial fails here, once
    return LearnerObjective(scenario, options.seeds), space, algorithm


def _defender(
    options: Namespace, overrides: dict[str, object]
) -> tuple[Objective, SearchSpace, str]:
    if options.timesteps or options.seeds > 1:
        raise UserError("--against trains nothing, so --timesteps and --seeds do not apply")
    matchup = open_matchup(
        options.against, options.scenario, overrides, options.algo, options.allow_plugins
    )
    if not is_attack(matchup):
        raise UserError("--against takes a gaplock attacker")
    attacker = str(find_zip(options.against)) if matchup.policy else options.against
    objective = DefenderObjective(matchup.scenario, attacker, options.allow_plugins)
    driver = matchup.scenario.agents[f"car_{objective.cars[0]}"].algorithm.rpartition(":")[2]
    return objective, load_space(options.space or driver), driver


def _report(trial: FrozenTrial) -> None:
    rate, note = trial.user_attrs.get("success_rate"), trial.user_attrs.get("note", "")
    result = trial.state.name.lower() if rate is None else f"{rate:.1%}"
    seconds = trial.duration.total_seconds() if trial.duration else 0
    print(f"trial {trial.number}: {result} in {seconds:.0f} s {note}".rstrip(), flush=True)


def run(options: Namespace) -> None:
    overrides = parse_assignments(options.set)
    if options.seed is not None:
        overrides["experiment.seed"] = options.seed
    objective, space, tuned = (_defender if options.against else _learner)(options, overrides)
    name = f"{slug(objective.scenario.experiment.name)}_{slug(tuned)}"
    folder = options.out or Path("studies") / name
    study = Study(
        options.storage or f"sqlite:///{folder.absolute() / 'study.db'}", name, objective, space
    )
    tune.check_space(study)
    with closing(Launcher(options.workers, options.scheduler)) as launcher:
        folder.mkdir(parents=True, exist_ok=True)
        study.create()
        tune.write_question(study, folder)
        count = options.trials or space.trials
        print(f"Adding {count} trials to study {name}, in {folder}", flush=True)
        study.add_trials(count, launcher, _report)
        print("Trying the best again on fresh seeds", flush=True)
        fresh = tune.confirm_finalists(study, options.finalists, launcher)
    shown = ("trial", "success_rate", "fresh_success_rate")
    print_rows(
        [{key: row[key] for key in shown} for row in tune.write_results(study, fresh, folder)]
    )
    print("Wrote best.yaml, trials.csv and plots. To train with the best settings:")
    print(f"  f110-sb3 train --scenario {folder / 'best.yaml'}")
