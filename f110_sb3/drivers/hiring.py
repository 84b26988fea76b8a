"""From a pool's member to its driver."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.lookup import arguments, blame
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.drivers.batched import BatchedDriver, drawn_parameters
from f110_sb3.drivers.protocol import Driver, Fault
from f110_sb3.drivers.table import find_driver, is_batched, is_zip
from f110_sb3.task import attributes
from f110_sb3.task.parts import checked, construct
from f110_sb3.task.snapshots import Snapshot
from f110_sb3.task.state import State


class _OneByOne:
    """A controller ``(scan, speed) -> (steer, speed)``. Each episode gets a new one."""

    forkable = True

    def __init__(
        self, member: PoolMember, state: State, part: Callable[..., Any], source: str
    ) -> None:
        self.member, self.state, self.source, self.part = member, state, source, part
        self.controllers: list[Any] = [None] * state.n

    def reset(self, ids: NDArray) -> None:
        drawn = drawn_parameters(self.member, self.state, ids)
        with blame(self.source):
            for n, world in enumerate(ids):
                params = self.member.params | {name: values[n] for name, values in drawn.items()}
                self.controllers[world] = construct(self.part, params, skip=2)
                if hasattr(self.controllers[world], "setup"):
                    self.controllers[world].setup(self.state)

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, Fault]:
        with blame(self.source):
            for i in np.flatnonzero(asked):
                control = getattr(self.controllers[i], "act", self.controllers[i])
                result = control(self.state.scan[i].astype(float), float(self.state.speed[i]))
                commands[i] = checked(result, (2,), self.source)
        return {}

    def snapshot(self, ids: NDArray) -> Snapshot:
        rows = np.empty(len(ids), object)
        rows[:] = [{"released": attributes.capture(self.controllers[i])} for i in ids]
        return {"controller": rows}

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        self.reset(ids)
        for world, row in zip(ids, np.broadcast_to(snapshot["controller"], len(ids)), strict=True):
            if row is not None and row["released"] is not None:
                attributes.restore(self.controllers[world], row["released"])

    def close(self) -> None:
        self.controllers = [None] * self.state.n


def hire(member: PoolMember, state: State) -> Driver:
    source = f"{state.name}'s driver '{member.algorithm}'"
    driver = find_driver(member.algorithm)
    if not is_batched(driver):
        return _OneByOne(member, state, driver, source)
    with blame(source):
        if is_zip(member.algorithm):
            instance = driver(member.algorithm, **arguments(driver, member.params, skip=1))
        else:
            instance = construct(driver, member.params)
    return BatchedDriver(member, state, instance, source)
