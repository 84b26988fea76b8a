"""YAML with the numbers people expect, line numbers for errors, and bounded size.

RL Zoo's settings also hold Python expressions as text. They are parsed here, and never evaluated.
"""

import ast
import copy
import functools
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from f110_sb3 import limits
from f110_sb3.config.text import UNREADABLE, read_text
from f110_sb3.errors import UserError

Key = tuple[Any, ...]

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INT = re.compile(rf"[-+]?{_DIGITS}$")
_FLOAT = re.compile(
    rf"[-+]?(?:{_DIGITS}\.?[0-9_]*|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?$"
    r"|[-+]?\.(?:inf|Inf|INF)$|\.(?:nan|NaN|NAN)$"
)
_PLAIN_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null")}


class _NumberLoader(yaml.SafeLoader):
    """YAML 1.1 reads ``3e-4`` as text, ``010`` as 8 and ``1:30`` as 90. This does not."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_NumberLoader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _class in (_NumberLoader, _Dumper):
    _class.add_implicit_resolver(_TAG + "int", _INT, list("+-0123456789"))
    _class.add_implicit_resolver(_TAG + "float", _FLOAT, list("+-.0123456789"))
_NumberLoader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


@dataclass
class Document:
    """Parsed YAML, with the line of each key and the mistakes that did not stop the parse."""

    name: str
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class _DocumentBuilder:
    def __init__(self, loader: _NumberLoader, document: Document) -> None:
        self.loader = loader
        self.document = document
        self.count = 0

    def place(self, node: yaml.Node) -> str:
        return f"{self.document.name}:{node.start_mark.line + 1}"

    def build(self, node: yaml.Node, path: Key, depth: int = 0) -> Any:
        self.count += 1
        if self.count > limits.YAML_NODES or depth > limits.YAML_DEPTH:
            raise UserError(
                f"{self.place(node)}: with its aliases expanded, the file is over the limit of "
                f"{limits.YAML_NODES:,} values nested {limits.YAML_DEPTH} deep"
            )
        if isinstance(node, yaml.MappingNode) and node.tag == _TAG + "map":
            return self.mapping(node, path, depth + 1)
        if isinstance(node, yaml.SequenceNode) and node.tag == _TAG + "seq":
            return [self.build(item, (*path, i), depth + 1) for i, item in enumerate(node.value)]
        if node.tag not in _PLAIN_TAGS or not isinstance(node, yaml.ScalarNode):
            raise UserError(f"{self.place(node)}: the tag {node.tag} is not supported. Remove it.")
        if UNREADABLE in node.value:
            raise UserError(f"{self.place(node)}: this is not UTF-8 text. Save the file as UTF-8.")
        try:
            return self.loader.construct_object(node)
        except (ValueError, KeyError, IndexError) as error:
            raise UserError(f"{self.place(node)}: cannot read {node.value[:40]!r}") from error

    def mapping(self, node: yaml.MappingNode, path: Key, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise UserError(f"{self.place(key_node)}: a key must be a plain name")
            if key_node.tag == _TAG + "merge":
                merged = self.build(value_node, path, depth)
                for source in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(source, dict):
                        raise UserError(f"{self.place(key_node)}: '<<' takes mappings")
                    inherited = source | inherited
                continue
            key = key_node.value
            if key in own:
                self.document.problems.append(
                    f"{self.place(key_node)}: duplicate key '{key}', first on line "
                    f"{self.document.lines[(*path, key)]}. Keep one."
                )
            self.document.lines[(*path, key)] = key_node.start_mark.line + 1
            own[key] = self.build(value_node, (*path, key), depth)
        return inherited | own


def _check_depth(text: str, name: str) -> None:
    """PyYAML composes by recursion, so depth is measured on the event stream first."""
    depth = 0
    for event in yaml.parse(text, _NumberLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.YAML_DEPTH:
            raise UserError(f"{name}: nesting is over the limit of {limits.YAML_DEPTH} levels")


def parse_yaml(text: str, name: str) -> Document:
    """Parse a text. Results are cached, since presets are read for every variant of a scenario."""
    parsed = _parse(text, name)
    return Document(name, copy.deepcopy(parsed.data), dict(parsed.lines), list(parsed.problems))


@functools.lru_cache(maxsize=128)
def _parse(text: str, name: str) -> Document:
    document = Document(name)
    try:
        _check_depth(text, name)
        loader = _NumberLoader(text)
        node = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        reason = f"{error.context or ''} {error.problem}".strip()
        if "\t" in text.split("\n")[line]:
            reason = "YAML does not allow a tab here. Use spaces."
        elif "escape" in reason:
            reason += ". Put paths with backslashes in single quotes, or use '/'."
        raise UserError(f"{name}:{line + 1}: {reason}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{name}: {error}") from error
    if node is not None:
        document.data = _DocumentBuilder(loader, document).build(node, ())
    return document


def read_document(path: Path) -> Document:
    """Read a file whose top level is a mapping."""
    document = parse_yaml(read_text(path, limits.YAML_BYTES), str(path))
    if document.data is None:
        raise UserError(f"{path}: the file is empty")
    if not isinstance(document.data, dict):
        raise UserError(f"{path}: expected 'key: value' lines at the top level")
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    document = read_document(path)
    if document.problems:
        raise UserError("\n".join(document.problems))
    return dict(document.data)


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=99)


_LITERAL_KEYS = ("policy_kwargs", "replay_buffer_kwargs", "normalize")


def is_literal(name: str, value: object) -> bool:
    """Whether the value of the key ``name`` is a mapping in the Zoo's spelling."""
    return (
        name in _LITERAL_KEYS
        and isinstance(value, str)
        and value.lstrip().startswith(("dict(", "{"))
    )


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
