"""Running a Python controller's episodes in this process."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from f110_sb3.controllers import faults
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.adapters import Built, adapter_for
from f110_sb3.controllers.loading.inspection import Inspection, inspect_controller
from f110_sb3.controllers.runners.episode import Episode
from f110_sb3.controllers.sandbox.log import open_log
from f110_sb3.controllers.sandbox.patches import ProcessPatches
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, WORLD, CallTimeout
from f110_sb3.controllers.spec import (
    ControllerSpec,
    EpisodeState,
    Observations,
    Reading,
    Replies,
    start_of,
)
from f110_sb3.controllers.state.capturing import Tree

_SLOW_CONSTRUCTION = 0.001
"""s. A controller that takes longer is built once, if later episodes can start from a copy."""
_FIRST_CALL_GRACE = 10
"""The first call may load and compile things, so it gets this many time limits."""
_HANGS_SEEN, _SHORT_LIMIT, _SHORT_MARGIN = 3, 0.2, 50
"""After so many hangs, the default limit falls to this, or to so many times the slowest call."""


@dataclass(frozen=True)
class _Opening:
    """What importing and constructing the controller comes to, on one map."""

    is_random: bool
    kept: set[str]
    memory: dict[str, Tree] | None
    """Present where every episode can start from it."""


def takes_state(inspection: Inspection) -> bool:
    """Whether it is given the live batch through ``setup(state)``."""
    controller = inspection.controller
    called = any("setup" in call for call in controller.calls)
    return controller.interface == "scan" and hasattr(inspection.target, "setup") and not called


class Local:
    def __init__(self, spec: ControllerSpec, state: object | None = None) -> None:
        """``state`` is for a controller that has ``setup(state)``."""
        inspection = inspect_controller(spec.algorithm, spec.controller)
        self._spec = spec
        self._state = state
        self._adapter = adapter_for(spec, inspection)
        self._surroundings = ProcessPatches(inspection.project, open_log(spec.log))
        written = [spec.params, spec.controller.model_dump()]
        self._is_given_seed = "seed" in building.placeholders_in(written)
        self._episodes: dict[int, Episode] = {}
        self._openings: dict[int, _Opening] = {}
        self._limit = _FIRST_CALL_GRACE * spec.time_limit
        self._slowest = 0.0
        self._calls = 0
        self._hangs = 0

    def rehearse(self, origin: EpisodeState) -> Built:
        """Build a controller that drives no episode. Its errors are raised."""
        with self._surroundings:
            return Episode(self._spec, self._surroundings, origin).build(self._adapter, None)

    def warm_up(self, origin: EpisodeState) -> None:
        """Load the libraries that it uses, so that the first episode meets what later ones do."""
        WATCHDOG.board[WORLD] = -1
        with contextlib.suppress(Exception, SystemExit):  # the episode itself will report it
            self.rehearse(origin)

    def act(self, origins: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        replies = Replies()
        waiting = dict(origins)
        with self._surroundings:
            for world, reading in zip(
                observations.worlds.tolist(), observations.readings(), strict=True
            ):
                if world in replies.faults:
                    continue
                WATCHDOG.board[WORLD] = world
                try:
                    if world in waiting:
                        replies.lost += self._put(world, waiting.pop(world))
                    self._call(world, reading, replies)
                except BaseException as error:
                    if faults.is_the_hosts(error) or isinstance(error, faults.Unsupported):
                        raise
                    self._fail(world, error, replies)
        return replies

    def _call(self, world: int, reading: Reading, replies: Replies) -> None:
        episode = self._episodes[world]
        sandbox = episode.sandbox
        sandbox.clock.advance_to(reading.time)
        self._surroundings.log.moment = (episode.start["seed"], reading.time)
        limit = self._limit
        if self._calls == 0:
            self._limit = self._spec.time_limit
        self._calls += 1
        command = sandbox.run(limit, self._adapter.decide, episode.built, reading, episode.values)
        if command is not None:
            replies.commands[world] = command
        replies.seconds += sandbox.seconds
        if self._calls > 1 and sandbox.seconds > self._slowest:
            self._slowest = sandbox.seconds

    def _fail(self, world: int, error: BaseException, replies: Replies) -> None:
        self._episodes.pop(world, None)
        sources = self._surroundings.project.sources
        fault = faults.fault_from(error, sources, self._spec.sensors.beams)
        replies.commands.pop(world, None)
        replies.faults[world] = replace(fault, line=fault.line or self._adapter.line)
        if isinstance(error, CallTimeout):
            replies.faults[world] = faults.overdue(
                self._spec.time_limit, replies.faults[world].line
            )
            self._hangs += 1
            if self._hangs >= _HANGS_SEEN and self._spec.controller.time_limit is None:
                short = max(_SHORT_LIMIT, _SHORT_MARGIN * self._slowest)
                self._limit = min(self._spec.time_limit, short)

    def _put(self, world: int, origin: EpisodeState) -> list[str]:
        """Make a world's controller what ``origin`` says. Returns what could not be restored."""
        self._surroundings.log.moment = (origin["seed"], 0.0)
        is_new = origin["map"] not in self._openings
        if is_new:
            self._openings[origin["map"]] = self._first_opening(world, origin)
        opening = self._openings[origin["map"]]
        if "memory" in origin:
            return self._continue(world, origin, origin["memory"])
        if not is_new and opening.memory is not None:
            self._continue(world, origin, opening.memory)
        elif not is_new:
            self._open(world, origin).build(self._adapter, self._state)
        if origin.get("released") is not None:
            self._episodes[world].restore_released(origin["released"])
        return []

    def _open(self, world: int, origin: EpisodeState) -> Episode:
        self._episodes[world] = Episode(self._spec, self._surroundings, origin)
        return self._episodes[world]

    def _first_opening(self, world: int, origin: EpisodeState) -> _Opening:
        began = time.perf_counter()
        episode = self._open(world, origin)
        episode.build(self._adapter, self._state)
        is_slow = time.perf_counter() - began > _SLOW_CONSTRUCTION
        memory = episode.capture()["memory"]
        compiled = self._surroundings.project.compiled
        is_random = bool(memory["chance"]) or self._is_given_seed or compiled.draws
        varies = is_random or bool(origin["drawn"]) or self._state is not None
        can_be_copied = memory["whole"] and not episode.modules.has_caches
        reused = memory if is_slow and can_be_copied and not varies else None
        return _Opening(is_random, episode.kept, reused)

    def _continue(self, world: int, origin: EpisodeState, memory: dict[str, Tree]) -> list[str]:
        episode = self._episodes.get(world)
        if episode is None or not self._can_become(episode, origin, memory):
            episode = self._open(world, origin)
            if not memory["whole"]:
                episode.build(self._adapter, self._state)
        try:
            return episode.restore(origin, memory)
        except (LookupError, AttributeError, TypeError, ImportError) as error:
            self._open(world, origin).build(self._adapter, self._state)
            return [f"its memory, which no longer fits its code ({error!r}),"]

    def _can_become(self, episode: Episode, origin: EpisodeState, memory: dict[str, Tree]) -> bool:
        """Whether what the memory leaves out is already right in ``episode``."""
        start = start_of(origin)
        if origin.get("lost") or self._openings[origin["map"]].is_random:
            return episode.start == start and episode.is_constructed and not origin.get("lost")
        alike = episode.start | {"seed": start["seed"]} == start
        return memory["whole"] or (alike and episode.is_constructed)

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        origins = {}
        with self._surroundings:
            for world in worlds:
                WATCHDOG.board[WORLD] = world
                if world in self._episodes:
                    origins[world] = self._capture(self._episodes[world])
        return origins

    def _capture(self, episode: Episode) -> EpisodeState:
        try:
            origin = episode.capture()
        except (Exception, CallTimeout) as error:  # noqa: BLE001 - from its hooks; it is reported
            fault = faults.fault_from(error, self._surroundings.project.sources)
            return EpisodeState(
                **episode.start, lost=[f"its memory, as saving {faults.describe(fault)},"]
            )
        made_late = episode.kept - self._openings[origin["map"]].kept
        origin["lost"] = sorted({*origin["lost"], *made_late})
        return origin

    def close(self) -> None:
        self._episodes.clear()
