"""Giving a graph that release 0.2.0 saved the attributes of today's classes."""

from __future__ import annotations

from typing import Any

from f110_sb3.controllers.ros.arguments import Arguments
from f110_sb3.controllers.ros.graph import CallbackGroup, Graph, Process
from f110_sb3.controllers.ros.node import Node


def upgrade_graph(graph: Graph) -> None:
    old = dict(vars(graph))
    vars(graph).clear()
    Graph.__init__(graph)
    for name in ("subscriptions", "publishers", "timers", "frames", "is_running"):
        setattr(graph, name, old[name])
    for node in old["nodes"]:
        if not isinstance(node, Node):  # what a factory returned
            graph.processes[-1].result = node
        elif "_Node__launch" in vars(node):
            _upgrade_node(graph, node)
    nodes = list(graph.nodes.values())
    for end in (*old["subscriptions"], *old["publishers"]):
        process = vars(end).pop("launch")
        _adopt(end, next(node for node in nodes if node._process is process))
        vars(end).update(qos_profile=10, depth=10, is_reliable=True, is_latched=False)
    for subscription in old["subscriptions"]:
        subscription.is_new = not graph.is_running
    for publisher in old["publishers"]:
        publisher.history = []
    for timer in old["timers"]:
        owner = getattr(timer.callback, "__self__", None)
        _adopt(timer, owner if isinstance(owner, Node) else nodes[0])
    graph.jobs = [(0, publisher, message) for publisher, message in old["early"]]


def _upgrade_node(graph: Graph, node: Any) -> None:
    attributes = vars(node)
    process = attributes.pop("_Node__launch")
    if process not in graph.processes:
        launch = dict(vars(process))
        vars(process).clear()
        arguments = Arguments(remaps=list(launch["remap"].items()))
        Process.__init__(process, graph, launch["rank"], "", arguments, launch["overrides"])
        process.busy_until = 0
        graph.processes.append(process)
    name = "/" + attributes["_Node__name"]
    graph.nodes[name if name not in graph.nodes else f"{name} {len(graph.nodes)}"] = node
    attributes.setdefault("_logger", attributes.pop("_Node__logger"))
    attributes.setdefault("_clock", attributes.pop("_Node__clock"))
    attributes.update(
        _Node__name=name,
        _Node__process=process,
        _Parameters__node=name,
        _Parameters__process=process,
        _default_callback_group=CallbackGroup(),
        _allow_undeclared_parameters=attributes.pop("_Parameters__lenient"),
        _parameters_callbacks=attributes.pop("_Parameters__watchers"),
        _descriptors={},
    )


def _adopt(entity: Any, node: Node) -> None:
    entity.process = node._process
    entity.node = node.get_fully_qualified_name()
    entity.callback_group = node.default_callback_group
