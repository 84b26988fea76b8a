"""Constructing a controller from its parameters."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import re
import string
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

import numpy as np

from f110_sb3.controllers import dependencies
from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.loading import layout
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.sandbox import rng
from f110_sb3.errors import UserError, suggest

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller

PLACEHOLDERS = frozenset(
    {"map_name", "map_path", "map_folder", "centerline", "centerline_path", "raceline"}
    | {
        "raceline_path",
        "waypoints",
        "waypoints_path",
        "seed",
        "period",
        "wheelbase",
        "action_space",
    }
)
_PLACEHOLDER = re.compile(r"(?<!\$)\$\{?([a-z_]+)\}?")
_WHOLE_CONFIGURATION = ("params", "parameters", "config", "conf", "cfg", "args", "settings")
"""An argument of such a name takes the parameters that have no argument of their own."""


class Settings(dict):
    """Parameters for code that reads them as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no parameter '{name}' was given")
        return Settings(self[name]) if type(self[name]) is dict else self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def placeholders_in(value: Any) -> Iterator[str]:
    """The names of the placeholders in some settings, at any depth."""
    if isinstance(value, str):
        yield from _PLACEHOLDER.findall(value)
    elif isinstance(value, list):
        for item in value:
            yield from placeholders_in(item)
    elif isinstance(value, Mapping):
        yield from placeholders_in(list(value.values()))
    elif hasattr(value, "__dict__"):  # a section, such as `controller`
        yield from placeholders_in(vars(value))


def filled(value: Any, values: Mapping[str, Any]) -> Any:
    """A copy of ``value`` with its placeholders replaced. One that stands alone keeps its type.

    A placeholder's value may be a function that makes it.
    """
    if isinstance(value, dict):
        return {key: filled(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, values) for item in value]
    if not isinstance(value, str) or not values.keys() & _PLACEHOLDER.findall(value):
        return value
    if alone := _PLACEHOLDER.fullmatch(value):
        found = values[alone[1]]
        return found() if callable(found) else copy.copy(found)
    return string.Template(value).safe_substitute(values)


def find_params(file: str, algorithm: str, root: Path) -> Path | None:
    """Where a `params_file` is. Only the main process can call this."""
    from f110_sb3.config import paths

    own = layout.file_of(algorithm)
    return paths.find(file, root) or (own and paths.find(file, own.parent))


@in_main_process
def read_params(file: str, algorithm: str, root: Path, key: str | None = None) -> dict[str, Any]:
    from f110_sb3.config.yaml_io import read_yaml

    path = find_params(file, algorithm, root)
    if path is None:
        raise UserError(
            f"params_file '{file}' is not beside the scenario or the controller, nor in {root}"
        )
    dependencies.record([path])
    section = read_yaml(path)
    for part in key.split(".") if key else ():
        if not isinstance(section.get(part), dict):
            advice = suggest(part, [name for name in section if isinstance(section[name], dict)])
            raise UserError(f"controller.params_key: {path} has no section '{part}'. {advice}")
        section = section[part]
    return section


def all_params(
    params: Mapping[str, Any], algorithm: str, controller: Controller, root: Path
) -> dict[str, Any]:
    """A ROS parameter file is left to the stand-in, which knows the names of the nodes."""
    if controller.params_file is None or controller.interface == "ros2":
        return dict(params)
    in_file = read_params(controller.params_file, algorithm, root, controller.params_key)
    return {**in_file, **params}


def maker_of(module: Any, target: Any, factory: str | None) -> Callable[..., Any]:
    """The class or function that is called with the parameters to make the controller."""
    if factory is None:
        return target
    maker = getattr(target, factory, None) or getattr(module, factory, None)
    if not callable(maker):
        public = [name for name in (*vars(target), *vars(module)) if not name.startswith("_")]
        raise UserError(f"controller.factory: there is no '{factory}'. {suggest(factory, public)}")
    return maker


def is_validated(controller: Controller, params: object) -> bool:
    """Whether its parameters are checked against their annotations, as any plug-in's are.

    That is so for our own `scan` interface. Other people's annotations are often loose.
    """
    is_plain = not (controller.factory or controller.arguments or controller.python)
    has_placeholders = not PLACEHOLDERS.isdisjoint(placeholders_in(params))
    return controller.interface == "scan" and is_plain and not has_placeholders


