"""The five kinds of failure. docs/failures.md defines them."""

import enum
from dataclasses import dataclass


class Kind(enum.StrEnum):
    WALL = "wall"
    REAR_END = "rear_end"
    STALL = "stall"
    WRONG_WAY = "wrong_way"
    CONTROLLER_ERROR = "controller_error"


MOST_SEVERE_FIRST = (Kind.CONTROLLER_ERROR, Kind.WALL, Kind.WRONG_WAY, Kind.STALL, Kind.REAR_END)

CRASHES = (Kind.WALL, Kind.REAR_END)

SEQUEL_SECONDS = 2.0
"""A case lasts this long past its crash, so that a changed controller must really get through."""
REACTION_SECONDS = 0.3
"""What a defender is allowed, from a car entering its lane to full braking."""
STALL_SECONDS = 3.0
STALL_METRES = 0.2


@dataclass(frozen=True)
class Failure:
    kind: Kind
    car: int
    moment: int
    """Of the episode's trajectory: the crash, or the start of the stall."""
