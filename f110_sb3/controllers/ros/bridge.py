"""The simulator's side of the graph, in the part that f1tenth_gym_ros's bridge plays in ROS.

It decides which subscriptions get the car's sensors and which publishers drive the car, and at
each step it publishes the sensors and reads the command back.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from f110_sb3.controllers.ros import sensors
from f110_sb3.controllers.ros.arguments import join
from f110_sb3.controllers.ros.executors import Postponed
from f110_sb3.controllers.ros.graph import Graph, Publisher, Subscription
from f110_sb3.controllers.ros.messages import make, set_message_fields
from f110_sb3.controllers.ros.times import episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND, START
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG
from f110_sb3.controllers.spec import Car, Command, ControllerSpec, Reading

DRIVE_TYPES = ("ackermann_msgs/msg/AckermannDriveStamped", "ackermann_msgs/msg/AckermannDrive")
_OPPONENT = re.compile(r"(?<![a-z])opp[a-z_]*(\d*)")
_NOT_THE_CAR = re.compile("goal|initial|target|waypoint|clicked|frenet")
"""A pose on a topic with such a name is not where the car is."""


def car_named(name: str, graph: Graph) -> int:
    """Which car a topic or a frame is about: 0 for the controller's own, then the others.

    ``/opp_racecar/odom`` and ``/ego_racecar/opp_odom`` are the first other car, and
    ``/opp_racecar2/odom`` is the second. To a stack that drives on ``/opp_drive``, ``opp`` is its
    own car and ``ego`` is the other.
    """
    numbers = _OPPONENT.findall(name)
    if not numbers and "ego_racecar" not in name:
        return 0
    is_opponent = any(_OPPONENT.search(one.topic) for one in graph.publishers if one.drives)
    if len(numbers) % 2 == is_opponent:  # the opponent's opponent is the ego car
        return 0
    if not numbers:
        return 1
    used = {n for one in graph.subscriptions for n in _OPPONENT.findall(one.topic)}
    counts_from_zero = "0" in used or {"", "1"} <= used
    return int(numbers[0]) + counts_from_zero if numbers[0] else 1


def _driving_topics(publishers: list[Publisher]) -> set[str]:
    """Of the topics that carry commands, those that reach the car."""

    def is_passed_on(publisher: Publisher) -> bool:
        own = {other.topic for other in publishers if other.process is publisher.process}
        return any(
            other.process is listener.process and other.topic not in own
            for listener in publisher.listeners
            for other in publishers
        )

    topics = {one.topic for one in publishers if not is_passed_on(one)}
    topics = {topic for topic in topics if not _OPPONENT.search(topic)} or topics
    for usual in ("/drive", "/ego_racecar/drive", "/opp_drive"):
        if usual in topics:
            return {usual}
    return {topic for topic in topics if topic.endswith("drive")} or topics


class Bridge:
    """Serves the graph for one call from the simulator. It has no reading while nodes are built."""

    def __init__(
        self, spec: ControllerSpec, values: Mapping[str, Any], reading: Reading | None = None
    ) -> None:
        """``values`` are those of the placeholders, on the episode's map."""
        self.spec = spec
        self.reading = reading
        self.stamp = START + round(reading.time * SECOND) if reading else START
        """The time of the next sensor messages."""
        self.commands: dict[int, Command] = {}
        """Those of this step, by the rank of the process."""
        self.has_others_to_start = False
        self.patience_ends = 0
        """When a process that waits while it starts is postponed."""
        self.idle_turns = 0
        """How often a starting process has asked ``rclpy.ok()`` since any time passed."""
        self.values = values

    def connect(self, graph: Graph) -> None:
        """Sensors are matched by type, so that a node needs no remapping."""
        publishers = [one for one in graph.publishers if one.msg_type.TYPE in DRIVE_TYPES]
        topics = _driving_topics(publishers)
        for publisher in publishers:
            publisher.drives = publisher.topic in topics
        for subscription in graph.subscriptions:
            subscription.sensor = self._sensor_for(graph, subscription)
            subscription.car = car_named(subscription.topic, graph) if subscription.sensor else 0

    def _sensor_for(self, graph: Graph, subscription: Subscription) -> str | None:
        kind = subscription.msg_type.TYPE.rpartition("/")[2]
        topic = subscription.topic
        controller = self.spec.controller
        if topic in map(join, controller.messages):
            return "message"
        if topic in map(join, controller.paths):
            return "Path"
        of_its_type = sum(
            other.node == subscription.node and other.msg_type is subscription.msg_type
            for other in graph.subscriptions
        )
        for publisher in graph.publishers:
            # A node that publishes on its only scan topic still needs the lidar.
            if publisher.topic == topic and (
                publisher.node != subscription.node or of_its_type > 1
            ):
                return None
        if kind in ("LaserScan", "OccupancyGrid", "Imu"):
            return kind
        return kind if kind in sensors.ABOUT_A_CAR and not _NOT_THE_CAR.search(topic) else None

    def tick(self, graph: Graph) -> None:
        """Publish the sensors, and run the graph for one period. The scan comes after the poses."""
        assert self.reading is not None
        clock = episode_clock()
        clock.now = max(clock.now, self.stamp)
        if graph.jobs:
            graph.run()
        graph.connect()
        scanning = []
        for subscription in graph.subscriptions:
            if subscription.sensor == "LaserScan":
                scanning.append(subscription)
            elif subscription.sensor and (message := self._message(subscription)) is not None:
                graph.post(subscription, message)
        if graph.jobs:
            graph.run()
        for subscription in scanning:
            if subscription.car < len(self.reading.scans):
                graph.deliver(subscription, self._scan(subscription.car))
        self.stamp += round(self.spec.sensors.period * SECOND)
        if graph.jobs or graph.timers:
            graph.run(until=self.stamp)
        if graph.recording is not None and graph.frames:
            transforms = list(graph.frames.values())
            graph.record("/tf", make("tf2_msgs/msg/TFMessage", transforms=transforms), False)

    def tick_before_episode(self, graph: Graph) -> None:
        """One call may hold many of these, so each has a time limit of its own."""
        self.tick(graph)
        WATCHDOG.start(WATCHDOG.limit)

    def idle(self, graph: Graph, what: str) -> None:
        """Run the other nodes for one period, while a process that is starting waits for ``what``.

        The episode has not begun, so the sensors repeat their first reading.
        """
        clock = episode_clock()
        if self.reading is None or clock.now > self.patience_ends:
            raise Postponed(what)
        self.idle_turns = 0
        starting, graph.process = graph.process, None
        self.stamp = max(self.stamp, clock.now)
        self.tick_before_episode(graph)
        graph.process = starting
        graph.began = clock.now = max(clock.now, self.stamp)

    def _message(self, subscription: Subscription) -> Any:
        """What a subscription to anything but a scan gets at this step, or None."""
        assert self.reading is not None
        sensor, car = subscription.sensor, subscription.car
        if sensor in sensors.ABOUT_A_CAR:
            if car >= len(self.reading.cars):
                return None
            state = Car(*self.reading.cars[car])
            return sensors.ABOUT_A_CAR[sensor](state, self.stamp, sensors.namespace_of(car))
        if sensor == "message":
            return self.constant_message(subscription)
        if not subscription.is_new:
            return None
        subscription.is_new = False
        return self._path(subscription) if sensor == "Path" else self.occupancy_grid()

    def constant_message(self, subscription: Subscription) -> Any:
        message = subscription.msg_type()
        set_message_fields(message, _on(subscription, self.spec.controller.messages))
        return message

    def _scan(self, car: int) -> Any:
        assert self.reading is not None
        lidar = self.spec.sensors
        layout = self.spec.controller.lidar_layout
        frame = sensors.namespace_of(car)
        ranges = self.reading.scans[car]
        return sensors.laser_scan(ranges, lidar, lidar.period, layout, self.stamp, frame)

    def occupancy_grid(self) -> Any:
        return sensors.occupancy_grid(self.values["occupancy_grid"], self.stamp)

    def _path(self, subscription: Subscription) -> Any:
        line = _on(subscription, self.spec.controller.paths)
        table = self.values[line]
        return sensors.path(table[:, 1:3] if line == "raceline" else table[:, :3], self.stamp)


def _on(subscription: Subscription, by_topic: Mapping[str, Any]) -> Any:
    return next(value for topic, value in by_topic.items() if join(topic) == subscription.topic)
