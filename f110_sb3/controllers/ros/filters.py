"""``message_filters``: callbacks that take several topics' messages with matching stamps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from f110_sb3.controllers.ros.refusal import refusing
from f110_sb3.controllers.ros.times import Time, episode_clock
from f110_sb3.controllers.sandbox.clock import SECOND
from f110_sb3.controllers.state.introspection import Capturable


class SimpleFilter(Capturable):
    def __init__(self) -> None:
        self.callbacks: list[tuple[Callable[..., object], tuple[object, ...]]] = []

    def registerCallback(self, callback: Callable[..., object], *given: object) -> None:
        self.callbacks.append((callback, given))

    def signalMessage(self, *messages: object) -> None:
        for callback, given in self.callbacks:
            callback(*messages, *given)

    _receive = signalMessage  # checkpoints of release 0.2.0 hold this name


@refusing("node")
class Subscriber(SimpleFilter):
    def __init__(self, node: Any, msg_type: Any, topic: str, *given: Any, **options: Any) -> None:
        super().__init__()
        self.topic = topic
        self.sub = node.create_subscription(msg_type, topic, self.signalMessage, *given, **options)

    def getTopic(self) -> str:
        return self.topic


@refusing("connectInput queues input_connections lock")
class ApproximateTimeSynchronizer(SimpleFilter):
    def __init__(
        self, fs: list[SimpleFilter], queue_size: int, slop: float, allow_headerless: bool = False
    ) -> None:
        super().__init__()
        self.queue_size = queue_size
        self.slop = slop
        self._queues: list[dict[int, object]] = [{} for _ in fs]
        """For each input, its unmatched messages by stamp."""
        for index, source in enumerate(fs):
            source.registerCallback(self._add, index)

    def upgrade_memory(self) -> None:
        """Release 0.2.0 matched the newest message of each input, whatever its stamp."""
        self.queue_size = 1
        self.slop = math.inf
        waiting = vars(self).pop("_waiting")
        inputs = range(vars(self).pop("_count"))
        self._queues = [{0: waiting[index]} if index in waiting else {} for index in inputs]

    def _add(self, message: Any, index: int) -> None:
        has_stamp = "header" in message.FIELDS
        stamp = (
            Time.from_msg(message.header.stamp).nanoseconds if has_stamp else episode_clock().now
        )
        own = self._queues[index]
        own[stamp] = message
        if len(own) > self.queue_size:
            del own[min(own)]
        if all(self._queues):
            nearest = [min(queue, key=lambda other: abs(other - stamp)) for queue in self._queues]
            if max(nearest) - min(nearest) <= self.slop * SECOND:
                self.signalMessage(*[queue.pop(key) for queue, key in zip(self._queues, nearest)])


class TimeSynchronizer(ApproximateTimeSynchronizer):
    def __init__(self, fs: list[SimpleFilter], queue_size: int) -> None:
        super().__init__(fs, queue_size, 0.0)
