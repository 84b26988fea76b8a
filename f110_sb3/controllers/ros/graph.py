"""One episode's processes, the topics, timers and services that join them, and their scheduler.

Callbacks run one at a time and take no simulated time, unless they sleep. A callback that sleeps
still runs to its end at once, with the clock moved on. What it publishes after the sleep is held
back until that time, and its thread takes no other work until then.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Tuple

from f110_sb3.controllers.call_errors import command_from
from f110_sb3.controllers.ros.arguments import Arguments
from f110_sb3.controllers.ros.messages import received
from f110_sb3.controllers.ros.refusal import NotCovered, refusing
from f110_sb3.controllers.ros.times import Clock, episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.introspection import Capturable
from f110_sb3.errors import warn

if TYPE_CHECKING:
    from f110_sb3.controllers.ros.bridge import Bridge

NEVER = 2**62
"""ns. When a thread that is not spinning will be free."""
MILLISECOND = SECOND // 1000
"""The shortest sleep, and the shortest period of a timer. Reading the clock takes less."""
_MOST_JOBS = 20_000
"""The most jobs at one moment. More than this means that nodes answer each other for ever."""


class NodeBase(Capturable):
    """Marks a class as a node."""


@refusing("entities has_entity can_execute beginning_execution ending_execution")
class CallbackGroup(Capturable):
    """Under a multi-threaded executor, a sleep blocks only the callbacks of one group."""

    busy_until = 0

    def add_entity(self, entity: Entity) -> None:
        entity.callback_group = self


class MutuallyExclusiveCallbackGroup(CallbackGroup):
    pass


class ReentrantCallbackGroup(CallbackGroup):
    """Its callbacks may overlap, so a sleep in one blocks nothing."""


@dataclass(eq=False)
class Process(Capturable):
    """One executable of the stack, in Python or C++. It may make several nodes."""

    graph: Graph
    rank: int
    """Its place in the stack. Within a step, a later process's command overrides an earlier's."""
    reference: str
    """As in ``file.py:Name``."""
    arguments: Arguments
    overrides: dict[str, Any] = field(default_factory=dict)
    """The scenario's parameters, as ``NAME`` for any node or ``NODE.NAME`` for one."""
    words: Sequence[str] = ()
    """Its command line, after the program's name."""
    takes_any_section: bool = False
    """Whether a parameter file's only section applies, whichever node it names."""
    is_threaded: bool = False
    busy_until: int = NEVER
    """When it wakes from a sleep. ``NEVER`` until it has started."""
    result: object = None
    """What its class or function returned, which may hold its nodes."""

    @property
    def has_started(self) -> bool:
        return self.busy_until != NEVER

    def overrides_for(self, node: str) -> dict[str, Any]:
        prefix = node.rpartition("/")[2] + "."
        own = {k[len(prefix) :]: v for k, v in self.overrides.items() if k.startswith(prefix)}
        return {**{k: v for k, v in self.overrides.items() if not k.startswith(prefix)}, **own}


@refusing("handle event_handlers")
@dataclass(eq=False)
class Entity(Capturable):
    """Something that a node has made, and that the scheduler gives jobs to."""

    process: Process
    node: str
    """The full name of the node."""
    callback_group: CallbackGroup

    @property
    def thread(self) -> Process | CallbackGroup:
        """What a sleep in one of its callbacks blocks."""
        process = self.process
        return self.callback_group if process.is_threaded and process.has_started else process

    @property
    def free_at(self) -> int:
        return self.thread.busy_until

    def execute(self, payload: Any) -> None:
        raise NotImplementedError

    def destroy(self) -> None:
        self.process.graph.remove(lambda entity: entity is self)


def invoke(callback: Callable[..., Any], *given: object) -> Any:
    """Call a callback. A coroutine is run to its end, since a service answers as it is awaited."""
    result = callback(*given)
    if result is None or not inspect.iscoroutine(result):
        return result
    try:
        result.send(None)
    except StopIteration as end:
        return end.value
    raise NotCovered("an async callback that awaits anything but a service")


