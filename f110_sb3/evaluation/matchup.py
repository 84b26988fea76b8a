"""What a POLICY argument stands for: a scenario, the cars concerned, and who drives them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from f110_sb3.config import algorithms, gate, paths
from f110_sb3.config.layers import Draft, dig, flatten
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import Document
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.models.manifest import Manifest
from f110_sb3.models.params import check_params
from f110_sb3.models.policy import Policy
from f110_sb3.models.zips import ModelZip
from f110_sb3.scenario import defaults
from f110_sb3.scenario.load import (
    Source,
    load_scenario,
    policy_cars,
    resolve,
    stage_scenario,
    start_draft,
    variant,
)

_INTERFACE = ("observation", "frame_stack", "action")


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

    def driven_by(self, driver: str) -> "Matchup":
        """The same task with a scripted driver in place of the policy."""
        if self.scenario.environment.id is not None:
            raise UserError(f"the driver '{driver}' needs the F1TENTH simulator")
        overrides: dict[str, Any] = {f"agents.car_{car}.algorithm": driver for car in self.cars}
        scenario = variant(self.scenario, overrides | {"training.wrappers": []})
        return Matchup(driver, scenario, self.cars)


def find_zip(name: str) -> Path:
    """A zip, a run folder's best model, or a shipped model by name."""
    tried = (name, f"{name}/best_model.zip", f"{name}/model.zip", f"{name}.zip")
    for candidate in (*tried, f"{paths.ZOO_PREFIX}pretrained/{name}.zip"):
        if (path := paths.find(candidate)) is not None:
            return path
    if Path(name).is_dir():
        raise UserError(f"{name} holds no best_model.zip or model.zip yet")
    shipped = [path.stem for path in (paths.ZOO / "pretrained").glob("*.zip")]
    raise UserError(
        f"'{name}' is not a zip, a run folder or a baseline. {suggest(name, [*DRIVERS, *shipped])}"
    )


def _borrow(draft: Draft, archive: ModelZip) -> None:
    """Give a scenario's learners what it leaves out and the zip needs."""
    written = draft.merged()
    for name in defaults.learner_or_principal(draft):
        own = dig(written, ("agents", name), {})
        if own.get("algorithm", archive.algorithm) != archive.algorithm:
            for layer in draft.layers:
                for section in ("params", "randomize"):
                    dig(layer.data, ("agents", name), {}).pop(section, None)
        borrowed: dict[str, Any] = {"algorithm": archive.algorithm}
        if (
            archive.manifest is not None
            and archive.manifest.scenario["environment"].get("id") is None
        ):
            borrowed |= {key: archive.agent[key] for key in _INTERFACE if key not in own}
            if "params" not in own and "policy_kwargs" in archive.agent["params"]:
                borrowed["params"] = {"policy_kwargs": archive.params()["policy_kwargs"]}
        draft.add(Document(str(archive.path), {"agents": {name: borrowed}}))
    if archive.manifest is not None:
        keys = {"wrappers", "central_critic"} - set(written.get("training", {}))
        training = {key: archive.manifest.scenario["training"][key] for key in keys}
        draft.add(Document(str(archive.path), {"training": training}))


def _own_scenario(archive: ModelZip, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The zip's scenario, less the drivers that the user replaces: they need not be trusted."""
    if archive.manifest is None:
        raise UserError(f"{archive.path} was not written by f110-sb3. Give --algo and --scenario.")
    data = archive.scenario_data()
    for key in flatten(overrides):
        *section, last = key.split(".")
        agent = dig(data, tuple(section))
        if last == "algorithm" and isinstance(agent, dict):
            _unseat(agent)
    return data


def _unseat(agent: dict[str, Any]) -> None:
    agent |= {"algorithm": "parked", "params": {}, "randomize": {}}
    agent.pop("controller", None)


def _keep_interface_only(data: dict[str, Any], learner: str) -> None:
    """Remove what has no bearing on what the policy observes or commands."""
    data["curriculum"] = []
    algorithm = data["agents"][learner]["algorithm"]
    for agent in data["agents"].values():
        agent["reward"] = {}
        if agent["algorithm"] != algorithm:
            _unseat(agent)
            agent["observation"] = {"lidar": {}}


def _fitted(
    archive: ModelZip,
    scenario: Source | None,
    overrides: Mapping[str, Any],
    interface_only: bool = False,
) -> Scenario:
    """Closes the gate for the rest of the command, unless the zip's code is allowed."""
    draft = Draft() if scenario is None else start_draft(scenario)
    # A Scenario that arrives behind a closed gate may be made from a zip, and not by the user.
    if gate.is_open() or not isinstance(scenario, Scenario):
        written = Draft()
        written.layers = list(draft.layers)
        written.add_overrides(overrides)
        gate.vouch(written.merged())
    if not archive.allowed:
        gate.close(archive.path)
    if scenario is None:
        data = _own_scenario(archive, overrides)
        if interface_only and archive.manifest is not None:
            _keep_interface_only(data, archive.manifest.agent)
        draft = start_draft(Document(str(archive.path), data))
    else:
        _borrow(draft, archive)
    if archive.allowed and archive.manifest is not None:
        gate.vouch(archive.manifest.scenario, draft.merged())
    own_layers = len(draft.layers)
    draft.add_overrides(overrides)
    return resolve(draft, own_layers, check_params)


@gate.command()
def scenario_for(
    archive: ModelZip, scenario: Source | None, overrides: Mapping[str, Any]
) -> Scenario:
    """A scenario to train the zip further in: its own, or another one fitted to it."""
    fitted = _fitted(archive, scenario, overrides)
    for index in range(len(fitted.curriculum)):
        stage_scenario(fitted, index)
    return fitted


@gate.command()
def open_matchup(
    name: str,
    scenario: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    algorithm: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: Path | None = None,
    interface_only: bool = False,
) -> Matchup:
    """``interface_only`` leaves out the opponents and rewards of a zip, and their code."""
    overrides = overrides or {}
    gate.vouch(name, algorithm)
    if algorithms.canonical(name) in DRIVERS or is_plugin(name):
        if algorithm is not None:
            raise UserError(f"--algo names the algorithm of a zip, and '{name}' is a driver")
        cars = policy_cars(load_scenario(scenario or "gaplock"))
        seated = {f"agents.car_{car}.algorithm": name for car in cars}
        own = {key: value for key, value in overrides.items() if key.startswith(_params_of(cars))}
        task = load_scenario(
            scenario or "gaplock", {k: overrides[k] for k in overrides if k not in own}
        )
        matchup = Matchup(name, task, policy_cars(task)).driven_by(name)
        return matchup.changed(seated | own) if own else matchup
    path = find_zip(name)
    if allow_plugins:
        gate.permit(path)
    archive = ModelZip(path, allow_plugins, algorithm)
    task = _fitted(archive, scenario, overrides, interface_only)
    policy, cars = archive.policy(*policy_spaces(task)), policy_cars(task)
    if archive.manifest is not None and task.environment.id is None:
        agent = task.agents[f"car_{cars[0]}"]
        archive.warn_of_differences(task.environment, agent, f"car_{cars[0]}")
        if agent.observation != archive.agent["observation"]:
            warn(f"{archive.path} was trained with other observation settings of the same size")
    return Matchup(name, task, cars, policy, archive.manifest)


def _params_of(cars: list[int]) -> tuple[str, ...]:
    """Prefixes of the keys that set the parameters of these cars' drivers."""
    return tuple(f"agents.car_{car}.{key}" for car in cars for key in ("params", "randomize"))
