"""The ``Driver`` for a user's controller of one car."""

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.controllers import call_errors, journal, verification
from f110_sb3.controllers.debugging import CallNote, debug_options
from f110_sb3.controllers.loading.building import placeholders_in
from f110_sb3.controllers.ros import report
from f110_sb3.controllers.sandbox.sandbox import open_log
from f110_sb3.controllers.spec import (
    ControllerSpec,
    EpisodeState,
    Observations,
    Replies,
    start_of,
)
from f110_sb3.controllers.state.attributes import warn_of_loss
from f110_sb3.controllers.verification import RunMode, Verification
from f110_sb3.errors import CallError, UserError, warn
from f110_sb3.task.driver import drawn_parameters
from f110_sb3.task.snapshots import Snapshot
from f110_sb3.task.state import State

_FIRST_TRIES = 3
"""A controller that fails its first call in this many episodes may be unable to drive at all."""
_FAR_AWAY = 1e4
"""m. Where a controller is told that an absent car is."""
_TIMED_BATCHES = 200
_JOURNAL_RANGES = 25_000_000
"""A journal that holds more lidar readings than this is replaced by snapshots."""


class ControllerDriver:
    """Drives one car with a user's controller, one instance per world.

    ``reset`` and ``restore`` take effect at that world's next ``act``.
    """

    def __init__(
        self,
        member: PoolMember,
        state: State,
        spec: ControllerSpec,
        modes: Sequence[RunMode],
        verify: Callable[[list[EpisodeState], Observations], Verification | None] | None = None,
    ) -> None:
        """
        Args:
            member: The controller's settings in the scenario.
            state: The car's view of the batch.
            spec: How to build and call the controller.
            modes: The ways to run it. The first is used, unless ``verify`` chooses another.
            verify: Checks the modes, given the starts and the first inputs of some episodes.
        """
        self.spec = spec
        self.calls = 0
        self.calls_past_lock = 0
        """Those that asked for over twice the steering angle that the car has."""
        self.forkable = True
        """It turns false only for a controller with ``setup(state)`` that cannot be copied."""
        self.repeats = True
        """False if two fresh processes were seen to answer the same inputs differently."""
        self._member = member
        self._state = state
        self._modes = modes
        self._verify = verify
        self._mode = modes[0]
        self._runner = self._mode.runner(spec)
        self._name = f"{state.name}'s controller '{member.algorithm}'"
        self._journal = journal.Journal(state.n)
        self._journal_limit = _JOURNAL_RANGES // spec.sensors.beams
        self._unsent: set[int] = set()
        """The worlds whose state the runner has yet to be given."""
        self._has_driven = False
        self._said: set[str] = set()
        self._notes = debug_options().notes
        self._costs: collections.deque[float] = collections.deque(maxlen=_TIMED_BATCHES)
        self._log = open_log(spec.log)
        self._log_size: int | None = self._log.size()
        sees_others = spec.controller.interface in ("gym", "ros2")
        sees_others |= "opponent_poses" in placeholders_in(spec.controller)
        cars = range(state.car_states.shape[1])
        self._cars = [state.car, *(car for car in cars if car != state.car and sees_others)]
        self._beams = [state.scenario.lidar(name).beams for name in state.scenario.agents]
        lines = [track.centerline for track in state.tracks]
        self._lengths = np.array([line.length if line else np.inf for line in lines])

    @property
    def call_seconds(self) -> float | None:
        """The usual cost of a call, lately."""
        return statistics.median(self._costs) if self._costs else None

    def reset(self, ids: NDArray) -> None:
        state = self._state
        drawn = drawn_parameters(self._member, state, ids)
        starts = zip(ids.tolist(), state.seed[ids].tolist(), state.map[ids].tolist(), strict=True)
        for row, (world, seed, track) in enumerate(starts):
            own = {name: float(values[row]) for name, values in drawn.items()}
            self._move_to(world, EpisodeState(seed=seed, map=track, drawn=own))

    def _move_to(self, world: int, state: EpisodeState | None) -> None:
        self._journal.begin(world, state)
        self._unsent.add(world)

    def _state_of(self, world: int) -> EpisodeState:
        state = self._journal.state(world)
        assert state is not None, "a world is reset before it is driven"
        return state

    def act(self, asked: NDArray, commands: NDArray) -> dict[int, CallError]:
        worlds = asked.nonzero()[0]
        if not len(worlds):
            return {}
        observations = self._observe(worlds)
        replies = self._call(observations) if self._has_driven else self._call_first(observations)
        radians = math.radians(1) if self.spec.controller.steer_unit == "deg" else 1.0
        for world, (steer, speed) in replies.commands.items():
            commands[world, 0] = steer * radians
            commands[world, 1] = speed
            self.calls_past_lock += abs(steer * radians) > 2 * self.spec.sensors.high[0]
        if self._notes is not None:
            self._notes += (CallNote(self.spec.car, *note) for note in replies.notes)
        if self._log_size is not None and self._log.size() != self._log_size:
            self._log_size = None
            warn(f"what {self._state.name}'s controller prints goes to {self.spec.log}")
        if self._journal.length > self._journal_limit:
            self.snapshot(np.arange(self._state.n))
        return replies.errors

    def _observe(self, worlds: NDArray) -> Observations:
        state = self._state
        cars = state.car_states[worlds][:, self._cars]
        scans = [state.scan[worlds]]
        for column, car in enumerate(self._cars[1:], 1):
            cars[state.absences[worlds, car] != 0, column, :2] = _FAR_AWAY
            scans.append(state.scans[worlds, car, : self._beams[car]])
        times = state.step[worlds] * state.environment.timestep
        laps = state.progress[worlds] / self._lengths[state.map[worlds]]
        return Observations(worlds, scans, cars, times, laps)

    def _call(self, observations: Observations) -> Replies:
        """Call each world's controller once, catching up first with any whose worker has died."""
        replies = self._send(observations)
        while interrupted := replies.interrupted:
            replies.interrupted = []
            self._unsent.update(interrupted)
            replies.add(self._send(observations.rows(np.isin(observations.worlds, interrupted))))
        self._journal.record(observations)
        self._warn_of_losses(replies.lost)
        for world in replies.errors:  # its episode has ended, and its controller is gone
            base = self._journal.base(world)
            self._move_to(world, base and start_of(base))
        self.calls += len(observations)
        return replies

    def _send(self, observations: Observations) -> Replies:
        states = {}
        earlier: list[Observations] = []
        for world in sorted(self._unsent.intersection(observations.worlds.tolist())):
            states[world], inputs = journal.split(self._state_of(world), world)
            earlier += inputs
            self._warn_of_losses(states[world].get("lost", []))
        self._unsent.difference_update(states)
        calls = Observations.joined([*earlier, observations]) if earlier else observations
        replies = self._runner.act(states, calls)
        if not replies.errors and not replies.interrupted:
            self._costs.append(replies.seconds / len(calls))
        return replies

    def _call_first(self, observations: Observations) -> Replies:
        """One world at a time until it answers, so that a controller that never does ends soon."""
        self._choose_mode(observations)
        replies = Replies()
        tried = 0
        for tried in range(1, min(len(observations), _FIRST_TRIES) + 1):
            replies.add(self._call(observations.rows(slice(tried - 1, tried))))
            has_hung = any(map(call_errors.is_hang, replies.errors.values()))
            if len(replies.errors) < tried or has_hung:
                break
        if len(replies.errors) == tried and not self._drives_a_corridor(observations):
            error = next(iter(replies.errors.values()))
            message = f"{self._name} cannot drive: it {call_errors.describe(error)}"
            is_about_shapes = error.message.startswith(("raised IndexError", "raised ValueError"))
            if is_about_shapes and (advice := report.layout_advice(self.spec)):
                message = f"{message}. {advice}"
            raise UserError(message)
        self._has_driven = True
        if tried < len(observations):
            replies.add(self._call(observations.rows(slice(tried, None))))
        return replies

    def _choose_mode(self, observations: Observations) -> None:
        if self._verify is None:
            return
        states = [self._state_of(world) for world in observations.worlds.tolist()]
        verdict = self._verify(states, observations)
        if verdict is None:  # nothing could be checked, so nothing is copied
            mode = next(mode for mode in self._modes if not mode.copies)
        else:
            mode = self._modes[verdict.mode]
            self.repeats = verdict.repeats
            if not verdict.repeats:
                self._say(f"{self._name} does not repeat: {verification.WHY_IT_DIFFERS}")
            elif mode.notice:
                self._say(f"{self._name} {mode.notice}")
        if mode is not self._mode:
            self._runner.close()
            self._mode = mode
            self._runner = mode.runner(self.spec)

    def _drives_a_corridor(self, observations: Observations) -> bool:
        """Whether it answers in an empty corridor, so that it was the starts that it failed on."""
        sensors = self.spec.sensors
        sines = np.abs(np.sin(np.linspace(-sensors.fov / 2, sensors.fov / 2, sensors.beams)))
        scan = (1 / np.maximum(sines, 1 / sensors.range)).astype(np.float32)
        first = observations.rows(slice(1))
        corridor = replace(first, scans=[scan[None], *first.scans[1:]])
        world = int(first.worlds[0])
        other = start_of(self._state_of(world))
        other["seed"] += 1
        return not self._runner.act({world: other}, corridor).errors

    def _say(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            warn(notice)

    def _warn_of_losses(self, lost: list[str]) -> None:
        """For a memory that is used although it is not complete, such as one of release 0.2.0."""
        for what in lost:
            warn_of_loss(self._name, what)

    def snapshot(self, ids: NDArray) -> Snapshot:
        worlds = ids.tolist()
        moved = [w for w in dict.fromkeys(worlds) if self._journal.has_moved(w)]
        captured = self._runner.capture(moved) if moved and self._mode.copies else {}
        for world, state in captured.items():
            if "memory" in state:
                self._journal.begin(world, state)
                self._warn_of_losses(state["lost"])
                self.forkable &= not state["lost"]
            elif state.get("lost") and not self._said:
                self._say(
                    f"{self._name}: {state['lost'][0]} cannot be copied. So a forked or resumed "
                    "episode builds the controller afresh and replays its inputs, which is exact "
                    "but slower. Methods get_state() and set_state(state) avoid that."
                )
        rows = np.empty(len(worlds), object)
        rows[:] = [self._journal.state(world) for world in worlds]
        return {"controller": rows}

    def restore(self, ids: NDArray, snapshot: Snapshot) -> None:
        rows = np.broadcast_to(snapshot["controller"], len(ids)).tolist()
        for world, row in zip(ids.tolist(), rows, strict=True):
            if row is not None and "seed" not in row:  # release 64756e8 saved attributes alone
                self.reset(np.array([world]))
                row = self._state_of(world) | row
            if row is not self._journal.base(world) or self._journal.has_moved(world):
                self._move_to(world, row)

    def inspect_built(self, function: Callable[[Any, ControllerSpec], Any], world: int = 0) -> Any:
        """Run ``function(built, spec)`` where a world's controller is. It must return plain data.

        Returns None if that world has no controller, because it has not driven or has failed.
        """
        return self._runner.apply(world, function)

    def close(self) -> None:
        self._runner.close()
