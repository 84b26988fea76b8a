"""Tyres, and the single-track model of "CommonRoad: Vehicle Models" (Althoff and Würsching).

A state is (x, y, steer, speed, yaw, yaw_rate, slip), in metres, radians and seconds. Tyre loads and
forces are per unit of the car's mass, in m/s². In a kernel, ``p`` is a VEHICLE record, which has
the fields of a ``Vehicle``.
"""

import math
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.vehicle import Tyre, Vehicle
from f110_sb3.sim.jit import kernel, vector_kernel
from f110_sb3.sim.trigonometry import arctangent, half_turn_sine, sine_and_cosine, wrap_angle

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


X, Y, STEER, SPEED, YAW, YAW_RATE, SLIP = range(7)
VEHICLE = np.dtype([(name, np.float64) for name in Vehicle.model_fields])

KINEMATIC_BELOW = 0.5
"""m/s. Includes all reversing, where the tyre model is unstable."""
MAX_YAW_RATE = 15.0
"""rad/s. Linear tyres never saturate, so a spin under hard braking would grow without end."""
RK4_REACH = 2.5
"""RK4 is stable while step times stiffness stays under 2.78."""
MIDPOINT_REACH = 2.0
"""The same limit for the midpoint method."""

_SIDEWAYS = math.pi / 2

CarState = tuple[float, float, float, float, float, float, float]


def vehicle_record(vehicle: Vehicle) -> NDArray:
    values = vehicle.model_dump() | {"tyre": TYRES.index(vehicle.tyre)}
    return np.array(tuple(values.values()), VEHICLE)


@kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@vector_kernel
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
def _pieces(stiffness: float, speed: float, accel: float, dt: float, reach: float) -> int:
    """The parts that keep a step stable. Tyres are stiffest at the lowest speed in it."""
    slowest = max(min(speed, speed + accel * dt), KINEMATIC_BELOW)
    if stiffness * dt < reach * slowest:
        return 1
    return int(stiffness / slowest * dt / reach) + 1


@kernel
def _rolling_yaw_rate(speed: float, steer: float, p: Vehicle) -> float:
    sin, cos = sine_and_cosine(steer)
    return speed * sin / (cos * (p.lf + p.lr))


@vector_kernel
def derivative(s: CarState, steer_rate: float, accel: float, p: Vehicle) -> CarState:
    """The rate of change of a state on linear tyres, or below the speed at which tyres slip."""
    _, _, steer, speed, yaw, yaw_rate, slip = s
    if speed < KINEMATIC_BELOW:
        tangent = math.tan(steer)
        turning = speed * tangent / (p.lf + p.lr)
        yaw_accel = (accel * tangent + speed * steer_rate * (1.0 + tangent**2)) / (p.lf + p.lr)
        sin, cos = sine_and_cosine(yaw)
        return speed * cos, speed * sin, steer_rate, accel, turning, yaw_accel, 0.0
    grip_front, grip_rear = axle_grip(accel, p)
    per_speed = 1.0 / speed
    front = grip_front * p.C_Sf * (steer - slip - p.lf * per_speed * yaw_rate)
    rear = grip_rear * p.C_Sr * (p.lr * per_speed * yaw_rate - slip)
    yaw_accel = p.m / p.I * (p.lf * front - p.lr * rear)
    slip_rate = (front + rear) * per_speed - yaw_rate
    sin, cos = sine_and_cosine(yaw + slip)
    return speed * cos, speed * sin, steer_rate, accel, yaw_rate, yaw_accel, slip_rate


@kernel
def _grip(s: CarState, steer_rate: float, accel: float, p: Vehicle, dt: float) -> CarState:
    """A step on linear tyres, by RK4."""
    grip_front, grip_rear = axle_grip(accel, p)
    front = grip_front * p.C_Sf
    rear = grip_rear * p.C_Sr
    stiffness = max(p.m / p.I * (p.lf**2 * front + p.lr**2 * rear), front + rear)
    pieces = _pieces(stiffness, s[SPEED], accel, dt, RK4_REACH)
    h = dt / pieces
    for _ in range(pieces):
        k1 = derivative(s, steer_rate, accel, p)
        k2 = derivative(_moved(s, k1, h / 2), steer_rate, accel, p)
        k3 = derivative(_moved(s, k2, h / 2), steer_rate, accel, p)
        k4 = derivative(_moved(s, k3, h), steer_rate, accel, p)
        s = _moved(s, _moved(_moved(k1, k4, 1.0), _moved(k2, k3, 1.0), 2.0), h / 6)
    return s[X], s[Y], s[STEER], s[SPEED], s[YAW], s[YAW_RATE], clip(s[SLIP], -_SIDEWAYS, _SIDEWAYS)


