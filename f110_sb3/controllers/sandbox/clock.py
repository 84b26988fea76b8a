"""An episode's own clock, and the ``time`` and ``datetime`` that show it to a controller."""

from __future__ import annotations

import datetime
import time
from collections.abc import Callable
from typing import Any

from f110_sb3.controllers.sandbox.current import CURRENT

SECOND = 10**9
START = 1000_005_000_000
"""ns. The time at an episode's start. Controllers divide by it, and by its fraction of a second."""
_TICK = 10_000
"""ns that pass with each reading of the clock, so that a loop which waits for it ends."""
_MOST_READS = 20
"""A call that reads the clock more often is waiting, and is made to wait in real time too."""


class Clock:
    def __init__(self, period: float) -> None:
        """It starts one period before the episode, which is when the controller is built."""
        self.now = START - round(period * SECOND)
        self._reads = 0
        self._first_read = 0

    def advance_to(self, seconds: float) -> None:
        self.now = max(self.now, START + round(seconds * SECOND))
        self._reads = 0

    def read(self) -> int:
        """The time in ns. Reading it advances it a little."""
        if not self._reads:
            self._first_read = time.perf_counter_ns()
        self._reads += 1
        if self._reads > _MOST_READS and self.now >= START:
            while time.perf_counter_ns() < self._first_read + self._reads * _TICK:
                pass
        self.now += _TICK
        return self.now - _TICK


def _nanoseconds(real: Callable[[], int]) -> Callable[[], int]:
    return lambda: CURRENT.clock.read() if CURRENT.clock else real()


def _seconds(real: Callable[[], float]) -> Callable[[], float]:
    return lambda: CURRENT.clock.read() / SECOND if CURRENT.clock else real()


def sleep(seconds: float) -> None:
    """Pauses during construction are skipped, since every episode would pay for them."""
    clock = CURRENT.clock
    if clock is None:
        time.sleep(seconds)
    elif clock.now >= START:
        if CURRENT.graph is None:  # a ROS node that sleeps is held up in simulated time alone
            time.sleep(seconds)
        clock.now += round(seconds * SECOND)
    else:
        clock.now = min(clock.now + round(seconds * SECOND), (clock.now + START) // 2)


TIME: dict[str, Callable[..., Any]] = {"sleep": sleep}
"""The functions of ``time`` that are replaced."""
for _name in ("time", "monotonic", "perf_counter"):
    TIME[_name] = _seconds(getattr(time, _name))
    TIME[f"{_name}_ns"] = _nanoseconds(getattr(time, f"{_name}_ns"))


class SimulatedDatetime(datetime.datetime):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> SimulatedDatetime:
        return cls.fromtimestamp(TIME["time"](), tz)

    @classmethod
    def utcnow(cls) -> SimulatedDatetime:
        return cls.now(datetime.timezone.utc).replace(tzinfo=None)
