"""An Optuna study that many workers share, and that outlives any of them."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.storages import RetryHeartbeatStaleTrialCallback
from optuna.trial import FrozenTrial, TrialState

from f110_sb3.config.layers import flatten
from f110_sb3.errors import UserError, import_extra, warn
from f110_sb3.storage import check_format
from f110_sb3.training.launcher import ATTEMPTS, Launcher
from f110_sb3.training.objectives import Objective
from f110_sb3.training.search_space import SearchSpace

STUDY_FORMAT = 1
HEARTBEAT_SECONDS, GRACE_SECONDS = 1, 12
_STARTUP_TRIALS = 6


def _storage(url: str) -> optuna.storages.RDBStorage:
    """Every process comes through here, workers included, so this is where Optuna is quietened."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    if url.startswith(("postgresql://", "postgres://")):
        import_extra("psycopg", "postgres")
        url = "postgresql+psycopg://" + url.partition("://")[2]
    try:
        return optuna.storages.RDBStorage(
            url,
            engine_kwargs={"connect_args": {"timeout": 60}} if url.startswith("sqlite") else {},
            heartbeat_interval=HEARTBEAT_SECONDS,
            grace_period=GRACE_SECONDS,
            heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(ATTEMPTS),
        )
    except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
        reason = str(getattr(error, "orig", error)).strip().split("\n")[0]
        raise UserError(f"--storage: cannot open the database ({reason})") from error


def _started(trials: list[FrozenTrial]) -> int:
    """Trials begun, not counting the second attempts of killed ones."""
    return sum(RetryHeartbeatStaleTrialCallback.retried_trial_number(t) is None for t in trials)


def _count(trials: list[FrozenTrial], state: TrialState) -> int:
    return sum(trial.state == state for trial in trials)


@dataclass(frozen=True)
class Study:
    """Plain data, so that it can be sent to a worker."""

    url: str
    name: str
    objective: Objective
    space: SearchSpace

    def create(self) -> None:
        """Create or join the study. Only the parent does: processes that race to, crash."""
        storage = _storage(self.url)
        study = optuna.create_study(
            storage=storage, study_name=self.name, direction="maximize", load_if_exists=True
        )
        question = {"space": self.space.model_dump(mode="json")["parameters"]}
        question |= {key: getattr(self.objective, key, None) for key in ("seeds", "attacker")}
        question = flatten(question | self.objective.scenario.resolved())
        if "f110_sb3" not in study.user_attrs:
            study.set_user_attr("f110_sb3", {"format": STUDY_FORMAT, "question": question})
        stored = study.user_attrs["f110_sb3"]
        check_format(stored.get("format"), STUDY_FORMAT, f"study '{self.name}'")
        before = stored["question"]
        # A key that a later release adds is no change. A dimension of the space is.
        keys = [*before, *(key for key in question if key.startswith("space."))]
        if changed := [key for key in keys if before.get(key) != question.get(key)]:
            raise UserError(
                f"study '{self.name}' began with {changed[0]} {before.get(changed[0])}, not "
                f"{question.get(changed[0])}. Its trials would not be comparable, so choose "
                "another --out, or another experiment.name with --storage."
            )

    def open(self, job: int = 0) -> optuna.Study:
        storage = _storage(self.url)
        count = storage.get_n_trials(storage.get_study_id_from_name(self.name))
        # The same seed twice would suggest the same parameters twice.
        entropy = [self.objective.scenario.experiment.seed, count, job]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=4)
        return optuna.load_study(
            study_name=self.name, storage=storage, sampler=sampler, pruner=pruner
        )

    def overrides(self, stored: dict[str, Any]) -> dict[str, Any]:
        return self.space.overrides(stored, self.objective.cars)

    def _try(self, trial: optuna.Trial) -> float:
        stored = {
            key: dimension.suggest(trial, key) for key, dimension in self.space.parameters.items()
        }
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
        return score.value

    def run_trial(self, job: int, wanted: int) -> FrozenTrial | None:
        """A job for the launcher: one trial, unless the study already has ``wanted``."""
        study, done = self.open(job), []
        optuna.storages.fail_stale_trials(study)
        if _started(study.trials) < wanted or _count(study.trials, TrialState.WAITING):
            study.optimize(self._try, 1, catch=UserError, callbacks=[lambda _, t: done.append(t)])
        return done[0] if done else None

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
            todo = max(wanted - _started(trials), 0) + _count(trials, TrialState.WAITING)
            running = {trial.number for trial in trials if trial.state == TrialState.RUNNING}
            if todo:
                for _, trial in launcher.run(
                    self.run_trial, [(job, wanted) for job in range(todo)]
                ):
                    if trial is not None:
                        report(trial)
            elif running - waited_for:  # killed, unless they belong to another live command
                waited_for |= running
                warn(f"waiting {GRACE_SECONDS} s to see whether trials {sorted(running)} are alive")
                time.sleep(GRACE_SECONDS + 2 * HEARTBEAT_SECONDS)
            else:
                return
