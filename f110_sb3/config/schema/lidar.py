"""The keys of one car's `lidar`."""

from typing import Annotated, NamedTuple

from pydantic import Field

from f110_sb3 import limits
from f110_sb3.config.fields import (
    Count,
    NonNegative,
    Number,
    Positive,
    Section,
)

Beams = Annotated[Count, Field(ge=2, le=limits.BEAMS)]
Reach = Annotated[Positive, Field(le=200)]
FieldOfView = Annotated[Positive, Field(ge=0.01, le=6.2832)]
Offset = Annotated[Number, Field(ge=-10, le=10)]


class OwnLidar(Section):
    beams: Beams | None = None
    """In place of `environment.lidar_beams`."""
    range: Reach | None = None
    """In place of `environment.lidar_range`, m."""
    fov: FieldOfView | None = None
    """In place of `environment.lidar_fov`, rad."""
    noise: NonNegative | None = None
    """In place of `environment.lidar_noise` and its range under `randomize`, m."""
    offset: Offset | None = None
    """In place of `environment.lidar_offset`, m."""


class Lidar(NamedTuple):
    """One car's lidar, with what it leaves out taken from the environment."""

    beams: int
    range: float
    fov: float
    offset: float
    noise: float | None = None
    """None where the environment's applies, which may be drawn for each episode."""

    def changed(self, own: OwnLidar) -> "Lidar":
        return self._replace(**own.model_dump(exclude_none=True))
