"""Importing and building a controller once, to learn what it is and to report its mistakes early.

These functions run in a worker. ``controllers.inspection`` calls them from the main process.
"""

from __future__ import annotations

import ast
import functools
import inspect
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from f110_sb3.controllers import call_errors, dependencies
from f110_sb3.controllers.loading import building, calling, layout, recognise
from f110_sb3.controllers.loading.adapters import adapter_for
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.runners.local import ControllerEpisode
from f110_sb3.controllers.sandbox.sandbox import ProcessPatches, Sandbox, open_log
from f110_sb3.controllers.spec import BUILD_TIME_LIMIT, ControllerSpec, EpisodeState
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Description:
    """What importing a controller shows."""

    convention: recognise.Convention
    summary: str
    """In words, such as ``obs: plan(obs) returns (steer, speed)``."""
    root: str
    takes_state: bool
    """Whether it is given the live batch through ``setup(state)``."""
    needs_params: bool
    """Whether its constructor, or the function itself, has a parameter without a default."""


def _working_folders(project: Project, own_first: bool) -> list[str]:
    """Where it might expect to be started, the likeliest first."""
    if project.controller.root:
        return [str(project.root)]
    own = [str(project.root), *([str(project.main_file.parent)] if project.main_file else [])]
    if project.ros_packages:
        own += map(str, project.workspace_folders())
    return list(dict.fromkeys([*own, os.getcwd()] if own_first else [os.getcwd(), *own]))


def _in_some_folder(
    attempt: Callable[[str], _Result], folders: list[str], project: Project, what: str
) -> _Result:
    """The first attempt that finds its files. Any other failure is the user's to mend."""
    errors = []
    for folder in folders:
        try:
            return attempt(folder)
        except BaseException as error:
            if call_errors.is_interruption(error):
                raise
            errors.append(error)
            if not isinstance(error, OSError):
                break
    cause = errors[0] if isinstance(errors[-1], OSError) else errors[-1]
    message = call_errors.describe(call_errors.from_exception(cause, project.sources))
    raise UserError(message if isinstance(cause, UserError) else f"{what} {message}") from cause


@functools.lru_cache(maxsize=16)
def _imported(project: Project, reference: str, log: str) -> tuple[Any, Any]:
    """The module and the target of a reference, from a copy that drives no episode."""

    def attempt(folder: str) -> tuple[Any, Any]:
        with ProcessPatches(project, open_log(log), "dry run") as patches:
            sandbox = Sandbox(patches, "inspection", folder, 0.1)
            return sandbox.run(BUILD_TIME_LIMIT, sandbox.namespace.load, reference)

    what = f"importing '{layout.location_of(reference)}'"
    return _in_some_folder(attempt, _working_folders(project, own_first=False), project, what)


def _load(project: Project, reference: str, log: str) -> tuple[Any, Any]:
    module, target = _imported(project, reference, log)
    if sys.modules.get(layout.location_of(reference)) is module:  # a notebook may redefine it
        target = getattr(module, reference.rpartition(":")[2])
    return module, target


def describe(project: Project, algorithm: str, controller: Controller, log: str) -> Description:
    _, target = _load(project, algorithm, log)
    convention = recognise.recognise(project, target, controller)
    root = str(project.root)
    if convention.interface == "ros2":
        kind = "the node" if inspect.isclass(target) else "the nodes started by"
        return Description(convention, f"ros2: {kind} {target.__name__}", root, False, False)
    if convention.interface == "batched":
        return Description(convention, f"batched: {target.__name__}", root, False, False)
    method = recognise.method_of(target, convention.method)
    summary = f"{convention.interface}: {method} returns ({', '.join(convention.returns or ())})"
    calls_setup = any("setup" in call for call in controller.calls)
    takes_state = convention.interface == "scan" and hasattr(target, "setup") and not calls_setup
    if inspect.isclass(target):
        required = recognise.method_of(target, "__init__").required
    else:
        required = method.required[calling.leading_count(convention.interface, method) :]
    return Description(convention, summary, root, takes_state, bool(required))


def check_signatures(
    project: Project, algorithm: str, controller: Controller, log: str, params: dict[str, Any]
) -> None:
    """Raise ``UserError`` unless the names of the parameters and arguments fit the controller."""
    module, target = _load(project, algorithm, log)
    method = recognise.method_of(target, controller.method)
    leading = calling.leading_count(controller.interface, method)
    building.Builder(project, module, target, controller, params, leading)
    calling.named_inputs(controller, method, () if inspect.isclass(target) else params)


def check_annotations(
    project: Project, algorithm: str, controller: Controller, log: str, params: Any, ranges: Any
) -> list[tuple[tuple[Any, ...], str]]:
    """Validate `params` and `randomize` as any plug-in's. Returns each problem with its key."""
    from f110_sb3.config.lookup import parameter_model
    from f110_sb3.config.problems import Problems

    _, target = _load(project, algorithm, log)
    method = recognise.method_of(target, controller.method)
    skip = 0 if inspect.isclass(target) else calling.leading_count(controller.interface, method)
    problems = Problems(lambda key: "")
    problems.validate_parameters(parameter_model(target, skip), params, ranges, ())
    return problems.found


def find_working_folder(project: Project, spec: ControllerSpec) -> str:
    """Build the controller once. Returns the working directory in which that succeeds."""

    def attempt(folder: str) -> str:
        moved = replace(spec, folder=folder)
        adapter = adapter_for(moved, project)
        with ProcessPatches(project, open_log(spec.log), "dry run") as patches:
            with dependencies.watching_paths():
                episode = ControllerEpisode(moved, patches, EpisodeState(seed=0, map=0, drawn={}))
                episode.build(adapter, None)
            adapter.close(episode.built or [])
        return folder

    folders = _working_folders(project, own_first=spec.controller.interface != "scan")
    what = f"{spec.car}'s controller '{spec.algorithm}' cannot be built: it"
    return _in_some_folder(attempt, folders, project, what)


def controllers_in(project: Project, file: Path, controller: Controller, log: str) -> list[str]:
    """The classes in a file that are controllers, or if there is none, the functions."""
    try:
        statements = project.source(str(file)).tree.body
    except SyntaxError as error:
        raise UserError(f"{file}:{error.lineno}: {error.msg}") from error
    definitions = [node for node in statements if isinstance(node, (ast.ClassDef, ast.FunctionDef))]
    public = [node.name for node in definitions if not node.name.startswith("_")]
    if not public:
        raise UserError(f"{file} defines no class or function")
    module, _ = _imported(project, f"{file}:{public[0]}", log)
    targets = {name: getattr(module, name, None) for name in public}
    certain = [name for name in public if _is_controller(project, targets[name], controller)]
    if not certain:
        raise UserError(f"name the controller as {file}:Name. The file has: {', '.join(public)}")
    return [name for name in certain if inspect.isclass(targets[name])] or certain


def _is_controller(project: Project, target: Any, controller: Controller) -> bool:
    """Any helper might take two arguments, so a plain callable must name its first a scan."""
    if not callable(target):
        return False
    try:
        found = recognise.recognise(project, target, controller)
    except UserError:
        return False
    if found.interface == "scan" and found.method in (None, recognise.CALL):
        names = recognise.method_of(target, found.method).names
        return bool(recognise.SCAN.match(next(iter(names), "")))
    return True
