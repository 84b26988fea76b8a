"""The states that a search has reached from one start, and choosing which to go on from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.monitors.episode_specs import MOVE, ActionSequence
from f110_sb3.search.heuristics import AIMS

CAPACITY = 1024
_WEAR = 2.0
"""How fast a node, or a stretch of track, loses its appeal by being tried."""
_DEAD_END_TRIES = 4
"""A node that leads straight into a crash counts as tried this many times more."""
_STRETCHES = 256
_START_HANDICAP = 1.0
"""The start costs this much more than the best node, so new beginnings never die out."""


class Path(NamedTuple):
    """The moves that lead from the start to a state."""

    before: "Path | None"
    moves: NDArray
    """The last of them, with one for each attacker."""


def tapes_of(path: Path | None, attackers: Sequence[int]) -> dict[int, ActionSequence]:
    rows = []
    while path is not None:
        rows.append(path.moves)
        path = path.before
    moves = np.array(rows[::-1], MOVE).reshape(-1, len(attackers))
    return {car: moves[:, column].copy() for column, car in enumerate(attackers)}


class Node(NamedTuple):
    path: Path | None
    step: int
    farthest: float
    """The defender's greatest progress on the way here."""


class Archive:
    """Keeps the best state of each cell. Node 0 is the start."""

    def __init__(self) -> None:
        self.nodes = [Node(None, 0, 0.0)]
        self._cells = [b""]
        self._places: dict[bytes, int] = {}
        self._costs = np.zeros((CAPACITY, len(AIMS)))
        self._tries = np.zeros(CAPACITY)
        self._stretches = np.zeros(CAPACITY, int)
        self._visits = np.zeros(_STRETCHES)

    def _worn_costs(self, aim: int) -> NDArray:
        """The last term gives a stretch with few nodes the chances of one with many."""
        count = len(self.nodes)
        stretches = self._stretches[:count]
        crowds = np.bincount(stretches, minlength=_STRETCHES)
        wear = np.log1p(self._tries[:count]) + np.log1p(self._visits[stretches])
        return self._costs[:count, aim] + _WEAR * wear + np.log(crowds[stretches])

    def choose(self, aims: Sequence[int], draws: NDArray) -> list[int]:
        """A node for each of ``aims``. The nearer to that aim and the less tried, the likelier."""
        count = len(self.nodes)
        if count > 1:
            self._costs[0] = self._costs[1:count].min(axis=0) + _START_HANDICAP
        totals = {}
        for aim in set(aims):
            costs = self._worn_costs(aim)
            totals[aim] = np.cumsum(np.exp(costs.min() - costs))
        chosen = []
        for aim, draw in zip(aims, draws.tolist(), strict=True):
            place = int(totals[aim].searchsorted(draw * totals[aim][-1]))
            self._tries[place] += 1
            self._visits[self._stretches[place]] += 1
            chosen.append(place)
        return chosen

    def condemn(self, place: int) -> None:
        """A rollout from this node did not outlast its first move."""
        if place:
            self._tries[place] += _DEAD_END_TRIES

    def offer(self, node: Node, cell: bytes, stretch: int, costs: NDArray, aim: int) -> int | None:
        """Returns the node's place, if it is worth keeping."""
        place = self._places.get(cell)
        if place is None:
            place = self._vacancy(aim)
            self._cells[place] = cell
            self._places[cell] = place
            self._tries[place] = 0
            self._stretches[place] = stretch % _STRETCHES
        elif costs[aim] >= self._costs[place, aim]:
            return None
        self.nodes[place] = node
        self._costs[place] = costs
        return place

    def _vacancy(self, aim: int) -> int:
        if len(self.nodes) < CAPACITY:
            self.nodes.append(self.nodes[0])
            self._cells.append(b"")
            return len(self.nodes) - 1
        worst = 1 + int(self._worn_costs(aim)[1:].argmax())
        del self._places[self._cells[worst]]
        return worst
