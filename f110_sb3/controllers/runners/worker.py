"""A worker process: it runs episodes for its parent. It imports neither torch nor the simulator."""

import faulthandler
import mmap
import os
import signal
import sys
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from f110_sb3.controllers.runners.local import Local
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG
from f110_sb3.controllers.spec import ControllerSpec, EpisodeState, Observations, Replies

BOARD_BYTES = 16
SHOW_STACK = signal.SIGUSR1


@dataclass
class Introduction:
    spec: ControllerSpec
    path: list[str]
    folder: str
    environment: dict[str, str]
    """The parent's import path, working directory and variables."""


@dataclass
class Request:
    runner: int
    origins: dict[int, EpisodeState] = field(default_factory=dict)
    observations: Observations | None = None
    captures: list[int] = field(default_factory=list)
    """The worlds to capture, after any calls."""
    introduction: Introduction | None = None
    closed: list[int] = field(default_factory=list)
    """Runners that are no longer needed."""


@dataclass
class Response:
    replies: Replies
    captured: dict[int, EpisodeState]


def _meet(introduction: Introduction, origin: EpisodeState) -> Local:
    sys.path[:] = introduction.path
    os.chdir(introduction.folder)
    os.environ.update(introduction.environment)
    runner = Local(introduction.spec)
    runner.warm_up(origin)
    return runner


def main() -> None:
    channel, board, stacks = map(int, sys.argv[1:])
    connection = Connection(channel)
    WATCHDOG.board = memoryview(mmap.mmap(board, BOARD_BYTES)).cast("d")
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(SHOW_STACK, stacks, all_threads=True)
    runners: dict[int, Local] = {}
    while True:
        try:
            request: Request = connection.recv()
        except EOFError:
            return
        for closed in request.closed:
            runners.pop(closed, None)
        if request.introduction is not None:
            origin = next(iter(request.origins.values()))
            runners[request.runner] = _meet(request.introduction, origin)
        runner = runners[request.runner]
        replies = (
            runner.act(request.origins, request.observations) if request.observations else Replies()
        )
        captured = runner.capture(request.captures) if request.captures else {}
        connection.send(Response(replies, captured))
