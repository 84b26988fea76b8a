"""Finding a centerline in a map that has none, by paths over a coarse grid of the free space.

The track is the longest, thinnest region of free space. Its centerline is the shortest path around
it or along it, where a step costs more the nearer it is to a wall.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from f110_sb3.sim.maps.centerline import SPACING, Centerline

CLEARANCE = 0.25
"""m. Gaps that are not twice this wide do not connect anything."""
_CELL_METRES = 0.1
_MOST_CELLS = 2_000_000


def coarsen(free: NDArray, factor: int) -> NDArray:
    """Blocks of ``factor`` pixels a side; one wall pixel makes a block a wall."""
    rows = free.shape[0] // factor * factor
    columns = free.shape[1] // factor * factor
    coarse = np.ones((rows // factor, columns // factor), bool)
    for i in range(factor):
        for j in range(factor):
            coarse &= free[i:rows:factor, j:columns:factor]
    return coarse


@dataclass(frozen=True)
class ClearanceGrid:
    """Its points are in metres from the image's lower left, and its cells are (row, column)."""

    room: NDArray
    """m from each cell to the nearest wall."""
    size: float
    corner: NDArray

    @classmethod
    def over(cls, free: NDArray, resolution: float) -> "ClearanceGrid":
        rows = np.flatnonzero(free.any(axis=1))
        columns = np.flatnonzero(free.any(axis=0))
        free = free[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        wanted = int(_CELL_METRES / resolution + 1e-6)
        affordable = min(math.ceil(math.sqrt(free.size / _MOST_CELLS)), int(0.25 / resolution))
        factor = max(wanted, affordable, 1)
        size = factor * resolution
        corner = np.array([columns[0], rows[0]]) * resolution - size
        room = ndimage.distance_transform_edt(np.pad(coarsen(free, factor), 1)) * size
        return cls(np.maximum(room - size / 2, 0.0), size, corner)

    def cells(self, points: NDArray) -> NDArray:
        """Points off the grid fall on its border, which is wall."""
        cells = ((points - self.corner) // self.size).astype(int)[..., ::-1]
        return cells.clip(0, np.array(self.room.shape) - 1)

    def points(self, cells: NDArray) -> NDArray:
        return (cells[:, ::-1] + 0.5) * self.size + self.corner


@dataclass(frozen=True)
class Links:
    """The cells of a region, and the links between neighbours."""

    cells: NDArray
    starts: NDArray
    ends: NDArray

    @classmethod
    def within(cls, region: NDArray) -> "Links":
        cells = np.argwhere(region)
        index = np.full(region.shape, -1)
        index[region] = np.arange(len(cells))
        starts = []
        ends = []
        for step in ((0, 1), (1, 0), (1, 1), (1, -1)):
            neighbour = index[tuple((cells + step).T)]
            starts.append(np.flatnonzero(neighbour >= 0))
            ends.append(neighbour[neighbour >= 0])
        return cls(cells, np.concatenate(starts), np.concatenate(ends))

    @property
    def lengths(self) -> NDArray:
        return np.hypot(*(self.cells[self.starts] - self.cells[self.ends]).T)

    def costs(self, clearance: NDArray) -> NDArray:
        """A link costs more the nearer it is to a wall."""
        return self.lengths * (clearance[self.starts] + clearance[self.ends]) ** -4.0

    def graph(self, costs: NDArray) -> sparse.csr_matrix:
        return graph_of(costs, self.starts, self.ends, len(self.cells))


def graph_of(costs: NDArray, starts: NDArray, ends: NDArray, nodes: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((costs, (starts, ends)), shape=(nodes, nodes))


def cheapest(graph: sparse.csr_matrix, start: int, end: int) -> NDArray:
    """The nodes from ``start`` to ``end``, or ``end`` alone if there is no way."""
    _, previous = dijkstra(graph, directed=False, indices=start, return_predecessors=True)
    path = [end]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path[::-1])


MIN_ELONGATION = 3.0
"""Area over the square of the greatest width. A room scores about 1."""


def _track_region(grid: ClearanceGrid, hint: NDArray | None) -> NDArray | None:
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
    grid = ClearanceGrid.over(free, resolution)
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
