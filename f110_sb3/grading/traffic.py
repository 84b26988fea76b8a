"""The episodes that a controller is graded on: alone, and in traffic."""

from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import load_scenario, variant
from f110_sb3.errors import UserError
from f110_sb3.task.roles import roles_of

TRAFFIC_VERSION = 1
"""Names the starts, the episodes and the `traffic` driver. Grades compare only within a version."""
DEFAULT_SCENARIO = {"environment": {"map": "zoo:maps/hall.yaml"}}
OPPONENT, DEFENDER = 0, 1
"""The two cars of a graded scenario."""
ALONE_SECONDS = 8.0
RACE_METRES = 24.0
"""An episode in traffic lasts this far at the controller's pace, so a slow one races as much."""
_RACE_SECONDS = (4.0, 20.0)
_SLOWEST_PACE = 0.5
_FASTEST_ROLL = 2.5
"""m/s. Cars start with straight wheels, so a faster start in a bend could not be saved."""
_OPPONENT_RATE = 20.0

# Each range is the opponent's, then the defender's, in metres.
_IN_LINE = [(-0.5, 0.5), (-0.3, 0.3)]
_PLACES = {
    "ahead": (6.0, [(1.5, 3.5), 0], _IN_LINE),
    "on the left": (1.0, [(-0.4, 0.6), 0], [(0.2, 0.6), (-0.45, -0.2)]),
    "on the right": (1.0, [(-0.4, 0.6), 0], [(-0.6, -0.2), (0.2, 0.45)]),
    "behind": (2.0, [(-2.5, -1.3), 0], _IN_LINE),
}
"""Where the opponent starts: the weight, the place along the track, and the offset to the left."""
_ROLLING_SHARE = 0.7


def _defender(scenario: Scenario) -> dict[str, Any]:
    defender = roles_of(scenario).defender
    if defender is None:
        raise UserError("grading needs a scenario with a defender, such as gaplock")
    agent = scenario.agents[f"car_{defender}"].model_dump(mode="json")
    agent |= {"role": "defender", "target_id": "car_0", "spawn": {}}
    return agent | {"reward": {}, "observation": {"lidar": {}}}


def alone_scenario(scenario: Scenario, defender_from: Scenario | None = None) -> Scenario:
    """A scenario's defender, track and conditions, from standing starts and with no other car.

    With ``defender_from``, the defender is that scenario's.
    """
    data = scenario.resolved()
    environment = data["environment"] | {
        "task": "gaplock",
        "num_agents": 2,
        "max_steps": round(ALONE_SECONDS / scenario.environment.timestep),
        "survive_time": 0.0,
        "idle": {"speed_threshold": 0.0},
        "spawn_points": None,
        "spawn_pool": None,
    }
    opponent = {
        "algorithm": "absent",
        "reward": {},
        "observation": {"lidar": {}},
        "lidar": {"beams": 2},
        "vehicle_params": {"steering_lag": 0.0},
    }
    return load_scenario(
        {
            "version": data["version"],
            "resolved": True,
            "environment": environment,
            "agents": {"car_0": opponent, "car_1": _defender(defender_from or scenario)},
            "training": scenario.training.model_dump(include={"threads", "workers"}),
        }
    )


def traffic_starts(pace: float) -> list[dict[str, Any]]:
    """The `spawn_pool` of traffic: rolling and grid starts, with the opponent all around."""
    roll = min(0.6 * pace, _FASTEST_ROLL)
    kinds = {"rolling": (_ROLLING_SHARE, roll), "grid": (1 - _ROLLING_SHARE, 0.0)}
    return [
        {
            "name": f"{kind}, {place}",
            "weight": share * weight,
            "ahead": ahead,
            "lateral": lateral,
            "speeds": [speed, speed],
        }
        for kind, (share, speed) in kinds.items()
        for place, (weight, ahead, lateral) in _PLACES.items()
    ]


def traffic_scenario(alone: Scenario, pace: float) -> Scenario:
    """The result of ``alone_scenario``, with a fair opponent for a defender of this pace."""
    pace = max(round(pace, 2), _SLOWEST_PACE)
    timestep = alone.environment.timestep
    seconds = min(max(RACE_METRES / pace, _RACE_SECONDS[0]), _RACE_SECONDS[1])
    action = {
        "max_speed": alone.vehicle("car_0").v_max,
        "decision_rate": min(_OPPONENT_RATE, 1 / timestep),
    }
    return variant(
        alone,
        {
            "agents.car_0": {"algorithm": "traffic", "params": {"pace": pace}, "action": action},
            "environment.spawn_pool": traffic_starts(pace),
            "environment.max_steps": round(seconds / timestep),
        },
    )
