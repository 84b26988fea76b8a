"""A controller's grade, as ``stress.json`` holds it. docs/stress.md describes the keys."""

import enum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer

from f110_sb3.analysis.incidents import IncidentKind
from f110_sb3.errors import UserError
from f110_sb3.store.files import read_json
from f110_sb3.store.versions import STRESS

REPORT_NAME = "stress.json"
PAGE_NAME = "stress.html"
Interval = list[float]
"""The ends of a 95% confidence interval."""


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class CrashSite(_Stored):
    map: str
    x: float
    y: float
    along: float | None
    """Metres along the centerline, if the map has one."""

    def __str__(self) -> str:
        along = "" if self.along is None else f", {self.along:.0f} m along the track"
        return f"({self.x:.1f}, {self.y:.1f}){along}"


class GradedEpisode(_Stored):
    """One episode. The fields from ``start`` on are for traffic."""

    seed: int
    crashed: bool
    """Whether there is a ``failure`` of any kind, so that none can stand in for a crash."""
    metres: float
    seconds: float
    failure: IncidentKind | None = None
    place: CrashSite | None = None
    error: str | None = None
    """What a `controller_error` said."""
    start: Literal["ahead", "beside", "behind"] | None = None
    """Where the opponent began."""
    overtook: bool = False
    at_fault: bool | None = None
    """For a contact: whether the controller caused it."""
    fouls: list[str] = []
    opponent_crashed: bool = False
    """By itself, on a wall."""
    case: str | None = None


class _Episodes(_Stored):
    episodes: int
    crash_rate: float
    crash_interval: Interval
    failures: dict[str, int]
    """The number of each kind."""
    rows: Annotated[list[GradedEpisode], Field(min_length=1)]

    @field_serializer("rows")
    def _briefly(self, rows: list[GradedEpisode]) -> list[dict[str, Any]]:
        return [row.model_dump(mode="json", exclude_defaults=True) for row in rows]

    @property
    def crashes(self) -> int:
        return sum(row.crashed for row in self.rows)


class AloneGrade(_Episodes):
    """With no opponent and no fault."""


class TrafficGrade(_Episodes):
    contacts_at_fault: int
    overtake_rate: float | None
    """Of the episodes in which the opponent starts ahead. None if there were none."""
    overtake_interval: Interval | None
    pace: float
    pace_interval: Interval
    opponent_fair_rate: float
    opponent_crash_rate: float


class Rung(_Stored):
    """One level of one form of a fault."""

    form: str
    level: float
    episodes: int
    crashed: list[int]
    """The seeds."""
    fails: bool
    """Whether the fault is to blame for crashes here."""
    case: str | None = None


class Margin(_Stored):
    fails_at: float | None
    """The mildest level that fails. 0 if the controller mostly crashes with no fault at all."""
    form: str | None = None
    case: str | None = None
    failure: IncidentKind | None = None
    place: CrashSite | None = None
    setting: dict[str, float] = {}
    """The scenario key and value that give this level."""
    ladder: list[Rung]


class Change(enum.StrEnum):
    BETTER = "better"
    WORSE = "worse"
    NO_DIFFERENCE = "no_difference"


class PairedTest(_Stored):
    """One of the things compared."""

    name: str
    change: Change
    worse: int
    better: int
    """The numbers of seeds on which the new version did worse, and better."""
    p: float
    threshold: float
    """The p below which the difference counts."""


class BaselineComparison(_Stored):
    baseline: str
    verdict: Change
    reason: str
    new: list[int]
    fixed: list[int]
    known: list[int]
    """The seeds of traffic in which only this version crashes, only the baseline, and both."""
    baseline_crash_rate: float
    baseline_pace: float
    baseline_margins: dict[str, float | None]
    pace_change: float | None
    traffic_pace_change: float | None
    """As shares of the baseline's. None if that does not move."""
    detectable: float
    """A rise in the crash rate in traffic that would have been found nine times out of ten."""
    tests: list[PairedTest]


class Scorecard(_Stored):
    controller: str
    map: str
    settings: dict[str, Any]
    """All that a baseline must share: everything but the controller."""
    pace: float
    """m/s along the track, alone, from a standing start."""
    pace_interval: Interval
    comparison: BaselineComparison | None = None
    findings: list[str] = []
    """What its first crashes have in common."""
    margins: dict[str, Margin]
    alone: AloneGrade
    traffic: TrafficGrade
    folder: Annotated[Path, Field(exclude=True)] = Path()
    """Where this is stored. Cases are named relative to it."""

    def stored(self) -> dict[str, Any]:
        unused = {"comparison"} if self.comparison is None else None
        return STRESS.stamped(self.model_dump(mode="json", exclude=unused))


def read_scorecard(path: Path) -> Scorecard:
    """Open a ``stress.json``, or the one in a folder."""
    file = path / REPORT_NAME if path.is_dir() else path
    if not file.is_file():
        raise UserError(f"{file}: there is no such file. A finished `stress` writes it.")
    data = read_json(file)
    if "traffic" not in data:
        raise UserError(f"{file} is not a {REPORT_NAME}")
    try:
        return Scorecard.model_validate(STRESS.upgrade(data, file) | {"folder": file.parent})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{file} is damaged: {key}: {first['msg']}") from error
