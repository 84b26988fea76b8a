"""The scenario in which a zip is played: the one it trained in, or the user's, fitted to it."""

from collections.abc import Mapping
from typing import Any

from f110_sb3.config import trust
from f110_sb3.config.layers import Draft, dig, flatten
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import Document
from f110_sb3.engine.scenario import defaults
from f110_sb3.engine.scenario.load import Source, load_scenario, policy_cars, resolve, start_draft
from f110_sb3.errors import UserError, warn
from f110_sb3.models.external.zoo import ZooRun
from f110_sb3.models.params import check_params
from f110_sb3.models.zips import ModelZip

_INTERFACE = ("observation", "frame_stack", "action", "lidar")


def fitted_scenario(
    archive: ModelZip,
    scenario: Source | None,
    overrides: Mapping[str, Any],
    interface_only: bool = False,
) -> Scenario:
    """Closes the gate for the rest of the command, unless the zip's code is allowed."""
    draft = Draft() if scenario is None else start_draft(scenario)
    # A Scenario that arrives behind a closed gate may be made from a zip, and not by the user.
    if trust.is_open() or not isinstance(scenario, Scenario):
        written = Draft()
        written.layers = list(draft.layers)
        written.add_overrides(overrides)
        trust.allow(written.merged())
    if not archive.allowed:
        trust.close(archive.path)
    zoo = archive.outside.zoo if archive.outside else None
    if scenario is not None:
        _borrow(draft, archive, _trained_interface(archive, zoo))
    elif archive.manifest is not None:
        data = archive.scenario_data()
        _unseat_replaced(data, overrides)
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
    """Give a scenario's learners what it leaves out and the zip needs."""
    written = draft.merged()
    for name in defaults.learner_or_principal(draft):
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


def _unseat(agent: dict[str, Any]) -> None:
    agent |= {"algorithm": "parked", "params": {}, "randomize": {}}
    agent.pop("controller", None)


def _unseat_replaced(data: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """A driver that the user replaces need not be trusted."""
    for key, value in flatten(overrides).items():
        *section, last = key.split(".")
        agent = dig(data, tuple(section))
        if last == "algorithm" and isinstance(agent, dict):
            # A corrected controller keeps the lidar and rate that were set for the old one.
            if dig(agent, ("controller", "interface")) and not is_plugin(value):
                agent.pop("lidar", None)
                agent["action"]["decision_rate"] = None
            _unseat(agent)


def _keep_interface_only(data: dict[str, Any], learner: str) -> None:
    """Remove what has no bearing on what the policy observes or commands."""
    data["curriculum"] = []
    algorithm = data["agents"][learner]["algorithm"]
    for agent in data["agents"].values():
        agent["reward"] = {}
        if agent["algorithm"] != algorithm:
            _unseat(agent)
            agent["observation"] = {"lidar": {}}
