"""Sines and arctangents as inlined polynomials, several times faster than the C library's."""

import math

from f110_sb3.sim.jit import kernel, vector_kernel

Series = tuple[float, ...]
"""Eight coefficients, from the constant term up."""

_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8))
# Minimax fits of f(x) / x in powers of x², with the slope at zero held at 1.
_HALF_TURN_SINE = (
    1.0,
    -0.16666666654,
    0.00833333307077,
    -0.000198412500477,
    2.75565807178e-06,
    -2.50369472484e-08,
    1.58841272935e-10,
    -6.57545347219e-13,
)
_ARCTANGENT = (
    1.0,
    -0.333316590246,
    0.199627038346,
    -0.139765812464,
    0.0979423206041,
    -0.0577735529697,
    0.023040108933,
    -0.00435539797931,
)


@kernel
def wrap_angle(angle: float) -> float:
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@vector_kernel
def _polynomial(c: Series, x: float) -> float:
    """Estrin's scheme, whose products do not wait for one another."""
    square = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    high = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    return low + high * (square * square)


@vector_kernel
def _doubled(sin: float, cos: float) -> tuple[float, float]:
    return 2.0 * sin * cos, 1.0 - 2.0 * sin * sin


@vector_kernel
def sine_and_cosine(angle: float) -> tuple[float, float]:
    """Within 1e-14, for an angle of up to a few turns."""
    if abs(angle) > math.pi:
        angle = wrap_angle(angle)
    quarter = 0.25 * angle
    square = quarter * quarter
    sin, cos = _doubled(quarter * _polynomial(_SINE, square), _polynomial(_COSINE, square))
    return _doubled(sin, cos)


@vector_kernel
def half_turn_sine(angle: float) -> float:
    """Within 1e-10, for an angle from -pi to pi."""
    return angle * _polynomial(_HALF_TURN_SINE, angle * angle)


@vector_kernel
def arctangent(x: float) -> float:
    """Within 1e-7."""
    if abs(x) <= 1.0:
        return x * _polynomial(_ARCTANGENT, x * x)
    inverse = 1.0 / x
    return math.copysign(math.pi / 2, x) - inverse * _polynomial(_ARCTANGENT, inverse * inverse)
