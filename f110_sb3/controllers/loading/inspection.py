"""Importing a controller once, to learn what it is."""

import ast
import functools
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from f110_sb3.config import paths, trust
from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers import faults
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.loading.recognise import CALL, SCAN, Method, method_of, recognise
from f110_sb3.controllers.sandbox.log import default_path, open_log
from f110_sb3.controllers.sandbox.patches import ProcessPatches
from f110_sb3.controllers.sandbox.sandbox import Sandbox
from f110_sb3.controllers.spec import OPENING_LIMIT
from f110_sb3.errors import UserError

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Inspection:
    project: Project
    target: Any
    """The class or function, from a copy of its module that drives no episode."""
    module: Any
    controller: Controller
    """With its interface, method and return order filled in."""
    sources: list[str]
    """The files that importing it ran."""
    is_shared: bool
    """Whether it has no file to import again, as in a notebook. Episodes then share its module."""

    @property
    def method(self) -> Method:
        return method_of(self.target, self.controller.method)

    def describe(self) -> str:
        controller = self.controller
        if controller.interface == "ros2":
            kind = "the node" if inspect.isclass(self.target) else "the nodes started by"
            return f"ros2: {kind} {self.target.__name__}"
        if controller.interface == "batched":
            return f"batched: {self.target.__name__}"
        returns = ", ".join(controller.returns or ())
        return f"{controller.interface}: {self.method} returns ({returns})"

    def working_folders(self) -> list[str]:
        return _working_folders(self.project, foreign=self.controller.interface != "scan")


def _working_folders(project: Project, foreign: bool) -> list[str]:
    """Where it might expect to be started, the likeliest first."""
    if project.controller.root:
        return [str(project.root)]
    file = next(iter(project.files.values()))
    own = [str(project.root), *([str(file.parent)] if file else [])]
    if project.ros_packages:  # nodes are usually started from their workspace
        own += map(str, project.root.parents[:2])
    return list(dict.fromkeys([*own, os.getcwd()] if foreign else [os.getcwd(), *own]))


def in_some_folder(
    attempt: Callable[[str], _Result], folders: list[str], project: Project, source: str
) -> _Result:
    """The first attempt that finds its files. Any other failure is the user's to mend."""
    errors = []
    for folder in folders:
        try:
            return attempt(folder)
        except BaseException as error:
            if faults.is_the_hosts(error):
                raise
            errors.append(error)
            if not isinstance(error, OSError):
                break
    cause = errors[0] if isinstance(errors[-1], OSError) else errors[-1]
    fault = faults.fault_from(cause, project.sources)
    if isinstance(cause, UserError):
        raise UserError(faults.describe(fault)) from cause
    raise UserError(f"{source} {faults.describe(fault)}") from cause


def _load(project: Project, reference: str) -> tuple[Any, Any, dict[str, Any]]:
    """The target, its module, and all the modules that were made for it."""
    log = open_log(project.controller.log or default_path(reference))

    def attempt(folder: str) -> tuple[Any, Any, dict[str, Any]]:
        with ProcessPatches(project, log) as surroundings:
            sandbox = Sandbox(surroundings, "inspection", folder, 0.1)
            module, target = sandbox.run(OPENING_LIMIT, sandbox.namespace.load, reference)
        return target, module, sandbox.namespace.modules

    source = f"importing '{reference.rpartition(':')[0]}'"
    loaded = in_some_folder(attempt, _working_folders(project, foreign=False), project, source)
    project.compiled.forget_uncompiled()
    return loaded


_load_once = functools.lru_cache(maxsize=64)(_load)


@functools.lru_cache(maxsize=256)
def _recognise_once(project: Project, target: Any, controller: str) -> Controller:
    return recognise(project, target, Controller.model_validate_json(controller))


def inspect_controller(algorithm: str, controller: Controller) -> Inspection:
    """Nothing is imported unless the user allows all of the controller's code to run."""
    for reference in (algorithm, *(node.algorithm for node in controller.nodes)):
        trust.require(reference)
    project = Project.of(algorithm, controller)
    target, module, modules = _load_once(project, algorithm)
    is_shared = module.__name__ not in modules and project.files[algorithm] is None
    if is_shared:
        target = getattr(sys.modules[module.__name__], algorithm.rpartition(":")[2])
    found = _recognise_once(project, target, controller.model_dump_json())
    sources = [own.__file__ for own in modules.values() if "__file__" in vars(own)]
    return Inspection(project, target, module, found, sources, is_shared)


def controller_in(path: Path) -> str:
    """The reference of the one controller that a file defines."""
    file = paths.require(str(path), "controller file")
    trust.require(str(file))
    project = Project.of(f"{file}:_", Controller())
    try:
        statements = project.source(str(file)).tree.body
    except SyntaxError as error:
        raise UserError(f"{file}:{error.lineno}: {error.msg}") from error
    defined = [node.name for node in statements if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    public = [name for name in defined if not name.startswith("_")]
    if not public:
        raise UserError(f"{file} defines no class or function")
    project = Project.of(f"{file}:{public[0]}", Controller())
    _, module, _ = _load_once(project, f"{file}:{public[0]}")
    certain = [name for name in public if _is_controller(project, getattr(module, name, None))]
    classes = [name for name in certain if inspect.isclass(getattr(module, name))]
    candidates = classes or certain
    if len(candidates) != 1:
        choices = ", ".join(candidates or public)
        raise UserError(f"name the controller as {path}:Name. The file has: {choices}")
    return f"{file}:{candidates[0]}"


def _is_controller(project: Project, target: Any) -> bool:
    """Any helper might take two arguments, so a plain callable must name its first a scan."""
    if not callable(target):
        return False
    try:
        found = recognise(project, target, Controller(returns=("steer", "speed")))
    except UserError:
        return False
    if found.interface == "scan" and found.method in (None, CALL):
        return bool(SCAN.match(next(iter(method_of(target, found.method).names), "")))
    return True
