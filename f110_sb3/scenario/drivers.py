"""Checking the driver that a car names, and its parameters."""

from typing import Any

from f110_sb3.config import algorithms
from f110_sb3.config.lookup import parameter_model
from f110_sb3.config.problems import Problems
from f110_sb3.config.yaml_io import Key
from f110_sb3.drivers.table import DRIVERS, Pool, find_driver, own_arguments
from f110_sb3.errors import UserError, suggest
from f110_sb3.scenario.validation import recorded_params


def check_driver(
    problems: Problems, key: Key, agent: dict[str, Any], in_pool: bool = False
) -> None:
    """Validate a scripted car's `params` and `randomize`, and fill in the defaults."""
    algorithm, given = str(agent.get("algorithm")), agent.get("params", {})
    with problems.at(*key, "algorithm"):
        if algorithm.isidentifier() and algorithm not in DRIVERS:
            choices = [*DRIVERS, *(() if in_pool else algorithms.names())]
            raise UserError(
                f"unknown algorithm or driver '{algorithm}'. {suggest(algorithm, choices)}"
            )
        driver = find_driver(algorithm)
        if driver is Pool and in_pool:
            raise UserError("a pool cannot hold a pool. List its members here.")
        model = parameter_model(driver, own_arguments(driver, algorithm))
        valid = problems.validate(model, given, (*key, "params"))
        if valid is None:
            return
        agent["params"] = recorded_params(valid, given, algorithm in DRIVERS)
        ranges = agent.get("randomize")
        for name, bounds in ranges.items() if isinstance(ranges, dict) else ():
            if name not in model.model_fields:
                problems.unknown((*key, "randomize", name), model.model_fields)
            elif isinstance(bounds, list):
                for bound in bounds:
                    problems.validate(model, given | {name: bound}, (*key, "randomize"))
        for index, member in enumerate(agent["params"]["members"] if driver is Pool else ()):
            check_driver(problems, (*key, "params", "members", index), member, in_pool=True)
