"""F110_MARL's agents: a learner with its observation and actions, and its own FTG."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config import algorithms
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.conversion.key_tracker import Section
from f110_sb3.conversion.rewards import convert_reward
from f110_sb3.errors import suggest
from f110_sb3.models.params import algorithm_class, params_model

FTG_FILE = "src/agents/ftg.py"
_FTG_NAMES = ("ftg", "follow_gap", "gap_follow", "followthegap")
_OBSERVED = {"gaplock": ("motion", "target"), "centerline": ("motion", "command")}
"""Our terms that hold what each of its presets adds to the lidar."""


@dataclass(frozen=True)
class Setting:
    """What a car's conversion needs to know of the rest."""

    environment: Environment
    ftg: str | None
    """The path of its FTG's file, if that is in the checkout."""
    checkout: Path


def is_ftg(agent: Section) -> bool:
    return algorithms.canonical(str(agent.data.get("algorithm"))) in _FTG_NAMES


def convert_car(agent: Section, setting: Setting) -> dict[str, Any]:
    car = agent.take_those("role", "target_id")
    if is_ftg(agent):
        return car | _ftg(agent, setting)
    algorithm = algorithms.canonical(str(agent.take("algorithm")))
    if algorithm not in algorithms.names():
        known = suggest(algorithm, [*algorithms.names(), "ftg"])
        raise agent.error(f"cannot convert '{algorithm}'. {known}", "algorithm")
    environment = setting.environment
    vehicle = environment.vehicle_params
    return car | {
        "algorithm": algorithm,
        "params": _params(agent.section("params"), algorithm),
        "action": _action(agent, vehicle),
        "observation": _observation(agent, environment),
        **agent.take_those("frame_stack"),
        "reward": convert_reward(agent.section("reward"), environment.timestep, vehicle),
    }


def _ftg(agent: Section, setting: Setting) -> dict[str, Any]:
    agent.take("algorithm")
    if setting.ftg is None:
        raise agent.error(
            f"F110_MARL's ftg is a different controller from ours, and {setting.checkout} has no "
            f"{FTG_FILE}. Give your checkout with --checkout.",
            "algorithm",
        )
    agent.ledger.note(
        f"F110_MARL's ftg is not ours. Its own {FTG_FILE} drives, unchanged, with its parameters."
    )
    params = agent.section("params")
    environment = setting.environment
    return {
        "algorithm": f"{setting.ftg}:FollowTheGapPolicy",
        "controller": {"interface": "obs", "factory": "from_config", "returns": ["steer", "speed"]},
        "params": params.take_those(*params.data),
        "lidar": {"beams": environment.lidar_beams, "range": environment.lidar_range},
        "action": {"decision_rate": round(1 / environment.period, 9)},
    }


def _params(params: Section, algorithm: str) -> dict[str, Any]:
    params.leave(f"Stable-Baselines3's {algorithm} has no such parameter")
    params.leave("learning here is stock SB3, and only `rainbow` has prioritised replay", "per")
    params.leave("hindsight replay needs observations with goals, which ours do not have", "her")
    fields = params_model(algorithm_class(algorithm)).model_fields
    aliases = [alias for alias, path in algorithms.PARAM_ALIASES.items() if path[0] in fields]
    known = [name for name in params.data if name in fields or name in aliases]
    converted = params.take_those(*known)
    if "noise_std" in fields and (noise := params.number("action_noise_sigma", 0)):
        converted["noise_std"] = noise
    return converted


def _action(agent: Section, vehicle: Vehicle) -> dict[str, Any]:
    limits = agent.section("action_constraints")
    limits.leave("the speed is always the second value of an action", "speed_index")
    action: dict[str, Any] = {
        "min_speed": 0.0 if limits.take("prevent_reverse") else vehicle.v_min,
        "max_speed": limits.number("max_v", vehicle.v_max),
    }
    for owner in (agent, agent.section("params")):
        if "action_set" in owner:
            speeds = (action["min_speed"], action["max_speed"])
            action["action_set"] = _action_set(owner, (vehicle.s_min, vehicle.s_max), speeds)
    return action


def _action_set(
    owner: Section, steers: tuple[float, float], speeds: tuple[float, float]
) -> list[list[float]]:
    def fits(rows: list[list[float]]) -> bool:
        return all(steers[0] <= a <= steers[1] and speeds[0] <= b <= speeds[1] for a, b in rows)

    try:
        rows = [[float(first), float(second)] for first, second in owner.take_list("action_set")]
    except (TypeError, ValueError) as error:
        raise owner.error("expected rows of two numbers", "action_set") from error
    swapped = [row[::-1] for row in rows]
    if fits(rows) or not fits(swapped):
        return rows
    owner.ledger.note(
        "action_set fits the car only as [speed, steer], so its columns were swapped. F110_MARL "
        "reads the same rows as [steer, speed], and steers to the lock."
    )
    return swapped


def _observation(agent: Section, environment: Environment) -> dict[str, Any]:
    agent.leave(
        "the `command` term holds the last command, and frame_stack the ones before", "action_stack"
    )
    observation = agent.section("observation")
    observation.leave("our observation terms have fixed contents and scales")
    preset = str(observation.take("preset", "gaplock"))
    if preset not in _OBSERVED:
        raise observation.error(
            f"cannot convert '{preset}'. {suggest(preset, _OBSERVED)}", "preset"
        )
    agent.ledger.note(
        "Observations are laid out and scaled differently, so its models do not load."
    )
    lidar = observation.section("overrides").section("lidar")
    lidar.leave("the learner sees all of environment.lidar_beams, as it does there", "beams")
    reach = lidar.number("max_range", environment.lidar_range)
    terms = {name: {"enabled": True} for name in _OBSERVED[preset]}
    return {"lidar": {"beams": environment.lidar_beams, "max_range": reach}, **terms}
