"""The modules that a node imports, put together from the stand-in's parts."""

import functools
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from f110_sb3.controllers.ros import frames, messages, node, parameters, rotations, runtime, times
from f110_sb3.controllers.ros.refusal import NotCovered

_MESSAGE_PACKAGES = frozenset(
    {"ackermann_msgs", "builtin_interfaces", "diagnostic_msgs", "geometry_msgs", "nav_msgs"}
    | {"rcl_interfaces", "rosgraph_msgs", "sensor_msgs", "shape_msgs", "std_msgs", "tf2_msgs"}
    | {"trajectory_msgs", "visualization_msgs", "action_msgs", "lifecycle_msgs"}
)
_ROS_1 = ("rospy", "tf", "rospkg")


def _from(module: object, *names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names}


_TF_ERRORS = _from(
    frames,
    "TransformException",
    "LookupException",
    "ConnectivityException",
    "ExtrapolationException",
)
_TF: dict[str, dict[str, object]] = {
    "tf2_ros.buffer": _from(frames, "Buffer"),
    "tf2_ros.transform_listener": {"TransformListener": runtime.Inert},
    "tf2_ros.transform_broadcaster": _from(frames, "TransformBroadcaster"),
    "tf2_ros.static_transform_broadcaster": {
        "StaticTransformBroadcaster": frames.TransformBroadcaster
    },
}
_TF_GEOMETRY = _from(frames, "do_transform_point", "do_transform_pose") | {
    "do_transform_pose_stamped": frames.do_transform_pose
}
_SHARE = _from(runtime, "get_package_share_directory", "PackageNotFoundError")
_CONTENTS: dict[str, dict[str, object]] = {
    "rclpy": _from(runtime, "ok", "spin", "spin_once", "shutdown")
    | {"init": runtime.do_nothing, "try_shutdown": runtime.shutdown, "create_node": node.Node}
    | {"Parameter": parameters.Parameter},
    "rclpy.node": {"Node": node.Node, "Parameter": parameters.Parameter},
    "rclpy.time": _from(times, "Time", "Duration"),
    "rclpy.duration": _from(times, "Duration"),
    "rclpy.clock": _from(times, "Clock", "ClockType") | {"ROSClock": times.Clock},
    "rclpy.qos": runtime.QOS,
    "rclpy.parameter": _from(parameters, "Parameter"),
    "rclpy.exceptions": _from(
        parameters, "ParameterNotDeclaredException", "ParameterAlreadyDeclaredException"
    )
    | {"ROSInterruptException": runtime.ExternalShutdownException},
    "rclpy.logging": _from(node, "LoggingSeverity")
    | {"get_logger": node.Logger, "set_logger_level": runtime.do_nothing},
    "rclpy.executors": _from(runtime, "Executor", "ExternalShutdownException")
    | dict.fromkeys(["SingleThreadedExecutor", "MultiThreadedExecutor"], runtime.Executor),
    "rclpy.callback_groups": dict.fromkeys(
        ["ReentrantCallbackGroup", "MutuallyExclusiveCallbackGroup"], runtime.Inert
    ),
    "rclpy.publisher": _from(node, "Publisher"),
    "rclpy.subscription": _from(node, "Subscription"),
    "rclpy.timer": _from(node, "Timer"),
    "tf2_ros": _TF_ERRORS | {name: item for part in _TF.values() for name, item in part.items()},
    **_TF,
    "tf2_py": _TF_ERRORS,
    "tf2_geometry_msgs": _TF_GEOMETRY,
    "tf2_geometry_msgs.tf2_geometry_msgs": _TF_GEOMETRY,
    "tf_transformations": {
        name: item
        for name, item in vars(rotations).items()
        if getattr(item, "__module__", None) == rotations.__name__ and not name.startswith("_")
    },
    "ament_index_python": _SHARE,
    "ament_index_python.packages": _SHARE,
    "message_filters": {"Subscriber": runtime.FilterSubscriber}
    | dict.fromkeys(["TimeSynchronizer", "ApproximateTimeSynchronizer"], runtime.Synchronizer),
}
_GEOMETRY_USERS = ("tf2_ros", "tf2_geometry_msgs", "tf2_geometry_msgs.tf2_geometry_msgs")
"""These also pass on the messages of ``geometry_msgs``."""


def _module(
    name: str, contents: Mapping[str, object], missing: Callable[[str], Any]
) -> types.ModuleType:
    """``missing`` makes an attribute on its first use, or returns None."""
    module = types.ModuleType(name)

    def get(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        found = missing(attribute)
        if found is None:
            raise NotCovered(f"{name}.{attribute}")
        setattr(module, attribute, found)
        return found

    vars(module).update(contents, __getattr__=get)
    return module


@functools.cache
def _library(name: str) -> types.ModuleType | None:
    def missing(attribute: str) -> Any:
        if name in _GEOMETRY_USERS and f"geometry_msgs/msg/{attribute}" in messages.definitions():
            return messages.standard(f"geometry_msgs/msg/{attribute}")
        return _library(f"{name}.{attribute}")

    return _module(name, _CONTENTS[name], missing) if name in _CONTENTS else None


def _messages(package: str, titles: list[str], find: Callable[[str], Any]) -> types.ModuleType:
    def missing(title: str) -> Any:
        return find(f"{package}/msg/{title}") if title in titles else None

    inner = _module(f"{package}.msg", {"__all__": titles}, missing)
    return _module(package, {"msg": inner}, lambda attribute: None)


@functools.cache
def _standard_messages(package: str) -> types.ModuleType:
    names = [name for name in messages.definitions() if name.startswith(f"{package}/msg/")]
    return _messages(package, [name.rpartition("/")[2] for name in names], messages.standard)


def find(name: str, packages: Mapping[str, Path]) -> types.ModuleType | None:
    top, _, rest = name.partition(".")
    if top in _ROS_1:
        raise NotCovered(f"{top}, of ROS 1")
    found = None
    if top in _MESSAGE_PACKAGES:
        found = _standard_messages(top)
    elif top in packages and (files := sorted(packages[top].glob("msg/*.msg"))):
        has_code = (packages[top] / top).is_dir()
        if has_code and rest != "msg":
            return None
        titles = [file.stem for file in files]
        found = _messages(top, titles, lambda message: messages.custom(message, packages))
    elif top not in _CONTENTS and top != "std_srvs":
        return None
    if found is not None and rest in ("", "msg"):
        return found.msg if rest else found
    if (library := _library(name)) is None:
        advice = f". If driving does not need it, add controller.ignore_imports: [{name}]"
        raise NotCovered(name, advice)
    return library
