"""Checks that the schema cannot make: the parameters of terms, and keys that must agree."""

import inspect
from typing import Any

from pydantic import ConfigDict, create_model

from f110_sb3.config import algorithms
from f110_sb3.config.fields import STRICT, NonNegative, Number, Section
from f110_sb3.config.lookup import blame, find_part, parameter_model
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import Action, Agent, PoolMember
from f110_sb3.config.schema.environment import FOREIGN_KEYS, Environment, Obstacles
from f110_sb3.config.schema.vehicle import TYRE_KEYS, Vehicle
from f110_sb3.config.yaml_io import Key
from f110_sb3.errors import suggest
from f110_sb3.task.actions import is_discrete, top_speed
from f110_sb3.task.observations import OBSERVATION_TERMS
from f110_sb3.task.parts import COMMON_KEYS, construct
from f110_sb3.task.rewards import REWARD_TERMS, Terminal
from f110_sb3.task.rules import TASKS, Task


class _Term(Section):
    model_config = ConfigDict(extra="ignore")
    enabled: bool = True
    type: str | None = None
    scale: NonNegative | None = None


def recorded_params(model: Any, given: dict[str, Any], built_in: bool) -> dict[str, Any]:
    """Parameters to record. A plug-in's defaults stay in its file: they may not be plain data."""
    return dict(model.model_dump(mode="json")) if built_in else given


def check_terms(problems: Problems, key: Key, sections: Any, task: Task) -> None:
    """Validate a reward's or an observation's terms, and fill in their defaults."""
    table: dict[str, Any] = REWARD_TERMS if key[-1] == "reward" else OBSERVATION_TERMS
    for name, section in sections.items() if isinstance(sections, dict) else ():
        common = problems.validate(_Term, section, (*key, name))
        if common is None:
            continue
        if common.scale is not None and key[-1] != "reward":
            problems.add((*key, name, "scale"), "only reward terms take a scale")
        with problems.at(*key, name):
            part = find_part(common.type or name, table, f"{key[-1]} term")
            model = parameter_model(part, 0 if inspect.isclass(part) else 1)
            if part is Terminal:
                fields: dict[str, Any] = dict.fromkeys(task.outcomes, (Number, 0.0))
                if "wrong_way" in section and task is TASKS["gaplock"]:
                    fields["wrong_way"] = (Number, 0.0)
                model = create_model("Terminal", __config__=STRICT, **fields)
            given = {k: v for k, v in section.items() if k not in COMMON_KEYS}
            if (valid := problems.validate(model, given, (*key, name))) is not None:
                params = recorded_params(valid, given, part in table.values())
                sections[name] = common.model_dump(exclude_none=True) | params
                with blame("the term"):
                    construct(part, params, skip=1)


def _check_rate(problems: Problems, key: Key, rate: float | None, environment: Environment) -> None:
    slowest = 1 / (environment.max_steps * environment.timestep)
    fastest = 1 / environment.timestep
    if rate is not None and not slowest * (1 - 1e-9) <= rate <= fastest * (1 + 1e-9):
        problems.add(
            (*key, "decision_rate"),
            f"must be from {slowest:g} Hz, once an episode, to {fastest:g} Hz, once a physics "
            f"step (got {rate:g}). Change it, or environment.max_steps or timestep.",
        )


def _check_rates(problems: Problems, key: Key, agent: Agent, environment: Environment) -> None:
    _check_rate(problems, (*key, "action"), agent.action.decision_rate, environment)
    if agent.algorithm != "pool":
        return
    members = agent.params.get("members")
    for index, member in enumerate(members if isinstance(members, list) else ()):
        place = (*key, "params", "members", index)
        if valid := problems.validate(PoolMember, member, place):
            _check_rate(problems, place, valid.decision_rate, environment)


