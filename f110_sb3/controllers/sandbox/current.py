"""The parts of the episode whose controller is running. Each is None between batches of calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from f110_sb3.controllers.ros.graph import Graph
    from f110_sb3.controllers.sandbox.clock import Clock
    from f110_sb3.controllers.sandbox.namespace import Namespace
    from f110_sb3.controllers.sandbox.rng import EpisodeRNG


class Current:
    rng: EpisodeRNG | None = None
    clock: Clock | None = None
    namespace: Namespace | None = None
    graph: Graph | None = None


CURRENT = Current()
