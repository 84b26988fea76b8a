"""The two shapes of a controller in Python: something to call, and a graph of ROS nodes."""

import inspect
from collections.abc import Mapping
from typing import Any, Protocol

from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.calling import Caller, leading_count
from f110_sb3.controllers.loading.inspection import Inspection
from f110_sb3.controllers.ros.stack import Stack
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
    def __init__(self, spec: ControllerSpec, inspection: Inspection) -> None:
        method = inspection.method
        given = () if inspect.isclass(inspection.target) else spec.params
        self.line = method.line
        self._spec = spec
        self._caller = Caller(spec.controller, method, given, spec.sensors)
        leading = leading_count(spec.controller, method)
        self._builder = building.Builder(inspection, spec.params, leading)

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        spec = self._spec
        module, target = namespace.load(spec.algorithm)
        instance = self._builder.build(module, target, building.filled(spec.params | drawn, values))
        building.make_calls(instance, building.filled(spec.controller.calls, values))
        return [instance, building.filled(spec.controller.arguments, values)]

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command:
        instance, constants = built
        name = self._spec.controller.method
        return self._caller.call(getattr(instance, name) if name else instance, constants, reading)


def adapter_for(spec: ControllerSpec, inspection: Inspection) -> Adapter:
    if spec.controller.interface == "ros2":
        return Stack(spec, inspection.project.root)
    return MethodAdapter(spec, inspection)
