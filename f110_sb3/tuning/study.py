"""An Optuna study that many workers share through a database, and that outlives any of them."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.exceptions import ExperimentalWarning, StorageInternalError, UpdateFinishedTrialError
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from optuna.trial import FrozenTrial, TrialState

from f110_sb3.config.origin import StoredPaths
from f110_sb3.config.trees import flatten
from f110_sb3.errors import UserError, import_extra, warn
from f110_sb3.store.versions import SCENARIO, STUDY
from f110_sb3.tuning.launcher import ATTEMPTS, Launcher
from f110_sb3.tuning.objectives import LearnerObjective, Measure, Objective, Overrides
from f110_sb3.tuning.search_space import SearchSpace

HOW_TO_GO_ON = (
    "Its trials would not be comparable, so choose another --out, or another experiment.name with "
    "--storage. To continue it as it was, give its folder's scenario.yaml as --scenario."
)
_STARTUP_TRIALS = 6
AS_GIVEN = "as_given"
"""The attribute of the trial that changes no setting, so that the others have one to beat."""
HEARTBEAT_SECONDS = 1
GRACE_SECONDS = 12
"""A trial with no heartbeat for this long counts as dead, and is run again."""


class Database(RDBStorage):
    def record_heartbeat(self, trial_id: int) -> None:
        """Optuna's heartbeat thread would end at its first error, and the trial then seem dead."""
        try:
            super().record_heartbeat(trial_id)
        except (sqlalchemy.exc.SQLAlchemyError, StorageInternalError) as error:
            warn(f"a trial's heartbeat did not reach the database ({_reason(error)})")


def _reason(error: Exception) -> str:
    return str(getattr(error, "orig", error)).strip().split("\n")[0]


def url_in(folder: Path) -> str:
    """The URL of the folder's own database, whatever characters the path holds."""
    path = folder.absolute() / "study.db"
    return sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()


