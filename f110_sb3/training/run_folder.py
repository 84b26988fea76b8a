"""A run's folder: its record, its scenario, and whether it can go on."""

import copy
import json
import shlex
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3.callbacks.evaluation import highest
from f110_sb3.callbacks.stopping import Status
from f110_sb3.config import trust
from f110_sb3.config.origin import renamed
from f110_sb3.config.paths import ZOO_PREFIX
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.engine.scenario.load import Request, load_scenario
from f110_sb3.engine.scenario.stored import StoredScenario, is_kept_maps, store
from f110_sb3.errors import UserError, warn
from f110_sb3.models.manifest import restore_maps, versions
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.chain import Data
from f110_sb3.store.files import write_json, write_text
from f110_sb3.store.fingerprint import file_digest
from f110_sb3.store.folders import is_bookkeeping, new_folder
from f110_sb3.store.versions import RUN
from f110_sb3.training.checkpoints import Checkpoint, latest_checkpoint, list_checkpoints

RUNS = Path("runs")
MAY_CHANGE = (
    "experiment.timesteps",
    "experiment.episodes",
    "training.threads",
    "training.torch_threads",
    "training.workers",
    "training.log_every",
    "training.eval_every",
    "training.stop_at_success",
    "training.steady_",
    "training.callbacks",
    "training.checkpoint_seconds",
    "training.keep_checkpoints",
    "wandb.",
    "rendering.",
)
"""The settings that may differ when a run is resumed."""
_SCENARIO = "scenario.yaml"
_RECORD = "run.json"


Evaluations = list[tuple[int, float]]
"""The timesteps and the rate of each evaluation."""


@dataclass(frozen=True)
class TrainedRun:
    """What ``train`` returns."""

    folder: Path
    status: Status
    """Equal to ``"finished"``, ``"stopped_early"`` or ``"interrupted"``."""
    timesteps: int
    episodes: int
    seconds: float
    """Spent training, over all the times that the run was resumed."""
    evaluations: Evaluations
    strict_evaluations: Evaluations
    """Of strict wins. Empty unless the learner is an attacker."""
    controller_errors: int
    """Training episodes that a controller's failure cut short."""
    best_rate: float
    """The best model's rate of wins, strict for an attacker, on the seeds that chose it."""
    stop_reason: str | None = None
    """Why it stopped early."""
    groups: dict[str, Path] = field(default_factory=dict)
    """The zip of each of the scenario's `agent_groups`. The evaluations are the first group's."""

    @classmethod
    def of(cls, folder: Path, record: Data) -> "TrainedRun":
        """``record`` is the contents of `run.json`."""
        curve = record.get("strict_evaluations") or record["evaluations"]
        return cls(
            folder,
            Status(record["status"]),
            record["timesteps"],
            record["episodes"],
            record["seconds"],
            [tuple(pair) for pair in record["evaluations"]],
            [tuple(pair) for pair in record.get("strict_evaluations", [])],
            record.get("controller_errors", 0),
            record.get("best_rate", highest(curve)),
            record.get("stop_reason"),
            {name: folder / f"{name}.zip" for name in record.get("groups", [])},
        )

    @property
    def best_model(self) -> Path:
        return self.folder / "best_model.zip"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped training, and the run was saved so that it can be resumed."""

    def __init__(self, run: TrainedRun) -> None:
        super().__init__(run)
        self.run = run


def new_run_folder(scenario: Scenario, algorithm: str) -> Path:
    return new_folder(RUNS, f"{scenario.experiment.name}_{algorithm.rpartition(':')[2]}")


def contents(folder: Path) -> list[Path]:
    """What a folder holds, apart from its lock and what a start that was killed left there."""
    paths = folder.iterdir() if folder.exists() else ()
    return [path for path in paths if not _is_leftover(path)]


def _is_leftover(path: Path) -> bool:
    # The maps are copied just before the scenario that names them is written.
    return is_bookkeeping(path) or is_kept_maps(path)


def is_begun(folder: Path) -> bool:
    return (folder / _SCENARIO).is_file()


def require_unused(folder: Path) -> None:
    if contents(folder):
        raise UserError(
            f"{folder} is not empty, and a new run never overwrites anything. Choose another "
            f"--out, or continue with --resume {shlex.quote(str(folder))}"
        )


def read_record(folder: Path) -> Data:
    """The contents of `run.json`; empty if the run was killed before writing it."""
    path = folder / _RECORD
    if not path.is_file():
        return {}
    try:
        record = dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Delete it to carry on without it."
        ) from error
    return RUN.upgrade(record, path)


def update_record(folder: Path, **changes: object) -> Data:
    record = RUN.stamped(read_record(folder) | changes)
    write_json(folder / _RECORD, record)
    return record


def mark_running(
    folder: Path,
    scenario: Scenario,
    algorithm: str,
    map_hashes: dict[str, str],
    start: ModelZip | None = None,
) -> str:
    """Store the run's scenario and maps, and begin or update its record. Returns the run's id."""
    earlier = stored_scenario(folder) if is_begun(folder) else None
    write_text(folder / _SCENARIO, dump_yaml(store(scenario, folder, earlier)))
    first: dict[str, Any] = {"id": uuid.uuid4().hex[:12], "command": sys.argv}
    if start is not None:
        first["started_from"] = str(start.path.absolute())
    record = first | read_record(folder)
    for name, digest in map_hashes.items():
        if name.startswith(ZOO_PREFIX) and record.get("map_hash", {}).get(name, digest) != digest:
            warn(f"the shipped map {name} has changed since this run began")
    record |= {
        "algorithm": algorithm,
        "versions": versions() | {"python": sys.version.split()[0]},
        "map_hash": map_hashes,
        "status": Status.RUNNING,
    }
    return str(update_record(folder, **record)["id"])


def stored_scenario(folder: Path) -> StoredScenario:
    if not is_begun(folder):
        raise UserError(f"{folder} is not a run folder. It has no {_SCENARIO}.")
    stored = StoredScenario.read(folder / _SCENARIO)
    if stored.stored_paths.origin.folder is None:
        _take_maps_from_a_zip(stored, folder)
    return stored


def _take_maps_from_a_zip(stored: StoredScenario, folder: Path) -> None:
    """Release 64756e8 kept a run's maps only in its zips. They stand in for any that changed."""
    for path in [*folder.glob("*model.zip"), *list_checkpoints(folder)]:
        try:
            manifest = ModelZip(path).manifest
        except UserError:  # a damaged zip is reported where it is needed
            continue
        if manifest is not None:
            environment = copy.deepcopy(manifest.scenario["environment"])
            stored.copies = restore_maps(path, manifest.maps, environment)
            if stored.copies:  # an unpacked map has its centerline beside it
                stored.data["environment"]["map_options"] = environment["map_options"]
            return


