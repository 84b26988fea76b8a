"""The single-track vehicle model, from "CommonRoad: Vehicle Models" (Althoff and Würsching).

A state is (x, y, steer, speed, yaw, yaw_rate, slip), in metres, radians and seconds.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.sim.jit import kernel

X, Y, STEER, SPEED, YAW, YAW_RATE, SLIP = range(7)
VEHICLE = np.dtype([(name, np.float64) for name in Vehicle.model_fields])

GRAVITY = 9.81
KINEMATIC_BELOW = 0.5
"""m/s. Includes all reversing, where the tyre model is unstable."""
MAX_YAW_RATE = 15.0
"""rad/s. Linear tyres never saturate, so a spin under hard braking would grow without end."""
RK4_REACH = 2.5
"""RK4 is stable while step times stiffness stays under 2.78."""

CarState = tuple[float, float, float, float, float, float, float]


def vehicle_record(vehicle: Vehicle) -> NDArray:
    return np.array(tuple(vehicle.model_dump().values()), VEHICLE)


@kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def wrap_angle(angle: float) -> float:
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@kernel
def _axle_grip(accel: float, p: Any) -> tuple[float, float]:
    """Side force per unit of mass and slip angle at each axle, after load transfer."""
    scale = p.mu / (p.lf + p.lr)
    front = scale * p.C_Sf * max(GRAVITY * p.lr - accel * p.h, 0.0)
    rear = scale * p.C_Sr * max(GRAVITY * p.lf + accel * p.h, 0.0)
    return front, rear


@kernel
def derivative(s: CarState, steer_rate: float, accel: float, p: Any) -> CarState:
    _, _, steer, speed, yaw, yaw_rate, slip = s
    if speed < KINEMATIC_BELOW:
        wheelbase, tangent = p.lf + p.lr, math.tan(steer)
        yaw_accel = (accel * tangent + speed * steer_rate * (1.0 + tangent**2)) / wheelbase
        dx, dy = speed * math.cos(yaw), speed * math.sin(yaw)
        return dx, dy, steer_rate, accel, speed * tangent / wheelbase, yaw_accel, 0.0
    grip_front, grip_rear = _axle_grip(accel, p)
    per_speed = 1.0 / speed
    front = grip_front * (steer - slip - p.lf * yaw_rate * per_speed)
    rear = grip_rear * (p.lr * yaw_rate * per_speed - slip)
    yaw_accel = p.m / p.I * (p.lf * front - p.lr * rear)
    dx, dy = speed * math.cos(yaw + slip), speed * math.sin(yaw + slip)
    return dx, dy, steer_rate, accel, yaw_rate, yaw_accel, (front + rear) * per_speed - yaw_rate


@kernel
def _moved(s: CarState, d: CarState, h: float) -> CarState:
    return (
        s[0] + h * d[0],
        s[1] + h * d[1],
        s[2] + h * d[2],
        s[3] + h * d[3],
        s[4] + h * d[4],
        s[5] + h * d[5],
        s[6] + h * d[6],
    )


@kernel
def _rk4(s: CarState, steer_rate: float, accel: float, p: Any, h: float) -> CarState:
    k1 = derivative(s, steer_rate, accel, p)
    k2 = derivative(_moved(s, k1, h / 2), steer_rate, accel, p)
    k3 = derivative(_moved(s, k2, h / 2), steer_rate, accel, p)
    k4 = derivative(_moved(s, k3, h), steer_rate, accel, p)
    return _moved(s, _moved(_moved(k1, k4, 1.0), _moved(k2, k3, 1.0), 2.0), h / 6)


@kernel
def _acceleration(speed: float, wanted: float, p: Any, dt: float) -> float:
    error = clip(wanted, p.v_min, p.v_max) - speed
    speeding_up = error * speed >= 0.0
    gain = 10.0 * p.a_max / (p.v_max if speeding_up else -p.v_min)
    most = p.a_max * p.v_switch / speed if speed > p.v_switch else p.a_max
    return clip(error * min(gain, 1.0 / dt), -p.a_max, most)


@kernel
def drive(state: NDArray, steer: float, speed: float, p: Any, dt: float) -> None:
    """Move one car for ``dt`` towards a commanded steering angle and speed, in place."""
    s = (state[0], state[1], state[2], state[3], state[4], state[5], state[6])
    steer_rate = clip((clip(steer, p.s_min, p.s_max) - s[STEER]) / dt, p.sv_min, p.sv_max)
    accel = _acceleration(s[SPEED], speed, p, dt)

    # The tyre model is stiffest at the lowest speed that it is used at.
    slowest = max(min(s[SPEED], s[SPEED] + accel * dt), KINEMATIC_BELOW)
    front, rear = _axle_grip(accel, p)
    stiffness = max(p.m / p.I * (p.lf**2 * front + p.lr**2 * rear), front + rear) / slowest
    pieces = int(stiffness * dt / RK4_REACH) + 1
    for _ in range(pieces):
        s = _rk4(s, steer_rate, accel, p, dt / pieces)

    state[X], state[Y], state[STEER], state[SPEED] = s[X], s[Y], s[STEER], s[SPEED]
    state[YAW] = wrap_angle(s[YAW])
    if s[SPEED] < KINEMATIC_BELOW:
        state[YAW_RATE] = s[SPEED] * math.tan(s[STEER]) / (p.lf + p.lr)
        state[SLIP] = 0.0
    else:
        state[YAW_RATE] = clip(s[YAW_RATE], -MAX_YAW_RATE, MAX_YAW_RATE)
        state[SLIP] = clip(s[SLIP], -math.pi / 2, math.pi / 2)
