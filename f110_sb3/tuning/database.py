"""The database that holds a study."""

import warnings
from pathlib import Path

import optuna
import sqlalchemy
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback

from f110_sb3.errors import UserError, import_extra, warn
from f110_sb3.tuning.launcher import ATTEMPTS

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
    """Every process comes through here, workers included, so this is where Optuna is quietened."""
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
