"""One episode's controller, in a sandbox of its own: building, copying and restoring it."""

from __future__ import annotations

import collections
import copy
from typing import Any, Callable, Mapping

import numpy as np

from f110_sb3.controllers.loading.adapters import Adapter, Built
from f110_sb3.controllers.loading.calling import action_space
from f110_sb3.controllers.loading.project import references_of
from f110_sb3.controllers.sandbox.clock import START
from f110_sb3.controllers.sandbox.memory import ModuleMemory
from f110_sb3.controllers.sandbox.rng import EpisodeRNG
from f110_sb3.controllers.sandbox.sandbox import ProcessPatches, Sandbox
from f110_sb3.controllers.spec import (
    BUILD_TIME_LIMIT,
    ControllerSpec,
    EpisodeState,
    Tree,
    start_of,
)
from f110_sb3.controllers.state import attributes
from f110_sb3.controllers.state.capturing import CannotCopy, Capturing
from f110_sb3.controllers.state.restoring import Restoring

MEMORY_FORMAT = 2
"""Release 0.2.0 wrote format 1, which left out objects that it took to be constant."""


def is_whole(memory: dict[str, Tree]) -> bool:
    """Whether a memory can be restored without running the controller's constructor."""
    return memory["whole"] and memory["format"] == MEMORY_FORMAT


class ControllerEpisode:
    """Making one imports the controller. ``build`` or ``restore`` comes next."""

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
