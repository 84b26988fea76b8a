"""Spinning, services and futures: the parts of ``rclpy`` in which a node waits.

Python code cannot be paused, so each way of waiting has a rule of its own. ``spin`` leaves
``main`` for good. A service answers as soon as a client blocks on it. A node that waits for
messages while it starts runs the rest of the graph from within the wait.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

from f110_sb3.controllers.ros.graph import (
    MILLISECOND,
    NEVER,
    CallbackGroup,
    Entity,
    Graph,
    Process,
    ReentrantCallbackGroup,
    invoke,
)
from f110_sb3.controllers.ros.messages import received, standard
from f110_sb3.controllers.ros.parameters import serve_parameters
from f110_sb3.controllers.ros.refusal import NotCovered, refusing
from f110_sb3.controllers.ros.times import episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.introspection import Capturable

_PARAMETER_SERVICES = (
    *("get_parameters", "get_parameter_types", "describe_parameters", "list_parameters"),
    *("set_parameters", "set_parameters_atomically"),
)
_LONGEST_WAIT = 30 * SECOND
_MOST_IDLE_TURNS = 1000


class Leaving(BaseException):
    """Leaves a node's ``main`` without running its handlers. See ``prepare`` in this package."""


class Spinning(Leaving):
    """The process has started, and from now on runs only callbacks."""


class Postponed(Leaving):
    """The process waits for something that is not there yet, and is to be started again later."""


class ExternalShutdownException(Exception):
    pass


def _current() -> tuple[Graph, Process]:
    graph = Graph.running()
    if graph.process is None:
        raise NotCovered("ROS in a thread")
    return graph, graph.process


def _pass_time(what: str, seconds: float | None) -> None:
    """Let time pass for a process that is waiting for ``what``."""
    graph, process = _current()
    assert graph.bridge is not None
    if not process.has_started:
        graph.bridge.idle(graph, what)
    elif seconds is None or seconds < 0 or episode_clock().now - graph.began > _LONGEST_WAIT:
        raise NotCovered(f"waiting inside a callback for {what}")
    else:
        episode_clock().now += max(round(seconds * SECOND), MILLISECOND)


def _wait(is_over: Callable[[], bool], what: str, timeout_sec: float | None) -> bool:
    clock = episode_clock()
    has_limit = timeout_sec is not None and timeout_sec >= 0
    deadline = clock.now + round((timeout_sec or 0) * SECOND) if has_limit else NEVER
    while not is_over():
        _pass_time(what, timeout_sec)
        if clock.now >= deadline:
            return is_over()
    return True


class Future(Capturable):
    def __init__(self, *, executor: object = None) -> None:
        self._done = False
        self._cancelled = False
        self._result: Any = None
        self._exception: Exception | None = None
        self._callbacks: list[Callable[[Future], object]] = []
        self.client: Client | None = None
        """The client that awaits a service's response through it."""

    def done(self) -> bool:
        return self._done

    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        self._cancelled = not self._done

    def result(self) -> Any:
        if self._exception is not None:
            raise self._exception
        return self._result

    def exception(self) -> Exception | None:
        return self._exception

    def set_result(self, result: Any) -> None:
        self._result = result
        self._done = True
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            invoke(callback, self)

    def set_exception(self, exception: Exception) -> None:
        self._exception = exception
        self.set_result(None)

    def add_done_callback(self, callback: Callable[[Future], object]) -> None:
        if self._done:
            invoke(callback, self)
        else:
            self._callbacks.append(callback)

    def __await__(self) -> Generator[None, None, Any]:
        _answer_now(self)
        if not self._done:
            yield
        return self.result()


@refusing("qos_profile send_response")
@dataclass(eq=False)
class Service(Entity):
    srv_type: Any
    srv_name: str
    callback: Callable[..., Any]

    @property
    def service_name(self) -> str:
        return self.srv_name

    def respond(self, request: Any) -> Any:
        response = invoke(self.callback, request, self.srv_type.Response())
        if not isinstance(response, self.srv_type.Response):
            raise TypeError(f"the callback of {self.srv_name} must return its response")
        return received(response)

    def execute(self, payload: tuple[Future, Any]) -> None:
        future, request = payload
        assert future.client is not None
        self.process.graph.post(future.client, (future, self.respond(request)))


