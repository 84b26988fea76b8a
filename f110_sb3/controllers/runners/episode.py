"""One episode's controller, in a sandbox of its own."""

import collections
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from f110_sb3.controllers.loading.adapters import Adapter, Built
from f110_sb3.controllers.sandbox.memory import ModuleMemory
from f110_sb3.controllers.sandbox.patches import ProcessPatches
from f110_sb3.controllers.sandbox.rng import EpisodeRNG
from f110_sb3.controllers.sandbox.sandbox import Sandbox
from f110_sb3.controllers.spec import OPENING_LIMIT, ControllerSpec, EpisodeState, start_of
from f110_sb3.controllers.state import attributes
from f110_sb3.controllers.state.capturing import Capturing, Tree
from f110_sb3.controllers.state.restoring import Restoring

MEMORY_FORMAT = 2
"""Release 0.2.0 wrote format 1."""


class Episode:
    def __init__(
        self, spec: ControllerSpec, surroundings: ProcessPatches, origin: EpisodeState
    ) -> None:
        """Imports the controller. ``build`` or ``restore`` comes next."""
        self._spec = spec
        self._surroundings = surroundings
        self._limit = max(OPENING_LIMIT, spec.time_limit)
        self._copies: dict[int, NDArray] = {}
        self.built: Built | None = None
        self.is_constructed = False
        self.kept: set[str] = set()
        """What the last capture left to construction."""
        self.move_to(origin)
        self.sandbox = Sandbox(surroundings, self._key, spec.folder, spec.sensors.period)
        self.modules = ModuleMemory(self.sandbox.namespace)
        self._run(self._import)

    def move_to(self, origin: EpisodeState) -> None:
        self.start = start_of(origin)
        self.values: Mapping[str, Any] = self._spec.placeholders[origin["map"]] | {
            "seed": origin["seed"]
        }
        self._key = f"{origin['seed']} {self._spec.car}"

    def _run(self, function: Any, *given: Any) -> Any:
        try:
            return self.sandbox.run(self._limit, function, *given)
        finally:
            self.sandbox.folder = self._surroundings.folder()

    def _import(self) -> None:
        namespace = self.sandbox.namespace
        for reference in self.sandbox.project.files:
            namespace.load(reference)
        namespace.is_loaded = True

    def build(self, adapter: Adapter, state: object | None) -> Built:
        """``state`` goes to a controller that has ``setup(state)``."""
        namespace = self.sandbox.namespace
        built = self._run(adapter.build, namespace, self.start["drawn"], self.values)
        if state is not None:
            self._run(built[0].setup, state)
        self.built = built
        self.is_constructed = True
        return built

    def capture(self) -> EpisodeState:
        capturing = Capturing(self._copies)
        memory = self.sandbox.run(self._limit, self._capture, capturing)
        self._copies = capturing.copies
        self.kept = capturing.kept
        memory["whole"] = not capturing.kept
        return EpisodeState(**self.start, memory=memory, lost=capturing.lost)

    def _capture(self, capturing: Capturing) -> dict[str, Tree]:
        assert self.built is not None
        instance, *passed = self.built
        memory = {
            "format": MEMORY_FORMAT,
            "clock": self.sandbox.clock.now,
            "chance": self.sandbox.chance.capture(),
            "modules": self.modules.capture(capturing),
            "passed": capturing.take(passed, "its arguments"),
        }
        if attributes.has_hooks(instance):
            capturing.kept.add("what its hooks leave out")
            return memory | {"state": capturing.take(instance.get_state(), "get_state()")}
        return memory | {"instance": capturing.take(instance, "self")}

    def restore(self, origin: EpisodeState, memory: dict[str, Tree]) -> list[str]:
        """Returns what could not be restored."""
        self.move_to(origin)
        namespace = self.sandbox.namespace
        restoring = Restoring(
            collections.ChainMap(namespace.modules, namespace.project.substitutes), exact=True
        )
        self.sandbox.run(self._limit, self._restore, restoring, memory)
        self.sandbox.chance = EpisodeRNG(self._key, memory["chance"])
        self.sandbox.clock.now = memory["clock"]
        return restoring.lost

    def _restore(self, restoring: Restoring, memory: dict[str, Tree]) -> None:
        instance, *passed = self.built or [None]
        self.modules.restore(restoring, memory["modules"])
        passed = restoring.give(passed, memory["passed"])
        if "state" in memory:
            instance.set_state(restoring.give(None, memory["state"]))
        else:
            instance = restoring.give(instance, memory["instance"])
        self.built = [instance, *passed]
        if memory["format"] < MEMORY_FORMAT:
            restoring.upgrade()

    def restore_released(self, saved: Tree) -> None:
        assert self.built is not None
        self.sandbox.run(self._limit, attributes.restore, self.built[0], saved)
