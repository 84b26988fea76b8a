"""Running a Python controller's episodes in this process, which is most often a worker."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

from f110_sb3.controllers import faults
from f110_sb3.controllers.channel import unpacked
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.adapters import adapter_for
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.runners.episode import ControllerEpisode, is_whole
from f110_sb3.controllers.sandbox.log import open_log
from f110_sb3.controllers.sandbox.sandbox import ProcessPatches
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, WORLD, CallTimeout
from f110_sb3.controllers.spec import (
    Command,
    ControllerSpec,
    EpisodeState,
    Observations,
    Reading,
    Replies,
    Tree,
)
from f110_sb3.controllers.state.capturing import CannotCopy

_FIRST_CALL_GRACE = 10
"""An episode's first call may load and compile things, so it gets this many time limits."""


class LocalRunner:
    """A ``Runner`` that keeps a ``ControllerEpisode`` for each world."""

    def __init__(self, project: Project, spec: ControllerSpec, state: object | None = None) -> None:
        """``state`` is the live batch, for a controller that has ``setup(state)``."""
        self._spec = spec
        self._state = state
        self._adapter = adapter_for(spec, project)
        mode: Any = "foreground" if spec.foreground else "episodes"
        self.patches = ProcessPatches(project, open_log(spec.log), mode)
        self._takes_seed = "seed" in building.placeholders_in([spec.params, spec.controller])
        self._episodes: dict[int, ControllerEpisode] = {}
        self._templates: dict[int, dict[str, Tree] | None] = {}
        """For each map, a copy of the controller as built, if every episode can start from it."""
        self._has_built = False
        self._has_called = False

    def act(self, states: Mapping[int, EpisodeState], observations: Observations) -> Replies:
        replies = Replies()
        waiting = dict(states)
        with self.patches:
            for world, reading in zip(observations.worlds.tolist(), observations.readings()):
                if world in replies.faults:
                    continue
                WATCHDOG.board[WORLD] = world
                try:
                    if world in waiting:
                        replies.lost += self._prepare(world, waiting.pop(world))
                    self._call(world, reading, replies)
                except BaseException as error:
                    if faults.is_interruption(error) or isinstance(error, faults.Unsupported):
                        raise
                    self._fail(world, error, replies)
        return replies

    def _call(self, world: int, reading: Reading, replies: Replies) -> None:
        episode = self._episodes[world]
        sandbox = episode.sandbox
        is_first = not (self._has_called and episode.has_driven)
        sandbox.clock.advance_to(reading.time)
        self.patches.log.moment = (episode.start["seed"], reading.time)
        limit = self._spec.time_limit * (_FIRST_CALL_GRACE if is_first else 1)
        self._has_called = True
        command = sandbox.run(limit, self._decide, episode, reading, replies)
        if command is not None:
            replies.commands[world] = command
        replies.seconds += sandbox.seconds

    def _decide(
        self, episode: ControllerEpisode, reading: Reading, replies: Replies
    ) -> Command | None:
        assert episode.built is not None
        if self._spec.observer is None:
            return self._adapter.decide(episode.built, reading, episode.values)
        seed = episode.start["seed"]
        with self._spec.observer(seed, reading.time, self.patches.project.sources.keys()) as note:
            replies.notes.append((seed, reading.time, note))
            return self._adapter.decide(episode.built, reading, episode.values)

    def _fail(self, world: int, error: BaseException, replies: Replies) -> None:
        self._drop(world)
        fault = faults.fault_from(error, self.patches.project.sources, self._spec.sensors.beams)
        if isinstance(error, CallTimeout):  # the limit that the user can set, not the first call's
            fault = faults.hang(self._spec.time_limit, fault.line)
        replies.commands.pop(world, None)
        replies.faults[world] = replace(fault, line=fault.line or self._adapter.line)

    def _prepare(self, world: int, state: EpisodeState) -> list[str]:
        """Make a world's controller what ``state`` says. Returns what could not be restored."""
        self.patches.log.moment = (state["seed"], 0.0)
        track = state["map"]
        if "memory" in state:
            return self._restore(world, unpacked(state))
        if template := self._templates.get(track):
            self._restore(world, {**state, "memory": template})
        else:
            episode = self._build(world, state)
            if track not in self._templates:
                self._templates[track] = self._template_from(episode)
        if state.get("released") is not None:
            self._episodes[world].restore_released(state["released"])
        return []

    def _import(self, world: int, state: EpisodeState) -> ControllerEpisode:
        self._drop(world)
        self._episodes[world] = ControllerEpisode(self._spec, self.patches, state)
        return self._episodes[world]

    def _build(self, world: int, state: EpisodeState) -> ControllerEpisode:
        episode = self._import(world, state)
        episode.build(self._adapter, self._state)
        self._has_built = True
        return episode

    def _template_from(self, episode: ControllerEpisode) -> dict[str, Tree] | None:
        varies = episode.used_randomness() or self._takes_seed or episode.start["drawn"]
        if varies or self._state is not None or not self._spec.copies:
            return None
        memory = self._capture(episode).get("memory")
        return memory if memory and is_whole(memory) else None

    def _restore(self, world: int, state: EpisodeState) -> list[str]:
        if not self._has_built:  # building loads libraries and files that a memory may name
            self._build(world, state)
        episode = self._episodes.get(world)
        if episode is None or not episode.can_become(state, self._takes_seed):
            open_episode = self._import if is_whole(state["memory"]) else self._build
            episode = open_episode(world, state)
        else:
            self._release(episode)
        try:
            return episode.restore(state)
        except (LookupError, AttributeError, TypeError, ImportError) as error:
            self._build(world, state)
            return [f"its memory, which no longer fits its code ({error!r}),"]

    def _drop(self, world: int) -> None:
        if world in self._episodes:
            self._release(self._episodes.pop(world))

    def _release(self, episode: ControllerEpisode) -> None:
        if episode.built is not None:
            self._adapter.close(episode.built)

    def capture(self, worlds: Sequence[int]) -> dict[int, EpisodeState]:
        states = {}
        with self.patches:
            for world in worlds:
                WATCHDOG.board[WORLD] = world
                if world in self._episodes:
                    states[world] = self._capture(self._episodes[world])
        return states

    def _capture(self, episode: ControllerEpisode) -> EpisodeState:
        try:
            # Replaying inputs cannot rewind a controller that also reads the live batch.
            return episode.capture(strict=self._state is None)
        except CannotCopy as error:
            lost = [error.what] if error.what else []
        except (Exception, CallTimeout) as error:  # noqa: BLE001 - from its hooks; it is reported
            fault = faults.fault_from(error, self.patches.project.sources)
            lost = [f"its memory, as saving {faults.describe(fault)},"]
        return {**episode.start, "lost": lost}

    def apply(self, world: int, function: Callable[[Any, ControllerSpec], Any]) -> Any:
        episode = self._episodes.get(world)
        return episode and function(episode.built, self._spec)

    def close(self) -> None:
        for world in list(self._episodes):
            self._drop(world)
