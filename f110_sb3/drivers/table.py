"""From an agent's `algorithm` to the driver that it names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from f110_sb3.config.lookup import ZIP_DRIVER, find_part, load_object
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.drivers import gap_variants, reactive, scripted, traffic


@dataclass
class Pool:
    """Draws one of `members` for each episode: `{algorithm, params, randomize, weight}`."""

    members: Annotated[list[PoolMember], Field(min_length=1, max_length=100)]


DRIVERS = {
    "ftg": reactive.FollowTheGap,
    "ftg_braking": reactive.BrakingFollowTheGap,
    "disparity_extender": reactive.DisparityExtender,
    "ftg_farthest": gap_variants.FarthestPoint,
    "ftg_smoothed": gap_variants.SmoothedGap,
    "ftg_ranged": gap_variants.RangedGap,
    "ftg_weighted": gap_variants.WeightedGap,
    "wall_follower": reactive.WallFollower,
    "pure_pursuit": scripted.PurePursuit,
    "cut_in": scripted.CutIn,
    "overtaker": scripted.Overtaker,
    "repeater": scripted.Repeater,
    "traffic": traffic.Traffic,
    "random": scripted.Random,
    "parked": scripted.Parked,
    "absent": scripted.Absent,
    "pool": Pool,
}
PROCESS = "process"
"""The `algorithm` of a car that a program drives."""


def is_zip(algorithm: str) -> bool:
    return algorithm.endswith(".zip")


def find_driver(algorithm: str) -> Callable[..., Any]:
    """The class of a driver that drives a whole batch."""
    if is_zip(algorithm):
        return load_object(ZIP_DRIVER)
    return find_part(algorithm, DRIVERS, "algorithm or driver")
