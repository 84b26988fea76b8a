"""The batch: many worlds with drivers in their cars. Everything else steps, saves and forks it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.controllers.channel import unpacked
from f110_sb3.controllers.state import attributes
from f110_sb3.engine.driver_pool import DriverPool
from f110_sb3.errors import UserError
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.driver import BatchedDriver, Driver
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

MOVE = np.dtype([("step", "i8"), ("steer", "f8"), ("speed", "f8"), ("factor", "f8")])
"""What a car commands from a physics step on, in place of what its driver decides.

NaN leaves that part to the driver. ``factor`` then scales the speed.
"""
Overrides = Mapping[int, NDArray]
"""For some cars, an (N,) array of MOVE."""
_WRONG_WAY = "arena/wrong_way"
_SIZES = ["rows", "columns", "nodes"]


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


class _Errors(Declared):
    def __init__(self, worlds: int) -> None:
        self.errors = np.full(worlds, None, object)

    def state_arrays(self) -> Mapping[str, NDArray]:
        return {"errors": self.errors}


class Batch:
    """Worlds that are stepped together. It never resets a world by itself.

    Read the worlds through ``states``, and change them only through the methods here. An argument
    named ``ids`` is an array of world numbers.

    Args:
        scenario: The task, the cars and their drivers.
        worlds: How many there are.
        external: The cars that the caller drives, by writing into ``commands``. They get
            observations and rewards.
        policies: For some cars, a batched driver to use in place of the scenario's.
        rewarded: Whether the other cars get rewards too.
        held_out: Whether to use the maps that are kept for evaluation.
    """

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        *,
        external: Sequence[int] = (),
        policies: Mapping[int, object] | None = None,
        rewarded: bool = False,
        held_out: bool = True,
    ) -> None:
        cars = range(len(scenario.agents))
        paid = cars if rewarded else external
        self.arena = arena = Arena(scenario, worlds, paid, external, held_out)
        self.scenario = scenario
        self.n = worlds
        self.roles = arena.roles
        self.states = arena.states
        """Each car's true state."""
        self.decoders = arena.decoders
        self.tracks = arena.simulator.tracks
        self.commands = arena.commands
        """(cars, N, 2): the steering angle and speed that each car takes when it is next due."""
        errors = _Errors(worlds)
        self.errors = errors.errors
        """(N,): the ``ControllerError`` that ended each world's episode, or None."""
        self._pools = {
            car: DriverPool(arena, car, (policies or {}).get(car))
            for car in cars
            if car not in external
        }
        pools = self._pools.values()

        # These names are in stored checkpoints, so they keep their spelling.
        self._parts: dict[str, Stateful] = {"arena": arena, "faults": errors}
        for pool in pools:
            self._parts[f"{pool.state.name}/seat"] = pool
            for index, driver in enumerate(pool.drivers):
                self._parts[f"{pool.state.name}/driver_{index}"] = driver

        # Compiled drivers decide at the end of a tick, while their scans are still in the cache.
        # The others are called from Python at the start of the next.
        moved = arena.schedule.moved
        deciding = {car: pool.compiled_steps(moved) for car, pool in self._pools.items()}
        after_moving = [*arena.observing_steps(), *(s for own in deciding.values() for s in own)]
        self._deciding = {car: arena.pipeline(steps) for car, steps in deciding.items()}
        self._sensing = arena.pipeline(after_moving)
        self._ticking = arena.pipeline([*arena.tick_steps(), *after_moving])
        self._live = np.zeros(worlds, bool)
        asking = [step for pool in pools for step in pool.asking_steps(self._live)]
        self._asking = arena.pipeline(asking) if asking else None

        periods = {state.decision_steps for state in self.states}
        periods.update(steps for pool in pools for steps in pool.decision_steps)
        self._in_lockstep = periods == {scenario.environment.action_repeat}

    # Playing

    def reset(
        self,
        ids: NDArray,
        seeds: NDArray,
        poses: NDArray | None = None,
        without: Iterable[int] = (),
        conditions: Mapping[str, NDArray] | None = None,
    ) -> None:
        """Start episodes. No driver remembers the old ones.

        Args:
            ids: The worlds to start.
            seeds: One for each of them.
            poses: (len(ids), cars, 3) exact starts, in place of drawn ones.
            without: The cars to leave off the track.
            conditions: Values to use in place of drawn ones, one for each world. A name is that of
                a range under `environment.randomize` or a car's `faults`. NaN keeps the draw.
        """
        absent = np.zeros((len(ids), len(self.states)), bool)
        for car, pool in self._pools.items():
            absent[:, car] = pool.choose(ids, seeds)
        for car in without:
            absent[:, car] = True
        self.arena.reset(ids, seeds, absent, poses, conditions)
        self.errors[ids] = None
        for pool in self._pools.values():
            pool.reset(ids)
        self._sensing.run(shared=False)

    def tick(
        self,
        mask: NDArray | None = None,
        overrides: Overrides | None = None,
        on_commands: Callable[[], None] | None = None,
    ) -> None:
        """Play up to the next moment at which a car decides or a control period ends.

        Args:
            mask: (N,) the worlds to play. By default all. A world that has ended stays as it is.
            overrides: Moves that replace some cars' commands, where those cars are due.
            on_commands: Called when ``commands`` are final, before the cars move.
        """
        step_mask = self.arena.step_mask
        if mask is not None:
            step_mask[:] = mask
        try:
            self.ask_drivers()
            decided = self._override(overrides) if overrides else {}
            if on_commands:
                on_commands()
            self._ticking.run()
            for car, commands in decided.items():
                self._pools[car].hand_back(commands)
        finally:
            if mask is not None:
                step_mask.fill(True)

    def step(self, ego: int | None) -> None:
        """Play until the car ``ego`` decides again. With None, play one control period."""
        if self._asking is not None:  # a tick, without the calls that a single env would notice
            self.ask_drivers()
        self._ticking.run()
        if self._in_lockstep:
            return
        schedule = self.arena.schedule
        while True:
            if ego is None:
                arrived = schedule.clock % schedule.action_repeat == 0
            else:
                arrived = schedule.due[:, ego]
            waiting = self.active & ~arrived
            if not waiting.any():
                return
            self.tick(waiting)

    def ask_drivers(self) -> None:
        """Call the Python drivers that are due, and put their answers in ``commands``.

        ``tick`` does this first. Call it directly only to see a decision without playing it.
        """
        if self._asking is None:
            return
        np.logical_and(self.arena.step_mask, self.active, out=self._live)
        self._asking.run(shared=False)
        for pool in self._pools.values():
            state = pool.state
            for world, call_error, member in pool.act():
                error = ControllerError(
                    car=state.name,
                    seconds=round(int(state.step[world]) * state.environment.timestep, 6),
                    message=call_error.message,
                    line=call_error.line,
                )
                if "raise" in (member.controller.on_error, state.agent.controller.on_error):
                    raise UserError(describe_error(error, int(state.seed[world])))
                if state.outcome[world] == RUNNING:
                    self.errors[world] = error
                    self.arena.episodes["aborted"][world] = 1

    def _override(self, overrides: Overrides) -> dict[int, NDArray]:
        """Returns the commands that were replaced."""
        decided = {car: self.commands[car].copy() for car in overrides}
        live = self.arena.step_mask & self.active
        for car, move in overrides.items():
            steer, speed = self.commands[car].T
            due = self.states[car].due & live
            np.copyto(steer, move["steer"], where=due & ~np.isnan(move["steer"]))
            np.copyto(speed, move["speed"], where=due & ~np.isnan(move["speed"]))
            np.multiply(speed, move["factor"], out=speed, where=due)
        return decided

    def close(self) -> None:
        """End the controllers' processes."""
        for pool in self._pools.values():
            for driver in pool.drivers:
                driver.close()

    # Intervening

    @property
    def active(self) -> NDArray:
        """(N,): the worlds that a tick would move."""
        return self.arena.active

    @property
    def aborted(self) -> NDArray:
        """(N,): the worlds whose episode a controller's error has ended."""
        return self.arena.episodes["aborted"] != 0

    def steps_in(self, seconds: float) -> int:
        return self.arena.steps_in(seconds)

    def play_until(self, ids: NDArray, steps: NDArray | int) -> None:
        """Move the end of these episodes to a physics step. An outcome already given stands."""
        self.arena.episodes["deadline"][ids] = steps

    def stop_by(self, ids: NDArray, steps: NDArray | int) -> None:
        """As ``play_until``, but no episode becomes longer."""
        self.play_until(ids, np.minimum(self.arena.episodes["deadline"][ids], steps))

    def play_on(self, ids: NDArray, seconds: float) -> None:
        """As ``play_until``, for this much longer than now."""
        self.play_until(ids, self.states[0].step[ids] + self.steps_in(seconds))

    def remove_car(self, ids: NDArray, car: int) -> None:
        """Take a car off the track for the rest of these episodes."""
        self.arena.simulator.worlds.car["absent"][ids, car] = True

    def remove_driver(self, ids: NDArray, car: int) -> None:
        """Stop calling a car's driver in these episodes. Overrides must then drive the car."""
        self._pools[car].chosen[ids] = -1

    def refresh_noise(self, ids: NDArray, variants: NDArray) -> None:
        """Give these worlds other sensor and action noise: the same for the same variant number."""
        draws = streams.uniforms(self.states[0].seed[ids], "fresh noise", variants)
        self.arena.simulator.seed_noise(ids, (draws * 2.0**53).astype(np.int64))

    def mirror_scans(self, car: int) -> None:
        """Swap left and right in a car's scan, in the worlds where it is about to decide."""
        deciding = self.states[car].due & self.active
        self.arena.simulator.mirror_scans(np.flatnonzero(deciding), car)
        self._decide_again([car], deciding)

    def _decide_again(self, cars: Iterable[int], mask: NDArray | bool) -> None:
        self.arena.schedule.moved[:] = mask
        for car in cars:
            self._deciding[car].run()

    # Asking about drivers and the track

    def drivers(self, car: int) -> list[Driver]:
        """The drivers of a car: one, the members of its pool, or none if the caller drives it."""
        return self._pools[car].drivers if car in self._pools else []

    def has_driver(self, car: int) -> NDArray:
        """(N,): whether the car's driver is still called. One that has failed is not."""
        return self._pools[car].chosen >= 0

    def shortest_decision_steps(self, car: int) -> float:
        """The physics steps between two decisions of the car's quickest driver."""
        return float(self._pools[car].decision_steps.min())

    def gaps(self, ids: NDArray) -> NDArray:
        """(len(ids), cars, 2): the edges of the gap that a built-in driver chose, or else NaN."""
        edges = np.full((len(ids), len(self.states), 2), np.nan)
        for car, pool in self._pools.items():
            edges[:, car] = pool.gaps(ids)
        return edges

    def scan(self, world: int, car: int) -> NDArray:
        """A copy of the car's latest scan, as a user's controller gets it."""
        return self.arena.simulator.scan_of(world, car)

    def wall_margin(self, ids: NDArray, car: int, most: NDArray | float) -> NDArray:
        """The distance from the car's body to the nearest wall or box, or ``most`` if less."""
        return self.arena.simulator.room(ids, car, most, ahead=False)

    def room_ahead(self, ids: NDArray, car: int, most: NDArray | float) -> NDArray:
        """How far the car could go straight on before a wall or box, or ``most`` if less."""
        return self.arena.simulator.room(ids, car, most, ahead=True)

    def centerline_ahead(self, ids: NDArray, car: int, metres: NDArray) -> tuple[NDArray, NDArray]:
        """The centerline's point and unit direction ``metres`` ahead of a car, each as x + iy.

        Every one of these worlds must have a centerline.
        """
        return self.arena.simulator.centerline_ahead(ids, car, metres)

    # Forking and saving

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

    def save(self) -> SavedBatch:
        """Every world, for a checkpoint. Unlike a snapshot, this includes undeclared plug-ins."""
        undeclared = {name: part for name, part in self._users_parts().items() if not part.declared}
        plugins = {name: attributes.capture(part.instance) for name, part in undeclared.items()}
        arrays = self.snapshot(np.arange(self.n))
        as_plain_data = np.frompyfunc(unpacked, 1, 1)
        arrays |= {name: as_plain_data(rows) for name, rows in arrays.items() if rows.dtype == "O"}
        return SavedBatch(arrays, plugins)

    def load(self, saved: SavedBatch) -> None:
        """Continue as the batch that was saved. State that is missing or unknown is an error."""
        ids, arrays = np.arange(self.n), saved.arrays
        if not any(name.startswith(_WRONG_WAY) for name in arrays):
            # Earlier releases did not save this. Under their rules it changes no reward.
            blank = snapshot_parts({_WRONG_WAY: self.arena.wrong_way}, ids)
            arrays = arrays | {name: np.zeros_like(array) for name, array in blank.items()}
        require_alike(arrays, self.snapshot(np.arange(0)), self.n)
        parts = self._users_parts()
        undeclared = {name for name, part in parts.items() if not part.declared}
        for name in (undeclared - saved.plugins.keys()) | (saved.plugins.keys() - parts.keys()):
            raise UserError(f"the saved batch and the scenario disagree about the plug-in {name}")
        restore_parts(self._parts, ids, arrays)
        for name, tree in saved.plugins.items():
            attributes.restore(parts[name].instance, tree)
        if not saved.decided:
            self._decide_again(self._pools, True)

    def track_sizes(self) -> list[list[int]]:
        """The rows, columns and centerline nodes of each track, into which saved worlds index."""
        return [[*sizes] for sizes in self.arena.simulator.atlas.maps[_SIZES].tolist()]

    def _users_parts(self) -> dict[str, Part]:
        """The plug-ins among the reward terms, the observation terms and the batched drivers."""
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
        for pool in self._pools.values():
            if not all(d.forkable or isinstance(d, BatchedDriver) for d in pool.drivers):
                names.append(f"{pool.state.name}'s controller")
        return names
