"""Free space as a coarse grid of clearances, and paths through it that keep away from walls."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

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
class Grid:
    """Its points are in metres from the image's lower left, and its cells are (row, column)."""

    room: NDArray
    """m from each cell to the nearest wall."""
    size: float
    corner: NDArray

    @classmethod
    def over(cls, free: NDArray, resolution: float) -> "Grid":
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
        """Being near a wall is dear."""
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