@dataclass(eq=False)
class Endpoint(Entity):
    """One end of a topic."""

    msg_type: Any
    topic_name: str
    qos_profile: Any
    depth: int
    is_reliable: bool
    is_latched: bool

    @property
    def topic(self) -> str:
        return self.topic_name


@dataclass(eq=False)
class Subscription(Endpoint):
    callback: Callable[..., object]
    sensor: str | None = None
    """What the simulator sends it, if anything: a kind of message, or a line for a ``Path``."""
    car: int = 0
    """Whose sensor that is: 0 for the controller's own car, then the others."""
    is_new: bool = True
    """Whether it has yet to be sent the latched messages."""
    raw = False

    def execute(self, payload: Any) -> None:
        invoke(self.callback, payload)

    def get_publisher_count(self) -> int:
        graph = self.process.graph
        graph.connect()
        return sum(self in one.listeners for one in graph.publishers) + bool(self.sensor)


@dataclass(eq=False)
class Publisher(Endpoint):
    drives: bool = False
    """Whether the car listens to it."""
    listeners: list[Subscription] = field(default_factory=list)
    history: list[Any] = field(default_factory=list)
    """The last messages, for subscriptions that are made later."""
    free_at = 0

    @property
    def is_heard(self) -> bool:
        """Whether publishing has any effect."""
        graph = self.process.graph
        if not graph.is_running or graph.recording is not None:
            return True
        graph.connect()
        return bool(self.listeners) or self.drives or self.is_latched

    def get_subscription_count(self) -> int:
        self.process.graph.connect()
        return len(self.listeners) + self.drives

    def publish(self, msg: Any) -> None:
        if not isinstance(msg, self.msg_type):
            raise TypeError(
                f"{self.topic_name} takes {self.msg_type.__name__}, not {type(msg).__name__}"
            )
        graph = self.process.graph
        if graph.is_running and not graph.has_slept():
            self.execute(msg)
        elif self.is_heard:
            graph.post(self, received(msg))

    def execute(self, payload: Any) -> None:
        graph = self.process.graph
        if not graph.is_connected:
            graph.connect()
        if self.drives:
            drive = getattr(payload, "drive", payload)
            assert graph.bridge is not None
            command = command_from((drive.steering_angle, drive.speed))
            graph.bridge.commands[self.process.rank] = command
        for listener in self.listeners:
            graph.post(listener, received(payload))
        if self.is_latched or not graph.is_running:
            self.history = [*self.history, received(payload)][-self.depth :]
        if graph.recording is not None:
            graph.record(self.topic_name, payload, self.is_latched)

    def assert_liveliness(self) -> None:
        """Nodes are always alive here."""

    def wait_for_all_acked(self, timeout: object = None) -> bool:
        return True