@refusing("get_pending_request context qos_profile")
@dataclass(eq=False)
class Client(Entity):
    srv_type: Any
    srv_name: str

    @property
    def service_name(self) -> str:
        return self.srv_name

    def server(self) -> Service | None:
        """A node's own service, a node's parameter service, or the simulator's map server."""
        graph = self.process.graph
        for service in graph.services:
            if service.srv_name == self.srv_name and service.srv_type is self.srv_type:
                return service
        node, _, verb = self.srv_name.rpartition("/")
        if node in graph.nodes and verb in _PARAMETER_SERVICES:
            callback: Any = functools.partial(serve_parameters, graph.nodes[node])
            process = graph.nodes[node]._process
        elif self.srv_type is standard("nav_msgs/srv/GetMap"):
            callback = _serve_map
            process = Process(graph, 0, "map_server", self.process.arguments, busy_until=0)
        else:
            return None
        return Service(process, node, CallbackGroup(), self.srv_type, self.srv_name, callback)

    def service_is_ready(self) -> bool:
        return self.server() is not None

    def wait_for_service(self, timeout_sec: float | None = None) -> bool:
        graph = self.process.graph
        what = f"the service {self.srv_name}"
        assert graph.bridge is not None
        if not self.service_is_ready() and graph.bridge.has_others_to_start:
            raise Postponed(what)
        return _wait(self.service_is_ready, what, timeout_sec)

    def call_async(self, request: Any) -> Future:
        if not isinstance(request, self.srv_type.Request):
            raise TypeError(f"{self.srv_name} takes {self.srv_type.Request.__name__}")
        future = Future()
        future.client = self
        if (server := self.server()) is not None:
            self.process.graph.post(server, (future, received(request)))
        return future

    def call(self, request: Any) -> Any:
        if not self.process.is_threaded and type(self.callback_group) is not ReentrantCallbackGroup:
            self.process.graph.warn(
                f"{self.node} blocks on {self.srv_name} with Client.call. In ROS that never "
                "returns, unless another thread spins the node."
            )
        future = self.call_async(request)
        spin_until_future_complete(None, future)
        return future.result()

    def remove_pending_request(self, future: Future) -> None:
        future.cancel()

    def execute(self, payload: tuple[Future, Any]) -> None:
        future, response = payload
        if not future.cancelled():
            future.set_result(response)


def _serve_map(request: Any, response: Any) -> Any:
    bridge = Graph.running().bridge
    assert bridge is not None
    response.map = bridge.occupancy_grid()
    return response


def _answer_now(only: Future | None = None) -> bool:
    """Serve a request of the running process out of turn, since it is blocked. False if none."""
    graph, process = _current()
    for index, (_, entity, payload) in enumerate(graph.jobs):
        if isinstance(entity, (Service, Client)):
            future, message = payload
            if future is only or (only is None and future.client.process is process):
                del graph.jobs[index]
                graph.process = entity.process
                response = entity.respond(message) if isinstance(entity, Service) else message
                graph.process = process
                future.client.execute((future, response))
                return True
    return False


def spin(node: object = None, executor: Executor | None = None, **options: object) -> None:
    _, process = _current()
    if process.has_started:
        raise NotCovered("rclpy.spin inside a callback")
    process.is_threaded |= isinstance(executor, MultiThreadedExecutor)
    raise Spinning


def spin_once(
    node: object = None, *, executor: object = None, timeout_sec: float | None = None
) -> None:
    graph, process = _current()
    is_starting = not process.has_started
    _wait(
        lambda: _answer_now() or (is_starting and graph.run_one_of(process)),
        "a message",
        timeout_sec,
    )


def spin_until_future_complete(
    node: object, future: Future, executor: Any = None, timeout_sec: float | None = None
) -> None:
    if future.client is None and timeout_sec is None and not future.done():
        spin(node, executor)  # a main that runs until its node sets the future
    _answer_now(future)
    what = f"the service {future.client.srv_name}" if future.client else "a future"
    _wait(lambda: future.done() or future.cancelled(), what, timeout_sec)


