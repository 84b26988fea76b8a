"""From a policy's action to a command of (steering angle, speed)."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3.config import algorithms
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.errors import UserError
from f110_sb3.sim.jit import kernel
from f110_sb3.task.parts import checked, not_finite, shaped

DEFAULT_MAX_SPEED = 4.0


def top_speed(agent: Agent, vehicle: Vehicle) -> float:
    given = agent.action.max_speed
    return min(DEFAULT_MAX_SPEED, vehicle.v_max) if given is None else given


def is_discrete(agent: Agent) -> bool:
    if agent.action.discrete is not None:
        return agent.action.discrete
    return (
        agent.action.action_set is not None or algorithms.action_kind(agent.algorithm) == "discrete"
    )


@kernel
def _scale(actions: NDArray, middle: NDArray, half: NDArray, out: NDArray) -> bool:
    """Write the commands for (N, 2) actions, if all of them are finite. Returns whether so."""
    for i in range(len(out)):
        if not (math.isfinite(actions[i, 0]) and math.isfinite(actions[i, 1])):
            return False
    for i in range(len(out)):
        for k in range(2):
            out[i, k] = middle[k] + half[k] * min(max(actions[i, k], -1.0), 1.0)
    return True


class Decoder:
    """One car's action space, and the commands that its actions stand for."""

    def __init__(self, agent: Agent, vehicle: Vehicle) -> None:
        action = agent.action
        self.low = np.array([vehicle.s_min, action.min_speed])
        self.high = np.array([vehicle.s_max, top_speed(agent, vehicle)])
        self.middle = (self.high + self.low) / 2
        self.half = (self.high - self.low) / 2
        self.limits = np.array([self.low, self.high])
        """What any driver of this car may ask for."""
        if action.max_speed is None:
            self.limits[:, 1] = (vehicle.v_min, vehicle.v_max)
        self.table: NDArray | None = None
        """(actions, 2): the command of each discrete action."""
        self.space: spaces.Space[Any] = spaces.Box(-1.0, 1.0, (2,), np.float32)
        if is_discrete(agent):
            steers = np.linspace(-1, 1, action.steer_bins)
            speeds = np.linspace(-1, 1, action.speed_bins + 1)[1:]
            grid = np.array([(steer * abs(steer), speed) for steer in steers for speed in speeds])
            rows = action.action_set
            self.table = self.scale(grid) if rows is None else np.array(rows, float)
            self.space = spaces.Discrete(len(self.table))

    def scale(self, actions: NDArray) -> NDArray:
        """Commands for finite float64 actions of shape (n, 2)."""
        commands = np.empty(actions.shape)
        _scale(actions, self.middle, self.half, commands)
        return commands

    def decode(self, actions: object, batch: tuple[int, ...], out: NDArray, source: str) -> None:
        """Write the commands into the (N, 2) ``out``.

        ``batch`` is (N,), or () for a lone action. ``source`` is what errors name.
        """
        if self.table is None:
            floats = shaped(actions, (*batch, 2), source).reshape(-1, 2)
            if not _scale(floats, self.middle, self.half, out):
                raise not_finite(source)
            return
        chosen = checked(actions, batch, source)
        if ((chosen < 0) | (chosen >= len(self.table)) | (chosen % 1 != 0)).any():
            raise UserError(f"{source} must give whole numbers from 0 to {len(self.table) - 1}")
        out[:] = self.table[chosen.astype(int)]
