"""All that a fresh process would give a controller: modules, generators, a clock and a folder."""

import contextvars
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from f110_sb3.controllers.sandbox.clock import Clock
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.sandbox.patches import ProcessPatches
from f110_sb3.controllers.sandbox.rng import EpisodeRNG
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, CallTimeout

_Result = TypeVar("_Result")
_TORCH_USERS = frozenset({"torch", "stable_baselines3", "sb3_contrib"})


class Sandbox:
    def __init__(self, surroundings: ProcessPatches, key: str, folder: str, period: float) -> None:
        """``key`` seeds it. The surroundings must be entered, now and whenever it runs."""
        self.project = surroundings.project
        self.namespace = Namespace(self.project, surroundings.host_path)
        self.chance = EpisodeRNG(key)
        self.clock = Clock(period)
        self.folder = folder
        self.seconds = 0.0
        """How long the last run took."""
        self._surroundings = surroundings
        self._context = contextvars.Context()
        """Holds settings such as NumPy's handling of errors."""

    def run(self, limit: float, function: Callable[..., _Result], *given: Any) -> _Result:
        """Raises ``CallTimeout`` after ``limit`` seconds."""
        if self.project.compiled.draws:
            self.chance.seed_numba(self.clock.now)
        if _TORCH_USERS.isdisjoint(self.project.imported) or "torch" not in sys.modules:
            return self._run(limit, function, given)
        with self.chance.with_torch():
            return self._run(limit, function, given)

    def _run(
        self, limit: float, function: Callable[..., _Result], given: tuple[Any, ...]
    ) -> _Result:
        self._surroundings.move_to(self.folder)
        self.namespace.enter()
        CURRENT.rng = self.chance
        CURRENT.clock = self.clock
        try:
            WATCHDOG.start(limit)
            try:
                result = self._context.run(function, *given)
            finally:
                self.seconds = WATCHDOG.stop()
        finally:
            if WATCHDOG.struck:
                WATCHDOG.recover()
            self.namespace.leave()
        if WATCHDOG.struck:  # the controller caught it, and answered late
            raise CallTimeout
        return result