def continued(folder: Path, request: Request, may_change: tuple[str, ...] = MAY_CHANGE) -> Scenario:
    """The scenario to go on with, or ``OtherSettings`` if ``request`` asks for another run."""
    stored = stored_scenario(folder)
    with trust.command(request.scenario.resolved()):
        trust.announce(folder)
        scenario = stored.continued(request, may_change)
    stored.warn_of_changes()
    return scenario


def scenario_as_stored(folder: Path) -> Scenario:
    """The scenario to go on with, when nothing may change."""
    return continued(folder, Request(load_scenario(stored_scenario(folder).document())))


def has_stale_best(folder: Path) -> bool:
    """Whether the best model's score is from before an edit, or from an earlier rule for wins."""
    if not (folder / "best_model.zip").is_file():
        return False
    stored = stored_scenario(folder)
    files = renamed(stored.stored_paths.origin.files, stored.stored_paths.names)
    was_edited = any(file_digest(name) != digest for name, digest in files.items())
    return was_edited or "wrong_way" in stored.earlier_rules


def checkpoint_to_resume(folder: Path) -> Checkpoint | None:
    """None if the run was killed before it saved anything, and may start again."""
    checkpoint = latest_checkpoint(folder)
    if checkpoint is not None:
        return checkpoint
    record = read_record(folder)
    just_killed = record.get("status") == Status.RUNNING and "timesteps" not in record
    has_trained = (folder / "model.zip").exists() and not just_killed
    if list_checkpoints(folder) or has_trained:
        raise UserError(
            f"{folder} has no whole checkpoint, and starting again would erase its logs. Start a "
            "new run from its weights with --checkpoint."
        )
    return None


def starting_zip(folder: Path) -> ModelZip | None:
    """The zip whose weights the run in ``folder`` began with."""
    name = read_record(folder).get("started_from")
    if name is None:
        return None
    return ModelZip(Path(stored_scenario(folder).stored_paths.find_file(name)))


def ended_run(folder: Path) -> TrainedRun | None:
    """The run in ``folder``, if it has nothing left to do."""
    record = read_record(folder)
    ended = record.get("status") in (Status.FINISHED, Status.STOPPED_EARLY)
    return TrainedRun.of(folder, record) if ended and "evaluations" in record else None


def newest_run() -> Path | None:
    """The run under ``runs/`` that saved a model last."""
    models = sorted(RUNS.glob("*/*model.zip"), key=lambda path: path.stat().st_mtime)
    return models[-1].parent if models else None
