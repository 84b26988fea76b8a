"""``rclpy.parameter``, and the methods of a node that deal with parameters."""

import array
import enum
from collections.abc import Callable, Iterable
from typing import Any

from f110_sb3.controllers.ros.graph import Launch
from f110_sb3.controllers.ros.messages import standard
from f110_sb3.controllers.state.introspection import Capturable


class ParameterNotDeclaredException(Exception):
    pass


class ParameterAlreadyDeclaredException(Exception):
    pass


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

    def __init__(self, name: str, type_: "Parameter.Type | None" = None, value: Any = None) -> None:
        self.name = name
        self.value = value
        self.type_ = _type_of(value) if type_ is None else type_

    def get_parameter_value(self) -> Any:
        """Only the field of its own type is set, as in ROS."""
        message = standard("rcl_interfaces/msg/ParameterValue")(type=int(self.type_))
        if self.type_ != Parameter.Type.NOT_SET:
            setattr(message, f"{self.type_.name.lower()}_value", self.value)
        return message


def _type_of(value: Any) -> Parameter.Type:
    names = {bool: "BOOL", int: "INTEGER", float: "DOUBLE", str: "STRING"}
    is_array = isinstance(value, list | tuple | array.array)
    element = next(iter(value), "") if is_array else value
    name = next((name for kind, name in names.items() if isinstance(element, kind)), None)
    if name is None:
        return Parameter.Type.NOT_SET
    return Parameter.Type[f"{name}_ARRAY" if is_array else name]


def _like(declared: Parameter.Type, value: Any) -> Any:
    """A scenario may write 3 for 3.0."""
    if declared == Parameter.Type.DOUBLE and type(value) is int:
        return float(value)
    if declared == Parameter.Type.DOUBLE_ARRAY and isinstance(value, list):
        return [float(item) for item in value]
    if declared == Parameter.Type.INTEGER and type(value) is float and value.is_integer():
        return int(value)
    return value


class Parameters(Capturable):
    """The base of ``Node``."""

    def _begin_parameters(self, launch: Launch, given: dict[str, Any], lenient: bool) -> None:
        self.__launch = launch
        self.__given = given
        self.__lenient = lenient
        self.__watchers: list[Callable[[list[Parameter]], Any]] = []
        self._parameters = {"use_sim_time": Parameter("use_sim_time", value=True)}

    def declare_parameter(
        self, name: str, value: Any = None, descriptor: object = None, ignore_override: bool = False
    ) -> Parameter:
        if name in self._parameters and name != "use_sim_time":
            raise ParameterAlreadyDeclaredException(name)
        declared = _type_of(value)
        if isinstance(value, Parameter.Type):
            declared = value
            value = None
        if name in self.__given and not ignore_override:
            value = _like(declared, self.__given[name])
        self.__launch.declared.add(name)
        self._parameters[name] = Parameter(name, value=value)
        return self._parameters[name]

    def declare_parameters(
        self, namespace: str, parameters: Iterable[tuple[Any, ...]], ignore_override: bool = False
    ) -> list[Parameter]:
        prefix = f"{namespace}." if namespace else ""
        return [
            self.declare_parameter(prefix + name, next(iter(rest), None), None, ignore_override)
            for name, *rest in parameters
        ]

    def has_parameter(self, name: str) -> bool:
        return name in self._parameters

    def get_parameter(self, name: str) -> Parameter:
        if name not in self._parameters and not self.__lenient:
            raise ParameterNotDeclaredException(name)
        return self.get_parameter_or(name)

    def get_parameter_or(self, name: str, alternative_value: Any = None) -> Parameter:
        if name in self._parameters:
            return self._parameters[name]
        return Parameter(name) if alternative_value is None else alternative_value

    def get_parameters(self, names: Iterable[str]) -> list[Parameter]:
        return [self.get_parameter(name) for name in names]

    def get_parameters_by_prefix(self, prefix: str) -> dict[str, Parameter]:
        start = f"{prefix}." if prefix else ""
        return {
            n.removeprefix(start): p for n, p in self._parameters.items() if n.startswith(start)
        }

    def set_parameters(self, parameter_list: Iterable[Parameter]) -> list[Any]:
        results = []
        for parameter in parameter_list:
            self.get_parameter(parameter.name)
            accepted = all(watcher([parameter]).successful for watcher in self.__watchers)
            if accepted:
                self._parameters[parameter.name] = parameter
            results.append(standard("rcl_interfaces/msg/SetParametersResult")(successful=accepted))
        return results

    def add_on_set_parameters_callback(self, callback: Callable[[list[Parameter]], Any]) -> None:
        self.__watchers.insert(0, callback)