def _check_action(problems: Problems, key: Key, agent: Agent, vehicle: Vehicle) -> None:
    action = agent.action
    top = top_speed(agent, vehicle)
    if not vehicle.v_min <= action.min_speed < top <= vehicle.v_max:
        problems.add(
            key,
            f"min_speed {action.min_speed} to max_speed {top} must be a rising range within the "
            f"vehicle's {vehicle.v_min} to {vehicle.v_max} m/s",
        )
    kind = algorithms.action_kind(agent.algorithm)
    discrete = is_discrete(agent)
    if kind == ("continuous" if discrete else "discrete"):
        problems.add(
            key, f"{agent.algorithm} needs {kind} actions. Remove discrete and action_set."
        )
    if action.action_set is not None and not discrete:
        problems.add((*key, "action_set"), "has no effect with discrete: false")
    if (action.steer_bins, action.speed_bins) != (Action().steer_bins, Action().speed_bins) and (
        action.action_set is not None or not discrete
    ):
        problems.add(key, "steer_bins and speed_bins need discrete actions and no action_set")
    for index, (steer, speed) in enumerate(action.action_set or ()):
        if not (vehicle.s_min <= steer <= vehicle.s_max and action.min_speed <= speed <= top):
            problems.add(
                (*key, "action_set", index),
                f"must be within {vehicle.s_min} to {vehicle.s_max} rad and the agent's "
                f"{action.min_speed} to {top} m/s",
            )


def _check_roles(problems: Problems, scenario: Scenario, task: Task) -> None:
    roles = {name: agent.role for name, agent in scenario.agents.items()}
    for role in (task.ego, task.opponent):
        if role and role not in roles.values():
            alone = " One car alone can run environment.task: racing." if len(roles) == 1 else ""
            problems.add(
                ("agents",), f"{scenario.environment.task} needs a car with role {role}.{alone}"
            )
    for name, agent in scenario.agents.items():
        key = ("agents", name)
        others = [other for other in roles if other != name]
        if agent.role not in task.roles:
            problems.add((*key, "role"), f"not a role in this task. {suggest('', task.roles)}")
        if agent.role == task.ego and task.opponent in roles.values():
            others = [other for other in others if roles[other] == task.opponent]
            if agent.target_id is None:
                problems.add((*key, "target_id"), f"a value is required. {suggest('', others)}")
        if agent.target_id is not None and agent.target_id not in others:
            problems.add((*key, "target_id"), f"cannot be the target. {suggest('', others)}")
        if agent.randomize and algorithms.is_learner(agent.algorithm):
            problems.add((*key, "randomize"), "only a driver's parameters can be drawn")
        if agent.spawn.ahead is None or agent.spawn.lateral is None:
            problems.add((*key, "spawn"), "give ranges, or leave the keys out for the defaults")


def _check_environment(problems: Problems, environment: Environment, cars: int) -> None:
    changed = {key for key, value in environment if value != getattr(Environment(), key)}
    if environment.id is not None:
        for key in changed - FOREIGN_KEYS - {"num_agents"}:
            problems.add(("environment", key), "has no effect with environment.id. Remove it.")
        if cars > 1:
            problems.add(("agents",), "with environment.id, car_0 alone names the algorithm")
        return
    for key in changed & FOREIGN_KEYS:
        problems.add(("environment", key), "has no effect without environment.id")
    for key in sorted(changed & {"survive_time", "wrong_way"}):
        if environment.task != "gaplock":
            problems.add(("environment", key), "applies to gaplock only")
    options = environment.map_options
    if options.wall_rule == "f1tenth" and (options.negate, options.free_thresh) != (None, None):
        problems.add(
            ("environment", "map_options"), "wall_rule f1tenth ignores negate and free_thresh"
        )


