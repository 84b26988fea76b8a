"""``rclpy.parameter``, and the methods of a node that deal with parameters."""

from __future__ import annotations

import array
import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from f110_sb3.controllers.ros.graph import Process
from f110_sb3.controllers.ros.messages import make, received
from f110_sb3.controllers.ros.times import Clock
from f110_sb3.controllers.state.introspection import Capturable

_TOLERANCE = 1e-6
"""rclpy's relative tolerance at the ends and the steps of a range."""


class ParameterException(Exception):
    pass


class ParameterNotDeclaredException(ParameterException):
    pass


class ParameterAlreadyDeclaredException(ParameterException):
    pass


class ParameterUninitializedException(ParameterException):
    pass


class ParameterImmutableException(ParameterException):
    pass


class InvalidParameterException(ParameterException):
    pass


class InvalidParameterTypeException(ParameterException):
    pass


class InvalidParameterValueException(ParameterException):
    pass


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and not value


class Parameter(Capturable):
    class Type(enum.IntEnum):
        NOT_SET = 0
        BOOL = 1
        INTEGER = 2
        DOUBLE = 3
        STRING = 4
        BYTE_ARRAY = 5
        BOOL_ARRAY = 6
        INTEGER_ARRAY = 7
        DOUBLE_ARRAY = 8
        STRING_ARRAY = 9

        @classmethod
        def from_parameter_value(cls, parameter_value: Any) -> Parameter.Type:
            """``NOT_SET`` for None, and for what only a scenario can give, such as an array."""
            names = {bool: "BOOL", int: "INTEGER", float: "DOUBLE", str: "STRING", bytes: "BYTE"}
            is_array = isinstance(parameter_value, (list, tuple, array.array))
            items = parameter_value if is_array else [parameter_value]
            for kind, name in names.items():
                if all(isinstance(item, kind) for item in items):
                    return cls[f"{name}_ARRAY" if is_array or kind is bytes else name]
            return cls.NOT_SET

        def check(self, parameter_value: Any) -> bool:
            if _is_empty_list(parameter_value):
                return self.name.endswith("_ARRAY")
            return self == self.from_parameter_value(parameter_value)

    def __init__(self, name: str, type_: Parameter.Type | None = None, value: Any = None) -> None:
        if type_ is not None and not type_.check(value):
            raise ValueError(f"the parameter '{name}' is {type_.name}, and cannot be {value!r}")
        self.name = name
        self.value = value
        self.type_ = Parameter.Type.from_parameter_value(value) if type_ is None else type_

    _name = property(lambda self: self.name)
    _value = property(lambda self: self.value)
    _type_ = property(lambda self: self.type_)

    def get_parameter_value(self) -> Any:
        """Only the field of its own type is set, as in ROS."""
        message = make("rcl_interfaces/msg/ParameterValue", type=int(self.type_))
        if self.type_:
            setattr(message, f"{self.type_.name.lower()}_value", self.value)
        return message

    def to_parameter_msg(self) -> Any:
        value = self.get_parameter_value()
        return make("rcl_interfaces/msg/Parameter", name=self.name, value=value)

    @classmethod
    def from_parameter_msg(cls, param_msg: Any) -> Parameter:
        value = parameter_value_to_python(param_msg.value)
        return cls(param_msg.name, Parameter.Type(param_msg.value.type), value)


def parameter_value_to_python(parameter_value: Any) -> Any:
    kind = Parameter.Type(parameter_value.type)
    value = getattr(parameter_value, f"{kind.name.lower()}_value") if kind else None
    return list(value) if isinstance(value, array.array) else value


def _like(declared: int, value: Any) -> Any:
    """A scenario's value in the declared type. Unlike a ROS file, it may write 3 for 3.0."""
    if declared == Parameter.Type.DOUBLE and type(value) is int:
        return float(value)
    if declared == Parameter.Type.DOUBLE_ARRAY and isinstance(value, list):
        return [_like(Parameter.Type.DOUBLE, item) for item in value]
    if declared == Parameter.Type.INTEGER and type(value) is float and value.is_integer():
        return int(value)
    return value


def _descriptor(**fields: Any) -> Any:
    return make("rcl_interfaces/msg/ParameterDescriptor", **fields)


def _result(reason: str = "") -> Any:
    return make("rcl_interfaces/msg/SetParametersResult", successful=not reason, reason=reason)


def _type_error(parameter: Parameter, descriptor: Any) -> str:
    declared = Parameter.Type(descriptor.type)
    if descriptor.dynamic_typing or not parameter.type_ or declared.check(parameter.value):
        return ""
    return (
        f"the parameter '{parameter.name}' is declared as {declared.name}, and is given "
        f"{parameter.value!r}, which is {parameter.type_.name}"
    )


