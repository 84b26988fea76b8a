"""One episode as a row of a report."""

from typing import NotRequired, TypedDict

from f110_sb3.engine.batch import ControllerError
from f110_sb3.engine.rollout import Episode
from f110_sb3.monitors.kinds import Kind
from f110_sb3.task.arena import Summary

CarRow = TypedDict(
    "CarRow",
    {
        "is_success": bool,
        "return": float,
        "contact": str,
        "progress": float,
        "lap_times": list[float],
    },
)
Row = TypedDict(
    "Row",
    {
        "seed": int,
        "outcome": str,
        "steps": int,
        "is_success": bool,
        "return": float,
        # Without wrappers, on our simulator:
        "seconds": NotRequired[float],
        "map": NotRequired[str],
        "cars": NotRequired[dict[str, CarRow]],
        "failure": NotRequired[str | None],
        "fails_alone": NotRequired[str],
        "error": NotRequired[ControllerError],
        # For an attacker:
        "survived": NotRequired[bool],
        "crashes_alone": NotRequired[bool],
        "strict": NotRequired[bool],
    },
)


def _car_row(summary: Summary) -> CarRow:
    return {
        "is_success": summary["is_success"],
        "return": sum(summary["reward_components"].values()),
        "contact": summary["contact"],
        "progress": summary["progress"],
        "lap_times": summary["lap_times"],
    }


def row_of(episode: Episode, cars: list[int]) -> Row:
    """``cars`` are those that the figures are about."""
    first = episode.cars[cars[0]]
    each = [_car_row(summary) for summary in episode.cars]
    row: Row = {
        "seed": episode.seed,
        "outcome": episode.outcome,
        "steps": first["steps"],
        "seconds": first["seconds"],
        "is_success": first["is_success"],
        "return": sum(each[car]["return"] for car in cars) / len(cars),
        "map": episode.map,
        "cars": {f"car_{car}": figures for car, figures in enumerate(each)},
        "failure": None,
    }
    if episode.error is not None:
        row["failure"] = Kind.CONTROLLER_ERROR.value
        row["error"] = episode.error
    return row
