"""A C++ program's place in the graph: each of its calls into rclcpp becomes one into rclpy."""

from __future__ import annotations

import functools
import os
import signal
from pathlib import Path
from typing import Any, Mapping, NoReturn

from f110_sb3.controllers import dependencies
from f110_sb3.controllers.call_errors import ControllerFailure, Unsupported
from f110_sb3.controllers.cpp import codec
from f110_sb3.controllers.cpp.process import Packet, ProgramProcess, source_line
from f110_sb3.controllers.ros import executors, frames, messages, modules
from f110_sb3.controllers.ros.graph import Entity, Graph, NodeBase, Timer
from f110_sb3.controllers.ros.node import LoggingSeverity, Node
from f110_sb3.controllers.ros.parameters import (
    Parameter,
    parameter_value_to_python,
    serve_parameters,
)
from f110_sb3.controllers.ros.qos import QoSProfile
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.controllers.ros.times import episode_clock
from f110_sb3.controllers.runners import children
from f110_sb3.controllers.sandbox import clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG, CallTimeout
from f110_sb3.controllers.state.introspection import Replayed
from f110_sb3.errors import UserError

_NO_DEADLINE = 2**63 - 1
_REPORT_TIME = 0.3
"""s that a hung program gets to say where it is."""
_SIGNALS = {
    signal.SIGSEGV: "a bad pointer, an index out of range, or endless recursion",
    signal.SIGABRT: "abort, a failed assert, or a damaged heap",
    signal.SIGFPE: "an integer divided by zero",
}


class Executable(NodeBase):
    """A built program. Calling it starts the program, as calling a Python node's class does."""

    def __init__(
        self, name: str, file: str, sources: list[str], packages: Mapping[str, Path]
    ) -> None:
        self.__name__ = name
        self.file = file
        self.sources = sources
        self.find_type = functools.lru_cache(maxsize=None)(
            functools.partial(messages.find, packages=packages)
        )

    def __call__(self) -> GraphProxy:
        proxy = GraphProxy(self)
        try:
            proxy.start()
        except BaseException:
            proxy.close()
            raise
        return proxy


