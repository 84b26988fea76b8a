"""``rclpy.node.Node`` and its logger."""

import enum
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from f110_sb3.controllers.ros.graph import (
    Graph,
    NodeBase,
    Publisher,
    Subscription,
    Timer,
    checked_callback,
)
from f110_sb3.controllers.ros.parameters import Parameter, Parameters
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.controllers.ros.times import Clock, episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.state.introspection import Capturable


class LoggingSeverity(enum.IntEnum):
    UNSET = 0
    DEBUG = 10
    INFO = 20
    WARN = 30
    ERROR = 40
    FATAL = 50


def _at(severity: LoggingSeverity) -> Callable[..., bool]:
    def log(self: "Logger", message: object, **options: Any) -> bool:
        if severity < self.level or not self.is_due(sys._getframe(1).f_lineno, options):
            return False
        print(f"[{severity.name}] [{self.name}]: {message}")
        return True

    return log


class Logger(Capturable):
    def __init__(self, name: str) -> None:
        self.name = name
        self.level: int = LoggingSeverity.INFO
        self._last: dict[int, int] = {}
        """When each line of code last logged."""

    def is_due(self, line: int, options: dict[str, Any]) -> bool:
        now = episode_clock().now
        pause = options.get("throttle_duration_sec") or 0
        if line in self._last and (options.get("once") or now < self._last[line] + pause * SECOND):
            return False
        if options:
            self._last[line] = now
        return True

    def set_level(self, level: int) -> None:
        self.level = level

    def get_effective_level(self) -> int:
        return self.level

    def is_enabled_for(self, severity: int) -> bool:
        return severity >= self.level

    def get_child(self, name: str) -> "Logger":
        return Logger(f"{self.name}.{name}")

    debug = _at(LoggingSeverity.DEBUG)
    info = _at(LoggingSeverity.INFO)
    warning = _at(LoggingSeverity.WARN)
    warn = warning
    error = _at(LoggingSeverity.ERROR)
    fatal = _at(LoggingSeverity.FATAL)


def _refused(name: str) -> Callable[..., NoReturn]:
    def refuse(*given: object, **named: object) -> NoReturn:
        raise NotCovered(f"Node.{name}")

    return refuse


class Node(NodeBase, Parameters):
    def __init__(
        self,
        node_name: str,
        *,
        parameter_overrides: list[Parameter] | None = None,
        allow_undeclared_parameters: bool = False,
        automatically_declare_parameters_from_overrides: bool = False,
        **options: object,
    ) -> None:
        graph = Graph.running()
        launch = graph.launching
        if launch is None:
            raise NotCovered("a node that is made while others are running")
        graph.nodes.append(self)
        self.__graph = graph
        self.__launch = launch
        self.__name = node_name
        self.__logger = Logger(node_name)
        self.__clock = Clock()
        sections = launch.sections
        if len(sections) == 1:  # launch files rename nodes, so one section is for this one
            given = dict(*sections.values())
        else:
            given = sections.get("**", {}) | sections.get(node_name, {})
        given |= {parameter.name: parameter.value for parameter in parameter_overrides or ()}
        given |= launch.overrides
        self._begin_parameters(launch, given, allow_undeclared_parameters)
        if automatically_declare_parameters_from_overrides:
            self.declare_parameters("", given.items())

    def get_name(self) -> str:
        return self.__name

    def get_namespace(self) -> str:
        return "/"

    def get_fully_qualified_name(self) -> str:
        return f"/{self.__name}"

    def get_logger(self) -> Logger:
        return self.__logger

    def get_clock(self) -> Clock:
        return self.__clock

    def create_subscription(
        self,
        msg_type: Any,
        topic: str,
        callback: Callable[..., object],
        qos_profile: object = None,
        **options: object,
    ) -> Subscription:
        name = self.__launch.resolve(topic)
        subscription = Subscription(self.__launch, msg_type, name, checked_callback(callback))
        self.__graph.subscriptions.append(subscription)
        self.__graph.is_connected = False
        return subscription

    def create_publisher(
        self, msg_type: Any, topic: str, qos_profile: object = None, **options: object
    ) -> Publisher:
        publisher = Publisher(self.__graph, self.__launch, msg_type, self.__launch.resolve(topic))
        self.__graph.publishers.append(publisher)
        self.__graph.is_connected = False
        return publisher

    def create_timer(
        self,
        timer_period_sec: float,
        callback: Callable[..., object],
        callback_group: object = None,
        clock: object = None,
        autostart: bool = True,
    ) -> Timer:
        timer = Timer(round(timer_period_sec * SECOND), checked_callback(callback))
        timer.reset()
        timer.cancelled = not autostart
        self.__graph.timers.append(timer)
        return timer

    def create_service(self, *given: object, **named: object) -> None:
        """Nobody calls it."""

    def destroy_subscription(self, subscription: Subscription) -> bool:
        return self.__remove(self.__graph.subscriptions, subscription)

    def destroy_publisher(self, publisher: Publisher) -> bool:
        return self.__remove(self.__graph.publishers, publisher)

    def destroy_timer(self, timer: Timer) -> bool:
        return self.__remove(self.__graph.timers, timer)

    def __remove(self, entities: list[Any], entity: object) -> bool:
        if entity not in entities:
            return False
        entities.remove(entity)
        self.__graph.is_connected = False
        return True

    def destroy_node(self) -> None:
        """A ``main`` does this on its way out of ``spin``, when the node is only about to start."""
        if self.__graph.is_running:
            raise SystemExit("destroy_node()")

    def count_subscribers(self, topic_name: str) -> int:
        name = self.__launch.resolve(topic_name)
        return sum(subscription.topic == name for subscription in self.__graph.subscriptions)

    create_client = _refused("create_client")
    create_rate = _refused("create_rate")
    create_guard_condition = _refused("create_guard_condition")
    count_publishers = _refused("count_publishers")
    get_node_names = _refused("get_node_names")
    get_topic_names_and_types = _refused("get_topic_names_and_types")
