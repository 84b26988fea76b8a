"""``f110-sb3 tune``."""

import shlex
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from optuna.trial import FrozenTrial

from f110_sb3.commands.common import print_rows
from f110_sb3.config import gate
from f110_sb3.config.layers import parse_assignments
from f110_sb3.config.paths import slug
from f110_sb3.errors import UserError
from f110_sb3.evaluation.evaluate import is_attack
from f110_sb3.evaluation.matchup import find_zip, open_matchup
from f110_sb3.models.params import check_params
from f110_sb3.scenario.load import load_scenario
from f110_sb3.training import database, tune
from f110_sb3.training.launcher import Launcher
from f110_sb3.training.objectives import (
    DefenderObjective,
    LearnerObjective,
    Measure,
    Objective,
    Overrides,
)
from f110_sb3.training.search_space import SearchSpace, load_space
from f110_sb3.training.study import Study
from f110_sb3.training.train import Run, shared_learner

_EVALUATIONS = 8
_SHOWN = ("trial", "success_rate", "fresh_success_rate", "cpu_seconds", "fresh_cpu_seconds")


class _Request(NamedTuple):
    objective: Objective
    space: SearchSpace
    tuned: str
    """The name of the algorithm or driver."""


def _learner(options: Namespace, overrides: Overrides) -> _Request:
    scenario = load_scenario(options.scenario or "gaplock", overrides, options.algo, check_params)
    algorithm = shared_learner(scenario)[0].rpartition(":")[2]
    space = load_space(options.space or algorithm)
    steps = options.timesteps
    if not {"experiment.timesteps", "experiment.episodes"} & overrides.keys():
        steps = steps or space.timesteps
    if steps:
        every = overrides.get("training.eval_every", max(steps // _EVALUATIONS, 1))
        budget = {"experiment.timesteps": steps, "training.eval_every": every}
        scenario = load_scenario(scenario, budget)
    Run(scenario).env.close()  # what would fail every trial fails here, once
    objective = LearnerObjective(scenario, options.seeds, Measure(options.objective))
    return _Request(objective, space, algorithm)


def _defender(options: Namespace, overrides: Overrides) -> _Request:
    if options.timesteps or options.seeds > 1 or options.objective != Measure.WINS:
        raise UserError(
            "--against trains nothing, so --timesteps, --seeds and --objective do not apply"
        )
    matchup = open_matchup(
        options.against, options.scenario, overrides, options.algo, options.allow_plugins
    )
    if not is_attack(matchup):
        raise UserError("--against takes a gaplock attacker")
    attacker = str(find_zip(options.against)) if matchup.policy else options.against
    objective = DefenderObjective(matchup.scenario, attacker, options.allow_plugins)
    driver = matchup.scenario.agents[f"car_{objective.cars[0]}"].algorithm.rpartition(":")[2]
    space = load_space(options.space or driver)
    gate.vouch(space.model_dump())
    return _Request(objective, space, driver)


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
    overrides = parse_assignments(options.set)
    if options.seed is not None:
        overrides["experiment.seed"] = options.seed
    ask = _defender if options.against else _learner
    objective, space, tuned = ask(options, overrides)
    name = f"{slug(objective.scenario.experiment.name)}_{slug(tuned)}"
    folder = options.out or Path("studies") / name
    study = Study(options.storage or database.url_in(folder), name, objective, space)
    tune.check_space(study)
    with closing(Launcher(options.workers, options.scheduler)) as launcher:
        folder.mkdir(parents=True, exist_ok=True)
        study = study.create()
        tune.write_question(study, folder)
        count = options.trials or space.trials
        print(f"Adding {count} trials to study {name}, in {folder}", flush=True)
        study.add_trials(count, launcher, _report)
        print("Trying the best again on fresh seeds", flush=True)
        fresh = tune.confirm_finalists(study, options.finalists, launcher)
    finalists = tune.write_results(study, fresh, folder)
    print_rows([{key: row[key] for key in _SHOWN if key in row} for row in finalists])
    print("Wrote best.yaml, trials.csv and plots. To train with the best settings:")
    print(f"  f110-sb3 train --scenario {shlex.quote(str(folder / 'best.yaml'))}")
