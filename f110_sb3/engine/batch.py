"""An arena with drivers in its cars: the batch that everything else steps, saves and forks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.state import attributes
from f110_sb3.engine.batched_driver import BatchedDriver
from f110_sb3.engine.driver_pool import DriverPool
from f110_sb3.errors import UserError
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.parts import Part
from f110_sb3.task.rules import RUNNING
from f110_sb3.task.snapshots import (
    Declared,
    Snapshot,
    Stateful,
    require_alike,
    restore_parts,
    snapshot_parts,
)

_WRONG_WAY = "arena/wrong_way"


class ControllerError(TypedDict):
    """How a controller failed in one episode."""

    car: str
    seconds: float
    message: str
    line: str | None


def describe_error(error: ControllerError, seed: int) -> str:
    place = f" ({error['line']})" if error["line"] else ""
    return f"{error['car']} in seed {seed} at {error['seconds']:.2f} s: {error['message']}{place}"


@dataclass(frozen=True)
class SavedBatch:
    """All that a batch remembers, as plain data."""

    arrays: Snapshot
    plugins: Mapping[str, object]
    """The attributes of each plug-in that does not declare its state."""
    decided: bool = True
    """Whether the compiled drivers had already chosen their next commands."""


class _Faults(Declared):
    def __init__(self, worlds: int) -> None:
        self.errors = np.full(worlds, None, object)

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"errors": self.errors}


class Batch:
    def __init__(self, arena: Arena, cars: Mapping[int, object]) -> None:
        """``cars`` maps each car to a batched driver, or to None for the scenario's own.

        The caller drives any others, by writing their commands into ``arena.commands``.
        """
        self.arena = arena
        self.pools = {car: DriverPool(arena, car, instance) for car, instance in cars.items()}
        pools = self.pools.values()
        faults = _Faults(arena.n)
        self.faults = faults.errors
        """(N,): the ``ControllerError`` that ended each world's episode, or None."""
        self._parts: dict[str, Stateful] = {"arena": arena, "faults": faults}
        for pool in pools:
            self._parts[f"{pool.state.name}/seat"] = pool
            for index, driver in enumerate(pool.drivers):
                self._parts[f"{pool.state.name}/driver_{index}"] = driver

        deciding = [step for pool in pools for step in pool.compiled_steps(arena.schedule.moved)]
        observing = arena.observing_steps()
        self._deciding = arena.pipeline(deciding)
        self._sensing = arena.pipeline([*observing, *deciding])
        self._ticking = arena.pipeline([*arena.tick_steps(), *observing, *deciding])
        self._live = np.zeros(arena.n, bool)
        asking = [step for pool in pools for step in pool.asking_steps(self._live)]
        self._asking = arena.pipeline(asking) if asking else None

        periods = {state.decision_steps for state in arena.states}
        periods.update(steps for pool in pools for steps in pool.decision_steps)
        self._in_lockstep = periods == {arena.scenario.environment.action_repeat}

    def reset(
        self,
        ids: NDArray,
        seeds: NDArray,
        poses: NDArray | None = None,
        without: Iterable[int] = (),
    ) -> None:
        """Start episodes, leaving out the cars ``without``. No driver remembers the old ones."""
        absent = np.zeros((len(ids), len(self.arena.states)), bool)
        for car, pool in self.pools.items():
            absent[:, car] = pool.choose(ids, seeds)
        for car in without:
            absent[:, car] = True
        self.arena.reset(ids, seeds, absent, poses)
        self.faults[ids] = None
        for pool in self.pools.values():
            pool.reset(ids)
        self._sensing.run(shared=False)

    def drive(self) -> None:
        """Have every seated car that is due put its command in ``arena.commands``."""
        if self._asking is None:
            return
        np.logical_and(self.arena.step_mask, self.arena.active, out=self._live)
        self._asking.run(shared=False)
        for pool in self.pools.values():
            state = pool.state
            for world, fault, member in pool.act():
                error = ControllerError(
                    car=state.name,
                    seconds=round(int(state.step[world]) * state.environment.timestep, 6),
                    message=fault.message,
                    line=fault.line,
                )
                if "raise" in (member.controller.on_error, state.agent.controller.on_error):
                    raise UserError(describe_error(error, int(state.seed[world])))
                if state.outcome[world] == RUNNING:
                    self.faults[world] = error
                    self.arena.episodes["aborted"][world] = 1

    def advance(self) -> None:
        """Play one tick on ``arena.commands``, in the worlds of ``arena.step_mask``."""
        self._ticking.run()

    def tick(self) -> None:
        self.drive()
        self.advance()

    def step(self, ego: int | None) -> None:
        """Play until the car ``pacer`` decides again, or for one control period."""
        self.drive()
        self._ticking.run()
        if self._in_lockstep:
            return
        arena = self.arena
        schedule = arena.schedule
        while True:
            if ego is None:
                arrived = schedule.clock % schedule.action_repeat == 0
            else:
                arrived = schedule.due[:, ego]
            np.logical_and(arena.active, ~arrived, out=arena.step_mask)
            if not arena.step_mask.any():
                break
            self.tick()
        arena.step_mask.fill(True)

    def _users_parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        for kind, owners in (("reward", self.arena.rewards), ("observation", self.arena.observers)):
            for car, owner in owners.items():
                parts |= {f"car_{car}/{kind}/{name}": part for name, part in owner.terms.items()}
        for name, driver in self._parts.items():
            if isinstance(driver, BatchedDriver):
                parts |= {name + suffix: part for suffix, part in driver.parts().items()}
        return {name: part for name, part in parts.items() if not part.trusted}

    def _unforkable(self) -> list[str]:
        names = [part.source for part in self._users_parts().values() if not part.declared]
        for pool in self.pools.values():
            if not all(d.forkable or isinstance(d, BatchedDriver) for d in pool.drivers):
                names.append(f"{pool.state.name}'s controller")
        return names

    @property
    def forkable(self) -> bool:
        """Whether a snapshot holds all that any world remembers."""
        return not self._unforkable()

    def snapshot(self, ids: NDArray) -> Snapshot:
        return snapshot_parts(self._parts, ids)

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        """Make the worlds ``ids`` continue as the snapshot's did. One row goes to them all."""
        if names := self._unforkable():
            raise UserError(
                f"a world cannot be forked, because the memory of {names[0]} is not declared. "
                "See state_arrays() and get_state() in docs/extending.md."
            )
        restore_parts(self._parts, ids, snapshot)

    def fork(self, source: int, ids: NDArray, fresh_noise: bool = False) -> None:
        """Copy one world into others. With ``fresh_noise``, each draws its own from here on."""
        self.restore(ids, self.snapshot(np.array([source])))
        if fresh_noise:
            self.refresh_noise(ids, ids)

    def refresh_noise(self, ids: NDArray, variants: NDArray) -> None:
        """Give these worlds other sensor and action noise: the same for the same variant number."""
        draws = streams.uniforms(self.arena.states[0].seed[ids], "fresh noise", variants)
        self.arena.simulator.seed_noise(ids, (draws * 2.0**53).astype(np.int64))

    def save(self) -> SavedBatch:
        undeclared = {name: part for name, part in self._users_parts().items() if not part.declared}
        plugins = {name: attributes.capture(part.instance) for name, part in undeclared.items()}
        return SavedBatch(self.snapshot(np.arange(self.arena.n)), plugins)

    def load(self, saved: SavedBatch) -> None:
        """Continue as the batch that was saved. State that is missing or unknown is an error."""
        parts = self._users_parts()
        arrays = saved.arrays
        if not any(name.startswith(_WRONG_WAY) for name in arrays):
            # Earlier releases did not save this. Under their rules it changes no reward.
            blank = snapshot_parts({_WRONG_WAY: self.arena.wrong_way}, np.arange(self.arena.n))
            arrays = arrays | {name: np.zeros_like(array) for name, array in blank.items()}
        require_alike(arrays, self.snapshot(np.arange(0)), self.arena.n)
        undeclared = {name for name, part in parts.items() if not part.declared}
        for name in (undeclared - saved.plugins.keys()) | (saved.plugins.keys() - parts.keys()):
            raise UserError(f"the saved batch and the scenario disagree about the plug-in {name}")
        restore_parts(self._parts, np.arange(self.arena.n), arrays)
        for name, tree in saved.plugins.items():
            attributes.restore(parts[name].instance, tree)
        if not saved.decided:
            self.arena.schedule.moved.fill(True)
            self._deciding.run()

    def close(self) -> None:
        for pool in self.pools.values():
            for driver in pool.drivers:
                driver.close()
