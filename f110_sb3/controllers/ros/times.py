"""``rclpy.time``, ``rclpy.duration`` and ``rclpy.clock``, on the episode's clock."""

from __future__ import annotations

import enum
import functools
from typing import Any

from f110_sb3.controllers.ros.messages import make
from f110_sb3.controllers.ros.refusal import refusing
from f110_sb3.controllers.sandbox import clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.introspection import Capturable

_TICK = 1000
"""ns that pass with each look at the clock, so that no two looks are at the same time."""


class ClockType(enum.IntEnum):
    UNINITIALIZED = 0
    ROS_TIME = 1
    SYSTEM_TIME = 2
    STEADY_TIME = 3


@functools.total_ordering
class _Span(Capturable):
    """What a time and a duration have in common: a number of nanoseconds."""

    _MESSAGE = ""

    def __init__(
        self, *, seconds: float = 0, nanoseconds: float = 0, clock_type: object = None
    ) -> None:
        self.nanoseconds = int(seconds * SECOND) + int(nanoseconds)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.nanoseconds == other.nanoseconds

    def __lt__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self.nanoseconds < other.nanoseconds

    def __repr__(self) -> str:
        return f"{type(self).__name__}(nanoseconds={self.nanoseconds})"

    def to_msg(self) -> Any:
        seconds, rest = divmod(self.nanoseconds, SECOND)
        return make(self._MESSAGE, sec=seconds, nanosec=rest)

    @classmethod
    def from_msg(cls, msg: Any, clock_type: object = None) -> Any:
        return cls(nanoseconds=msg.sec * SECOND + msg.nanosec)


@refusing("get_c_duration")
class Duration(_Span):
    _MESSAGE = "builtin_interfaces/msg/Duration"

    def __add__(self, other: _Span) -> _Span:
        return type(other)(nanoseconds=self.nanoseconds + other.nanoseconds)

    def __sub__(self, other: Duration) -> Duration:
        return Duration(nanoseconds=self.nanoseconds - other.nanoseconds)


class Time(_Span):
    _MESSAGE = "builtin_interfaces/msg/Time"
    clock_type = ClockType.ROS_TIME

    def seconds_nanoseconds(self) -> tuple[int, int]:
        return divmod(self.nanoseconds, SECOND)

    def __add__(self, other: Duration) -> Time:
        return Time(nanoseconds=self.nanoseconds + other.nanoseconds)

    def __sub__(self, other: _Span) -> _Span:
        kind = Duration if isinstance(other, Time) else Time
        return kind(nanoseconds=self.nanoseconds - other.nanoseconds)


def episode_clock() -> clock.Clock:
    """The episode's clock. ``now`` is the running process's time, and a sleep adds to it."""
    assert CURRENT.clock is not None, "nodes run only within an episode"
    return CURRENT.clock


@refusing("handle create_jump_callback set_ros_time_override")
class Clock(Capturable):
    ros_time_is_active = False
    clock_type = ClockType.ROS_TIME

    def __init__(self, *, clock_type: ClockType | None = None) -> None:
        if clock_type is not None:
            self.clock_type = clock_type

    def now(self) -> Time:
        current = episode_clock()
        current.now += _TICK
        return Time(nanoseconds=current.now - _TICK)

    def sleep_for(self, rel_time: Duration, context: object = None) -> bool:
        episode_clock().now += max(rel_time.nanoseconds, 0)
        return True

    def sleep_until(self, until: Time, context: object = None) -> bool:
        return self.sleep_for(Duration(nanoseconds=until.nanoseconds - episode_clock().now))
