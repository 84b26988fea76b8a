"""The shapes of a controller in Python: something to call, a chain of those, and ROS nodes."""

from __future__ import annotations

import inspect
from typing import Any, List, Mapping, Protocol

from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.calling import Caller, leading_count
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.loading.recognise import method_of
from f110_sb3.controllers.loading.stages import Chain, StageBuilder, is_chain
from f110_sb3.controllers.ros.stack import Stack
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.spec import Command, ControllerSpec, Reading

Built = List[Any]
"""What an episode keeps: the controller, and then anything that is passed to it."""


class Adapter(Protocol):
    """Builds and calls one kind of controller. What an episode remembers is in its ``Built``."""

    line: str | None
    """Where the code that answers begins."""

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        """``drawn`` are the episode's own parameters, and ``values`` its placeholders'."""

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command | None:
        """Call the controller once. None holds the last command."""

    def close(self, built: Built) -> None:
        """End any process that was started for this episode."""


class MethodAdapter:
    """For a function, or a class with a method, that returns each command."""

    def __init__(self, spec: ControllerSpec, project: Project) -> None:
        self.line: str | None = None
        self._spec = spec
        self._project = project
        self._builder: building.Builder | None = None
        self._caller: Caller | None = None

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        spec = self._spec
        controller = spec.controller
        module, target = namespace.load(spec.algorithm)
        if self._builder is None:  # the signatures are the same in every episode
            method = method_of(target, controller.method)
            given = () if inspect.isclass(target) else spec.params
            leading = leading_count(controller.interface, method)
            self.line = method.line
            self._caller = Caller(controller, method, given, spec.sensors)
            self._builder = building.Builder(
                self._project, module, target, controller, spec.params, leading
            )
        params = building.filled({**spec.params, **drawn}, values)
        instance = self._builder.build(module, target, params)
        building.make_calls(instance, building.filled(controller.calls, values))
        return [instance, building.filled(controller.arguments, values)]

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command:
        assert self._caller is not None, "a runner builds once before it restores"
        instance, constants = built
        name = self._spec.controller.method
        return self._caller.call(getattr(instance, name) if name else instance, constants, reading)

    def close(self, built: Built) -> None:
        """It starts no process."""


class ChainAdapter(MethodAdapter):
    """For such a controller when `stages` run before it, or its `arguments` name inputs."""

    def __init__(self, spec: ControllerSpec, project: Project) -> None:
        super().__init__(spec, project)
        self._stages: list[StageBuilder] | None = None

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> Built:
        if self._stages is None:
            self._stages = [StageBuilder(one, namespace) for one in self._spec.controller.stages]
        chain = Chain([stage.build(namespace, values) for stage in self._stages])
        return [*super().build(namespace, drawn, values), chain]

    def decide(self, built: Built, reading: Reading, values: Mapping[str, Any]) -> Command:
        instance, arguments, chain = built
        reading = chain.run(self._spec.controller.stages, reading, values)
        chain.command = super().decide(
            [instance, chain.with_inputs(arguments, reading)], reading, values
        )
        return chain.command


def adapter_for(spec: ControllerSpec, project: Project) -> Adapter:
    if spec.controller.interface == "ros2":
        return Stack(spec, project.root)
    return (ChainAdapter if is_chain(spec.controller) else MethodAdapter)(spec, project)