@vector_kernel
def _sliding_derivative(s: CarState, steer_rate: float, accel: float, p: Vehicle) -> CarState:
    """On Pacejka tyres, with no small angle assumed.

    In place of speed and slip, this state holds the velocity in the car's own frame.
    """
    _, _, steer, forward, yaw, yaw_rate, left = s
    steer_sin, steer_cos = sine_and_cosine(steer)
    nose = left + p.lf * yaw_rate
    slip_front = slip_angle(
        forward * steer_cos + nose * steer_sin, nose * steer_cos - forward * steer_sin
    )
    slip_rear = slip_angle(forward, left - p.lr * yaw_rate)
    grip_front, grip_rear = axle_grip(accel, p)
    front = magic_formula(slip_front, p.B_f, p.C_f, p.D_f * grip_front, p.E_f)
    rear = magic_formula(slip_rear, p.B_r, p.C_r, p.D_r * grip_rear, p.E_r)
    sin, cos = sine_and_cosine(yaw)
    return (
        forward * cos - left * sin,
        forward * sin + left * cos,
        steer_rate,
        accel + left * yaw_rate - front * steer_sin,
        yaw_rate,
        p.m / p.I * (p.lf * steer_cos * front - p.lr * rear),
        rear - forward * yaw_rate + front * steer_cos,
    )


@kernel
def _slide(s: CarState, steer_rate: float, accel: float, p: Vehicle, dt: float) -> CarState:
    """A step on Pacejka tyres, by the midpoint method: half the tyre forces that RK4 needs."""
    sin, cos = sine_and_cosine(s[SLIP])
    if abs(s[SLIP]) > _SIDEWAYS:
        accel = p.a_max  # The car has spun, and its wheels brake the backward slide.
    grip_front, grip_rear = axle_grip(accel, p)
    front = grip_front * p.B_f * p.C_f * p.D_f
    rear = grip_rear * p.B_r * p.C_r * p.D_r
    stiffness = p.m / p.I * (p.lf**2 * front + p.lr**2 * rear) + front + rear
    pieces = _pieces(stiffness, s[SPEED], accel, dt, MIDPOINT_REACH)
    h = dt / pieces
    body = s[X], s[Y], s[STEER], s[SPEED] * cos, s[YAW], s[YAW_RATE], s[SPEED] * sin
    for _ in range(pieces):
        middle = _moved(body, _sliding_derivative(body, steer_rate, accel, p), h / 2)
        body = _moved(body, _sliding_derivative(middle, steer_rate, accel, p), h)
    x, y, steer, forward, yaw, yaw_rate, left = body
    speed = min(math.sqrt(forward**2 + left**2), p.v_max)
    slip = arctangent(left / forward) if forward > 0.0 else math.atan2(left, forward)
    return x, y, steer, speed, yaw, yaw_rate, slip


@kernel
def _steer_rate(steer: float, wanted: float, p: Vehicle, dt: float) -> float:
    change = clip(wanted, p.s_min, p.s_max) - steer
    if p.steering_lag > 0.0:
        change *= 1.0 - math.exp(-dt / p.steering_lag)
    return clip(change / dt, p.sv_min, p.sv_max)


@kernel
def _acceleration(speed: float, wanted: float, p: Vehicle, dt: float) -> float:
    error = clip(wanted, p.v_min, p.v_max) - speed
    speeding_up = error * speed >= 0.0
    gain = 10.0 * p.a_max / (p.v_max if speeding_up else -p.v_min)
    most = p.a_max * p.v_switch / speed if speed > p.v_switch else p.a_max
    return clip(error * min(gain, 1.0 / dt), -p.a_max, most)


@kernel
def drive(state: NDArray, steer: float, speed: float, p: Vehicle, dt: float) -> None:
    """Move one car for ``dt`` towards a commanded steering angle and speed, in place."""
    s = (state[0], state[1], state[2], state[3], state[4], state[5], state[6])
    steer_rate = _steer_rate(s[STEER], steer, p, dt)
    accel = _acceleration(s[SPEED], speed, p, dt)
    if p.tyre == PACEJKA and s[SPEED] >= KINEMATIC_BELOW:
        s = _slide(s, steer_rate, accel, p, dt)
    else:
        s = _grip(s, steer_rate, accel, p, dt)

    state[X] = s[X]
    state[Y] = s[Y]
    state[STEER] = s[STEER]
    state[SPEED] = s[SPEED]
    state[YAW] = wrap_angle(s[YAW])
    if s[SPEED] < KINEMATIC_BELOW:
        state[YAW_RATE] = _rolling_yaw_rate(s[SPEED], s[STEER], p)
        state[SLIP] = 0.0
    else:
        state[YAW_RATE] = clip(s[YAW_RATE], -MAX_YAW_RATE, MAX_YAW_RATE)
        state[SLIP] = s[SLIP]
