"""F110_MARL's agents: its own FTG, and a learner with its observation, actions and rewards.

Its rewards are paid at every physics step, and become our rates per second.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config import algorithms
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import merge
from f110_sb3.conversion.key_tracker import TrackedSection
from f110_sb3.errors import suggest
from f110_sb3.models.params import algorithm_class, params_model

FTG_FILE = "src/agents/ftg.py"
_FTG_NAMES = ("ftg", "follow_gap", "gap_follow", "followthegap")
_OBSERVED = {"gaplock": ("motion", "target"), "centerline": ("motion", "command")}
"""Our terms that hold what each of its presets adds to the lidar."""


@dataclass(frozen=True)
class CarContext:
    """What a car's conversion needs to know of the rest."""

    environment: Environment
    ftg: str | None
    """The path of its FTG's file, if that is in the checkout."""
    checkout: Path


def is_ftg(agent: TrackedSection) -> bool:
    return algorithms.canonical(str(agent.data.get("algorithm"))) in _FTG_NAMES


def convert_car(agent: TrackedSection, context: CarContext) -> dict[str, Any]:
    car = agent.take_those("role", "target_id")
    if is_ftg(agent):
        return car | _ftg(agent, context)
    algorithm = algorithms.canonical(str(agent.take("algorithm")))
    if algorithm not in algorithms.names():
        known = suggest(algorithm, [*algorithms.names(), "ftg"])
        raise agent.error(f"cannot convert '{algorithm}'. {known}", "algorithm")
    environment = context.environment
    vehicle = environment.vehicle_params
    return car | {
        "algorithm": algorithm,
        "params": _params(agent.section("params"), algorithm),
        "action": _action(agent, vehicle),
        "observation": _observation(agent, environment),
        **agent.take_those("frame_stack"),
        "reward": convert_reward(agent.section("reward"), environment.timestep, vehicle),
    }


def _ftg(agent: TrackedSection, context: CarContext) -> dict[str, Any]:
    agent.take("algorithm")
    if context.ftg is None:
        raise agent.error(
            f"F110_MARL's ftg is a different controller from ours, and {context.checkout} has no "
            f"{FTG_FILE}. Give your checkout with --checkout.",
            "algorithm",
        )
    agent.tracker.note(
        f"F110_MARL's ftg is not ours. Its own {FTG_FILE} drives, unchanged, with its parameters."
    )
    params = agent.section("params")
    environment = context.environment
    return {
        "algorithm": f"{context.ftg}:FollowTheGapPolicy",
        "controller": {"interface": "obs", "factory": "from_config", "returns": ["steer", "speed"]},
        "params": params.take_those(*params.data),
        "lidar": {"beams": environment.lidar_beams, "range": environment.lidar_range},
        "action": {"decision_rate": round(1 / environment.period, 9)},
    }


def _params(params: TrackedSection, algorithm: str) -> dict[str, Any]:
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


def _action(agent: TrackedSection, vehicle: Vehicle) -> dict[str, Any]:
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
    owner: TrackedSection, steers: tuple[float, float], speeds: tuple[float, float]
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
    owner.tracker.note(
        "action_set fits the car only as [speed, steer], so its columns were swapped. F110_MARL "
        "reads the same rows as [steer, speed], and steers to the lock."
    )
    return swapped


def _observation(agent: TrackedSection, environment: Environment) -> dict[str, Any]:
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
    agent.tracker.note(
        "Observations are laid out and scaled differently, so its models do not load."
    )
    lidar = observation.section("overrides").section("lidar")
    lidar.leave("the learner sees all of environment.lidar_beams, as it does there", "beams")
    reach = lidar.number("max_range", environment.lidar_range)
    terms = {name: {"enabled": True} for name in _OBSERVED[preset]}
    return {"lidar": {"beams": environment.lidar_beams, "max_range": reach}, **terms}


Terms = dict[str, dict[str, Any]]

_OUTCOME_PAY = {
    "target_crash": 60,
    "self_crash": -90,
    "collision": -90,
    "timeout": -20,
    "idle_stop": -5,
    "target_finish": -20,
}
_PRESSURE_OUTCOMES = {
    "target_crash": ("success_reward", 200),
    "self_crash": ("self_crash_penalty", -100),
    "collision": ("collision_penalty", -100),
    "timeout": ("timeout_penalty", -50),
    "target_finish": ("target_finish_penalty", -50),
}
_PRESETS: dict[str | None, dict[str, Any]] = {
    None: {},
    "gaplock_full": {"forcing": {"enabled": True}, "distance": {"gradient": {"enabled": True}}},
    "gaplock_simple": {"distance": {"reward_near": 0.1, "penalty_far": 0.05}},
    "gaplock_centerline_pressure": {},
    "centerline_racing": {},
}
"""Where each of its presets departs from the defaults of its terms, which the functions give."""
_OTHER_SHAPE = "our term of that name has a simpler shape, without this setting"


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


@dataclass(frozen=True)
class _Units:
    timestep: float
    vehicle: Vehicle

    def rate(self, per_step: float) -> float:
        return _rounded(per_step / self.timestep)

    def scaled(self, section: TrackedSection, weight: float) -> float:
        """Two of its terms multiply their pay by the timestep, unless told not to."""
        return weight * self.timestep if section.take("time_scaled", True) else weight