def wait_for_message(
    msg_type: Any, node: Any, topic: str, *, qos_profile: Any = 1, time_to_wait: float = -1
) -> tuple[bool, Any]:
    graph, _ = _current()
    subscription = node.create_subscription(msg_type, topic, lambda message: None, qos_profile)

    def arrived() -> list[Any]:
        return [message for _, entity, message in graph.jobs if entity is subscription]

    _wait(lambda: bool(arrived()), subscription.topic, time_to_wait)
    messages = arrived()
    subscription.destroy()
    return (True, messages[0]) if messages else (False, None)


class Rate(Capturable):
    def __init__(self, frequency: float) -> None:
        self._period = round(SECOND / frequency)
        self._due = episode_clock().now

    def sleep(self) -> None:
        clock = episode_clock()
        self._due += self._period * (1 + (clock.now - self._due) // self._period)
        _wait(lambda: clock.now >= self._due, "a rate", (self._due - clock.now) / SECOND)

    def destroy(self) -> None:
        """It holds nothing."""


@refusing("create_task wait_for_ready_callbacks can_execute spin_once_until_future_complete")
class Executor(Capturable):
    """Every node of a process is spun, whether or not it was added."""

    _nodes: Sequence[Any] = ()

    def __init__(self, num_threads: int | None = None, *, context: object = None) -> None:
        """How many threads there are makes no difference."""

    @property
    def context(self) -> Context:
        return Context()

    def add_node(self, node: Any) -> bool:
        is_new = node not in self._nodes
        if is_new:
            self._nodes = [*self._nodes, node]
            node.executor = self
        return is_new

    def remove_node(self, node: Any) -> None:
        self._nodes = [other for other in self._nodes if other is not node]

    def get_nodes(self) -> list[Any]:
        return list(self._nodes)

    def wake(self) -> None:
        """It never sleeps."""

    def shutdown(self, timeout_sec: float | None = None) -> bool:
        return True

    def spin(self, *given: object, **options: object) -> None:
        spin(None, self)

    def spin_once(self, timeout_sec: float | None = None) -> None:
        spin_once(timeout_sec=timeout_sec)

    def spin_until_future_complete(self, future: Future, timeout_sec: float | None = None) -> None:
        spin_until_future_complete(None, future, self, timeout_sec)


class SingleThreadedExecutor(Executor):
    pass


class MultiThreadedExecutor(Executor):
    pass


def init(*, args: Sequence[str] | None = None, **options: object) -> Context:
    # A main usually passes sys.argv, which the launch has read already.
    if args and CURRENT.graph is not None and list(args[1:]) != sys.argv[1:]:
        _current()[1].arguments.read(args)
    return Context()


def ok(*, context: object = None) -> bool:
    """Always true, so a ``main`` that loops on it without ever waiting is refused."""
    graph = CURRENT.graph
    if graph and graph.bridge and graph.process and not graph.process.has_started:
        graph.bridge.idle_turns += 1
        if graph.bridge.idle_turns > _MOST_IDLE_TURNS:
            raise NotCovered("a main that works in a loop of its own", ". Move that into a timer")
    return True


def shutdown(**options: object) -> None:
    """In a callback this ends the process. Elsewhere ``main`` is about to end by itself."""
    graph = CURRENT.graph
    if graph is not None and graph.process is not None and graph.process.has_started:
        raise SystemExit("rclpy.shutdown()")


def remove_ros_args(args: Sequence[str] | None = None) -> list[str]:
    words = list(args or sys.argv)
    return words[: words.index("--ros-args")] if "--ros-args" in words else words


@refusing("handle destroy init_logging")
class Context(Capturable):
    ok = staticmethod(ok)
    shutdown = staticmethod(shutdown)
    try_shutdown = staticmethod(shutdown)

    def init(self, args: Sequence[str] | None = None, **options: object) -> None:
        init(args=args)

    def get_domain_id(self) -> int:
        return 0

    def on_shutdown(self, callback: object) -> None:
        """An episode ends with no shutdown, so the callback is never called."""

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *error: object) -> None:
        """Nothing was opened."""
