"""Running a Python controller's episodes in this process, which is most often a worker."""

from __future__ import annotations

import collections
import copy
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from f110_sb3.controllers import call_errors
from f110_sb3.controllers.channel import unpacked
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.adapters import Adapter, Built, adapter_for
from f110_sb3.controllers.loading.calling import action_space
from f110_sb3.controllers.loading.project import Project, references_of
from f110_sb3.controllers.sandbox.clock import START
from f110_sb3.controllers.sandbox.memory import ModuleMemory
from f110_sb3.controllers.sandbox.rng import EpisodeRNG
from f110_sb3.controllers.sandbox.sandbox import ProcessPatches, Sandbox, open_log
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, WORLD, CallTimeout
from f110_sb3.controllers.spec import (
    BUILD_TIME_LIMIT,
    Command,
    ControllerSpec,
    EpisodeState,
    Observations,
    Reading,
    Replies,
    Tree,
    start_of,
)
from f110_sb3.controllers.state import attributes
from f110_sb3.controllers.state.capturing import CannotCopy, Capturing
from f110_sb3.controllers.state.restoring import Restoring

_FIRST_CALL_GRACE = 10
"""An episode's first call may load and compile things, so it gets this many time limits."""
MEMORY_FORMAT = 2
"""Release 0.2.0 wrote format 1, which left out objects that it took to be constant."""


def is_whole(memory: dict[str, Tree]) -> bool:
    """Whether a memory can be restored without running the controller's constructor."""
    return memory["whole"] and memory["format"] == MEMORY_FORMAT