def _pressure(term: TrackedSection, units: _Units) -> dict[str, Any]:
    term.tracker.note("`pressure` also pays while the attacker points away from its target.")
    each_step = term.number("bonus", 0.12) / term.number("bonus_interval", 5, positive=True)
    return {
        "distance_threshold": term.number("distance_threshold", 1.3),
        "min_speed": term.number("min_speed", 0.3),
        "bonus": units.rate(each_step),
        "streak_bonus": units.rate(term.number("streak_bonus", 0.1)),
    }


def _distance(term: TrackedSection, units: _Units) -> dict[str, Any]:
    return {
        "near_distance": term.number("near_distance", 1.0),
        "far_distance": term.number("far_distance", 2.5),
        "reward_near": units.rate(term.number("reward_near", 0.12)),
        "penalty_far": units.rate(term.number("penalty_far", 0.08)),
    }


def _heading(term: TrackedSection, units: _Units) -> dict[str, Any]:
    term.tracker.note(
        "`heading` pays for pointing the way that the target does, not at the target."
    )
    return {"coefficient": units.rate(term.number("coefficient", 0.08))}


def _speed(term: TrackedSection, units: _Units) -> dict[str, Any]:
    target = term.number("target_speed", 0.6)
    at_target = term.number("bonus_coef", 0.05) * target
    return {"bonus_coef": units.rate(at_target), "target_speed": target}


def _forcing(term: TrackedSection, units: _Units) -> dict[str, Any]:
    pockets = term.section("pinch_pockets")
    clearance = term.section("clearance")
    turn = term.section("turn")
    car = units.vehicle
    # Its `turn` pays for each radian that the target turns, and ours for each second at full lock.
    fastest_turn = car.v_max * math.tan(car.s_max) / (car.lf + car.lr)
    return {
        "pinch_pockets": {
            "enabled": pockets.take("enabled", True),
            "weight": units.rate(pockets.number("weight", 0.3)),
            "anchor_forward": pockets.number("anchor_forward", 1.2),
            "anchor_lateral": pockets.number("anchor_lateral", 0.7),
            "sigma": pockets.number("sigma", 0.5),
        },
        "clearance": {
            "enabled": clearance.take("enabled", True),
            "weight": _rounded(units.scaled(clearance, clearance.number("weight", 0.8))),
        },
        "turn": {
            "enabled": turn.take("enabled", True),
            "weight": _rounded(units.scaled(turn, turn.number("weight", 2.0)) * fastest_turn),
        },
    }


def _penalties(term: TrackedSection, units: _Units) -> dict[str, Any]:
    brake = term.section("brake")
    return {
        "idle": units.rate(term.section("idle").number("penalty", 0.05)),
        "reverse": units.rate(term.section("reverse").number("penalty", 0.1)),
        "brake": units.rate(brake.number("penalty", 0.05)),
        "brake_threshold": units.rate(brake.number("drop_threshold", 0.25)),
    }


_DENSE_TERMS = {
    "pressure": _pressure,
    "distance": _distance,
    "heading": _heading,
    "speed": _speed,
    "forcing": _forcing,
    "penalties": _penalties,
}


def _gaplock(settings: TrackedSection, units: _Units) -> Terms:
    terminal = settings.section("terminal")
    terms = {"terminal": {name: terminal.number(name, pay) for name, pay in _OUTCOME_PAY.items()}}
    for name, convert in _DENSE_TERMS.items():
        term = settings.section(name)
        if term.take("enabled", name != "forcing"):
            term.leave(_OTHER_SHAPE)
            terms[name] = convert(term, units)
        else:
            term.leave("that reward term is turned off")
    if per_step := settings.number("step_reward", 0):
        terms["time"] = {"cost": units.rate(-per_step)}
    return terms


def _centerline_pressure(settings: TrackedSection, units: _Units) -> Terms:
    own = settings.section("gaplock_centerline_pressure")
    own.leave(
        "no built-in term pays for the target's place on the track, so only the outcome is paid. "
        "examples/wall_gap_reward.py is such a term"
    )
    pay = {outcome: own.number(*source) for outcome, source in _PRESSURE_OUTCOMES.items()}
    return {"terminal": pay}


def _racing(settings: TrackedSection, units: _Units) -> Terms:
    own = settings.section("centerline")
    own.leave("racing here is paid for progress and for its outcome alone")
    return {
        "terminal": {"self_crash": own.number("collision_penalty", -1000)},
        "progress": {"per_metre": units.rate(own.number("vs_weight", 1.0))},
    }


_KINDS = {
    "gaplock": _gaplock,
    "gaplock_centerline_pressure": _centerline_pressure,
    "centerline": _racing,
}


def is_racing(reward: TrackedSection) -> bool:
    return reward.data.get("type") == "centerline"


def convert_reward(reward: TrackedSection, timestep: float, vehicle: Vehicle) -> Terms:
    kind = str(reward.take("type", "gaplock"))
    preset = reward.take("preset")
    if kind not in _KINDS:
        raise reward.error(f"unknown type. Choose from: {', '.join(_KINDS)}.", "type")
    if not isinstance(preset, str | None) or preset not in _PRESETS:
        raise reward.error(
            f"unknown preset. Choose from: {', '.join(filter(None, _PRESETS))}.", "preset"
        )
    settings = reward
    if preset is not None:
        reward.leave("beside a preset, F110_MARL reads only `overrides`")
        reward.data["overrides"] = merge(_PRESETS[preset], reward.section("overrides").data)
        settings = reward.section("overrides")
        settings.leave("the reward has no such term")
    reward.tracker.note(f"Rewards for each step of {timestep:g} s became rates per second.")
    return _KINDS[kind](settings, _Units(timestep, vehicle))
