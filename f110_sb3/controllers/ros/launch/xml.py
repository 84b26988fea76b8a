"""Reading an XML launch file into the actions that a Python one would return."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from f110_sb3.controllers.ros.launch import actions, substitutions
from f110_sb3.controllers.ros.launch.context import LaunchContext
from f110_sb3.controllers.ros.launch.substitutions import Computed, perform_substitutions
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.errors import UserError

_SUBSTITUTIONS: dict[str, Callable[..., Any]] = {
    "var": lambda name, default=None: substitutions.LaunchConfiguration(name, default=default),
    "env": lambda name, default=None: substitutions.EnvironmentVariable(
        name, default_value=default
    ),
    "find-pkg-share": substitutions.FindPackageShare,
    "find-pkg-prefix": substitutions.FindPackageShare,
    "find-exec": lambda name: substitutions.FindExecutable(name=name),
    "dirname": substitutions.ThisLaunchFileDir,
    "filename": substitutions.ThisLaunchFile,
    "anon": substitutions.AnonName,
    "command": lambda command, *options: substitutions.Command(command),
    "eval": substitutions.PythonExpression,
    "not": substitutions.NotSubstitution,
    "and": substitutions.AndSubstitution,
    "or": substitutions.OrSubstitution,
    "equals": substitutions.EqualsSubstitution,
    "not-equals": substitutions.NotEqualsSubstitution,
    "if": substitutions.IfElseSubstitution,
}
_TOKEN = re.compile(r"\\.|\$\(|\s+|.", re.DOTALL)


def substitutions_in(written: str) -> list[Any]:
    """Text with ``$(var x)`` and the like in it, as a list of strings and substitutions."""
    tokens = _TOKEN.findall(written)[::-1]

    def parts_until(is_end: Callable[[str], bool], quotes: str = "") -> list[Any]:
        parts: list[Any] = []
        while tokens and not is_end(tokens[-1]):
            token = tokens.pop()
            if token == "$(":
                parts.append(substitution())
            elif token in quotes and not parts:
                parts += parts_until(token.__eq__)
                del tokens[-1:]
            else:
                parts.append(token[1:] if token[0] == "\\" and len(token) == 2 else token)
        return parts

    def substitution() -> Any:
        words = []
        while tokens and tokens[-1] != ")":
            words.append(parts_until(lambda token: token == ")" or token.isspace(), "'\""))
            if tokens and tokens[-1].isspace():
                tokens.pop()
        if not tokens or not words:
            raise UserError(f"cannot read the substitution in `{written}`")
        tokens.pop()
        name = "".join(map(str, words[0]))
        if name not in _SUBSTITUTIONS:
            raise NotCovered(f"the substitution $({name})")
        try:
            return _SUBSTITUTIONS[name](*words[1:])
        except TypeError as error:
            raise UserError(
                f"$({name}) cannot take {len(words) - 1} values: `{written}`"
            ) from error

    return parts_until(lambda token: False)


def _later(written: str) -> Computed:
    """The text is parsed only if it is needed, so that a node which is left out cannot fail."""
    return Computed(lambda context: perform_substitutions(context, substitutions_in(written)))


class _Element(actions.Action):
    """One tag. It becomes an action when it is visited."""

    def __init__(self, element: ElementTree.Element) -> None:
        self._element = element
        self.condition = None
        if "if" in element.attrib:
            self.condition = substitutions.IfCondition(self["if"])
        elif "unless" in element.attrib:
            self.condition = substitutions.UnlessCondition(self["unless"])

    def __getitem__(self, attribute: str) -> Computed:
        if attribute not in self._element.attrib:
            raise UserError(f"<{self._element.tag}> needs the attribute '{attribute}'")
        return _later(self._element.attrib[attribute])

    def get(self, attribute: str) -> Computed | None:
        return self[attribute] if attribute in self._element.attrib else None

    def children(self, tag: str = "*") -> list[_Element]:
        return [_Element(child) for child in self._element.findall(tag)]

    def execute(self, context: LaunchContext) -> list[Any]:
        tag = self._element.tag.replace("-", "_")
        if tag in ("launch", "timer"):
            return self.children()
        if tag in ("node_container", "load_composable_node"):
            return self.children("composable_node")
        return [self._action(tag, context)]

    def _action(self, tag: str, context: LaunchContext) -> actions.Action:
        if tag == "arg":
            choices = [choice["value"].perform(context) for choice in self.children("choice")]
            name = self["name"].perform(context)
            return actions.DeclareLaunchArgument(
                name, default_value=self.get("default"), choices=choices
            )
        if tag == "group":
            scoped = substitutions.is_true(context, self.get("scoped") or "true")
            return actions.GroupAction(self.children(), scoped=scoped)
        if tag == "include":
            given = [(arg["name"], arg["value"]) for arg in self.children("arg")]
            return actions.IncludeLaunchDescription(self["file"], launch_arguments=given)
        if tag in ("node", "lifecycle_node", "composable_node"):
            return actions.Node(
                package=self.get("pkg"),
                executable=self.get("plugin") or self["exec"],
                name=self.get("name"),
                namespace=self.get("namespace"),
                parameters=[param.parameters(context) for param in self.children("param")],
                remappings=[(remap["from"], remap["to"]) for remap in self.children("remap")],
                arguments=self._words("args"),
                ros_arguments=self._words("ros_args"),
            )
        simple: dict[str, Callable[[], actions.Action]] = {
            "let": lambda: actions.SetLaunchConfiguration(self["name"], self["value"]),
            "set_env": lambda: actions.SetEnvironmentVariable(self["name"], self["value"]),
            "set_parameter": lambda: actions.SetParameter(self["name"], self["value"]),
            "set_parameters_from_file": lambda: actions.SetParametersFromFile(self["filename"]),
            "set_remap": lambda: actions.SetRemap(self["from"], self["to"]),
            "push_ros_namespace": lambda: actions.PushRosNamespace(self["namespace"]),
            "executable": lambda: actions.ExecuteProcess(cmd=[self["cmd"]], name=self.get("name")),
            "log": actions.Action,
        }
        if tag not in simple:
            raise NotCovered(f"the tag <{tag}>")
        return simple[tag]()

    def _words(self, attribute: str) -> list[Computed]:
        """A command line's words. A space inside a substitution does not end a word."""
        line = self._element.get(attribute, "")
        words: list[str] = []
        for word in shlex.split(line):
            if words and words[-1].count("(") > words[-1].count(")"):
                word = f"{words.pop()} {word}"
            words.append(word)
        return list(map(_later, words))

    def parameters(self, context: LaunchContext) -> Any:
        """A ``<param>``, as an item of a node's ``parameters``."""
        attributes = self._element.attrib
        if "from" in attributes:
            allowed = substitutions.is_true(context, self.get("allow_substs") or "false")
            return actions.ParameterFile(self["from"], allow_substs=allowed)
        name = self["name"].perform(context)
        if nested := self.children("param"):
            return {name: {k: v for param in nested for k, v in param.parameters(context).items()}}
        value: Any = self["value"]
        if "value-sep" in attributes:
            value = [[_later(item)] for item in attributes["value"].split(attributes["value-sep"])]
        kind = {"str": str, "float": float}.get(attributes.get("type", ""))
        return {name: actions.ParameterValue(value, value_type=kind)}


def read_description(file: Path) -> actions.Action:
    try:
        # A launch file is the user's own code, which the trust rule has let run.
        root = ElementTree.fromstring(file.read_bytes())
    except ElementTree.ParseError as error:
        raise UserError(f"{file} is not XML: {error}") from error
    if root.tag != "launch":
        raise UserError(f"{file} is not a launch file: its outer tag is <{root.tag}>")
    return _Element(root)
