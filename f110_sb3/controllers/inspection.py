"""What the main process can ask about a controller. A worker imports it to find the answers."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config import paths, trust
from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers.dependencies import FileLog
from f110_sb3.controllers.loading import dry_run, layout
from f110_sb3.controllers.loading.layout import location_of
from f110_sb3.controllers.loading.project import references_of
from f110_sb3.controllers.runners import pool
from f110_sb3.controllers.runners.pool import WorkerDied, WorkerPool
from f110_sb3.controllers.spec import BUILD_TIME_LIMIT, STEER_FIRST
from f110_sb3.errors import UserError
from f110_sb3.store.files import cache_dir, slug

_KEYS_OF_THE_PROJECT = {"root", "import_path", "ignore_imports", "replace_paths", "python"}
_pools: dict[str, WorkerPool] = {}
_may_run_here = ContextVar("a controller may run in the main process", default=False)


@contextmanager
def with_workers(count: object) -> Iterator[None]:
    """Inspect controllers for a scenario whose `training.workers` is ``count``.

    With 0, a controller may rely on what the running script has set up, such as a mocked module.
    So whatever fails in a worker is then tried in this process.
    """
    token = _may_run_here.set(count == 0)
    try:
        yield
    finally:
        _may_run_here.reset(token)


def log_path(name: str, controller: Controller) -> str:
    """The file that takes what the controller ``file.py:Name`` prints."""
    location, _, target = name.rpartition(":")
    default = cache_dir() / "logs" / f"{slug(f'{Path(location).stem}_{target}')}.log"
    return os.path.abspath(controller.log or default)


def _pool_for(algorithm: str, controller: Controller) -> WorkerPool:
    """The same pool as the last time, unless a file that the controller used has been edited."""
    references = references_of(algorithm, controller)
    files = {location_of(reference): layout.file_of(reference) for reference in references}
    key = repr(
        (
            files,
            None if all(files.values()) else os.getcwd(),
            controller.model_dump(include=_KEYS_OF_THE_PROJECT),
        )
    )
    earlier = _pools.get(key)
    if earlier is None or earlier.is_outdated():
        importlib.invalidate_caches()
        _pools[key] = WorkerPool(files, controller, earlier.file_log if earlier else FileLog())
        if earlier is not None:
            earlier.end_if_idle()
    return _pools[key]


def _has_no_file(algorithm: str) -> bool:
    """Whether it is defined in a notebook or the running script, where no worker can import it."""
    location = location_of(algorithm)
    module = sys.modules.get(location)
    if module is None or location.endswith(".py"):
        return False
    is_ours = location.partition(".")[0] == "f110_sb3"
    return is_ours or location == "__main__" or getattr(module, "__spec__", None) is None


def _ask(
    workers: WorkerPool, in_process: bool, what: str, function: Callable[..., Any], *arguments: Any
) -> Any:
    """Run a function of ``dry_run``. ``what`` begins the message if that kills the worker."""
    try:
        if not in_process:
            try:
                return workers.call(function, *arguments, time_limit=BUILD_TIME_LIMIT)
            except UserError:
                if workers.python or not _may_run_here.get():
                    raise
        return function(workers.local_project, *arguments)
    except WorkerDied as death:
        raise UserError(f"{what} {death}") from None
    finally:
        workers.stamp_files()


@dataclass(frozen=True)
class Inspection:
    """A controller that has been imported and recognised."""

    algorithm: str
    controller: Controller
    """With its interface, method and return order filled in."""
    description: dry_run.Description
    pool: WorkerPool
    in_process: bool
    """Whether only this process can import it."""

    @property
    def root(self) -> Path:
        return Path(self.description.root)

    def describe(self) -> str:
        return self.description.summary

    def ask(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function(project, *arguments)``, from a process that can import the controller."""
        return _ask(self.pool, self.in_process, what, function, *arguments)

    def check(self, function: Callable[..., Any], *settings: Any) -> Any:
        """Run one of the ``check_`` functions of ``dry_run`` on some settings."""
        key = repr((function.__name__, self.algorithm, self.controller, settings))
        if key not in self.pool.cache or self.in_process:
            log = log_path(self.algorithm, self.controller)
            arguments = (self.algorithm, self.controller, log, *settings)
            self.pool.cache[key] = self.ask(_importing(self.algorithm), function, *arguments)
        return self.pool.cache[key]


def _importing(algorithm: str) -> str:
    return f"importing '{location_of(algorithm)}'"


def inspect_controller(algorithm: str, controller: Controller) -> Inspection:
    """Import a controller and recognise it, if the user allows all of its code to run."""
    for code in (*references_of(algorithm, controller), controller.python or ""):
        trust.require(code)
    workers = _pool_for(algorithm, controller)
    in_process = _has_no_file(algorithm) or not pool.HAS_WORKERS
    if in_process and controller.python:
        raise UserError("controller.python needs a controller in a file, on Linux or macOS")
    key = (algorithm, controller.model_dump_json())
    if key not in workers.cache or in_process:
        arguments = (algorithm, controller, log_path(algorithm, controller))
        what = _importing(algorithm)
        workers.cache[key] = _ask(workers, in_process, what, dry_run.describe, *arguments)
    description = workers.cache[key]
    recognised = controller.model_copy(update=description.convention._asdict())
    return Inspection(algorithm, recognised, description, workers, in_process)


def controller_in(path: Path, controller: Controller | None = None) -> str:
    """The reference of the one controller that a file defines, given the car's `controller`."""
    file = paths.require(str(path), "controller file")
    keys = controller.model_dump(include=_KEYS_OF_THE_PROJECT) if controller else {}
    controller = Controller(**keys, returns=STEER_FIRST)
    for code in (str(file), controller.python or ""):
        trust.require(code)
    reference = f"{file}:_"
    names = _ask(
        _pool_for(reference, controller),
        not pool.HAS_WORKERS,
        _importing(reference),
        dry_run.controllers_in,
        *(file, controller, log_path(reference, controller)),
    )
    if len(names) > 1:
        raise UserError(f"name the controller as {path}:Name. The file has: {', '.join(names)}")
    return f"{file}:{names[0]}"


def files_used(inspection: Inspection, libraries: bool) -> set[Path]:
    """All that the controller has imported, read or looked for so far, in any process.

    With ``libraries``, each installed module that it imports counts too, with the installer's list
    of that library's files, which changes with its version.
    """
    log = inspection.pool.file_log
    names = (name for name in log.read - log.written if not os.path.isdir(name))
    files = {Path(name) for name in names if not name.startswith(f"{cache_dir()}{os.sep}")}
    files.update(filter(None, inspection.pool.setup.files.values()))
    for module in map(Path, log.libraries if libraries else ()):
        files.add(module)
        if module.name == "__init__.py":
            files.update(module.parents[1].glob(f"{module.parent.name}-*.dist-info/RECORD"))
    return files
