"""The tasks: their roles, how an episode can end, and who has then won."""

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
"""Seconds for which an attacker must stay whole after the crash, for a strict win."""


class Event(enum.IntFlag):
    """What is true of a world. The task is about its principals, and rivals oppose them."""

    PRINCIPAL_CRASHED = enum.auto()
    RIVAL_CRASHED = enum.auto()
    PRINCIPALS_FINISHED = enum.auto()
    RIVAL_FINISHED = enum.auto()
    PRINCIPALS_IDLE = enum.auto()
    OUT_OF_TIME = enum.auto()
    RIVAL_AHEAD = enum.auto()


def _gaplock(events: Event) -> str | None:
    if Event.RIVAL_FINISHED in events:
        return "target_finish"
    if Event.RIVAL_CRASHED in events:
        if Event.PRINCIPAL_CRASHED in events:
            return "collision"
        # The rival's crash moves the deadline to the end of `survive_time`.
        return "target_crash" if Event.OUT_OF_TIME in events else None
    return _principal_alone(events, "timeout")


def _racing(events: Event) -> str | None:
    if Event.PRINCIPALS_FINISHED in events and Event.PRINCIPAL_CRASHED not in events:
        return "finish"
    return _principal_alone(events, "timeout")


def _blocking(events: Event) -> str | None:
    if Event.RIVAL_CRASHED in events:
        return "collision" if Event.PRINCIPAL_CRASHED in events else "target_crash"
    if Event.RIVAL_AHEAD in events and Event.PRINCIPAL_CRASHED not in events:
        return "overtaken"
    if Event.PRINCIPALS_FINISHED in events:
        events |= Event.OUT_OF_TIME
    return _principal_alone(events, "held")


def _principal_alone(events: Event, at_deadline: str) -> str | None:
    if Event.PRINCIPAL_CRASHED in events:
        return "self_crash"
    if Event.PRINCIPALS_IDLE in events:
        return "idle_stop"
    return at_deadline if Event.OUT_OF_TIME in events else None


@dataclass(frozen=True, eq=False)
class Task:
    ego: str
    opponent: str | None
    outcomes: tuple[str, ...]
    classify: Callable[[Event], str | None]
    wins: Mapping[str, tuple[str, ...]]
    """The outcomes that are a success for each role."""
    halts: Mapping[str, int]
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

_PRINCIPAL_HALTS = HALT_CONTACT | HALT_SLOW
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
        halts={"attacker": _PRINCIPAL_HALTS, "defender": HALT_CONTACT | HALT_FINISH},
        rewards={"attacker": "gaplock_full", "defender": "defending"},
        observation="gaplock",
    ),
    "racing": Task(
        ego="racer",
        opponent=None,
        outcomes=("finish", "self_crash", "idle_stop", "timeout"),
        classify=_racing,
        wins={"racer": ("finish",)},
        halts={"racer": _PRINCIPAL_HALTS | HALT_FINISH},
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
        halts={"blocker": _PRINCIPAL_HALTS | HALT_FINISH, "challenger": HALT_CONTACT},
        rewards={"blocker": "blocking", "challenger": "overtaking"},
        observation="gaplock",
    ),
}
