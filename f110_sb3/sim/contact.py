"""Whether a car's rectangle overlaps a wall or another car, by separating axes."""

from typing import Any

from f110_sb3.sim.atlas import Atlas, cell_span, is_free, to_image
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.trigonometry import sine_and_cosine

NONE, WALL, CAR = 0, 1, 2
"""Kinds of contact. They are bits: a car can hit both in one step."""

Body = tuple[float, float, float, float, float]
"""x, y, yaw, half length, half width."""


@kernel
def hits_wall(atlas: Atlas, m: Any, body: Body) -> bool:
    x, y = to_image(m, body[0], body[1])
    if not is_free(m, atlas.bits, x, y):
        return True
    half_length, half_width = body[3], body[4]
    sin, cos = sine_and_cosine(body[2] - m.yaw)
    reach_x = abs(cos) * half_length + abs(sin) * half_width
    reach_y = abs(sin) * half_length + abs(cos) * half_width
    row_from, row_to = cell_span(y - reach_y, y + reach_y, m.cell_rows)
    column_from, column_to = cell_span(x - reach_x, x + reach_x, m.cell_columns)
    for row in range(row_from, row_to):
        first = m.cells + row * m.cell_columns
        for k in range(atlas.near_from[first + column_from], atlas.near_from[first + column_to]):
            segment = atlas.segments[atlas.near[k]]
            # The segment's middle (u, v) and half (du, dv), in the car's frame.
            hx, hy = 0.5 * (segment[2] - segment[0]), 0.5 * (segment[3] - segment[1])
            mx, my = segment[0] + hx - x, segment[1] + hy - y
            u, v = cos * mx + sin * my, cos * my - sin * mx
            du, dv = cos * hx + sin * hy, cos * hy - sin * hx
            if (
                abs(v) <= half_width + abs(dv)
                and abs(u) <= half_length + abs(du)
                and abs(u * dv - v * du) <= half_length * abs(dv) + half_width * abs(du)
            ):
                return True
    return False


@kernel
def _apart_along_own_axes(a: Body, b: Body) -> bool:
    dx = b[0] - a[0]
    dy = b[1] - a[1]
    sin, cos = sine_and_cosine(a[2])
    turn_sin, turn_cos = sine_and_cosine(b[2] - a[2])
    along = abs(turn_cos)
    across = abs(turn_sin)
    return (
        abs(cos * dx + sin * dy) > a[3] + along * b[3] + across * b[4]
        or abs(cos * dy - sin * dx) > a[4] + across * b[3] + along * b[4]
    )


@kernel
def bodies_overlap(a: Body, b: Body) -> bool:
    if (b[0] - a[0]) ** 2 + (b[1] - a[1]) ** 2 > (a[3] + a[4] + b[3] + b[4]) ** 2:
        return False
    return not (_apart_along_own_axes(a, b) or _apart_along_own_axes(b, a))
