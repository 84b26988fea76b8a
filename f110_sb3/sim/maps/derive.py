"""Finding a centerline in a map that has none.

The track is the longest, thinnest region of free space. Its centerline is the cheapest path
around it or along it, where being near a wall is dear.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from f110_sb3.sim.maps.centerline import SPACING, Centerline

CLEARANCE = 0.25
"""m. Gaps that are not twice this wide do not connect anything."""
MIN_ELONGATION = 3.0
"""Area over the square of the greatest width. A room scores about 1."""
_GRID_METRES = 0.1
_GRID_PIXELS = 2_000_000


def coarsen(free: NDArray, factor: int) -> NDArray:
    """Blocks of ``factor`` pixels a side; one wall pixel makes a block a wall."""
    rows, columns = free.shape[0] // factor * factor, free.shape[1] // factor * factor
    coarse = np.ones((rows // factor, columns // factor), bool)
    for i in range(factor):
        for j in range(factor):
            coarse &= free[i:rows:factor, j:columns:factor]
    return coarse


def _track_region(room: NDArray, size: float, hint: tuple[int, int] | None) -> NDArray | None:
    labels, count = ndimage.label(room >= CLEARANCE)
    if count == 0:
        return None
    areas = np.bincount(labels.ravel())[1:] * size**2
    widest = np.zeros(count + 1)
    np.maximum.at(widest, labels.ravel(), room.ravel())
    elongation = areas / (2 * widest[1:] * (2 * widest[1:] - 2 * CLEARANCE + size))
    elongation[(widest[1:] < 0.4) | (areas < 2.0)] = 0.0
    best = int(elongation.argmax()) + 1
    if hint and 0 <= hint[0] < labels.shape[0] and 0 <= hint[1] < labels.shape[1]:
        best = labels[hint] or best
    return labels == best if elongation[best - 1] >= MIN_ELONGATION else None


def _edges(region: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The region's pixels as (row, column), and the two ends of each link between neighbours."""
    pixels = np.argwhere(region)
    index = np.full(region.shape, -1)
    index[region] = np.arange(len(pixels))
    starts, ends = [], []
    for step in ((0, 1), (1, 0), (1, 1), (1, -1)):
        neighbour = index[tuple((pixels + step).T)]
        starts.append(np.flatnonzero(neighbour >= 0))
        ends.append(neighbour[neighbour >= 0])
    return pixels, np.concatenate(starts), np.concatenate(ends)


def _graph(costs: NDArray, starts: NDArray, ends: NDArray, nodes: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((costs, (starts, ends)), shape=(nodes, nodes))


def _cheapest(graph: sparse.csr_matrix, start: int, end: int) -> NDArray:
    _, previous = dijkstra(graph, directed=False, indices=start, return_predecessors=True)
    path = [end]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path[::-1])


def _infield(region: NDArray) -> tuple[int, int] | None:
    """A pixel of the largest hole that the region runs around."""
    labels, _ = ndimage.label(~region, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    areas[[0, labels[0, 0]]] = 0
    if areas.max() == 0:
        return None
    row, column = np.argwhere(labels == areas.argmax())[areas.max() // 2]
    return int(row), int(column)


def _route(region: NDArray, room: NDArray) -> tuple[NDArray, bool]:
    pixels, starts, ends = _edges(region)
    count, clearance = len(pixels), room[region]
    lengths = np.hypot(*(pixels[starts] - pixels[ends]).T)
    costs = lengths * (clearance[starts] + clearance[ends]) ** -4.0

    if (hole := _infield(region)) is not None:
        # Two copies of the region, swapped along a ray from the infield: a path from a pixel to
        # its own copy goes once around.
        on_ray = (pixels[:, 0] == hole[0]) & (pixels[:, 1] > hole[1])
        swap = count * (on_ray[starts] & (pixels[ends, 0] > hole[0]))
        both = np.concatenate([ends + swap, ends + count - swap])
        graph = _graph(np.tile(costs, 2), np.concatenate([starts, starts + count]), both, 2 * count)
        ray = np.flatnonzero(on_ray)
        first = np.split(ray, np.flatnonzero(np.diff(pixels[ray, 1]) > 1) + 1)[0]
        start = first[clearance[first].argmax()]
        loop = _cheapest(graph, start, start + count)[:-1] % count
        # A loop around a pillar is not the track: the real one accounts for most of the region.
        swept = 2 * clearance[loop].sum() / room[room > 0].min() / 2
        if swept > 0.5 * count:
            return pixels[loop], True

    plain = _graph(lengths, starts, ends, count)
    wide = clearance >= 0.5 * np.percentile(clearance, 90)
    far = [int(clearance.argmax())]
    for _ in range(2):
        distance = dijkstra(plain, directed=False, indices=far[-1])
        far.append(int(np.where(wide, distance, -1.0).argmax()))
    path = _cheapest(_graph(costs, starts, ends, count), far[1], far[2])
    # The ends head into corners. Cut them where the path first reaches the middle.
    reach = max(len(path) // 10, 1)
    head, tail = clearance[path[:reach]], clearance[path[-reach:]][::-1]
    skip = [int((end >= np.median(end)).argmax()) for end in (head, tail)]
    return pixels[path[skip[0] : len(path) - skip[1]]], False


def derive_centerline(free: NDArray, resolution: float, hint: NDArray | None) -> Centerline | None:
    """A loop runs anticlockwise, a corridor towards +x or +y. None if the map is neither.

    ``hint`` is a point on the track. It and the result are in metres from the image's lower left.
    """
    rows, columns = np.flatnonzero(free.any(axis=1)), np.flatnonzero(free.any(axis=0))
    free = free[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    factor = max(int(_GRID_METRES / resolution + 1e-6), 1)
    factor = max(
        factor, min(math.ceil(math.sqrt(free.size / _GRID_PIXELS)), int(0.25 / resolution))
    )
    size = factor * resolution
    corner = np.array([columns[0], rows[0]]) * resolution - size
    room = ndimage.distance_transform_edt(np.pad(coarsen(free, factor), 1)) * size
    room = np.maximum(room - size / 2, 0.0)
    cell = None if hint is None else tuple(((hint - corner) // size).astype(int)[::-1])
    region = _track_region(room, size, cell)
    if region is None:
        return None
    pixels, closed = _route(region, room)
    if len(pixels) < 8:
        return None
    points = Centerline.through((pixels[:, ::-1] + 0.5) * size + corner, closed).points
    mode = "wrap" if closed else "nearest"
    points = ndimage.gaussian_filter1d(
        points[: -1 if closed else None], 0.4 / SPACING, 0, mode=mode
    )
    line = Centerline.through(points, closed)
    x, y = line.points.T
    span = line.points[-1] - line.points[0]
    forward = (x[:-1] @ y[1:] - x[1:] @ y[:-1]) if closed else span[np.abs(span).argmax()]
    return line if forward > 0 else line.reversed()
