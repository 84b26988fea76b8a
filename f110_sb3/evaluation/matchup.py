"""What a POLICY argument stands for: a scenario, the cars concerned, and who drives them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from f110_sb3.config import algorithms, trust
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.scenario.load import (
    Source,
    load_scenario,
    policy_cars,
    stage_scenario,
    variant,
)
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.controller_argument import find_zip
from f110_sb3.evaluation.fitting import fitted_scenario
from f110_sb3.models.manifest import Manifest
from f110_sb3.models.policy import Policy
from f110_sb3.models.zips import ModelZip


@dataclass(frozen=True)
class Matchup:
    label: str
    scenario: Scenario
    cars: list[int]
    policy: Policy | None = None
    """None when the scenario's own drivers drive every car."""
    manifest: Manifest | None = None

    def changed(self, overrides: Mapping[str, Any]) -> "Matchup":
        return replace(self, scenario=variant(self.scenario, overrides))

    def driven_by(self, driver: str, settings: Mapping[str, Any] | None = None) -> "Matchup":
        """The same task with a scripted driver in place of the policy."""
        if self.scenario.environment.id is not None:
            raise UserError(f"the driver '{driver}' needs the F1TENTH simulator")
        overrides: dict[str, Any] = {f"agents.car_{car}.algorithm": driver for car in self.cars}
        scenario = variant(
            self.scenario, overrides | {"training.wrappers": []} | dict(settings or {})
        )
        return Matchup(driver, scenario, self.cars)


@trust.command()
def open_matchup(
    name: str,
    scenario: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    algorithm: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: str | os.PathLike[str] | None = None,
    interface_only: bool = False,
) -> Matchup:
    """``interface_only`` leaves out the opponents and rewards of a zip, and their code."""
    overrides = overrides or {}
    trust.allow(name, algorithm)
    if algorithms.canonical(name) in DRIVERS or is_plugin(name):
        for flag, value in (("--algo", algorithm), ("--vecnormalize", vecnormalize)):
            if value is not None:
                raise UserError(f"{flag} is for a zip, and '{name}' is a driver")
        return _driver_matchup(name, scenario or "gaplock", overrides)
    path = find_zip(name)
    if allow_plugins:
        trust.permit(path)
    statistics = None if vecnormalize is None else Path(vecnormalize)
    archive = ModelZip(path, allow_plugins, algorithm, statistics)
    task = fitted_scenario(archive, scenario, overrides, interface_only)
    policy = archive.policy(*policy_spaces(task))
    cars = policy_cars(task)
    if archive.manifest is not None and task.environment.id is None:
        agent = task.agents[f"car_{cars[0]}"]
        archive.warn_of_differences(task.environment, agent, f"car_{cars[0]}")
        if agent.observation != archive.agent["observation"]:
            warn(f"{archive.path} was trained with other observation settings of the same size")
    return Matchup(name, task, cars, policy, archive.manifest)


@trust.command()
def scenario_for(
    archive: ModelZip, scenario: Source | None, overrides: Mapping[str, Any]
) -> Scenario:
    """A scenario to train the zip further in: its own, or another one fitted to it."""
    fitted = fitted_scenario(archive, scenario, overrides)
    for index in range(len(fitted.curriculum)):
        stage_scenario(fitted, index)
    return fitted


def _driver_matchup(name: str, scenario: Source, overrides: Mapping[str, Any]) -> Matchup:
    if any(Path(path).is_file() for path in (f"{name}.zip", f"{name}/scenario.yaml")):
        warn(f"'{name}' is the built-in driver. For your model of that name, write ./{name}")
    cars = policy_cars(load_scenario(scenario))
    sections = ("params", "randomize", "controller")
    prefixes = tuple(f"agents.car_{car}.{section}" for car in cars for section in sections)
    of_driver = {key: value for key, value in overrides.items() if key.startswith(prefixes)}
    of_task = {key: value for key, value in overrides.items() if key not in of_driver}
    task = load_scenario(scenario, of_task)
    return Matchup(name, task, policy_cars(task)).driven_by(name, of_driver)
