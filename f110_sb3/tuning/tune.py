"""Before and after a study's trials: checking the space, confirming the best, writing results."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation import figures, tables
from f110_sb3.grading.scorecard import Scorecard
from f110_sb3.search.breakage import Breakage, breakage
from f110_sb3.seeds import UNSEEN
from f110_sb3.store.files import write_text
from f110_sb3.tuning.grid import ONE_THREAD
from f110_sb3.tuning.harden import SEARCHED_STARTS
from f110_sb3.tuning.launcher import Launcher
from f110_sb3.tuning.objectives import (
    FRESH_SEEDS,
    Objective,
    Overrides,
    Score,
    TrafficObjective,
    mean_score,
)
from f110_sb3.tuning.study import Study


def check_space(study: Study) -> None:
    """Refuse a space that names an unknown key or an illegal value, before any trial runs."""
    for key, dimension in study.space.parameters.items():
        for value in dimension.extremes():
            try:
                study.objective.apply(study.overrides({key: value}))
            except UserError as error:
                raise UserError(f"the search space's {key}: {error}") from error


def _confirm(objective: Objective, overrides: Overrides, seed: int) -> Score:
    try:
        return objective.confirm(overrides, seed)
    except UserError as error:
        warn(f"a finalist failed on a fresh seed, which counts as 0: {error}")
        return objective.failure


def confirm_finalists(study: Study, count: int, launcher: Launcher) -> dict[int, Score]:
    """The fresh score of each of the best trials. A trial's own score flatters it."""
    trials = study.open().trials
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        notes = [trial.user_attrs["note"] for trial in trials if "note" in trial.user_attrs]
        raise UserError(
            f"no trial has finished. {notes[-1] if notes else 'Add more with --trials.'}"
        )
    best = sorted(complete, key=lambda trial: -(trial.value or 0.0))[:count]
    runs = [(trial, seed) for trial in best for seed in study.objective.final_seeds]
    jobs = [(study.objective, study.overrides(trial.params), seed) for trial, seed in runs]
    scores: dict[int, list[Score]] = {trial.number: [] for trial in best}
    for index, score in launcher.run(_confirm, jobs):
        scores[runs[index][0].number].append(score)
    return {number: mean_score(found) for number, found in scores.items()}


def _search(objective: Objective, overrides: Overrides, budget: int) -> Breakage:
    scenario = objective.apply(overrides | ONE_THREAD)
    return breakage(scenario, FRESH_SEEDS[:SEARCHED_STARTS], budget)


def search_defenders(
    study: Study, numbers: list[int], budget: int, launcher: Launcher, folder: Path
) -> list[dict[str, Any]]:
    """Search afresh for failures of the defender as given, and as each of these trials set it.

    Surviving one frozen attacker may only mean that its one trick no longer works. Writes and
    returns the table.
    """
    trials = study.open().trials
    defenders: dict[str, Overrides] = {"as given": {}}
    defenders |= {f"trial {number}": study.overrides(trials[number].params) for number in numbers}
    jobs = [(study.objective, overrides, budget) for overrides in defenders.values()]
    results = dict(launcher.run(_search, jobs))
    rows = [
        {
            "defender": name,
            "starts_searched": results[index].starts,
            "starts_broken": results[index].broken,
            "starts_failed_alone": results[index].fails_alone,
            "median_calls": results[index].median_calls,
        }
        for index, name in enumerate(defenders)
    ]
    write_text(folder / "search.csv", tables.as_csv(rows))
    return rows


def prove(study: Study, number: int, folder: Path) -> Scorecard:
    """Compare a trial with the controller as given, as `stress` does, on unseen seeds."""
    objective = study.objective
    assert isinstance(objective, TrafficObjective)
    tuned = study.overrides(study.open().trials[number].params)
    new, old = (objective.grader(keys, objective.episodes, UNSEEN) for keys in (tuned, {}))
    return new.grade_in(folder / "proof", old, restart=True)


