"""The one way to keep to a time limit that the user asked for."""

import math
import time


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


NEVER = Deadline()
"""The default for work that has no time limit."""
