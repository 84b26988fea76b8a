"""From an agent's `algorithm` to the driver that it names."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from f110_sb3.config.lookup import find_part, load_object
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.drivers import gap_variants, reactive, scripted, wall_following
from f110_sb3.errors import UserError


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
    "wall_follower": wall_following.WallFollower,
    "pure_pursuit": scripted.PurePursuit,
    "cut_in": scripted.CutIn,
    "overtaker": scripted.Overtaker,
    "random": scripted.Random,
    "parked": scripted.Parked,
    "absent": scripted.Absent,
    "pool": Pool,
}
_ZIP_DRIVER = "f110_sb3.models.driver:ZipDriver"
"""Loaded as a plug-in is, so that this layer needs no torch."""


def is_zip(algorithm: str) -> bool:
    return algorithm.endswith(".zip")


def is_batched(driver: Any) -> bool:
    """Whether it has ``act(state)``, as opposed to taking one car's ``(scan, speed)``."""
    if driver in DRIVERS.values():
        return True
    return hasattr(driver, "act") and len(inspect.signature(driver.act).parameters) < 3


def find_driver(algorithm: str) -> Callable[..., Any]:
    if is_zip(algorithm):
        return load_object(_ZIP_DRIVER)
    driver = find_part(algorithm, DRIVERS, "algorithm or driver")
    if (
        inspect.isclass(driver)
        and algorithm not in DRIVERS
        and not {"act", "__call__"} & {*dir(driver)}
    ):
        raise UserError(
            f"{algorithm} needs act(state) for a batch, or __call__(scan, speed) for a car"
        )
    return driver


def own_arguments(driver: Callable[..., Any], algorithm: str) -> int:
    """How many leading arguments are supplied to a driver, and so are not its `params`."""
    return 1 if is_zip(algorithm) else 0 if inspect.isclass(driver) else 2