class ControllerEpisode:
    """One episode's controller, in a sandbox of its own.

    Making one imports the controller. ``build`` or ``restore`` comes next.
    """

    def __init__(self, spec: ControllerSpec, patches: ProcessPatches, state: EpisodeState) -> None:
        self._spec = spec
        self._patches = patches
        self._limit = max(BUILD_TIME_LIMIT, spec.time_limit)
        self._copies: dict[int, np.ndarray] = {}
        self._was_constructed = False
        self.built: Built | None = None
        self._become(state)
        self.sandbox = Sandbox(patches, self._key, spec.folder, spec.sensors.period)
        self._modules = ModuleMemory(self.sandbox.namespace)
        self._run(self.sandbox.namespace.load_all, references_of(spec.algorithm, spec.controller))
        self._imported_for = self.start
        self._import_was_random = self.used_randomness()
        self._build_was_random = False
        self._paths_after_import = self._paths()

    def _become(self, state: EpisodeState) -> None:
        spec = self._spec
        self.start = start_of(state)
        self.values: Mapping[str, Any] = {
            **self._spec.placeholders[state["map"]],
            "seed": state["seed"],
            "action_space": lambda: copy.copy(action_space(spec.sensors, spec.controller.returns)),
        }
        """Those of the placeholders."""
        self._key = f"{state['seed']} {self._spec.car}"

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self.sandbox.run(self._limit, function, *arguments)
        finally:
            self.sandbox.folder = self._patches.folder()

    @property
    def has_driven(self) -> bool:
        return self.sandbox.clock.now >= START

    def _paths(self) -> tuple[str, frozenset[str]]:
        # A launch file adds its scripts' folders to the project, so every later episode has them.
        added = frozenset(self.sandbox.namespace.path).difference(self.sandbox.project.folders)
        return self.sandbox.folder, added

    def used_randomness(self) -> bool:
        return self.sandbox.rng.is_used() or self.sandbox.project.shared_code.draws

    def build(self, adapter: Adapter, state: object | None) -> None:
        """Construct the controller. ``state`` goes to one that has ``setup(state)``."""
        namespace = self.sandbox.namespace
        self.built = self._run(adapter.build, namespace, self.start["drawn"], self.values)
        if state is not None:
            self._run(self.built[0].setup, state)
        self._was_constructed = True
        self._build_was_random = self.used_randomness()

    def can_become(self, state: EpisodeState, takes_seed: bool) -> bool:
        """Whether all that the memory of ``state`` leaves out is already right in this episode."""
        is_current = state["memory"]["format"] == MEMORY_FORMAT
        if state.get("lost") or not is_current or self._paths() != self._paths_after_import:
            return False
        has_its_seed = self._imported_for["seed"] == state["seed"]
        if is_whole(state["memory"]):
            return has_its_seed or not self._import_was_random
        has_its_settings = {**self._imported_for, "seed": state["seed"]} == start_of(state)
        is_seeded = self._build_was_random or takes_seed
        return self._was_constructed and has_its_settings and (has_its_seed or not is_seeded)

    def capture(self, strict: bool) -> EpisodeState:
        """Copy the controller. With ``strict``, raise ``CannotCopy`` if any of it cannot be."""
        capturing = Capturing(self.sandbox.namespace.modules, self._copies, strict)
        memory = self.sandbox.run(self._limit, self._capture, capturing)
        self._copies = capturing.copies
        return EpisodeState(**self.start, memory=memory, lost=capturing.lost)

    def _capture(self, capturing: Capturing) -> dict[str, Tree]:
        assert self.built is not None
        instance, *passed = self.built
        has_hooks = attributes.has_hooks(instance)
        has_moved = self._paths() != self._paths_after_import
        if has_moved and not has_hooks:
            raise CannotCopy("its change of the working directory or of sys.path")
        memory = {
            "format": MEMORY_FORMAT,
            "clock": self.sandbox.clock.now,
            "chance": self.sandbox.rng.capture(),
            "errors": np.geterr(),
            "modules": self._modules.capture(capturing),
            "passed": capturing.take(passed, "its arguments"),
        }
        if has_hooks:
            memory["state"] = capturing.take(instance.get_state(), "get_state()")
        else:
            memory["instance"] = capturing.take(instance, "self")
        capturing.finish()
        return {**memory, "whole": capturing.is_whole and not has_hooks}

    def restore(self, state: EpisodeState) -> list[str]:
        """Become the episode that ``state`` was copied from. Returns what could not be restored."""
        memory = state["memory"]
        self._become(state)
        namespace = self.sandbox.namespace
        modules = collections.ChainMap(namespace.modules, namespace.project.substitutes)
        restoring = Restoring(modules, exact=True)
        self.sandbox.run(self._limit, self._restore, restoring, memory)
        self.sandbox.rng = EpisodeRNG(self._key, memory["chance"])
        self.sandbox.clock.now = memory["clock"]
        return restoring.lost

    def _restore(self, restoring: Restoring, memory: dict[str, Tree]) -> None:
        is_current = memory["format"] == MEMORY_FORMAT
        instance, *passed = self.built or [None]
        np.seterr(**memory.get("errors", {}))
        self._modules.restore(restoring, memory["modules"], exact=is_current)
        passed = restoring.give(passed, memory["passed"])
        if "state" in memory:
            instance.set_state(restoring.give(None, memory["state"]))
        else:
            instance = restoring.give(instance, memory["instance"])
        self.built = [instance, *passed]
        if not is_current:
            restoring.upgrade()

    def restore_released(self, saved: Tree) -> None:
        """Restore the attributes that release 64756e8 saved."""
        assert self.built is not None
        self.sandbox.run(self._limit, attributes.restore, self.built[0], saved)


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
                if world in replies.errors:
                    continue
                WATCHDOG.board[WORLD] = world
                try:
                    if world in waiting:
                        replies.lost += self._prepare(world, waiting.pop(world))
                    self._call(world, reading, replies)
                except BaseException as error:
                    is_unsupported = isinstance(error, call_errors.Unsupported)
                    if call_errors.is_interruption(error) or is_unsupported:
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
        call_error = call_errors.from_exception(
            error, self.patches.project.sources, self._spec.sensors.beams
        )
        if isinstance(error, CallTimeout):  # the limit that the user can set, not the first call's
            call_error = call_errors.hang(self._spec.time_limit, call_error.line)
        replies.commands.pop(world, None)
        replies.errors[world] = replace(call_error, line=call_error.line or self._adapter.line)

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
            call_error = call_errors.from_exception(error, self.patches.project.sources)
            lost = [f"its memory, as saving {call_errors.describe(call_error)},"]
        return {**episode.start, "lost": lost}

    def apply(self, world: int, function: Callable[[Any, ControllerSpec], Any]) -> Any:
        episode = self._episodes.get(world)
        return episode and function(episode.built, self._spec)

    def close(self) -> None:
        for world in list(self._episodes):
            self._drop(world)
