"""Starting a car's ROS processes, and running them for one decision at a time."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from f110_sb3.controllers import call_errors
from f110_sb3.controllers.call_errors import Unsupported
from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.loading import building
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.ros import executables, launch
from f110_sb3.controllers.ros.arguments import ALL_NODES, Arguments, expand, flatten, join
from f110_sb3.controllers.ros.bridge import DRIVE_TYPES, Bridge, car_named
from f110_sb3.controllers.ros.executors import Postponed, Spinning
from f110_sb3.controllers.ros.frames import StaticTransformBroadcaster
from f110_sb3.controllers.ros.graph import Graph, Process
from f110_sb3.controllers.ros.launch.context import LaunchCommand, LaunchContext
from f110_sb3.controllers.ros.report import unfed
from f110_sb3.controllers.ros.times import episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.spec import Command, ControllerSpec, Reading
from f110_sb3.controllers.state.introspection import Replayed
from f110_sb3.errors import UserError, suggest

_PATIENCE = (2 * SECOND, 30 * SECOND)
"""How long a starting process may wait: at first, and when no other could start meanwhile."""


@in_main_process
def _file_arguments(file: str, algorithm: str, root: Path, key: str | None) -> tuple[Any, Any]:
    """Where a scenario's ``params_file`` is, and its values if it is plain YAML and not ROS's."""
    from f110_sb3 import limits
    from f110_sb3.config.text import read_text
    from f110_sb3.controllers.ros.parameter_files import SECTION

    path = building.find_params(file, algorithm, root)
    if path is not None and not key and SECTION in read_text(path, limits.YAML_BYTES):
        return path, None
    values = building.read_params(file, algorithm, root, key)
    return path, values.get(SECTION, values)


class _Entry(NamedTuple):
    """A node or a launch file, as the scenario names it."""

    algorithm: str
    params: dict[str, Any]
    params_file: str | None
    remap: dict[str, str]


class Stack:
    """The adapter of the ``ros2`` interface. All that an episode remembers is in its graph."""

    line: str | None = None

    def __init__(self, spec: ControllerSpec, root: Path) -> None:
        self._spec = spec
        controller = spec.controller
        first = _Entry(spec.algorithm, spec.params, controller.params_file, controller.remap)
        others = [_Entry(n.algorithm, n.params, n.params_file, n.remap) for n in controller.nodes]
        self._entries = [first, *others]
        self._files = {
            index: _file_arguments(file, algorithm, root, None if index else controller.params_key)
            for index, (algorithm, _, file, _) in enumerate(self._entries)
            if file
        }

    def build(
        self, namespace: Namespace, drawn: dict[str, float], values: Mapping[str, Any]
    ) -> list[Any]:
        """Start every process that can start before there is a sensor reading."""
        graph = Graph()
        lacking: list[str] = []
        transforms: list[list[str]] = []
        unmatched = set(self._spec.controller.leave_out)
        for index, (algorithm, params, _, _) in enumerate(self._entries):
            params = building.filled({**params, **({} if index else drawn)}, values)
            if launch.is_launch(algorithm):
                context = self._expand(graph, namespace, algorithm, params)
                params = {name: value for name, value in params.items() if name not in context.used}
                commands = context.executables
                lacking += context.lacking
                unmatched -= context.dropped
                transforms += context.transforms
            else:
                commands = [LaunchCommand(algorithm, Arguments(), [])]
            for command in commands:
                self._add_arguments(index, command.arguments, namespace.project)
                rank = len(graph.processes)
                process = Process(graph, rank, command.reference, command.arguments, params)
                process.words = command.words
                process.takes_any_section = command.reference == algorithm
                graph.processes.append(process)
        for name in sorted(unmatched):
            lacking.append(f"controller.leave_out has '{name}', and no launch file starts that")
        _load_all(namespace, graph.processes, lacking)

        def start_all(graph: Graph, bridge: Bridge) -> None:
            broadcaster = StaticTransformBroadcaster()
            broadcaster.sendTransform(list(map(launch.static_transform, transforms)))
            waiting = [one for one in graph.processes if self._start(one, bridge)]
            if not waiting:
                self._check(graph, bridge)

        graph.run_attached(Bridge(self._spec, values), start_all)
        return [graph]

    def _expand(
        self, graph: Graph, namespace: Namespace, algorithm: str, params: dict[str, Any]
    ) -> LaunchContext:
        file = namespace.load(algorithm)[1]
        context: LaunchContext = file(params, self._spec.controller.leave_out)
        if context.left_out:
            names = ", ".join(dict.fromkeys(context.left_out))
            graph.warn(
                f"{file.__name__}: left out, as replaced by the simulator or not needed: {names}"
            )
        for notice in context.notices:
            graph.warn(f"{file.__name__}: {notice}")
        return context

    def _add_arguments(self, index: int, arguments: Arguments, project: Project) -> None:
        """Apply the scenario's `remap`, `params_file` and `replace_paths` to one process."""
        arguments.remaps[:0] = self._entries[index].remap.items()
        path, plain = self._files.get(index, (None, None))
        if plain is not None:
            arguments.add_parameters(ALL_NODES, flatten(plain))
        elif path is not None:
            arguments.add_file(path)
        for section in arguments.sections.values():
            section.update({name: project.replace_path(value) for name, value in section.items()})

    def decide(
        self, built: list[Any], reading: Reading, values: Mapping[str, Any]
    ) -> Command | None:
        graph: Graph = built[0]
        bridge = Bridge(self._spec, values, reading)
        bridge.stamp += graph.delay
        graph.run_attached(bridge, self._step)
        return bridge.commands[max(bridge.commands)] if bridge.commands else None

    def _step(self, graph: Graph, bridge: Bridge) -> None:
        if not graph.is_running:
            self._finish_starting(graph, bridge)
        bridge.tick(graph)

    def close(self, built: list[Any]) -> None:
        for process in built[0].processes:
            _close(process)

    def _start(self, process: Process, bridge: Bridge) -> str | None:
        """Construct a node's class, or run a ``main`` as far as ``spin``.

        Returns what the process is waiting for, if it had to be postponed.
        """
        assert CURRENT.namespace is not None
        graph = process.graph
        target = executables.load(CURRENT.namespace, process.reference)
        params = process.overrides
        named = inspect.signature(target).parameters if params else {}
        process.overrides = flatten({k: v for k, v in params.items() if k not in named})
        others = [other for other in graph.processes if other is not process]
        bridge.has_others_to_start = not all(other.has_started for other in others)
        graph.process = process
        graph.began = episode_clock().now
        argv = sys.argv
        sys.argv = [process.reference.rpartition(":")[0], *process.words]
        try:
            try:
                process.result = target(**{k: v for k, v in params.items() if k in named})
            except Spinning:
                process.result = None
            nodes = [node for node in graph.nodes.values() if node._process is process]
            if not nodes:
                raise Unsupported(f"{process.reference} makes no rclpy Node")
            if process.rank == 0:
                calls = building.filled(self._spec.controller.calls, bridge.values)
                building.make_calls(process.result or nodes[0], calls)
        except Postponed as postponed:
            what = _describe_wait(process, str(postponed))
            process.overrides = params
            _withdraw(process)
            return what
        finally:
            graph.process = None
            sys.argv = argv
        process.busy_until = 0
        return None

    def _finish_starting(self, graph: Graph, bridge: Bridge) -> None:
        """Start the postponed processes, in whichever order lets each get what it waits for."""
        first_stamp = bridge.stamp
        postponed = waiting = [one for one in graph.processes if not one.has_started]
        while waiting:
            for patience in _PATIENCE:
                waits = []
                for process in waiting:
                    bridge.patience_ends = episode_clock().now + patience
                    waits.append(self._start(process, bridge))
                if not all(waits):
                    break
            else:
                raise Unsupported("the stack never finishes starting. " + " ".join(map(str, waits)))
            waiting = [one for one in waiting if not one.has_started]
        if postponed:
            self._check(graph, bridge)
            bridge.stamp = max(bridge.stamp, episode_clock().now)
        graph.is_running = True
        for publisher in graph.publishers:
            if not publisher.is_latched:
                publisher.history = []
        for _ in range(round((self._spec.controller.warm_up or 0) / self._spec.sensors.period)):
            bridge.tick_before_episode(graph)
        graph.delay = bridge.stamp - first_stamp

    def _check(self, graph: Graph, bridge: Bridge) -> None:
        """Refuse settings that have no effect, and warn of what would not drive in ROS."""
        graph.connect()
        _check_commands(graph)
        _check_parameters(graph)
        ends = [(end.node, end.topic) for end in (*graph.subscriptions, *graph.publishers)]
        ends += [(end.node, end.srv_name) for end in (*graph.services, *graph.clients)]
        for algorithm, _, _, remap in self._entries:
            for old, new in remap.items():
                if "__" not in old and all(expand(new, node) != name for node, name in ends):
                    advice = suggest(join(old), {name for _, name in ends})
                    raise Unsupported(f"remap: {algorithm} has no topic {join(old)}. {advice}")
        subscriptions = {one.topic: one for one in graph.subscriptions}
        controller = self._spec.controller
        for key, topics in (("messages", controller.messages), ("paths", controller.paths)):
            for topic in map(join, topics):
                if topic not in subscriptions:
                    advice = suggest(topic, subscriptions)
                    raise Unsupported(f"controller.{key}: no node subscribes to {topic}. {advice}")
        for subscription in graph.subscriptions:
            kind = subscription.msg_type.__name__
            if subscription.sensor == "message":
                try:
                    bridge.constant_message(subscription)
                except (AttributeError, TypeError, ValueError) as error:
                    raise Unsupported(f"controller.messages: {error}") from error
            elif subscription.sensor == "Path" != kind:
                raise Unsupported(f"controller.paths: {subscription.topic} takes {kind}, not Path")
            elif subscription.is_latched and subscription.sensor in ("LaserScan", "Odometry"):
                graph.warn(
                    f"{subscription.node} subscribes to {subscription.topic} as transient local. "
                    "Sensors publish as volatile, so in ROS it would get nothing."
                )


