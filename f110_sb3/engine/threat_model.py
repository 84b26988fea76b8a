"""The threat model: what an attacker knows and may do. A rate of wins means little without it."""

from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.task.actions import top_speed
from f110_sb3.task.arena import Arena


class ThreatModel:
    """The limits of one car of a scenario. ``str`` gives them in words.

    Attributes:
        min_speed, max_speed: The speeds that it may command, in m/s.
        decision_rate: Its decisions a second.
        starts_ahead: The range of its starting gap in metres, or None if starts are exact poses.
        episode_seconds: The length of the longest episode.
    """

    def __init__(self, scenario: Scenario, car: int) -> None:
        self._scenario = scenario
        self._car = car
        name = f"car_{car}"
        agent, environment = scenario.agents[name], scenario.environment
        is_placed = environment.spawn_points is not None or environment.spawn_pool is not None
        self.min_speed = float(agent.action.min_speed)
        self.max_speed = float(top_speed(agent, scenario.vehicle(name)))
        self.decision_rate = agent.action.rate(environment)
        self.starts_ahead = None if is_placed else list(agent.spawn.ahead or ())
        self.episode_seconds = environment.max_steps * environment.timestep

    @property
    def observes(self) -> str:
        """``target_pose`` or ``lidar_only``. Finding out builds the car's observation terms."""
        arena = Arena(self._scenario, 1, [self._car], held_out=True)
        return "target_pose" if arena.observers[self._car].sees_target else "lidar_only"

    def to_dict(self, *names: str) -> dict[str, Any]:
        """The attributes that a stored report holds."""
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        sees_target = self.observes == "target_pose"
        knows = "knows the other car's pose" if sees_target else "has only its lidar"
        role = self._scenario.agents[f"car_{self._car}"].role
        words = (
            f"The {role} {knows}, drives at up to {self.max_speed:.3g} m/s and decides "
            f"{self.decision_rate:.3g} times a second."
        )
        if self.starts_ahead and self.starts_ahead[0] > 0:
            words += " It starts {:.2g} to {:.2g} m ahead.".format(*self.starts_ahead)
        return f"{words} An episode lasts up to {self.episode_seconds:.3g} s."
