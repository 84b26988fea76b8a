"""``launch.substitutions`` and ``launch.conditions``: text that is worked out during the launch."""

from __future__ import annotations

import ast
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

from f110_sb3.controllers.ros.launch.context import LaunchContext
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.errors import UserError

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.In: lambda item, among: item in among,
    ast.NotIn: lambda item, among: item not in among,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "bool": bool,
    "len": len,
    "min": min,
    "max": max,
    "lower": str.lower,
    "upper": str.upper,
    "strip": str.strip,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


class Substitution:
    def perform(self, context: LaunchContext) -> str:
        raise NotImplementedError


def perform_substitutions(context: LaunchContext, value: Any) -> str:
    """The text of a string, a path, a substitution or a list of them."""
    if isinstance(value, Substitution):
        return value.perform(context)
    if isinstance(value, (list, tuple)):
        return "".join(perform_substitutions(context, part) for part in value)
    return "" if value is None else str(value)


def is_true(context: LaunchContext, value: Any) -> bool:
    text = perform_substitutions(context, value)
    if text.lower() not in ("true", "1", "false", "0"):
        raise UserError(f"a condition must be true, false, 1 or 0, and is '{text}'")
    return text.lower() in ("true", "1")


class Computed(Substitution):
    """A substitution that is a function of the context."""

    def __init__(self, compute: Callable[[LaunchContext], object]) -> None:
        self._compute = compute

    def perform(self, context: LaunchContext) -> str:
        result = self._compute(context)
        return str(result).lower() if isinstance(result, bool) else str(result)

    def __truediv__(self, other: Any) -> Substitution:
        return PathJoinSubstitution([self, other])


class LaunchConfiguration(Computed):
    def __init__(self, variable_name: Any, *, default: Any = None) -> None:
        self.variable_name = variable_name
        self._default = default

    def perform(self, context: LaunchContext) -> str:
        name = perform_substitutions(context, self.variable_name)
        context.used.add(name)
        if name not in context.launch_configurations and self._default is None:
            raise UserError(
                f"the launch argument '{name}' has no value. Add params: {{{name}: ...}}"
            )
        return perform_substitutions(
            context, context.launch_configurations.get(name, self._default)
        )


class FindPackageShare(Computed):
    def __init__(self, package: Any) -> None:
        super().__init__(lambda context: context.share(perform_substitutions(context, package)))

    def find(self, package_name: str) -> str:
        from f110_sb3.controllers.ros.modules import get_package_share_directory

        return get_package_share_directory(package_name)


def TextSubstitution(*, text: str) -> Substitution:
    return Computed(lambda context: text)


def PathJoinSubstitution(substitutions: Iterable[Any]) -> Substitution:
    parts = list(substitutions)
    return Computed(
        lambda context: os.path.join(*(perform_substitutions(context, p) for p in parts))
    )


def ThisLaunchFileDir() -> Substitution:
    return Computed(lambda context: context.files[-1].parent)


def ThisLaunchFile() -> Substitution:
    return Computed(lambda context: context.files[-1])


def EnvironmentVariable(name: Any, *, default_value: Any = None) -> Substitution:
    def compute(context: LaunchContext) -> str:
        variable = perform_substitutions(context, name)
        value = context.environment.get(variable, os.environ.get(variable, default_value))
        if value is None:
            raise UserError(f"the environment variable {variable} is not set")
        return perform_substitutions(context, value)

    return Computed(compute)


def AnonName(name: Any) -> Substitution:
    return Computed(lambda context: f"{perform_substitutions(context, name)}_anonymous")


def FindExecutable(*, name: Any) -> Substitution:
    return Computed(lambda context: perform_substitutions(context, name))


def Command(command: Any, **options: object) -> Substitution:
    """It usually runs xacro for a node that is left out, and is then never performed."""

    def compute(context: LaunchContext) -> str:
        raise NotCovered(f"the output of the command `{perform_substitutions(context, command)}`")

    return Computed(compute)


def NotSubstitution(value: Any) -> Substitution:
    return Computed(lambda context: not is_true(context, value))


def AndSubstitution(left: Any, right: Any) -> Substitution:
    return Computed(lambda context: is_true(context, left) and is_true(context, right))


def OrSubstitution(left: Any, right: Any) -> Substitution:
    return Computed(lambda context: is_true(context, left) or is_true(context, right))


def EqualsSubstitution(left: Any, right: Any) -> Substitution:
    def compute(context: LaunchContext) -> bool:
        sides = {perform_substitutions(context, side) for side in (left, right)}
        spellings = {side.lower() for side in sides}
        return len(sides) == 1 or spellings <= {"true", "1"} or spellings <= {"false", "0"}

    return Computed(compute)


def NotEqualsSubstitution(left: Any, right: Any) -> Substitution:
    return NotSubstitution(EqualsSubstitution(left, right))


def IfElseSubstitution(condition: Any, if_value: Any = "", else_value: Any = "") -> Substitution:
    return Computed(
        lambda context: perform_substitutions(
            context, if_value if is_true(context, condition) else else_value
        )
    )


def PythonExpression(expression: Any, python_modules: object = None) -> Substitution:
    def compute(context: LaunchContext) -> str:
        text = perform_substitutions(context, expression).strip()
        try:
            return str(_evaluate(ast.parse(text, mode="eval").body))
        except (LookupError, SyntaxError, TypeError, ValueError, ArithmeticError) as error:
            raise NotCovered(f"the expression `{text}`") from error

    return Computed(compute)


def _evaluate(node: Any) -> Any:
    """Arithmetic, comparisons and a few functions. Launch arguments are data, so never ``eval``."""
    if isinstance(node, ast.BoolOp):
        for operand in node.values:
            value = _evaluate(operand)
            if bool(value) == isinstance(node.op, ast.Or):
                break
        return value
    if isinstance(node, ast.Compare):
        values = [_evaluate(part) for part in (node.left, *node.comparators)]
        return all(_OPERATORS[type(op)](a, b) for op, a, b in zip(node.ops, values, values[1:]))
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_evaluate(node.operand))
    if isinstance(node, ast.IfExp):
        return _evaluate(node.body if _evaluate(node.test) else node.orelse)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return _FUNCTIONS[node.func.attr](*map(_evaluate, (node.func.value, *node.args)))
    if isinstance(node, ast.Call):
        return _FUNCTIONS[getattr(node.func, "id", "")](*map(_evaluate, node.args))
    return ast.literal_eval(node)


class Condition:
    def __init__(self, *, predicate: Callable[[LaunchContext], bool]) -> None:
        self.evaluate = predicate


def IfCondition(predicate_expression: Any) -> Condition:
    return Condition(predicate=lambda context: is_true(context, predicate_expression))


def UnlessCondition(predicate_expression: Any) -> Condition:
    return IfCondition(NotSubstitution(predicate_expression))


def LaunchConfigurationEquals(launch_configuration_name: str, expected_value: Any) -> Condition:
    given = LaunchConfiguration(launch_configuration_name, default="")
    return Condition(
        predicate=lambda context: (
            given.perform(context) == perform_substitutions(context, expected_value)
        )
    )


def LaunchConfigurationNotEquals(launch_configuration_name: str, expected_value: Any) -> Condition:
    equals = LaunchConfigurationEquals(launch_configuration_name, expected_value)
    return Condition(predicate=lambda context: not equals.evaluate(context))