def _is_timed(fresh: dict[int, Score]) -> bool:
    return any(score.cpu_seconds is not None for score in fresh.values())


def _row(study: Study, trial: FrozenTrial, fresh: dict[int, Score]) -> dict[str, Any]:
    again = fresh.get(trial.number)
    times = {}
    if _is_timed(fresh):
        times["cpu_seconds"] = trial.user_attrs.get("cpu_seconds")
        times["fresh_cpu_seconds"] = again and again.cpu_seconds
    return {
        "trial": trial.number,
        "state": trial.state.name.lower(),
        "success_rate": tables.share(trial.user_attrs.get("success_rate")),
        "fresh_success_rate": again and tables.share(again.success_rate),
        **times,
        "seconds": round(trial.duration.total_seconds()) if trial.duration else None,
        **study.values_of(trial),
        "note": trial.user_attrs.get("note"),
    }


def _plot_history(trials: list[FrozenTrial], timed: bool, path: Path) -> None:
    """The value of a timed trial is its seconds, negated."""
    figure, (axes,) = figures.panels(1, 1, 7, 4)
    for state, marker in ((TrialState.COMPLETE, "o"), (TrialState.PRUNED, "x")):
        shown = [trial for trial in trials if trial.state == state and trial.value is not None]
        numbers = [trial.number for trial in shown]
        values = np.array([trial.value for trial in shown])
        axes.plot(numbers, abs(values), marker, label=state.name.lower())
        if state == TrialState.COMPLETE:
            best = abs(np.maximum.accumulate(values))
            axes.step(numbers, best, where="post", color="0.5", label="best")
    if timed:
        axes.set(xlabel="trial", ylabel="CPU seconds to the target", yscale="log")
    else:
        axes.set(xlabel="trial", ylabel="success rate", ylim=(-0.03, 1.03))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    figures.save(figure, path)


def _plot_importance(study: optuna.Study, keys: list[str], path: Path) -> None:
    figure, (axes,) = figures.panels(1, 1, 8, 4)
    values = {t.value for t in study.get_trials(False, [TrialState.COMPLETE]) if t.params}
    if len(values) > 1:
        with warnings.catch_warnings(action="ignore"):  # Optuna's notes on small studies
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            shares = optuna.importance.get_param_importances(
                study, evaluator=evaluator, params=keys
            )
        axes.barh([figures.plain(key) for key in shares][::-1], list(shares.values())[::-1])
        axes.set_xlabel("importance (PED-ANOVA)")
    else:
        axes.text(0.5, 0.5, "Importance needs finished trials with different scores.", ha="center")
        axes.axis("off")
    figures.save(figure, path)


def write_results(study: Study, fresh: dict[int, Score], folder: Path) -> list[dict[str, Any]]:
    """Write best.yaml, the table and the plots. Returns the finalists' rows, best first."""
    opened = study.open()
    trials = opened.trials
    ranked = sorted(fresh, key=lambda number: -fresh[number].value)
    if not fresh[ranked[0]].success_rate:
        warn(
            f"the best trial, {ranked[0]}, scores 0% on fresh seeds, so best.yaml is not known to "
            "be good. Give each trial more --timesteps, add --trials, or change the --space."
        )
    best = study.objective.apply(study.overrides(trials[ranked[0]].params))
    heading = f"# Trial {ranked[0]} of study {study.name}.\n"
    write_text(folder / "best.yaml", heading + dump_yaml(best.resolved()))
    rows = [_row(study, trial, fresh) for trial in trials]
    write_text(folder / "trials.csv", tables.as_csv(rows))
    write_text(folder / "trials.md", tables.markdown(rows))
    _plot_history(trials, _is_timed(fresh), folder / "history.png")
    _plot_importance(opened, list(study.space.parameters), folder / "importance.png")
    return [rows[number] for number in ranked]
