"""``rclpy.node.Node`` and its logger."""

from __future__ import annotations

import enum
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from f110_sb3.controllers.ros import arguments, qos
from f110_sb3.controllers.ros.arguments import Arguments
from f110_sb3.controllers.ros.executors import Client, Context, Executor, Rate, Service
from f110_sb3.controllers.ros.graph import (
    CallbackGroup,
    Entity,
    Graph,
    MutuallyExclusiveCallbackGroup,
    NodeBase,
    Process,
    Publisher,
    Subscription,
    Timer,
)
from f110_sb3.controllers.ros.parameters import Parameter, Parameters
from f110_sb3.controllers.ros.refusal import NotCovered, refusing
from f110_sb3.controllers.ros.times import Clock, episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.substitutes import Ignored
from f110_sb3.controllers.state.introspection import Capturable


class LoggingSeverity(enum.IntEnum):
    UNSET = 0
    DEBUG = 10
    INFO = 20
    WARN = 30
    ERROR = 40
    FATAL = 50


def _at(severity: LoggingSeverity) -> Callable[..., bool]:
    def log(self: Logger, message: object, **options: Any) -> bool:
        return self._log(sys._getframe(1), message, severity, options)

    return log


class Logger(Capturable):
    level: int = LoggingSeverity.INFO

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._last: dict[int, int] = {}
        """When each line of code last logged."""

    def log(self, message: object, severity: int, **options: Any) -> bool:
        return self._log(sys._getframe(1), message, LoggingSeverity(severity), options)

    def _log(
        self,
        caller: types.FrameType,
        message: object,
        severity: LoggingSeverity,
        options: dict[str, Any],
    ) -> bool:
        if severity < self.level or (options and not self._is_due(caller.f_lineno, options)):
            return False
        if not isinstance(message, str) and CURRENT.graph is not None:
            text = f"a logger takes str, not {type(message).__name__}. In ROS that is a TypeError"
            CURRENT.graph.warn_of_line(caller, text)
        print(f"[{severity.name}] [{self.name}]: {message}")
        return True

    def _is_due(self, line: int, options: dict[str, Any]) -> bool:
        now = episode_clock().now
        pause = (options.get("throttle_duration_sec") or 0) * SECOND
        is_first = line not in self._last
        if not is_first and (options.get("once") or now < self._last[line] + pause):
            return False
        self._last[line] = now
        return not (is_first and options.get("skip_first"))

    def set_level(self, level: int) -> None:
        self.level = level

    def get_effective_level(self) -> int:
        return self.level

    def is_enabled_for(self, severity: int) -> bool:
        return severity >= self.level

    def get_child(self, name: str) -> Logger:
        return Logger(f"{self.name}.{name}")

    debug = _at(LoggingSeverity.DEBUG)
    info = _at(LoggingSeverity.INFO)
    warning = _at(LoggingSeverity.WARN)
    warn = warning
    error = _at(LoggingSeverity.ERROR)
    fatal = _at(LoggingSeverity.FATAL)


def _own(kind: str) -> Any:
    """A property that lists a node's entities of one kind."""

    def entities(node: Node) -> Iterator[Entity]:
        name = node.get_fully_qualified_name()
        return (one for one in getattr(node._process.graph, kind) if one.node == name)

    return property(entities)


