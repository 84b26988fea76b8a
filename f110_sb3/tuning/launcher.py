"""Running jobs in local processes or on a Dask cluster. A job whose worker dies is run again."""

import collections
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from f110_sb3.config import trust
from f110_sb3.errors import UserError, import_extra, print_notices, warn
from f110_sb3.host import usable_cores
from f110_sb3.models.torch_setup import defer_compiler

ATTEMPTS = 3
_DEFAULT_WORKERS = 2
_SECONDS_TO_SAVE = 2

Job = tuple[Any, ...]


_job_in_progress = threading.Lock()


def _do_job(function: Callable[..., Any], *job: Any) -> Any:
    with _job_in_progress:
        return function(*job)


def _exit_with_parent() -> None:
    """End this worker once the command that started it is gone, however that ended."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)  # a run in progress catches this, and saves a checkpoint
    _job_in_progress.acquire(timeout=_SECONDS_TO_SAVE)
    os._exit(1)


def _start_worker() -> None:
    print_notices()
    defer_compiler()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides, and sends SIGTERM
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _process() -> futures.ProcessPoolExecutor:
    """A pool of one, because a death breaks a whole pool and every job in it."""
    return futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)


class Launcher:
    """Runs jobs in ``workers`` local processes, or else on the Dask cluster at ``scheduler``."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        self._client: Any = None
        self._idle: list[futures.ProcessPoolExecutor] = []
        self._workers = workers or min(_DEFAULT_WORKERS, usable_cores())
        if scheduler is not None:
            distributed = import_extra("distributed", "dask")
            try:
                self._client = distributed.Client(scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise UserError(f"--scheduler: cannot reach {scheduler} ({error})") from error

    def run(self, function: Callable[..., Any], jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Yield each job's index and result as it finishes."""
        function = trust.bound(function)
        if self._client is None:
            yield from self._run_locally(function, jobs)
            return
        sent = {self._client.submit(function, *job, pure=False): i for i, job in enumerate(jobs)}
        distributed = import_extra("distributed", "dask")
        for future in distributed.as_completed(sent, loop=self._client.loop):
            yield sent[future], future.result()

    def _run_locally(
        self, function: Callable[..., Any], jobs: Sequence[Job]
    ) -> Iterator[tuple[int, Any]]:
        waiting = collections.deque((index, 1) for index in range(len(jobs)))
        busy: dict[futures.Future[Any], tuple[futures.ProcessPoolExecutor, int, int]] = {}
        try:
            while waiting or busy:
                while waiting and len(busy) < self._workers:
                    process = self._idle.pop() if self._idle else _process()
                    index, attempt = waiting[0]
                    try:
                        future = process.submit(_do_job, function, *jobs[index])
                    except BrokenProcessPool:
                        warn("an idle worker died, and is replaced")
                        continue
                    busy[future] = (process, index, attempt)
                    waiting.popleft()
                for future in futures.wait(busy, return_when=futures.FIRST_COMPLETED).done:
                    process, index, attempt = busy.pop(future)
                    if not isinstance(future.exception(), BrokenProcessPool | KeyboardInterrupt):
                        self._idle.append(process)
                        yield index, future.result()
                    elif attempt < ATTEMPTS:
                        process.shutdown()
                        warn("a worker was killed, and its job is started again")
                        waiting.appendleft((index, attempt + 1))
                    else:
                        raise UserError(
                            f"one job killed {ATTEMPTS} workers. Is there enough memory?"
                        )
        finally:
            for process, _, _ in busy.values():
                for worker in list(process._processes.values()):  # no public way before Python 3.14
                    worker.terminate()
                process.shutdown()

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        while self._idle:
            self._idle.pop().shutdown()
