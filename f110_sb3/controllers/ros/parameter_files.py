"""Reading ROS parameter files as rcl does, which is not as PyYAML does.

This runs in the main process, since a team's own interpreter may lack PyYAML.
``arguments.Arguments.parameters_for`` decides which of a file's sections apply to a node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from f110_sb3.errors import UserError

SECTION = "ros__parameters"
_TRUE = {"Y", "y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
_FALSE = {"N", "n", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
_INTEGERS = {r"[-+]?0[xX][0-9a-fA-F]+": 16, r"[-+]?0[0-7]*": 8, r"[-+]?[1-9][0-9]*": 10}
_FLOAT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.?inf|infinity|\.?nan)", re.IGNORECASE)


def parse_sections(text: str, source: str) -> dict[str, dict[str, Any]]:
    """The parameters under each node name or pattern. A key that comes twice is merged."""
    sections: dict[str, dict[str, Any]] = {}
    for document in _compose(text, source):
        for keys, leaf in _leaves(document, ()):
            place = f"{source}:{leaf.start_mark.line + 1}"
            if SECTION not in keys[1:-1]:
                raise UserError(f"{place}: ROS needs each value under `NODE: {SECTION}:`")
            split = keys.index(SECTION)
            node = re.sub("//+", "/", "/".join(keys[:split]))
            sections.setdefault(node, {})[".".join(keys[split + 1 :])] = _value(leaf, place)
    return sections


def parse_value(text: str, place: str) -> Any:
    """One parameter's value, from its YAML."""
    documents = _compose(text, place)
    return _value(documents[0], place) if documents else ""


def _compose(text: str, source: str) -> list[yaml.Node]:
    """YAML with its scalars still as text, since rcl gives them other types than PyYAML does."""
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.AliasEvent) and event.start_mark:
                line = event.start_mark.line + 1
                raise UserError(f"{source}:{line}: ROS does not read YAML aliases. Write it out.")
        return list(yaml.compose_all(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{source}:{line}: this is not YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{source}: {error}") from error


def _leaves(node: yaml.Node, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        yield keys, node
        return
    for key, child in node.value:
        yield from _leaves(child, (*keys, str(key.value)))


def _value(node: yaml.Node, place: str) -> Any:
    if isinstance(node, yaml.SequenceNode):
        items = [_value(item, place) for item in node.value]
        if len(set(map(type, items))) > 1 or any(isinstance(item, list) for item in items):
            raise UserError(f"{place}: ROS needs a flat list of one type. Write 1.0 beside 2.5.")
        return items
    if not isinstance(node, yaml.ScalarNode) or not (node.value or node.style):
        raise UserError(f"{place}: ROS needs a number, a string, a bool or a list here")
    text = node.value
    if node.style in ("'", '"'):
        return text
    if text in _TRUE or text in _FALSE:
        return text in _TRUE
    for pattern, base in _INTEGERS.items():
        if re.fullmatch(pattern, text):
            return int(text, base)
    return float(re.sub(r"\.(?=[iInN])", "", text)) if _FLOAT.fullmatch(text) else text