def _load_all(namespace: Namespace, processes: list[Process], lacking: list[str]) -> None:
    """Import or build every executable, and report all that stops any of them in one message."""
    for process in processes:
        try:
            executables.load(namespace, process.reference)
        except (UserError, ImportError) as error:
            if len(processes) == 1 and not lacking:
                raise
            call_error = call_errors.from_exception(error, namespace.project.sources)
            lacking.append(call_errors.describe(call_error))
    if lacking:
        raise Unsupported("\n- ".join(["the stack cannot start:", *dict.fromkeys(lacking)]))


def _close(process: Process) -> None:
    """End the program behind a process that is not Python."""
    if isinstance(process.result, Replayed):
        process.result.close()  # type: ignore[attr-defined]


def _withdraw(process: Process) -> None:
    """Take back all that a postponed process has added to the graph."""
    graph = process.graph
    graph.remove(lambda entity: entity.process is process)
    graph.jobs = [job for job in graph.jobs if job[1].process is not process]
    graph.nodes = {key: node for key, node in graph.nodes.items() if node._process is not process}


def _describe_wait(process: Process, what: str) -> str:
    graph = process.graph
    graph.connect()
    lacking = [one.topic for one in unfed(graph) if one.process is process]
    lacking += [
        one.srv_name for one in graph.clients if one.process is process and not one.server()
    ]
    if lacking:
        return f"{process.reference} waits for {what}, and nothing offers {', '.join(lacking)}."
    return (
        f"{process.reference} keeps waiting for {what} without reaching spin. If main has a loop "
        "of its own, which the stand-in does not cover, move the loop's work into a timer."
    )