class GraphProxy(Replayed):
    """Carries out a running program's requests, and passes the graph's events on to it.

    Each public method but ``start`` and ``close`` is a request, which the headers make by name.
    """

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._process = ProgramProcess(executable.file, episode_clock().now)
        self._entities: dict[int, Any] = {}
        """Nodes, publishers, timers and so on, by the id that the program gave each."""
        self._first_node: Node | None = None
        self._alarm: Timer | None = None
        """Wakes the program when its sleep or its timeout ends."""
        self._response: Any = None
        self._is_set_up = False

    def close(self) -> None:
        self._process.close()

    # Taking turns with the program.

    def start(self) -> None:
        """Run the program until its ``main`` spins or loops."""
        try:
            self._run()
            while not self._is_set_up:  # it waits for a service, a transform or a message
                executors.spin_once()
        except SystemExit:
            graph = Graph.running()
            if graph.process is None or graph.drives(graph.process) or self._first_node is None:
                raise

    def _run(self) -> None:
        """Serve requests until the program waits."""
        find_type = self._executable.find_type
        try:
            while packet := self._process.receive():
                requests, ends_turn = packet
                for method, *arguments in codec.decode_requests(requests, find_type):
                    getattr(self, method)(*arguments)
                if ends_turn:
                    return
        except CallTimeout as timeout:
            WATCHDOG.stop()
            timeout.line = timeout.line or self._line_of_hang()
            raise
        status = self._process.exit_status()
        if status != 0:
            raise ControllerFailure(children.describe_exit(status), None)
        raise SystemExit

    def _send_event(self, receiver: int, content: Any = None) -> None:
        event = codec.INTEGER.pack(receiver) + codec.encode(content)
        self._process.send(Packet.EVENT, episode_clock().now, event)
        self._run()

    def _exchange(self, receiver: int, content: Any) -> Any:
        """Send an event that the program responds to."""
        self._send_event(receiver, content)
        return self._response

    def respond(self, response: Any) -> None:
        self._response = response

    def answer(self, method: str, *arguments: Any) -> None:
        """Carry out a request, and send back its result or the exception that rclpy raised."""
        try:
            kind, result = Packet.ANSWER, getattr(self, method)(*arguments)
        except Exception as error:
            is_rclpys = type(error).__module__.startswith("f110_sb3.controllers.ros.")
            if isinstance(error, UserError) or not is_rclpys:
                raise
            kind, result = Packet.ERROR, (type(error).__name__, str(error))
        self._process.send(kind, episode_clock().now, codec.encode(result))

    def set_alarm(self, deadline: int) -> None:
        """The program is to be woken at ``deadline``, and no longer at any other time."""
        if self._alarm is None:
            self._alarm = self._any_node().create_timer(0, self._wake)
        self._alarm.cancel()
        if deadline != _NO_DEADLINE:
            self._alarm.timer_period_ns = deadline - episode_clock().now
            self._alarm.reset()

    def _wake(self) -> None:
        self.set_alarm(_NO_DEADLINE)
        self._process.send(Packet.WAKE, episode_clock().now)
        self._run()

    def skip_time(self, nanoseconds: int) -> None:
        episode_clock().now += nanoseconds

    def sleep_in_setup(self, nanoseconds: int) -> None:
        clock.sleep(nanoseconds / SECOND)

    def finish_setup(self) -> None:
        self._is_set_up = True

    def _any_node(self) -> Node:
        if self._first_node is None:
            raise Unsupported(f"{self._executable.__name__} makes no rclcpp::Node")
        return self._first_node

    # The program's last request, with the addresses on its stack.

    def failed(self, what: str, stack: str) -> NoReturn:
        raise ControllerFailure(what, self._line(stack))

    def signalled(self, number: str, stack: str) -> NoReturn:
        cause = signal.Signals(int(number))
        hint = f": {_SIGNALS[cause]}" if cause in _SIGNALS else ""
        self.failed(f"crashed with {cause.name}{hint}", stack)

    def refused(self, what: str, stack: str) -> NoReturn:
        raise NotCovered(what, f" ({self._line(stack) or self._executable.__name__})")

    def _line(self, stack: str) -> str | None:
        return source_line(self._executable.file, stack, self._executable.sources)

    def _line_of_hang(self) -> str | None:
        for packet in self._process.interrupt(_REPORT_TIME):
            for method, *arguments in codec.decode_requests(packet, self._executable.find_type):
                if method == "signalled":
                    return self._line(arguments[-1])
        return None

    # Nodes and their entities.

    def call(self, entity: int, method: str, *arguments: Any) -> Any:
        """A method that takes and gives the same in rclcpp as in rclpy."""
        return getattr(self._entities[entity], method)(*arguments)

    def create_node(
        self,
        entity: int,
        name: str,
        namespace: str,
        arguments: list[str],
        overrides: list[Any],
        allows_undeclared: bool,
        declares_overrides: bool,
    ) -> list[str]:
        node = self._entities[entity] = Node(
            name,
            namespace=namespace,
            cli_args=arguments,
            parameter_overrides=list(map(Parameter.from_parameter_msg, overrides)),
            allow_undeclared_parameters=allows_undeclared,
            automatically_declare_parameters_from_overrides=declares_overrides,
        )
        self._first_node = self._first_node or node
        node.add_on_set_parameters_callback(functools.partial(self._offer_parameters, entity))
        names = [node.get_name(), node.get_namespace(), node.get_fully_qualified_name()]
        return [*names, node.get_logger().name]

    def node_names(self, node: int) -> list[str]:
        pairs = self._entities[node].get_node_names_and_namespaces()
        return [f"{namespace.rstrip('/')}/{name}" for name, namespace in pairs]

    def create_publisher(
        self, node: int, entity: int, kind: str, topic: str, qos: list[int]
    ) -> str:
        self._entities[entity] = self._entities[node].create_publisher(
            self._executable.find_type(kind), topic, _profile(*qos)
        )
        return self._entities[entity].topic_name

    def publish(self, entity: int, data: bytes) -> None:
        publisher = self._entities[entity]
        if publisher.is_heard:
            publisher.publish(codec.decoder(publisher.msg_type)(data, 0)[0])

    def create_subscription(
        self, node: int, entity: int, kind: str, topic: str, qos: list[int]
    ) -> str:
        callback = functools.partial(self._send_event, entity)
        self._entities[entity] = self._entities[node].create_subscription(
            self._executable.find_type(kind), topic, callback, _profile(*qos)
        )
        return self._entities[entity].topic_name

    def create_timer(self, node: int, entity: int, period: int) -> None:
        callback = functools.partial(self._send_event, entity)
        self._entities[entity] = self._entities[node].create_timer(period / SECOND, callback)

    def create_service(self, node: int, entity: int, kind: str, name: str) -> str:
        self._entities[entity] = self._entities[node].create_service(
            self._executable.find_type(kind),
            name,
            lambda request, _: self._exchange(entity, request),
        )
        return self._entities[entity].srv_name

    def create_client(self, node: int, entity: int, kind: str, name: str) -> str:
        client = self._entities[node].create_client(self._executable.find_type(kind), name)
        self._entities[entity] = client
        return client.srv_name

    def call_service(self, client: int, number: int, request: Any) -> None:
        future = self._entities[client].call_async(request)
        future.add_done_callback(lambda done: self._send_event(client, (number, done.result())))

    def destroy(self, entity: int) -> None:
        gone = self._entities.pop(entity, None)
        Graph.running().connect()
        # A program destroys everything as it exits, and the graph must still know that it drove.
        if isinstance(gone, Entity) and not getattr(gone, "drives", False):
            gone.destroy()

    def log(self, logger: str, level: int, text: str) -> None:
        print(f"[{LoggingSeverity(level).name}] [{logger}]: {text}")

    # Parameters.

    def _offer_parameters(self, node: int, parameters: list[Parameter]) -> Any:
        return self._exchange(node, [parameter.to_parameter_msg() for parameter in parameters])

    def declare_parameter(
        self, node: int, name: str, default: Any, descriptor: Any, ignores_override: bool
    ) -> Any:
        """``default`` is a ``ParameterValue`` message, or only the number of a type."""
        is_type = isinstance(default, int)
        value = Parameter.Type(default) if is_type else parameter_value_to_python(default)
        parameter = self._entities[node].declare_parameter(
            name, value, descriptor, ignores_override
        )
        if parameter.value == [] and not is_type:  # in Python an empty list has no type
            return messages.make(type(default), type=default.type)
        return parameter.get_parameter_value()

    def get_parameter(self, node: int, name: str) -> Any:
        return self._entities[node].get_parameter(name).get_parameter_value()

    def set_parameters(self, node: int, parameters: list[Any]) -> Any:
        wanted = list(map(Parameter.from_parameter_msg, parameters))
        return self._entities[node].set_parameters_atomically(wanted)

    def list_parameters(self, node: int, request: Any) -> Any:
        response = messages.make("rcl_interfaces/srv/ListParameters_Response")
        return serve_parameters(self._entities[node], request, response).result

    # Transforms.

    def send_transforms(self, transforms: list[Any], is_static: bool) -> None:
        kind = frames.StaticTransformBroadcaster if is_static else frames.TransformBroadcaster
        kind().sendTransform(transforms)

    def lookup_transform(self, target: str, source: str) -> Any:
        return frames.Buffer().lookup_transform(target, source)

    # The rest of the machine.

    def entropy(self) -> int:
        assert CURRENT.rng is not None
        return CURRENT.rng.entropy(32)

    def share_directory(self, package: str) -> str:
        return modules.get_package_share_directory(package)

    def locate_file(self, path: str, use: str) -> str:
        """The file to use in place of ``path``. The program is to read, write or only find it."""
        assert CURRENT.namespace is not None
        project = CURRENT.namespace.project
        path = project.replace_path(path)
        in_own_folder = os.path.normpath(os.path.join(self._process.folder, path))
        if use == "write":
            project.file_log.written.add(in_own_folder)
        if use != "read" or path.startswith(("/dev/", "/proc/", "/sys/")):
            return path
        # C++ does not throw for a missing file, so each likely working directory is tried here.
        folders = [project.root, *project.workspace_folders()]
        tried = [in_own_folder, *(os.path.join(folder, path) for folder in folders)]
        found = next(filter(os.path.exists, tried), None)
        dependencies.record([found or in_own_folder])
        if found is None:
            Graph.running().warn(
                f"{self._executable.__name__} tries to read {path}, which does not exist. "
                "controller.replace_paths redirects a path that is written in the code."
            )
        return found or path


def _profile(history: int, depth: int, reliability: int, durability: int) -> QoSProfile:
    return QoSProfile(history=history, depth=depth, reliability=reliability, durability=durability)
