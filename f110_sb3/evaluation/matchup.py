"""What a POLICY argument stands for: a scenario, the cars concerned, and who drives them."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3.config import algorithms, trust
from f110_sb3.config.layers import Draft
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.trees import dig, flatten
from f110_sb3.config.yaml_io import Document
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.scenario import defaults
from f110_sb3.engine.scenario.load import (
    Source,
    load_scenario,
    policy_cars,
    resolve,
    stage_scenario,
    start_draft,
    variant,
)
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.envs.driven import Opponents
from f110_sb3.errors import Notice, UserError, warn
from f110_sb3.evaluation.controller_argument import find_zip
from f110_sb3.models.external.zoo import ZooRun
from f110_sb3.models.manifest import Manifest
from f110_sb3.models.params import check_params
from f110_sb3.models.policy import ATTRIBUTE, Policy, live_policy
from f110_sb3.models.zips import ModelZip
from f110_sb3.store import scenario_v1

DRIVEN_BY_AN_OBJECT = "parked"
"""The `algorithm` of a car whose driver is an object in memory, which no scenario can name."""
_INTERFACE = ("observation", "frame_stack", "action", "lidar")
"""The keys of a car that a policy must be given as it was trained with them."""


@dataclass(frozen=True)
class Matchup:
    label: str
    scenario: Scenario
    cars: list[int]
    policy: Policy | None = None
    """None when the scenario's own drivers drive every car."""
    manifest: Manifest | None = None
    opponents: Opponents = field(default_factory=dict)
    """The caller's own objects that drive other cars, as ``OpponentWrapper`` takes them."""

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
        return Matchup(driver, scenario, self.cars, opponents=self.opponents)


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


def model_matchup(
    model: object, scenario: Source | None, overrides: Mapping[str, Any] | None
) -> Matchup:
    """A live SB3 model, with the normalisation and frame stack of the VecEnv that it holds."""
    label = type(model).__name__
    if not isinstance(model, BaseAlgorithm):
        raise UserError(f"policy: a {label} is not a Stable-Baselines3 model, a name or a path")
    saved = getattr(model, ATTRIBUTE, None)  # a zip of ours keeps this through a stock `load`
    env = model.get_env()
    opponents: Opponents = {}
    if scenario is None and env is not None and env.has_attr("scenario"):
        scenario = env.get_attr("scenario", [0])[0]
        opponents = env.get_attr("opponents", [0])[0] if env.has_attr("opponents") else {}
    elif scenario is None and saved is not None:
        scenario = Document(f"the {label} model", saved["scenario"])
    elif scenario is None:
        warn(f"the {label} model is played in gaplock. If it trained elsewhere, give scenario=.")
        scenario = "gaplock"
    task = load_scenario(scenario, overrides)
    observation, action = policy_spaces(task)
    is_discrete = isinstance(model.action_space, spaces.Discrete)
    if task.environment.id is None and is_discrete != isinstance(action, spaces.Discrete):
        # The algorithm chooses the kind of action. Nothing trains, so its params do not matter.
        with warnings.catch_warnings(action="ignore", category=Notice):
            task = load_scenario(scenario, overrides, "dqn" if is_discrete else "ppo")
        observation, action = policy_spaces(task)

    policy = live_policy(model, observation, action)
    agents = list(task.agents.values())
    kept = {c: make for c, make in opponents.items() if agents[c].algorithm == DRIVEN_BY_AN_OBJECT}
    return Matchup(label, task, policy_cars(task), policy, opponents=kept)


@trust.command()
def scenario_for(
    archive: ModelZip, scenario: Source | None, overrides: Mapping[str, Any]
) -> Scenario:
    """A scenario to train the zip further in: its own, or another one fitted to it."""
    if scenario is None and archive.manifest is not None:  # a new run takes today's rules
        trained, today = archive.manifest.scenario["environment"], Environment()
        outdated = [key for key, old in scenario_v1.RULES.items() if trained.get(key) == old]
        overrides = {f"environment.{key}": getattr(today, key) for key in outdated} | {**overrides}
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


