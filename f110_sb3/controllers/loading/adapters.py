"""The two shapes of a controller in Python: something to call, and a graph of ROS nodes."""

import inspect
from collections.abc import Mapping
from typing import Any, Protocol

from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.calling import Caller, leading_count
from f110_sb3.controllers.loading.inspection import Inspection
from f110_sb3.controllers.ros import launch
from f110_sb3.controllers.ros.graph import Graph
from f110_sb3.controllers.ros.sensors import Sensors
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.spec import Command, ControllerSpec, Reading

Built = list[Any]
"""What an episode keeps: the controller, and then anything that is passed to it."""


class Adapter(Protocol):
    line: str | None
    """Where the code that answers begins."""

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        """``drawn`` are the episode's own parameters, and ``values`` its placeholders'."""

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command | None:
        """None holds the last command."""


class MethodAdapter:
    def __init__(self, plan: ControllerSpec, inspection: Inspection) -> None:
        method = inspection.method
        given = () if inspect.isclass(inspection.target) else plan.params
        self.line = method.line
        self._plan = plan
        self._caller = Caller(plan.controller, method, given, plan.rig)
        leading = leading_count(plan.controller, method)
        self._builder = building.Builder(inspection, plan.params, leading)

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        plan = self._plan
        module, target = namespace.load(plan.algorithm)
        instance = self._builder.build(module, target, building.filled(plan.params | drawn, values))
        building.make_calls(instance, building.filled(plan.controller.calls, values))
        return [instance, building.filled(plan.controller.arguments, values)]

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command:
        instance, constants = built
        name = self._plan.controller.method
        return self._caller.call(getattr(instance, name) if name else instance, constants, reading)


class RosAdapter:
    line: str | None = None

    def __init__(self, plan: ControllerSpec, inspection: Inspection) -> None:
        self._plan = plan
        self._entries = launch.entries(plan, inspection.project.root)
        self._sensors = Sensors(plan.rig, plan.controller.messages)

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        graph = Graph(self._plan.rig.offset)
        for rank, entry in enumerate(self._entries):
            params = building.filled(entry.params | (drawn if rank == 0 else {}), values)
            _, target = namespace.load(entry.algorithm)
            node = launch.start(graph, rank, entry, target, params)
            if rank == 0:
                building.make_calls(node, building.filled(self._plan.controller.calls, values))
        launch.check(graph, self._plan.controller.messages)
        return [graph]

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command | None:
        return self._sensors.step(built[0], reading, values.get("occupancy_grid"))


def adapter_for(plan: ControllerSpec, inspection: Inspection) -> Adapter:
    if plan.controller.interface == "ros2":
        return RosAdapter(plan, inspection)
    return MethodAdapter(plan, inspection)
