"""Finding a centerline in a map that has none.

The track is the longest, thinnest region of free space. Its centerline is the cheapest path
around it or along it, where being near a wall is dear.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

from f110_sb3.sim.maps.centerline import SPACING, Centerline
from f110_sb3.sim.maps.grid import CLEARANCE, Grid, Links, cheapest, graph_of

MIN_ELONGATION = 3.0
"""Area over the square of the greatest width. A room scores about 1."""


def _track_region(grid: Grid, hint: NDArray | None) -> NDArray | None:
    labels, count = ndimage.label(grid.room >= CLEARANCE)
    if count == 0:
        return None
    areas = np.bincount(labels.ravel())[1:] * grid.size**2
    widest = np.zeros(count + 1)
    np.maximum.at(widest, labels.ravel(), grid.room.ravel())
    elongation = areas / (2 * widest[1:] * (2 * widest[1:] - 2 * CLEARANCE + grid.size))
    elongation[(widest[1:] < 0.4) | (areas < 2.0)] = 0.0
    best = int(elongation.argmax()) + 1
    if hint is not None:
        best = labels[tuple(grid.cells(hint))] or best
    return labels == best if elongation[best - 1] >= MIN_ELONGATION else None


def _infield(region: NDArray) -> tuple[int, int] | None:
    """A cell of the largest hole that the region runs around."""
    labels, _ = ndimage.label(~region, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    areas[[0, labels[0, 0]]] = 0
    if areas.max() == 0:
        return None
    row, column = np.argwhere(labels == areas.argmax())[areas.max() // 2]
    return int(row), int(column)


def _loop(links: Links, region: NDArray, room: NDArray) -> NDArray | None:
    hole = _infield(region)
    if hole is None:
        return None
    rows, columns = links.cells.T
    count = len(links.cells)
    clearance = room[region]
    # Two copies of the region, swapped along a ray from the infield: a path from a cell to its own
    # copy goes once around.
    on_ray = (rows == hole[0]) & (columns > hole[1])
    swap = count * (on_ray[links.starts] & (rows[links.ends] > hole[0]))
    starts = np.concatenate([links.starts, links.starts + count])
    ends = np.concatenate([links.ends + swap, links.ends + count - swap])
    graph = graph_of(np.tile(links.costs(clearance), 2), starts, ends, 2 * count)
    ray = np.flatnonzero(on_ray)
    first = np.split(ray, np.flatnonzero(np.diff(columns[ray]) > 1) + 1)[0]
    start = first[clearance[first].argmax()]
    loop = cheapest(graph, start, start + count)[:-1] % count
    # A loop around a pillar is not the track: the real one accounts for most of the region.
    swept = 2 * clearance[loop].sum() / room[room > 0].min() / 2
    return links.cells[loop] if swept > 0.5 * count else None


def _corridor(links: Links, clearance: NDArray) -> NDArray:
    by_length = links.graph(links.lengths)
    wide = clearance >= 0.5 * np.percentile(clearance, 90)
    far = [int(clearance.argmax())]
    for _ in range(2):
        distance = dijkstra(by_length, directed=False, indices=far[-1])
        far.append(int(np.where(wide, distance, -1.0).argmax()))
    path = cheapest(links.graph(links.costs(clearance)), far[1], far[2])
    # The ends head into corners. Cut them where the path first reaches the middle.
    reach = max(len(path) // 10, 1)
    head = clearance[path[:reach]]
    tail = clearance[path[-reach:]][::-1]
    skip = [int((end >= np.median(end)).argmax()) for end in (head, tail)]
    return links.cells[path[skip[0] : len(path) - skip[1]]]


def smoothed(points: NDArray, closed: bool) -> NDArray:
    """Evenly spaced points along a path over the grid, without its steps."""
    even = Centerline.through(points, closed).points
    if closed:
        return ndimage.gaussian_filter1d(even[:-1], 0.4 / SPACING, 0, mode="wrap")
    return ndimage.gaussian_filter1d(even, 0.4 / SPACING, 0, mode="nearest")


def derive_centerline(free: NDArray, resolution: float, hint: NDArray | None) -> Centerline | None:
    """A loop runs anticlockwise, a corridor towards +x or +y. None if the map is neither.

    ``hint`` is a point on the track. It and the result are in metres from the image's lower left.
    """
    grid = Grid.over(free, resolution)
    region = _track_region(grid, hint)
    if region is None:
        return None
    links = Links.within(region)
    cells = _loop(links, region, grid.room)
    closed = cells is not None
    if cells is None:
        cells = _corridor(links, grid.room[region])
    if len(cells) < 8:
        return None
    line = Centerline.through(smoothed(grid.points(cells), closed), closed)
    x, y = line.points.T
    span = line.points[-1] - line.points[0]
    forward = (x[:-1] @ y[1:] - x[1:] @ y[:-1]) if closed else span[np.abs(span).argmax()]
    return line if forward > 0 else line.reversed()
