"""Setting a study up from what is asked, and from what its folder holds if it has begun."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.config import paths, trust
from f110_sb3.config.layers import Layer
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.engine.scenario.load import Request, load_request, load_scenario, resolve, start_draft
from f110_sb3.engine.scenario.stored import OtherSettings, StoredScenario, fingerprint_of, store
from f110_sb3.errors import UserError
from f110_sb3.evaluation.controller_argument import controller_draft
from f110_sb3.evaluation.evaluate import is_attack
from f110_sb3.evaluation.matchup import find_zip, open_matchup
from f110_sb3.grading.traffic import DEFAULT_SCENARIO, alone_scenario
from f110_sb3.models.params import check_params
from f110_sb3.store.files import slug, write_text
from f110_sb3.store.fingerprint import Fingerprint, file_digest
from f110_sb3.store.folders import OutputFolder
from f110_sb3.training.run import dry_run, shared_learner
from f110_sb3.tuning.objectives import (
    DefenderObjective,
    LearnerObjective,
    Measure,
    Objective,
    Overrides,
    TrafficObjective,
)
from f110_sb3.tuning.search_space import SearchSpace, load_space, space_around
from f110_sb3.tuning.study import HOW_TO_GO_ON, Study, url_in

_EVALUATIONS = 8
"""The number of evaluations in a trial."""
_RESULTS = (
    *("study.db", "best.yaml", "trials.csv", "trials.md"),
    *("search.csv", "history.png", "importance.png", "proof"),
)
_ANOTHER_NAME = "The trials in --storage are out of date: choose another experiment.name and --out."


@dataclass(frozen=True)
class StudyOptions:
    """The flags that every kind of study takes."""

    scenario: str | None
    overrides: Overrides
    algo: str | None
    space: str | None
    out: Path | None
    storage: str | None


class StudyFolder:
    """A study's folder. It stores the scenario and space, in case the shipped ones change."""

    def __init__(self, options: StudyOptions, scenario: Scenario, tuned: str) -> None:
        """``tuned`` is the learning algorithm, or the defender's driver."""
        self._options = options
        self._tuned = tuned.rpartition(":")[2]
        self.name = f"{slug(scenario.experiment.name)}_{slug(self._tuned)}"
        self.path = options.out or Path("studies") / self.name
        self._stored: StoredScenario | None = None
        if (self.path / "space.yaml").is_file():
            self._stored = StoredScenario.read(self.path / "scenario.yaml")

    def space(self, params: Mapping[str, Any] | None = None) -> SearchSpace:
        """With ``params``, a driver for which we ship no space gets one around those values."""
        if self._options.space is None and self._stored is not None:
            return load_space(str(self.path / "space.yaml"))
        is_shipped = (paths.ZOO / "search_spaces" / f"{self._tuned}.yaml").is_file()
        if self._options.space is None and params is not None and not is_shipped:
            return space_around(params, self._tuned)
        space = load_space(self._options.space or self._tuned)
        trust.allow(space.model_dump())
        return space

    def scenario(self, request: Request, may_change: tuple[str, ...] = ()) -> Scenario:
        stored = self._stored
        if stored is None:
            return request.scenario
        try:
            with trust.command(request.scenario.resolved()):
                trust.announce(self.path)
                scenario = stored.continued(request, may_change)
        except OtherSettings as other:
            raise UserError(f"study '{self.name}': {other}. {HOW_TO_GO_ON}") from other
        stored.warn_of_changes()
        if self._options.storage is None:
            return scenario
        # Workers on other machines have the user's maps, and not this folder's copies.
        return load_scenario(stored.with_original_maps(scenario.resolved()))

    def study(self, objective: Objective, space: SearchSpace) -> Study:
        url = self._options.storage or url_in(self.path)
        return Study(url, self.name, objective, space)

    def begin(self, study: Study) -> Study:
        """Create or join the study, and store what it asks. Returns the study to go on with."""
        own_database = self._options.storage is None
        stored = self._stored
        # Held only for this step: several commands may add trials to one study at once.
        with OutputFolder(self.path, "study", wait=True) as folder:
            joined = study.create(stored.stored_paths if stored and own_database else None)
            was_stale = self._set_stale_trials_aside(folder, study.objective)
            study = study.create() if was_stale else joined
            scenario = store(study.objective.scenario, self.path, stored)
            write_text(self.path / "scenario.yaml", dump_yaml(scenario))
            space = study.space.model_dump(exclude_defaults=True)
            write_text(self.path / "space.yaml", dump_yaml(space))
        return study

    def _set_stale_trials_aside(self, folder: OutputFolder, objective: Objective) -> bool:
        """Move the trials away if a controller, plug-in or zip was edited. Returns whether so."""
        stored = self._stored
        attacker = objective.question["attacker"]
        options = {"--against": attacker}
        fingerprint = fingerprint_of(objective.scenario, options)
        if attacker is not None:
            fingerprint.files[attacker] = file_digest(attacker)
        if stored is not None and self._options.storage is not None:
            for name in fingerprint.changed_files(stored.fingerprint(options)):
                raise UserError(f"study '{self.name}': {name} has changed. {_ANOTHER_NAME}")

        def unrecorded() -> Fingerprint:
            return stored.fingerprint(options) if stored else fingerprint

        results = [self.path / name for name in _RESULTS]
        if notice := folder.resume(fingerprint, results, unrecorded=unrecorded):
            reporter.say(notice)
        return notice is not None


