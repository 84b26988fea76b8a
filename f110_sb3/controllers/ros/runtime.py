"""The rest of what nodes touch: spinning, QoS, message filters and a package's files."""

import enum
import types
from collections.abc import Callable
from typing import Any

from f110_sb3.controllers.ros.graph import Graph, Spinning
from f110_sb3.controllers.ros.node import Node
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.introspection import Capturable


def do_nothing(*given: object, **named: object) -> None:
    pass


def ok(*, context: object = None) -> bool:
    return True


def spin(*given: object, **named: object) -> None:
    launch = Graph.running().launching
    if launch is None:
        raise NotCovered("spinning within a callback")
    launch.is_spinning = True
    raise Spinning


def spin_once(*given: object, **named: object) -> None:
    raise NotCovered("rclpy.spin_once", ". Name the node's class in place of its main function")


def shutdown(*, context: object = None) -> None:
    if CURRENT.graph is not None and CURRENT.graph.is_running:
        raise SystemExit("rclpy.shutdown()")


class Inert(Capturable):
    """Settings that matter only to a real network, such as a QoS profile or a callback group."""

    def __init__(self, *given: object, **named: object) -> None:
        vars(self).update(named)


class Executor(Inert):
    add_node = do_nothing
    remove_node = do_nothing
    shutdown = do_nothing
    spin = spin
    spin_once = spin_once


class ExternalShutdownException(Exception):
    pass


class ReliabilityPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    RELIABLE = 1
    BEST_EFFORT = 2
    RMW_QOS_POLICY_RELIABILITY_RELIABLE = 1
    RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT = 2


class DurabilityPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    TRANSIENT_LOCAL = 1
    VOLATILE = 2
    RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL = 1
    RMW_QOS_POLICY_DURABILITY_VOLATILE = 2


class HistoryPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    KEEP_LAST = 1
    KEEP_ALL = 2
    RMW_QOS_POLICY_HISTORY_KEEP_LAST = 1
    RMW_QOS_POLICY_HISTORY_KEEP_ALL = 2


class LivelinessPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    AUTOMATIC = 1
    MANUAL_BY_TOPIC = 3


_POLICIES = (ReliabilityPolicy, DurabilityPolicy, HistoryPolicy, LivelinessPolicy)
_PRESETS = ("sensor_data", "system_default", "services_default", "parameters")
QOS: dict[str, object] = {
    "QoSProfile": Inert,
    **{prefix + policy.__name__: policy for policy in _POLICIES for prefix in ("", "QoS")},
    **{f"qos_profile_{name}": Inert(depth=10) for name in _PRESETS},
    "QoSPresetProfiles": types.SimpleNamespace(
        **{name.upper(): Inert(value=Inert(depth=10)) for name in _PRESETS}
    ),
}


class PackageNotFoundError(KeyError):
    pass


def get_package_share_directory(package_name: str, print_warning: bool = True) -> str:
    """A package's source folder, which holds what building would have copied there."""
    assert CURRENT.namespace is not None
    packages = CURRENT.namespace.project.ros_packages
    if package_name not in packages:
        raise PackageNotFoundError(f"no package '{package_name}' lies beside the node's own")
    return str(packages[package_name])


class FilterSubscriber(Capturable):
    """``message_filters.Subscriber``."""

    def __init__(
        self, node: Node, msg_type: Any, topic: str, *given: object, **named: object
    ) -> None:
        self.callbacks: list[tuple[Callable[..., object], tuple[object, ...]]] = []
        self.sub = node.create_subscription(msg_type, topic, self._receive)

    def registerCallback(self, callback: Callable[..., object], *given: object) -> None:
        self.callbacks.append((callback, given))

    def _receive(self, *messages: object) -> None:
        for callback, given in self.callbacks:
            callback(*messages, *given)


class Synchronizer(FilterSubscriber):
    """The sensors all report at the same moments, so one new message from each is a match."""

    def __init__(self, fs: list[FilterSubscriber], *given: object, **named: object) -> None:
        self.callbacks = []
        self._count = len(fs)
        self._waiting: dict[int, object] = {}
        for index, subscriber in enumerate(fs):
            subscriber.registerCallback(self._add, index)

    def _add(self, message: object, index: int) -> None:
        self._waiting[index] = message
        if len(self._waiting) == self._count:
            self._receive(*[self._waiting.pop(index) for index in range(self._count)])