@dataclass(eq=False)
class Timer(Entity):
    timer_period_ns: int
    callback: Callable[..., object] | None
    due: int = 0
    cancelled: bool = False

    @property
    def clock(self) -> Clock:
        return Clock()

    def cancel(self) -> None:
        self.cancelled = True

    def is_canceled(self) -> bool:
        return self.cancelled

    def reset(self) -> None:
        self.cancelled = False
        self.due = max(episode_clock().now + int(self.timer_period_ns), START)

    def is_ready(self) -> bool:
        return not self.cancelled and self.due <= episode_clock().now

    def time_until_next_call(self) -> int | None:
        return None if self.cancelled else self.due - episode_clock().now

    def time_since_last_call(self) -> int:
        return episode_clock().now - (self.due - self.timer_period_ns)

    def execute(self, payload: None) -> None:
        period = max(int(self.timer_period_ns), MILLISECOND)
        self.due += period
        if (late := episode_clock().now - self.due) > MILLISECOND // 2:
            self.due += period * (1 + (late - 1) // period)  # rcl skips the ticks that it missed
        if self.callback is not None:
            invoke(self.callback)


def _is_private_member(error: Exception) -> bool:
    """Whether a node asked one of our objects for an attribute such as ``timer._clock``."""
    owner = type(getattr(error, "obj", None)).__module__
    is_ours = isinstance(error, AttributeError) and owner.startswith(__package__)
    return is_ours and getattr(error, "name", "").startswith("_")


Job = Tuple[int, Entity, Any]
"""The earliest time at which it may run, who runs it, and the message or the request."""


class Graph(Capturable):
    # These last for one call from the simulator, and so are in no snapshot.
    bridge: Bridge | None = None
    refusal: NotCovered | None = None
    recording: ClassVar[list[tuple[Graph, str, bool, int, Any]] | None] = None
    """What has been published, while a bag is being made. See ``record``."""

    def __init__(self) -> None:
        self.nodes: dict[str, Any] = {}
        """By full name."""
        self.processes: list[Process] = []
        self.subscriptions: list[Subscription] = []
        self.publishers: list[Publisher] = []
        self.timers: list[Timer] = []
        self.services: list[Any] = []
        self.clients: list[Any] = []
        self.jobs: list[Job] = []
        self.is_running = False
        """Whether every process has started."""
        self.is_connected = False
        self.process: Process | None = None
        """The one whose code is running."""
        self.began = 0
        """When the running callback began."""
        self.delay = 0
        """ns that the start-up took, by which the nodes' clock is ahead of the episode's."""
        self.frames: dict[str, Any] = {}
        """The transforms that nodes have broadcast, by child frame."""
        self.notices: list[str] = []

    def upgrade_memory(self) -> None:
        from f110_sb3.controllers.ros.upgrade import upgrade_graph

        upgrade_graph(self)

    def run_attached(self, bridge: Bridge, work: Callable[[Graph, Bridge], None]) -> None:
        """Do the work of one call from the simulator."""
        CURRENT.graph = self
        self.bridge = bridge
        try:
            work(self, bridge)
        except Exception as error:
            if self.refusal is None and not _is_private_member(error):
                raise
            self.refusal = self.refusal or NotCovered(f"a private member of rclpy ({error})")
        finally:
            CURRENT.graph = None
            del self.bridge
        if self.refusal is not None:
            raise vars(self).pop("refusal")

    @classmethod
    def running(cls) -> Graph:
        if CURRENT.graph is None:
            advice = '. Call main() under `if __name__ == "__main__":`'
            raise NotCovered("ROS in a thread, or while its file is imported", advice)
        return CURRENT.graph

    def warn(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            warn(text)

    def warn_of_line(self, frame: types.FrameType, text: str) -> None:
        """Warn of what a line of the node does. The stand-in's own lines are not reported."""
        if not frame.f_globals.get("__name__", "").startswith("f110_sb3."):
            self.warn(f"{frame.f_code.co_filename}:{frame.f_lineno}: {text}")

    def record(self, topic: str, message: Any, is_latched: bool) -> None:
        if self.recording is not None:
            self.recording.append((self, topic, is_latched, episode_clock().now, received(message)))

    def add(self, entities: list[Any], entity: Entity) -> Any:
        entities.append(entity)
        self.is_connected = False
        return entity

    def remove(self, is_gone: Callable[[Entity], bool]) -> bool:
        """Remove entities and their jobs. What they have published still arrives."""
        lists: list[list[Any]] = [self.subscriptions, self.publishers, self.timers]
        lists += [self.services, self.clients]
        count = sum(map(len, lists))
        self.connect()
        for entities in lists:
            entities[:] = [entity for entity in entities if not is_gone(entity)]
        self.jobs = [job for job in self.jobs if type(job[1]) is Publisher or not is_gone(job[1])]
        self.is_connected = False
        return sum(map(len, lists)) < count

    def stop(self, process: Process) -> None:
        """End a process. Its publishers stay, so that the simulator does not take their topics."""
        self.remove(lambda entity: entity.process is process and type(entity) is not Publisher)

    def drives(self, process: Process) -> bool:
        self.connect()
        return any(one.drives for one in self.publishers if one.process is process)

    def connect(self) -> None:
        """Join publishers to subscriptions, and both to the simulator, if any has changed."""
        if self.is_connected:
            return
        self.is_connected = True
        for publisher in self.publishers:
            publisher.listeners = [
                one
                for one in self.subscriptions
                if one.topic_name == publisher.topic_name and self._matches(publisher, one)
            ]
        assert self.bridge is not None
        self.bridge.connect(self)

    def _matches(self, publisher: Publisher, subscription: Subscription) -> bool:
        if publisher.msg_type is not subscription.msg_type:
            offered, wanted = publisher.msg_type.__name__, subscription.msg_type.__name__
        elif subscription.is_reliable and not publisher.is_reliable:
            offered, wanted = "best effort", "reliable"
        elif subscription.is_latched and not publisher.is_latched:
            offered, wanted = "volatile", "transient local"
        else:
            return True
        self.warn(
            f"{publisher.topic}: {publisher.node} publishes {offered}, and {subscription.node} "
            f"subscribes to {wanted}. As in ROS, nothing passes between them."
        )
        return False

    def send_history(self, subscription: Subscription) -> None:
        """Give a new subscription the latched messages, and during start-up any that it missed."""
        if subscription.is_latched or not self.is_running:
            for publisher in self.publishers:
                is_on_topic = publisher.topic == subscription.topic
                if is_on_topic and publisher.history and self._matches(publisher, subscription):
                    for message in publisher.history[-subscription.depth :]:
                        self.post(subscription, received(message))

    def has_slept(self) -> bool:
        return episode_clock().now - self.began > MILLISECOND

    def post(self, entity: Entity, payload: Any) -> None:
        """Queue a job. A subscription that cannot keep up loses its oldest message."""
        now = episode_clock().now
        if type(entity) is Subscription and entity.free_at > now:
            waiting = [index for index, job in enumerate(self.jobs) if job[1] is entity]
            if len(waiting) >= entity.depth:
                del self.jobs[waiting[0]]
        is_prompt = self.process is not None and not self.has_slept()
        self.jobs.append((self.began if is_prompt else now, entity, payload))

    def deliver(self, subscription: Subscription, message: Any) -> None:
        """Post a message and run all that follows from it."""
        if self.jobs or subscription.free_at > episode_clock().now:
            self.post(subscription, message)
        else:
            self.call(subscription, message)  # the usual case, and the one that sets our cost
        if self.jobs:
            self.run()

    def run(self, until: int = 0) -> None:
        """Run the jobs that are ready, then the timers and the jobs that fall before ``until``."""
        clock = episode_clock()
        count = 0
        while self.jobs or (until and self.timers):
            when, posted, index = self._next_job(clock.now)
            timer = None
            if when > clock.now:
                # Of what a sleep has held up, that which has waited longest goes first.
                for other in self.timers if until else ():
                    turn = (max(other.due, other.free_at), other.due)
                    if not other.cancelled and turn < (when, posted):
                        (when, posted), timer = turn, other
                if when >= until:
                    return
                clock.now = max(clock.now, when)
                count = 0
            entity, payload = (timer, None) if timer else self.jobs.pop(index)[1:]
            count += 1
            if count > _MOST_JOBS:
                raise NotCovered(f"nodes that answer each other without end, as {entity.node} does")
            self.call(entity, payload)

    def _next_job(self, now: int) -> tuple[int, int, int]:
        """When the next job can run, when it was posted, and its index."""
        first = (NEVER, NEVER, 0)
        for index, (posted, entity, _) in enumerate(self.jobs):
            turn = (max(posted, entity.free_at), posted, index)
            if turn[0] <= now:
                return turn
            first = min(first, turn)
        return first

    def run_one_of(self, process: Process) -> bool:
        """Run one callback of a process that is spinning by hand. False if none is ready."""
        now = episode_clock().now
        for index, (due, entity, payload) in enumerate(self.jobs):
            if entity.process is process and due <= now:
                del self.jobs[index]
                entity.execute(payload)
                return True
        timer = next((t for t in self.timers if t.process is process and t.is_ready()), None)
        if timer is not None:
            timer.execute(None)
        return timer is not None

    def call(self, entity: Entity, payload: Any) -> None:
        clock = episode_clock()
        outer = self.process, self.began
        began = self.began = clock.now
        self.process = entity.process
        try:
            entity.execute(payload)
        except SystemExit:
            if self.drives(entity.process):
                raise
            self.stop(entity.process)
        finally:
            self.process, self.began = outer
        if clock.now - began > MILLISECOND:
            thread = entity.thread
            if type(thread) is not ReentrantCallbackGroup and entity.process.has_started:
                thread.busy_until = clock.now
            clock.now = began
