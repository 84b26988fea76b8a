"""``launch.actions`` and ``launch_ros.actions``, with the rules of ROS 2 Humble."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from f110_sb3.controllers.ros.arguments import ALL_NODES, Arguments, join, parse_value
from f110_sb3.controllers.ros.launch.context import NOWHERE, LaunchCommand, LaunchContext
from f110_sb3.controllers.ros.launch.substitutions import Condition, Substitution
from f110_sb3.controllers.ros.launch.substitutions import perform_substitutions as text
from f110_sb3.errors import UserError

_HARMLESS_COMMANDS = re.compile(r"(ros2 (bag record|lifecycle)|rviz2|rqt\w*|echo|mkdir|sleep)\b")


class Action:
    """Options that concern only a real process, such as ``output`` or ``respawn``, are ignored."""

    def __init__(self, *, condition: Condition | None = None, **options: object) -> None:
        self.condition = condition

    def execute(self, context: LaunchContext) -> Iterable[Any] | None:
        """Returns the actions to visit next."""
        return None


def visit(context: LaunchContext, actions: Iterable[Any] | None) -> None:
    """Carry out actions in order. One that fails is noted, so that one pass finds every mistake."""
    for action in actions or ():
        try:
            if action.condition is None or action.condition.evaluate(context):
                visit(context, action.execute(context))
        except UserError as error:
            context.lack(str(error))


def _action(execute: Callable[[LaunchContext], Any], options: Mapping[str, Any]) -> Action:
    action = Action(**options)
    action.execute = execute  # type: ignore[method-assign, assignment]
    return action


class LaunchDescription(Action):
    def __init__(self, initial_entities: Iterable[Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.entities = list(initial_entities or ())

    def add_action(self, action: Any) -> None:
        self.entities.append(action)

    add_entity = add_action

    def execute(self, context: LaunchContext) -> list[Any]:
        return self.entities


class DeclareLaunchArgument(Action):
    def __init__(
        self, name: str, *, default_value: Any = None, choices: Any = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.name = name
        self.default_value = default_value
        self.choices = choices

    def execute(self, context: LaunchContext) -> None:
        name, values = self.name, context.launch_configurations
        context.used.add(name)
        if name not in values and self.default_value is None:
            raise UserError(
                f"the launch argument '{name}' has no value. Add params: {{{name}: ...}}"
            )
        if name not in values:
            values[name] = text(context, self.default_value)
        if self.choices and values[name] not in self.choices:
            choices = ", ".join(self.choices)
            raise UserError(
                f"the launch argument '{name}' is {values[name]}. Choose from: {choices}"
            )


def SetLaunchConfiguration(name: Any, value: Any, **options: Any) -> Action:
    def execute(context: LaunchContext) -> None:
        context.launch_configurations[text(context, name)] = text(context, value)

    return _action(execute, options)


def SetEnvironmentVariable(name: Any, value: Any, **options: Any) -> Action:
    """Only the launch itself sees it: the nodes share one process."""

    def execute(context: LaunchContext) -> None:
        variable = text(context, name)
        context.environment[variable] = text(context, value)
        if not variable.startswith(("RCUTILS_", "ROS_", "RMW_", "PYTHONUNBUFFERED")):
            context.notices.append(f"the launch sets {variable}, which its nodes do not see here")

    return _action(execute, options)


def GroupAction(
    actions: Iterable[Any],
    *,
    scoped: bool = True,
    forwarding: bool = True,
    launch_configurations: Mapping[Any, Any] | None = None,
    **options: Any,
) -> Action:
    def execute(context: LaunchContext) -> None:
        outer = context.launch_configurations
        own = {text(context, k): text(context, v) for k, v in (launch_configurations or {}).items()}
        inner = context.launch_configurations = {**(outer if forwarding else {}), **own}
        visit(context, actions)
        context.launch_configurations = outer if scoped else inner

    return _action(execute, options)


def TimerAction(*, period: Any, actions: Iterable[Any], **options: Any) -> Action:
    """Every node is up before the episode begins, so there is no delay."""
    return _action(lambda context: actions, options)


def OpaqueFunction(
    *, function: Callable[..., Any], args: Any = (), kwargs: Any = None, **options: Any
) -> Action:
    return _action(lambda context: function(context, *(args or ()), **(kwargs or {})), options)


def LogInfo(*, msg: Any, **options: Any) -> Action:
    return Action(**options)


class Event(Action):
    """An event, or a handler or an action for one. Only the start of a process ever happens."""

    def __init__(self, *given: Any, on_start: Any = None, **options: Any) -> None:
        super().__init__(condition=options.get("condition"))
        self._on_start = [on_start] if isinstance(on_start, Action) else on_start
        self._on_exit = options.get("on_exit")

    def execute(self, context: LaunchContext) -> Any:
        if callable(self._on_start):
            return self._on_start(self, context)
        later = self._on_exit if isinstance(self._on_exit, list) else [self._on_exit]
        if any(isinstance(action, (Node, IncludeLaunchDescription)) for action in later):
            raise UserError(
                "it starts nodes when a process exits, which the stand-in does not cover"
            )
        return self._on_start


def RegisterEventHandler(event_handler: Event, **options: Any) -> Action:
    return _action(lambda context: [event_handler], options)


class ExecuteProcess(Action):
    def __init__(self, *, cmd: Iterable[Any], name: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self._command = list(cmd)
        self._name = name

    def execute(self, context: LaunchContext) -> list[Any] | None:
        line = " ".join(text(context, word) for word in self._command)
        words = shlex.split(line)
        if words[:2] == ["ros2", "run"] and len(words) > 3:
            return [Node(package=words[2], executable=words[3], arguments=words[4:])]
        program = os.path.basename(words[0])
        if _HARMLESS_COMMANDS.match(line):
            context.left_out.append(" ".join(words[:3]))
        elif not context.leaves_out("", program, text(context, self._name)):
            raise UserError(
                f"it runs `{line}`, which the stand-in does not cover. If driving does not need "
                f"it, add controller.leave_out: [{program}]"
            )
        return None


class LaunchDescriptionSource:
    """The file's name decides how it is read, whichever kind of source it is given as."""

    def __init__(self, launch_file_path: Any, **options: object) -> None:
        self.location = launch_file_path


