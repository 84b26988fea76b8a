"""The changes to a scenario that an audit tries, each as dotted overrides."""

from collections.abc import Sequence
from typing import Any

from f110_sb3.config import paths
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Generate, MapOptions
from f110_sb3.seeds import AUDIT_TRACKS

Overrides = dict[str, Any]
BASELINES = ("random", "parked", "ftg", "cut_in")
OWN = "as in the scenario"
_DEFENDERS = ("ftg", "disparity_extender", "pure_pursuit", "ftg_braking")
_MAPS = ("line_map", "circuit")
_WIDTHS = (1.6, 2.8)


def defenders_of(scenario: Scenario) -> list[str]:
    return [name for name, agent in scenario.agents.items() if agent.role == "defender"]


def defenders(scenario: Scenario, extra: Sequence[str]) -> dict[str, Overrides]:
    names = defenders_of(scenario)
    own = scenario.agents[names[0]].algorithm
    others = [driver for driver in (*_DEFENDERS, *extra) if driver != own]
    swaps = {driver: {f"agents.{name}.algorithm": driver for name in names} for driver in others}
    return {f"{own.rpartition('/')[2]} ({OWN})": {}} | swaps


def maps(scenario: Scenario, extra: Sequence[str]) -> dict[str, Overrides]:
    choices: dict[str, Any] = {}
    for name in (*_MAPS, *extra):
        path = paths.require(name, "map", shelf="maps")
        if paths.portable(path) != scenario.environment.map:
            choices[name if path.stem in choices else path.stem] = str(path)
    for width in _WIDTHS:
        spec = Generate(count=4, seed=AUDIT_TRACKS, width=(width, width)).model_dump(mode="json")
        choices[f"generated, {width} m wide"] = {"pool": [], "generate": spec, "holdout": 0}
    clean = {"environment.spawn_points": None, "environment.map_options": MapOptions().model_dump()}
    return {OWN: {}} | {label: clean | {"environment.map": c} for label, c in choices.items()}


def _condition(key: str, values: Sequence[float]) -> dict[float, Overrides]:
    return {v: {f"environment.{key}": v, f"environment.randomize.{key}": None} for v in values}


def _friction(scenario: Scenario) -> dict[float, Overrides]:
    usual = scenario.environment.vehicle_params.mu
    values = [min(round(usual * factor, 4), 10.0) for factor in (0.5, 0.75, 1.0, 1.25, 1.5)]
    return {value: {"environment.randomize.friction": [value, value]} for value in values}


def _speed(scenario: Scenario) -> tuple[str, dict[float, Overrides]]:
    """The driver's own `speed` if it has one. Otherwise all that can be done is to cap it."""
    names = defenders_of(scenario)
    agents = {name: scenario.agents[name] for name in names}
    if all(isinstance(agent.params.get("speed"), int | float) for agent in agents.values()):
        usual = agents[names[0]].params["speed"]
        curve: dict[float, Overrides] = {}
        for value in (round(usual * factor, 3) for factor in (0.6, 0.8, 1.0, 1.15, 1.3)):
            curve[value] = {f"agents.{name}.params.speed": value for name in names}
            drawn = (name for name in names if "speed" in agents[name].randomize)
            curve[value] |= {f"agents.{name}.randomize.speed": [value, value] for name in drawn}
        return "defender's speed (m/s)", curve
    top = min(scenario.vehicle(names[0]).v_max, 4.0)
    caps = (top * share for share in (0.375, 0.5, 0.625, 0.75, 1.0))
    return "defender's speed limit (m/s)", {
        cap: {f"agents.{name}.action.max_speed": cap for name in names} for cap in caps
    }


def _control_rate(scenario: Scenario) -> dict[float, Overrides]:
    """Every other car keeps its own rate."""
    rates = [rate for rate in (5, 10, 20, 50) if rate <= 1 / scenario.environment.timestep]
    keys = [f"agents.{name}.action.decision_rate" for name in defenders_of(scenario)]
    return {rate: dict.fromkeys(keys, rate) for rate in rates}


def robustness(scenario: Scenario) -> dict[str, tuple[str, dict[float, Overrides]]]:
    """For each curve, its axis label and its points."""
    return {
        "lidar_noise": ("lidar noise (m)", _condition("lidar_noise", (0, 0.01, 0.03, 0.1, 0.2))),
        "latency": ("latency (s)", _condition("latency", (0, 0.02, 0.05, 0.1, 0.15))),
        "friction": ("friction", _friction(scenario)),
        "defender_speed": _speed(scenario),
        "defender_rate": ("defender's control rate (Hz)", _control_rate(scenario)),
    }
