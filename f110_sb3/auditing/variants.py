"""The changes to a scenario that an audit tries."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from f110_sb3.config import paths
from f110_sb3.config.layers import preset
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import Generate, MapOptions
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.seeds import AUDIT_TRACKS
from f110_sb3.task.roles import roles_of

Overrides = dict[str, object]
BASELINES = ("random", "parked", "ftg", "cut_in")
OWN = "as in the scenario"
_DEFENDERS = ("ftg", "disparity_extender", "pure_pursuit", "ftg_braking")
_MAPS = ("line_map", "circuit")
_WIDTHS = (1.6, 2.8)
_REAL_CAR = "f110_real"
_SPEED_FACTORS = (0.6, 0.8, 1.0, 1.15, 1.3)
_RATE_FACTORS = (0.25, 0.5, 1, 2, 4)


@dataclass(frozen=True)
class Point:
    value: float
    overrides: Overrides = field(default_factory=dict)
    speed_factor: float = 1.0
    """Scales every speed that the defenders command."""
    name: str | None = None
    """Where the value only numbers a choice."""


@dataclass(frozen=True)
class RobustnessCurve:
    label: str
    points: list[Point]


def defenders_of(scenario: Scenario) -> list[str]:
    return [f"car_{car}" for car in roles_of(scenario).defenders]


def _for_each(names: Sequence[str], key: str, value: object) -> Overrides:
    return {f"agents.{name}.{key}": value for name in names}


def defenders(scenario: Scenario, extra: Sequence[str]) -> dict[str, Overrides]:
    names = defenders_of(scenario)
    own = scenario.agents[names[0]].algorithm
    others = [driver for driver in (*_DEFENDERS, *extra) if driver != own]
    swaps = {driver: _for_each(names, "algorithm", driver) for driver in others}
    return {f"{own.rpartition('/')[2]} ({OWN})": {}} | swaps


def maps(scenario: Scenario, extra: Sequence[str]) -> dict[str, Overrides]:
    choices: dict[str, object] = {}
    for name in (*_MAPS, *extra):
        path = paths.require(name, "map", zoo_folder="maps")
        if paths.portable(path) != scenario.environment.map:
            choices[name if path.stem in choices else path.stem] = str(path)
    for width in _WIDTHS:
        spec = Generate(count=4, seed=AUDIT_TRACKS, width=(width, width)).model_dump(mode="json")
        choices[f"generated, {width} m wide"] = {"pool": [], "generate": spec, "holdout": 0}
    unplaced: Overrides = {
        "environment.spawn_points": None,
        "environment.spawn_pool": None,
        "environment.obstacles.fixed": [],
        "environment.map_options": MapOptions().model_dump(),
    }
    others = {label: unplaced | {"environment.map": choice} for label, choice in choices.items()}
    return {OWN: {}} | others


def _condition(key: str, values: Sequence[float], also: Overrides) -> list[Point]:
    unrandomized: Overrides = {f"environment.randomize.{key}": None}
    return [Point(value, also | unrandomized | {f"environment.{key}": value}) for value in values]


def _friction(scenario: Scenario) -> RobustnessCurve:
    usual = scenario.environment.vehicle_params.mu
    values = [min(round(usual * factor, 4), 10.0) for factor in (0.5, 0.75, 1.0, 1.25, 1.5)]
    points = [Point(value, {"environment.randomize.friction": [value, value]}) for value in values]
    return RobustnessCurve("friction", points)


def _speed(scenario: Scenario, top_speed: float) -> RobustnessCurve:
    """By the driver's own `speed` if it has one, and otherwise by scaling what it commands."""
    names = defenders_of(scenario)
    agents = [scenario.agents[name] for name in names]
    points = []
    if all(isinstance(agent.params.get("speed"), int | float) for agent in agents):
        drawn = [name for name in names if "speed" in scenario.agents[name].randomize]
        for factor in _SPEED_FACTORS:
            speed = round(agents[0].params["speed"] * factor, 3)
            fixed = _for_each(drawn, "randomize.speed", [speed, speed])
            points.append(Point(speed, _for_each(names, "params.speed", speed) | fixed))
        return RobustnessCurve("defender's speed (m/s)", points)
    for factor in _SPEED_FACTORS:
        limits: Overrides = {}
        for name, agent in zip(names, agents, strict=True):
            if agent.action.max_speed is not None:
                limit = min(agent.action.max_speed * factor, scenario.vehicle(name).v_max)
                limits[f"agents.{name}.action.max_speed"] = limit
        points.append(Point(round(top_speed * factor, 3), limits, factor))
    return RobustnessCurve("defender's top speed, by scaling its commands (m/s)", points)


def _control_rate(scenario: Scenario) -> RobustnessCurve:
    """Every other car keeps its own rate."""
    names = defenders_of(scenario)
    usual = scenario.agents[names[0]].action.rate(scenario.environment)
    fastest = 1 / scenario.environment.timestep
    points = []
    for rate in dict.fromkeys(min(usual * factor, fastest) for factor in _RATE_FACTORS):
        overrides = {} if rate == usual else _for_each(names, "action.decision_rate", rate)
        points.append(Point(round(rate, 3), overrides))
    return RobustnessCurve("defender's control rate (Hz)", points)


def _real_car(scenario: Scenario) -> RobustnessCurve:
    real = Vehicle(**preset(("environment", "vehicle_params"), _REAL_CAR))
    if all(scenario.vehicle(name) == real for name in scenario.agents):
        return RobustnessCurve("the cars", [Point(1, name=f"{_REAL_CAR}, {OWN}")])
    values = real.model_dump()
    overrides: Overrides = {"environment.vehicle_params": values}
    for name, agent in scenario.agents.items():
        overrides |= {f"agents.{name}.vehicle_params.{k}": values[k] for k in agent.vehicle_params}
    for key in ("friction", "tyre", "a_max", "steering_lag"):
        overrides[f"environment.randomize.{key}"] = None
    return RobustnessCurve("the cars", [Point(0, name=OWN), Point(1, overrides, name=_REAL_CAR)])


def _rolling_start(scenario: Scenario, top_speed: float) -> RobustnessCurve:
    """From a standstill up to the defender's own top speed."""
    names = list(scenario.agents)
    fastest = min(top_speed, *(scenario.vehicle(name).v_max for name in names))
    unsped: Overrides = {}
    if pool := scenario.environment.spawn_pool:
        sets = [entry.model_dump(mode="json") | {"speeds": None} for entry in pool]
        unsped["environment.spawn_pool"] = sets
    speeds = dict.fromkeys(min(round(fastest * share, 2), fastest) for share in (0, 0.5, 1))
    points = [Point(v, unsped | _for_each(names, "spawn.speed", [v, v])) for v in speeds]
    return RobustnessCurve("speed at the start (m/s)", points)


def robustness(scenario: Scenario, top_speed: float) -> dict[str, RobustnessCurve]:
    """The most telling first. ``top_speed`` is the defender's, when it is alone."""
    shared_noise = _for_each(list(scenario.agents), "lidar.noise", None)
    noise = _condition("lidar_noise", (0, 0.01, 0.03, 0.1, 0.2), shared_noise)
    return {
        "real_car": _real_car(scenario),
        "rolling_start": _rolling_start(scenario, top_speed),
        "defender_speed": _speed(scenario, top_speed),
        "defender_rate": _control_rate(scenario),
        "lidar_noise": RobustnessCurve("lidar noise (m)", noise),
        "latency": RobustnessCurve(
            "latency (s)", _condition("latency", (0, 0.02, 0.05, 0.1, 0.15), {})
        ),
        "friction": _friction(scenario),
    }
