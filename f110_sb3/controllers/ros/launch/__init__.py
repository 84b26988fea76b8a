"""A stand-in for ``launch`` and ``launch_ros``. It works out which nodes a launch file starts.

Nothing is started here. Visiting a file's ``actions`` fills in a ``context``, whose executables
the stack then runs. ``xml`` turns an XML file into the same actions.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from f110_sb3.controllers.loading.missing import listing_missing_imports
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.ros import rotations
from f110_sb3.controllers.ros.graph import NodeBase
from f110_sb3.controllers.ros.launch import actions, xml
from f110_sb3.controllers.ros.launch.context import LaunchContext
from f110_sb3.controllers.ros.messages import make, set_message_fields
from f110_sb3.controllers.ros.refusal import NotCovered
from f110_sb3.errors import UserError

ENTRY_POINT = "generate_launch_description"


def is_launch(reference: str) -> bool:
    """Whether a controller's ``FILE:NAME`` stands for a launch file."""
    location, _, name = reference.rpartition(":")
    return name == ENTRY_POINT or location.endswith(".xml")


class LaunchFile(NodeBase):
    def __init__(self, file: Path, project: Project) -> None:
        self.__name__ = file.name
        self._file = file
        self._project = project

    def __call__(self, arguments: Mapping[str, Any], leave_out: list[str]) -> LaunchContext:
        """What ``ros2 launch FILE name:=value ...`` would start.

        Args:
            arguments: Launch arguments. Those that the launch never reads are not in ``used``.
            leave_out: Packages, executables and nodes that the user does not want started.
        """
        context = LaunchContext(self._project.ros_packages, leave_out, self._read)
        for name, value in arguments.items():
            text = str(value)
            context.launch_configurations[name] = text.lower() if type(value) is bool else text
        context.files.append(self._file)
        actions.visit(context, [self._read(self._file)])
        return context

    def _read(self, file: Path) -> Any:
        """A file's ``LaunchDescription``. As in ROS, a Python file is run at each inclusion."""
        if file.suffix in (".yaml", ".yml"):
            raise NotCovered(f"a launch file in YAML ({file.name})")
        if file.suffix != ".py":
            return xml.read_description(file)
        scope: dict[str, Any] = {"__name__": "launch_file", "__file__": str(file)}
        scope["__builtins__"] = self._project.builtins
        with listing_missing_imports(self._project, str(file)):
            exec(self._project.source(str(file)).code, scope)
        if ENTRY_POINT not in scope:
            raise UserError(f"{file} is not a launch file: it defines no {ENTRY_POINT}()")
        return scope[ENTRY_POINT]()


def static_transform(words: list[str]) -> Any:
    """What ``static_transform_publisher`` sends, from either form of its arguments."""
    words = words[: words.index("--ros-args")] if "--ros-args" in words else words
    if any(word.startswith("--") for word in words):
        given = {flag[2:]: value for flag, value in zip(words[::2], words[1::2])}
    else:
        turn = ["qx", "qy", "qz", "qw"] if len(words) == 9 else ["yaw", "pitch", "roll"]
        given = dict(zip(["x", "y", "z", *turn, "frame-id", "child-frame-id"], words))
    try:
        parent, child = given.pop("frame-id"), given.pop("child-frame-id")
        numbers = {name: float(value) for name, value in given.items()}
    except (KeyError, ValueError) as error:
        raise UserError(f"cannot read static_transform_publisher {' '.join(words)}") from error
    if "qw" in numbers:
        rotation = [numbers.get(f"q{axis}", 0.0) for axis in "xyzw"]
    else:
        angles = [numbers.get(name, 0.0) for name in ("roll", "pitch", "yaw")]
        rotation = rotations.quaternion_from_euler(angles[0], angles[1], angles[2])
    stamped = make("geometry_msgs/msg/TransformStamped", child_frame_id=child)
    stamped.header.frame_id = parent
    set_message_fields(stamped.transform.translation, {a: numbers.get(a, 0.0) for a in "xyz"})
    set_message_fields(stamped.transform.rotation, dict(zip("xyzw", rotation)))
    return stamped
