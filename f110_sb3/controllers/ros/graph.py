"""One episode's nodes, and the topics and timers that join them."""

import collections
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from f110_sb3.controllers.faults import command_from
from f110_sb3.controllers.ros.messages import received
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.controllers.ros.times import episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.spec import Command
from f110_sb3.controllers.state.introspection import Capturable

DRIVE_TYPES = ("ackermann_msgs/msg/AckermannDriveStamped", "ackermann_msgs/msg/AckermannDrive")


class NodeBase(Capturable):
    """Marks a class as a node."""


class Spinning(BaseException):
    """Leaves a node's ``main`` at the point where it would wait for messages."""


@dataclass
class Launch(Capturable):
    """How one entry of the stack was started."""

    rank: int
    remap: dict[str, str]
    overrides: dict[str, Any]
    """Parameters for any node that it makes."""
    sections: dict[str, dict[str, Any]]
    """Parameters from a file, by the name of the node."""
    declared: set[str] = field(default_factory=set)
    is_spinning: bool = False

    def resolve(self, topic: str) -> str:
        name = plain_topic(topic)
        return self.remap.get(name, name)


def plain_topic(topic: str) -> str:
    return "/" + topic.lstrip("~/")


def checked_callback(callback: Callable[..., object]) -> Callable[..., object]:
    if inspect.iscoroutinefunction(callback):
        raise NotCovered("an async callback")
    return callback


@dataclass(eq=False)
class Subscription(Capturable):
    launch: Launch
    msg_type: Any
    topic_name: str
    callback: Callable[..., object]
    source: str | None = None
    """The sensor that feeds it, if one does."""

    @property
    def topic(self) -> str:
        return self.topic_name


@dataclass(eq=False)
class Publisher(Capturable):
    graph: "Graph"
    launch: Launch
    msg_type: Any
    topic_name: str
    drives: bool = False
    """Whether the car listens to it."""
    listeners: list[Subscription] = field(default_factory=list)

    @property
    def topic(self) -> str:
        return self.topic_name

    def get_subscription_count(self) -> int:
        self.graph.connect()
        return len(self.listeners) + self.drives

    def publish(self, msg: Any) -> None:
        if not isinstance(msg, self.msg_type):
            raise TypeError(
                f"{self.topic_name} takes {self.msg_type.__name__}, not {type(msg).__name__}"
            )
        graph = self.graph
        if not graph.is_running:
            graph.early.append((self, received(msg)))
            return
        graph.connect()
        if self.drives:
            drive = getattr(msg, "drive", msg)
            graph.commands[self.launch.rank] = command_from((drive.steering_angle, drive.speed))
        for listener in self.listeners:
            graph.queue.append((listener, received(msg)))


@dataclass(eq=False)
class Timer(Capturable):
    timer_period_ns: int
    callback: Callable[..., object]
    due: int = 0
    cancelled: bool = False

    def cancel(self) -> None:
        self.cancelled = True

    def is_canceled(self) -> bool:
        return self.cancelled

    def reset(self) -> None:
        self.cancelled = False
        self.due = max(episode_clock().now + self.timer_period_ns, START)

    destroy = cancel


class Graph(Capturable):
    def __init__(self, lidar_offset: float) -> None:
        self.lidar_offset = lidar_offset
        self.launching: Launch | None = None
        self.nodes: list[object] = []
        self.subscriptions: list[Subscription] = []
        self.publishers: list[Publisher] = []
        self.timers: list[Timer] = []
        self.is_running = False
        self.is_connected = False
        self.early: list[tuple[Publisher, Any]] = []
        """What was published during construction. It is sent once every node is there."""
        self.queue: collections.deque[tuple[Subscription, Any]] = collections.deque()
        self.commands: dict[int, Command] = {}
        """Those of this step, by the rank of the node."""
        self.pose = (0.0, 0.0, 0.0)
        self.frames: dict[str, Any] = {}
        """The transforms that nodes have broadcast, by child frame."""

    @classmethod
    def running(cls) -> "Graph":
        if CURRENT.graph is None:
            raise NotCovered(
                "ROS while its file is imported", '. Guard main() with `if __name__ == "__main__"`'
            )
        return CURRENT.graph

    def connect(self) -> None:
        """Join publishers to subscribers by topic, and the rest to the car by type."""
        if self.is_connected:
            return
        self.is_connected = True
        for publisher in self.publishers:
            publisher.listeners = [s for s in self.subscriptions if s.topic == publisher.topic]
        drivers = [p for p in self.publishers if p.msg_type.TYPE in DRIVE_TYPES]
        for publisher in drivers:
            own = [other.topic for other in drivers if other.launch is publisher.launch]
            is_passed_on = any(
                other.launch is listener.launch and other.topic not in own
                for listener in publisher.listeners
                for other in drivers
            )
            usual = [topic for topic in own if topic.endswith("drive")]
            publisher.drives = not is_passed_on and publisher.topic in (usual or own)
        for subscription in self.subscriptions:
            subscription.source = self._sensor_for(subscription)

    def _sensor_for(self, subscription: Subscription) -> str | None:
        kind = subscription.msg_type.TYPE.rpartition("/")[2]
        topic = subscription.topic
        siblings = [
            other
            for other in self.subscriptions
            if other.launch is subscription.launch and other.msg_type is subscription.msg_type
        ]
        for publisher in self.publishers:
            is_others = publisher.launch is not subscription.launch or len(siblings) > 1
            if publisher.topic == topic and is_others:
                return None
        if kind in ("LaserScan", "Imu", "OccupancyGrid"):
            return kind
        if kind not in ("Odometry", "PoseStamped", "PoseWithCovarianceStamped"):
            return None
        if any(word in topic for word in ("goal", "initial", "target", "waypoint", "clicked")):
            return None
        is_the_opponent = any("opp" in p.topic for p in self.publishers if p.drives)
        is_about_opponent = "opp" in topic.rpartition("/")[2] and topic.count("/") > 1
        if is_about_opponent or ("opp" in topic and not is_the_opponent):
            return f"other {kind}"
        return kind

    def start(self) -> None:
        self.is_running = True
        for publisher, message in self.early:
            publisher.publish(message)
        self.early = []
        self.deliver()

    def deliver(self) -> None:
        while self.queue:
            subscription, message = self.queue.popleft()
            subscription.callback(message)

    def run_timers(self, until: int) -> None:
        """Fire those that fall before the next step, each with the clock at its own time."""
        clock = episode_clock()
        while waiting := [t for t in self.timers if not t.cancelled and t.due < until]:
            timer = min(waiting, key=lambda timer: timer.due)
            clock.now = max(clock.now, timer.due)
            timer.due += max(timer.timer_period_ns, SECOND // 1000)
            timer.callback()
            self.deliver()
