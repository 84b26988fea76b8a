"""Checking the driver that a car names: its parameters, and its `controller` section."""

import os
import re
from typing import Any

from pydantic import BaseModel

from f110_sb3.config import algorithms, trust
from f110_sb3.config.layers import leaves
from f110_sb3.config.lookup import is_plugin, load_object, parameter_model
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.controller import FOREIGN_INTERFACES, Controller
from f110_sb3.config.yaml_io import Key
from f110_sb3.controllers.inspection import Inspection, inspect_controller
from f110_sb3.controllers.loading import building, dry_run, stages
from f110_sb3.drivers.table import DRIVERS, PROCESS, Pool, find_driver, is_zip
from f110_sb3.engine.scenario.validation import recorded_params
from f110_sb3.errors import UserError, suggest, warn


def check_driver(
    problems: Problems, key: Key, agent: dict[str, Any], in_pool: bool = False
) -> None:
    """Validate a scripted car's `params`, `randomize` and `controller`, and fill in defaults."""
    algorithm = str(agent.get("algorithm"))
    controller = problems.validate(Controller, agent.get("controller", {}), (*key, "controller"))
    if controller is None:
        return
    with problems.at(*key, "algorithm"):
        if algorithm == PROCESS:
            check_program(problems, key, agent, controller)
        elif is_plugin(algorithm):
            _check_plugin(problems, key, agent, controller)
        else:
            check_keys_apply(problems, key, controller, algorithm)
            _check_shipped(problems, key, agent, in_pool)


def _check_plugin(
    problems: Problems, key: Key, agent: dict[str, Any], controller: Controller
) -> None:
    inspection = inspect_controller(agent["algorithm"], controller)
    check_keys_apply(problems, key, controller, str(inspection.controller.interface))
    params = agent.get("params", {})
    if inspection.controller.interface == "batched":
        _check_params(problems, key, agent, parameter_model(load_object(agent["algorithm"])))
    elif building.is_validated(inspection.controller, params) and not controller.params_file:
        ranges = agent.get("randomize")
        if params != {} or ranges or inspection.description.needs_params:
            for inner, message in inspection.check(dry_run.check_annotations, params, ranges):
                problems.add((*key, *inner), message)
    else:
        check_controller(problems, key, agent, inspection)


def _check_shipped(problems: Problems, key: Key, agent: dict[str, Any], in_pool: bool) -> None:
    algorithm = str(agent.get("algorithm"))
    if algorithm.isidentifier() and algorithm not in DRIVERS:
        choices = [*DRIVERS, PROCESS, *(() if in_pool else algorithms.names())]
        raise UserError(f"unknown algorithm or driver '{algorithm}'. {suggest(algorithm, choices)}")
    driver = find_driver(algorithm)
    if driver is Pool and in_pool:
        raise UserError("a pool cannot hold a pool. List its members here.")
    model = parameter_model(driver, 1 if is_zip(algorithm) else 0)
    if _check_params(problems, key, agent, model) and driver is Pool:
        for index, member in enumerate(agent["params"]["members"]):
            check_driver(problems, (*key, "params", "members", index), member, in_pool=True)


def _check_params(
    problems: Problems, key: Key, agent: dict[str, Any], model: type[BaseModel]
) -> bool:
    """Returns whether `params` are valid."""
    given = agent.get("params", {})
    valid = problems.validate_parameters(model, given, agent.get("randomize"), key)
    if valid is not None:
        agent["params"] = recorded_params(valid, given, agent["algorithm"] in DRIVERS)
    return valid is not None


_OF_ANY_CONTROLLER = {
    "interface",
    "root",
    "time_limit",
    "log",
    "params_file",
    "params_key",
    "waypoints",
}
_OF_PYTHON = _OF_ANY_CONTROLLER | {
    "python",
    "calls",
    "import_path",
    "ignore_imports",
    "replace_paths",
}
_OF_A_METHOD = _OF_PYTHON | {"method", "returns", "steer_unit", "arguments", "factory", "stages"}
_KEYS = {
    **dict.fromkeys(("scan", "obs", "gym", "riders", "pose"), _OF_A_METHOD),
    "ros2": _OF_PYTHON
    | {"nodes", "remap", "messages", "paths", "leave_out", "warm_up", "lidar_layout"},
    "process": _OF_ANY_CONTROLLER | {"command", "returns", "steer_unit"},
    "batched": {"interface"},
}
"""The keys that have an effect with each interface. `on_error` is accepted anywhere."""


