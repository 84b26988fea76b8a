"""The states that a search has reached from one start, and choosing which to go on from.

As in Go-Explore, similar states share a cell, and each cell keeps only its best state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import MOVE
from f110_sb3.monitors.episode_specs import ActionSequence
from f110_sb3.search.heuristics import GOALS

CAPACITY = 1024
"""The most nodes in one archive."""
_TRY_PENALTY = 2.0
"""How fast the cost of a node, or of a stretch of track, grows as it is tried."""
_DEAD_END_TRIES = 4
"""A node that leads straight into a crash counts as tried this many times more."""
_STRETCHES = 256
_ROOT_PENALTY = 1.0
"""The root costs this much more than the best node, so that new openings are always tried."""


class History(NamedTuple):
    """The moves that lead from the start to a state, as a linked list that nodes can share."""

    before: "History | None"
    moves: NDArray
    """The latest move of each attacker."""


def actions_of(history: History | None, attackers: Sequence[int]) -> dict[int, ActionSequence]:
    """Each attacker's moves, in order."""
    rows = []
    while history is not None:
        rows.append(history.moves)
        history = history.before
    moves = np.array(rows[::-1], MOVE).reshape(-1, len(attackers))
    return {car: moves[:, column].copy() for column, car in enumerate(attackers)}


class Node(NamedTuple):
    """One state. Its snapshot is kept by ``Rollouts``, under the node's index."""

    history: History | None
    step: int


class Archive:
    """The best node of each cell. Node 0, the root, is the start of the episode."""

    def __init__(self) -> None:
        self.nodes = [Node(None, 0)]
        self._cells = [b""]
        self._index_of_cell: dict[bytes, int] = {}
        self._costs = np.zeros((CAPACITY, len(GOALS)))
        self._tries = np.zeros(CAPACITY)
        self._stretches = np.zeros(CAPACITY, int)
        self._stretch_tries = np.zeros(_STRETCHES)

    def _penalised_costs(self, goal: int) -> NDArray:
        count = len(self.nodes)
        stretches = self._stretches[:count]
        tried = np.log1p(self._tries[:count]) + np.log1p(self._stretch_tries[stretches])
        # Without this, a stretch of track would be chosen in proportion to its number of nodes.
        crowding = np.log(np.bincount(stretches, minlength=_STRETCHES)[stretches])
        return self._costs[:count, goal] + _TRY_PENALTY * tried + crowding

    def choose(self, goals: Sequence[int], draws: NDArray) -> list[int]:
        """Sample a node's index for each goal, with a weight of exp(-cost).

        Args:
            goals: Indices into ``GOALS``.
            draws: A uniform random number for each goal.
        """
        count = len(self.nodes)
        if count > 1:
            self._costs[0] = self._costs[1:count].min(axis=0) + _ROOT_PENALTY
        totals = {}
        for goal in set(goals):
            costs = self._penalised_costs(goal)
            totals[goal] = np.cumsum(np.exp(costs.min() - costs))
        chosen = []
        for goal, draw in zip(goals, draws.tolist(), strict=True):
            index = int(totals[goal].searchsorted(draw * totals[goal][-1]))
            self._tries[index] += 1
            self._stretch_tries[self._stretches[index]] += 1
            chosen.append(index)
        return chosen

    def mark_dead_end(self, index: int) -> None:
        """Make a node less likely, because a rollout from it ended within its first move."""
        if index:
            self._tries[index] += _DEAD_END_TRIES

    def offer(self, node: Node, cell: bytes, stretch: int, costs: NDArray, goal: int) -> int | None:
        """Keep a node if its cell is new, or if it is nearer to ``goal`` than the cell's node.

        Returns its index, or None if it is not kept.
        """
        index = self._index_of_cell.get(cell)
        if index is None:
            index = self._free_index(goal)
            self._cells[index] = cell
            self._index_of_cell[cell] = index
            self._tries[index] = 0
            self._stretches[index] = stretch % _STRETCHES
        elif costs[goal] >= self._costs[index, goal]:
            return None
        self.nodes[index] = node
        self._costs[index] = costs
        return index

    def _free_index(self, goal: int) -> int:
        """A new index or, if the archive is full, that of its worst node."""
        if len(self.nodes) < CAPACITY:
            self.nodes.append(self.nodes[0])
            self._cells.append(b"")
            return len(self.nodes) - 1
        worst = 1 + int(self._penalised_costs(goal)[1:].argmax())
        del self._index_of_cell[self._cells[worst]]
        return worst
