"""What the user is shown of a graph: its description for ``check``, and its messages for a bag.

These functions run beside the nodes, and return plain data.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from f110_sb3.controllers.ros import messages
from f110_sb3.controllers.ros.graph import Graph, Publisher, Subscription
from f110_sb3.controllers.ros.times import Time
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.spec import ControllerSpec

_SENSORS = {
    "message": "controller.messages",
    "Path": "controller.paths",
    "OccupancyGrid": "the map",
}


class GraphDescription(NamedTuple):
    lines: list[str]
    unfed: list[str]
    """The subscriptions on which nothing will ever arrive, each with its type."""


def unfed(graph: Graph) -> list[Subscription]:
    """The subscriptions on which nothing will ever arrive."""
    heard = {id(one) for publisher in graph.publishers for one in publisher.listeners}
    return [
        one
        for one in graph.subscriptions
        if one.sensor is None and id(one) not in heard and one.topic != "/parameter_events"
    ]


def describe_graph(built: list[Any], spec: ControllerSpec) -> GraphDescription:
    """Each node, with its topics, timers, services and parameters."""
    graph: Graph = built[0]
    lines = []
    for node in graph.nodes.values():
        lines.append(node.get_fully_qualified_name())
        lines += [f"  {line}" for line in _describe_node(graph, node)]
    silent = {f"{one.topic} ({one.msg_type.__name__})": None for one in unfed(graph)}
    if any(one.sensor == "LaserScan" for one in graph.subscriptions):
        lines += filter(None, [layout_advice(spec)])
    return GraphDescription(lines, list(silent))


def layout_advice(spec: ControllerSpec) -> str | None:
    if spec.controller.interface != "ros2" or spec.controller.lidar_layout != "standard":
        return None
    return (
        "If it relies on the angles or the lidar's mount in f1tenth_gym_ros, set "
        "controller.lidar_layout: f1tenth_gym_ros"
    )


def _describe_node(graph: Graph, node: Any) -> Iterator[str]:
    for subscription in node.subscriptions:
        if subscription.topic != "/parameter_events":
            yield f"gets {subscription.topic} from {_source(graph, subscription)}"
    for publisher in node.publishers:
        if listeners := _listeners(publisher):
            yield f"sends {publisher.topic} to {listeners}"
    if unheard := [one.topic for one in node.publishers if not _listeners(one)]:
        yield f"sends to no node: {', '.join(unheard)}"
    if periods := [one.timer_period_ns for one in node.timers if one.timer_period_ns > 0]:
        yield "timers: " + ", ".join(f"{SECOND / period:.3g} Hz" for period in periods)
    for service in node.services:
        yield f"serves {service.srv_name}"
    for name, client in {one.srv_name: one for one in node.clients}.items():
        yield f"calls {name}" + ("" if client.server() else ", which nothing serves")
    given = node._parameter_overrides
    values = {name: f"{name}={one.value!r:.60}" for name, one in node._parameters.items()}
    groups = {
        "parameters given": [text for name, text in values.items() if name in given],
        "parameters at their defaults": [
            text for name, text in values.items() if name not in (*given, "use_sim_time")
        ],
        "parameters given and never declared": [
            name for name in given if name not in (*values, *node._process.overrides)
        ],
    }
    yield from (f"{title}: {', '.join(texts)}" for title, texts in groups.items() if texts)


def _source(graph: Graph, subscription: Subscription) -> str:
    if subscription.sensor in _SENSORS:
        return _SENSORS[subscription.sensor]
    if subscription.sensor:
        car = f"opponent {subscription.car}" if subscription.car else "the car"
        return f"{car} ({subscription.sensor})"
    nodes = [one.node for one in graph.publishers if subscription in one.listeners]
    return ", ".join(dict.fromkeys(nodes)) or "nothing"


def _listeners(publisher: Publisher) -> str:
    nodes = [one.node for one in publisher.listeners]
    return ", ".join(dict.fromkeys(["the car", *nodes] if publisher.drives else nodes))


class Publication(NamedTuple):
    """A message that a node published, on the episode's clock."""

    topic: str
    stamp: int
    is_latched: bool
    type: str
    fields: dict[str, Any]
    """Nested messages are mappings too."""
    definitions: dict[str, Any]
    """Those of the workspace's own types that it uses."""


@contextlib.contextmanager
def record_publications(*call: object) -> Iterator[list[Publication]]:
    """An observer for ``observe_calls``. It yields what the nodes publish during one call."""
    publications: list[Publication] = []
    recording = Graph.recording = []
    try:
        yield publications
    finally:
        Graph.recording = None
        for graph, topic, is_latched, stamp, message in recording:
            own: dict[str, Any] = {}
            _note_definitions(type(message), own)
            fields = plain_fields(message, graph.delay)
            stamp = max(stamp - graph.delay, START)
            publications.append(Publication(topic, stamp, is_latched, message.TYPE, fields, own))


def _note_definitions(kind: Any, own: dict[str, Any]) -> None:
    if kind.TYPE not in messages.definitions():
        own[kind.TYPE] = kind.DEFINITION
        for inner in kind.NESTED.values():
            _note_definitions(inner, own)


def plain_fields(value: Any, delay: int = 0) -> Any:
    """The fields that were set, as nested mappings. Stamps lose the start-up's ``delay``."""
    if isinstance(value, list):
        return [plain_fields(item, delay) for item in value]
    if not isinstance(value, messages.Message):
        return value
    if value.TYPE == "builtin_interfaces/msg/Time" and delay:
        value = Time(nanoseconds=max(Time.from_msg(value).nanoseconds - delay, 0)).to_msg()
    fields = {**value.DEFAULTS, **vars(value)}
    for name, inner in value.NESTED.items():
        if name not in fields and (inner.DEFAULTS or inner.NESTED):
            fields[name] = getattr(value, name)  # a Quaternion's default is not all zeros
    return {name: plain_fields(item, delay) for name, item in fields.items()}
