"""Starting programs that cannot outlive this one.

They join the process group of a guard, a shell that waits for the end of a pipe from us and then
kills its group. The pipe ends however we do, even by SIGKILL. Being in another group also keeps
Ctrl-C from them. A worker needs no guard, as the fork server ends its whole group.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import signal
import subprocess
from typing import Any

from f110_sb3.controllers import channel

Process = subprocess.Popen


class _Group:
    guard: Process | None = None

    def __init__(self) -> None:
        self.members: set[Process] = set()

    def id(self) -> int:
        if self.guard is None or self.guard.poll() is not None:
            self.guard = subprocess.Popen(
                ["/bin/sh", "-c", "read line; kill -s KILL 0"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        return self.guard.pid

    def dismiss(self) -> None:
        guard = self.guard
        self.guard = None
        if guard is not None:
            guard.communicate(b"\n")


_groups: dict[int, _Group] = collections.defaultdict(_Group)
"""By process id, since a forked copy of this process needs a group of its own."""
atexit.register(lambda: _groups[os.getpid()].dismiss())


def start(command: list[str], **options: Any) -> Process:
    """``options`` are ``Popen``'s. Python in the child orders its sets the same way each time."""
    options["env"] = {**os.environ, "PYTHONHASHSEED": "0", **options.get("env", {})}
    if channel.ask_main_process is not None:
        return subprocess.Popen(command, **options)
    group = _groups[os.getpid()]
    try:
        process = subprocess.Popen(command, process_group=group.id(), **options)
        group.members.add(process)
    finally:
        if not group.members:
            group.dismiss()
    return process


def kill(process: Process) -> None:
    """End a guarded process and whatever it has started. The guard goes with the last one."""
    group = _groups[os.getpid()]
    if process not in group.members:
        return
    if process.poll() is None:
        import psutil  # which a worker may not have

        with contextlib.suppress(psutil.Error):  # it may end by itself at any moment
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
    process.wait()
    group.members.remove(process)
    if not group.members:
        group.dismiss()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {signal.Signals(-status).name}"