def check_keys_apply(problems: Problems, key: Key, controller: Controller, kind: str) -> None:
    """``kind`` is an interface, or the name of a shipped driver."""
    given = controller.model_dump(exclude_defaults=True).keys() - {"on_error"}
    for name in sorted(given - _KEYS.get(kind, set())):
        whom = f"the {kind} interface" if kind in _KEYS else f"the driver {kind}"
        advice = f" Set algorithm: {PROCESS}." if name == "command" else ""
        problems.add((*key, "controller", name), f"has no effect with {whom}.{advice}")
    if "params_key" in given and "params_file" not in given:
        problems.add((*key, "controller", "params_key"), "has no effect without params_file")


def _check_placeholders(
    problems: Problems, key: Key, agent: dict[str, Any], controller: Controller
) -> None:
    written = {"params": agent.get("params"), "controller": controller.model_dump()}
    for place, value in leaves(written):
        is_placeholder = isinstance(value, str) and re.fullmatch(r"\$[a-z_]+", value)
        known = building.PLACEHOLDERS | stages.names_at(controller, place[1:])
        if is_placeholder and value[1:] not in known:
            advice = suggest(value, [f"${name}" for name in known])
            problems.add((*key, *place), f"unknown placeholder. {advice}")
    for index, stage in enumerate(controller.stages):
        place = (*key, "controller", "stages", index, "gives")
        if stage.gives in stages.REPLACEABLE:
            continue
        if stage.gives in building.PLACEHOLDERS | stages.INPUT_NAMES:
            problems.add(place, f"${stage.gives} already has a meaning. Choose another name.")
        elif stage.gives not in building.placeholders_in(written):
            problems.add(place, f"has no effect unless later `arguments` use ${stage.gives}")
    is_used = any(name.startswith("waypoints") for name in building.placeholders_in(written))
    is_used |= "waypoints" in controller.paths.values()
    if controller.waypoints != Controller().waypoints and not is_used:
        problems.add((*key, "controller", "waypoints"), "has no effect unless $waypoints is given")


def _record(agent: dict[str, Any], found: dict[str, Any]) -> None:
    agent["controller"] = agent.get("controller", {}) | found


def check_program(
    problems: Problems, key: Key, agent: dict[str, Any], controller: Controller
) -> None:
    check_keys_apply(problems, key, controller, PROCESS)
    if controller.command is None:
        problems.add((*key, "controller", "command"), "name the program, as in [./driver, --fast]")
    if controller.interface not in (None, PROCESS):
        problems.add((*key, "controller", "interface"), f"algorithm: {PROCESS} has its own")
    _check_placeholders(problems, key, agent, controller)
    if controller.command is not None:
        trust.require(agent["controller"]["command"])
        trust.allow(controller.command)  # the same words, if they were written as one text
    _record(agent, {"interface": PROCESS, "root": os.path.abspath(controller.root or ".")})


def check_controller(
    problems: Problems, key: Key, agent: dict[str, Any], inspection: Inspection
) -> None:
    """Other people's annotations are often loose, so only the names of parameters are checked."""
    controller = inspection.controller
    given = agent.get("params", {})
    drawn = agent.get("randomize", {})
    if not isinstance(given, dict) or not isinstance(drawn, dict):
        return  # the schema will say so
    _check_placeholders(problems, key, agent, controller)
    if controller.interface != "ros2":
        params = building.all_params(given | drawn, agent["algorithm"], controller, inspection.root)
        inspection.check(dry_run.check_signatures, params)
    if controller.interface in FOREIGN_INTERFACES:
        if not agent.get("controller", {}).get("interface"):
            warn(f"{key[1]}'s controller was recognised as {inspection.describe()}")
        _record(
            agent, controller.model_dump(mode="json", include={"interface", "method", "returns"})
        )
