"""The ``Driver`` of a controller that drives one car, with a separate copy of it in each world."""

import collections
import math
import statistics
import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.controllers import faults
from f110_sb3.controllers.sandbox.log import open_log
from f110_sb3.controllers.spec import (
    ControllerSpec,
    EpisodeState,
    Observations,
    Replies,
    Runner,
    start_of,
)
from f110_sb3.controllers.state.attributes import warn_of_loss
from f110_sb3.errors import UserError, warn
from f110_sb3.task.driver import Fault, drawn_parameters
from f110_sb3.task.snapshots import Snapshot
from f110_sb3.task.state import State

_FIRST_TRIES = 3
"""A controller that fails its first call in this many episodes may be unable to drive at all."""
_FAR_AWAY = 1e4
"""m. Where a controller is told that an absent car is."""
_TIMED_BATCHES = 200


class ControllerDriver:
    """Starts and restores are noted, and carried out at a world's next call, if it has one."""

    def __init__(
        self, member: PoolMember, state: State, spec: ControllerSpec, runner: Runner
    ) -> None:
        self.spec = spec
        self.calls = 0
        self.calls_past_lock = 0
        """Those that asked for over twice the steering angle that the car has."""
        self._member = member
        self._state = state
        self._runner = runner
        self._source = f"{state.name}'s controller '{member.algorithm}'"
        self._origins: list[EpisodeState | None] = [None] * state.n
        """Where each world's controller last was known to be."""
        self._unsent: set[int] = set()
        self._moved: set[int] = set()
        """The worlds whose controllers have been called since."""
        self.forkable = spec.controller.interface != "process"
        """It turns false when a snapshot meets something that cannot be saved."""
        self._has_driven = False
        self._costs: collections.deque[float] = collections.deque(maxlen=_TIMED_BATCHES)
        self._log = open_log(spec.log)
        self._log_size: int | None = self._log.size()
        self._sees_others = spec.controller.interface in ("gym", "ros2")
        cars = range(state.car_states.shape[1])
        self._cars = [state.car, *(car for car in cars if car != state.car and self._sees_others)]
        self._beams = [state.scenario.lidar(name).beams for name in state.scenario.agents]
        lines = [track.centerline for track in state.tracks]
        self._lengths = np.array([line.length if line else np.inf for line in lines])

    @property
    def call_seconds(self) -> float | None:
        """The usual cost of a call, lately."""
        return statistics.median(self._costs) if self._costs else None

    def reset(self, ids: NDArray) -> None:
        state = self._state
        seeds = state.seed[ids]
        drawn = drawn_parameters(self._member, state, ids)
        starts = zip(ids.tolist(), seeds.tolist(), state.map[ids].tolist(), strict=True)
        for row, (world, seed, track) in enumerate(starts):
            own = {name: float(values[row]) for name, values in drawn.items()}
            self._origins[world] = EpisodeState(seed=seed, map=track, drawn=own)
        self._note(ids)

    def _note(self, ids: NDArray) -> None:
        worlds = ids.tolist()
        self._unsent.update(worlds)
        self._moved.difference_update(worlds)

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, Fault]:
        worlds = asked.nonzero()[0]
        if not len(worlds):
            return {}
        observations = self._sense(worlds)
        replies = self._ask(observations) if self._has_driven else self._ask_first(observations)
        radians = math.radians(1) if self.spec.controller.steer_unit == "deg" else 1.0
        for world, (steer, speed) in replies.commands.items():
            commands[world, 0] = steer * radians
            commands[world, 1] = speed
            self.calls_past_lock += abs(steer * radians) > 2 * self.spec.sensors.high[0]
        if self._log_size is not None and self._log.size() != self._log_size:
            self._log_size = None
            warn(f"what {self._state.name}'s controller prints goes to {self.spec.log}")
        return replies.faults

    def _sense(self, worlds: NDArray) -> Observations:
        state = self._state
        cars = state.car_states[worlds][:, self._cars]
        scans = [state.scan[worlds]]
        for column, car in enumerate(self._cars[1:], 1):
            cars[state.absences[worlds, car] != 0, column, :2] = _FAR_AWAY
            scans.append(state.scans[worlds, car, : self._beams[car]])
        times = state.step[worlds] * state.environment.timestep
        laps = state.progress[worlds] / self._lengths[state.map[worlds]]
        return Observations(worlds, scans, cars, times, laps)

    def _ask(self, observations: Observations) -> Replies:
        worlds = observations.worlds.tolist()
        origins = {}
        for world in self._unsent.intersection(worlds):
            origin = self._origins[world]
            assert origin is not None, "a world is reset before it is driven"
            origins[world] = origin
            self._lose(origin.get("lost", []))
        self._unsent.difference_update(origins)
        self._moved.update(worlds)
        replies = self._runner.act(origins, observations)
        self._lose(replies.lost)
        for world in replies.faults:
            self._start_again(world)
        self.calls += len(worlds)
        if not replies.faults:
            self._costs.append(replies.seconds / len(worlds))
        return replies

    def _start_again(self, world: int) -> None:
        """A controller that has failed is gone. Its episode has ended, so none will be missed."""
        origin = self._origins[world]
        self._origins[world] = origin and start_of(origin)
        self._note(np.array([world]))

    def _ask_first(self, observations: Observations) -> Replies:
        """One world at a time until it answers, so that a controller that never does ends soon."""
        replies = Replies()
        tried = 0
        enough = time.monotonic() + self.spec.time_limit
        for tried in range(1, min(len(observations), _FIRST_TRIES) + 1):
            replies.add(self._ask(observations.rows(slice(tried - 1, tried))))
            if len(replies.faults) < tried or time.monotonic() > enough:
                break
        if len(replies.faults) == tried and not self._drives_a_corridor(
            observations.rows(slice(1))
        ):
            fault = next(iter(replies.faults.values()))
            raise UserError(f"{self._source} cannot drive: it {faults.describe(fault)}")
        self._has_driven = True
        if tried < len(observations):
            replies.add(self._ask(observations.rows(slice(tried, None))))
        return replies

    def _drives_a_corridor(self, observations: Observations) -> bool:
        """Whether it answers in an empty corridor, so that it was the starts that it failed on."""
        rig = self.spec.sensors
        sines = np.abs(np.sin(np.linspace(-rig.fov / 2, rig.fov / 2, rig.beams)))
        scan = (1 / np.maximum(sines, 1 / rig.range)).astype(np.float32)
        corridor = replace(observations, scans=[scan[None], *observations.scans[1:]])
        world = int(observations.worlds[0])
        origin = self._origins[world]
        assert origin is not None
        other = EpisodeState(seed=origin["seed"] + 1, map=origin["map"], drawn=origin["drawn"])
        return not self._runner.act({world: other}, corridor).faults

    def _lose(self, lost: list[str]) -> None:
        for what in lost:
            self.forkable = False
            if self.spec.controller.interface == "process":
                warn(
                    f"{self._source}: {what} cannot be saved. In an episode that is resumed or "
                    "forked, the program starts afresh."
                )
            else:
                warn_of_loss(self._source, what)

    def snapshot(self, ids: NDArray) -> Snapshot:
        worlds = ids.tolist()
        if moved := sorted(self._moved.intersection(worlds)):
            for world, origin in self._runner.capture(moved).items():
                self._origins[world] = origin
                if self.spec.controller.interface != "process":
                    self._lose(origin.get("lost", []))
            self._moved.difference_update(moved)
        rows = np.empty(len(worlds), object)
        rows[:] = [self._origins[world] for world in worlds]
        return {"controller": rows}

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        rows = np.broadcast_to(snapshot["controller"], len(ids)).tolist()
        for world, row in zip(ids.tolist(), rows, strict=True):
            if row is not None and "seed" not in row:  # release 64756e8 saved attributes alone
                self.reset(np.array([world]))
                row = self._origins[world] | row
            self._origins[world] = row
        self._note(ids)

    def close(self) -> None:
        self._runner.close()
