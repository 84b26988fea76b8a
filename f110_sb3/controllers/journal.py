"""The inputs that each world's controller has had since its state was last known.

Replaying those inputs brings a new copy of the controller to the same point. That is how a world
survives the death of its worker, and how a controller that cannot be copied is rewound.
"""

import numpy as np

from f110_sb3.controllers.spec import EpisodeState, Observations


class Journal:
    def __init__(self, worlds: int) -> None:
        self._states: list[EpisodeState | None] = [None] * worlds
        self._rows: list[list[tuple[Observations, int]]] = [[] for _ in range(worlds)]
        self.length = 0
        """The number of calls held, for all worlds together."""

    def begin(self, world: int, state: EpisodeState | None) -> None:
        """The world's controller is now at ``state``."""
        self._states[world] = state
        self.length -= len(self._rows[world])
        self._rows[world] = []

    def record(self, observations: Observations) -> None:
        for row, world in enumerate(observations.worlds.tolist()):
            self._rows[world].append((observations, row))
        self.length += len(observations)

    def has_moved(self, world: int) -> bool:
        return bool(self._rows[world])

    def base(self, world: int) -> EpisodeState | None:
        """The state that ``begin`` was last given."""
        return self._states[world]

    def state(self, world: int) -> EpisodeState | None:
        """Where the world's controller is now: its last known state, and the inputs since then."""
        state = self._states[world]
        if state is not None and self._rows[world]:
            parts = [batch.rows(slice(row, row + 1)) for batch, row in self._rows[world]]
            inputs = dict(vars(Observations.joined(parts)))
            del inputs["worlds"]
            # Earlier inputs are shared with the snapshots that hold them, and not copied.
            state = {**state, "inputs": [*state.get("inputs", ()), inputs]}
            self.begin(world, state)
        return state


def split(state: EpisodeState, world: int) -> tuple[EpisodeState, list[Observations]]:
    """A state without its inputs, and those inputs as calls in ``world``."""
    base = state.copy()
    inputs = base.pop("inputs", [])
    return base, [Observations(np.full(len(part["times"]), world), **part) for part in inputs]
