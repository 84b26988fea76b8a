"""The drivers of one car. Most cars have a pool of one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.drivers.table import PROCESS
from f110_sb3.engine.make_driver import make_driver
from f110_sb3.errors import CallError
from f110_sb3.sim.jit import kernel
from f110_sb3.sim.pipeline import Stage, Step
from f110_sb3.sim.streams import Categorical
from f110_sb3.task.arena import Arena
from f110_sb3.task.driver import BatchedDriver, Driver
from f110_sb3.task.snapshots import Declared


@kernel
def _ask(
    i: int, active: NDArray, car: tuple[NDArray, ...], chosen: NDArray, member: int, asked: NDArray
) -> None:
    due, contact, absent = car
    asked[i] = active[i] and due[i] and chosen[i] == member and not (contact[i] or absent[i])


class _Member(NamedTuple):
    member: PoolMember
    driver: Driver
    asked: NDArray
    """(N,): the worlds in which this driver decides now."""
    stage: Stage | None
    """Without one, the driver is called from Python."""


class DriverPool(Declared):
    """Draws a driver for each episode, and asks it for commands whenever the car is due."""

    def __init__(self, arena: Arena, car: int, instance: object = None) -> None:
        """``instance`` is a batched driver to use in place of the agent's own."""
        self._arena = arena
        self.state = state = arena.states[car]
        members = state.agent.members() if instance is None else [PoolMember(algorithm="policy")]
        self._members: list[_Member] = []
        lidars = []
        decision_steps = []
        for member in members:
            asked = np.zeros(arena.n, bool)
            rate = member.decision_rate or state.agent.action.decision_rate
            is_users = is_plugin(member.algorithm) or member.algorithm == PROCESS
            lidar = state.lidar.changed(member.lidar)
            view = arena.sensed[car].for_driver(lidar, rate, asked, raw_scans=is_users)
            driver: Driver
            if instance is None:
                driver = make_driver(member, view)
            else:
                driver = BatchedDriver(member, view, instance, f"{state.name}'s policy")
            stage = driver.stage(arena.commands[car]) if isinstance(driver, BatchedDriver) else None
            self._members.append(_Member(member, driver, asked, stage))
            lidars.append(arena.simulator.cars[car].lidars.index(view.lidar))
            decision_steps.append(view.decision_steps)
        self.drivers = [entry.driver for entry in self._members]
        self.decision_steps = np.array(decision_steps)
        self._lidars = np.array(lidars)
        self._absent = np.array([member.algorithm == "absent" for member in members])
        self._categorical = Categorical(f"{state.name} pool", [member.weight for member in members])
        self.chosen = np.zeros(arena.n, np.int64)
        """Each world's driver, or -1 where none is to be asked any more, as after a failure."""
        self._set_lidar_and_rate(np.arange(arena.n), self.chosen)

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"chosen": self.chosen}

    def _set_lidar_and_rate(self, ids: NDArray, chosen: NDArray) -> None:
        car = self.state.car
        self._arena.simulator.worlds.car["lidar"][ids, car] = self._lidars[chosen]
        self._arena.schedule.per_car["decision_steps"][ids, car] = self.decision_steps[chosen]

    def choose(self, ids: NDArray, seeds: NDArray) -> NDArray | bool:
        """Pick the drivers of new episodes. Returns whether the car is absent from each."""
        if len(self.drivers) == 1:
            self.chosen[ids] = 0
            return self._absent[0]
        chosen = self._categorical.draw(seeds)
        self.chosen[ids] = chosen
        self._set_lidar_and_rate(ids, chosen)
        return self._absent[chosen]

    def reset(self, ids: NDArray) -> None:
        if len(self.drivers) == 1:
            self.drivers[0].reset(ids)
            return
        chosen = self.chosen[ids]
        for index in np.unique(chosen).tolist():
            self.drivers[index].reset(ids[chosen == index])

    def _asking(self, index: int, active: NDArray) -> Stage:
        car = (self.state.due, self.state.contact, self.state.absent)
        arguments = (active, car, self.chosen, index, self._members[index].asked)
        return Stage(_ask, self._arena.everywhere, arguments)

    def compiled_steps(self, active: NDArray) -> list[Step]:
        """The decisions of the compiled drivers, made as soon as the car has scanned."""
        return [
            step
            for index, entry in enumerate(self._members)
            if entry.stage is not None
            for step in (self._asking(index, active), entry.stage)
        ]

    def asking_steps(self, active: NDArray) -> list[Step]:
        """The steps that find where each Python driver must decide. They precede ``act``."""
        return [self._asking(k, active) for k, entry in enumerate(self._members) if not entry.stage]

    def act(self) -> list[tuple[int, CallError, PoolMember]]:
        """Ask the drivers that are not compiled. Returns each world in which one failed."""
        requested = self._arena.commands[self.state.car]
        failures = []
        for member, driver, asked, stage in self._members:
            if stage is None:
                commands = requested.copy()
                for world, call_error in driver.act(asked, commands).items():
                    asked[world] = False
                    self.chosen[world] = -1
                    failures.append((world, call_error, member))
                np.copyto(requested, commands, where=asked[:, None])
        return failures

    def hand_back(self, commands: NDArray) -> None:
        """Undo an override for controllers, since a silent node keeps its own last command."""
        for index, driver in enumerate(self.drivers):
            if not isinstance(driver, BatchedDriver):
                own = (self.chosen == index)[:, None]
                np.copyto(self._arena.commands[self.state.car], commands, where=own)

    def gaps(self, ids: NDArray) -> NDArray:
        """(len(ids), 2): the edges of the gap last chosen. NaN for a driver that chooses none."""
        edges = np.full((len(ids), 2), np.nan)
        for index, driver in enumerate(self.drivers):
            if isinstance(driver, BatchedDriver) and driver.gap is not None:
                own = self.chosen[ids] == index
                edges[own] = driver.gap[ids[own]]
        return edges
