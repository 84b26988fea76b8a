"""Telling which convention a controller follows, from its signature and its source."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.ros.graph import NodeBase
from f110_sb3.controllers.spec import SPEED_FIRST, STEER_FIRST
from f110_sb3.errors import UserError, suggest

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller, Interface

CALL = "__call__"
METHODS: dict[str, tuple[str, ...]] = {
    "scan": ("act", CALL),
    "batched": ("act",),
    "obs": ("plan", "act", "get_action", CALL),
    "gym": ("plan", "act", "get_action", CALL),
    "riders": ("process_observation", "process_lidar", CALL),
    "pose": ("plan", CALL),
}
"""The usual methods of each interface. The first that a class has is used."""
_ANY_METHOD = ("act", CALL, "process_observation", "process_lidar", "plan", "get_action")
_ORDERS = {"scan": STEER_FIRST, "obs": STEER_FIRST, "gym": SPEED_FIRST, "riders": SPEED_FIRST}

OBSERVATION = re.compile(r"_?(obs|observations?)(_dict)?$")
SPACE = re.compile(r"_?(action_)?space$")
EGO = re.compile(r"_?(ego|agent|car)(_\w+)?$|(index|idx)$")
SCAN = re.compile(r"_?(scans?|ranges|lidar|laser)(_\w+)?$")
SPEED = re.compile(r"_?(\w+_)?(speed|velocity|vel|v|vx)$")
STATES = re.compile(r"(\w+_)?states?$")
_POSE = re.compile(r"(\w+_|p)?x (\w+_|p)?y (\w+_)?(theta|yaw|heading|psi)\b")
_STEER_NAME = re.compile(r"steer|angle|delta", re.IGNORECASE)
_SPEED_NAME = re.compile(r"speed|vel|^v$", re.IGNORECASE)

_GYM_KEYS = {"poses_x", "poses_y", "poses_theta", "linear_vels_x", "ang_vels_z", "ego_idx"}
_OBS_KEYS = {"scan", "scans", "pose", "vehicle_speed", "vehicle_state", "velocity", "speed"}
_STATE_ATTRIBUTES = {"n", "scan", "speed", "x", "y", "yaw", "target", "lateral", "due", "time"}


class Convention(NamedTuple):
    """How a controller is called: the values for these keys of `controller`."""

    interface: Interface
    method: str | None
    returns: tuple[str, ...] | None


@dataclass(frozen=True)
class CommandMethod:
    """The function or method that gives each command."""

    name: str | None
    """None where the controller is a function."""
    function: Callable[..., Any]
    parameters: list[inspect.Parameter]
    """Without ``self``."""

    @property
    def names(self) -> list[str]:
        variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        return [p.name for p in self.parameters if p.kind not in variable]

    @property
    def required(self) -> list[str]:
        return [p.name for p in self.parameters if p.name in self.names and p.default is p.empty]

    @property
    def line(self) -> str | None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else None

    def __str__(self) -> str:
        return f"{self.name or self.function.__name__}({', '.join(self.names)})"


def method_of(target: Any, name: str | None) -> CommandMethod:
    if not inspect.isclass(target):
        return CommandMethod(None, target, list(inspect.signature(target).parameters.values()))
    assert name is not None
    function = getattr(target, name)
    parameters = list(inspect.signature(function).parameters.values())
    is_static = isinstance(inspect.getattr_static(target, name), (staticmethod, classmethod))
    takes_self = not is_static and parameters and parameters[0].kind != parameters[0].VAR_POSITIONAL
    return CommandMethod(name, function, parameters[1:] if takes_self else parameters)


def _methods(target: Any, controller: Controller) -> list[CommandMethod]:
    """Those that might be the one to call, the likeliest first."""
    if not inspect.isclass(target):
        if controller.method:
            raise UserError(f"{target.__name__} is a function, so remove controller.method")
        return [method_of(target, None)]
    defined = [name for name in dir(target) if callable(getattr(target, name, None))]
    public = [name for name in defined if not name.startswith("_")]
    if controller.method and controller.method not in defined:
        advice = suggest(controller.method, public)
        raise UserError(f"{target.__name__} has no method '{controller.method}'. {advice}")
    usual = [controller.method] if controller.method else METHODS.get(controller.interface or "")
    found = [method_of(target, name) for name in usual or _ANY_METHOD if name in defined]
    if not found:
        example = next(iter(public), "plan")
        raise UserError(
            f"{target.__name__} needs act(state) for a batch, or __call__(scan, speed) for a car. "
            f"To call another method, add: controller: {{interface: "
            f"{controller.interface or 'obs'}, method: {example}}}"
        )
    return sorted(found, key=lambda method: not method.names)


def _definition(project: Project, function: Any) -> ast.AST | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename not in project.sources:
        return None
    for node in ast.walk(project.sources[code.co_filename].tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first_line == code.co_firstlineno:
                return node
    return None


def _nodes(project: Project, target: Any, method: CommandMethod) -> Iterator[ast.AST]:
    """The syntax of the method, and of the rest of its class."""
    bases = getattr(target, "__mro__", ())
    members = [item for base in bases for item in vars(base).values() if inspect.isfunction(item)]
    for function in (method.function, *members):
        if (definition := _definition(project, function)) is not None:
            yield from ast.walk(definition)


def _key_read(node: ast.AST, variable: str) -> str | None:
    """The key of ``variable["key"]`` or ``variable.get("key")``."""
    if isinstance(node, ast.Subscript):
        holder, key = node.value, _index_of(node)
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "get" and node.args:
        holder, key = vars(node.func)["value"], node.args[0]
    else:
        return None
    text = key.value if isinstance(key, ast.Constant) else None
    return text if getattr(holder, "id", None) == variable and isinstance(text, str) else None


def _index_of(node: ast.Subscript) -> ast.AST:
    """Python 3.8 wraps what is between the brackets."""
    return vars(node.slice)["value"] if type(node.slice).__name__ == "Index" else node.slice


def _names_in(expression: ast.AST) -> list[str]:
    """The variables, attributes and text keys that an expression mentions."""
    fields = [vars(node) for node in ast.walk(expression)]
    found = [field.get("id") or field.get("attr") or field.get("value") for field in fields]
    return [name for name in found if isinstance(name, str)]


def _dictionary_interface(nodes: list[ast.AST], variable: str) -> Interface | None:
    keys = {_key_read(node, variable) for node in nodes}
    picks_a_car = any(
        isinstance(node, ast.Subscript)
        and _key_read(node.value, variable) == "scans"
        and not isinstance(node.slice, ast.Slice)
        for node in nodes
    )
    if keys & _GYM_KEYS or picks_a_car:
        return "gym"
    return "obs" if keys & _OBS_KEYS else None


def _reads_state(nodes: list[ast.AST], variable: str) -> bool:
    return any(
        isinstance(node, ast.Attribute)
        and getattr(node.value, "id", None) == variable
        and node.attr in _STATE_ATTRIBUTES
        for node in nodes
    )


def _interface(project: Project, target: Any, method: CommandMethod) -> Interface | None:
    first, second = [*method.names, "", ""][:2]
    nodes = list(_nodes(project, target, method))
    if method.name in ("process_observation", "process_lidar"):
        return "riders"
    if SPACE.match(first) and OBSERVATION.match(second):
        return _dictionary_interface(nodes, second) or "obs"
    if OBSERVATION.match(first) and EGO.match(second) and second in method.required:
        return "gym"
    if by_keys := _dictionary_interface(nodes, first):
        return by_keys
    if _POSE.match(" ".join(method.names)):
        return "pose"
    if method.name == "act" and len(method.required) < 2:
        if second and (SCAN.match(first) or SPEED.match(second)):
            return "scan"
        if not OBSERVATION.match(first) or _reads_state(nodes, first) or hasattr(target, "setup"):
            return "batched" if first else "scan"
        return "obs"
    if method.name in (None, "act", CALL):
        takes_any = any(p.kind is p.VAR_POSITIONAL for p in method.parameters)
        return "scan" if second or takes_any else None
    if SCAN.match(first) and SPEED.match(second):
        return "scan"
    if method.name == "plan" and first == "states":
        return "pose"
    return None


def _order_of(value: ast.expr | None) -> tuple[str, ...] | None:
    """What the names in a pair such as ``np.array([speed, steer])`` say."""
    while isinstance(value, ast.Call) and value.args:
        value = value.args[0]
    while isinstance(value, ast.List) and len(value.elts) == 1:
        value = value.elts[0]
    if not isinstance(value, (ast.Tuple, ast.List)) or len(value.elts) != 2:
        return None
    says = [
        (any(map(_STEER_NAME.search, names)), any(map(_SPEED_NAME.search, names)))
        for names in map(_names_in, value.elts)
    ]
    return {
        ((True, False), (False, True)): STEER_FIRST,
        ((False, True), (True, False)): SPEED_FIRST,
    }.get((says[0], says[1]))


def _written_order(project: Project, method: CommandMethod) -> tuple[str, ...] | None:
    definition = _definition(project, method.function)
    nodes = list(ast.walk(definition)) if definition else []
    values = [node.value for node in nodes if isinstance(node, ast.Return)]
    returned = {value.id for value in values if isinstance(value, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in returned:
            values.append(node.value)
    orders = {_order_of(value) for value in values} - {None}
    return orders.pop() if len(orders) == 1 else None


def _is_node(project: Project, target: Any) -> bool:
    if inspect.isclass(target):
        return issubclass(target, NodeBase)
    if isinstance(target, NodeBase):  # a C++ program
        return True
    code = getattr(target, "__code__", None)
    return "rclpy" in project.imported and code is not None and "init" in code.co_names


def recognise(project: Project, target: Any, controller: Controller) -> Convention:
    """The convention that ``target`` follows. What ``controller`` already says is kept."""
    if controller.interface == "process":
        raise UserError("a program is named by algorithm: process, with controller.command")
    if controller.interface == "ros2" or (not controller.interface and _is_node(project, target)):
        return Convention("ros2", controller.method, controller.returns)
    if not controller.interface and hasattr(target, "stage"):
        return Convention("batched", controller.method, controller.returns)
    methods = _methods(target, controller)
    for method in methods:
        interface = controller.interface or _interface(project, target, method)
        if interface is not None:
            break
    else:
        raise UserError(
            f"cannot tell what {methods[0]} is given. Add one of these lines to its car:\n"
            "    controller: {interface: obs}     # a dict with scan, pose and vehicle_speed\n"
            "    controller: {interface: gym}     # f1tenth_gym's dict, with a list over cars\n"
            "    controller: {interface: riders}  # the ranges alone\n"
            "    controller: {interface: pose}    # x, y and heading, or the car's state"
        )
    returns = controller.returns
    if interface != "batched" and returns is None:
        written = None if interface == "scan" else _written_order(project, method)
        returns = written or _ORDERS.get(interface)
        if returns is None:
            raise UserError(
                f"cannot tell the order of what {method} returns. Add to its car: "
                "controller: {returns: [steer, speed]}, or [speed, steer]"
            )
    return Convention(interface, method.name, returns)
