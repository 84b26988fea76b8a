"""Filling in what a scenario leaves out: cars, roles, presets and the learner's settings."""

import copy
import re
from typing import Any

from f110_sb3 import limits
from f110_sb3.config import algorithms
from f110_sb3.config.layers import Draft, Layer, dig, merge, nest, preset
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema.controller import FOREIGN_INTERFACES, USUAL_BEAMS, USUAL_RATE
from f110_sb3.config.schema.environment import Environment
from f110_sb3.drivers.table import PROCESS
from f110_sb3.errors import UserError, warn
from f110_sb3.task.roles import Roles, roles_among
from f110_sb3.task.rules import AFTERMATH, TASKS, Task

_SPAWN_GAP = 1.9
"""m. Each further car starts this much farther along the track."""
_STEADY_SUCCESS = 0.99
"""With no budget given, a run stops once `training.steady_evaluations` in a row win this share."""
_FOREIGN_TIMESTEPS = 100_000
_FOREIGN_EQUIPMENT = {
    ("lidar", "beams"): ("lidar_beams", USUAL_BEAMS),
    ("lidar", "range"): ("lidar_range", 30.0),
    ("action", "decision_rate"): ("action_repeat", USUAL_RATE),
}
"""For a key of a car: the environment's key that it follows, and what real cars have."""


def learns(draft: Draft, name: str, algorithm: Any) -> bool:
    with draft.problems.at("agents", name, "algorithm"):
        return algorithms.is_learner(algorithm)
    return False


