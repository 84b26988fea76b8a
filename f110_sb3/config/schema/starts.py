"""The keys of `environment.spawn_pool` and `environment.obstacles`."""

from typing import Annotated

from pydantic import BeforeValidator, Discriminator, Field, Tag

from f110_sb3.config.fields import (
    ONE_OR_TWO,
    ORDERED,
    Number,
    Pose,
    Positive,
    Range,
    Section,
    Whole,
)

MOST_BOXES = 32


def _name_or_pose(value: object) -> str:
    return "name" if isinstance(value, str) else "pose"


SpawnPoint = Annotated[
    Annotated[str, Tag("name")] | Annotated[Pose, Tag("pose")], Discriminator(_name_or_pose)
]
Side = Annotated[Number, Field(ge=0.02, le=20)]
BoxCount = Annotated[Whole, Field(le=MOST_BOXES)]


class SpawnSet(Section):
    name: str | None = None
    """Shown in errors."""
    points: list[SpawnPoint] | None = None
    """Starts in car order: names from the map, or [x, y, yaw]. By default the spawn rule."""
    speeds: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """A speed or a range for each car, m/s. By default each car's `spawn.speed`."""
    ahead: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """In place of each car's `spawn.ahead`, m."""
    lateral: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """In place of each car's `spawn.lateral`, m."""
    weight: Annotated[Positive, Field(le=1e9)] = 1.0
    """How often this set is drawn, relative to the others."""


def _as_set(value: object) -> object:
    return {"points": value} if isinstance(value, list | tuple) else value


SpawnChoice = Annotated[
    SpawnSet, BeforeValidator(_as_set, json_schema_input_type=SpawnSet | list[SpawnPoint])
]
"""A set, or its `points` alone."""


class Box(Section):
    pose: Pose
    """[x, y, yaw] of its centre."""
    size: tuple[Side, Side] = (0.4, 0.4)
    """Length and width, m."""


class Obstacles(Section):
    fixed: Annotated[list[Box], Field(max_length=MOST_BOXES)] = []
    """Boxes that stand in every episode."""
    count: Annotated[tuple[BoxCount, BoxCount], ORDERED, ONE_OR_TWO] = (0, 0)
    """Further boxes to draw for each episode: a number, or a range."""
    size: Annotated[tuple[Side, Side], ORDERED, ONE_OR_TWO] = (0.3, 0.5)
    """Range of a drawn box's sides, m."""
    ahead: Range = (4.0, 40.0)
    """Range of a drawn box's distance along the track from car_0's start, m."""
    gap: Positive = 0.8
    """Width that stays free on at least one side of a drawn box, m."""
