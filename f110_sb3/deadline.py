"""The one way to keep to a time limit that the user asked for."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")

FIRST_PORTION = 4


class OutOfTime(Exception):
    """Work was abandoned because its deadline passed."""


class Deadline:
    """A moment by which work should end, counted from when the object is made.

    Args:
        seconds: The time allowed. None is no limit.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self._began = time.monotonic()

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        """Seconds until the deadline: 0 once it has passed, and infinite with no limit."""
        return max(self.seconds - self.spent, 0.0)

    @property
    def passed(self) -> bool:
        return self.spent >= self.seconds

    def check(self) -> None:
        """Raise ``OutOfTime`` if the deadline has passed."""
        if self.passed:
            raise OutOfTime

    def share(self, fraction: float, at_most: float = math.inf) -> "Deadline":
        """A deadline for a step that may take ``fraction`` of the time that is left."""
        return Deadline(min(fraction * self.left, at_most))

    def minus(self, seconds: float) -> "Deadline":
        """An earlier deadline, which keeps ``seconds`` back for what comes after."""
        return Deadline(max(self.left - seconds, 0.0))

    def at_least(self, seconds: float) -> "Deadline":
        """This deadline, put off if need be so that ``seconds`` are left."""
        return Deadline(max(self.left, seconds))

    def portions(self, items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
        """Split a batch of work into runs of items, and stop when no more would end in time.

        A batch that is abandoned halfway gives nothing, so each portion is sized by how long the
        caller took over the one before. The first is always given, and with no limit it is all.
        """
        done = 0
        size = len(items) if math.isinf(self.seconds) else FIRST_PORTION
        while portion := items[done : done + size]:
            began = self.spent
            yield portion
            done += len(portion)
            affordable = self.left * len(portion) / max(self.spent - began, 1e-9)
            # Half of what seems to fit, since items differ in cost.
            size = int(min(max(affordable / 2, min(affordable, FIRST_PORTION)), len(items)))


NEVER = Deadline()
"""The default for work that has no time limit."""
