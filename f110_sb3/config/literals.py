"""The Python expressions that RL Zoo's settings hold as text. They are parsed, never evaluated."""

import ast
from typing import Any

from f110_sb3.errors import UserError

_KEYS = ("policy_kwargs", "replay_buffer_kwargs", "normalize")


def is_literal(name: str, value: object) -> bool:
    """Whether the value of the key ``name`` is a mapping in the Zoo's spelling."""
    return name in _KEYS and isinstance(value, str) and value.lstrip().startswith(("dict(", "{"))


def python_literal(text: str) -> Any:
    """Numbers, lists and ``dict(...)`` as data. A class such as ``nn.ReLU`` becomes its name."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise UserError(
            f"cannot read {text!r:.80} ({error}). It is never evaluated, so it may hold only "
            "dict(...), lists, numbers, text and the names of classes."
        ) from error


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            if all(keyword.arg for keyword in keywords):
                return {keyword.arg: _value(keyword.value) for keyword in keywords}
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(item) for key, item in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name):
            return f"{_value(owner)}.{name}"
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return ast.literal_eval(node)
    raise ValueError(f"{ast.unparse(node) if node else '**'} is code")
