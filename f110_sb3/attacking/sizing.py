"""Sizing the attacker's task to a defender's pace and to the cars.

The reference task is learned in seconds, and the same task at another scale is not learned at
all. So lengths follow the size of the cars, and times follow how long the defender takes to cover
its own length.
"""

import math
from dataclasses import dataclass
from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import dig
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.task.rules import AFTERMATH

REFERENCE_PACE = 3.0
REFERENCE_PERIOD = 0.1
SPEED_MARGIN = 4 / 3
"""The attacker's speed limit over the defender's pace, as in the reference task."""
LOWEST_LIMIT = 1.0
"""m/s. A defender that crawls often does so out of care, and speeds up when it can."""
SHORTEST_PERIOD = 0.08
LONGEST_PERIOD = 0.24
"""s. Deciding more often slows learning, and less often cannot steer round a corner."""
DECISIONS = 120
"""The attacker's decisions in an episode of full length."""

_LENGTHS = (
    "pressure.distance_threshold",
    "distance.near_distance",
    "distance.far_distance",
    "forcing.pinch_pockets.anchor_forward",
    "forcing.pinch_pockets.anchor_lateral",
    "forcing.pinch_pockets.sigma",
)
_SPEEDS = ("pressure.min_speed", "speed.target_speed")
_RATES = (
    "pressure.bonus",
    "pressure.streak_bonus",
    "distance.reward_near",
    "distance.penalty_far",
    "heading.coefficient",
    "speed.bonus_coef",
    "forcing.pinch_pockets.weight",
    "forcing.turn.weight",
)
"""Payments for each second. They are scaled so that each decision earns what it did."""


@dataclass(frozen=True)
class Scale:
    """A task's lengths, speeds and times, as multiples of the reference task's."""

    length: float
    speed: float
    time: float


def _round(value: float) -> float:
    return float(f"{value:.3g}")


def _decision_steps(scenario: Scenario, length: float, pace: float) -> int:
    """Physics steps between the attacker's decisions."""
    period = REFERENCE_PERIOD * length * REFERENCE_PACE / pace
    period = min(max(period, SHORTEST_PERIOD), LONGEST_PERIOD)
    return max(round(period / scenario.environment.timestep), 1)


def _rewards(reference: Agent, attacker: Agent, scale: Scale) -> dict[str, float]:
    """Only for the terms that the attacker has."""
    factors = dict.fromkeys(_LENGTHS, scale.length)
    factors |= dict.fromkeys(_SPEEDS, scale.speed)
    factors |= dict.fromkeys(_RATES, 1 / scale.time)
    rewards = {}
    for name, factor in factors.items():
        key = tuple(name.split("."))
        if dig(attacker.reward, key) is not None:
            rewards[f"reward.{name}"] = _round(dig(reference.reward, key) * factor)
    return rewards


def _start(reference: Agent, scale: Scale) -> dict[str, list[float]]:
    """A fast defender gets a longer gap, so that the attacker is not hit before it can move."""
    gap = scale.length * math.sqrt(max(scale.speed, 1.0))
    return {
        "spawn.ahead": [_round(metres * gap) for metres in reference.spawn.ahead or ()],
        "spawn.lateral": [_round(side * scale.length) for side in reference.spawn.lateral or ()],
    }


def _draws_one_start(scenario: Scenario) -> bool:
    """Whether the spawn rule places a lone attacker. Several have gaps that keep them apart."""
    environment = scenario.environment
    exact = environment.spawn_points or environment.spawn_pool
    return not exact and len(scenario.agents) == 2


def sized(scenario: Scenario, defender: str, pace: float) -> dict[str, Any]:
    """Dotted keys that fit ``scenario`` to a defender that makes ``pace`` m/s alone."""
    environment = scenario.environment
    length = scenario.vehicle(defender).length / Vehicle().length
    steps = _decision_steps(scenario, length, pace)
    period = steps * environment.timestep
    scale = Scale(length, pace / REFERENCE_PACE, period / REFERENCE_PERIOD)
    reference = load_scenario("gaplock").agents["car_0"]
    keys: dict[str, Any] = {
        "environment.action_repeat": steps,
        "environment.max_steps": steps * DECISIONS,
        "environment.survive_time": AFTERMATH,
    }
    for name, agent in scenario.agents.items():
        own: dict[str, Any] = {"action.decision_rate": agent.action.rate(environment)}
        if agent.role == "attacker":
            limit = max(_round(SPEED_MARGIN * pace), LOWEST_LIMIT)
            limit = min(limit, scenario.vehicle(name).v_max)
            own = {"action.decision_rate": 1 / period, "action.max_speed": limit}
            own |= _rewards(reference, agent, scale)
            if _draws_one_start(scenario):
                own |= _start(reference, scale)
        keys |= {f"agents.{name}.{key}": value for key, value in own.items()}
    return keys