def _budget(overrides: Overrides, timesteps: int | None, space: SearchSpace) -> Overrides:
    if not {"experiment.timesteps", "experiment.episodes"} & overrides.keys():
        timesteps = timesteps or space.timesteps
    if not timesteps:
        return {}
    every = overrides.get("training.eval_every", max(timesteps // _EVALUATIONS, 1))
    return {"experiment.timesteps": timesteps, "training.eval_every": every}


def learner_study(
    options: StudyOptions, timesteps: int | None, seeds: int, measure: Measure
) -> tuple[Study, StudyFolder]:
    source = options.scenario or "gaplock"
    scenario = load_scenario(source, options.overrides, options.algo, check_params)
    folder = StudyFolder(options, scenario, shared_learner(scenario)[0])
    space = folder.space()
    overrides = options.overrides | _budget(options.overrides, timesteps, space)
    scenario = folder.scenario(load_request(source, overrides, options.algo, check_params))
    dry_run(scenario)  # what would fail every trial fails here, once
    return folder.study(LearnerObjective(scenario, seeds, measure), space), folder


def defender_study(
    options: StudyOptions, against: str, allow_plugins: bool
) -> tuple[Study, StudyFolder]:
    """With no scenario, the defender and the map are those that the attacker was trained on."""
    matchup = open_matchup(
        against, options.scenario, options.overrides, options.algo, allow_plugins
    )
    if not is_attack(matchup):
        raise UserError("--against takes a gaplock attacker")
    attacker = str(find_zip(against)) if matchup.policy else against
    objective = DefenderObjective(matchup.scenario, attacker, allow_plugins)
    driver = matchup.scenario.agents[f"car_{objective.cars[0]}"].algorithm
    folder = StudyFolder(options, matchup.scenario, driver)
    written = start_draft(options.scenario or "gaplock")
    written.add_overrides(options.overrides)
    unwritten = Layer(against, matchup.scenario.resolved(), shipped=True)
    request = Request(matchup.scenario, [unwritten, *written.layers])
    scenario = folder.scenario(request, may_change=("experiment.timesteps",))  # nothing trains
    return folder.study(replace(objective, scenario=scenario), folder.space()), folder


def traffic_study(
    options: StudyOptions, controller: str | None, episodes: int
) -> tuple[Study, StudyFolder]:
    """With no scenario, the controller is `ftg` and the track is that of `stress`."""
    named = {"experiment": {"name": "traffic"}} | DEFAULT_SCENARIO
    draft, own_layers = controller_draft(controller, options.scenario or named, options.overrides)
    scenario = resolve(draft, own_layers)
    defender = alone_scenario(scenario).agents["car_1"]
    folder = StudyFolder(options, scenario, defender.algorithm)
    scenario = folder.scenario(Request(scenario, draft.layers), ("experiment.timesteps",))
    return folder.study(TrafficObjective(scenario, episodes), folder.space(defender.params)), folder