def connect(url: str) -> Database:
    """Open a study's database. Every worker calls this, so it also silences Optuna's own log."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", ExperimentalWarning)
    if url.startswith(("postgresql://", "postgres://")):
        import_extra("psycopg", "postgres")
        url = "postgresql+psycopg://" + url.partition("://")[2]
    try:
        return Database(
            url,
            engine_kwargs={"connect_args": {"timeout": 60}} if url.startswith("sqlite") else {},
            heartbeat_interval=HEARTBEAT_SECONDS,
            grace_period=GRACE_SECONDS,
            heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(ATTEMPTS),
        )
    except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
        raise UserError(f"--storage: cannot open the database ({_reason(error)})") from error


def _started(trials: list[FrozenTrial]) -> int:
    """Trials begun, not counting the second attempts of killed ones."""
    firsts = [t for t in trials if RetryHeartbeatStaleTrialCallback.retried_trial_number(t) is None]
    return len(firsts) - _count(firsts, TrialState.WAITING)


def _to_run(trials: list[FrozenTrial], wanted: int) -> int:
    """How many trials must still be run, if ``wanted`` are to have been begun."""
    retried = RetryHeartbeatStaleTrialCallback.retried_trial_number
    retries = [trial for trial in trials if retried(trial) is not None]
    return max(wanted - _started(trials), 0) + _count(retries, TrialState.WAITING)


def _count(trials: list[FrozenTrial], state: TrialState) -> int:
    return sum(trial.state == state for trial in trials)


@dataclass(frozen=True)
class Study:
    """A study and its database. It is plain data, so that it can be sent to a worker."""

    url: str
    name: str
    objective: Objective
    space: SearchSpace

    @property
    def question(self) -> dict[str, Any]:
        """All that must stay the same for trials to be comparable, by dotted key."""
        space = {"space": self.space.model_dump(mode="json")["parameters"]}
        return flatten(space | self.objective.question | self.objective.scenario.resolved())

    def create(self, folder: StoredPaths | None = None) -> "Study":
        """Create or join the study. Only the parent may: processes that race to create one crash.

        ``folder`` is given if the scenario has been checked against that of the study's own
        folder, which may have moved. Returns the study to go on with.
        """
        study = optuna.create_study(
            storage=connect(self.url),
            study_name=self.name,
            direction="maximize",
            load_if_exists=True,
        )
        if "f110_sb3" not in study.user_attrs:
            study.set_user_attr("f110_sb3", STUDY.stamped({"question": self.question}))
            study.enqueue_trial({}, {AS_GIVEN: True, "note": "the settings as given"})
        before = STUDY.upgrade(study.user_attrs["f110_sb3"], f"study '{self.name}'")["question"]
        if isinstance(self.objective, LearnerObjective):
            before = {"objective": Measure.SUCCESS.value} | before
        stored = {key: before.get(key) for key in ("version", "resolved")}
        kind = {key: before.get(f"environment.{key}") for key in ("id", "task")}
        before |= flatten(SCENARIO.upgrade(stored | {"environment": kind}, f"study '{self.name}'"))
        if folder is not None:
            own = ("space.", *self.objective.question)
            before = {key: value for key, value in before.items() if key.startswith(own)}
            if before["attacker"] is not None:
                before["attacker"] = folder.find_file(before["attacker"])
        joined = self._scored_as(before)
        joined._require_same(before)
        return joined

    def _scored_as(self, before: dict[str, Any]) -> "Study":
        """A study that began by counting all wins goes on doing so."""
        objective = self.objective
        if not isinstance(objective, LearnerObjective) or objective.measure is not Measure.WINS:
            return self
        if before["objective"] != Measure.SUCCESS:
            return self
        warn(f"study '{self.name}' began by counting all wins, strict or not, and goes on so")
        return replace(self, objective=replace(objective, measure=Measure.SUCCESS))

    def _require_same(self, before: dict[str, Any]) -> None:
        now = self.question
        # A key that a later release adds is no change. A dimension of the space is.
        for key in [*before, *(key for key in now if key.startswith("space."))]:
            if before.get(key) != now.get(key):
                raise UserError(
                    f"study '{self.name}' began with {key} {before.get(key)}, not {now.get(key)}. "
                    f"{HOW_TO_GO_ON}"
                )

    def open(self, job: int = 0) -> optuna.Study:
        storage = connect(self.url)
        count = storage.get_n_trials(storage.get_study_id_from_name(self.name))
        # The same seed twice would suggest the same parameters twice.
        entropy = [self.objective.scenario.experiment.seed, count, job]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        # Without `group`, the one trial with no parameters would make each be sampled by itself.
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_STARTUP_TRIALS, multivariate=True, group=True
        )
        return optuna.load_study(
            study_name=self.name, storage=storage, sampler=sampler, pruner=self.objective.pruner()
        )

    def overrides(self, stored: dict[str, Any]) -> Overrides:
        return self.space.overrides(stored, self.objective.cars)

    def values_of(self, trial: FrozenTrial) -> dict[str, Any]:
        """A trial's value for each key of the space. None where it leaves a default in place."""
        if AS_GIVEN not in trial.user_attrs:
            return trial.params
        return self.space.values_in(self.objective.scenario, self.objective.cars[0])

    def _try(self, trial: optuna.Trial) -> float:
        dimensions = {} if AS_GIVEN in trial.user_attrs else self.space.parameters
        stored = {key: dimension.suggest(trial, key) for key, dimension in dimensions.items()}
        for earlier in trial.study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED)):
            if earlier.params == stored:
                trial.set_user_attr("note", f"not run: the same as trial {earlier.number}")
                raise optuna.TrialPruned
        try:
            score = self.objective.score(self.overrides(stored), trial)
        except UserError as error:
            trial.set_user_attr("note", str(error))
            raise
        trial.set_user_attr("success_rate", score.success_rate)
        if score.cpu_seconds is not None:
            trial.set_user_attr("cpu_seconds", score.cpu_seconds)
        return score.value

    def run_trial(self, job: int, wanted: int) -> FrozenTrial | None:
        """A job for the launcher: one trial, unless the study already has ``wanted``."""
        study = self.open(job)
        optuna.storages.fail_stale_trials(study)
        if not _to_run(study.trials, wanted):
            return None
        begun: list[int] = []
        own_errors: list[Exception] = []

        def attempt(trial: optuna.Trial) -> float:
            begun.append(trial.number)
            try:
                return self._try(trial)
            except ValueError as error:
                own_errors.append(error)
                raise

        try:
            study.optimize(attempt, 1, catch=UserError)
        except (ValueError, UpdateFinishedTrialError) as error:
            if not begun or error in own_errors:
                raise
            # Optuna refuses the result of a trial that another process has given up for dead.
            warn(f"trial {begun[0]} stalled, and is run again")
        return study.trials[begun[0]]

    def add_trials(
        self, count: int, launcher: Launcher, report: Callable[[FrozenTrial], None]
    ) -> None:
        """Run ``count`` new trials, and run again any whose worker was killed."""
        study = self.open()
        wanted = _started(study.trials) + count
        waited_for: set[int] = set()
        while True:
            optuna.storages.fail_stale_trials(study)
            trials = study.trials
            missing = _to_run(trials, wanted)
            running = {trial.number for trial in trials if trial.state == TrialState.RUNNING}
            if missing:
                jobs = [(job, wanted) for job in range(missing)]
                for _, trial in launcher.run(self.run_trial, jobs):
                    if trial is not None:
                        report(trial)
            elif running - waited_for:  # killed, unless they belong to another live command
                waited_for |= running
                grace = GRACE_SECONDS
                warn(f"waiting {grace} s to see whether trials {sorted(running)} are alive")
                time.sleep(grace + 2 * HEARTBEAT_SECONDS)
            else:
                return
