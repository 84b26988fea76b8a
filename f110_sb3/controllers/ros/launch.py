"""Starting a stack of nodes, as a launch file would."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config.layers import flatten
from f110_sb3.config.schema.controller import StackedNode
from f110_sb3.controllers.loading.building import read_params
from f110_sb3.controllers.ros.graph import Graph, Launch, Spinning, plain_topic
from f110_sb3.controllers.ros.sensors import fill
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.spec import ControllerSpec
from f110_sb3.errors import UserError, suggest

_SECTION = "ros__parameters"


@dataclass(frozen=True)
class Entry:
    algorithm: str
    params: dict[str, Any]
    sections: dict[str, dict[str, Any]]
    remap: dict[str, str]


def _sections(data: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The parameters of each node in a ROS parameter file, whatever namespaces they are in."""
    found = {}
    for name, section in data.items():
        if isinstance(section, dict) and isinstance(section.get(_SECTION), dict):
            found[str(name).rpartition("/")[2]] = flatten(section[_SECTION])
        elif isinstance(section, dict):
            found |= _sections(section)
    return found


def entries(spec: ControllerSpec, root: Path) -> list[Entry]:
    controller = spec.controller
    first = StackedNode(
        algorithm=spec.algorithm,
        params=spec.params,
        params_file=controller.params_file,
        remap=controller.remap,
    )
    listed = []
    for node in (first, *controller.nodes):
        sections = {}
        if node.params_file:
            data = read_params(
                node.params_file,
                node.algorithm,
                root,
                controller.params_key if node is first else None,
            )
            sections = _sections(data) or {"**": flatten(data.get(_SECTION, data))}
        remap = {plain_topic(old): plain_topic(new) for old, new in node.remap.items()}
        listed.append(Entry(node.algorithm, node.params, sections, remap))
    return listed


def start(graph: Graph, rank: int, entry: Entry, target: Any, params: dict[str, Any]) -> Any:
    """Construct a node's class, or run its ``main`` as far as ``spin``. Returns the node."""
    named = inspect.signature(target).parameters if params else {}
    arguments = {name: value for name, value in params.items() if name in named}
    overrides = flatten({name: value for name, value in params.items() if name not in named})
    launch = Launch(rank, entry.remap, overrides, entry.sections)
    before = len(graph.nodes)
    graph.launching = launch
    CURRENT.graph = graph
    try:
        made = target(**arguments)
    except (Spinning, SystemExit):
        if not launch.is_spinning:
            raise
        made = None
    finally:
        graph.launching = None
        CURRENT.graph = None
    if len(graph.nodes) == before:
        raise UserError(f"{entry.algorithm} makes no rclpy Node")
    if made is not None:
        graph.nodes.append(made)  # it may hold its node, and need not be one
    for name in overrides.keys() - launch.declared:
        advice = suggest(name, launch.declared)
        raise UserError(f"{entry.algorithm} declares no parameter '{name}'. {advice}")
    topics = [end.topic for end in graph.subscriptions if end.launch is launch]
    topics += [end.topic for end in graph.publishers if end.launch is launch]
    for old, new in entry.remap.items():
        if new not in topics:
            raise UserError(f"remap: {entry.algorithm} has no topic {old}. {suggest(old, topics)}")
    return graph.nodes[before] if made is None else made


def check(graph: Graph, messages: Mapping[str, Mapping[str, Any]]) -> None:
    graph.connect()
    if not any(publisher.drives for publisher in graph.publishers):
        published = ", ".join(f"{p.msg_type.__name__} on {p.topic}" for p in graph.publishers)
        raise UserError(
            "the car is driven by AckermannDriveStamped, and no node publishes one. "
            f"They publish: {published or 'nothing'}"
        )
    kinds = {subscription.topic: subscription.msg_type for subscription in graph.subscriptions}
    for topic, fields in messages.items():
        if plain_topic(topic) not in kinds:
            advice = suggest(plain_topic(topic), kinds)
            raise UserError(f"controller.messages: no node subscribes to {topic}. {advice}")
        fill(kinds[plain_topic(topic)](), fields)


def unfed_topics(graph: Graph, messages: Mapping[str, object]) -> list[str]:
    """Subscriptions on which nothing will ever arrive."""
    fed = {publisher.topic for publisher in graph.publishers} | set(map(plain_topic, messages))
    silent = [s for s in graph.subscriptions if s.source is None and s.topic not in fed]
    return [f"{s.topic} ({s.msg_type.__name__})" for s in silent]
