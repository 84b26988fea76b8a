"""The tasks: their roles, how an episode can end, and who has then won.

Each task is one function from events to an outcome, or to None while the episode goes on. It is
tabulated once, and ``referee.judge`` looks the table up after every tick.
"""

import enum
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from f110_sb3.sim.stepping import HALT_CONTACT, HALT_FINISH, HALT_SLOW

RUNNING = -1
"""The outcome code of an episode that has not ended."""
AFTERMATH = 1.0
"""Seconds for which an attacker must avoid a crash after the defender's, to win strictly."""


class Event(enum.IntFlag):
    """What has happened. Egos are attackers, racers or blockers. They target opponents."""

    EGO_CRASHED = enum.auto()
    OPPONENT_CRASHED = enum.auto()
    EGOS_FINISHED = enum.auto()
    OPPONENT_FINISHED = enum.auto()
    EGOS_IDLE = enum.auto()
    OUT_OF_TIME = enum.auto()
    OPPONENT_AHEAD = enum.auto()


def _gaplock(events: Event) -> str | None:
    if Event.OPPONENT_FINISHED in events:
        return "target_finish"
    if Event.OPPONENT_CRASHED in events:
        if Event.EGO_CRASHED in events:
            return "collision"
        # The defender's crash moves the deadline to the end of `survive_time`.
        return "target_crash" if Event.OUT_OF_TIME in events else None
    return _ego_outcome(events, "timeout")


def _racing(events: Event) -> str | None:
    if Event.EGOS_FINISHED in events and Event.EGO_CRASHED not in events:
        return "finish"
    return _ego_outcome(events, "timeout")


def _blocking(events: Event) -> str | None:
    if Event.OPPONENT_CRASHED in events:
        return "collision" if Event.EGO_CRASHED in events else "target_crash"
    if Event.OPPONENT_AHEAD in events and Event.EGO_CRASHED not in events:
        return "overtaken"
    if Event.EGOS_FINISHED in events:
        events |= Event.OUT_OF_TIME
    return _ego_outcome(events, "held")


def _ego_outcome(events: Event, at_deadline: str) -> str | None:
    if Event.EGO_CRASHED in events:
        return "self_crash"
    if Event.EGOS_IDLE in events:
        return "idle_stop"
    return at_deadline if Event.OUT_OF_TIME in events else None


@dataclass(frozen=True, eq=False)
class Task:
    """The rules of one value of `environment.task`."""

    ego: str
    """The role of the cars that the task is about."""
    opponent: str | None
    """The role of their targets."""
    outcomes: tuple[str, ...]
    classify: Callable[[Event], str | None]
    wins: Mapping[str, tuple[str, ...]]
    """The outcomes that are a success for each role."""
    halts: Mapping[str, int]
    """For each role, the HALT flags of the events that end a tick at once."""
    rewards: Mapping[str, str]
    """The default reward preset of each role."""
    observation: str
    """The default observation preset."""

    @property
    def roles(self) -> list[str]:
        return [role for role in (self.ego, self.opponent, "bystander") if role]

    @functools.cached_property
    def table(self) -> NDArray:
        """The outcome code for every combination of events."""
        names = (self.classify(Event(events)) for events in range(2 ** len(Event)))
        return np.array([RUNNING if name is None else self.outcomes.index(name) for name in names])

    def won(self, role: str, outcome: str) -> bool:
        return outcome in self.wins.get(role, ())


TRUNCATING = ("idle_stop", "timeout", "held")
"""These cut an episode short. Every other outcome terminates it."""

_EGO_HALTS = HALT_CONTACT | HALT_SLOW
TASKS = {
    "gaplock": Task(
        ego="attacker",
        opponent="defender",
        outcomes=(
            "target_finish",
            "collision",
            "target_crash",
            "self_crash",
            "idle_stop",
            "timeout",
        ),
        classify=_gaplock,
        wins={
            "attacker": ("target_crash",),
            "defender": ("target_finish", "self_crash", "idle_stop"),
        },
        halts={"attacker": _EGO_HALTS, "defender": HALT_CONTACT | HALT_FINISH},
        rewards={"attacker": "gaplock_full", "defender": "defending"},
        observation="gaplock",
    ),
    "racing": Task(
        ego="racer",
        opponent=None,
        outcomes=("finish", "self_crash", "idle_stop", "timeout"),
        classify=_racing,
        wins={"racer": ("finish",)},
        halts={"racer": _EGO_HALTS | HALT_FINISH},
        rewards={"racer": "racing"},
        observation="lidar_only",
    ),
    "blocking": Task(
        ego="blocker",
        opponent="challenger",
        outcomes=(
            "collision",
            "target_crash",
            "overtaken",
            "self_crash",
            "idle_stop",
            "held",
            "timeout",
        ),
        classify=_blocking,
        wins={"blocker": ("held",), "challenger": ("overtaken",)},
        halts={"blocker": _EGO_HALTS | HALT_FINISH, "challenger": HALT_CONTACT},
        rewards={"blocker": "blocking", "challenger": "overtaking"},
        observation="gaplock",
    ),
}
