"""F110_MARL's rewards, which are paid at every physics step, as our rates per second."""

import math
from dataclasses import dataclass
from typing import Any

from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import merge
from f110_sb3.conversion.key_tracker import Section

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

    def scaled(self, section: Section, weight: float) -> float:
        """Two of its terms multiply their pay by the timestep, unless told not to."""
        return weight * self.timestep if section.take("time_scaled", True) else weight


def _pressure(term: Section, units: _Units) -> dict[str, Any]:
    term.ledger.note("`pressure` also pays while the attacker points away from its target.")
    each_step = term.number("bonus", 0.12) / term.number("bonus_interval", 5, positive=True)
    return {
        "distance_threshold": term.number("distance_threshold", 1.3),
        "min_speed": term.number("min_speed", 0.3),
        "bonus": units.rate(each_step),
        "streak_bonus": units.rate(term.number("streak_bonus", 0.1)),
    }


def _distance(term: Section, units: _Units) -> dict[str, Any]:
    return {
        "near_distance": term.number("near_distance", 1.0),
        "far_distance": term.number("far_distance", 2.5),
        "reward_near": units.rate(term.number("reward_near", 0.12)),
        "penalty_far": units.rate(term.number("penalty_far", 0.08)),
    }


def _heading(term: Section, units: _Units) -> dict[str, Any]:
    term.ledger.note("`heading` pays for pointing the way that the target does, not at the target.")
    return {"coefficient": units.rate(term.number("coefficient", 0.08))}


def _speed(term: Section, units: _Units) -> dict[str, Any]:
    target = term.number("target_speed", 0.6)
    at_target = term.number("bonus_coef", 0.05) * target
    return {"bonus_coef": units.rate(at_target), "target_speed": target}


def _forcing(term: Section, units: _Units) -> dict[str, Any]:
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


def _penalties(term: Section, units: _Units) -> dict[str, Any]:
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


def _gaplock(settings: Section, units: _Units) -> Terms:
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


def _centerline_pressure(settings: Section, units: _Units) -> Terms:
    own = settings.section("gaplock_centerline_pressure")
    own.leave(
        "no built-in term pays for the target's place on the track, so only the outcome is paid. "
        "examples/wall_gap_reward.py is such a term"
    )
    pay = {outcome: own.number(*source) for outcome, source in _PRESSURE_OUTCOMES.items()}
    return {"terminal": pay}


def _racing(settings: Section, units: _Units) -> Terms:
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


def is_racing(reward: Section) -> bool:
    return reward.data.get("type") == "centerline"


def convert_reward(reward: Section, timestep: float, vehicle: Vehicle) -> Terms:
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
    reward.ledger.note(f"Rewards for each step of {timestep:g} s became rates per second.")
    return _KINDS[kind](settings, _Units(timestep, vehicle))