def _check_tyres(problems: Problems, scenario: Scenario, vehicles: list[Vehicle]) -> None:
    """Refuse the coefficients of a tyre model that no car ever has."""
    randomize = scenario.environment.randomize
    in_use = randomize.tyres or [vehicle.tyre for vehicle in vehicles]
    shared = scenario.environment.vehicle_params.model_dump()
    sections: dict[Key, dict[str, Any]] = {
        ("environment", "vehicle_params"): shared,
        ("environment", "randomize"): randomize.model_dump(exclude_none=True),
    }
    for name, agent in scenario.agents.items():
        sections["agents", name, "vehicle_params"] = agent.vehicle_params
    usual = Vehicle().model_dump()
    for tyre in TYRE_KEYS.keys() - set(in_use):
        for key, section in sections.items():
            for name in TYRE_KEYS[tyre]:
                if section.get(name, usual[name]) != usual[name]:
                    problems.add(
                        (*key, name),
                        f"has no effect, because no car has `tyre: {tyre}`. Set it, or drop this.",
                    )


def check_agreement(problems: Problems, scenario: Scenario) -> None:
    environment = scenario.environment
    experiment = scenario.experiment
    if experiment.episodes and experiment.timesteps:
        problems.add(("experiment",), "give episodes or timesteps, not both")
    _check_environment(problems, environment, len(scenario.agents))
    if environment.id is not None:
        return
    _check_roles(problems, scenario, TASKS[environment.task])
    vehicles = []
    for name, agent in scenario.agents.items():
        key = ("agents", name)
        _check_rates(problems, key, agent, environment)
        merged = environment.vehicle_params.model_dump() | agent.vehicle_params
        if vehicle := problems.validate(Vehicle, merged, (*key, "vehicle_params")):
            _check_action(problems, (*key, "action"), agent, vehicle)
            vehicles.append(vehicle)
    if len(vehicles) == len(scenario.agents):
        _check_tyres(problems, scenario, vehicles)
        check_starts(problems, scenario, vehicles)


def _check_speed(
    problems: Problems, key: Key, speeds: tuple[float, float], vehicle: Vehicle
) -> None:
    if speeds[0] < vehicle.v_min or speeds[1] > vehicle.v_max:
        problems.add(key, f"must be within the car's {vehicle.v_min:g} to {vehicle.v_max:g} m/s")


def _check_obstacles(problems: Problems, obstacles: Obstacles, vehicles: list[Vehicle]) -> None:
    key = ("environment", "obstacles")
    drawn = obstacles.count[1] > 0
    for name in ("size", "ahead"):
        if not drawn and getattr(obstacles, name) != getattr(Obstacles(), name):
            problems.add((*key, name), "has no effect without a count of boxes to draw")
    widest = max(vehicle.width for vehicle in vehicles)
    if drawn and obstacles.gap <= widest:
        problems.add((*key, "gap"), f"leaves no way through for a car {widest:g} m wide. Raise it.")


def check_starts(problems: Problems, scenario: Scenario, vehicles: list[Vehicle]) -> None:
    environment = scenario.environment
    by_car: dict[Key, list | None] = {("environment", "spawn_points"): environment.spawn_points}
    for (name, agent), vehicle in zip(scenario.agents.items(), vehicles, strict=True):
        _check_speed(problems, ("agents", name, "spawn", "speed"), agent.spawn.speed, vehicle)
    for index, entry in enumerate(environment.spawn_pool or ()):
        key = ("environment", "spawn_pool", index)
        for name in ("points", "speeds", "ahead", "lateral"):
            by_car[*key, name] = getattr(entry, name)
        if entry.points and (entry.ahead or entry.lateral):
            problems.add(key, "ahead and lateral have no effect with points. Keep one way.")
        for car, (speeds, vehicle) in enumerate(zip(entry.speeds or (), vehicles, strict=False)):
            _check_speed(problems, (*key, "speeds", car), speeds, vehicle)
    for place, values in by_car.items():
        if values is not None and len(values) != len(vehicles):
            problems.add(place, f"give one for each of the {len(vehicles)} cars")
    if environment.spawn_points is not None and environment.spawn_pool is not None:
        problems.add(("environment", "spawn_pool"), "give this or spawn_points, not both")
    _check_obstacles(problems, environment.obstacles, vehicles)
