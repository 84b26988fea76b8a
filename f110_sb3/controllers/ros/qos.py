"""``rclpy.qos``. Reliability and durability decide who is connected, and depth what is dropped."""

from __future__ import annotations

import enum
from typing import Any

from f110_sb3.controllers.ros.refusal import NotCovered, refusing
from f110_sb3.controllers.ros.times import Duration
from f110_sb3.controllers.state.introspection import Capturable


class ReliabilityPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    RELIABLE = 1
    BEST_EFFORT = 2
    UNKNOWN = 3
    RMW_QOS_POLICY_RELIABILITY_SYSTEM_DEFAULT = 0
    RMW_QOS_POLICY_RELIABILITY_RELIABLE = 1
    RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT = 2


class DurabilityPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    TRANSIENT_LOCAL = 1
    VOLATILE = 2
    UNKNOWN = 3
    RMW_QOS_POLICY_DURABILITY_SYSTEM_DEFAULT = 0
    RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL = 1
    RMW_QOS_POLICY_DURABILITY_VOLATILE = 2


class HistoryPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    KEEP_LAST = 1
    KEEP_ALL = 2
    UNKNOWN = 3
    RMW_QOS_POLICY_HISTORY_SYSTEM_DEFAULT = 0
    RMW_QOS_POLICY_HISTORY_KEEP_LAST = 1
    RMW_QOS_POLICY_HISTORY_KEEP_ALL = 2


class LivelinessPolicy(enum.IntEnum):
    SYSTEM_DEFAULT = 0
    AUTOMATIC = 1
    MANUAL_BY_TOPIC = 3
    UNKNOWN = 4
    RMW_QOS_POLICY_LIVELINESS_SYSTEM_DEFAULT = 0
    RMW_QOS_POLICY_LIVELINESS_AUTOMATIC = 1


_KEEP_ALL_DEPTH = 5000
"""The limit of Fast DDS, which is Humble's middleware."""


@refusing("get_c_qos_profile")
class QoSProfile(Capturable):
    history = HistoryPolicy.KEEP_LAST
    depth = 10
    reliability = ReliabilityPolicy.RELIABLE
    durability = DurabilityPolicy.VOLATILE
    liveliness = LivelinessPolicy.SYSTEM_DEFAULT
    lifespan = Duration()
    deadline = Duration()
    liveliness_lease_duration = Duration()
    avoid_ros_namespace_conventions = False

    def __init__(self, **policies: Any) -> None:
        vars(self).update(policies)


class QoSOverridingOptions(Capturable):
    def __init__(self, policy_kinds: Any, **options: object) -> None:
        if policy_kinds:
            raise NotCovered("QoS policies that parameters override")


def policies(profile: QoSProfile | int, is_publisher: bool) -> tuple[int, bool, bool]:
    """A profile's depth, whether it is reliable, and whether it is latched (transient local)."""
    if isinstance(profile, int):
        return max(profile, 1), True, False
    if not isinstance(profile, QoSProfile):
        raise TypeError(f"a QoS is a QoSProfile or a depth, not {type(profile).__name__}")
    depth = _KEEP_ALL_DEPTH if profile.history == HistoryPolicy.KEEP_ALL else max(profile.depth, 1)
    # In DDS a writer is reliable by default, and a reader is not.
    is_default = profile.reliability == ReliabilityPolicy.SYSTEM_DEFAULT
    is_reliable = is_publisher if is_default else profile.reliability == ReliabilityPolicy.RELIABLE
    return depth, is_reliable, profile.durability == DurabilityPolicy.TRANSIENT_LOCAL


PRESETS = {
    "sensor_data": QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT),
    "system_default": QoSProfile(depth=1, reliability=ReliabilityPolicy.SYSTEM_DEFAULT),
    "services_default": QoSProfile(depth=10),
    "parameters": QoSProfile(depth=1000),
    "parameter_events": QoSProfile(depth=1000),
    "action_status_default": QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}
QoSPresetProfiles = enum.Enum(  # type: ignore[misc]
    "QoSPresetProfiles", {name.upper(): profile for name, profile in PRESETS.items()}
)