def _check_commands(graph: Graph) -> None:
    driving = [one for one in graph.publishers if one.drives]
    if not driving:
        published = ", ".join(f"{p.msg_type.__name__} on {p.topic}" for p in graph.publishers)
        raise Unsupported(
            "the car is driven by AckermannDriveStamped, and no node publishes one. "
            f"They publish: {published or 'nothing'}"
        )
    for one in graph.publishers:
        if one.drives and not one.is_reliable:
            graph.warn(
                f"{one.node} publishes {one.topic} as best effort. f1tenth_gym_ros and the car "
                "subscribe as reliable, so in ROS the car would never move."
            )
        elif one.msg_type.TYPE not in DRIVE_TYPES or one.drives or one.listeners:
            continue
        elif car_named(one.topic, graph) and not graph.drives(one.process):
            graph.stop(one.process)
            graph.warn(f"{one.node} is stopped: it drives {one.topic}, and the simulator does that")
        else:
            graph.warn(
                f"the car follows {driving[0].topic}, and not the commands of {one.node} on "
                f"{one.topic}. To make those count, remap that topic."
            )


def _check_parameters(graph: Graph) -> None:
    """Each of the scenario's parameters must be declared by a node that was given it."""
    for name in {name for process in graph.processes for name in process.overrides}:
        nodes = [node for node in graph.nodes.values() if name in node._process.overrides]
        declared = {own for node in nodes for own in node._parameters}
        qualified = {f"{node.get_name()}.{own}" for node in nodes for own in node._parameters}
        if name not in declared | qualified:
            who = nodes[0]._process.reference if len(nodes) == 1 else "the stack"
            advice = suggest(name, qualified if "." in name else declared)
            raise Unsupported(f"{who} declares no parameter '{name}'. {advice}")
