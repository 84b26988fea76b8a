"""The parts of the episode whose controller is running. Each is None between batches of calls."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from f110_sb3.drivers.controllers.chance import Chance
    from f110_sb3.drivers.controllers.clock import Clock
    from f110_sb3.drivers.controllers.namespace import Namespace
    from f110_sb3.drivers.ros2.graph import Graph


@dataclass(slots=True)
class Running:
    chance: "Chance | None" = None
    clock: "Clock | None" = None
    namespace: "Namespace | None" = None
    graph: "Graph | None" = None


RUNNING = Running()
