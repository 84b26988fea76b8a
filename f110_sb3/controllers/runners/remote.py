"""The runners that send a Python controller's calls to worker processes."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from f110_sb3.controllers.runners import worker as in_worker
from f110_sb3.controllers.runners.pool import IN_USE, Worker, WorkerDied, WorkerPool
from f110_sb3.controllers.spec import ControllerSpec, EpisodeState, Observations, Replies
from f110_sb3.errors import UserError
from f110_sb3.host import require_memory, usable_cores

_MOST_UNEXPLAINED_DEATHS = 3
_BYTES_FOR_A_PROCESS = 400_000_000
"""The memory to allow for a process, which is enough for one that imports torch."""
_SLOW_CALL = 100e-6
_SLOW_BATCH = 2e-3
"""s. Below these, sending the work to more workers costs much of what sharing it saves."""
_PATIENCE = 0.5
"""s of slow batches before more workers are used, each of which must import the controller."""
_keys = itertools.count()


class WorkerRunner:
    """A ``Runner`` whose worlds are shared out among a pool's workers.

    When a worker dies, the episode that it was driving has failed. Its other worlds are reported
    as interrupted, and the driver sends their states and inputs again.
    """

    def __init__(self, pool: WorkerPool, spec: ControllerSpec, count: int, most: int = 1) -> None:
        """It uses ``count`` workers, and changes to ``most`` if the controller proves slow."""
        self._pool = pool
        self._spec = spec
        self._count = count
        self._most = most
        self._slow_seconds = 0.0
        self._key = next(_keys)
        self._holders: dict[int, Worker] = {}
        """The worker that has each world's episode."""
        self._unexplained_deaths = 0
        pool.engage(self._key)
        self._release = weakref.finalize(self, pool.release, self._key)
        self._release.atexit = False

    def _new_holder(self, world: int) -> Worker:
        return self._pool.worker(world % self._count)

    def _groups(self, worlds: list[int]) -> Iterator[list[int]]:
        """The worlds that are called at the same time."""
        yield worlds

    def _send(self, worker: Worker, method: str, *arguments: Any) -> None:
        is_new = self._key not in worker.runners
        worker.runners.add(self._key)
        spec = self._spec if is_new else None
        worker.send(in_worker.call_runner, self._key, spec, method, *arguments, refresh=is_new)

    def _by_holder(self, worlds: Sequence[int]) -> dict[Worker, list[int]]:
        """Leaves out the worlds whose worker has gone."""
        shares: dict[Worker, list[int]] = {}
        for world in worlds:
            if world in self._holders:
                shares.setdefault(self._holders[world], []).append(world)
        return {worker: share for worker, share in shares.items() if worker.is_usable}

    def act(self, states: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        replies = Replies()
        with IN_USE:
            for worlds in self._groups(list(dict.fromkeys(observations.worlds.tolist()))):
                self._holders |= {w: self._new_holder(w) for w in worlds if w in states}
                shares = self._by_holder(worlds)
                replies.interrupted += set(worlds).difference(*shares.values())
                for worker, share in shares.items():
                    rows = _rows_of(observations, share)
                    if own := {world: states[world] for world in share if world in states}:
                        self._send(worker, "act", own, rows)
                    else:
                        worker.send_calls(self._key, rows)
                for worker, share in shares.items():
                    replies.add(self._receive_replies(worker, share))
        if self._count < self._most:
            self._spread_if_slow(replies.seconds, len(observations))
        return replies

    def _spread_if_slow(self, seconds: float, calls: int) -> None:
        """This decides only where episodes run. A world that moves catches up from its inputs."""
        if calls > 1 and seconds > max(_SLOW_BATCH, _SLOW_CALL * calls):
            self._slow_seconds += min(seconds, _PATIENCE / 3)  # one batch may have been compiling
        if self._slow_seconds >= _PATIENCE:
            self._count = self._most
            self._holders = {w: one for w, one in self._holders.items() if w % self._count == 0}

    def _receive_replies(self, worker: Worker, worlds: list[int]) -> Replies:
        try:
            replies = worker.receive(self._spec.time_limit)
        except WorkerDied as death:
            if death.world in worlds:
                others = [world for world in worlds if world != death.world]
                return Replies(errors={death.world: death.call_error}, interrupted=others)
            self._unexplained_deaths += 1
            if self._unexplained_deaths >= _MOST_UNEXPLAINED_DEATHS * self._count:
                raise UserError(
                    f"a worker for {self._spec.car}'s controller {death}\n"
                    "Set training.workers: 0 to run the controller in this process."
                ) from None
            return Replies(interrupted=worlds)
        return replies

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        states: dict[int, EpisodeState] = {}
        with IN_USE:
            shares = self._by_holder(worlds)
            for worker, share in shares.items():
                self._send(worker, "capture", share)
            for worker in shares:
                with contextlib.suppress(WorkerDied):  # those worlds' inputs will be replayed
                    states |= worker.receive(self._spec.time_limit)
        return states

    def apply(self, world: int, function: Callable[[Any, ControllerSpec], Any]) -> Any:
        with IN_USE:
            for worker in self._by_holder([world]):
                self._send(worker, "apply", world, function)
                return worker.receive(self._spec.time_limit)
        return None

    def close(self) -> None:
        with IN_USE:
            self._release()
            for worker in self._by_holder(list(self._holders)):
                worker.send(in_worker.do_nothing)
                with contextlib.suppress(WorkerDied):  # its episodes are over either way
                    worker.receive(self._spec.time_limit)
            self._holders.clear()


def _rows_of(observations: Observations, worlds: list[int]) -> Observations:
    if observations.worlds.tolist() == worlds:
        return observations
    wanted = set(worlds)
    return observations.rows(np.array([w in wanted for w in observations.worlds.tolist()]))


class FreshProcessRunner(WorkerRunner):
    """A ``Runner`` that starts a new process for each episode. It takes no shortcut."""

    def __init__(self, pool: WorkerPool, spec: ControllerSpec) -> None:
        super().__init__(pool, spec, usable_cores())

    def _new_holder(self, world: int) -> Worker:
        if world in self._holders:
            self._holders.pop(world).end()
        return Worker(self._pool, self._spec.foreground)

    def _groups(self, worlds: list[int]) -> Iterator[list[int]]:
        """No more run than there are cores, or they would exceed their time limits in waiting."""
        for first in range(0, len(worlds), self._count):
            group = worlds[first : first + self._count]
            if self._holders and not self._holders.keys() >= set(group):
                what = f"another process for {self._spec.car}'s controller"
                require_memory(_BYTES_FOR_A_PROCESS, what, "Play fewer episodes at once.")
            yield group

    def close(self) -> None:
        with IN_USE:
            self._release()
            for world in list(self._holders):
                worker = self._holders.pop(world)
                if self._spec.foreground:
                    worker.end()
                else:
                    worker.closed_runners.append(self._key)
                    self._pool.adopt(worker)
