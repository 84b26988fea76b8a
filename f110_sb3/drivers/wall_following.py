"""Holding a distance from one wall, with a PID loop on two beams."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Positive
from f110_sb3.drivers.reactive import Reactive, beam_spacing, steer_with
from f110_sb3.errors import UserError
from f110_sb3.sim.dynamics import clip
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage
from f110_sb3.task.state import State

_ERROR, _INTEGRAL, _STARTED = range(3)
_MOST_INTEGRAL = 1.0
"""m s. The integral is held within this, so that one long bend does not wind it up."""


@kernel
def _return_at(scan: NDArray, angles: NDArray, angle: float, side: float) -> tuple[float, float]:
    """Where the beam nearest to ``angle`` on one side ends: ahead, and out to that side."""
    beam = round((side * angle - angles[0]) / beam_spacing(angles))
    beam = min(max(beam, 0), len(angles) - 1)
    return scan[beam] * math.cos(angles[beam]), side * scan[beam] * math.sin(angles[beam])


@kernel
def _follow_wall(
    i: int,
    scans: NDArray,
    angles: NDArray,
    table: NDArray,
    side: float,
    period: float,
    memory: NDArray,
    out: NDArray,
) -> None:
    p = table[i]
    abeam_x, abeam_y = _return_at(scans[i], angles, math.pi / 2, side)
    ahead_x, ahead_y = _return_at(scans[i], angles, math.pi / 2 - p.spread, side)
    opening = math.atan2(ahead_y - abeam_y, ahead_x - abeam_x)
    distance = abeam_y * math.cos(opening) + (p.lookahead - abeam_x) * math.sin(opening)
    error = distance - p.distance

    change = (error - memory[i, _ERROR]) / period * memory[i, _STARTED]
    integral = clip(memory[i, _INTEGRAL] + error * period, -_MOST_INTEGRAL, _MOST_INTEGRAL)
    memory[i, _ERROR] = error
    memory[i, _INTEGRAL] = integral
    memory[i, _STARTED] = 1.0
    steer_with(i, side * (p.kp * error + p.ki * integral + p.kd * change), table, out)


@dataclass
class WallFollower(Reactive):
    """Steers by PID so that it will be `distance` from the wall on one `side`, `lookahead` on."""

    speed: NonNegative = 2.0
    side: Literal["left", "right"] = "left"
    distance: Positive = 0.8
    lookahead: NonNegative = 1.0
    spread: Annotated[Positive, Field(ge=0.1, le=1.5)] = 0.8
    kp: NonNegative = 0.7
    ki: NonNegative = 0.02
    kd: NonNegative = 0.02

    def setup(self, state: State) -> None:
        if state.lidar.fov < math.pi - 0.01:
            raise UserError(
                f"{state.name}'s wall_follower looks straight sideways, and its lidar's field of "
                f"view is {state.lidar.fov:g} rad. Raise that to at least 3.14."
            )
        super().setup(state)
        self.memory = np.zeros((state.n, 3))

    def reset(self, ids: NDArray) -> None:
        self.memory[ids] = 0.0

    def state_arrays(self) -> dict[str, NDArray]:
        return {"memory": self.memory}

    def stage(self, state: State, out: NDArray) -> Stage:
        side = 1.0 if self.side == "left" else -1.0
        loop = (side, state.decision_period, self.memory)
        return Stage(_follow_wall, state.due, (state.scan, state.angles, self.table, *loop, out))
