"""Chaining plain classes ahead of a controller: a localiser, a planner and then its tracker.

A stage is built as a controller is. At each decision its method is called with its `arguments`,
in which a placeholder stands for an input or for what an earlier stage gave.
"""

from __future__ import annotations

import inspect
import types
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from f110_sb3.controllers.call_errors import ControllerFailure
from f110_sb3.controllers.loading import building, calling
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.spec import Car, Command, Reading
from f110_sb3.controllers.state.introspection import Capturable
from f110_sb3.errors import UserError, suggest

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller, Stage

REPLACEABLE = ("pose", "scan")
"""A stage that gives one of these replaces the simulator's for everything after it."""
INPUT_NAMES = frozenset({*calling.INPUTS, "command"})
"""The placeholders whose values change from call to call."""


def is_chain(controller: Controller) -> bool:
    """Whether a controller has stages, or an argument that changes from call to call."""
    used = building.placeholders_in(controller.arguments)
    return bool(controller.stages) or not INPUT_NAMES.isdisjoint(used)


def names_at(controller: Controller, key: tuple[Any, ...]) -> frozenset[str]:
    """The inputs and results that a placeholder at a key within `controller` may name."""
    if key[:1] == ("arguments",):
        earlier = controller.stages
    elif key[:1] == ("stages",) and key[2] in ("arguments", "calls"):
        earlier = controller.stages[: key[1]]
    else:
        return frozenset()
    return INPUT_NAMES | {stage.gives for stage in earlier}


class StageBuilder:
    """Builds one stage for each episode."""

    def __init__(self, stage: Stage, namespace: Namespace) -> None:
        """Raises ``UserError`` if the stage's settings do not fit its code."""
        project = namespace.project
        module, target = namespace.load(stage.algorithm)
        in_file = {}
        if stage.params_file:
            in_file = building.read_params(stage.params_file, stage.algorithm, project.root)
        self._stage = stage
        self._params = {**in_file, **stage.params}
        settings: Any = types.SimpleNamespace(**vars(stage), interface=None, python=None)
        self._builder = building.Builder(project, module, target, settings, self._params, 0)

    def build(self, namespace: Namespace, values: Mapping[str, Any]) -> Any:
        stage = self._stage
        module, target = namespace.load(stage.algorithm)
        instance = self._builder.build(module, target, building.filled(self._params, values))
        method = _method_of(instance, stage)
        if not callable(method):
            advice = suggest(stage.method, [name for name in dir(instance) if name[0] != "_"])
            raise UserError(f"controller.stages: name the method of {target.__name__}. {advice}")
        try:
            inspect.signature(method).bind(**stage.arguments)
        except TypeError as error:
            raise UserError(
                f"controller.stages: the arguments of {target.__name__}: {error}"
            ) from None
        building.make_calls(instance, building.filled(_calls(stage, at_first_call=False), values))
        return instance


def _method_of(instance: Any, stage: Stage) -> Any:
    return getattr(instance, stage.method, None) if stage.method else instance


def _calls(stage: Stage, at_first_call: bool) -> list[dict[str, Any]]:
    """A call that needs an input, such as the starting pose, waits for it. So do those after it."""
    waits = [not set(building.placeholders_in(c)) <= building.PLACEHOLDERS for c in stage.calls]
    first = [*waits, True].index(True)
    return stage.calls[first:] if at_first_call else stage.calls[:first]


class Chain(Capturable):
    """One episode's stages, and what they last gave."""

    def __init__(self, instances: list[Any]) -> None:
        self.instances = instances
        self.results: dict[str, Any] = {}
        self.command: Command = (0.0, 0.0)
        self.decisions = 0

    def run(self, stages: list[Stage], reading: Reading, values: Mapping[str, Any]) -> Reading:
        """Call the stages that are due. Returns the reading as they have left it."""
        for stage, instance in zip(stages, self.instances):
            if self.decisions == 0:
                calls = building.filled(_calls(stage, at_first_call=True), values)
                building.make_calls(instance, self.with_inputs(calls, reading))
            if self.decisions % stage.every == 0:
                arguments = self.with_inputs(building.filled(stage.arguments, values), reading)
                self.results[stage.gives] = _method_of(instance, stage)(**arguments)
            if stage.gives in REPLACEABLE:
                reading = _replaced(reading, stage.gives, self.results[stage.gives])
        self.decisions += 1
        return reading

    def with_inputs(self, value: Any, reading: Reading) -> Any:
        """``value`` with the placeholders of inputs and of the stages' results filled in."""
        if isinstance(value, dict):
            return {key: self.with_inputs(item, reading) for key, item in value.items()}
        if isinstance(value, list):
            return [self.with_inputs(item, reading) for item in value]
        name = value[1:] if isinstance(value, str) and value.startswith("$") else ""
        if name in calling.INPUTS:
            return calling.INPUTS[name](reading)
        return np.array(self.command) if name == "command" else self.results.get(name, value)


def _replaced(reading: Reading, name: str, result: Any) -> Reading:
    size = 3 if name == "pose" else len(reading.scans[0])
    try:
        numbers = np.asarray(result, float).reshape(size)
    except (TypeError, ValueError):
        raise ControllerFailure(
            f"has a stage that gave {result!r:.60}, not a {name} of {size} numbers"
        ) from None
    if name == "scan":
        return reading._replace(scans=[numbers, *reading.scans[1:]])
    x, y, yaw = numbers.tolist()
    own = Car(*reading.cars[0])._replace(x=x, y=y, yaw=yaw)
    return reading._replace(cars=[list(own), *reading.cars[1:]])
