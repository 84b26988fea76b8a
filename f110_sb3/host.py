"""The cores and the memory that this process may use."""

import os

import psutil

from f110_sb3.errors import UserError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(size: int, what: str, fix: str) -> None:
    """Refuse an allocation that would take more memory than is free."""
    free = psutil.virtual_memory().available
    if size > free:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free. {fix}"
        )
