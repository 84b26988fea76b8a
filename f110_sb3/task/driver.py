"""The protocol that every driver of a car follows."""

from dataclasses import dataclass
from typing import Protocol

from numpy.typing import NDArray

from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.sim import streams
from f110_sb3.task.snapshots import Stateful
from f110_sb3.task.state import State


@dataclass(frozen=True)
class Fault:
    """Why a controller could not go on in one episode."""

    message: str
    line: str | None
    """``file:number`` in the controller's own code, where one is known."""


class Driver(Stateful, Protocol):
    """Drives one car in every world of a batch. It is built with that car's ``State``."""

    forkable: bool
    """Whether a snapshot holds all of its memory, so that any world can continue from it."""

    def reset(self, ids: NDArray) -> None:
        """The worlds ``ids`` have just begun episodes that this driver is to drive."""

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, Fault]:
        """Write (steer, speed) into the (N, 2) ``commands`` wherever the (N,) mask ``asked`` holds.

        Those rows arrive holding the last command, and other rows are ignored afterwards. Returns
        the worlds in which the controller failed.
        """

    def close(self) -> None:
        """Release any processes and files. It may be called twice."""


def drawn_parameters(member: PoolMember, state: State, ids: NDArray) -> dict[str, NDArray]:
    """The values under `randomize` for the episodes in the worlds ``ids``."""
    return {
        name: streams.between(state.seed[ids], f"{state.name} {name}", bounds)
        for name, bounds in member.randomize.items()
    }