def fitted_scenario(
    archive: ModelZip,
    scenario: Source | None,
    overrides: Mapping[str, Any],
    interface_only: bool = False,
) -> Scenario:
    """The scenario in which a zip is played: the one it trained in, or the user's, fitted to it.

    Unless the zip's code is allowed, only code that the user named runs from here on.
    """
    draft = Draft() if scenario is None else start_draft(scenario)
    # Once an untrusted zip is open, a Scenario may have been made from it and not by the user.
    if trust.is_unrestricted() or not isinstance(scenario, Scenario):
        written = Draft()
        written.layers = list(draft.layers)
        written.add_overrides(overrides)
        trust.allow(written.merged())
    if not archive.allowed:
        trust.restrict(archive.path)
    zoo = archive.external.zoo if archive.external else None
    if scenario is not None:
        _borrow(draft, archive, _trained_interface(archive, zoo))
    elif archive.manifest is not None:
        data = archive.scenario_data()
        _park_replaced(data, overrides)
        if interface_only:
            _keep_interface_only(data, archive.manifest.agent)
        draft = start_draft(Document(str(archive.path), data))
    elif zoo is not None:
        source, its_overrides = zoo.scenario()
        draft = start_draft(source)
        draft.add_overrides(its_overrides, str(zoo.folder))
        _borrow(draft, archive, {})
    else:
        raise UserError(
            f"{archive.path} was not written by f110-sb3, so it names no scenario. Give "
            "--algo and --scenario, or only --scenario for a stock algorithm."
        )
    if archive.allowed and archive.manifest is not None:
        trust.allow(archive.manifest.scenario, draft.merged())
    if draft.merged().get("agent_groups"):
        raise UserError(
            f"{archive.path} drives one group, so it cannot take a scenario with agent_groups. "
            "Leave out --scenario: a group's zip names the other groups' models."
        )
    own_layers = len(draft.layers)
    draft.add_overrides(overrides)
    return resolve(draft, own_layers, check_params)


def _trained_interface(archive: ModelZip, zoo: ZooRun | None) -> dict[str, Any]:
    """How the policy's car observed and acted, where that was recorded."""
    if archive.manifest is not None:
        if archive.manifest.scenario["environment"].get("id") is not None:
            return {}
        return {key: archive.agent[key] for key in _INTERFACE if key in archive.agent}
    if zoo is None or not zoo.env_kwargs:
        return {}
    warn(f"--scenario replaces the env_kwargs in {zoo.folder}: {zoo.env_kwargs}")
    try:
        trained = load_scenario(*zoo.scenario())
    except UserError as error:
        warn(f"their observation and action settings are not carried over: {error}")
        return {}
    if trained.environment.id is not None:
        return {}
    agent = trained.resolved()["agents"][f"car_{policy_cars(trained)[0]}"]
    return {key: agent[key] for key in _INTERFACE if key in agent}


def _borrow(draft: Draft, archive: ModelZip, interface: Mapping[str, Any]) -> None:
    """Where the scenario leaves out a learner's setting that the zip needs, take the zip's."""
    written = draft.merged()
    for name in defaults.learners_or_egos(draft):
        own = dig(written, ("agents", name), {})
        if own.get("algorithm", archive.algorithm) != archive.algorithm:
            for layer in draft.layers:
                for section in ("params", "randomize"):
                    dig(layer.data, ("agents", name), {}).pop(section, None)
        borrowed = {key: value for key, value in interface.items() if key not in own}
        borrowed["algorithm"] = archive.algorithm
        has_network = archive.manifest and interface and "policy_kwargs" in archive.agent["params"]
        if has_network and "params" not in own:
            borrowed["params"] = {"policy_kwargs": archive.params()["policy_kwargs"]}
        draft.add(Document(str(archive.path), {"agents": {name: borrowed}}))
    if archive.manifest is not None:
        keys = {"wrappers", "central_critic"} - set(written.get("training", {}))
        training = {key: archive.manifest.scenario["training"][key] for key in keys}
        draft.add(Document(str(archive.path), {"training": training}))


def _park(agent: dict[str, Any]) -> None:
    agent |= {"algorithm": "parked", "params": {}, "randomize": {}}
    agent.pop("controller", None)


def _park_replaced(data: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """A driver that the user replaces need not be trusted."""
    for key, value in flatten(overrides).items():
        *section, last = key.split(".")
        agent = dig(data, tuple(section))
        if last == "algorithm" and isinstance(agent, dict):
            # A corrected controller keeps the lidar and rate that were set for the old one.
            if dig(agent, ("controller", "interface")) and not is_plugin(value):
                agent.pop("lidar", None)
                agent["action"]["decision_rate"] = None
            _park(agent)


def _keep_interface_only(data: dict[str, Any], learner: str) -> None:
    """Remove what has no bearing on what the policy observes or commands."""
    data["curriculum"] = []
    algorithm = data["agents"][learner]["algorithm"]
    for agent in data["agents"].values():
        agent["reward"] = {}
        if agent["algorithm"] != algorithm:
            _park(agent)
            agent["observation"] = {"lidar": {}}