def _range_error(parameter: Parameter, descriptor: Any) -> str:
    fields = {Parameter.Type.INTEGER: "integer", Parameter.Type.DOUBLE: "floating_point"}
    ranges = vars(descriptor).get(f"{fields.get(parameter.type_)}_range")
    if not ranges:
        return ""
    low, high = sorted([ranges[0].from_value, ranges[0].to_value])
    step = ranges[0].step
    value = parameter.value
    allowed = [low, high]
    if low < value < high:
        allowed.append(low + round((value - low) / step) * step if step else value)
    if any(math.isclose(value, one, rel_tol=_TOLERANCE) for one in allowed):
        return ""
    steps = f" in steps of {step}" if step else ""
    return f"the parameter '{parameter.name}' is {value}, and its range is {low} to {high}{steps}"


class Parameters(Capturable):
    """The base of ``Node`` that holds its parameters."""

    PARAM_REL_TOL = _TOLERANCE

    def _begin_parameters(
        self, process: Process, node: str, given: dict[str, Any], allow_undeclared: bool
    ) -> None:
        """``given`` are the values from files and arguments, which a scenario's override."""
        self.__process = process
        self.__node = node
        self.__given = given
        self._allow_undeclared_parameters = allow_undeclared
        self._parameters_callbacks: list[Callable[[list[Parameter]], Any]] = []
        self._parameters: dict[str, Parameter] = {}
        # Only those that say more than the type of the value, which keeps snapshots small.
        self._descriptors: dict[str, Any] = {}

    @property
    def _parameter_overrides(self) -> dict[str, Parameter]:
        given = {**self.__given, **self.__process.overrides_for(self.__node)}
        return {name: Parameter(name, value=value) for name, value in given.items()}

    def declare_parameter(
        self, name: str, value: Any = None, descriptor: Any = None, ignore_override: bool = False
    ) -> Parameter:
        if name in self._parameters:
            raise ParameterAlreadyDeclaredException(f"the parameter '{name}' is already declared")
        is_plain = descriptor is None
        descriptor = _descriptor() if is_plain else received(descriptor)
        descriptor.name = name
        if isinstance(value, Parameter.Type):
            descriptor.type, value = int(value), None
        elif kind := Parameter.Type.from_parameter_value(value):
            descriptor.type = int(kind)
            descriptor.dynamic_typing |= _is_empty_list(value)  # it has no type to keep
        elif not descriptor.type:
            descriptor.dynamic_typing = True
        from_scenario = self.__process.overrides_for(self.__node)
        if not ignore_override and name in from_scenario:
            value = _like(descriptor.type, from_scenario[name])
        elif not ignore_override:
            value = self.__given.get(name, value)
        parameter = Parameter(name, value=value)
        if reason := _type_error(parameter, descriptor):
            raise InvalidParameterTypeException(reason)
        if reason := _range_error(parameter, descriptor):
            raise InvalidParameterValueException(reason)
        if not (result := self.__ask_callbacks([parameter])).successful:
            raise InvalidParameterValueException(f"the node refuses '{name}': {result.reason}")
        if not is_plain or descriptor.dynamic_typing or not parameter.type_:
            self._descriptors[name] = descriptor
        self.__store([parameter])
        return parameter

    def declare_parameters(
        self, namespace: str, parameters: Iterable[Sequence[Any]], ignore_override: bool = False
    ) -> list[Parameter]:
        prefix = f"{namespace}." if namespace else ""
        declared = []
        for name, *rest in parameters:
            value, descriptor = [*rest, None, None][:2]
            declared.append(
                self.declare_parameter(prefix + name, value, descriptor, ignore_override)
            )
        return declared

    def undeclare_parameter(self, name: str) -> None:
        if self.describe_parameter(name).read_only:
            raise ParameterImmutableException(f"the parameter '{name}' is read-only")
        self._parameters.pop(name, None)
        self._descriptors.pop(name, None)

    def has_parameter(self, name: str) -> bool:
        return name in self._parameters

    def __declared(self, name: str) -> Parameter:
        if name in self._parameters:
            return self._parameters[name]
        if not self._allow_undeclared_parameters:
            raise ParameterNotDeclaredException(f"the parameter '{name}' is not declared")
        return Parameter(name)

    def get_parameter(self, name: str) -> Parameter:
        parameter = self.__declared(name)
        if parameter.value is None and not self.describe_parameter(name).dynamic_typing:
            raise ParameterUninitializedException(f"the parameter '{name}' is given no value")
        return parameter

    def get_parameter_or(self, name: str, alternative_value: Any = None) -> Parameter:
        if name in self._parameters and self._parameters[name].value is not None:
            return self._parameters[name]
        return Parameter(name) if alternative_value is None else alternative_value

    def get_parameters(self, names: Iterable[str]) -> list[Parameter]:
        return [self.get_parameter(name) for name in names]

    def get_parameter_type(self, name: str) -> int:
        return int(self.__declared(name).type_)

    def get_parameter_types(self, names: Iterable[str]) -> list[int]:
        return [self.get_parameter_type(name) for name in names]

    def get_parameters_by_prefix(self, prefix: str) -> dict[str, Parameter]:
        start = f"{prefix}." if prefix else ""
        return {
            name[len(start) :]: parameter
            for name, parameter in self._parameters.items()
            if name.startswith(start)
        }

    def describe_parameter(self, name: str) -> Any:
        if name in self._descriptors:
            return self._descriptors[name]
        kind = self.get_parameter_type(name)
        return _descriptor(name=name, type=kind, dynamic_typing=not kind)

    def describe_parameters(self, names: Iterable[str]) -> list[Any]:
        return [self.describe_parameter(name) for name in names]

    def set_descriptor(self, name: str, descriptor: Any, alternative_value: Any = None) -> Any:
        if self.describe_parameter(name).read_only:
            raise ParameterImmutableException(f"the parameter '{name}' is read-only")
        choices = [self.__declared(name)]
        if alternative_value is not None:
            choices.append(Parameter(name, value=parameter_value_to_python(alternative_value)))
        for parameter in choices:
            reason = _type_error(parameter, descriptor) or _range_error(parameter, descriptor)
            if not reason:
                self._parameters[name] = parameter
                self._descriptors[name] = descriptor
                return parameter.get_parameter_value()
        raise InvalidParameterValueException(reason)

    def set_parameters(self, parameter_list: Iterable[Parameter]) -> list[Any]:
        return [self.set_parameters_atomically([parameter]) for parameter in parameter_list]

    def set_parameters_atomically(self, parameter_list: list[Parameter]) -> Any:
        for parameter in parameter_list:
            descriptor = self.describe_parameter(parameter.name)
            if descriptor.read_only:
                return _result(f"the parameter '{parameter.name}' is read-only")
            if reason := _type_error(parameter, descriptor) or _range_error(parameter, descriptor):
                return _result(reason)
        result = self.__ask_callbacks(parameter_list)
        if result.successful:
            self.__store(parameter_list)
        return result

    def add_on_set_parameters_callback(self, callback: Callable[[list[Parameter]], Any]) -> None:
        self._parameters_callbacks.insert(0, callback)

    set_parameters_callback = add_on_set_parameters_callback  # Foxy's name

    def remove_on_set_parameters_callback(self, callback: Callable[..., Any]) -> None:
        self._parameters_callbacks.remove(callback)

    def __ask_callbacks(self, parameters: list[Parameter]) -> Any:
        results = (callback(parameters) for callback in self._parameters_callbacks)
        return next((result for result in results if not result.successful), _result())

    def __store(self, parameters: list[Parameter]) -> None:
        graph = self.__process.graph
        if listeners := [one for one in graph.subscriptions if one.topic == "/parameter_events"]:
            event = make("rcl_interfaces/msg/ParameterEvent", node=self.__node)
            event.stamp = Clock().now().to_msg()
            for parameter in parameters:
                is_new = parameter.name not in self._parameters
                changes = event.new_parameters if is_new else event.changed_parameters
                changes.append(parameter.to_parameter_msg())
            for listener in listeners:
                graph.post(listener, received(event))
        self._parameters.update({parameter.name: parameter for parameter in parameters})


