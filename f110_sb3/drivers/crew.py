"""Putting drivers in cars: pools, parameters drawn for each episode, and one-car controllers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.lookup import arguments, blame, is_plugin
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.drivers.reactive import FollowTheGap
from f110_sb3.drivers.table import Pool, find_driver, is_batched, is_zip
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.parts import Part, checked, construct
from f110_sb3.task.state import State


def _draw(member: PoolMember, state: State, ids: NDArray) -> dict[str, NDArray]:
    seeds = state.seed[ids]
    return {
        name: streams.between(seeds, f"{state.name} {name}", bounds)
        for name, bounds in member.randomize.items()
    }


class _Batched:
    """A driver with ``act(state)``. A drawn parameter becomes an (N,) attribute of it."""

    def __init__(self, member: PoolMember, state: State, instance: Any, source: str) -> None:
        self.member, self.state = member, state
        self.part = Part(instance, source, not is_plugin(member.algorithm), state)
        with blame(source):
            for name in member.randomize:
                if np.ndim(getattr(instance, name)) == 0:
                    setattr(instance, name, np.full(state.n, float(getattr(instance, name))))

    def reset(self, ids: NDArray) -> None:
        if self.member.randomize:
            for name, values in _draw(self.member, self.state, ids).items():
                getattr(self.part.instance, name)[ids] = values
        self.part.reset(ids)

    def act(self, wanted: NDArray | None) -> NDArray:
        return self.part.call(self.part.instance.act, (self.state.n, 2), self.state)


class _OneByOne:
    """A controller ``(scan, speed) -> (steer, speed)``. Each episode gets a new one."""

    def __init__(
        self, member: PoolMember, state: State, part: Callable[..., Any], source: str
    ) -> None:
        self.member, self.state, self.source, self.part = member, state, source, part
        self.controllers: list[Any] = [None] * state.n

    def reset(self, ids: NDArray) -> None:
        drawn = _draw(self.member, self.state, ids)
        with blame(self.source):
            for n, world in enumerate(ids):
                params = self.member.params | {name: values[n] for name, values in drawn.items()}
                self.controllers[world] = construct(self.part, params, skip=2)
                if hasattr(self.controllers[world], "setup"):
                    self.controllers[world].setup(self.state)

    def act(self, wanted: NDArray | None) -> NDArray:
        state, out = self.state, np.zeros((self.state.n, 2))
        scans, speeds = state.scan.astype(float), state.speed.tolist()  # theirs to change
        with blame(self.source):
            for i in np.flatnonzero(state.due if wanted is None else state.due & wanted):
                control = getattr(self.controllers[i], "act", self.controllers[i])
                out[i] = checked(control(scans[i], speeds[i]), (2,), self.source)
        return out


def _hire(member: PoolMember, state: State) -> _Batched | _OneByOne:
    source, driver = f"{state.name}'s driver '{member.algorithm}'", find_driver(member.algorithm)
    if not is_batched(driver):
        return _OneByOne(member, state, driver, source)
    with blame(source):
        if is_zip(member.algorithm):
            instance = driver(member.algorithm, **arguments(driver, member.params, skip=1))
        else:
            instance = construct(driver, member.params)
    return _Batched(member, state, instance, source)


class Seat:
    """Whoever drives one car: a pool of drivers, most often of one."""

    def __init__(self, state: State, instance: Any = None) -> None:
        """``instance`` is a batched driver to use in place of the agent's own."""
        agent, self.state = state.agent, state
        self.drivers: list[_Batched | _OneByOne]
        if instance is not None:
            members = [PoolMember(algorithm="policy")]
            self.drivers = [_Batched(members[0], state, instance, f"{state.name}'s policy")]
        else:
            own = PoolMember(
                algorithm=agent.algorithm, params=agent.params, randomize=agent.randomize
            )
            members = construct(Pool, agent.params).members if agent.algorithm == "pool" else [own]
            self.drivers = [_hire(member, state) for member in members]
        weights = np.array([member.weight for member in members])
        self._thresholds = np.cumsum(weights / weights.sum())[:-1]
        self._absent = np.array([member.algorithm == "absent" for member in members])
        self.chosen = np.zeros(state.n, int)

    def choose(self, ids: NDArray, seeds: NDArray) -> NDArray:
        """Pick the drivers of new episodes. Returns whether the car is absent from each."""
        if len(self.drivers) > 1:
            draws = streams.uniforms(seeds, f"{self.state.name} pool")
            self.chosen[ids] = np.searchsorted(self._thresholds, draws, side="right")
        return self._absent[self.chosen[ids]]

    def reset(self, ids: NDArray) -> None:
        for driver in self.drivers:
            driver.reset(ids)

    def act(self) -> NDArray:
        if len(self.drivers) == 1:
            return self.drivers[0].act(None)
        out = np.zeros((self.state.n, 2))
        for index, driver in enumerate(self.drivers):
            if (wanted := self.chosen == index).any():
                out[wanted] = driver.act(wanted)[wanted]
        return out

    def gap(self, world: int) -> NDArray | None:
        """The gap that the driver last chose, if it is one that chooses gaps."""
        driver = self.drivers[self.chosen[world]]
        instance = driver.part.instance if isinstance(driver, _Batched) else None
        return instance.gap[world].copy() if isinstance(instance, FollowTheGap) else None


class Crew:
    """The drivers of all the cars that the caller does not drive itself."""

    def __init__(self, arena: Arena, cars: Mapping[int, Any]) -> None:
        """``cars`` maps each car to a batched driver, or to None for the scenario's own."""
        self.arena = arena
        self.seats = {car: Seat(arena.states[car], driver) for car, driver in cars.items()}

    def reset(self, ids: NDArray, seeds: NDArray, poses: NDArray | None = None) -> None:
        """Start new episodes in the arena, and clear the drivers' memories of the old ones."""
        absent = np.zeros((len(ids), len(self.arena.states)), bool)
        for car, seat in self.seats.items():
            absent[:, car] = seat.choose(ids, seeds)
        self.arena.reset(ids, seeds, absent, poses)
        for seat in self.seats.values():
            seat.reset(ids)

    def drive(self) -> None:
        for car, seat in self.seats.items():
            self.arena.command(car, seat.act())
