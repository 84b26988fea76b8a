"""Checking the `controller` section of a car, and writing down what was recognised."""

import inspect
import os
import re
from typing import Any

from f110_sb3.config import trust
from f110_sb3.config.layers import leaves
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.controller import FOREIGN_INTERFACES, Controller
from f110_sb3.config.yaml_io import Key
from f110_sb3.controllers.loading import building, calling
from f110_sb3.controllers.loading.inspection import Inspection
from f110_sb3.drivers.table import PROCESS
from f110_sb3.errors import suggest, warn

_OF_ANY_CONTROLLER = {
    "interface",
    "root",
    "time_limit",
    "log",
    "params_file",
    "params_key",
    "waypoints",
}
_OF_PYTHON = _OF_ANY_CONTROLLER | {"calls", "import_path", "ignore_imports", "replace_paths"}
_OF_A_METHOD = _OF_PYTHON | {"method", "returns", "steer_unit", "arguments", "factory"}
_KEYS = {
    **dict.fromkeys(("scan", "obs", "gym", "riders", "pose"), _OF_A_METHOD),
    "ros2": _OF_PYTHON | {"nodes", "remap", "messages"},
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
        if is_placeholder and value[1:] not in building.PLACEHOLDERS:
            advice = suggest(value, [f"${name}" for name in building.PLACEHOLDERS])
            problems.add((*key, *place), f"unknown placeholder. {advice}")
    is_used = any(name.startswith("waypoints") for name in building.placeholders_in(written))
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
        params = building.all_params(
            given | drawn, agent["algorithm"], controller, inspection.project.root
        )
        method = inspection.method
        building.Builder(inspection, params, calling.leading_count(controller, method))
        calling.named_inputs(
            controller, method, () if inspect.isclass(inspection.target) else params
        )
    if controller.interface in FOREIGN_INTERFACES:
        if not agent.get("controller", {}).get("interface"):
            warn(f"{key[1]}'s controller was recognised as {inspection.describe()}")
        _record(
            agent, controller.model_dump(mode="json", include={"interface", "method", "returns"})
        )