@refusing(
    "handle guards waitables add_waitable remove_waitable create_guard_condition "
    "destroy_guard_condition assert_liveliness get_node_names_and_namespaces_with_enclaves "
    "get_publisher_names_and_types_by_node get_subscriber_names_and_types_by_node "
    "get_service_names_and_types_by_node get_client_names_and_types_by_node "
    "get_publishers_info_by_topic get_subscriptions_info_by_topic wait_for_node "
    "_publishers _subscriptions _timers _clients _services _guards _context _rate_group "
    "_time_source _parameter_service _parameter_event_publisher _wake_executor "
    "_set_parameters _set_parameters_atomically _apply_descriptor _apply_descriptors "
    "_validate_qos_or_depth_parameter _validate_topic_or_service_name"
)
class Node(NodeBase, Parameters):
    __executor: Executor | None = None
    __local: Arguments | None = None
    """Its own ``cli_args``."""
    __is_isolated = False
    """Whether it ignores the arguments of its process."""

    def __init__(
        self,
        node_name: str,
        *,
        context: object = None,
        cli_args: Sequence[str] | None = None,
        namespace: str | None = None,
        use_global_arguments: bool = True,
        enable_rosout: bool = True,
        start_parameter_services: bool = True,
        parameter_overrides: list[Parameter] | None = None,
        allow_undeclared_parameters: bool = False,
        automatically_declare_parameters_from_overrides: bool = False,
        **newer_options: object,
    ) -> None:
        graph = Graph.running()
        if graph.process is None:
            raise NotCovered("a node that is made in a thread")
        self.__process = graph.process
        if cli_args:
            self.__local = Arguments()
            self.__local.read(cli_args)
        if not use_global_arguments:
            self.__is_isolated = True
        self.__name = arguments.node_name(node_name, namespace or "", self.__arguments())
        # ROS lets two nodes have one name. The second is kept under another key.
        key = self.__name if self.__name not in graph.nodes else f"{self.__name} {len(graph.nodes)}"
        graph.nodes[key] = self
        self._logger = Logger(self.__name[1:].replace("/", "."))
        self._clock = Clock()
        self._default_callback_group = MutuallyExclusiveCallbackGroup()
        given = self.__given_parameters()
        given.update({one.name: one.value for one in parameter_overrides or ()})
        self._begin_parameters(self.__process, self.__name, given, allow_undeclared_parameters)
        if automatically_declare_parameters_from_overrides:
            for name in self._parameter_overrides:
                self.declare_parameter(name, given.get(name))
        if not self.has_parameter("use_sim_time"):
            self.declare_parameter("use_sim_time", False)

    def __arguments(self) -> list[Arguments]:
        """In order of precedence."""
        shared = [] if self.__is_isolated else [self.__process.arguments]
        return [self.__local, *shared] if self.__local else shared

    def __given_parameters(self) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for part in reversed(self.__arguments()):
            values = part.parameters_for(self.__name)
            if values is None and part.sections:
                text = f"no section of the parameters is for the node {self.__name}"
                if self.__process.takes_any_section and len(part.sections) == 1:
                    ((name, values),) = part.sections.items()
                    text += f". It is given '{name}', as if a launch file had renamed it."
                else:
                    text += f", so it keeps its defaults. They are for: {', '.join(part.sections)}."
                self.__process.graph.warn(text)
            given.update(values or {})
        return given

    publishers = _own("publishers")
    subscriptions = _own("subscriptions")
    timers = _own("timers")
    services = _own("services")
    clients = _own("clients")

    @property
    def _process(self) -> Process:
        return self.__process

    @property
    def context(self) -> Context:
        return Context()

    @property
    def default_callback_group(self) -> CallbackGroup:
        return self._default_callback_group

    @property
    def executor(self) -> Executor | None:
        if self.__executor is None and self.__process.has_started:
            return Executor()
        return self.__executor

    @executor.setter
    def executor(self, executor: Executor | None) -> None:
        self.__executor = executor

    def get_name(self) -> str:
        return self.__name.rpartition("/")[2]

    def get_namespace(self) -> str:
        return self.__name.rpartition("/")[0] or "/"

    def get_fully_qualified_name(self) -> str:
        return self.__name

    def get_logger(self) -> Logger:
        return self._logger

    def get_clock(self) -> Clock:
        return self._clock

    def resolve_topic_name(self, topic: str, *, only_expand: bool = False) -> str:
        return arguments.resolve(topic, self.__name, [] if only_expand else self.__arguments())

    resolve_service_name = resolve_topic_name

    def __owner(self, group: CallbackGroup | None) -> tuple[Process, str, CallbackGroup]:
        """The first arguments of every entity."""
        return self.__process, self.__name, group or self._default_callback_group

    def create_subscription(
        self,
        msg_type: Any,
        topic: str,
        callback: Callable[..., object],
        qos_profile: Any = 10,
        *,
        callback_group: CallbackGroup | None = None,
        raw: bool = False,
        **options: object,
    ) -> Subscription:
        if isinstance(msg_type, Ignored):
            return cast(Subscription, msg_type)
        if raw:
            raise NotCovered("a raw subscription")
        graph = self.__process.graph
        subscription = Subscription(
            *self.__owner(callback_group),
            *(msg_type, self.resolve_topic_name(topic), qos_profile),
            *qos.policies(qos_profile, is_publisher=False),
            callback,
        )
        graph.send_history(subscription)
        return graph.add(graph.subscriptions, subscription)

    def create_publisher(
        self, msg_type: Any, topic: str, qos_profile: Any = 10, **options: object
    ) -> Publisher:
        if isinstance(msg_type, Ignored):  # its package is under controller.ignore_imports
            return cast(Publisher, msg_type)
        graph = self.__process.graph
        publisher = Publisher(
            *self.__owner(None),
            *(msg_type, self.resolve_topic_name(topic), qos_profile),
            *qos.policies(qos_profile, is_publisher=True),
        )
        return graph.add(graph.publishers, publisher)

    def create_timer(
        self,
        timer_period_sec: float,
        callback: Callable[..., object],
        callback_group: CallbackGroup | None = None,
        clock: object = None,
        autostart: bool = True,
    ) -> Timer:
        timer = Timer(*self.__owner(callback_group), round(timer_period_sec * SECOND), callback)
        timer.reset()
        timer.cancelled = not autostart
        self.__process.graph.timers.append(timer)
        return timer

    def create_service(
        self,
        srv_type: Any,
        srv_name: str,
        callback: Callable[..., object],
        *,
        qos_profile: object = None,
        callback_group: CallbackGroup | None = None,
    ) -> Service:
        name = self.resolve_service_name(srv_name)
        service = Service(*self.__owner(callback_group), srv_type, name, callback)
        self.__process.graph.services.append(service)
        return service

    def create_client(
        self,
        srv_type: Any,
        srv_name: str,
        *,
        qos_profile: object = None,
        callback_group: CallbackGroup | None = None,
    ) -> Client:
        name = self.resolve_service_name(srv_name)
        client = Client(*self.__owner(callback_group), srv_type, name)
        self.__process.graph.clients.append(client)
        return client

    def create_rate(self, frequency: float, clock: object = None) -> Rate:
        return Rate(frequency)

    def destroy_subscription(self, entity: object) -> bool:
        return self.__process.graph.remove(lambda other: other is entity)

    destroy_publisher = destroy_subscription
    destroy_timer = destroy_subscription
    destroy_service = destroy_subscription
    destroy_client = destroy_subscription
    destroy_rate = destroy_subscription

    def destroy_node(self) -> None:
        """A node that drives the car and destroys itself in a callback has failed."""
        graph = self.__process.graph
        graph.connect()
        if self.__process.has_started and any(one.drives for one in self.publishers):
            raise SystemExit("destroy_node()")
        graph.remove(lambda one: one.node == self.__name and type(one) is not Publisher)

    def count_subscribers(self, topic_name: str) -> int:
        graph = self.__process.graph
        graph.connect()
        name = self.resolve_topic_name(topic_name, only_expand=True)
        is_driven = any(one.drives and one.topic == name for one in graph.publishers)
        return sum(one.topic == name for one in graph.subscriptions) + is_driven

    def count_publishers(self, topic_name: str) -> int:
        graph = self.__process.graph
        graph.connect()
        name = self.resolve_topic_name(topic_name, only_expand=True)
        is_sensed = any(one.sensor and one.topic == name for one in graph.subscriptions)
        return sum(one.topic == name for one in graph.publishers) + is_sensed

    def get_node_names(self) -> list[str]:
        return [node.get_name() for node in self.__process.graph.nodes.values()]

    def get_node_names_and_namespaces(self) -> list[tuple[str, str]]:
        nodes = self.__process.graph.nodes.values()
        return [(node.get_name(), node.get_namespace()) for node in nodes]

    def get_topic_names_and_types(self, no_demangle: bool = False) -> list[tuple[str, list[str]]]:
        graph = self.__process.graph
        kinds = {end.topic: end.msg_type.TYPE for end in (*graph.subscriptions, *graph.publishers)}
        return [(topic, [kind]) for topic, kind in sorted(kinds.items())]

    def get_service_names_and_types(self) -> list[tuple[str, list[str]]]:
        return [(one.srv_name, [one.srv_type.TYPE]) for one in self.__process.graph.services]