def serve_parameters(node: Parameters, request: Any, response: Any) -> Any:
    """The callback of the services that every node offers, such as ``~/get_parameters``."""
    verb = type(request).__name__.partition("_")[0]
    try:
        if verb == "GetParameters":
            found = node.get_parameters(request.names)
            response.values = [parameter.get_parameter_value() for parameter in found]
        elif verb == "GetParameterTypes":
            response.types = node.get_parameter_types(request.names)
        elif verb == "DescribeParameters":
            response.descriptors = node.describe_parameters(request.names)
        elif verb == "ListParameters":
            starts = tuple(f"{prefix}." for prefix in request.prefixes) or ("",)
            response.result.names = [n for n in node._parameters if f"{n}.".startswith(starts)]
        elif verb == "SetParameters":
            response.results = [_set_remotely(node, [one]) for one in request.parameters]
        else:
            response.result = _set_remotely(node, request.parameters)
    except (ParameterNotDeclaredException, ParameterUninitializedException):
        return type(response)()  # ROS answers with an empty list
    return response


def _set_remotely(node: Parameters, messages: list[Any]) -> Any:
    try:
        return node.set_parameters_atomically(list(map(Parameter.from_parameter_msg, messages)))
    except ParameterNotDeclaredException as error:
        return _result(str(error))
