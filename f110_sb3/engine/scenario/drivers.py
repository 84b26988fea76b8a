"""Checking the driver that a car names, and its parameters."""

from typing import Any

from pydantic import BaseModel

from f110_sb3.config import algorithms
from f110_sb3.config.lookup import is_plugin, parameter_model
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.controller import Controller
from f110_sb3.config.yaml_io import Key
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.calling import leading_count
from f110_sb3.controllers.loading.inspection import inspect_controller
from f110_sb3.drivers.table import DRIVERS, PROCESS, Pool, find_driver, is_zip
from f110_sb3.engine.scenario import controllers
from f110_sb3.engine.scenario.validation import recorded_params
from f110_sb3.errors import UserError, suggest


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
            controllers.check_program(problems, key, agent, controller)
        elif is_plugin(algorithm):
            _check_plugin(problems, key, agent, controller)
        else:
            controllers.check_keys_apply(problems, key, controller, algorithm)
            _check_shipped(problems, key, agent, in_pool)


def _check_plugin(
    problems: Problems, key: Key, agent: dict[str, Any], controller: Controller
) -> None:
    inspection = inspect_controller(agent["algorithm"], controller)
    controllers.check_keys_apply(problems, key, controller, str(inspection.controller.interface))
    if inspection.controller.interface == "batched":
        _check_params(problems, key, agent, parameter_model(inspection.target))
    elif building.is_released_kind(inspection, agent.get("params")) and not controller.params_file:
        is_class = isinstance(inspection.target, type)
        skipped = 0 if is_class else leading_count(inspection.controller, inspection.method)
        _check_params(problems, key, agent, parameter_model(inspection.target, skipped))
    else:
        controllers.check_controller(problems, key, agent, inspection)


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
    valid = problems.validate(model, given, (*key, "params"))
    if valid is None:
        return False
    agent["params"] = recorded_params(valid, given, agent["algorithm"] in DRIVERS)
    ranges = agent.get("randomize")
    for name, bounds in ranges.items() if isinstance(ranges, dict) else ():
        if name not in model.model_fields:
            problems.unknown((*key, "randomize", name), model.model_fields)
        elif isinstance(bounds, list):
            for bound in bounds:
                problems.validate(model, given | {name: bound}, (*key, "randomize"))
    return True
