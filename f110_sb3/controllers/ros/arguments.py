"""What ``--ros-args`` tell a process, by rcl's rules: names, remapping and parameters."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.state.introspection import Capturable

ALL_NODES = "/**"
_FULL_NAME = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")


class InvalidTopicNameException(Exception):
    pass


class InvalidNodeNameException(Exception):
    pass


def join(*names: str) -> str:
    """The absolute name that namespaces and a last name make together."""
    return "/" + "/".join(filter(None, (name.strip("/") for name in names)))


def expand(name: str, node: str) -> str:
    """The absolute name of a topic or a service, for the node whose full name is ``node``."""
    namespace, _, own = node.rpartition("/")
    full = re.sub(r"\{(ns|namespace)\}", namespace, name).replace("{node}", own)
    if full.startswith("~"):
        full = node + full[1:]
    elif not full.startswith("/"):
        full = f"{namespace}/{full}"
    if not _FULL_NAME.fullmatch(full):
        raise InvalidTopicNameException(f"'{name}' is not a valid name for a topic or a service")
    return full


@dataclass
class Arguments(Capturable):
    remaps: list[tuple[str, str]] = field(default_factory=list)
    """Each rule as written, such as ``("planner:scan", "clean")``. The first that fits counts."""
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Parameters by node name or pattern. A later section overrides an earlier one."""

    def read(self, words: Sequence[str]) -> None:
        """Add the rules and the parameters of a command line."""
        words = list(words)
        given = words[words.index("--ros-args") + 1 :] if "--ros-args" in words else []
        for flag, value in zip(given, given[1:]):
            name, _, text = value.partition(":=")
            if flag in ("-r", "--remap"):
                self.remaps.append((name, text))
            elif flag in ("-p", "--param"):
                node, _, name = name.rpartition(":")
                self.add_parameters(node or ALL_NODES, {name: parse_value(text, value)})
            elif flag == "--params-file":
                self.add_file(Path(value))

    def add_parameters(self, pattern: str, values: dict[str, Any]) -> None:
        self.sections.setdefault(pattern, {}).update(copy.deepcopy(values))

    def add_file(self, path: Path, substitute: Callable[[str], str] | None = None) -> None:
        """``substitute`` rewrites the file's text first."""
        text = _read_text(path.absolute(), path.read_bytes())
        sections = _parse_sections(substitute(text) if substitute else text, str(path))
        for pattern, values in sections.items():
            self.add_parameters(pattern, values)

    def rules_for(self, name: str) -> Iterator[tuple[str, str]]:
        """The remapping rules that apply to a node of this name, without their prefixes."""
        for old, new in self.remaps:
            node, _, old = re.sub("ros(topic|service)://", "", old).rpartition(":")
            if node in ("", name):
                yield old, new

    def parameters_for(self, node: str) -> dict[str, Any] | None:
        """The values for the node with this full name, or None if no section is for it."""
        found = [values for pattern, values in self.sections.items() if _fits(pattern, node)]
        return {name: value for part in found for name, value in part.items()} if found else None


def _fits(pattern: str, node: str) -> bool:
    """In a pattern, ``/*`` stands for one part of a name and ``/**`` for any number."""
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    parts = join(pattern).split("/")[1:]
    expression = "".join(wildcards.get(part, "/" + re.escape(part)) for part in parts)
    return re.fullmatch(expression, node) is not None


def node_name(name: str, namespace: str, arguments: Sequence[Arguments]) -> str:
    """A node's full name after remapping. Earlier ``arguments`` take precedence."""

    def remapped(usual: str, *keys: str) -> str:
        rules = (rule for part in arguments for rule in part.rules_for(name))
        return next((new for old, new in rules if old in keys), usual)

    name = remapped(name, "__node", "__name")
    full = join(remapped(namespace, "__ns"), name)
    if "/" in name or not _FULL_NAME.fullmatch(full):
        raise InvalidNodeNameException(f"'{full}' is not a valid name for a node")
    return full


def resolve(name: str, node: str, arguments: Sequence[Arguments]) -> str:
    """A topic's or a service's absolute name after remapping."""
    full = expand(name, node)
    for part in arguments:
        for old, new in part.rules_for(node.rpartition("/")[2]):
            if not old.startswith("__") and expand(old, node) == full:
                return expand(new, node)
    return full


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested parameters under their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_nested = isinstance(value, dict)
        flat.update(flatten(value, f"{prefix}{name}.") if is_nested else {prefix + name: value})
    return flat


@functools.lru_cache(maxsize=1024)
@in_main_process
def parse_value(text: str, place: str) -> Any:
    """One parameter's value, from its YAML. ``place`` begins the message of an error."""
    from f110_sb3.controllers.ros import parameter_files

    return parameter_files.parse_value(text, place)


@functools.lru_cache(maxsize=64)
@in_main_process
def _read_text(path: Path, contents: bytes) -> str:
    """``contents`` is the key of the cache, so that an edited file is read again."""
    from f110_sb3 import limits
    from f110_sb3.config.text import read_text

    return read_text(path, limits.YAML_BYTES)


@functools.lru_cache(maxsize=64)
@in_main_process
def _parse_sections(text: str, source: str) -> dict[str, dict[str, Any]]:
    from f110_sb3.controllers.ros import parameter_files

    return parameter_files.parse_sections(text, source)