def _agents(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    agents = data.get("agents")
    items = agents.items() if isinstance(agents, dict) else ()
    return {name: agent for name, agent in items if isinstance(agent, dict)}


def _roles(task: Task, agents: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """car_0 is the ego and car_1 its opponent. A spare car takes any role left unfilled."""
    needed = [role for role in (task.ego, task.opponent) if role]
    usual = dict(zip(agents, needed, strict=False))
    roles = {name: a.get("role") or usual.get(name, "bystander") for name, a in agents.items()}
    for role in needed:
        for name, agent in agents.items():
            taken = list(roles.values())
            spare = roles[name] == "bystander" or taken.count(roles[name]) > 1
            if role not in taken and spare and not agent.get("role"):
                roles[name] = role
    return roles


def default_cars(draft: Draft, data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The default role, target, algorithm and start of every car."""
    environment = data["environment"] if isinstance(data.get("environment"), dict) else {}
    task = TASKS.get(str(environment.get("task")), TASKS["gaplock"])
    given = _agents(data)
    numbers = [int(m[1]) for name in given if (m := re.fullmatch(r"car_(0|[1-9]\d{0,3})", name))]
    count = environment.get("num_agents")
    if not isinstance(count, int | float) or not 1 <= count <= limits.CARS:
        needed = 2 if task.opponent and not environment.get("id") else 1
        count = min(max([needed, *(number + 1 for number in numbers)]), limits.CARS)
    agents = {f"car_{i}": given.get(f"car_{i}", {}) for i in range(int(count))}
    for name in given.keys() - agents.keys():
        draft.problems.add(
            ("agents", name),
            f"the cars are named car_0 to car_{len(agents) - 1}. Rename it, or raise "
            f"environment.num_agents (at most {limits.CARS}).",
        )
    roles = _roles(task, agents)
    firsts = {role: name for name, role in reversed(roles.items()) if isinstance(role, str)}
    anchor = firsts.get(task.opponent or task.ego)
    chosen = [a["algorithm"] for n, a in agents.items() if learns(draft, n, a.get("algorithm"))]
    egos_choice = [agents[n].get("algorithm") for n in agents if roles[n] == task.ego]
    for_ego = next((a for a in egos_choice if a in chosen), "cut_in" if chosen else "ppo")
    defaults, place = {}, 0
    for name, role in roles.items():
        others = (other for other in agents if other != name)
        target = firsts.get(str(task.opponent) if role == task.ego else task.ego) or next(
            others, None
        )
        spawn = {"ahead": [0.0, 0.0], "lateral": [-0.3, 0.3]}
        if name != anchor:
            ahead = [round(metres + place * _SPAWN_GAP, 2) for metres in (1.2, 2.5)]
            spawn, place = {"ahead": ahead, "lateral": [-0.6, 0.6]}, place + 1
        algorithm = for_ego if role == task.ego else "ftg"
        defaults[name] = {"role": role, "target_id": target, "algorithm": algorithm, "spawn": spawn}
        if not environment.get("id"):
            wanted = {"observation": task.observation, "reward": task.rewards.get(str(role))}
            for section, choice in wanted.items():
                key = ("agents", name, section)
                complete = key in draft.with_preset or (
                    data.get("resolved") and section in agents[name]
                )
                if choice and not complete:
                    defaults[name][section] = preset(key, choice)
    return defaults


def forget_replaced_algorithms(draft: Draft, own_layers: int) -> set[str]:
    """Drop the parameters written for an algorithm that the command line then replaces.

    Returns the agents concerned. The first ``own_layers`` layers are the scenario's own.
    """
    replaced = set()
    below = Draft()
    below.layers = draft.layers[:own_layers]
    written = below.merged()
    before = merge(default_cars(below, written), _agents(written))
    for name, agent in _agents(draft.merged()).items():
        old, new = dig(before, (name, "algorithm")), agent.get("algorithm")
        if old is None or new is None or old == new:
            continue
        replaced.add(name)
        dropped = []
        for layer in below.layers:
            for section in ("params", "randomize"):
                if isinstance(dig(layer.data, ("agents", name, section)), dict):
                    dropped += layer.data["agents"][name].pop(section)
            if is_plugin(old) or old == PROCESS:
                dropped += _forget_controller(dig(layer.data, ("agents", name)), layer)
        if dropped and not written.get("resolved"):
            warn(
                f"{name} was written for {old} and now runs {new} with its shipped settings. "
                f"Its other sections are kept; these {old} params are not: {', '.join(dropped)}"
            )
    return replaced


def _forget_controller(agent: Any, layer: Layer) -> list[str]:
    """Drop how the replaced controller was called, and what it was given by default."""
    controller = dig(agent, ("controller",))
    if not isinstance(controller, dict):
        return []
    if controller.get("interface") in FOREIGN_INTERFACES and layer.data.get("resolved"):
        for (section, name), (_, usual) in _FOREIGN_EQUIPMENT.items():
            if dig(agent, (section, name)) == usual:
                agent[section][name] = None
    dropped = [name for name in controller if name != "on_error"]
    for name in dropped:
        del controller[name]
    return [f"controller.{name}" for name in dropped]


def _is_chosen(draft: Draft, name: str) -> bool:
    """Whether someone chose ``environment.<name>``. A resolved scenario lists defaults too."""
    for layer in reversed(draft.layers):
        value = dig(layer.data, ("environment", name))
        if value is not None:
            return not layer.data.get("resolved") or value != getattr(Environment(), name)
    return False


def _equipment(draft: Draft, environment: Environment) -> dict[tuple[str, str], float]:
    """The lidar and rate for a controller from elsewhere, where its car sets none."""
    equipment = {}
    for key, (name, usual) in _FOREIGN_EQUIPMENT.items():
        shared = getattr(environment, name)
        if name == "action_repeat":
            shared = 1 / environment.period
            usual = min(max(usual, shared), 1 / environment.timestep)
        equipment[key] = shared if _is_chosen(draft, name) else usual
    return equipment


def equip_controllers(draft: Draft, data: dict[str, Any]) -> None:
    """Give controllers written for other simulators or real cars the usual lidar and rate."""
    for agent in _agents(data).values():
        members = dig(agent, ("params", "members")) if agent.get("algorithm") == "pool" else None
        for driver in members if isinstance(members, list) else [agent]:
            if dig(driver, ("controller", "interface")) not in FOREIGN_INTERFACES:
                continue
            environment = draft.problems.validate(
                Environment, data.get("environment", {}), ("environment",)
            )
            for key, value in _equipment(draft, environment).items() if environment else ():
                own = key if driver is agent or key[0] == "lidar" else key[1:]
                holder = driver.setdefault(own[0], {}) if len(own) == 2 else driver
                if (
                    dig(agent, key) is None
                    and isinstance(holder, dict)
                    and holder.get(own[-1]) is None
                ):
                    holder[own[-1]] = value


def spell_params_one_way(draft: Draft, name: str) -> None:
    """Rewrite aliases in each layer, so that a later layer wins whichever spelling it uses."""
    for layer in draft.layers:
        params = dig(layer.data, ("agents", name, "params"))
        for alias, path in algorithms.PARAM_ALIASES.items():
            if isinstance(params, dict) and alias in params:
                if dig(params, path) is not None:
                    message = f"this is the same as {'.'.join(path)}, also given. Keep one."
                    draft.problems.add(("agents", name, "params", alias), message)
                value = params.pop(alias)
                params.update(merge(params, nest(path, value)))
                prefix = ("agents", name, "params")
                if line := layer.lines.get((*prefix, alias)):
                    layer.lines[(*prefix, *path)] = line


_SUPERSEDES = [
    (("gradient_steps",), ("updates_per_transition",)),
    (("policy_kwargs", "optimizer_class"), ("policy_kwargs", "optimizer_kwargs")),
    (("use_rms_prop",), ("policy_kwargs", "optimizer_kwargs")),
    (("normalize",), ("standardize",)),
    (("normalize",), ("reward_scale",)),
    (("policy",), ("standardize",)),
    (("policy_kwargs", "features_extractor_class"), ("standardize",)),
]
"""A user who gives the first does not get the shipped value of the second."""


def _strict_training(data: dict[str, Any], name: str, retreat: float) -> dict[str, Any]:
    """A curriculum stage that pays for strict wins in training, and leaves evaluations alone."""
    is_decided = "curriculum" in data or dig(data, ("environment", "survive_time")) is not None
    if is_decided or data["agents"][name].get("role") != "attacker":
        return {}
    overrides: dict[str, Any] = {"environment.survive_time": AFTERMATH}
    if dig(data, ("environment", "wrong_way")) != "paid":
        for car, agent in _agents(data).items():
            if agent.get("role") == "attacker" and dig(agent, ("reward", "retreat")) is None:
                overrides[f"agents.{car}.reward.retreat.per_metre"] = retreat
    return {"curriculum": [{"name": "strict wins", "overrides": overrides}]}


def _group_of(data: dict[str, Any], car: str) -> str | None:
    groups = data.get("agent_groups")
    for name in groups if isinstance(groups, dict) else ():
        cars = dig(groups, (name, "agents"))
        if isinstance(cars, list) and car in cars:
            return name
    return None


def learner_settings(data: dict[str, Any], name: str, with_params: bool) -> Layer:
    """The shipped settings of a car's algorithm. They were tuned for our simulator only."""
    algorithm, defaults = data["agents"][name]["algorithm"], {}
    timesteps = _FOREIGN_TIMESTEPS
    if algorithm in algorithms.names() and not dig(data, ("environment", "id")):
        entry = algorithms.entry(algorithm)
        params = copy.deepcopy(entry.params) if with_params else {}
        for given, shipped in _SUPERSEDES:
            if dig(data, ("agents", name, "params", *given)) is not None:
                dig(params, shipped[:-1], {}).pop(shipped[-1], None)
        defaults = {"training": entry.training, "agents": {name: {"params": params}}}
        if group := _group_of(data, name):
            if dig(data, ("training", "n_envs")) is None and "n_envs" in entry.training:
                # This layer lies below the user's, so it must list the groups in their order.
                defaults["agent_groups"] = {other: {} for other in data["agent_groups"]}
                defaults["agent_groups"][group] = {"n_envs": entry.training["n_envs"]}
        elif entry.trains_for_strict_wins and with_params:
            defaults |= _strict_training(data, name, entry.retreat)
        timesteps = entry.timesteps
        if dig(data, ("training", "stop_at_success")) is None:
            defaults = merge(defaults, {"training": {"steady_success": _STEADY_SUCCESS}})
    settings = merge({"experiment": {"timesteps": timesteps}}, defaults)
    return Layer(f"shipped {algorithm} settings", copy.deepcopy(settings))


def draft_roles(draft: Draft) -> Roles:
    """The roles that the cars of an unfinished scenario will have."""
    data = draft.merged()
    agents = merge(default_cars(draft, data), _agents(data))
    task = TASKS.get(str(dig(data, ("environment", "task"))), TASKS["gaplock"])
    cars = {name: (agent.get("role"), agent.get("target_id")) for name, agent in agents.items()}
    return roles_among(task, cars)


def learners_or_egos(draft: Draft) -> list[str]:
    """The cars that ``--algo`` applies to."""
    data = draft.merged()
    agents = merge(default_cars(draft, data), _agents(data))
    learners = [
        name for name, agent in agents.items() if learns(draft, name, agent.get("algorithm"))
    ]
    cars = learners or [f"car_{car}" for car in draft_roles(draft).egos]
    if not cars:
        raise UserError("--algo: the scenario has no car to train")
    return cars
