"""Starting in this process, and moving to workers if the controller turns out to be slow."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from f110_sb3.controllers.runners.journal import Journal
from f110_sb3.controllers.spec import EpisodeState, Observations, Replies, Runner

_SLOW_CALL = 100e-6
_SLOW_BATCH = 1e-3
"""s. Below these, sending the work costs much of what sharing it saves."""
_PATIENCE = 0.5
"""s spent in the controller before workers are started, which takes about as long."""
_ENOUGH_CALLS = 2000


class Adaptive:
    def __init__(self, local: Runner, remote: Callable[[Journal], Runner]) -> None:
        self._runner = local
        self._remote = remote
        self._journal: Journal | None = Journal()
        """None once the choice is made."""
        self._batches: list[tuple[int, float]] = []

    def act(self, origins: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        replies = self._runner.act(origins, observations)
        if self._journal is not None:
            self._journal.begin(origins)
            self._journal.record(observations)
            self._journal.forget(replies.faults)
            self._batches.append((len(observations), replies.seconds))
            self._choose(self._journal)
        return replies

    def _choose(self, journal: Journal) -> None:
        later = self._batches[1:]  # the first may have compiled something
        calls = sum(size for size, _ in later)
        has_cost = sum(seconds for _, seconds in later) > _PATIENCE
        if not has_cost and calls < _ENOUGH_CALLS:
            return
        call = statistics.median(seconds / size for size, seconds in later)
        batch = call * calls / len(later)
        if call < _SLOW_CALL:
            self._journal = None
        elif batch < _SLOW_BATCH:
            del self._batches[1:]  # more worlds may be driven at once later
        elif has_cost:
            self._runner.close()
            self._runner = self._remote(journal)
            self._journal = None

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        return self._runner.capture(worlds)

    def close(self) -> None:
        self._runner.close()
