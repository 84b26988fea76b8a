"""Timing one ``f110-sb3`` command from its start to its exit."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

COMMAND = (sys.executable, "-P", "-m", "f110_sb3")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the command and all of its workers."""


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Timing:
    """What the command prints goes to standard error. ``environment`` adds to our own."""
    command = [*COMMAND, *map(str, arguments)]
    cpu_before = _cpu_of_children()
    began = time.perf_counter()
    subprocess.run(
        command, env={**os.environ, **(environment or {})}, stdout=sys.stderr, check=True
    )
    return Timing(time.perf_counter() - began, _cpu_of_children() - cpu_before)
