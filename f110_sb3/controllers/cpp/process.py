"""A running C++ program: the packets to and from it, and why it ended.

``runtime/events.cpp`` is the other end of the pipes.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import functools
import os
import select
import signal
import struct
import subprocess
import weakref
from typing import IO, Collection, Iterator

from f110_sb3.controllers.cpp.codec import LENGTH
from f110_sb3.controllers.runners import children
from f110_sb3.controllers.state.introspection import Replayed

_HEADER = struct.Struct("=IBq")
"""The size of the rest, the kind of packet, and the time."""
_ITS_HEADER = struct.Struct("=I?")
_ADDR_NO_RANDOMIZE = 0x0040000
_QUERY_PERSONALITY = 0xFFFFFFFF


class Packet(enum.IntEnum):
    ANSWER = 0
    ERROR = 1
    EVENT = 2
    WAKE = 3


@contextlib.contextmanager
def _fixed_addresses() -> Iterator[None]:
    """Start programs without address randomization, so that even reading past an array repeats.

    Some containers forbid this. The call then fails, and changes nothing.
    """
    personality = ctypes.CDLL(None).personality
    usual = personality(_QUERY_PERSONALITY)
    personality(usual | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        personality(usual)


class ProgramProcess(Replayed):
    def __init__(self, file: str, now: int) -> None:
        """Start the program with its clock at ``now``. What it prints goes to our own output."""
        its_input, self._output = os.pipe()
        own_input, its_output = os.pipe()
        self._input = open(own_input, "rb", buffering=1 << 16)  # noqa: SIM115
        settings = {"INPUT": its_input, "OUTPUT": its_output, "NOW": now}
        environment = {f"F110_SB3_{name}": str(value) for name, value in settings.items()}
        try:
            with _fixed_addresses():
                self._process = children.start(
                    [file],
                    env={**environment, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                    pass_fds=(its_input, its_output),
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.STDOUT,
                )
        finally:
            os.close(its_input)
            os.close(its_output)
        self.close = weakref.finalize(self, _end, self._process, self._input, self._output)

    @property
    def folder(self) -> str:
        """Its working directory."""
        return os.readlink(f"/proc/{self._process.pid}/cwd")

    def send(self, kind: Packet, now: int, content: bytes = b"") -> None:
        packet = _HEADER.pack(_HEADER.size - LENGTH.size + len(content), kind, now) + content
        with contextlib.suppress(BrokenPipeError):  # receiving finds that it has ended
            while packet:
                packet = packet[os.write(self._output, packet) :]

    def receive(self) -> tuple[bytes, bool] | None:
        """Its next packet of requests, and whether that ends its turn. None if it has ended."""
        header = self._input.read(_ITS_HEADER.size)
        if not header:
            return None
        size, ends_turn = _ITS_HEADER.unpack(header)
        return self._input.read(size), ends_turn

    def exit_status(self) -> int:
        return self._process.wait()

    def interrupt(self, seconds: float) -> Iterator[bytes]:
        """Make it report where it is, and end. Yields the packets that come in time."""
        self._process.send_signal(signal.SIGXCPU)
        if select.select([self._input], [], [], seconds)[0]:
            yield from (requests for requests, _ in iter(self.receive, None))


def _end(process: children.Process, reader: IO[bytes], writer: int) -> None:
    process.kill()
    process.wait()
    children.kill(process)
    reader.close()
    os.close(writer)


@functools.lru_cache(maxsize=256)
def _lines(file: str, addresses: str) -> list[str]:
    # addr2line is part of binutils, which the compiler needs.
    command = ["addr2line", "--inlines", "--exe", file, *addresses.split()]
    output = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    return [os.path.normpath(line.partition(" (discriminator")[0]) for line in output.splitlines()]


def source_line(file: str, addresses: str, sources: Collection[str]) -> str | None:
    """The innermost line of ``sources`` on a stack, which is given as hexadecimal addresses."""
    for line in _lines(file, addresses) if addresses else ():
        source, _, number = line.rpartition(":")
        if source in sources and number.isdigit():
            return line
    return None
