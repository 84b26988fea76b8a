"""Where a car is along the centerline, and when it has finished."""

from typing import Any

from numpy.typing import NDArray

from f110_sb3.sim.jit import kernel


@kernel
def _along(node: Any, x: float, y: float) -> float:
    return (x - node.x) * node.dx + (y - node.y) * node.dy


@kernel
def nearest_node(nodes: NDArray, m: Any, x: float, y: float) -> int:
    best, best_square = 0, 1e300
    for i in range(m.nodes):
        square = (x - nodes[m.line + i].x) ** 2 + (y - nodes[m.line + i].y) ** 2
        if square < best_square:
            best, best_square = i, square
    return best


@kernel
def follow(nodes: NDArray, m: Any, car: Any, x: float, y: float) -> float:
    """Slide the car's place on the centerline after it. Returns the distance gained.

    The search is local, so a nearby leg of a hairpin cannot capture the car.
    """
    if m.nodes == 0:
        return 0.0
    index, top = car.node, m.nodes - 1
    for _ in range(m.nodes):
        if index < top or m.closed:
            after = index + 1 if index < top else 0
            if _along(nodes[m.line + after], x, y) >= 0.0:
                index = after
                continue
        break
    for _ in range(m.nodes):
        if _along(nodes[m.line + index], x, y) >= 0.0 or not (index > 0 or m.closed):
            break
        index = index - 1 if index > 0 else top
    node = nodes[m.line + index]
    along = _along(node, x, y)
    s = node.s + (min(along, node.length) if index < top or m.closed else along)
    gained = s - car.s
    if m.closed and abs(gained) > m.length / 2:
        gained += m.length if gained < 0.0 else -m.length
    car.node, car.s, car.track_yaw = index, s, node.yaw
    car.lateral = (y - node.y) * node.dx - (x - node.x) * node.dy
    return gained


@kernel
def crosses_finish(m: Any, x0: float, y0: float, x1: float, y1: float) -> bool:
    ex, ey = m.fx1 - m.fx0, m.fy1 - m.fy0
    before = ex * (y0 - m.fy0) - ey * (x0 - m.fx0)
    after = ex * (y1 - m.fy0) - ey * (x1 - m.fx0)
    if (before > 0.0) == (after > 0.0):
        return False
    return bool(0.0 <= (x1 - m.fx0) * ex + (y1 - m.fy0) * ey <= ex * ex + ey * ey)
