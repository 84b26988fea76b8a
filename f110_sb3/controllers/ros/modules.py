"""The modules that a node or a launch file imports, put together from the stand-in's parts."""

from __future__ import annotations

import enum
import functools
import importlib.machinery
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from f110_sb3.controllers.ros import (
    arguments,
    executors,
    filters,
    frames,
    graph,
    messages,
    node,
    parameters,
    qos,
    rotations,
    times,
)
from f110_sb3.controllers.ros.launch import actions, substitutions
from f110_sb3.controllers.ros.launch.context import NOWHERE, LaunchContext
from f110_sb3.controllers.ros.refusal import ImportNotCovered
from f110_sb3.controllers.ros.workspace import is_launch_file
from f110_sb3.controllers.sandbox.current import CURRENT

_ROS_1 = ("rospy", "tf", "rospkg")
_ROS_SUFFIXES = ("_msgs", "_srvs", "_interfaces")
_OTHER_ROS_PACKAGES = (
    "cv_bridge",
    "sensor_msgs_py",
    "laser_geometry",
    "rosbag2_py",
    "tf2_sensor_msgs",
)


class PackageNotFoundError(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def get_package_share_directory(package_name: str, print_warning: bool = True) -> str:
    """A package's source folder, which holds what building would have copied to ``share``."""
    assert CURRENT.namespace is not None
    packages = CURRENT.namespace.project.ros_packages
    if package_name in packages:
        return str(packages[package_name])
    # A launch file goes on, since the package may be one that the simulator replaces.
    if any(
        is_launch_file(frame.f_code.co_filename)
        for frame, _ in traceback.walk_stack(sys._getframe())
    ):
        return str(NOWHERE / package_name)
    raise PackageNotFoundError(f"the workspace has no package '{package_name}'")


def get_package_share_path(package_name: str, print_warning: bool = True) -> Path:
    return Path(get_package_share_directory(package_name))


def _is_leaving() -> bool:
    return isinstance(sys.exc_info()[1], executors.Leaving)


def _ignore(*given: object, **named: object) -> None:
    """For settings that matter only to a real process."""


def _from(module: object, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}


def _defined_in(module: types.ModuleType, suffix: str = "") -> dict[str, object]:
    return {
        name: item
        for name, item in vars(module).items()
        if getattr(item, "__module__", None) == module.__name__
        and name.endswith(suffix)
        and not name.startswith("_")
    }


_SIGNALS = {
    "SignalHandlerOptions": enum.Enum("SignalHandlerOptions", "NO SIGINT SIGTERM ALL"),
    "install_signal_handlers": _ignore,
    "uninstall_signal_handlers": _ignore,
}
_POLICIES = _defined_in(qos, "Policy")
_TF_ERRORS = _defined_in(frames, "Exception")
_TF = {
    "tf2_ros.buffer": _from(frames, "Buffer"),
    "tf2_ros.transform_listener": _from(frames, "TransformListener"),
    "tf2_ros.transform_broadcaster": _from(frames, "TransformBroadcaster"),
    "tf2_ros.static_transform_broadcaster": _from(frames, "StaticTransformBroadcaster"),
}
_TF_GEOMETRY = {
    **_from(frames, "do_transform_point do_transform_pose do_transform_vector3"),
    "do_transform_pose_stamped": frames.do_transform_pose,
}
_SHARE = _from(
    sys.modules[__name__], "get_package_share_directory get_package_share_path PackageNotFoundError"
)
_CONTENTS: dict[str, dict[str, object]] = {
    "rclpy": {
        **_from(executors, "init ok spin spin_once spin_until_future_complete shutdown"),
        **_from(executors, "Context Future"),
        **_SIGNALS,
        "try_shutdown": executors.shutdown,
        "get_global_executor": executors.SingleThreadedExecutor,
        "get_default_context": executors.Context,
        "create_node": node.Node,
        "Parameter": parameters.Parameter,
        "_is_leaving": _is_leaving,
    },
    "rclpy.callback_groups": _defined_in(graph, "CallbackGroup"),
    "rclpy.client": _from(executors, "Client Future"),
    "rclpy.clock": {**_from(times, "Clock ClockType Time Duration"), "ROSClock": times.Clock},
    "rclpy.constants": {"S_TO_NS": 10**9},
    "rclpy.context": _from(executors, "Context"),
    "rclpy.duration": _from(times, "Duration"),
    "rclpy.exceptions": {
        **_defined_in(parameters, "Exception"),
        **_defined_in(arguments, "Exception"),
        "ROSInterruptException": executors.ExternalShutdownException,
    },
    "rclpy.executors": {
        **_defined_in(executors, "Executor"),
        **_from(executors, "ExternalShutdownException"),
    },
    "rclpy.impl": {},
    "rclpy.impl.rcutils_logger": {"RcutilsLogger": node.Logger},
    "rclpy.logging": {
        **_from(node, "LoggingSeverity"),
        "get_logger": node.Logger,
        "set_logger_level": _ignore,
    },
    "rclpy.node": _from(node, "Node Parameter Publisher Subscription Timer Client Service Rate"),
    "rclpy.parameter": {
        **_from(parameters, "Parameter parameter_value_to_python"),
        "PARAMETER_SEPARATOR_STRING": ".",
    },
    "rclpy.publisher": _from(graph, "Publisher"),
    "rclpy.qos": {
        **_from(qos, "QoSProfile QoSPresetProfiles Duration"),
        **_POLICIES,
        **{f"QoS{name}": policy for name, policy in _POLICIES.items()},
        **{f"qos_profile_{name}": profile for name, profile in qos.PRESETS.items()},
    },
    "rclpy.qos_overriding_options": _from(qos, "QoSOverridingOptions"),
    "rclpy.service": _from(executors, "Service"),
    "rclpy.signals": _SIGNALS,
    "rclpy.subscription": _from(graph, "Subscription"),
    "rclpy.task": _from(executors, "Future"),
    "rclpy.time": _from(times, "Time Duration"),
    "rclpy.timer": _from(node, "Timer Rate"),
    "rclpy.utilities": _from(executors, "ok shutdown remove_ros_args"),
    "rclpy.wait_for_message": _from(executors, "wait_for_message"),
    "rosidl_runtime_py": _from(messages, "set_message_fields message_to_ordereddict"),
    "rosidl_runtime_py.set_message": _from(messages, "set_message_fields"),
    "rosidl_runtime_py.convert": _from(messages, "message_to_ordereddict"),
    "tf2_ros": {
        **_TF_ERRORS,
        **{name: item for part in _TF.values() for name, item in part.items()},
    },
    **_TF,
    "tf2_py": _TF_ERRORS,
    "tf2_geometry_msgs": _TF_GEOMETRY,
    "tf2_geometry_msgs.tf2_geometry_msgs": _TF_GEOMETRY,
    "tf_transformations": _defined_in(rotations),
    "ament_index_python": _SHARE,
    "ament_index_python.packages": _SHARE,
    "message_filters": _defined_in(filters),
}
_ACTIONS = {
    **_defined_in(actions),
    **dict.fromkeys(["LifecycleNode", "ComposableNode"], actions.Node),
    "LoadComposableNodes": actions.ComposableNodeContainer,
    "PushROSNamespace": actions.PushRosNamespace,
    **{
        f"{kind}LaunchDescriptionSource": actions.LaunchDescriptionSource
        for kind in ("Python", "XML", "Any", "Frontend")
    },
    **dict.fromkeys(["EmitEvent", "Shutdown", "ChangeState", "matches_action"], actions.Event),
    **{
        f"On{event}": actions.Event
        for event in ("ProcessStart", "ProcessExit", "ProcessIO", "Shutdown", "StateTransition")
    },
}
_LAUNCH = {
    **_ACTIONS,
    **_defined_in(substitutions),
    "FindPackagePrefix": substitutions.FindPackageShare,
    "LaunchContext": LaunchContext,
}
_LAUNCH_PACKAGES = ("launch", "launch_ros", "launch_xml")
_PASSED_ON = {"tf2_": "geometry_msgs", "rclpy.node": "rcl_interfaces", "rclpy.p": "rcl_interfaces"}
"""Modules whose names begin so import that package's messages, and nodes take them from there."""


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
            raise ImportNotCovered(f"{name}.{attribute}")
        setattr(module, attribute, found)
        return found

    vars(module).update(contents, __getattr__=get)
    return module


@functools.lru_cache(maxsize=None)
def _library(name: str) -> types.ModuleType | None:
    def missing(attribute: str) -> Any:
        for start, package in _PASSED_ON.items():
            if name.startswith(start) and f"{package}/msg/{attribute}" in messages.definitions():
                return messages.standard(f"{package}/msg/{attribute}")
        return _library(f"{name}.{attribute}")

    return _module(name, _CONTENTS[name], missing) if name in _CONTENTS else None


@functools.lru_cache(maxsize=None)
def _launch_module(name: str) -> types.ModuleType:
    """Every module of the launch packages offers all of their names, which are all different."""

    def missing(attribute: str) -> Any:
        return _launch_module(f"{name}.{attribute}") if attribute.islower() else None

    return _module(name, _LAUNCH, missing)


def _types(package: str, packages: messages.Packages) -> types.ModuleType | None:
    """A package with its modules ``msg`` and ``srv``, if it defines any message or service."""
    own = {package: packages[package]} if package in packages else {}
    names = [name for name in messages.names(own) if name.startswith(f"{package}/")]

    def part(kind: str) -> types.ModuleType:
        def missing(title: str) -> Any:
            name = f"{package}/{kind}/{title}"
            is_known = name in names or name.rpartition("_")[0] in names
            return messages.find(name, packages) if is_known else None

        titles = [name.rpartition("/")[2] for name in names if f"/{kind}/" in name]
        return _module(f"{package}.{kind}", {"__all__": titles}, missing)

    parts = {"msg": part("msg"), "srv": part("srv")}
    return _module(package, parts, lambda attribute: None) if names else None


def find(name: str, packages: messages.Packages) -> types.ModuleType | None:
    """The stand-in's module of that name, or None if the name does not belong to ROS."""
    top, _, rest = name.partition(".")
    if top in _ROS_1:
        raise ImportNotCovered(f"{top}, of ROS 1")
    if name in _CONTENTS:
        return _library(name)
    if top in _LAUNCH_PACKAGES:
        own = None if packages else importlib.machinery.PathFinder.find_spec(top)
        return None if own and own.has_location else _launch_module(name)
    has_code = top in packages and (packages[top] / top).is_dir()
    if has_code and rest not in ("msg", "srv"):
        return None
    is_ros = top in (*_OTHER_ROS_PACKAGES, *_CONTENTS)
    defines_types = (top in packages or top.endswith(_ROS_SUFFIXES)) and _types(top, packages)
    if defines_types and rest in ("", "msg", "srv"):
        return getattr(defines_types, rest) if rest else defines_types
    if top.endswith(_ROS_SUFFIXES) and rest in ("msg", "srv"):
        advice = ". Put that package in the workspace, or if driving does not need it, add"
    elif defines_types or (is_ros and top not in packages):
        advice = ". If driving does not need it, add"
    else:
        return None
    raise ImportNotCovered(name, f"{advice} controller.ignore_imports: [{name}]")
