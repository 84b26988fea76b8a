"""What each axle's tyres can do. Loads and forces are per unit of the car's mass, in m/s²."""

import math
from typing import get_args

from f110_sb3.config.schema.vehicle import Tyre, Vehicle
from f110_sb3.sim.jit import kernel, vector_kernel
from f110_sb3.sim.trigonometry import arctangent, half_turn_sine

GRAVITY = 9.81
TYRES: tuple[Tyre, ...] = get_args(Tyre)
"""A record's ``tyre`` is an index into this."""
PACEJKA = TYRES.index("pacejka")


@kernel
def axle_grip(accel: float, p: Vehicle) -> tuple[float, float]:
    """Friction times the load on the front and on the rear axle, after load transfer."""
    scale = p.mu / (p.lf + p.lr)
    front = scale * max(GRAVITY * p.lr - accel * p.h, 0.0)
    rear = scale * max(GRAVITY * p.lf + accel * p.h, 0.0)
    return front, rear


@vector_kernel
def magic_formula(slip: float, b: float, c: float, d: float, e: float) -> float:
    """Pacejka's side force at a slip angle, as a share of the axle's grip.

    Past a half turn the sine would push the tyre along its slide, so the force stays at zero.
    """
    stretched = b * slip
    bent = (1.0 - e) * stretched + e * arctangent(stretched)
    phase = c * arctangent(bent)
    if abs(phase) >= math.pi:
        return 0.0
    return d * half_turn_sine(phase)


@vector_kernel
def slip_angle(along: float, across: float) -> float:
    """Of a wheel with this velocity in its own frame, rolling forwards or backwards."""
    return -arctangent(across / max(abs(along), 1e-9))