class Builder:
    """Constructs one controller, passing its parameters in the way that it takes them."""

    def __init__(
        self,
        project: Project,
        module: Any,
        target: Any,
        controller: Controller,
        params: Mapping[str, Any],
        leading: int,
    ) -> None:
        """Checks that ``params`` fit. A function's first ``leading`` arguments are its inputs."""
        self._project = project
        self._target = target
        self._controller = controller
        self._is_function = not inspect.isclass(target) and not controller.factory
        self._skip = leading if self._is_function else 0
        self._gathering: str | None = None
        """The argument that takes the whole configuration, if one does."""
        self._by_attribute = False
        self._own: list[str] = []
        self._is_typed = is_validated(controller, params)
        if not self._is_typed:
            self._match(maker_of(module, target, controller.factory), params)
        self._check_calls()

    def _match(self, maker: Callable[..., Any], params: Mapping[str, Any]) -> None:
        parameters = list(inspect.signature(maker).parameters.values())[self._skip :]
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        required = [name for name, p in named.items() if p.default is p.empty]
        spare = [name for name in params if name not in named]
        self._own = list(named)
        for name in _WHOLE_CONFIGURATION:
            if name in named and name not in params and (spare or name in required):
                self._gathering = name
                self._by_attribute = self._reads_attributes(name, params)
                break
        if spare and not self._gathering and all(p.kind != p.VAR_KEYWORD for p in parameters):
            advice = suggest(spare[0], named)
            raise UserError(f"{maker.__name__} takes no parameter '{spare[0]}'. {advice}")
        missing = [name for name in required if name not in params and name != self._gathering]
        if missing and not self._is_function:
            example = ", ".join(f"{name}: ..." for name in missing)
            raise UserError(f"{maker.__name__} needs more. Add to its car: params: {{{example}}}")

    def _reads_attributes(self, variable: str, params: Mapping[str, Any]) -> bool:
        return any(
            isinstance(node, ast.Attribute)
            and node.attr in params
            and getattr(node.value, "id", getattr(node.value, "attr", "")).endswith(variable)
            for source in self._project.sources.values()
            for node in ast.walk(source.tree)
        )

    def _check_calls(self) -> None:
        target = self._target
        for call in self._controller.calls:
            for name in call:
                if not hasattr(target, name):
                    advice = suggest(name, [own for own in dir(target) if own[0] != "_"])
                    raise UserError(
                        f"controller.calls: {target.__name__} has no '{name}'. {advice}"
                    )

    def _keywords(self, target: Any, params: dict[str, Any]) -> dict[str, Any]:
        if self._is_typed:
            return self._validated(target, params) if params else {}
        if self._gathering is None:
            return params
        gathered = {name: value for name, value in params.items() if name not in self._own}
        own = {name: value for name, value in params.items() if name in self._own}
        return {**own, self._gathering: Settings(gathered) if self._by_attribute else gathered}

    def _validated(self, target: Any, params: dict[str, Any]) -> dict[str, Any]:
        with rng.suspended():
            from f110_sb3.config import lookup

        valid = lookup.arguments(self._target, params, self._skip)
        if not all(_is_plain(valid[name]) for name in params):
            # They are instances of the first episode's classes, and this copy has its own.
            model = lookup.parameter_model.__wrapped__(target, self._skip)
            valid = dict(model.model_validate(params))
        return {name: valid[name] for name in params}

    def build(self, module: Any, target: Any, params: dict[str, Any]) -> Any:
        keywords = self._keywords(target, params)
        if self._is_function:
            return functools.partial(target, **keywords)
        return maker_of(module, target, self._controller.factory)(**keywords)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    return value is None or type(value) in (bool, int, float, str, np.ndarray)


def make_calls(instance: Any, calls: list[dict[str, Any]]) -> None:
    """Call each named method. A list gives its arguments, a mapping its keywords.

    Any other value is its one argument.
    """
    for call in calls:
        for name, given in call.items():
            method = getattr(instance, name)
            if isinstance(given, dict):
                method(**given)
            elif isinstance(given, list):
                method(*given)
            elif given is None:
                method()
            else:
                method(given)
