"""The cores and the memory that this process may use, inside a container or a Slurm job too."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from f110_sb3.errors import UserError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
"""The limit, the use, and the part of the use that is cache, in cgroups version 2 and 1."""


def _words(path: Path) -> list[str]:
    """Nothing where this system has no such file."""
    return path.read_text().split() if os.access(path, os.R_OK) else []


def _number(path: Path) -> int | None:
    """None for ``max`` and ``-1``, which both mean no limit."""
    words = _words(path)
    return int(words[0]) if words and words[0].isdigit() else None


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it. Each may set a limit."""
    for line in _words(_OWN_GROUPS):
        controllers, _, name = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            yield _GROUPS / (controller if controllers else "") / level


def _slurm(name: str) -> int | None:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else None


def _core_limits() -> Iterator[float | None]:
    yield len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    yield _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")
    for group in _groups("cpu"):
        quota, period = _words(group / "cpu.max") or ("max", "")
        if quota.isdigit():
            yield int(quota) / int(period)
        if old_quota := _number(group / "cpu.cfs_quota_us"):
            yield old_quota / (_number(group / "cpu.cfs_period_us") or 100_000)


def usable_cores() -> int:
    """Rounded down: a thread beyond the quota stalls all the others."""
    return max(int(min(filter(None, _core_limits()), default=1)), 1)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Run torch on one thread, as training does, so that a logged score is reproduced exactly.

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


def _memory_left() -> Iterator[int]:
    yield psutil.virtual_memory().available
    for group in _groups("memory"):
        for limit_file, use_file, cache_key in _MEMORY_FILES:
            if (limit := _number(group / limit_file)) is not None:
                words = _words(group / "memory.stat")
                cache = dict(zip(words[::2], words[1::2], strict=False)).get(cache_key, 0)
                yield limit - (_number(group / use_file) or 0) + int(cache)
    # Slurm may enforce its limit by watching the job, with no control group.
    megabytes = _slurm("MEM_PER_NODE") or (_slurm("MEM_PER_CPU") or 0) * usable_cores()
    if megabytes:
        yield megabytes * 2**20 - psutil.Process().memory_info().rss


def free_memory() -> int:
    return max(min(_memory_left()), 0)


def require_memory(size: int, what: str, fix: str) -> None:
    """Refuse an allocation that would take more memory than is free."""
    free = free_memory()
    if size > free:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free. {fix}"
        )
