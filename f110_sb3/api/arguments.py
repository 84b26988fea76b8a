"""Checking the arguments that several workflows take. Importing this loads no learning library."""

import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from f110_sb3 import limits, seeds
from f110_sb3.errors import UserError

PathLike = str | os.PathLike[str]
Overrides = Mapping[str, object]


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UserError(f"{name} must be a whole number, not {value!r}")
    if not low <= value.__index__() <= high:
        raise UserError(f"{name} must be from {low} to {high:,}, not {value}")
    return int(value.__index__())


def seed_range(seed: int, episodes: int) -> range:
    first = whole_number("seed", seed, 0, seeds.LAST)
    return range(first, first + whole_number("episodes", episodes, 1, limits.EPISODES))


def time_limit(seconds: float | None) -> float:
    """None is no limit."""
    if seconds is None:
        return math.inf
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise UserError(f"seconds must be a positive number, not {seconds!r}")
    return seconds


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """As in training, so that a logged score is reproduced exactly. Also a decorator.

    It does nothing where torch has not been imported.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