class IncludeLaunchDescription(Action):
    def __init__(
        self, launch_description_source: Any, *, launch_arguments: Any = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._location = getattr(launch_description_source, "location", launch_description_source)
        self._arguments = list(launch_arguments or ())

    def execute(self, context: LaunchContext) -> None:
        wanted = Path(text(context, self._location))
        package = context.package_of(wanted)
        if context.files and package and context.leaves_out(package, wanted.name):
            return
        file = context.installed(wanted)
        if NOWHERE in wanted.parents:
            raise UserError(
                f"it includes {wanted.name}, and the workspace has no package '{package}'. If "
                f"driving does not need it, add controller.leave_out: [{package}]"
            )
        if file is None:
            raise UserError(f"it includes {wanted}, and there is no such file")
        if file in context.files:
            raise UserError(f"{file.name} includes itself")
        # As in Humble, an include is no scope: what it sets stays set.
        for name, value in self._arguments:
            context.launch_configurations[text(context, name)] = text(context, value)
        context.files.append(file.absolute())
        try:
            visit(context, [context.load(context.files[-1])])
        finally:
            context.files.pop()


def _pushing(key: str, item: Callable[[LaunchContext], Any], options: Mapping[str, Any]) -> Action:
    """An action that adds to what every later node of its group gets."""

    def execute(context: LaunchContext) -> None:
        values = context.launch_configurations
        values[key] = [*values.get(key, ()), item(context)]

    return _action(execute, options)


def PushRosNamespace(namespace: Any, **options: Any) -> Action:
    return _pushing("ros_namespaces", lambda context: text(context, namespace), options)


def SetRemap(src: Any, dst: Any, **options: Any) -> Action:
    return _pushing("ros_remaps", lambda context: (text(context, src), text(context, dst)), options)


def SetParameter(name: Any, value: Any, **options: Any) -> Action:
    def item(context: LaunchContext) -> dict[str, Any]:
        return {text(context, name): _value(context, value)}

    return _pushing("global_params", item, options)


def SetParametersFromFile(filename: Any, **options: Any) -> Action:
    return _pushing("global_params", lambda context: text(context, filename), options)


class ParameterValue:
    def __init__(self, value: Any, *, value_type: Any = None) -> None:
        self.value = value
        self.value_type = value_type


class Parameter:
    def __init__(self, name: Any, value: Any, *, value_type: Any = None) -> None:
        self.name = name
        self.value = ParameterValue(value, value_type=value_type)


class ParameterFile:
    def __init__(self, param_file: Any, *, allow_substs: Any = False) -> None:
        self.location = param_file
        self.allow_substs = allow_substs


def _value(context: LaunchContext, value: Any) -> Any:
    """Text from a substitution is read as YAML. A plain string stays a string."""
    if isinstance(value, ParameterValue):
        if value.value_type is str:
            return text(context, value.value)
        found = _value(context, value.value)
        return float(found) if value.value_type is float else found
    parts = value if isinstance(value, (list, tuple)) else [value]
    if any(isinstance(part, Substitution) for part in parts):
        return parse_value(text(context, value), "a parameter")
    if parts is not value:
        return str(value) if isinstance(value, os.PathLike) else value
    items = [_value(context, part) for part in parts]
    return list(map(float, items)) if set(map(type, items)) == {int, float} else items


def _evaluated(
    context: LaunchContext, values: Mapping[Any, Any], prefix: str = ""
) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = prefix + text(context, key)
        if isinstance(value, Mapping):
            flat.update(_evaluated(context, value, f"{name}."))
        else:
            flat[name] = _value(context, value)
    return flat


class Node(Action):
    def __init__(
        self,
        *,
        package: Any = None,
        executable: Any = None,
        name: Any = None,
        namespace: Any = None,
        parameters: Iterable[Any] | None = None,
        remappings: Iterable[tuple[Any, Any]] | None = None,
        arguments: Iterable[Any] | None = None,
        ros_arguments: Iterable[Any] | None = None,
        **options: Any,
    ) -> None:
        """The options include Foxy's ``node_name`` and the like, and a component's ``plugin``."""
        super().__init__(**options)
        self._package = package
        self._executable = executable or options.get("node_executable") or options.get("plugin")
        self._name = name or options.get("node_name")
        self._namespace = namespace or options.get("node_namespace")
        self._parameters = list(parameters or ())
        self._remappings = list(remappings or ())
        self._words = list(arguments or ())
        if ros_arguments:
            self._words += ["--ros-args", *ros_arguments]

    def execute(self, context: LaunchContext) -> None:
        package, executable = text(context, self._package), text(context, self._executable)
        name = text(context, self._name)
        if context.leaves_out(package, executable, name):
            return
        words = [text(context, word) for word in self._words]
        if (package, executable) == ("tf2_ros", "static_transform_publisher"):
            context.transforms.append(words)
            return
        try:
            is_path = not package and os.path.isfile(executable)
            script = f"{os.path.abspath(executable)}:__main__"
            reference = script if is_path else context.reference(package, executable)
        except UserError as error:
            advice = f"If driving does not need it, add controller.leave_out: [{executable}]"
            raise UserError(f"{str(error).rstrip('.')}. {advice}") from error
        context.executables.append(LaunchCommand(reference, self._arguments(context, words), words))

    def _arguments(self, context: LaunchContext, words: list[str]) -> Arguments:
        """What ``launch_ros`` would put on the command line."""
        shared = context.launch_configurations
        arguments = Arguments()
        arguments.read(words)
        namespace = None
        for part in (*shared.get("ros_namespaces", ()), text(context, self._namespace)):
            if part:
                namespace = part if part.startswith("/") else join(namespace or "", part)
        name = text(context, self._name)
        arguments.remaps += [("__node", name)] if name else []
        arguments.remaps += [("__ns", namespace)] if namespace else []
        arguments.remaps += shared.get("ros_remaps", [])
        arguments.remaps += [
            (text(context, old), text(context, new)) for old, new in self._remappings
        ]
        # A dictionary goes into a file of its own, under the node's name if that is known.
        section = join(namespace, name) if name and namespace else ALL_NODES
        for item in shared.get("global_params", ()):
            _add_parameters(context, arguments, ALL_NODES, item)
        for item in self._parameters:
            _add_parameters(context, arguments, section, item)
        return arguments


def _add_parameters(context: LaunchContext, arguments: Arguments, section: str, item: Any) -> None:
    if isinstance(item, Parameter):
        item = {text(context, item.name): item.value}
    if isinstance(item, Mapping):
        arguments.add_parameters(section, _evaluated(context, item))
        return
    wanted = Path(text(context, getattr(item, "location", item)))
    file = context.installed(wanted)
    if file is None:
        context.notices.append(f"there is no parameter file {wanted}. As in ROS, it is skipped.")
    elif getattr(item, "allow_substs", False):
        from f110_sb3.controllers.ros.launch.xml import substitutions_in

        arguments.add_file(file, lambda written: text(context, substitutions_in(written)))
    else:
        arguments.add_file(file)


def ComposableNodeContainer(
    *, composable_node_descriptions: Iterable[Node] | None = None, **options: Any
) -> Action:
    """Each component runs as a process of its own."""
    return _action(lambda context: composable_node_descriptions, options)
