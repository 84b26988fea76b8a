"""Running a Python controller's episodes in worker processes.

A world always goes to the same worker. When a worker dies, the episode that it was driving has
failed, and a new worker catches up with the others from the journal.
"""

import hashlib
import itertools
import weakref
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.runners import workers
from f110_sb3.controllers.runners.journal import Journal
from f110_sb3.controllers.runners.worker import Request, Response
from f110_sb3.controllers.spec import ControllerSpec, EpisodeState, Observations, Replies, start_of
from f110_sb3.controllers.state.capturing import SHARED_BYTES, Tree
from f110_sb3.errors import UserError

_JOURNAL_RANGES = 25_000_000
"""A journal that holds more lidar readings is replaced by snapshots, where they are complete."""
_ATTEMPTS = 3
_runners = itertools.count()


class Remote:
    def __init__(
        self, spec: ControllerSpec, count: int, sources: Collection[str], journal: Journal
    ) -> None:
        """``journal`` holds any episodes that are already under way."""
        self._spec = spec
        self._count = count
        self._sources = sources
        self._journal = journal
        self._journal_limit = _JOURNAL_RANGES // spec.sensors.beams
        self._id = next(_runners)
        self._held_by: dict[int, int] = {}
        """For each world, the life of the worker that is up to date with it."""
        self._arrays: weakref.WeakValueDictionary[object, NDArray] = weakref.WeakValueDictionary()
        workers.engage(self._id)
        self._release = weakref.finalize(self, workers.release, self._id)

    def act(self, origins: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        self._journal.begin(origins)
        for world in origins:
            self._held_by.pop(world, None)
        replies = self._exchange(observations.worlds, observations).replies
        self._journal.record(observations)
        if self._journal.length > self._journal_limit:
            self.capture(list(self._journal.origins))
            self._journal_limit = max(self._journal_limit, 2 * self._journal.length)
        return replies

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        live = [world for world in worlds if world in self._journal.origins]
        known = {world: self._journal.origins[world] for world in live}
        moved = [world for world in live if self._journal.has_moved(world)]
        captured = self._exchange(np.array(moved, int), None).captured
        captured = {world: self._shared(origin) for world, origin in captured.items()}
        self._journal.begin({w: origin for w, origin in captured.items() if not origin["lost"]})
        for world in set(moved) - captured.keys():  # it failed as it was saved, or caught up
            captured[world] = EpisodeState(**start_of(known[world]), lost=["its memory"])
            self._journal.begin({world: captured[world]})
            self._held_by.pop(world, None)
        return known | captured

    def _exchange(self, worlds: NDArray, observations: Observations | None) -> Response:
        """Call the controllers of ``worlds`` on ``senses``, or with none capture them."""
        total = Response(Replies(), {})
        homes = worlds % self._count
        waiting = {home: np.flatnonzero(homes == home) for home in np.unique(homes).tolist()}
        unexplained = 0
        with workers.IN_USE:
            while waiting:
                busy = {home: workers.worker(home) for home in waiting}
                for home, rows in waiting.items():
                    share = None if observations is None else observations.rows(rows)
                    request = self._request(busy[home].life, worlds[rows].tolist(), share)
                    busy[home].send(request, self._spec)
                for home, worker in busy.items():
                    result = worker.receive(self._spec, self._sources)
                    rows = waiting.pop(home)
                    if isinstance(result, Response):
                        total.replies.add(result.replies)
                        total.captured |= result.captured
                        self._held_by |= dict.fromkeys(worlds[rows].tolist(), worker.life)
                        continue
                    if result.world is not None:
                        total.replies.faults[result.world] = result.fault
                        rows = rows[worlds[rows] != result.world]
                    elif (unexplained := unexplained + 1) == _ATTEMPTS:
                        raise UserError(
                            f"a worker for {self._spec.car}'s controller {result.fault.message}\n"
                            "Set training.workers: 0 to run the controller in this process."
                        )
                    if len(rows):
                        waiting[home] = rows
        self._journal.forget(total.replies.faults)
        return total

    def _request(self, life: int, worlds: list[int], observations: Observations | None) -> Request:
        behind = [world for world in worlds if self._held_by.get(world) != life]
        origins = {world: self._journal.origins[world] for world in behind}
        missed = [row for world in behind for row in self._journal.since_origin(world)]
        calls = missed if observations is None else [*missed, observations]
        joined = Observations.joined(calls) if missed else observations
        return Request(self._id, origins, joined, worlds if observations is None else [])

    def _shared(self, tree: Tree) -> Tree:
        """Snapshots in one process share large arrays that have not changed. So do these."""
        if isinstance(tree, dict) and "plain" not in tree:
            return {key: self._shared(item) for key, item in tree.items()}
        if isinstance(tree, list):
            return [self._shared(item) for item in tree]
        if isinstance(tree, np.ndarray) and tree.nbytes >= SHARED_BYTES:
            digest = hashlib.sha256(tree.tobytes("A")).digest()
            return self._arrays.setdefault((digest, tree.dtype, tree.shape, tree.strides), tree)
        return tree

    def close(self) -> None:
        self._release()
