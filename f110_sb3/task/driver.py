"""The protocol that every driver follows, and its form for those that drive a whole batch."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.lookup import blame, is_plugin
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.errors import CallError
from f110_sb3.sim import streams
from f110_sb3.sim.pipeline import Stage
from f110_sb3.task.parts import Part
from f110_sb3.task.snapshots import Declared, Stateful
from f110_sb3.task.state import State


class Driver(Stateful, Protocol):
    """Drives one car in every world of a batch. It is built with that car's ``State``."""

    forkable: bool
    """Whether a snapshot holds all of its memory, so that any world can continue from it."""

    def reset(self, ids: NDArray) -> None:
        """The worlds ``ids`` have just begun episodes that this driver is to drive."""

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, CallError]:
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


class BatchedDriver(Declared):
    """The ``Driver`` of a built-in driver, a policy, or a plug-in with ``act(state)``.

    A parameter that is drawn for each episode becomes an (N,) attribute of the instance.
    """

    def __init__(self, member: PoolMember, state: State, instance: Any, source: str) -> None:
        self._member = member
        self._state = state
        self.part = Part(instance, source, not is_plugin(member.algorithm), state)
        with blame(source):
            for name in member.randomize:
                if np.ndim(getattr(instance, name)) == 0:
                    setattr(instance, name, np.full(state.n, float(getattr(instance, name))))
        self.forkable = all(part.declared for part in self.parts().values())
        self.gap: NDArray | None = getattr(instance, "gap", None) if self.part.trusted else None
        """(N, 2): the edges of the gap last chosen, for a built-in driver that chooses one."""

    def parts(self) -> dict[str, Part]:
        """The instance and a zip's observation terms, each by a suffix to the driver's name."""
        observer = getattr(self.part.instance, "observer", None) if self.part.trusted else None
        terms = observer.terms if observer else {}
        return {"": self.part} | {f"/observation/{name}": terms[name] for name in terms}

    def state_arrays(self) -> Mapping[str, NDArray]:
        instance = self.part.instance
        drawn = {f"randomize/{name}": getattr(instance, name) for name in self._member.randomize}
        return drawn | dict(self.part.state_arrays())

    def stage(self, commands: NDArray) -> Stage | None:
        """The compiled form of ``act``, for a built-in driver that has one."""
        if self.part.trusted and hasattr(self.part.instance, "stage"):
            return self.part.instance.stage(self._state, commands)
        return None

    def reset(self, ids: NDArray) -> None:
        for name, values in drawn_parameters(self._member, self._state, ids).items():
            getattr(self.part.instance, name)[ids] = values
        self.part.reset(ids)

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, CallError]:
        commands[:] = self.part.call(self.part.instance.act, commands.shape, self._state)
        return {}

    def close(self) -> None:
        """There is nothing to release."""
